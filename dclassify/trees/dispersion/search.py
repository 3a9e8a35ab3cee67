"""Measure a node and choose its split, by the weighted mean of `distance(y, mean) ** 2`.

One pass fills a histogram, which gives the means on both sides of every split. A second measures
the distances from those means, for a short list of splits. On a small table the list has room for
them all. Each branch past two takes one more pass. Among equal splits the first tried wins.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from dclassify.data.bins import MAX_BINS, MISSING
from dclassify.data.types import Bytes, Floats, Integers, Mask
from dclassify.engine import Job
from dclassify.trees.assembly import NodeStatistics, SplitRule
from dclassify.trees.dispersion.node_rows import NodeRows, Split
from dclassify.trees.dispersion.shortlist import shortlist
from dclassify.trees.dispersion.sums import (
    ROWS,
    TARGETS,
    WEIGHT,
    Histogram,
    TrialSplits,
    dispersions,
)
from dclassify.trees.distances import Distance
from dclassify.trees.kernels.candidates import rows_worth_by_chance
from dclassify.trees.kernels.layout import NO_BRANCH
from dclassify.trees.levels import TreeBins
from dclassify.trees.settings import Settings, as_rows

PAIRS_PER_LEVEL = 2**22  # of a row and a split; this sets the length of the short list
SLOW_PAIRS_PER_LEVEL = 2**18
SHORTEST_LIST = 32
ROUNDING = 1e-10  # gains that differ by this share of a node's dispersion are equal


class OpenNode(NamedTuple):
    """A node that has yet to be measured."""

    rows: NodeRows
    origin: Floats  # near its mean
    n_rows: float
    depth: int
    seed: int


class Measured(NamedTuple):
    figures: NodeStatistics
    sums: Floats  # the histogram


@dataclass(frozen=True)
class Search:
    """What is the same for every node of a tree."""

    settings: Settings
    distance: Distance
    bins: TreeBins
    is_category: Mask
    level_prices: Floats  # by column, in rows' shares of a node's dispersion
    n_rows: int
    weight: float

    def measure(self, node: OpenNode) -> Job[Measured]:
        histogram = yield from node.rows.total(partial(Histogram.of, self.distance, node.origin))
        totals = histogram.sums[0].sum(axis=0)
        offset = totals[TARGETS : TARGETS + len(node.origin)] / totals[WEIGHT]
        mean = np.minimum(np.maximum(node.origin + offset, histogram.low), histogram.high)
        spread = 0.0
        if (histogram.low < histogram.high).any():
            one_side = np.zeros((1, MISSING + 1), np.uint8)
            whole = TrialSplits(np.zeros(1, np.int64), one_side, np.array([[mean, mean]]))
            spread = (yield from node.rows.total(partial(dispersions, self.distance, whole)))[0]
        figures = NodeStatistics(totals[WEIGHT], totals[ROWS], spread / totals[WEIGHT], mean)
        return Measured(figures, histogram.sums)

    def split(
        self, node: OpenNode, measured: Measured, only: int | None = None
    ) -> Job[Split | None]:
        """The best split within the limits, of any drawn column or of `only` one."""
        limits, (figures, sums) = self.settings, measured
        is_deep = limits.max_depth is not None and node.depth >= limits.max_depth
        is_small = figures.rows < as_rows(limits.min_samples_split, self.n_rows) - 1e-9
        if is_deep or is_small or not figures.impurity > 0:
            return None
        columns = self._draw(node, sums) if only is None else np.array([only])
        is_open = np.ones((len(columns), MISSING + 1), np.bool_)
        is_open[:, MISSING] = limits.learns_missing
        by_chance = self._gains_by_chance(measured, columns, is_open)
        column, route, gain = yield from self._halve(node, measured, columns, is_open, by_chance)
        least = limits.min_impurity_decrease * self.weight - ROUNDING * _mass(figures)
        if gain == -np.inf or (gain < least and only is None):
            return None
        n = max(figures.rows, figures.weight, 2.0)
        penalty = max(limits.branch_penalty * math.log(n) / n, ROUNDING) * _mass(figures)
        n_branches = 2
        while n_branches < min(limits.max_branches, limits.max_leaf_nodes or MAX_BINS, MAX_BINS):
            branches = route == np.arange(n_branches)[:, None]
            same = np.full(n_branches, column)
            _, sides, more = yield from self._halve(node, measured, same, branches, 0.0 * same)
            if more <= penalty:
                break
            halved = route[sides == 0][0]
            route = route + ((route != NO_BRANCH) & ((route > halved) | (sides == 1)))
            n_branches, gain = n_branches + 1, gain + more
        weights = np.bincount(route, sums[column, :, WEIGHT])[:n_branches]
        rows = np.bincount(route, sums[column, :, ROWS], NO_BRANCH + 1)  # the last are divided
        shares, has_missing = weights / weights.sum(), self.bins.shared.has_missing[column]
        if limits.learns_missing and has_missing and route[MISSING] == NO_BRANCH:
            route[MISSING] = shares.argmax()
        return Split(column, route, shares, rows[:n_branches] + shares * rows[-1], max(gain, 0.0))

    def rule(self, split: Split, node: int, first_child: int) -> SplitRule:
        column, route, bins = split.column, split.route[:MISSING], self.bins.shared
        rule = SplitRule(node, first_child, column, missing_branch=split.route[MISSING])
        if self.is_category[column]:
            return rule._replace(groups=route[: bins.n_bins[column]], n_groups=len(split.shares))
        # A threshold goes to the middle of the empty bins between two branches.
        used = (route != NO_BRANCH).nonzero()[0]
        above = route[used].searchsorted(np.arange(1, len(split.shares)))
        middles = (used[above - 1] + used.take(above, mode="clip")) // 2
        return rule._replace(cuts=bins.cuts[column, np.where(above < len(used), middles, MISSING)])

    def _draw(self, node: OpenNode, sums: Floats) -> Integers:
        """Columns in a random order. Those that are constant here do not use up the draw."""
        n_occupied = (sums[:, : MISSING + self.settings.learns_missing, WEIGHT] > 0).sum(axis=1)
        can_split = self.settings.can_split(self.bins.shared)
        columns = np.flatnonzero(can_split & (n_occupied > 1))
        wanted = self.settings.columns_per_split(can_split.sum())
        return np.random.default_rng(node.seed).permutation(columns)[:wanted]

    def _gains_by_chance(self, measured: Measured, columns: Integers, is_open: Mask) -> Floats:
        """The penalty for many levels, as in `kernels.candidates`."""
        gains = self.level_prices[columns] * _mass(measured.figures)
        for run in gains.nonzero()[0]:
            rows = measured.sums[columns[run], :, ROWS] * is_open[run]
            n_levels = np.clip(rows, 1, self.bins.levels_per_bin(columns[run]))[rows > 0].sum()
            gains[run] *= rows_worth_by_chance(n_levels) / max(measured.figures.rows - 1, 1)
        return gains

    def _halve(
        self,
        node: OpenNode,
        measured: Measured,
        columns: Integers,
        is_open: Mask,
        penalties: Floats,
    ) -> Job[tuple[int, Bytes, float]]:
        """The column, sides and gain of the best split of any of these runs of bins."""
        pairs = SLOW_PAIRS_PER_LEVEL if self.distance.is_slow else PAIRS_PER_LEVEL
        length = max(SHORTEST_LIST, pairs // self.n_rows)
        least_rows = as_rows(self.settings.min_samples_leaf, self.n_rows)
        least = (float(least_rows), float(self.settings.min_weight_fraction_leaf * self.weight))
        listed = shortlist(measured.sums, columns, is_open, self.is_category, least, length)
        if not len(listed.runs):
            return 0, np.empty(0, np.uint8), -np.inf
        trials = TrialSplits(columns[listed.runs], listed.sides, node.origin + listed.offsets)
        spreads = yield from node.rows.total(partial(dispersions, self.distance, trials))
        gains = spreads[listed.wholes] - spreads[: len(listed.wholes)]
        gains -= penalties[listed.runs[: len(gains)]]
        best = (gains >= gains.max() - ROUNDING * _mass(measured.figures)).argmax()
        return int(trials.columns[best]), listed.sides[best].copy(), float(gains[best])


def _mass(figures: NodeStatistics) -> float:
    return figures.weight * figures.impurity
