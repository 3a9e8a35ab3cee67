"""What the kernels need to grow one tree: integer weights, limits in those units, and row lists.

One pass measures the rows, to choose the scale of the fixed-point numbers. The total weight is put
just under 2^62, and a positive weight is never rounded to zero.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from dclassify.data.bins import MAX_BINS, MISSING
from dclassify.data.block import Block
from dclassify.data.table import Rows
from dclassify.data.types import Floats
from dclassify.data.weightings import Weighting
from dclassify.engine import Job, Workspace, once, summarise
from dclassify.trees.cells import Cells, lay_out_cells
from dclassify.trees.kernels import layout
from dclassify.trees.kernels.candidates import BY_CHANCE
from dclassify.trees.kernels.histograms import make_entries, measure_weights
from dclassify.trees.kernels.layout import (
    ENTRY,
    LEAF,
    SHARE_BITS,
    TOTAL_BITS,
    BinnedRows,
    GrowingTree,
    Plan,
)
from dclassify.trees.kernels.nodes import measure_nodes, write_splits
from dclassify.trees.levels import TreeBins, find_tree_bins
from dclassify.trees.settings import RowFractions, Settings, as_rows
from dclassify.trees.sparse import MOST_DENSE_CLASSES, SparseShares
from dclassify.trees.statistics import ClassCounts, Statistic, TargetSums
from dclassify.trees.tree import Tree, canonical_order

CRITERIA = {
    "gini": layout.SQUARES,
    "entropy": layout.ENTROPY,
    "gain_ratio": layout.GAIN_RATIO,
    "squared_error": layout.SQUARES,
}
UNLIMITED_DEPTH = 2**30
MOST_ROWS_FOR_A_LEAF = 1 / 20  # the share of all rows that unequal class weights may ask of a leaf


@dataclass(frozen=True)
class Context:
    """All that a worker needs to know to grow a part of one tree."""

    plan: Plan
    statistic: Statistic
    bins: TreeBins
    weighting: Weighting
    within: RowFractions | None
    weight_scale: float
    n_rows: int  # with any weight

    def binned_rows(self, block: Block, scope: Workspace) -> BinnedRows:
        return BinnedRows(self.bins.of(block, scope), self.statistic.targets(block))

    def entries(self, block: Block) -> np.ndarray:
        """The block's rows at the root."""
        weights = _contiguous(self.weighting.weights(block))
        fractions = np.empty(0) if self.within is None else _contiguous(self.within(block))
        labels, entries = self.statistic.labels(block), np.empty(len(block), ENTRY)
        n = make_entries(weights, labels, fractions, self.weight_scale, self.plan.whole, entries)
        return entries[:n]

    def on_column(self, source: int) -> "Context":
        """The same, for a tree that may split only on one column, and does so even by chance."""
        columns = self.plan.columns[self.plan.columns["source"] == source]
        columns["index"], columns["offset"], columns["missing"] = 0, 0, MISSING
        alone = {"columns": columns, "n_cells": MISSING + 1, "is_regular": False, "max_features": 1}
        return replace(self, plan=self.plan._replace(**alone, least_decrease=BY_CHANCE))

    def nbytes(self, n_rows: float) -> int:
        """The memory needed to finish that many rows in one place."""
        per_row = len(self.bins.shared.n_bins) + 8 * self.plan.n_targets + 3 * ENTRY.itemsize
        return int(n_rows * per_row)

    @property
    def histogram_nbytes(self) -> int:
        return 8 * self.plan.n_channels * self.plan.n_cells

    def root(self, seed: int) -> GrowingTree:
        """A tree of one node, whose rows are not counted yet."""
        tree = GrowingTree.empty(self.plan, 1)
        tree.nodes[0] = 0
        tree.nodes["seed"], tree.nodes["column"] = seed, LEAF
        tree.sums[0], tree.extremes[0], tree.used[0] = 0, -np.inf, 1
        return tree

    def finish(self, tree: GrowingTree) -> Tree:
        """The nodes that the root reaches, numbered in a way that ignores how they were grown."""
        plan, grown = self.plan, tree.trimmed().nodes
        order = canonical_order(grown["first_child"], grown["n_children"])
        measures = np.empty((3, len(order)))
        is_sparse = plan.n_labels > MOST_DENSE_CLASSES
        values = np.empty((len(order), 0 if is_sparse else plan.n_targets or plan.n_labels))
        measure_nodes(plan, tree, order, measures, values)
        column, n_levels = np.empty((2, len(order)), np.int32)
        n_children, missing_branch = np.empty((2, len(order)), np.uint8)
        upper, groups = np.empty(len(order)), np.empty(tree.used[1], np.uint8)
        splits, cuts = (column, n_children, upper, n_levels), self.bins.shared.writable[0]
        n_groups = write_splits(tree, order, cuts, *splits, missing_branch, groups)
        by_bins = Tree(
            *splits,
            groups=groups[:n_groups],
            weight=measures[0],
            rows=measures[1],
            impurity=measures[2] * self.statistic.impurity_unit,
            value=self._sparse_shares(tree, order) if is_sparse else self.statistic.restore(values),
            missing_branch=missing_branch,
        )
        return self.bins.in_levels(by_bins)

    def _sparse_shares(self, tree: GrowingTree, order: np.ndarray) -> SparseShares:
        sums = csr_array(tree.sums[: tree.used[0], : self.plan.n_labels])[order]
        sums.data = sums.data / np.repeat(sums.sum(axis=1), np.diff(sums.indptr))
        return SparseShares.of(sums)


class _Extent(NamedTuple):
    """The size and range of the rows that have weight."""

    weight: float
    lightest: Floats  # per class
    n_rows: int
    low: Floats  # per numeric target
    high: Floats


def prepare(
    rows: Rows, settings: Settings, target_weights: Floats | None, within: RowFractions | None
) -> Job[Context]:
    bins = yield from find_tree_bins(rows, settings, within)
    n_classes = rows.schema.n_classes
    extent = yield from summarise(partial(_measure, rows.weighting, within, n_classes), _merge)
    if not extent.n_rows:
        raise ValueError("No row has any weight, so there is nothing to grow a tree on.")
    if rows.schema.revision < 2:  # a model of format 1 is continued with its own leaf sizes
        extent = extent._replace(lightest=extent.lightest.min(keepdims=True))
    if not 1e-280 < extent.weight < 1e280:
        raise ValueError(f"The row weights sum to {extent.weight:g}. Rescale them towards 1.")
    statistic: Statistic = ClassCounts(n_classes)
    if not n_classes:
        statistic = TargetSums.spanning(extent.low, extent.high, target_weights)
    divides_rows = bins.shared.has_missing.any() and not settings.learns_missing
    whole = 1 << SHARE_BITS if within is not None or divides_rows else 1
    scale = math.ldexp(1.0, TOTAL_BITS - math.frexp(extent.weight)[1]) / whole
    key = ("cells", settings.max_bins, settings.fine_tails, settings.missing, settings.left_out)
    lay_out = partial(lay_out_cells, bins.shared, rows.schema, settings.can_split(bins.shared))
    plan = _plan(settings, statistic, bins, (yield from once(key, lay_out)), extent, scale, whole)
    return Context(plan, statistic, bins, rows.weighting, within, scale, extent.n_rows)


def _plan(
    settings: Settings,
    statistic: Statistic,
    bins: TreeBins,
    cells: Cells,
    extent: _Extent,
    scale: float,
    whole: int,
) -> Plan:
    leaf_rows = as_rows(settings.min_samples_leaf, extent.n_rows)
    split_rows = as_rows(settings.min_samples_split, extent.n_rows)
    counts_rows = leaf_rows > 1
    # At the default limits histograms need not count rows: only fragments of rows can make a leaf
    # too small, and their weight gives them away. This also lets a weight of 2 equal two rows.
    least_weight = max(1, round(_lightest_leaf(extent) * scale)) * whole
    by_share = settings.min_weight_fraction_leaf * extent.weight * scale * whole
    least_weight = max(least_weight, int(by_share * (1 - 1e-12)))  # an exact share is enough
    split_rows = max(split_rows, 2 * leaf_rows) if counts_rows or split_rows > 2 else 0
    decrease = settings.min_impurity_decrease * extent.weight * scale * whole
    depth = UNLIMITED_DEPTH if settings.max_depth is None else settings.max_depth
    priced = cells.columns["source"][cells.columns["level_price"] > 0].tolist()
    return Plan(
        columns=cells.columns,
        n_cells=cells.size,
        is_regular=cells.is_regular,
        n_labels=statistic.n_labels,
        n_targets=statistic.n_targets,
        n_channels=statistic.n_labels + statistic.n_targets + counts_rows,
        channel_weights=statistic.channel_weights,
        grid=min(max(scale, 2.0**40), 2.0**TOTAL_BITS),
        whole=whole,
        unit_weight=scale * whole,
        criterion=CRITERIA[settings.criterion],
        max_depth=int(min(depth, UNLIMITED_DEPTH)),
        max_features=settings.columns_per_split(len(cells.columns)),
        max_branches=int(min(settings.max_branches, settings.max_leaf_nodes or MAX_BINS, MAX_BINS)),
        branch_penalty=float(settings.branch_penalty),
        learns_missing=settings.learns_missing,
        level_penalty=float(settings.level_penalty) if priced else 0.0,
        levels_per_bin=np.array([bins.levels_per_bin(each) for each in priced]).reshape(-1, 256),
        least_weight=least_weight,
        least_rows=leaf_rows * whole * counts_rows,
        least_rows_to_split=split_rows * whole,
        least_decrease=float(decrease / statistic.impurity_unit) if decrease else 0.0,
    )


def _lightest_leaf(extent: _Extent) -> float:
    """A leaf must weigh as much as a row of the heaviest class does.

    Otherwise a full tree gives every light row a pure leaf, in which its weight changes nothing.
    Weights of 1 and more may count repeated rows, and then one such row is enough for a leaf.
    """
    by_class = extent.lightest[extent.lightest < np.inf]
    if by_class.min() >= 1:
        return 1.0
    most = by_class.min() * max(1.0, MOST_ROWS_FOR_A_LEAF * extent.n_rows)
    return float(min(by_class.max(), most))


def _measure(
    weighting: Weighting, within: RowFractions | None, n_classes: int, block: Block
) -> _Extent:
    weights = _contiguous(weighting.weights(block))
    if within is not None:
        weights = weights * (within(block) * (1 << SHARE_BITS) >= 0.5)
    low = high = np.empty(0)
    labels, lightest = np.empty(0, np.int32), np.full(n_classes or 1, np.inf)
    if n_classes:
        labels = ClassCounts(n_classes).labels(block)
    else:
        targets = block.target.reshape(len(block), -1)[weights > 0]
        low, high = targets.min(axis=0, initial=np.inf), targets.max(axis=0, initial=-np.inf)
    n_rows = measure_weights(weights, labels, lightest)
    return _Extent(float(weights.sum()), lightest, n_rows, low, high)


def _merge(left: _Extent, right: _Extent) -> _Extent:
    return _Extent(
        left.weight + right.weight,
        np.minimum(left.lightest, right.lightest),
        left.n_rows + right.n_rows,
        np.minimum(left.low, right.low),
        np.maximum(left.high, right.high),
    )


def _contiguous(numbers: np.ndarray) -> Floats:
    return numbers if numbers.flags.carray and numbers.dtype == float else numbers.astype(float)
