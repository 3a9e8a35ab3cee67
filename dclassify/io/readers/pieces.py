"""What every format is reduced to: pieces that a worker can read again at any time."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol, TypeVar

import dask
import numpy as np
import pyarrow as pa

from dclassify.engine import check_versions
from dclassify.io.readers.sources import Source

PARTITION_BYTES = 64 << 20

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass
class Cells:
    """The columns of a piece, and for each row its position among the records of the piece."""

    columns: dict[str, pa.Array]
    records: np.ndarray
    remarks: list[str] = field(default_factory=list)


class Piece(Protocol):
    """A run of rows in one file."""

    def read(self, names: Collection[str]) -> Cells:
        """The rows, with at least those of the named columns that it has. The same every time."""

    def locate(self, record: int) -> str:
        """Where a user finds that record, such as "sales.csv, line 12"."""


@dataclass
class FileCut:
    """A file as pieces, with what was worked out on the way.

    Formats that store types also know the `types`, the `nullable` columns and the `lengths`.
    """

    source: Source
    columns: list[str]
    pieces: Sequence[Piece]
    facts: dict[str, str] = field(default_factory=dict)
    sep: str | None = None
    unnamed: frozenset[str] = frozenset()
    row_labels: frozenset[str] = frozenset()  # the index of the frame that was saved
    kinds: dict[str, str] = field(default_factory=dict)  # where the file declares them
    types: dict[str, pa.DataType] = field(default_factory=dict)
    nullable: frozenset[str] = frozenset()
    lengths: Sequence[int] | None = None

    def rename(self, renames: Mapping[str, str]) -> None:
        """Give some columns other names."""
        self.columns = [renames.get(name, name) for name in self.columns]
        self.kinds = {renames.get(name, name): kind for name, kind in self.kinds.items()}
        self.types = {renames.get(name, name): kind for name, kind in self.types.items()}
        self.nullable = frozenset(renames.get(name, name) for name in self.nullable)


def in_parallel(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """The function of each item, on Dask's workers or threads."""
    if len(items) < 2:
        return list(map(function, items))
    check_versions()
    return list(dask.compute(*(dask.delayed(partial(function, item))() for item in items)))


def transposed(rows: Sequence[Sequence[str | None]], width: int) -> list[pa.Array]:
    """Rows of equal width as columns."""
    columns = zip(*rows, strict=True) if rows else [()] * width
    return [pa.array(column, pa.string()) for column in columns]
