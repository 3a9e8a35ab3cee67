"""Lay a fitted tree out for walking, with one small record for each node."""

from typing import NamedTuple

import numpy as np

from dclassify.jit import inlined, nonallocating_kernel
from dclassify.trees.kernels.layout import MISSING

# On values, go to `child + (x > threshold)`. A leaf leads to itself. A threshold that is not a
# number marks a categorical or multiway split.
STEP = np.dtype([("threshold", "f8"), ("column", "u4"), ("child", "u4")], align=True)

# On bins, every kind of split goes to `child + branches[table + code]`. The branches start with
# `RAMP`, a window on which serves any two-way numeric split or leaf. The tree's groups follow, and
# then a table for each multiway numeric split.
HOP = np.dtype([("table", "u4"), ("column", "u4"), ("child", "u4")], align=True)
RAMP = np.repeat(np.array([0, 1], np.uint8), 256)
RAMP_SIZE = len(RAMP)


class Splits(NamedTuple):
    """The arrays of a `Tree` that have these names."""

    column: np.ndarray
    n_children: np.ndarray
    upper: np.ndarray
    n_levels: np.ndarray
    group_start: np.ndarray
    groups: np.ndarray


class Routes(NamedTuple):
    """Either `steps`, or `hops` and `branches`, are empty."""

    splits: Splits
    typical_depth: int  # most rows go this deep, so finished ones are not looked for earlier
    steps: np.ndarray
    hops: np.ndarray
    branches: np.ndarray


@nonallocating_kernel
def survey_nodes(
    n_children: np.ndarray, rows: np.ndarray, value: np.ndarray, answers: np.ndarray
) -> int:
    """Write each leaf's number and likeliest class, or `~node`. Returns the typical depth."""
    depth, level_end, n_listed, moving = 0, 1, 1, 0.0
    for node in range(len(n_children)):
        leader, highest = 0, value[node, 0]
        for label in range(1, value.shape[1] if n_children[node] == 0 else 0):
            leader = label if value[node, label] > highest else leader
            highest = max(highest, value[node, label])
        answers[0, node] = ~node if n_children[node] else node
        answers[1, node] = ~node if n_children[node] else leader
        moving += rows[node] * (n_children[node] > 0)
        n_listed += n_children[node]
        if node + 1 == level_end:
            depth += moving > 0.6 * rows[0]
            level_end, moving = n_listed, 0.0
    return depth


@nonallocating_kernel
def lay_out_steps(splits: Splits, steps: np.ndarray) -> None:
    child = 1
    for node in range(len(steps)):
        step, n_children = steps[node], splits.n_children[node]
        step["threshold"], step["column"], step["child"] = np.inf, 0, node
        if n_children:
            step["threshold"] = splits.upper[child] if n_children == 2 else np.nan
            step["column"], step["child"] = splits.column[node], child
        child += n_children


@inlined
def _bin_of(cuts: np.ndarray, x: float) -> int:
    """The number of cuts under `x`, of 256 that are padded with infinity."""
    place = 0
    for step in (128, 64, 32, 16, 8, 4, 2, 1):
        place += step * (cuts[np.uintp(place + step - 1)] < x)
    return place


@nonallocating_kernel
def lay_out_hops(
    splits: Splits, cuts: np.ndarray, n_bins: np.ndarray, hops: np.ndarray, branches: np.ndarray
) -> bool:
    """Returns False if these bins cannot tell some split's branches apart."""
    child, end, fits = 1, RAMP_SIZE + len(splits.groups), True
    for node in range(len(hops)):
        hop, column, n_children = hops[node], splits.column[node], splits.n_children[node]
        hop["table"], hop["column"], hop["child"] = 0, 0, node
        if n_children == 0:
            continue
        hop["column"], hop["child"] = column, child
        if splits.n_levels[node]:
            hop["table"] = RAMP_SIZE + splits.group_start[node]
            fits &= splits.n_levels[node] == n_bins[column]
        elif n_children == 2:
            last_bin = _bin_of(cuts[column], splits.upper[child])
            hop["table"] = MISSING - last_bin
            fits &= cuts[column, last_bin] == splits.upper[child]
        else:
            hop["table"], branch = end, 0
            for code in range(n_bins[column]):
                branches[end + code] = branch
                branch += cuts[column, code] == splits.upper[child + branch]
            fits &= branch == n_children
            end += n_bins[column]
        child += n_children
    return fits


@nonallocating_kernel
def collect_cuts(
    splits: Splits, cuts: np.ndarray, n_bins: np.ndarray, n_levels: np.ndarray
) -> None:
    """Insert the tree's thresholds among the sorted `cuts`, as far as there is room."""
    child = 1
    for node in range(len(splits.column)):
        column, n_children = splits.column[node], np.int64(splits.n_children[node])
        if splits.n_levels[node]:
            n_levels[column] = splits.n_levels[node]
        for branch in range(0 if splits.n_levels[node] else n_children - 1):
            threshold, known = splits.upper[child + branch], cuts[column]
            place = _bin_of(known, threshold)
            if known[place] != threshold and n_bins[column] < MISSING:
                for later in range(n_bins[column] - 1, place, -1):
                    known[later] = known[later - 1]
                known[place] = threshold
                n_bins[column] += 1
        child += n_children  # type: ignore[assignment]
