"""Find the best cut in a run of bins.

A cut's score is weight times the fall in impurity, over the rows in those bins. The scores
depend on integers alone and are summed in channel order, so equal histograms give equal floats.
Among equal cuts the first wins.
"""

from typing import NamedTuple

import numpy as np

from dclassify.jit import inlined, subroutine
from dclassify.trees.kernels.layout import SQUARES, CutScratch, Plan

NO_CUT = -1.0  # the score when the size limits allow no cut
NO_RANK = -1


class ColumnHistogram(NamedTuple):
    """One column of one node's histogram."""

    histogram: np.ndarray
    first_cell: np.uintp  # that of bin 0
    channels: np.ndarray  # the labels present in the node, then the targets
    n_present: int  # how many of those are labels


@inlined
def count_in(counts: ColumnHistogram, channel: int, code: int) -> int:
    return counts.histogram[np.uintp(channel), counts.first_cell + np.uintp(code)]


@inlined
def weight_of(counts: ColumnHistogram, bins: np.ndarray) -> int:
    weight = 0
    for j in range(counts.n_present):
        for i in range(len(bins)):
            weight += count_in(counts, counts.channels[j], bins[i])
    return weight


@inlined
def x_log_x(count: int) -> float:
    return count * np.log2(np.float64(count)) if count > 0 else 0.0


@inlined
def best_cut(
    plan: Plan, counts: ColumnHistogram, bins: np.ndarray, scratch: CutScratch
) -> tuple[float, int]:
    """The best score, and how many of `bins` go left. `scratch.counts[0]` holds their totals."""
    fewest, most = 1, len(bins) - 1
    if plan.least_rows:
        fewest = _bins_to_fill_a_leaf(plan, counts, bins, 0, 1)
        most = len(bins) - _bins_to_fill_a_leaf(plan, counts, bins, len(bins) - 1, -1)
    lefts = bins[: max(most, 0)]
    if plan.criterion != SQUARES:
        return _best_by_entropy(plan, counts, lefts, fewest, scratch)
    if len(counts.channels) == 2:
        return _best_of_two_channels(plan, counts, lefts, fewest, scratch)
    return _best_by_squares(plan, counts, lefts, fewest, scratch)


@inlined
def _bins_to_fill_a_leaf(
    plan: Plan, counts: ColumnHistogram, bins: np.ndarray, start: int, step: int
) -> int:
    rows = 0
    for taken in range(len(bins)):
        rows += count_in(counts, plan.n_channels - 1, bins[start + step * taken])
        if rows >= plan.least_rows:
            return taken + 1
    return len(bins)


@inlined
def _best_of_two_channels(
    plan: Plan, counts: ColumnHistogram, bins: np.ndarray, fewest: int, scratch: CutScratch
) -> tuple[float, int]:
    """Two classes or one target: the score is `wl wr / w` times the squared gap of the means."""
    first, second = counts.channels[0], counts.channels[1]
    if_label = 1 - counts.n_present  # all ones if the second channel is a weight too
    total = scratch.counts[0, 1]
    weight = scratch.counts[0, 0] + (total & if_label)
    firsts, seconds, left_first, left_second = scratch.lefts[0], scratch.lefts[1], 0, 0
    for i in range(len(bins)):
        left_first += count_in(counts, first, bins[i])
        left_second += count_in(counts, second, bins[i])
        firsts[i], seconds[i] = left_first, left_second
    best = NO_RANK
    for i in range(len(bins)):  # this loop is vectorised
        left, left_weight = seconds[i], firsts[i] + (seconds[i] & if_label)
        wl, wr = np.float64(left_weight), np.float64(weight - left_weight)
        gap = left * wr - (total - left) * wl
        is_allowed = _allowed(plan, i + 1, fewest, left_weight, weight)
        best = max(best, _rank(gap * gap / (wl * wr), i + 1) | (is_allowed - 1))
    if best == NO_RANK:
        return NO_CUT, 0
    score, size = _unrank(best)
    return score * (scratch.terms[0, first] + scratch.terms[0, second]) / weight, size


@inlined
def _rank(score: float, size: int) -> int:
    """A score that is not negative, with its last byte given over to prefer the smaller size."""
    return (np.float64(score).view(np.int64) | 255) - size  # type: ignore[return-value]


@inlined
def _unrank(rank: int) -> tuple[float, int]:
    return np.int64(rank & ~255).view(np.float64), 255 - (rank & 255)


@inlined
def _allowed(plan: Plan, size: int, fewest: int, left_weight: int, weight: int) -> bool:
    return (size >= fewest) & (min(left_weight, weight - left_weight) >= plan.least_weight)


@inlined
def _best_by_squares(
    plan: Plan, counts: ColumnHistogram, bins: np.ndarray, fewest: int, scratch: CutScratch
) -> tuple[float, int]:
    """The same score, summed over the channels."""
    channels, totals = counts.channels, scratch.counts[0]
    weights, squares, weight = scratch.bin_counts[1], scratch.bin_terms[1], 0
    for i in range(len(bins)):
        weights[i], squares[i] = 0, 0.0
    for j in range(len(channels)):
        lefts, left = scratch.lefts[j], 0
        if_label = -np.int64(j < counts.n_present)
        weight += totals[j] & if_label
        for i in range(len(bins)):
            left += count_in(counts, channels[j], bins[i])
            lefts[i] = left
            weights[i] += left & if_label
    for j in range(len(channels)):
        lefts, channel_weight = scratch.lefts[j], scratch.terms[0, channels[j]]
        total, w = np.float64(totals[j]), np.float64(weight)
        for i in range(len(bins)):
            squares[i] += channel_weight * (lefts[i] * w - total * weights[i]) ** 2
    best = NO_RANK
    for i in range(len(bins)):
        score = squares[i] / (np.float64(weights[i]) * (weight - weights[i]))
        is_allowed = _allowed(plan, i + 1, fewest, weights[i], weight)
        best = max(best, _rank(score, i + 1) | (is_allowed - 1))
    if best == NO_RANK:
        return NO_CUT, 0
    score, size = _unrank(best)
    return score / weight, size


@subroutine
def _best_by_entropy(
    plan: Plan, counts: ColumnHistogram, bins: np.ndarray, fewest: int, scratch: CutScratch
) -> tuple[float, int]:
    totals, lefts, terms = scratch.counts[0], scratch.counts[1], scratch.terms[1]
    weight, unsplit = 0, 0.0
    for j in range(counts.n_present):
        lefts[j], terms[j] = 0, x_log_x(totals[j])
        weight += totals[j]
        unsplit += terms[j]
    left_weight, best, best_size = 0, -np.inf, 0
    for i in range(len(bins)):
        score = 0.0
        for j in range(counts.n_present):
            amount = count_in(counts, counts.channels[j], bins[i])
            if amount:  # logarithms are slow, and most bins lack most classes
                lefts[j] += amount
                left_weight += amount
                terms[j] = x_log_x(lefts[j]) + x_log_x(totals[j] - lefts[j])
            score += terms[j]
        score -= x_log_x(left_weight) + x_log_x(weight - left_weight)
        if score > best and _allowed(plan, i + 1, fewest, left_weight, weight):
            best, best_size = score, i + 1
    return (max(best - (unsplit - x_log_x(weight)), 0.0) if best_size else NO_CUT), best_size
