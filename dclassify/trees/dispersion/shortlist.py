"""The two-way splits of a node that are worth a pass over its rows.

All are ranked by the fall in the variance of the proxies, which a histogram gives. Half the list
goes to the best splits of different columns, and the rest to the best of all.
"""

from typing import NamedTuple

import numpy as np

from dclassify.data.bins import MISSING
from dclassify.data.types import Bytes, Floats, Integers, Mask
from dclassify.jit import kernel
from dclassify.trees.dispersion.sums import ROWS, TARGETS, WEIGHT
from dclassify.trees.kernels.layout import NO_BRANCH

FEW_LEVELS = 8  # up to this many are tried in every grouping, and more only in their best order


class Shortlist(NamedTuple):
    """Splits of runs of bins. The last entries leave whole the runs that are split."""

    runs: Integers  # of each entry
    sides: Bytes  # entries x 256
    offsets: Floats  # entries x 2 x targets: each side's mean, from the histogram's origin
    wholes: Integers  # of each split, the entry that leaves its run whole


def shortlist(
    sums: Floats,
    columns: Integers,
    is_open: Mask,
    is_category: Mask,
    least: tuple[float, float],
    length: int,
) -> Shortlist:
    """Run i is the bins of `columns[i]` that `is_open[i]` marks and that have rows.

    The gaps of a numeric column are tried at both ends of its run.
    """
    sums = np.require(sums, None, ["C", "W"])
    is_open = is_open & (sums[columns, :, WEIGHT] > 0)
    n_given, again = len(columns), np.flatnonzero(is_open[:, MISSING] & ~is_category[columns])
    given = np.append(np.arange(n_given), again)
    columns, is_open = columns[given], is_open[given]
    orders, sizes = np.argsort(~is_open, axis=1, kind="stable"), is_open.sum(axis=1)
    orders[n_given:] = np.insert(orders[n_given:, :-1], 0, MISSING, axis=1)
    is_grouped = is_category[columns] & (sizes <= FEW_LEVELS)
    for run in (is_category[columns] & ~is_grouped).nonzero()[0]:
        levels = orders[run, : sizes[run]]
        levels[:] = levels[_along_first_component(sums[columns[run], levels])]
    runs, keys, scores = _score_splits(sums, columns, orders, sizes, is_grouped, least)
    is_new = (runs < n_given) | (keys < sizes[runs] - 1)  # gaps alone are already tried last
    runs, keys, scores = runs[is_new], keys[is_new], scores[is_new]
    if len(runs) > length:
        ranked = np.argsort(-scores, kind="stable")
        leaders = np.sort(np.unique(runs[ranked], return_index=True)[1])[: length // 2]
        scores[ranked[leaders]] = np.inf
        kept = np.sort(np.argsort(-scores, kind="stable")[:length])
        runs, keys = runs[kept], keys[kept]
    split_runs = np.bincount(runs).nonzero()[0]
    wholes = len(runs) + split_runs.searchsorted(runs)
    runs, keys = np.concatenate([runs, split_runs]), np.concatenate([keys, 0 * split_runs])
    return Shortlist(
        given[runs], *_sides_and_means(sums, columns, orders, sizes, is_grouped, runs, keys), wholes
    )


def _along_first_component(levels: Floats) -> Integers:
    weights, proxies = levels[:, [WEIGHT]], levels[:, (levels.shape[1] + TARGETS) // 2 :]
    deviations = proxies / weights - proxies.sum(axis=0) / weights.sum()
    axis = np.linalg.eigh(deviations.T @ (weights * deviations))[1][:, -1]
    return np.argsort(deviations @ axis, kind="stable")


@kernel
def _is_apart(key: int, place: int, size: int, is_grouped: bool) -> bool:
    """A key counts the last bins of a run that go to side 1. In a grouping it has a bit each."""
    from_end = size - 1 - place
    return bool(key >> from_end & 1) if is_grouped else from_end < key


@kernel
def _score_splits(
    sums: Floats,
    columns: Integers,
    orders: Integers,
    sizes: Integers,
    is_grouped: Mask,
    least: tuple[float, float],
) -> tuple[Integers, Integers, Floats]:
    """The run, key and score of each split whose sides have the `least` rows and weight."""
    size, n_channels = len(columns) * MISSING, sums.shape[2]
    runs, keys, scores = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size)
    total, apart = np.empty(n_channels), np.empty(n_channels)
    n = 0
    for run, size in enumerate(sizes):
        cells, order = sums[columns[run]], orders[run]
        total[:] = apart[:] = 0
        for place in range(size):
            total += cells[order[place]]
        for key in range(1, 1 << max(size - 1, 0) if is_grouped[run] else size):
            if is_grouped[run]:
                apart[:] = 0
                for place in range(size):
                    if _is_apart(key, place, size, True):
                        apart += cells[order[place]]
            else:
                apart += cells[order[size - key]]
            rows = min(apart[ROWS], total[ROWS] - apart[ROWS])
            weight = min(apart[WEIGHT], total[WEIGHT] - apart[WEIGHT])
            if rows < least[0] - 1e-9 or weight < least[1] * (1 - 1e-9):
                continue
            score = 0.0
            for proxy in range((n_channels + TARGETS) // 2, n_channels):
                score += (apart[proxy] - total[proxy] * apart[WEIGHT] / total[WEIGHT]) ** 2
            balance = apart[WEIGHT] * (1 - apart[WEIGHT] / total[WEIGHT])
            runs[n], keys[n], scores[n] = run, key, score / balance if balance > 0 else 0.0
            n += 1
    return runs[:n], keys[:n], scores[:n]


@kernel
def _sides_and_means(
    sums: Floats,
    columns: Integers,
    orders: Integers,
    sizes: Integers,
    is_grouped: Mask,
    runs: Integers,
    keys: Integers,
) -> tuple[Bytes, Floats]:
    """The side of each bin, and the mean of each side."""
    n_targets = (sums.shape[2] - TARGETS) // 2
    sides = np.full((len(runs), MISSING + 1), NO_BRANCH, np.uint8)
    means, weights = np.zeros((len(runs), 2, n_targets)), np.zeros((len(runs), 2, 1))
    for entry, run in enumerate(runs):
        for place in range(sizes[run]):
            code = orders[run, place]
            side = int(_is_apart(keys[entry], place, sizes[run], is_grouped[run]))
            sides[entry, code] = side
            weights[entry, side, 0] += sums[columns[run], code, WEIGHT]
            for target in range(n_targets):
                means[entry, side, target] += sums[columns[run], code, TARGETS + target]
    return sides, means / np.maximum(weights, 1e-300)
