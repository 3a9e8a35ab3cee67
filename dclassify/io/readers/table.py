"""`read_table`: survey the files once, then read each piece as one partition.

A partition is a function of a file range and the readings, so any worker can make it again with
the same rows in the same order. The client holds one block of text at a time, and the evidence.
"""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from os import PathLike, fspath
from typing import Any

import dask
import dask.dataframe as dd
import pandas as pd

from dclassify.io.conventions import Trained
from dclassify.io.messages import listing
from dclassify.io.readers.columns import Plan
from dclassify.io.readers.delimited import cut_text
from dclassify.io.readers.evidence import Evidence, Findings, examine
from dclassify.io.readers.names import respellings
from dclassify.io.readers.options import ReadOptions
from dclassify.io.readers.parquet import cut_parquet
from dclassify.io.readers.pieces import Cells, FileCut, Piece
from dclassify.io.readers.readings import Reading
from dclassify.io.readers.sources import Source, find_sources
from dclassify.io.readers.workbook import cut_workbook


def read_table(
    path: str | PathLike[str],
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
) -> dd.DataFrame:
    """Read CSV, TSV, Excel or Parquet files as a Dask DataFrame whose index counts the rows.

    Parameters
    ----------
    path : a file, folder or glob at any fsspec address. Text files may be compressed.
    sep : the field separator. Comma, semicolon, tab and ``|`` are found without it.
    decimal : ``"."`` or ``","``, for files in which 1,234 could mean either.
    date_order : ``"dmy"`` or ``"mdy"``, for files in which 01/02/2024 could mean either.
    encoding : the encoding of text files, if not UTF-8.
    header_row : the row of column names, from 1. With ``header=False``, the first row of data.
    header : whether there are column names. Without, they are ``column_1``, ``column_2``...
    missing : further marks for a missing value, in columns of any type.
    sheet : the name or number (from 1) of a sheet. By default the largest.
    categorical, numeric : columns to read as categories, or as numbers, whatever they look like.
    ignore : columns to leave out.
    schema : a fitted model's ``schema_``. Its columns are read as they were in training.
    storage_options : passed to the fsspec file system.

    Raises ValueError where a file is damaged or can be read in more than one way.
    """
    options = ReadOptions(
        sep=sep,
        decimal=decimal,
        date_order=date_order,
        encoding=encoding,
        header_row=header_row,
        header=header,
        missing=missing,
        sheet=sheet,
        categorical=categorical,
        numeric=numeric,
        ignore=ignore,
        schema=schema,
        storage_options=storage_options,
    )
    return survey(path, options).frame()


@dataclass(frozen=True)
class Part:
    """A piece, with the table's names for the columns that its file spells differently."""

    piece: Piece
    renames: tuple[tuple[str, str], ...]

    @property
    def source(self) -> Source:
        return self.piece.source

    def read(self) -> Cells:
        cells = self.piece.read()
        renames = dict(self.renames)
        cells.columns = {renames.get(name, name): cell for name, cell in cells.columns.items()}
        return cells

    def locate(self, record: int) -> str:
        return self.piece.locate(record)


@dataclass
class Survey:
    """How a table was understood: facts about its files, and the reading of each column."""

    facts: dict[str, str]
    readings: dict[str, Reading]
    parts: list[Part]
    lengths: list[int]
    missing: tuple[str, ...] | None

    def frame(self) -> dd.DataFrame:
        """The table, with one partition for each piece that has rows."""
        starts = [0, *accumulate(self.lengths)]
        rows = list(map(range, starts, starts[1:]))
        read = partial(_read_partition, readings=self.readings, missing=self.missing)
        meta = {name: pd.Series(dtype=reading.dtype) for name, reading in self.readings.items()}
        with dask.config.set({"dataframe.convert-string": False}):
            return dd.from_map(
                read,
                self.parts,
                rows,
                meta=pd.DataFrame(meta),
                divisions=(*starts[:-1], starts[-1] - 1),
                label="read-table",
                enforce_metadata=False,
            )


def survey(path: str | PathLike[str], options: ReadOptions) -> Survey:
    """Find the files, their layout and the type of each column. Text files are read through."""
    address = fspath(path)
    sources, root = find_sources(address, options.encoding, options.storage_options)
    plan = Plan(options)
    cuts = [_cut(source, root, options, plan.expected) for source in sources]
    parts = _align(cuts, plan.expected)
    plan.take_columns(cuts)
    findings = _examine_all(parts, cuts, plan.to_examine, options.missing or ())
    filled = [
        (part, found.n_rows) for part, found in zip(parts, findings, strict=True) if found.n_rows
    ]
    if not filled:
        raise ValueError(f"{address} has column names but no rows.")
    for remark in [remark for found in findings for remark in found.remarks][:3]:
        warnings.warn(remark, stacklevel=3)
    readings = plan.decide(_merged(findings, plan.to_examine))
    facts = {"format": sources[0].format, "files": str(len(sources)), **cuts[0].facts}
    parts, lengths = map(list, zip(*filled, strict=True))
    return Survey(facts, readings, parts, lengths, options.missing)


def _cut(source: Source, root: str, options: ReadOptions, expected: Sequence[str]) -> FileCut:
    if source.format == "parquet":
        return cut_parquet(source, root)
    if source.format == "workbook":
        return cut_workbook(source, options, expected)
    return cut_text(source, options, expected)


def _align(cuts: Sequence[FileCut], expected: Sequence[str]) -> list[Part]:
    """Give all files the same column names, which are the model's where there is one."""
    parts = []
    for cut in cuts:
        renames = respellings(cut.columns, expected if cut is cuts[0] else cuts[0].columns)
        cut.rename(renames)
        if differing := sorted(set(cut.columns) ^ set(cuts[0].columns)):
            raise ValueError(
                f"{cut.name} and {cuts[0].name} differ in the columns {listing(differing)}. "
                "All files of one table need the same columns."
            )
        parts += [Part(piece, tuple(renames.items())) for piece in cut.pieces]
    return parts


def _examine_all(
    parts: Sequence[Part], cuts: Sequence[FileCut], names: Sequence[str], missing: Sequence[str]
) -> list[Findings]:
    if not names and cuts[0].lengths is not None:
        return [Findings(n_rows, {}, []) for cut in cuts for n_rows in cut.lengths or ()]
    look = partial(examine, names=names, missing=missing)
    if len(parts) < 2:
        return [look(part) for part in parts]
    return list(dask.compute(*(dask.delayed(partial(look, part))() for part in parts)))


def _merged(findings: Sequence[Findings], names: Sequence[str]) -> dict[str, Evidence]:
    evidence = {name: Evidence() for name in names}
    for found in findings:
        for name in names:
            evidence[name].absorb(found.columns[name])
    return evidence


def _read_partition(
    part: Part, rows: range, readings: Mapping[str, Reading], missing: tuple[str, ...] | None
) -> pd.DataFrame:
    try:
        cells = part.read()
    finally:  # a change is also the likeliest cause of a failure
        part.source.require_unchanged()
    if len(cells.records) != len(rows):
        raise ValueError(f"{part.locate(0)}: the file changed after it was opened. Read it again.")
    columns = {name: how.apply(cells.columns[name], missing) for name, how in readings.items()}
    return pd.DataFrame(columns).set_axis(pd.RangeIndex.from_range(rows))
