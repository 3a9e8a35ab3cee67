"""A block: consecutive rows of a table, encoded by its schema."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from dclassify.data.parts import TARGET, WEIGHT
from dclassify.data.types import Floats, Integers
from dclassify.engine import BlockStore, Workspace

T = TypeVar("T")

FEATURES = "features"
STRIP_CELLS = 2**16  # so that a strip stays in cache
MIN_STRIP_ROWS = 2048


def piece_key(block: int, part: int, name: Hashable) -> tuple[Hashable, Hashable]:
    """Where in the block store a part's contribution to a block lies."""
    return None, (block, part, name)


class Block:
    """A view of a block for the length of one visit. Its arrays must not be changed.

    The arrays are read from the block store only when they are used. What should outlive the visit
    goes back there with `cached` or `keep`: for as long as the table is open or, with a `scope`,
    for as long as that workspace is. Any of it may be gone by the next visit, if a worker was lost.
    """

    def __init__(
        self, index: int, start: int, n_rows: int, parts: Sequence[int], store: BlockStore
    ) -> None:
        self.index = index
        self.start = start  # the table's number of the first row
        self.n_rows = n_rows
        self._parts = parts
        self._store = store

    @classmethod
    def of(
        cls,
        features: np.ndarray | list[np.ndarray],
        target: np.ndarray | None = None,
        start: int = 0,
        index: int = 0,
        sides: Mapping[str, Floats] | None = None,
    ) -> "Block":
        """A block that belongs to no table, from an encoded matrix or its panels."""
        panels = features if isinstance(features, list) else [features]
        store = BlockStore()
        store.put(piece_key(index, 0, FEATURES), panels)
        if target is not None:
            store.put(piece_key(index, 0, TARGET), target)
        for name, side in (sides or {}).items():
            store.put(piece_key(index, 0, ("side", name)), side)
        return cls(index, start, len(panels[0]), [0], store)

    def __len__(self) -> int:
        return self.n_rows

    @cached_property
    def values(self) -> Floats:
        """Rows by the schema's columns, in C order. Categories are level codes; NaN is missing."""
        matrices = [_side_by_side(panels) for panels in self._panels()]
        matrix = np.concatenate(matrices) if matrices[1:] else matrices[0]
        return np.require(matrix, np.float64, ["C", "A", "W"])

    @cached_property
    def target(self) -> np.ndarray:
        """Class codes (int32), or numbers (float64; a column each if there are several)."""
        return self._joined(TARGET)

    @cached_property
    def weight(self) -> Floats:
        """The user's row weights, all positive."""
        weighted = self._pieces(("side", WEIGHT))[0] is not None
        return self.side(WEIGHT) if weighted else np.ones(self.n_rows)

    def side(self, name: str) -> Floats:
        """A per-row value that is not a feature, such as a group."""
        return self._joined(("side", name))

    @property
    def n_columns(self) -> int:
        return sum(panel.shape[1] for panel in self._pieces(FEATURES)[0])

    def strips(self) -> Iterator[tuple[slice, Floats]]:
        """Runs of rows and their `values.T`, without converting the whole block at once."""
        first = 0
        for panels in self._panels():
            n_columns = sum(panel.shape[1] for panel in panels)
            size = max(MIN_STRIP_ROWS, STRIP_CELLS // n_columns)
            for start in range(0, len(panels[0]), size):
                pieces = [panel[start : start + size].T for panel in panels]
                strip = np.concatenate(pieces, out=np.empty((n_columns, pieces[0].shape[1])))
                yield slice(first, first + strip.shape[1]), strip
                first += strip.shape[1]

    def values_of(self, rows: Integers) -> Floats:
        """`values[rows]` for a few ascending rows, without converting all the others."""
        matrices, first = [], 0
        for panels in self._panels():
            own = rows[(rows >= first) & (rows < first + len(panels[0]))] - first
            matrices.append(np.hstack([panel[own] for panel in panels], dtype=np.float64))
            first += len(panels[0])
        return np.ascontiguousarray(np.concatenate(matrices))

    def take(self, rows: np.ndarray | slice) -> "Block":
        """Some of the rows, to predict: a block with features alone, that belongs to no table."""
        return Block.of(self.values[rows])

    def cached(self, name: Hashable, build: Callable[[], T], scope: Workspace | None = None) -> T:
        """A derived form, made once and then shared by all who ask for it by that name."""
        return self._store.get_or_build(self._key(name, scope), build)

    def recall(self, name: Hashable, scope: Workspace | None = None) -> Any:
        """What was cached or kept under that name, or None."""
        return self._store.get(self._key(name, scope))

    def keep(self, name: Hashable, value: Any, scope: Workspace | None = None) -> None:
        """Store or replace a value. One that was changed in place must be kept again."""
        self._store.put(self._key(name, scope), value)

    def _key(self, name: Hashable, scope: Workspace | None) -> tuple[Hashable, Hashable]:
        return (None if scope is None else scope.key), (self.index, name)

    def _pieces(self, name: Hashable) -> list[Any]:
        return [self._store.get(piece_key(self.index, part, name)) for part in self._parts]

    def _panels(self) -> Iterator[list[np.ndarray]]:
        """Each part's features. Sparse ones are made dense here, and not kept so."""
        return (list(map(np.asarray, panels)) for panels in self._pieces(FEATURES))

    def _joined(self, name: Hashable) -> np.ndarray:
        pieces = self._pieces(name)
        if pieces[0] is None:
            raise ValueError(f"The table was opened without {name}.")
        return np.concatenate(pieces) if pieces[1:] else pieces[0]


def _side_by_side(panels: list[np.ndarray]) -> np.ndarray:
    if len(panels) == 1:
        return panels[0]
    # Columns are copied whole and then transposed at once: that is faster than strided writes.
    by_column = np.empty((sum(panel.shape[1] for panel in panels), len(panels[0])))
    return np.concatenate([panel.T for panel in panels], out=by_column).T
