"""`read_table`: survey the files once, then read each piece as one partition.

A partition is a function of a file range and the readings, so any worker can make it again with
the same rows in the same order. The client reads only the beginnings and footers of the files.
"""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, compress
from typing import TYPE_CHECKING, Any

import dask
import pandas as pd
import pyarrow as pa

from dclassify.io.conventions import Trained, describe_reading
from dclassify.io.files import Address, is_address
from dclassify.io.readers.arff import cut_arff
from dclassify.io.readers.columnar import cut_columnar
from dclassify.io.readers.columns import Plan
from dclassify.io.readers.datasets import sources_of
from dclassify.io.readers.delimited import cut_text
from dclassify.io.readers.evidence import Evidence, Findings, examine
from dclassify.io.readers.filters import Filter, matching_rows
from dclassify.io.readers.folders import find_sources
from dclassify.io.readers.inference import Judge, sole_unit
from dclassify.io.readers.json_lines import cut_json
from dclassify.io.readers.libsvm import cut_libsvm
from dclassify.io.readers.options import ReadOptions
from dclassify.io.readers.parts import Folders, Part, join
from dclassify.io.readers.pieces import FileCut, in_parallel
from dclassify.io.readers.readings import Reading
from dclassify.io.readers.sources import Source
from dclassify.io.readers.workbook import cut_workbooks
from dclassify.io.values.spellings import DECIMALS

if TYPE_CHECKING:
    import dask.dataframe as dd

CUTTERS = {
    "text": cut_text,
    "workbook": cut_workbooks,
    "json": cut_json,
    "arff": cut_arff,
    "libsvm": cut_libsvm,
    **dict.fromkeys(("parquet", "arrow", "orc"), cut_columnar),
}


def read_table(
    path: Address | Sequence[Address] | Any,
    *,
    sep: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    header: bool | None = None,
    missing: str | Iterable[str] | None = None,
    sheet: str | int | None = None,
    categorical: str | Iterable[str] = (),
    numeric: str | Iterable[str] = (),
    ignore: str | Iterable[str] = (),
    schema: Trained | None = None,
    storage_options: Mapping[str, Any] | None = None,
    dates: str | Iterable[str] = (),
    columns: str | Iterable[str] | None = None,
    filters: Sequence[Any] | None = None,
    quote: str | None = None,
) -> "dd.DataFrame":
    """Read a table as a Dask DataFrame whose index counts the rows.

    Parameters
    ----------
    path : a file, folder or glob at any fsspec address, or a list of them: delimited text, Excel,
        Parquet, Delta Lake, Arrow, ORC, JSON Lines, ARFF or LIBSVM. Text may be compressed.
        Or a Polars frame, lazy or not, a DuckDB relation, or an Arrow dataset or stream.
    sep : the field separator. Comma, semicolon, tab and ``|`` are found without it.
    decimal : ``"."`` or ``","``, for files in which 1,234 could mean either.
    date_order : ``"dmy"``, ``"mdy"`` or ``"ymd"``, for files in which 01/02/24 could mean either.
    encoding : the encoding of text files, if not UTF-8.
    header_row : the row of column names, from 1. With ``header=False``, the first row of data.
    header : whether there are column names. Without, they are ``column_1``, ``column_2``...
    missing : further marks for a missing value, in columns of any type.
    sheet : the name or number (from 1) of a sheet. Needed if several are alike.
    categorical, numeric, dates : columns to read as that kind, whatever they look like.
    ignore : columns to leave out.
    schema : a fitted model's ``schema_``. Its columns are read as they were in training.
    storage_options : passed to the fsspec file system.
    columns : the only columns to read.
    filters : the only rows to read, as ``[("year", ">=", 2024), ...]``, which must all hold, or a
        list of such lists, of which one must.
    quote : ``"double"``, ``"single"`` or ``"none"``: what encloses a field of a text file.

    Raises ValueError where a file is damaged or can be read in more than one way.
    """
    flags = dict(locals())
    return survey(flags.pop("path"), ReadOptions(**flags)).frame()


@dataclass(frozen=True)
class Recipe:
    """What turns a part into a partition. `readings` also has the columns that `filters` need."""

    names: Sequence[str]
    readings: Mapping[str, Reading]
    missing: tuple[str, ...] | None
    filters: Filter
    attrs: dict[str, str]

    def read(self, part: Part, rows: range | None = None) -> pd.DataFrame:
        cells = part.read(self.readings)
        columns = {}
        for name, reading in self.readings.items():
            try:
                columns[name] = reading.apply(cells.columns[name], self.missing)
            except pa.ArrowInvalid as error:
                raise ValueError(
                    f"Column {name!r} of {part.source.name} does not fit the type that it has in "
                    f"other files ({error}). Give --categorical {name!r} or --ignore {name!r}."
                ) from error
        index = pd.RangeIndex(len(cells.records))
        frame = pd.DataFrame({name: columns[name] for name in self.names}, index)
        if self.filters:
            frame = frame[matching_rows(self.filters, columns, len(frame))]
        if rows is not None and len(frame) != len(rows):
            raise ValueError(f"{part.source.name} changed after it was opened. Read it again.")
        frame.attrs = self.attrs
        return frame if rows is None else frame.set_axis(pd.RangeIndex.from_range(rows))

    def count(self, part: Part) -> int:
        return len(self.read(part))


@dataclass
class Survey:
    """How a table was understood: facts about its files, and the reading of each column."""

    facts: dict[str, str]
    recipe: Recipe
    parts: list[Part]
    lengths: list[int]

    @property
    def readings(self) -> dict[str, Reading]:
        return {name: self.recipe.readings[name] for name in self.recipe.names}

    def frame(self) -> "dd.DataFrame":
        """The table, with one partition for each piece that has rows."""
        import dask.dataframe as dd  # slow to import

        starts = [0, *accumulate(self.lengths)]
        meta = pd.DataFrame(
            {name: pd.Series(dtype=how.dtype) for name, how in self.readings.items()}
        )
        meta.attrs = self.recipe.attrs
        with dask.config.set({"dataframe.convert-string": False}):
            return dd.from_map(
                partial(Recipe.read, self.recipe),
                self.parts,
                list(map(range, starts, starts[1:])),
                meta=meta,
                divisions=(*starts[:-1], starts[-1] - 1),
                label="read-table",
                enforce_metadata=False,
            )


def survey(table: Any, options: ReadOptions) -> Survey:
    """Find the files, their layout and the type of each column. Text files are read through."""
    sources = _sources(table, options)
    folders = Folders(sources)
    cuts = cut_files(_admitted(folders, options), options)
    stored, parts = join(
        cuts, [*options.expected, *(options.schema.target_names if options.schema else ())]
    )
    keys = [name for name in folders.names if name not in stored]
    plan = Plan(stored + keys, cuts, options)
    evidence, lengths = _examine_table(plan, parts, folders, keys)
    if not any(lengths):
        problem = "no rows that meet --filter" if options.filters else "column names but no rows"
        raise ValueError(f"{sources[0].name} has {problem}.")
    readings = plan.decide(evidence)
    declared = [name for name in plan.names if plan.kinds.get(name) == "category"]
    attrs = describe_reading(plan.conventions(readings, evidence), declared)
    parts, lengths = list(compress(parts, lengths)), list(filter(None, lengths))
    if plan.filters:
        needed = {name: readings[name] for name in plan.filtered}
        lengths = in_parallel(Recipe([], needed, options.missing, plan.filters, {}).count, parts)
        parts, lengths = list(compress(parts, lengths)), list(filter(None, lengths))
        if not parts:
            raise ValueError(f"{sources[0].name} has no rows that meet --filter.")
    n_files = len({cut.source.path for cut in cuts})
    facts = {"format": sources[0].format, "files": str(n_files), **cuts[0].facts}
    recipe = Recipe(plan.names, readings, options.missing, plan.filters, attrs)
    return Survey(facts, recipe, parts, lengths)


def cut_files(sources: Sequence[Source], options: ReadOptions) -> list[FileCut]:
    """The pieces of files of one format."""
    first = sources[0]
    if first.format not in CUTTERS:
        raise ValueError(f"{first.name} is in {first.format} format. Export it as Parquet or CSV.")
    if not (cuts := CUTTERS[first.format](sources, options)):
        raise ValueError(f"{first.name} is empty.")
    return cuts


def _sources(table: Any, options: ReadOptions) -> list[Source]:
    if not is_address(table):
        return sources_of(table)
    paths = table if isinstance(table, list | tuple) else [table]
    return find_sources(list(map(os.fspath, paths)), options)


def _admitted(folders: Folders, options: ReadOptions) -> list[Source]:
    """The files whose folders' keys do not rule out the filter. The others are never opened."""
    if not options.filters:
        return list(folders.sources)
    cells = folders.read(folders.names).columns
    texts = [name for name in cells if not folders.sources[0].schema]
    judge = Judge(examine(folders, dict.fromkeys(texts), {}, ()).columns, ReadOptions(), ",")
    keys = {name: column.to_pandas() for name, column in cells.items()}
    keys |= {name: judge.infer_quietly(name).apply(cells[name], ()) for name in texts}
    admitted = matching_rows(options.filters, keys, len(folders.sources))
    # With none left, one file still tells whether the filter's columns exist.
    return list(compress(folders.sources, admitted)) or [folders.sources[0]]


def _examine_table(
    plan: Plan, parts: Sequence[Part], folders: Folders, keys: Sequence[str]
) -> tuple[dict[str, Evidence], list[int]]:
    """The evidence of each column that needs it, and the rows of each part."""
    missing = plan.options.missing or ()

    def look(names: Iterable[str], units: Mapping[str, str]) -> Any:
        kinds = {name: plan.kinds.get(name) for name in names}
        return partial(examine, kinds=kinds, units=units, missing=missing)

    in_files = [name for name in plan.to_examine if name not in keys]
    if in_files or plan.first.lengths is None:
        findings = in_parallel(look(in_files, plan.units), parts)
    else:
        findings = [Findings(n_rows, {}, []) for cut in plan.cuts for n_rows in cut.lengths or ()]
    for remark in [remark for found in findings for remark in found.remarks][:3]:
        warnings.warn(remark, stacklevel=4)
    evidence = _merged(findings, in_files)
    units = {name: unit for name in in_files if (unit := sole_unit(evidence[name]))}
    if units and not plan.options.schema:
        for name, bare in _merged(in_parallel(look(units, units), parts), units).items():
            if bare.fitting(DECIMALS) and "leading zeros" not in bare.traits:
                evidence[name], plan.units[name] = bare, units[name]
    evidence |= look(set(keys).intersection(plan.to_examine), {})(folders).columns
    return evidence, [found.n_rows for found in findings]


def _merged(findings: Sequence[Findings], names: Iterable[str]) -> dict[str, Evidence]:
    evidence = {name: Evidence() for name in names}
    for found in findings:
        for name, total in evidence.items():
            total.absorb(found.columns[name])
    return evidence
