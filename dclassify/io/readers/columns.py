"""Which rule reads each column: a flag, the model's schema, the stored type, or inference."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa

from dclassify.io.conventions import Trained
from dclassify.io.readers.evidence import Evidence
from dclassify.io.readers.inference import Judge
from dclassify.io.readers.names import find_columns
from dclassify.io.readers.options import ReadOptions
from dclassify.io.readers.pieces import FileCut
from dclassify.io.readers.readings import Reading


class Plan:
    """Settles what it can from names and footers, and the rest from the evidence of the values."""

    def __init__(self, options: ReadOptions) -> None:
        self.options = options
        self.kinds: dict[str, str] = {}
        self.settled: dict[str, Reading] = {}
        if options.schema is not None and options.schema.named:
            self._take_schema(options.schema)
        self.expected = list(self.kinds)
        self.names: list[str] = []
        self.to_examine: list[str] = []

    def take_columns(self, cuts: Sequence[FileCut]) -> None:
        """Apply the flags to the columns that the files have."""
        self.first, options = cuts[0], self.options
        names = self.first.columns
        ignored = set(find_columns(options.ignore, names, "--ignore"))
        for name in find_columns(options.numeric, names, "--numeric"):
            self.kinds.setdefault(name, "number")
        for name in find_columns(options.categorical, names, "--categorical"):
            if self.kinds.setdefault(name, "category") == "category":
                self.settled.setdefault(name, Reading("codes", reason="as asked"))
        self.names = [name for name in names if name not in ignored]
        if not self.names:
            raise ValueError("--ignore leaves no column.")
        for name in self.names:
            if name in self.first.types and name not in self.settled:
                self._take_stored(name, cuts)
        self.to_examine = [name for name in self.names if name not in self.settled]

    def decide(self, evidence: Mapping[str, Evidence]) -> dict[str, Reading]:
        """The reading of every column that is kept."""
        judge = Judge(evidence, self.options, self.first.sep)
        return {
            name: self.settled.get(name) or self._judged(name, judge)
            for name in self.names
            if not self._is_clutter(name, evidence)
        }

    def _take_schema(self, schema: Trained) -> None:
        for column in getattr(schema, "input_columns", None) or schema.columns:
            self._expect(column.name, column.kind, column.levels)
        labels = schema.classes.tolist()
        is_text = not all(isinstance(label, int | float) for label in labels)
        for name in schema.target_names:
            if name not in schema.inputs:
                self._expect(name, "category" if is_text else "number", labels)

    def _expect(self, name: str, kind: str, levels: Any) -> None:
        self.kinds[name] = kind
        if kind == "category":
            self.settled[name] = Reading("levels", levels=tuple(map(str, levels)))

    def _take_stored(self, name: str, cuts: Sequence[FileCut]) -> None:
        stored = _common_type(name, cuts)
        if pa.types.is_string(stored) and name in self.kinds:
            return  # numbers or dates stored as text
        nullable = bool(self.options.missing) or any(name in cut.nullable for cut in cuts)
        self.settled[name] = Reading("stored", _dtype(stored, nullable))

    def _judged(self, name: str, judge: Judge) -> Reading:
        if self.kinds.get(name) == "time":
            return judge.times(name)
        if self.kinds.get(name) == "number":
            return judge.numbers(name)
        return judge.infer(name) if self.options.schema is None else judge.infer_quietly(name)

    def _is_clutter(self, name: str, evidence: Mapping[str, Evidence]) -> bool:
        """Whether an unnamed column is empty, or only numbers the rows of a training file."""
        if name in self.kinds or name not in self.first.unnamed:
            return False
        if name == self.first.row_labels and self.options.schema is None:
            warnings.warn(
                f"The unnamed first column of {self.first.name} was left out, as it seems to "
                f"number the rows. Keep it with --numeric {name}.",
                stacklevel=2,
            )
            return True
        return not evidence[name].distinct and "marks" not in evidence[name].traits


def _common_type(name: str, cuts: Sequence[FileCut]) -> pa.DataType:
    schemas = [pa.schema({name: kind}) for kind in {cut.types[name] for cut in cuts}]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").field(name).type
    except pa.ArrowTypeError:
        examples = {str(cut.types[name]): cut.name for cut in cuts}
        found = " and ".join(f"{kind} in {file}" for kind, file in examples.items())
        raise ValueError(
            f"Column {name!r} is {found}. Give --categorical {name!r} or --ignore {name!r}."
        ) from None


def _dtype(stored: pa.DataType, nullable: bool) -> Any:
    if pa.types.is_null(stored):
        return "float64"
    if nullable and pa.types.is_boolean(stored):
        return pd.BooleanDtype()
    if nullable and pa.types.is_integer(stored):
        return pd.UInt64Dtype() if stored == pa.uint64() else pd.Int64Dtype()
    return pa.array([], stored).to_pandas().dtype
