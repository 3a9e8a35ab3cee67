"""Summing the votes of each query's neighbours, over all of a model's blocks.

Blocks are joined into segments of bounded size, and each segment is indexed and searched in turn.
The indexes of the model used last are kept, as far as memory allows. Those of other models are
built again when needed, so an ensemble never holds an index for each member.
"""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from dclassify.data.inputs import slices
from dclassify.data.types import Floats
from dclassify.engine import parallel_map, settings
from dclassify.neighbors.index import Index, merge_equal_rows, no_neighbors
from dclassify.neighbors.kdtree import number_distinct
from dclassify.neighbors.search import Metric, Nearest
from dclassify.neighbors.space import Space
from dclassify.neighbors.storage import StoredBlock

MAX_SEGMENT_CELLS = 2**24
MAX_ANSWER_CELLS = 2**24
_QUERIES_PER_TASK = 2048


@dataclass
class _Indexes:
    by_segment: dict[tuple[int, bool], Index] = field(default_factory=dict)
    building: threading.Lock = field(default_factory=threading.Lock)


_LAST_USED: WeakKeyDictionary[Space, _Indexes] = WeakKeyDictionary()
_SWITCHING = threading.Lock()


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
        queries = self.space.coordinates(values)
        numbers, firsts = number_distinct(queries.view(np.uint64))
        k = min(k, sum(block.n_rows for block in self.blocks))
        sums = []
        for some in slices(len(firsts), max(1, MAX_ANSWER_CELLS // (k * self._width))):
            distances, votes = self._search(queries.take(firsts[some], axis=0), k)
            factors = self._closeness(distances) if by_distance else np.ones_like(distances)
            sums.append(np.einsum("qk,qkv->qv", factors, votes))
        return np.concatenate(sums).take(numbers, axis=0)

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
            index = self._index(number, segment)
            parallel_map(partial(search_some, index), slices(len(queries), _QUERIES_PER_TASK))
        return nearest

    def _segments(self) -> Iterator[list[StoredBlock]]:
        most_rows = MAX_SEGMENT_CELLS // (self.space.width + self._width)
        segment: list[StoredBlock] = []
        for block in self.blocks:
            if segment and sum(each.n_rows for each in segment) + block.n_rows > most_rows:
                yield segment
                segment = []
            segment.append(block)
        yield segment

    def _index(self, number: int, segment: list[StoredBlock]) -> Index:
        with _SWITCHING:
            if self.space not in _LAST_USED:
                _LAST_USED.clear()
            kept = _LAST_USED.setdefault(self.space, _Indexes())
        with kept.building:
            if (number, self.squared) in kept.by_segment:
                return kept.by_segment[number, self.squared]
            held = sum(index.nbytes for index in kept.by_segment.values())
            if held < settings.memory() * settings.GATHER_SHARE:
                return kept.by_segment.setdefault((number, self.squared), self._build(segment))
        return self._build(segment)

    def _build(self, segment: list[StoredBlock]) -> Index:
        parts = zip(*parallel_map(self._voters, segment), strict=True)
        coordinates, slots, amounts = map(np.concatenate, parts)
        n_numbers = self.space.width if self.n_classes else len(self.space.numbers)
        points = merge_equal_rows(coordinates, slots, amounts, self._width)
        return Index(Metric(self.squared, n_numbers), points)

    def _voters(self, block: StoredBlock) -> tuple[Floats, np.ndarray, Floats]:
        """Each row's coordinates, the places of its votes, and their sizes."""
        values, target, weights = block.read(self.folder)
        coordinates = self.space.coordinates(values)
        if self.n_classes:
            return coordinates, target[:, None], weights[:, None]
        amounts = np.column_stack([np.ones(len(target)), target]) * weights[:, None]
        return coordinates, np.broadcast_to(np.arange(self._width), amounts.shape), amounts
