"""Summing the votes of each query's neighbours, over all of a model's blocks.

Blocks are joined or cut into segments of bounded size, and each segment is indexed and searched in
turn. Indexes are kept for later predictions as far as memory allows (`cache`).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from dclassify.data.inputs import slices
from dclassify.data.types import Floats
from dclassify.engine import parallel_map, settings
from dclassify.neighbors.cache import AnyIndex, cached_index
from dclassify.neighbors.index import Index, merge_equal_rows, no_neighbors
from dclassify.neighbors.kdtree import number_distinct
from dclassify.neighbors.levels import LevelIndex
from dclassify.neighbors.search import Metric, Nearest
from dclassify.neighbors.space import Space
from dclassify.neighbors.storage import StoredBlock

MAX_SEGMENT_CELLS = 2**23
MAX_ANSWER_CELLS = 2**23
MAX_QUERY_VOTES = 2**25  # neighbours times classes
MANY_CLASSES = 100  # from which a category's class shares are too wide to be coordinates
_BYTES_PER_CELL = 64  # while an index is built and searched, with its copies
_QUERIES_PER_TASK = 2048

Segment = list[tuple[StoredBlock, slice]]


@dataclass(frozen=True)
class Voters:
    """A model's training rows, ready to be searched.

    A row votes with its weight for its class or, in regression, with its weight and its weighted
    targets.
    """

    space: Space
    blocks: list[StoredBlock]
    folder: str | None
    n_classes: int
    n_targets: int
    squared: bool

    def votes(self, values: Floats, k: int, by_distance: bool) -> Floats:
        """Per row of `values`, the summed votes of its `k` nearest rows and all tied with them."""
        k = self.usable(k)
        cells_per_query = self._n_coordinates + k * self._width
        sums = []
        for some in slices(len(values), max(1, _affordable(MAX_ANSWER_CELLS) // cells_per_query)):
            queries = self.space.coordinates(values[some], self._by_levels)
            numbers, firsts = number_distinct(queries.view(np.uint64))
            distances, votes = self._search(queries.take(firsts, axis=0), k)
            factors = self._closeness(distances) if by_distance else np.ones_like(distances)
            sums.append(np.einsum("qk,qkv->qv", factors, votes).take(numbers, axis=0))
        return np.concatenate(sums)

    def usable(self, k: int) -> int:
        """`k`, or the number of rows if that is less. Refuses one whose votes would not fit."""
        k = min(k, sum(block.n_rows for block in self.blocks))
        if k * self._width > MAX_QUERY_VOTES:
            raise ValueError(
                f"The votes of {k:,} neighbours for {self._width:,} classes or targets would not "
                f"fit in memory. Set n_neighbors to at most {MAX_QUERY_VOTES // self._width:,}."
            )
        return k

    @property
    def _by_levels(self) -> bool:
        return self.n_classes >= MANY_CLASSES and len(self.space.tables) > 0

    @property
    def _n_coordinates(self) -> int:
        return (
            self.space.n_numbers + len(self.space.tables) if self._by_levels else self.space.width
        )

    @property
    def _width(self) -> int:
        return self.n_classes or 1 + self.n_targets

    def _closeness(self, distances: Floats) -> Floats:
        """One over the distance, relative to the nearest; so exact matches leave others nothing."""
        nearest = distances[:, :1]
        ratios = np.divide(
            nearest, distances, out=np.ones_like(distances), where=distances > nearest
        )
        return np.sqrt(ratios) if self.squared else ratios

    def _search(self, queries: Floats, k: int) -> Nearest:
        nearest = no_neighbors(len(queries), k, self._width)

        def search_some(index: AnyIndex, some: slice) -> None:
            index.search(queries[some], nearest.of(some))

        cells_per_row = self._n_coordinates + 1 + self.n_targets
        most_rows = max(1, _affordable(MAX_SEGMENT_CELLS) // cells_per_row)
        for number, segment in enumerate(self._segments(most_rows)):
            name = (number, most_rows, self.squared)
            index = cached_index(self.space, name, partial(self._build, segment))
            parallel_map(partial(search_some, index), slices(len(queries), _QUERIES_PER_TASK))
        return nearest

    def _segments(self, most_rows: int) -> Iterator[Segment]:
        segment: Segment = []
        n_rows = 0
        for block in self.blocks:
            for some in slices(block.n_rows, most_rows):
                size = len(range(block.n_rows)[some])
                if n_rows + size > most_rows:
                    yield segment
                    segment, n_rows = [], 0
                segment.append((block, some))
                n_rows += size
        yield segment

    def _build(self, segment: Segment) -> AnyIndex:
        parts = zip(*parallel_map(self._rows, segment), strict=True)
        points = merge_equal_rows(*map(np.concatenate, parts))
        if self._by_levels:
            return LevelIndex(Metric(self.squared, self.space.n_numbers), points, self.space.tables)
        n_numbers = self.space.width if self.n_classes else self.space.n_numbers
        return Index(Metric(self.squared, n_numbers), points)

    def _rows(self, rows: tuple[StoredBlock, slice]) -> tuple[Floats, np.ndarray, Floats]:
        """Each row's coordinates, the first output that it votes for, and its votes."""
        block, some = rows
        values, target, weights = (array[some] for array in block.read(self.folder))
        coordinates = self.space.coordinates(values, self._by_levels)
        if self.n_classes:
            return coordinates, target, weights[:, None]
        votes = np.column_stack([np.ones(len(target)), target]) * weights[:, None]
        return coordinates, np.zeros(len(target), np.int32), votes


def _affordable(cells: int) -> int:
    """`cells`, or as many as each thread's share of the memory holds if that is fewer."""
    share = settings.memory() * settings.GATHER_SHARE / settings.threads()
    return min(cells, max(2**16, int(share / _BYTES_PER_CELL)))
