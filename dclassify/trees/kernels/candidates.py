"""The best split of one column, from its histogram.

A gap counts as one more bin if its branch is learned: a level of a category, or tried at both ends
of a number's bins. Merit is the gain less the penalties for extra branches, or C4.5's gain ratio
(Quinlan, 1993).

The more levels a category has, the more its best grouping gains by chance: about as much for each
level as one row holds of the node's impurity. That much is taken off its gain.
"""

import numpy as np

from dclassify.jit import inlined, nonallocating_kernel, subroutine
from dclassify.jit.intrinsics import lowest_bit, take_flags
from dclassify.trees.kernels.cuts import (
    NO_CUT,
    ColumnHistogram,
    best_cut,
    count_in,
    weight_of,
    x_log_x,
)
from dclassify.trees.kernels.grouping import add_branches, branch_bins, order_levels
from dclassify.trees.kernels.layout import GAIN_RATIO, MISSING, CutScratch, Plan, Record

BY_CHANCE = NO_CUT / 2  # the gain of a split that does no better than chance


@inlined
def list_marked(marks: np.ndarray, n_bins: int, bins: np.ndarray) -> int:
    """List the marked bins but that of missing values, and clear the marks."""
    marks[MISSING], n = False, 0
    for first in range(0, n_bins, 64):
        bits = take_flags(marks, first)
        while bits:
            bins[np.uintp(n)] = first + lowest_bit(bits)
            bits &= bits - 1
            n += 1
    return n


@inlined
def mark_occupied(counts: ColumnHistogram, n_bins: int, marks: np.ndarray) -> None:
    for j in range(counts.n_present):
        channel = counts.channels[j]
        for code in range(n_bins):
            marks[code] |= count_in(counts, channel, code) > 0


@inlined
def try_column(
    plan: Plan,
    counts: ColumnHistogram,
    column: Record,
    sums: np.ndarray,
    node: tuple[int, float, float, float],
    candidate: Record,
    scratch: CutScratch,
) -> None:
    """Fill in a candidate whose occupied bins are listed.

    `node` has the node's weight and rows, and the penalties for a branch and for a level.
    """
    weight, n_rows, branch_penalty, level_penalty = node
    bins, ends = candidate["order"][: candidate["n_occupied"]], candidate["ends"]
    for j in range(len(counts.channels)):
        channel = counts.channels[j]
        gaps = 0 if plan.learns_missing else counts.histogram[channel, column["missing"]]
        scratch.counts[0, j] = sums[channel] - gaps
    if column["is_category"] and len(bins) > 2:
        order_levels(counts, bins, scratch)
    tries_both_ends = not column["is_category"] and len(bins) > 2 and bins[-1] == MISSING
    gain, size = NO_CUT, 0
    for attempt in range(1 + tries_both_ends):
        if attempt:
            _move_gaps_first(bins)
        score, n_left = best_cut(plan, counts, bins, scratch)
        if score > gain:
            gain, size = score, n_left
        elif attempt:
            _move_gaps_last(bins)
    candidate["gain"], candidate["merit"], candidate["n_branches"] = gain, gain, 2
    ends[0], ends[1], ends[2] = 0, size, len(bins)
    if not size:
        return
    if plan.max_branches > 2:
        add_branches(plan, counts, column["is_category"], candidate, branch_penalty, scratch)
    if column["level_price"] * level_penalty:
        n_levels = _n_levels(
            counts, bins, plan.levels_per_bin[column["level_row"]], n_rows / weight
        )
        by_chance = column["level_price"] * level_penalty * rows_worth_by_chance(n_levels)
        candidate["merit"] -= by_chance
        candidate["gain"] -= by_chance
        if candidate["merit"] < 0:
            candidate["gain"] = candidate["merit"] = BY_CHANCE
            return
    if plan.criterion == GAIN_RATIO:
        candidate["merit"] /= _branch_entropy(counts, candidate) * weight


@inlined
def _move_gaps_first(bins: np.ndarray) -> None:
    for i in range(len(bins) - 1, 0, -1):
        bins[i] = bins[i - 1]
    bins[0] = MISSING


@inlined
def _move_gaps_last(bins: np.ndarray) -> None:
    for i in range(1, len(bins)):
        bins[i - 1] = bins[i]
    bins[len(bins) - 1] = MISSING


@inlined
def put_lone_gaps_last(candidate: Record) -> None:
    """Intervals start at the first branch, so one that takes only the gaps must be the last."""
    ends, n_branches = candidate["ends"], candidate["n_branches"]
    if candidate["order"][0] == MISSING and ends[1] == 1:
        _move_gaps_last(candidate["order"][: candidate["n_occupied"]])
        for branch in range(1, n_branches):
            ends[branch] = ends[branch + 1] - 1


@nonallocating_kernel
def rows_worth_by_chance(n_levels: float) -> float:
    """The mean of a chi-squared statistic over that many levels, and one standard deviation."""
    return n_levels - 1 + np.sqrt(2 * (n_levels - 1))


@subroutine
def _n_levels(
    counts: ColumnHistogram, bins: np.ndarray, levels_per_bin: np.ndarray, rows_per_weight: float
) -> float:
    """How many levels the node can hold: a bin that groups several has at most one per row."""
    n_levels = 0.0
    for i in range(len(bins)):
        most = levels_per_bin[bins[i]]
        if most > 1:
            n_rows = weight_of(counts, bins[i : i + 1]) * rows_per_weight
            most = 1.0 if n_rows < 1 else n_rows if n_rows < most else most
        n_levels += most
    return n_levels


@subroutine
def _branch_entropy(counts: ColumnHistogram, candidate: Record) -> float:
    known, terms = 0, 0.0
    for branch in range(candidate["n_branches"]):
        weight = weight_of(counts, branch_bins(candidate, branch))
        known += weight
        terms += x_log_x(weight)
    return max((x_log_x(known) - terms) / known, 1e-12)
