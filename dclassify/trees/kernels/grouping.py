"""Put a categorical column's levels in order, and cut an ordered column into several branches.

With two classes or one target, the best two groups are a cut in the order of the class share or
the mean (Breiman et al., 1984). With more, levels are ordered along the first principal component
of their shares (Coppersmith, Hong and Hosking, 1999).
"""

import numpy as np

from dclassify.jit import inlined, subroutine, view
from dclassify.trees.kernels.cuts import ColumnHistogram, best_cut, count_in, weight_of
from dclassify.trees.kernels.layout import CutScratch, Plan, Record

POWER_ITERATIONS = 100
SETTLED = 1e-3  # the move of the axis, whose components sum to 1 in size, that ends them


@subroutine
def order_levels(counts: ColumnHistogram, levels: np.ndarray, scratch: CutScratch) -> None:
    """Sort `levels` in place. `scratch.counts[0]` holds their totals."""
    weights, keys = scratch.bin_counts[0], scratch.bin_terms[0]
    for i in range(len(levels)):
        weights[i] = weight_of(counts, levels[i : i + 1])
    if len(counts.channels) == 2:
        for i in range(len(levels)):
            keys[i] = count_in(counts, counts.channels[1], levels[i]) / weights[i]
    else:
        _project_on_first_component(counts, levels, scratch)
    _sort(keys, levels)


@inlined
def _project_on_first_component(
    counts: ColumnHistogram, levels: np.ndarray, scratch: CutScratch
) -> None:
    """Power iteration, from the level that lies farthest out. Leaves `scratch.bin_terms[0]`."""
    channels, weights, keys = counts.channels, scratch.bin_counts[0], scratch.bin_terms[0]
    means, axis, last_axis = scratch.terms[1], scratch.terms[2], scratch.terms[3]
    weight = weight_of(counts, levels)
    for j in range(len(channels)):
        means[j], last_axis[j] = scratch.counts[0, j] / weight, 0.0
    farthest, largest_spread = 0, 0.0
    for i in range(len(levels)):
        spread, keys[i] = 0.0, 0.0
        for j in range(len(channels)):
            deviation = count_in(counts, channels[j], levels[i]) / weights[i] - means[j]
            spread += weights[i] * scratch.terms[0, channels[j]] * deviation**2
        if spread > largest_spread:
            farthest, largest_spread = i, spread
    keys[farthest] = 1.0
    for _ in range(POWER_ITERATIONS):
        length = 1e-300
        for j in range(len(channels)):
            pull = 0.0
            for i in range(len(levels)):
                excess = count_in(counts, channels[j], levels[i]) - weights[i] * means[j]
                pull += keys[i] * excess
            axis[j] = pull * scratch.terms[0, channels[j]]
            length += abs(axis[j])
        for i in range(len(levels)):
            along = 0.0
            for j in range(len(channels)):
                excess = count_in(counts, channels[j], levels[i]) - weights[i] * means[j]
                along += axis[j] * excess
            keys[i] = along / length / weights[i]
        move = 0.0
        for j in range(len(channels)):
            move += abs(axis[j] / length - last_axis[j])
            last_axis[j] = axis[j] / length
        if move < SETTLED:
            break


@inlined
def _sort(keys: np.ndarray, levels: np.ndarray) -> None:
    """A stable insertion sort: lists are short, and equal keys keep the commoner level first."""
    for i in range(1, len(levels)):
        key, level, place = keys[i], levels[i], np.uintp(i)
        while place > 0 and keys[place - np.uintp(1)] > key:
            before = place - np.uintp(1)
            keys[place], levels[place], place = keys[before], levels[before], before
        keys[place], levels[place] = key, level


@subroutine
def add_branches(
    plan: Plan,
    counts: ColumnHistogram,
    is_category: bool,
    candidate: Record,
    penalty: float,
    scratch: CutScratch,
) -> None:
    """Cut the branch that gains most, for as long as that gain beats `penalty`."""
    ends, scores, sizes = candidate["ends"], scratch.bin_terms[1], scratch.bin_counts[1]
    changed = 0  # this branch and the next have no score yet
    while candidate["n_branches"] < plan.max_branches:
        for branch in range(changed, changed + 2):
            bins = branch_bins(candidate, branch)
            _total(counts, bins, scratch.counts[0])
            if is_category and len(bins) > 2 and len(counts.channels) > 2:
                order_levels(counts, bins, scratch)  # a branch has its own first component
            scores[branch], sizes[branch] = best_cut(plan, counts, bins, scratch)
        changed = 0
        for branch in range(candidate["n_branches"]):
            if scores[branch] > scores[changed]:
                changed = branch
        if scores[changed] <= penalty:
            return
        candidate["gain"] += scores[changed]
        candidate["merit"] += scores[changed] - penalty
        for branch in range(candidate["n_branches"], changed, -1):
            ends[branch + 1] = ends[branch]
            scores[branch], sizes[branch] = scores[branch - 1], sizes[branch - 1]
        ends[changed + 1] = ends[changed] + sizes[changed]
        candidate["n_branches"] += 1


@view
def branch_bins(candidate: Record, branch: int) -> np.ndarray:
    return candidate["order"][candidate["ends"][branch] : candidate["ends"][branch + 1]]


@inlined
def _total(counts: ColumnHistogram, bins: np.ndarray, totals: np.ndarray) -> None:
    for j in range(len(counts.channels)):
        totals[j] = 0
        for i in range(len(bins)):
            totals[j] += count_in(counts, counts.channels[j], bins[i])
