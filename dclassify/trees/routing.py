"""Prediction: where rows stop in a tree, and what the tree answers there.

A row stops at a leaf, or at a node where it matches no branch because its value is missing or its
level is one that the node never saw. `unmatched` decides what it gets then.

Rows go down by their bins if the block has some that fit the tree, as it does in training and after
`bin_for`, and otherwise by their values. Both ways lead to the same nodes.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dclassify.data.bins import Bins, latest_bins
from dclassify.data.block import Block
from dclassify.data.types import Codes, Floats, Integers
from dclassify.trees.kernels import routes, walk
from dclassify.trees.kernels.routes import HOP, RAMP, STEP, Routes, Splits

if TYPE_CHECKING:
    from dclassify.trees.tree import Tree

UNMATCHED = ("children", "node", "undecided")
UNDECIDED = -1
WORTH_BINNING = (4, 256)  # trees and rows

_NO_STEPS, _NO_HOPS, _NO_BRANCHES = np.empty(0, STEP), np.empty(0, HOP), np.empty(0, np.uint8)


class _Way(NamedTuple):
    """A block and a tree in matching forms, and the kernels for them."""

    routes: Routes
    rows: np.ndarray
    walk: Callable[..., None]
    blend: Callable[..., None]

    def ends(self, answers: Codes) -> tuple[Codes, Integers]:
        """Each row's answer, and the rows that are stuck, whose answer is `~node`."""
        found, scratch = np.empty(len(self.rows), np.int32), np.empty((2, walk.TILE), np.uint32)
        self.walk(self.routes, self.rows, (answers, scratch, found))
        return found, (found < 0).nonzero()[0]


class Router:
    """A tree in the forms that the walking kernels read."""

    def __init__(self, tree: "Tree") -> None:
        self.splits = Splits._make(_writable(getattr(tree, name)) for name in Splits._fields)
        self._weight, self._value = _writable(tree.weight), _writable(tree.value)
        self._numbers, self._labels = answers = np.empty((2, len(tree)), np.int32)
        rows = _writable(tree.rows)
        self._depth = routes.survey_nodes(self.splits.n_children, rows, self._value, answers)
        self._on_bins: tuple[Bins | None, Routes | None] = (None, None)
        self.shared: tuple[list[int], Bins] | None = None  # kept for `bin_for`

    def stops(self, block: Block) -> Codes:
        """The node at which each row stops."""
        stops, stuck = self._way(block).ends(self._numbers)
        stops[stuck] = ~stops[stuck]
        return stops

    def labels(self, block: Block, unmatched: str) -> Codes:
        """The likeliest class, the first of them in a tie, or `UNDECIDED`."""
        way = self._way(block)
        labels, stuck = way.ends(self._labels)
        if len(stuck):
            labels[stuck] = _likeliest(self._unmatched(way, stuck, ~labels[stuck], unmatched))
        return labels

    def values(self, block: Block, unmatched: str) -> Floats:
        """Rows by class shares or by targets; NaN where undecided."""
        return self.labels_and_values(block, unmatched)[1]

    def labels_and_values(self, block: Block, unmatched: str) -> tuple[Codes, Floats]:
        way = self._way(block)
        stops, stuck = way.ends(self._numbers)
        places = stops.astype(np.intp)
        labels = self._labels.take(places, mode="clip")
        values = self._value.take(places, axis=0, mode="clip")
        if len(stuck):
            values[stuck] = answers = self._unmatched(way, stuck, ~stops[stuck], unmatched)
            labels[stuck] = _likeliest(answers)
        return labels, values

    def _unmatched(self, way: _Way, stuck: Integers, stops: Codes, unmatched: str) -> Floats:
        if unmatched == "node":
            return self._value[stops]
        if unmatched == "undecided":
            return np.full((len(stuck), self._value.shape[1]), np.nan)
        out = np.zeros((len(stuck), self._value.shape[1]))
        pending = np.empty(len(self._weight), walk.PENDING)
        way.blend(way.routes, way.rows, (stuck, stops, self._weight, self._value, pending, out))
        return out

    def _way(self, block: Block) -> _Way:
        if (bins := latest_bins(block)) is not None:
            laid_out_for, on_bins = self._on_bins
            if laid_out_for is not bins:
                on_bins = self._lay_out(bins)
                self._on_bins = (bins, on_bins)
            if on_bins is not None:
                return _Way(on_bins, bins.of(block), walk.walk_bins, walk.blend_bins)
        return _Way(self._on_values, block.values, walk.walk_values, walk.blend_values)

    @cached_property
    def _on_values(self) -> Routes:
        steps = np.empty(len(self._weight), STEP)
        routes.lay_out_steps(self.splits, steps)
        return Routes(self.splits, self._depth, steps, _NO_HOPS, _NO_BRANCHES)

    def _lay_out(self, bins: Bins) -> Routes | None:
        splits, hops = self.splits, np.empty(len(self._weight), HOP)
        multiway = splits.column[(splits.n_children > 2) & (splits.n_levels == 0)]
        tables = np.zeros(bins.n_bins[multiway].sum() + 256, np.uint8)  # a missing code reads on
        branches = np.concatenate([RAMP, splits.groups, tables])
        if not routes.lay_out_hops(splits, *bins.writable, hops, branches):
            return None
        return Routes(splits, self._depth, _NO_STEPS, hops, branches)


def bin_for(trees: Sequence["Tree"], block: Block) -> None:
    """Give a block the bins that tell all these trees' branches apart, if that will save time."""
    if len(trees) < WORTH_BINNING[0] or len(block) < WORTH_BINNING[1] or latest_bins(block):
        return
    # Routers check the bins for themselves, so the ids of trees that are gone could only cost time.
    keeper, ids = trees[0].router, [id(tree) for tree in trees]
    shared = keeper.shared
    if shared is None or shared[0] != ids:
        shared = keeper.shared = (ids, _bins_of(trees, block.n_columns))
    shared[1].of(block)


def _bins_of(trees: Sequence["Tree"], n_columns: int) -> Bins:
    cuts, n_bins = np.full((n_columns, 256), np.inf), np.ones(n_columns, np.int64)
    n_levels = np.zeros(n_columns, np.int64)
    for tree in trees:
        routes.collect_cuts(tree.router.splits, cuts, n_bins, n_levels)
    for column in np.flatnonzero(n_levels):
        n_bins[column] = n = n_levels[column]
        cuts[column, : n - 1] = np.arange(n - 1) + 0.5
    return Bins(0, cuts, n_bins, np.ones(n_columns, np.bool_))


def _likeliest(values: Floats) -> Integers:
    return np.where(np.isnan(values[:, 0]), UNDECIDED, values.argmax(axis=1))


def _writable(array: np.ndarray) -> np.ndarray:
    return array if array.flags.carray else array.copy()
