"""The binned matrix that trees are grown on.

Numbers and categories of few levels keep the table's shared bins. A category of many levels gives
derived columns instead: its level's mean target, shrunk towards the overall mean, and its level's
frequency. In training a row's mean comes from the rows of other folds, so no label leaks into its
own row. If the commonest levels cover most rows, they are also split directly.
"""

import operator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dclassify.base.state import require, require_array, require_indices
from dclassify.data.bins import MAX_BINS, Bins, find_bins
from dclassify.data.block import Block
from dclassify.data.randomness import derive_seed, row_uniforms
from dclassify.data.table import Rows
from dclassify.data.types import Bytes, Floats, Integers
from dclassify.engine import Job, Workspace, summarise
from dclassify.ensemble.gradient.layout import GAP_LEVEL, MAX_LEAVES
from dclassify.ensemble.gradient.losses import Loss
from dclassify.records import stored_as
from dclassify.trees.forest import LEAF, Forest, Lookup

N_FOLDS = 8
MAX_STATISTICS = 16  # of one column; more classes than this are told apart by random halves
MAX_TARGET = 5.0  # in units of the target's scale, so that one wild value cannot swamp the means
MIN_SIGNIFICANCE = 2.0  # standard deviations by which the levels' means must differ beyond chance


@stored_as("gradient.Derived")
@dataclass(frozen=True, eq=False)
class Derived:
    lookup: Lookup  # from all training rows
    cuts: Floats
    training_bins: Bytes  # folds by levels

    @classmethod
    def of(cls, column: int, values: Floats, weights: Floats, max_bins: int) -> "Derived":
        """`values` are by level: a row for each fold, and a last one from all rows."""
        order = np.argsort(values[-1], kind="stable")
        ordered, reached = values[-1, order], np.cumsum(weights[order])
        ends = ordered[np.searchsorted(reached, reached[-1] * np.arange(1, max_bins) / max_bins)]
        distinct = np.unique(ordered)
        middles = (distinct[:-1] + distinct[1:]) / 2
        places = np.unique(np.searchsorted(distinct, ends))
        cuts = middles if len(distinct) <= max_bins else middles[places[places < len(middles)]]
        bins = np.searchsorted(cuts, values[:-1]).astype(np.uint8)
        return cls(Lookup(column, values[-1].copy()), cuts, bins)


@stored_as("gradient.Features")
@dataclass(frozen=True, eq=False)
class Features:
    """The matrix has the schema's columns that are `kept`, and then the `derived` ones."""

    bins: Bins
    kept: Integers
    n_levels: Integers  # of the kept columns; 0 where they are split as numbers
    derived: tuple[Derived, ...] = ()
    seed: int = 0  # of the folds

    @property
    def sources(self) -> Integers:
        """The schema's column behind each of the matrix."""
        return np.array([*self.kept, *(each.lookup.column for each in self.derived)], np.int64)

    @property
    def forest_columns(self) -> Integers:
        """The stored forest's column for each of the matrix."""
        return np.append(self.kept, len(self.bins.cuts) + np.arange(len(self.derived)))

    @property
    def n_bins(self) -> Integers:
        kept = np.where(self.n_levels, self.n_levels, self.bins.n_bins[self.kept])
        return np.array([*kept, *(len(each.cuts) + 1 for each in self.derived)], np.int64)

    @property
    def cuts(self) -> Floats:
        derived = np.full((len(self.derived), MAX_BINS + 1), np.inf)
        for padded, each in zip(derived, self.derived, strict=True):
            padded[: len(each.cuts)] = each.cuts
        return np.vstack([self.bins.cuts[self.kept], derived])

    def of(self, block: Block, scope: Workspace) -> Bytes:
        """The matrix of a block of the training table, made once."""
        if not self.derived:
            return self.bins.of(block)
        return block.cached("features", partial(self.encode, block, True), scope)

    def encode(self, block: Block, in_training: bool) -> Bytes:
        codes = np.empty((len(block), len(self.kept) + len(self.derived)), np.uint8)
        folds = _folds(self.seed, block)
        cuts = self.bins.cuts.copy()
        for column, n_levels in zip(self.kept, self.n_levels, strict=True):
            if n_levels:
                cuts[column, n_levels - 1 :] = np.inf
        bins = replace(self.bins, cuts=cuts, n_bins=1 + np.isfinite(cuts).sum(axis=1))
        for rows, strip in block.strips():
            codes[rows, : len(self.kept)] = bins.of(Block.of(strip.T))[:, self.kept]
            for place, each in enumerate(self.derived, start=len(self.kept)):
                levels = each.lookup.places(strip[each.lookup.column])
                if in_training:
                    codes[rows, place] = each.training_bins[folds[rows], levels]
                else:
                    codes[rows, place] = np.searchsorted(each.cuts, each.lookup.values[levels])
        return codes

    def check(self, n_columns: int) -> None:
        """Refuse arrays from a file that would take a kernel out of bounds."""
        require_indices("n_bins", self.bins.n_bins, [n_columns], MAX_BINS + 1, 1)
        require_array("cuts", self.bins.cuts, np.float64, [n_columns, MAX_BINS + 1])
        require_array("has_missing", self.bins.has_missing, np.bool_, [n_columns])
        is_cut = np.arange(1, MAX_BINS + 2) < self.bins.n_bins[:, None]
        require(np.array_equal(self.bins.cuts != np.inf, is_cut), "cuts")
        require((self.bins.cuts[:, :-1] <= self.bins.cuts[:, 1:]).all(), "cuts")
        require_indices("kept", self.kept, [None], n_columns)
        require_indices("n_levels", self.n_levels, [len(self.kept)], GAP_LEVEL + 1)
        if not self.derived:
            require(np.array_equal(self.kept, np.arange(n_columns)), "kept")
            require(np.array_equal(self.n_bins, self.bins.n_bins), "n_levels")
        for each in self.derived:
            require_array("cuts", each.cuts, np.float64, [None])
            require(len(each.cuts) < MAX_BINS and 0 <= each.lookup.column < n_columns, "cuts")
            shape = [N_FOLDS, len(each.lookup.values)]
            require_indices("training_bins", each.training_bins, shape, len(each.cuts) + 1)

    def check_forest(self, forest: Forest) -> None:
        """Refuse a forest that training could not have grown on this matrix, nor can continue."""
        require(len(forest.lookups) == len(self.derived), "the lookups")
        require(np.array_equal(forest.n_levels[self.kept], self.n_levels), "n_levels")
        splits = np.flatnonzero(forest.column != LEAF)
        require(np.isin(forest.column[splits], self.forest_columns).all(), "column")
        sizes = np.diff(forest.roots)
        lefts = np.sort(forest.roots[:-1].repeat(sizes)[splits] + forest.left[splits])
        children = np.delete(np.arange(len(forest.column)), forest.roots[:-1])
        require(sizes.max() < 2 * MAX_LEAVES and np.array_equal(lefts, children[::2]), "left")
        require(len(children) == 2 * len(lefts), "left")


def find_features(rows: Rows, loss: Loss, max_bins: int, seed: int) -> Job[Features]:
    bins = yield from find_bins(rows, max_bins)
    n_levels, limit = rows.schema.n_levels, min(GAP_LEVEL, max_bins)
    is_kept, derived = n_levels <= limit, []
    seed = derive_seed(seed, "target statistics")
    for column in np.flatnonzero(~is_kept).tolist():
        visit = partial(_tally, rows, loss, column, seed)
        tallies = yield from summarise(visit, operator.add)
        weights = tallies[0].sum(axis=0)
        frequency = np.tile(np.rint(np.log2(1 + weights)), (N_FOLDS + 1, 1))
        for values in (*_shrunken_means(tallies), frequency):
            derived.append(Derived.of(column, values, weights, max_bins))
        is_kept[column] = weights[: limit - 1].sum() > 0.5 * weights.sum()
    split_levels = np.minimum(n_levels, limit)[is_kept]
    split_levels[split_levels <= 2] = 0  # these need no sorting
    return Features(bins, np.flatnonzero(is_kept), split_levels, tuple(derived), seed)


def _folds(seed: int, block: Block) -> Integers:
    return (row_uniforms(seed, block.start, len(block)) * N_FOLDS).astype(np.int64)


def _targets(n_classes: int, loss: Loss, target: np.ndarray) -> Floats:
    """Statistics by rows: the numbers whose means describe a level."""
    if not n_classes:
        return loss.encode(target).clip(-MAX_TARGET, MAX_TARGET)[None].astype(np.float64)
    if n_classes <= MAX_STATISTICS:
        return np.eye(n_classes)[int(n_classes == 2) :, target]
    halves = row_uniforms(derive_seed(0, "halves"), 0, MAX_STATISTICS * n_classes) < 0.5
    return halves.reshape(MAX_STATISTICS, n_classes)[:, target].astype(np.float64)


def _tally(rows: Rows, loss: Loss, column: int, seed: int, block: Block) -> Floats:
    """By fold and level: the weight, the squared weight, each target, and each target's square."""
    size = int(rows.schema.n_levels[column]) + 1
    levels = np.concatenate([np.fmin(strip[column], size - 1) for _, strip in block.strips()])
    cells = _folds(seed, block) * size + levels.astype(np.int64)
    weights, targets = rows.weights(block), _targets(rows.schema.n_classes, loss, block.target)
    amounts = (1.0, weights, *targets, *targets**2)
    sums = [np.bincount(cells, weights * amount, N_FOLDS * size) for amount in amounts]  # type: ignore[operator]
    return np.reshape(sums, (-1, N_FOLDS, size))


def _shrunken_means(tallies: Floats) -> list[Floats]:
    """The means of each target that the levels tell something about, as `Derived.of` takes them.

    A one-way analysis of variance gives the variances within and between levels. Their ratio is
    the weight that pulls a level's mean towards the overall mean.
    """
    weights, n_targets = tallies[0].sum(axis=0), len(tallies) // 2 - 1
    seen, total = weights > 0, weights.sum()
    # With rows of unequal weight, a level's mean is as noisy as if each row weighed this much.
    row_weights = tallies[1].sum(axis=0)[seen] / weights[seen]
    free = total - row_weights.sum()
    if seen.sum() < 2 or free <= 1e-9 * total:
        return []
    found = []
    for sums, squares in zip(tallies[2 : 2 + n_targets], tallies[2 + n_targets :], strict=True):
        by_level, mean = sums.sum(axis=0), sums.sum() / total
        explained = (by_level[seen] ** 2 / weights[seen]).sum()
        within = max(squares.sum() - explained, 0.0) / free
        excess = explained - total * mean**2 - within * row_weights.sum()
        chance = within * np.sqrt(2 * row_weights @ row_weights)
        if excess <= MIN_SIGNIFICANCE * chance + 1e-9 * total:
            continue
        pull = row_weights.mean() * max(1.0, within * total / excess)
        others = np.vstack([by_level - sums, by_level])
        others_weights = np.vstack([weights - tallies[0], weights])
        found.append((others + pull * mean) / (others_weights + pull))
    return found
