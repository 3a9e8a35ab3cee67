"""What the kernels need to grow one tree: integer weights, limits in those units, and row lists.

One pass measures the rows, to choose the scale of the fixed-point numbers. The total weight is put
just under 2^62, and a positive weight is never rounded to zero.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dclassify.data.bins import MAX_BINS, MISSING, Bins, find_bins
from dclassify.data.block import Block
from dclassify.data.table import Rows
from dclassify.data.types import Floats
from dclassify.data.weightings import Weighting
from dclassify.engine import Job, once, summarise
from dclassify.trees.cells import Cells, lay_out_cells
from dclassify.trees.kernels import layout
from dclassify.trees.kernels.histograms import make_entries, measure_weights
from dclassify.trees.kernels.layout import ENTRY, LEAF, SHARE_BITS, BinnedRows, GrowingTree, Plan
from dclassify.trees.kernels.nodes import measure_nodes, write_splits
from dclassify.trees.settings import Settings, as_rows
from dclassify.trees.statistics import ClassCounts, Statistic, TargetSums
from dclassify.trees.tree import Tree, canonical_order

CRITERIA = {
    "gini": layout.SQUARES,
    "entropy": layout.ENTROPY,
    "gain_ratio": layout.GAIN_RATIO,
    "squared_error": layout.SQUARES,
}
TOTAL_BITS = 62
UNLIMITED_DEPTH = 2**30

RowFractions = Callable[[Block], Floats]  # the fraction of each row that a tree is grown on


@dataclass(frozen=True)
class Context:
    """All that a worker needs to know to grow a part of one tree."""

    plan: Plan
    statistic: Statistic
    bins: Bins
    weighting: Weighting
    within: RowFractions | None
    weight_scale: float
    n_rows: int  # with any weight

    def binned_rows(self, block: Block) -> BinnedRows:
        return BinnedRows(self.bins.of(block), self.statistic.targets(block))

    def entries(self, block: Block) -> np.ndarray:
        """The block's rows at the root."""
        weights = _contiguous(self.weighting.weights(block))
        fractions = np.empty(0) if self.within is None else _contiguous(self.within(block))
        labels, entries = self.statistic.labels(block), np.empty(len(block), ENTRY)
        n = make_entries(weights, labels, fractions, self.weight_scale, self.plan.whole, entries)
        return entries[:n]

    def on_column(self, source: int) -> "Context":
        """The same, for a tree that may split only on one column."""
        columns = self.plan.columns[self.plan.columns["source"] == source]
        columns["index"], columns["offset"], columns["missing"] = 0, 0, MISSING
        alone = {"columns": columns, "n_cells": MISSING + 1, "is_regular": False, "max_features": 1}
        return replace(self, plan=self.plan._replace(**alone))

    def nbytes(self, n_rows: float) -> int:
        """The memory needed to finish that many rows in one place."""
        per_row = len(self.bins.n_bins) + 8 * self.plan.n_targets + 3 * ENTRY.itemsize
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
        values = np.empty((len(order), plan.n_targets or plan.n_labels))
        measure_nodes(plan, tree, order, measures, values)
        column, upper = np.empty(len(order), np.int32), np.empty(len(order))
        n_children, n_levels = np.empty((2, len(order)), np.uint8)
        groups = np.empty(tree.used[1], np.uint8)
        splits = (column, n_children, upper, n_levels, groups)
        n_groups = write_splits(tree, order, self.bins.writable[0], *splits)
        return Tree(
            *splits[:-1],
            groups=groups[:n_groups],
            weight=measures[0],
            rows=measures[1],
            impurity=measures[2] * self.statistic.impurity_unit,
            value=self.statistic.restore(values),
        )


class _Extent(NamedTuple):
    """The size and range of the rows that have weight."""

    weight: float
    lightest: float
    n_rows: int
    low: Floats  # per numeric target
    high: Floats


def prepare(
    rows: Rows, settings: Settings, target_weights: Floats | None, within: RowFractions | None
) -> Job[Context]:
    bins = yield from find_bins(rows, settings.max_bins, fine_tails=False)
    n_classes = rows.schema.n_classes
    extent = yield from summarise(partial(_measure, rows.weighting, within, not n_classes), _merge)
    if not extent.n_rows:
        raise ValueError("No row has any weight, so there is nothing to grow a tree on.")
    if not 1e-280 < extent.weight < 1e280:
        raise ValueError(f"The row weights sum to {extent.weight:g}. Rescale them towards 1.")
    statistic: Statistic = ClassCounts(n_classes)
    if not n_classes:
        statistic = TargetSums.spanning(extent.low, extent.high, target_weights)
    whole = 1 << SHARE_BITS if within is not None or bins.has_missing.any() else 1
    scale = math.ldexp(1.0, TOTAL_BITS - math.frexp(extent.weight)[1]) / whole
    cells = yield from once(("cells", bins.max_bins), partial(lay_out_cells, bins, rows.schema))
    plan = _plan(settings, statistic, cells, extent, scale, whole)
    return Context(plan, statistic, bins, rows.weighting, within, scale, extent.n_rows)


def _plan(
    settings: Settings,
    statistic: Statistic,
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
    least_weight = max(1, round(min(extent.lightest, 1.0) * scale)) * whole
    by_share = settings.min_weight_fraction_leaf * extent.weight * scale * whole
    least_weight = max(least_weight, int(by_share * (1 - 1e-12)))  # an exact share is enough
    split_rows = max(split_rows, 2 * leaf_rows) if counts_rows or split_rows > 2 else 0
    decrease = settings.min_impurity_decrease * extent.weight * scale * whole
    depth = UNLIMITED_DEPTH if settings.max_depth is None else settings.max_depth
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
        least_weight=least_weight,
        least_rows=leaf_rows * whole * counts_rows,
        least_rows_to_split=split_rows * whole,
        least_decrease=float(decrease / statistic.impurity_unit) if decrease else 0.0,
    )


def _measure(
    weighting: Weighting, within: RowFractions | None, numeric: bool, block: Block
) -> _Extent:
    weights = weighting.weights(block)
    if within is not None:
        weights = weights * (within(block) * (1 << SHARE_BITS) >= 0.5)
    low = high = np.empty(0)
    if numeric:
        targets = block.target.reshape(len(block), -1)[weights > 0]
        low, high = targets.min(axis=0, initial=np.inf), targets.max(axis=0, initial=-np.inf)
    return _Extent(float(weights.sum()), *measure_weights(_contiguous(weights)), low, high)


def _merge(left: _Extent, right: _Extent) -> _Extent:
    return _Extent(
        left.weight + right.weight,
        min(left.lightest, right.lightest),
        left.n_rows + right.n_rows,
        np.minimum(left.low, right.low),
        np.maximum(left.high, right.high),
    )


def _contiguous(numbers: np.ndarray) -> Floats:
    return numbers if numbers.flags.carray and numbers.dtype == float else numbers.astype(float)
