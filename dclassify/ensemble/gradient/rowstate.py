"""What training knows of each row: a cache that follows from the rows and the rounds so far.

Whoever lacks it, or has run ahead, replays the rounds. So a lost worker, a checkpoint and continued
training all lead to the very same scores.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dclassify.data.types import Bytes, Floats, Integers, Singles
from dclassify.engine import stop_if_cancelled
from dclassify.ensemble.gradient.growth import advance_rows
from dclassify.ensemble.gradient.layout import RECIPE, Gradients, Placement
from dclassify.ensemble.gradient.leaves import Round, add_values
from dclassify.ensemble.gradient.losses import Loss
from dclassify.ensemble.gradient.quantising import measure

# The first 11 bits of a single sort sizes into buckets, four to a power of two.
_BUCKET_SHIFT, _N_BUCKETS = 21, 2**10
_LEAST_RESIDUAL = 1e-6  # of the target's scale; smaller ones are rounding errors

_NO_SINGLES, _NO_LEAVES = np.empty((0, 0), np.float32), np.empty((0, 0), np.uint16)
_NOTHING_WANTED = np.empty((0, 2), np.int64)
_NO_COUNTING = np.empty(0, np.int64), np.empty((0, 0), np.int64), np.empty((0, 0, 0))


class Measures(NamedTuple):
    """See `quantising.measure`."""

    peaks: Floats
    sums: Floats
    totals: Floats

    def merge(self, other: "Measures") -> "Measures":
        peaks = np.maximum(self.peaks, other.peaks)
        return Measures(peaks, self.sums + other.sums, self.totals + other.totals)


class RowState:
    """The scores and gradients of some rows. Their bins are kept elsewhere, and may be shared."""

    def __init__(self, loss: Loss, target: np.ndarray, weights: Singles, first_row: int) -> None:
        self.loss, self.first_row = loss, first_row
        self.target, self.weights = loss.encode(target), weights
        shape = (len(weights) * len(loss.start), len(target))
        self.scores, self.gradient, self.curvature = (np.zeros(shape, np.float32) for _ in range(3))
        self.leaves = np.empty(shape, np.uint16)
        self.leaves_round = np.full(len(self.leaves), -1)  # the round that each tree's are from
        self.n_added = np.inf  # rounds in the scores
        self.n_derived = -1  # rounds before the gradients
        arrays = self.target, weights, self.scores, self.gradient, self.curvature, self.leaves
        self.nbytes = sum(array.nbytes for array in arrays)

    def gradients(self, bins: Bytes) -> Gradients:
        arrays = self.weights, self.gradient, self.curvature, self.leaves
        return Gradients(bins, self.first_row, *arrays)

    def catch_up(self, bins: Bytes, rounds: Sequence[Round]) -> None:
        if self.n_added > len(rounds):
            self.n_added = 0
            self._by_member(self.scores)[:] = self.loss.start[:, None]
        for number in range(int(self.n_added), len(rounds)):
            stop_if_cancelled()
            for tree in (self.leaves_round != number).nonzero()[0].tolist():
                self._find_leaves(bins, tree, rounds[number].tree(tree))
                self.leaves_round[tree] = number
            add_values(*rounds[number], self.leaves, self.scores)
            self.n_added = number + 1

    def derive(self, bins: Bytes, rounds: Sequence[Round], spread: Singles) -> Measures:
        """Find the gradients for the round after `rounds`."""
        self.catch_up(bins, rounds)
        scores, g, h = map(self._by_member, (self.scores, self.gradient, self.curvature))
        losses = np.ascontiguousarray(self.loss.derive(scores, self.target, spread, g, h))
        self.n_derived = len(rounds)
        n_trees = len(self.scores)
        measures = Measures(np.empty((n_trees, 2)), np.empty((n_trees, 2)), np.empty((len(g), 4)))
        measure(self.gradients(bins), losses, *measures)
        return measures

    def count_residuals(self, bins: Bytes, rounds: Sequence[Round]) -> Floats:
        """Trees by buckets: the weight of the training rows with a residual of that size."""
        self.catch_up(bins, rounds)
        sizes = np.abs(self.target - self.scores)
        weights = np.maximum(self.weights, 0).repeat(len(self.loss.start), axis=0)
        weights *= sizes > _LEAST_RESIDUAL
        buckets = (sizes.view(np.int32) >> _BUCKET_SHIFT) + _N_BUCKETS * np.c_[: len(sizes)]
        counts = np.bincount(buckets.ravel(), weights.ravel(), _N_BUCKETS * len(sizes))
        return counts.reshape(len(sizes), _N_BUCKETS)  # type: ignore[return-value]

    def _by_member(self, array: Singles) -> Singles:
        return array.reshape(len(self.weights), len(self.loss.start), -1)

    def _find_leaves(self, bins: Bytes, tree: int, nodes: np.ndarray) -> None:
        rows, placement = self.gradients(bins), new_placement(len(bins), len(nodes))
        recipe, unused = np.zeros(1, RECIPE)[0], np.zeros((len(nodes), 3), np.int64)
        advance_rows(
            rows, tree, recipe, nodes, 0, placement, _NOTHING_WANTED, *_NO_COUNTING, unused
        )


def without_gradients(bins: Bytes) -> Gradients:
    """Enough to move rows and count them, once their words are made."""
    return Gradients(bins, 0, _NO_SINGLES, _NO_SINGLES, _NO_SINGLES, _NO_LEAVES)


def new_placement(n_rows: int, n_nodes: int) -> Placement:
    ranges: Integers = np.empty((n_nodes, 2, 2), np.int64)
    return Placement(np.empty(n_rows, np.int64), np.empty(2 * n_rows, np.uint32), ranges)


def spread_of(counts: Floats, share: float) -> Singles:
    """For each tree, the size that this share of the counted residuals stays under."""
    reached = counts.cumsum(axis=1)
    buckets = (reached < share * reached[:, -1:]).sum(axis=1).astype(np.int32)
    middles = ((2 * buckets + 1) << (_BUCKET_SHIFT - 1)).view(np.float32)
    return np.maximum(middles, np.float32(_LEAST_RESIDUAL))
