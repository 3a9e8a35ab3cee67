"""What every format is reduced to: pieces that a worker can read again at any time."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dclassify.io.readers.sources import Source
from dclassify.io.values.text import PADDING, blank_out

PARTITION_BYTES = 64 << 20

_PHRASE = re.compile(r"[^\W\d][:,.]? ")


@dataclass
class Cells:
    """The columns of a piece, and for each row its position among the records of the piece."""

    columns: dict[str, pa.Array]
    records: np.ndarray
    remarks: list[str] = field(default_factory=list)


class Piece(Protocol):
    """A run of rows in one file."""

    @property
    def source(self) -> Source: ...

    def read(self) -> Cells:
        """The rows. The same on every call."""

    def locate(self, record: int) -> str:
        """Where a user finds that record, such as "sales.csv, line 12"."""


@dataclass
class FileCut:
    """A file as pieces, with what was worked out on the way.

    Only Parquet knows beforehand the `types`, the `nullable` columns and the pieces' `lengths`.
    """

    name: str
    columns: list[str]
    pieces: Sequence[Piece]
    facts: dict[str, str]
    sep: str | None = None
    unnamed: frozenset[str] = frozenset()
    row_labels: str | None = None
    types: dict[str, pa.DataType] = field(default_factory=dict)
    nullable: frozenset[str] = frozenset()
    lengths: Sequence[int] | None = None

    def rename(self, renames: Mapping[str, str]) -> None:
        """Give some columns other names."""
        self.columns = [renames.get(name, name) for name in self.columns]
        self.types = {renames.get(name, name): kind for name, kind in self.types.items()}
        self.nullable = frozenset(renames.get(name, name) for name in self.nullable)


def text_cells(names: Sequence[str], columns: Sequence[pa.Array]) -> Cells:
    """Cells without padding, null where empty, and without the rows that are empty throughout."""
    columns = [blank_out(pc.utf8_trim(column, PADDING), [""]) for column in columns]
    filled = np.zeros(len(columns[0]), bool)
    for column in columns:
        filled |= column.is_valid().to_numpy(zero_copy_only=False)
        if filled.all():
            break
    else:
        columns = [column.filter(filled) for column in columns]
    return Cells(dict(zip(names, columns, strict=True)), np.flatnonzero(filled))


def without_strays(cells: Cells, piece: Piece) -> Cells:
    """The cells less the rows that are no data, with a remark for each kind of them."""
    return _without_footnotes(_without_repeated_header(cells, piece), piece)


def _without_repeated_header(cells: Cells, piece: Piece) -> Cells:
    """Files that were joined end to end have the column names among their rows."""
    repeats = np.full(len(cells.records), len(cells.columns) > 1)
    for name, column in cells.columns.items():
        repeats &= pc.equal(column, name).fill_null(False).to_numpy(zero_copy_only=False)
        if not repeats.any():
            return cells
    return _without(cells, repeats, piece, "repeats the column names")


def _without_footnotes(cells: Cells, piece: Piece) -> Cells:
    """Footnotes are the last rows, below an empty one, with a phrase in the first cell alone."""
    first, *others = cells.columns.values()
    start = None
    for at in range(len(first) - 1, 0, -1) if others else ():
        if any(column[at].is_valid for column in others) or not _PHRASE.search(first[at].as_py()):
            break
        if cells.records[at] - cells.records[at - 1] > 1:
            start = at
    if start is None:
        return cells
    return _without(cells, np.arange(len(first)) >= start, piece, "is a note below the table")


def _without(cells: Cells, strays: np.ndarray, piece: Piece, reason: str) -> Cells:
    place = piece.locate(int(cells.records[strays][0]))
    remark = f"{place} {reason}, and was left out with any row like it."
    columns = {name: column.filter(~strays) for name, column in cells.columns.items()}
    return Cells(columns, cells.records[~strays], [*cells.remarks, remark])


def transposed(rows: Sequence[Sequence[str]], width: int) -> list[pa.Array]:
    """Rows of equal width as columns."""
    columns = zip(*rows, strict=True) if rows else [()] * width
    return [pa.array(column, pa.string()) for column in columns]
