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
from dclassify.engine import parallel_map
from dclassify.neighbors.cache import cached_index
from dclassify.neighbors.index import Index, merge_equal_rows, no_neighbors
from dclassify.neighbors.kdtree import number_distinct
from dclassify.neighbors.search import Metric, Nearest
from dclassify.neighbors.space import Space
from dclassify.neighbors.storage import StoredBlock

MAX_SEGMENT_CELLS = 2**23
MAX_ANSWER_CELLS = 2**23
_QUERIES_PER_TASK = 2048

Segment = list[tuple[StoredBlock, slice]]


@dataclass(frozen=True)
class Electorate:
    """A model's rows as voters.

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
        k = min(k, sum(block.n_rows for block in self.blocks))
        sums = []
        for some in slices(len(values), max(1, MAX_ANSWER_CELLS // self._cells_per_query(k))):
            queries = self.space.coordinates(values[some])
            numbers, firsts = number_distinct(queries.view(np.uint64))
            distances, votes = self._search(queries.take(firsts, axis=0), k)
            factors = self._closeness(distances) if by_distance else np.ones_like(distances)
            sums.append(np.einsum("qk,qkv->qv", factors, votes).take(numbers, axis=0))
        return np.concatenate(sums)

    def _cells_per_query(self, k: int) -> int:
        return self.space.width + k * self._width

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

        def search_some(index: Index, some: slice) -> None:
            index.search(queries[some], nearest.of(some))

        for number, segment in enumerate(self._segments()):
            index = cached_index(self.space, (number, self.squared), partial(self._build, segment))
            parallel_map(partial(search_some, index), slices(len(queries), _QUERIES_PER_TASK))
        return nearest

    def _segments(self) -> Iterator[Segment]:
        most_rows = max(1, MAX_SEGMENT_CELLS // (self.space.width + self._width))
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

    def _build(self, segment: Segment) -> Index:
        parts = zip(*parallel_map(self._voters, segment), strict=True)
        coordinates, slots, amounts = map(np.concatenate, parts)
        n_numbers = self.space.width if self.n_classes else len(self.space.numbers)
        points = merge_equal_rows(coordinates, slots, amounts, self._width)
        return Index(Metric(self.squared, n_numbers), points)

    def _voters(self, rows: tuple[StoredBlock, slice]) -> tuple[Floats, np.ndarray, Floats]:
        """Each row's coordinates, the places of its votes, and their sizes."""
        block, some = rows
        values, target, weights = (array[some] for array in block.read(self.folder))
        coordinates = self.space.coordinates(values)
        if self.n_classes:
            return coordinates, target[:, None], weights[:, None]
        amounts = np.column_stack([np.ones(len(target)), target]) * weights[:, None]
        return coordinates, np.broadcast_to(np.arange(self._width), amounts.shape), amounts
