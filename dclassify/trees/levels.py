"""Categories with many levels: their price in the split search, and their way into one byte.

A column with more levels than bins is grouped anew for each tree, under that tree's weights, so no
held-out label has a say. One pass sums the targets by level. Common levels keep a bin each, and the
others share bins with the levels of the same leading class and a similar share or mean.
"""

import operator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from dclassify.data.bins import MISSING, Bins, find_bins
from dclassify.data.block import Block
from dclassify.data.schema import Schema
from dclassify.data.table import Rows
from dclassify.data.types import Bytes, Codes, Floats, Integers
from dclassify.engine import Job, Workspace, summarise
from dclassify.trees.kernels.layout import NO_BRANCH
from dclassify.trees.settings import RowFractions, Settings
from dclassify.trees.sparse import row_maxima
from dclassify.trees.tree import Tree

FREE_LEVELS = 8  # a grouping of this many gains as much by chance as a numeric column's best cut


def level_prices(schema: Schema) -> Floats:
    """By column: the share of the level penalty that it pays."""
    return 1 - FREE_LEVELS / np.maximum(schema.n_levels, FREE_LEVELS)


@dataclass(frozen=True)
class TreeBins:
    """The table's bins, with one tree's own for the columns whose levels it groups."""

    shared: Bins
    bin_of_level: dict[int, Bytes]  # by column; `MISSING` for a level without weight

    def of(self, block: Block, scope: Workspace) -> Bytes:
        """The block's bins, rows by columns."""
        if not self.bin_of_level:
            return self.shared.of(block)
        codes = block.cached("grouped bins", partial(self._regroup, block), scope)
        return np.require(codes, None, ["C", "W"])

    def levels_per_bin(self, column: int) -> Floats:
        if column not in self.bin_of_level:
            return np.ones(MISSING + 1)
        return np.append(np.bincount(self.bin_of_level[column], minlength=256)[:MISSING], 1.0)

    def in_levels(self, tree: Tree) -> Tree:
        """The tree with a branch for each level, where it had one for each group of levels."""
        nodes = np.flatnonzero(tree.n_levels).tolist() if self.bin_of_level else []
        if not nodes:
            return tree
        groups, n_levels = [], tree.n_levels.copy()
        for node in nodes:
            branches, bins = tree.branch_by_level(node), self.bin_of_level.get(tree.column[node])
            if bins is not None:
                branches = np.append(branches, np.uint8(NO_BRANCH)).take(bins, mode="clip")
            groups.append(branches)
            n_levels[node] = len(branches)
        return replace(tree, n_levels=n_levels, groups=np.concatenate(groups))

    def _regroup(self, block: Block) -> Bytes:
        codes = self.shared.of(block).copy()
        columns = tuple(self.bin_of_level)
        for column, levels in zip(columns, _levels(block, columns), strict=True):
            codes[:, column] = np.append(self.bin_of_level[column], np.uint8(MISSING))[levels]
        return codes


def find_tree_bins(rows: Rows, settings: Settings, within: RowFractions | None) -> Job[TreeBins]:
    bins = yield from find_bins(rows, settings.max_bins, settings.fine_tails)
    columns = tuple(np.flatnonzero(rows.schema.n_levels > settings.max_bins).tolist())
    if not columns or settings.rare_levels == "pool":
        return TreeBins(bins, {})
    sums = yield from summarise(partial(_sums_by_level, rows, within, columns), operator.add)
    ends = np.cumsum(rows.schema.n_levels[list(columns)]).tolist()
    group = partial(_group, rows.schema.n_classes, settings.max_bins)
    by_column = zip(columns, [0, *ends], ends, strict=False)
    return TreeBins(bins, {column: group(sums[start:end]) for column, start, end in by_column})


def _levels(block: Block, columns: tuple[int, ...]) -> Codes:
    """Columns by rows: the level, or -1 for a gap."""

    def read() -> Codes:
        values = np.hstack([strip[list(columns)] for _, strip in block.strips()])
        return np.nan_to_num(values, nan=-1).astype(np.int32)

    return block.cached(("levels", columns), read)


def _sums_by_level(
    rows: Rows, within: RowFractions | None, columns: tuple[int, ...], block: Block
) -> csr_array:
    """A row for each level of each column: weight and rows, then classes' or targets' sums."""
    weights = rows.weights(block) * (1.0 if within is None else within(block))
    used = np.flatnonzero(weights)
    weights, n_outputs = weights[used, None], rows.schema.n_outputs
    if rows.schema.n_classes:
        amounts, places = weights, block.target[used, None]
    else:
        amounts, places = weights * block.target.reshape(len(block), -1)[used], np.arange(n_outputs)
    places = np.hstack(
        [np.tile([0, 1], (len(used), 1)), np.broadcast_to(2 + places, amounts.shape)]
    )
    amounts = np.hstack([weights, np.ones_like(weights), amounts])
    starts = np.arange(len(used) + 1) * amounts.shape[1]
    by_row = csr_array((amounts.ravel(), places.ravel(), starts), (len(used), 2 + n_outputs))
    levels, n_levels = _levels(block, columns)[:, used], rows.schema.n_levels[list(columns)]
    column, row = np.nonzero(levels >= 0)
    level = (np.cumsum(n_levels) - n_levels)[column] + levels[column, row]
    return csr_array((np.ones(len(row)), (level, row)), (n_levels.sum(), len(used))) @ by_row


def _group(n_classes: int, max_bins: int, sums: csr_array) -> Bytes:
    """Each level's bin."""
    weight, n_rows = sums[:, :2].toarray().T
    bins = np.full(len(weight), MISSING, np.uint8)
    common = np.flatnonzero(weight[: (max_bins - 1) // 2] > weight.sum() / (2 * max_bins))
    bins[common] = range(len(common))
    rest = np.flatnonzero((weight > 0) & (bins == MISSING))
    if len(rest):
        leaders, keys = _leaders_and_keys(sums[rest][:, 2:], weight[rest], n_classes)
        keys *= n_rows[rest] / (n_rows[rest] + 1)  # few rows say little
        bins[rest] = len(common) + _quantiles(leaders, keys, weight[rest], max_bins - len(common))
    return bins


def _leaders_and_keys(sums: csr_array, weight: Floats, n_classes: int) -> tuple[Integers, Floats]:
    """Each level's leading class, and how far its share or its means lie from the usual."""
    usual = sums.sum(axis=0) / weight.sum()
    if n_classes:
        leaders, leading = row_maxima(sums)
        return leaders, leading / weight - usual[leaders]
    offsets = sums.toarray() / weight[:, None] - usual
    scaled = offsets / (np.abs(offsets).max() or 1.0)
    axis = np.linalg.eigh(scaled.T @ (weight[:, None] / weight.max() * scaled))[1][:, -1]
    return np.zeros(len(weight), np.int64), scaled @ axis


def _quantiles(leaders: Integers, keys: Floats, weight: Floats, n_bins: int) -> Integers:
    """Share the bins among the leading classes, and cut each one's keys at their quantiles."""
    classes = np.unique(leaders)
    bins, n_each = np.empty(len(keys), np.int64), max(1, n_bins // len(classes))
    for rank, leader in enumerate(classes):
        own = np.flatnonzero(leaders == leader)
        _, places = np.unique(keys[own], return_inverse=True)
        mass = np.bincount(places, weight[own])
        middles = (np.cumsum(mass) - mass / 2) / mass.sum()
        bins[own] = rank * n_each + np.minimum(middles * n_each, n_each - 1).astype(int)[places]
    return bins % n_bins
