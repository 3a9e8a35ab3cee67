"""Which rule reads each column: a flag, the model's schema, the stored type, or inference."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from dclassify.io.conventions import Conventions, Trained
from dclassify.io.readers.evidence import Evidence
from dclassify.io.readers.inference import Judge
from dclassify.io.readers.names import find_column, find_columns
from dclassify.io.readers.options import ReadOptions
from dclassify.io.readers.pieces import FileCut
from dclassify.io.readers.readings import Reading
from dclassify.io.values.spellings import DATE_ORDERS, DECIMALS
from dclassify.io.values.stored_types import common_type, is_compound, pandas_dtype


class Plan:
    """Settles what it can from names and footers, and the rest from the evidence of the values."""

    def __init__(self, names: Sequence[str], cuts: Sequence[FileCut], options: ReadOptions) -> None:
        self.options, self.cuts, self.first = options, cuts, cuts[0]
        self.names: list[str] = []
        self.kinds: dict[str, str] = {}
        self.settled: dict[str, Reading] = {}
        self.unless_dates: dict[str, Reading] = {}
        self.units = dict(options.trained.units)
        if options.schema is not None and options.schema.named:
            self._take_schema(options.schema)
        self._take_flags(names)
        for name, kind in self.first.kinds.items():
            if self.kinds.setdefault(name, kind) == "category" and name not in self.first.types:
                self.settled.setdefault(name, Reading("words"))
        self.filters = [
            [each._replace(column=find_column(each.column, names, "--filter")) for each in all_of]
            for all_of in options.filters
        ]
        self.filtered = [each.column for all_of in self.filters for each in all_of]
        self.needed = list(dict.fromkeys([*self.names, *self.filtered]))
        for name in self.needed:
            if stored := {cut.types[name] for cut in cuts if name in cut.types}:
                self._take_stored(name, stored)
        self.to_examine = [name for name in self.needed if name not in self.settled]

    def decide(self, evidence: Mapping[str, Evidence]) -> dict[str, Reading]:
        """The reading of every column that is kept or filtered on."""
        is_one_column = len(self.first.columns) == 1  # whose separator is then unknown
        sep = self.options.trained.sep or self.first.sep if is_one_column else self.first.sep
        judge = Judge(evidence, self.options, sep)
        self.names = [name for name in self.names if not self._is_clutter(name, evidence)]
        return {
            name: self.settled.get(name) or self._judged(name, judge)
            for name in dict.fromkeys([*self.names, *self.filtered])
        }

    def conventions(
        self, readings: Mapping[str, Reading], evidence: Mapping[str, Evidence]
    ) -> Conventions:
        """What a model must remember to read later tables as this one was read."""
        sep, is_headerless = self.first.sep, self.first.facts.get("header") == "none"
        shown = {name: each.spelling for name, each in readings.items() if each.is_shown}
        has_commas = any("commas" in evidence[name].traits for name in shown)
        if not (has_commas or sep == ";" or self.options.decimal):  # the point goes without saying
            shown = {name: spelling for name, spelling in shown.items() if spelling != "."}
        is_unusual = shown or is_headerless or sep not in (",", ";", "\t", "|")
        units = {name: each.unit for name, each in readings.items() if each.unit}
        # A frame may hold such columns as text, which is then read as the file was.
        for name in readings.keys() & evidence.keys() - shown.keys():
            spelling, traits = readings[name].spelling, evidence[name].traits
            if spelling == "clock" or (spelling == "boolean" and "marks" in traits):
                shown[name] = spelling
            elif spelling in DATE_ORDERS and ("not only plain" in traits or name in self.asked):
                shown[name] = "iso"
            elif spelling in DECIMALS and "not only plain" in traits:
                units.setdefault(name, "")
        return Conventions(
            missing=self.options.missing,
            sep=sep if is_unusual else None,
            headerless=tuple(self.first.columns) if is_headerless else (),
            spellings=tuple(sorted(shown.items())),
            units=tuple(sorted(units.items())),
        )

    def _take_schema(self, schema: Trained) -> None:
        for column in schema.input_columns:
            self._expect(column.name, column.kind, column.levels)
        labels = schema.classes.tolist()
        is_text = not all(isinstance(label, int | float) for label in labels)
        for name in schema.target_names:
            if name not in schema.inputs:
                self._expect(name, "category" if is_text else "number", labels)

    def _expect(self, name: str, kind: str, levels: Sequence[object]) -> None:
        self.kinds[name] = kind
        if kind == "category":
            self.settled[name] = Reading("levels", levels=tuple(map(str, levels)))

    def _take_flags(self, names: Sequence[str]) -> None:
        options = self.options
        declared: dict[str, str] = {}
        for flag, wishes, kind in (
            ("--numeric", options.numeric, "number"),
            ("--date", options.dates, "time"),
            ("--categorical", options.categorical, "category"),
        ):
            for name in find_columns(wishes, names, flag):
                if declared.setdefault(name, flag) != flag:
                    raise ValueError(f"Column {name!r} cannot be both {declared[name]} and {flag}.")
                if self.kinds.setdefault(name, kind) == "category":
                    self.settled.setdefault(name, Reading("codes", reason="as asked"))
        options.numeric = tuple(name for name, flag in declared.items() if flag == "--numeric")
        self.chosen = find_columns(options.columns, names, "--column")
        ignored = set(find_columns(options.ignore, names, "--ignore"))
        self.names = [name for name in self.chosen or names if name not in ignored]
        self.asked = {*self.kinds, *self.chosen}
        if not self.names:
            raise ValueError("--ignore leaves no column.")

    def _take_stored(self, name: str, types: set[pa.DataType]) -> None:
        stored, kind = common_type(types), self.kinds.get(name)
        if name in self.settled and not any(map(is_compound, types)):
            return
        if stored is None and kind is None:
            examples = {
                str(cut.types[name]): cut.source.name for cut in self.cuts if name in cut.types
            }
            found = " and ".join(f"{each} in {file}" for each, file in examples.items())
            raise ValueError(
                f"Column {name!r} is {found}. Give --numeric, --categorical or --ignore {name!r}."
            )
        is_text = stored == pa.string() or (kind == "time" and all(map(pa.types.is_integer, types)))
        if stored is None or (is_text and kind in ("number", "time")):
            return  # numbers or dates that are stored as text, or as 20240131
        has_gaps = any(name in cut.nullable or name not in cut.types for cut in self.cuts)
        dtype = pandas_dtype(stored, nullable=has_gaps or bool(self.options.missing))
        may_be_dates = is_text and self.first.source.format == "json" and not self.options.schema
        chosen = self.unless_dates if may_be_dates else self.settled
        chosen[name] = Reading("stored", dtype, stored=stored)

    def _judged(self, name: str, judge: Judge) -> Reading:
        if name in self.unless_dates:
            are_dates = judge.evidence[name].distinct and judge.evidence[name].fitting(DATE_ORDERS)
            return judge.times(name) if are_dates else self.unless_dates[name]
        if self.kinds.get(name) == "time":
            return judge.times(name)
        if self.kinds.get(name) == "number":
            reading = judge.numbers(name)
        else:
            is_passed_along = self.options.schema is not None
            reading = judge.infer_quietly(name) if is_passed_along else judge.infer(name)
        unit = self.units.get(name, "").strip("%")
        return replace(reading, unit=unit, reason=f"in {unit}") if unit else reading

    def _is_clutter(self, name: str, evidence: Mapping[str, Evidence]) -> bool:
        """Whether a column is unnamed and empty, or only labels the rows of a training file."""
        if name in self.asked:
            return False
        schema = self.options.schema
        if name in self.first.row_labels and not (schema and schema.named):
            if name in self.first.unnamed:
                warnings.warn(
                    f"The unnamed first column of {self.first.source.name} was left out, as it "
                    f"seems to number the rows. Keep it with --numeric {name}.",
                    stacklevel=2,
                )
            return True
        is_unnamed = name in self.first.unnamed
        return is_unnamed and not evidence[name].distinct and "marks" not in evidence[name].traits
