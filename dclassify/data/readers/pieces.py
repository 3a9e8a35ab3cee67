"""What every format is reduced to: pieces that a worker can read again at any time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dclassify.data.readers.text import PADDING, blank_out

PARTITION_BYTES = 64 << 20


@dataclass
class Cells:
    """The columns of a piece, and for each row its position among the records of the piece."""

    columns: dict[str, pa.Array]
    records: np.ndarray
    remarks: list[str] = field(default_factory=list)


class Piece(Protocol):
    """A run of rows in one file."""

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


def transposed(rows: Sequence[Sequence[str]], width: int) -> list[pa.Array]:
    """Rows of equal width as columns."""
    columns = zip(*rows, strict=True) if rows else [()] * width
    return [pa.array(column, pa.string()) for column in columns]
