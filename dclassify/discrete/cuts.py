"""Where to cut a numeric column, given the weight of each class in each of its fine bins.

Chi-squared, Gini purity and the count of rows in their interval's majority are all sums over
intervals, so dynamic programming finds the best cuts exactly (Fisher's optimal partition, 1958).
A cut is returned as the number of the first fine bin above it.
"""

import numpy as np
from scipy.special import xlogy

from dclassify.jit import kernel

SUPERVISED = ("chi2", "gini", "misclassification")
MOST_AUTOMATIC_INTERVALS = 32
ROUNDING = 1e-12


def equal_count_cuts(weights: np.ndarray, n_intervals: int) -> np.ndarray:
    """Cuts that share out `weights` evenly. A heavy bin leaves the other intervals to the rest."""
    if len(weights) <= n_intervals:
        return np.arange(1, len(weights))
    below = np.concatenate([[0.0], np.cumsum(weights)])
    cuts = [0]
    for remaining in range(n_intervals, 1, -1):
        start = cuts[-1]
        wish = below[start] + (below[-1] - below[start]) / remaining
        # Each interval still to come needs a bin of its own.
        choices = below[start + 1 : len(weights) - remaining + 2]
        cuts.append(start + 1 + int(np.abs(choices - wish).argmin()))
    return np.array(cuts[1:], np.int64)


def supervised_cuts(counts: np.ndarray, criterion: str, n_intervals: int | None) -> np.ndarray:
    """The fewest cuts that reach the best score possible with `n_intervals` intervals.

    `counts` is bins x classes, with no empty bin. If `n_intervals` is None, the criterion places
    the cuts for each number of intervals, and penalised likelihood chooses among those.
    """
    counts = np.ascontiguousarray(counts[:, counts.any(axis=0)], np.float64)
    if min(counts.shape) < 2:
        return np.empty(0, np.int64)
    below = np.vstack([np.zeros(counts.shape[1]), np.cumsum(counts, axis=0)])
    class_factors = 1 / below[-1] if criterion == "chi2" else np.ones(counts.shape[1])
    most = min(n_intervals or MOST_AUTOMATIC_INTERVALS, len(counts))
    scores, starts = _partition(below, class_factors, criterion == "misclassification", most)
    enough = int(np.argmax(scores >= scores.max() * (1 - ROUNDING))) + 1
    if n_intervals is not None:
        return _trace(starts, enough)
    choices = (_trace(starts, count) for count in range(1, enough + 1))
    return max(choices, key=lambda cuts: _penalised_likelihood(below, cuts))


def _trace(starts: np.ndarray, n_intervals: int) -> np.ndarray:
    cuts = [starts.shape[1] - 1]
    for interval in range(n_intervals - 1, 0, -1):
        cuts.append(starts[interval, cuts[-1]])
    return np.array(cuts[:0:-1], np.int64)


def _penalised_likelihood(below: np.ndarray, cuts: np.ndarray) -> float:
    """Of the class given the interval. A cut pays for its class shares and for naming its place."""
    n_bins, n_classes = len(below) - 1, below.shape[1]
    counts = np.diff(below[[0, *cuts, n_bins]], axis=0)
    totals = counts.sum(axis=1)
    likelihood = xlogy(counts, counts).sum() - xlogy(totals, totals).sum()
    places = np.log((n_bins - 1 - np.arange(len(cuts))) / np.arange(1, len(cuts) + 1)).sum()
    return float(likelihood - len(cuts) * (n_classes - 1) - places)


@kernel
def _partition(
    below: np.ndarray, class_factors: np.ndarray, by_majority: bool, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """The best score with 1, 2, ... intervals, and the start of the last one before each end."""
    n_ends = len(below)
    best = np.full((most, n_ends), -np.inf)
    starts = np.zeros((most, n_ends), np.int64)
    last = np.empty(n_ends)
    for end in range(1, n_ends):
        for start in range(end):
            total = majority = squares = 0.0
            for k in range(below.shape[1]):
                count = below[end, k] - below[start, k]
                total += count
                majority = max(majority, count)
                squares += count * count * class_factors[k]
            last[start] = majority if by_majority or total == 0 else squares / total
        best[0, end] = last[0]
        for interval in range(1, min(most, end)):
            for start in range(interval, end):
                score = best[interval - 1, start] + last[start]
                if score > best[interval, end]:
                    best[interval, end], starts[interval, end] = score, start
    return best[:, -1].copy(), starts
