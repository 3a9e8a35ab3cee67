"""Find the best cut in a run of bins.

A cut's score is weight times the fall in impurity, over the rows in those bins. The scores
depend on integers alone and are summed in channel order, so equal histograms give equal floats.
Among equal cuts the first wins.
"""

from typing import NamedTuple

import numpy as np

from dclassify.jit import inlined, lanes, subroutine
from dclassify.trees.kernels.layout import SQUARES, CutScratch, Plan

NO_CUT = -1.0  # the score when the size limits allow no cut
SIGN_BIT = -(2**63)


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
def _best_by_squares(
    plan: Plan, counts: ColumnHistogram, bins: np.ndarray, fewest: int, scratch: CutScratch
) -> tuple[float, int]:
    """The score is `wl wr / w` times the squared gap of the two sides' means, over all channels."""
    channels, totals, lefts = counts.channels, scratch.counts[0], scratch.lefts
    channel_weights, weight = scratch.terms[0], 0
    for j in range(counts.n_present):
        weight += totals[j]
    _add_up(counts, bins, lefts)
    best = lanes.repeated(-1)
    for start in range(0, len(bins), lanes.WIDTH):
        left_weight = lanes.load(lefts[0], start)
        for j in range(1, counts.n_present):
            left_weight = left_weight + lanes.load(lefts[j], start)
        wl, wr = lanes.as_floats(left_weight), lanes.as_floats(weight - left_weight)
        if len(channels) == 2:  # two classes have the same gap, and a target's label has none
            left = lanes.load(lefts[1], start)
            gap = lanes.as_floats(left) * wr - lanes.as_floats(totals[1] - left) * wl
            squares = gap * gap
        else:
            squares = lanes.repeated(0.0)
            for j in range(len(channels)):
                gap = lanes.as_floats(lanes.load(lefts[j], start)) * weight - totals[j] * wl
                squares = squares + channel_weights[channels[j]] * (gap * gap)
        # A rank is the score's bits, with the last byte given over to prefer the smaller size. It
        # is made negative if any of the margins to the size limits is.
        sizes = lanes.places() + (start + 1)
        margins = (sizes - fewest) | (len(bins) - sizes) | (left_weight - plan.least_weight)
        margins = margins | (weight - plan.least_weight - left_weight)
        ranks = (lanes.bits_of(squares / (wl * wr)) | 255) - sizes
        best = lanes.larger(best, ranks | (margins & SIGN_BIT))
    rank = lanes.largest(best)
    if rank < 0:
        return NO_CUT, 0
    score = np.int64(rank & ~255).view(np.float64)
    if len(channels) == 2:
        score *= channel_weights[channels[0]] + channel_weights[channels[1]]
    return score / weight, 255 - (rank & 255)


@inlined
def _add_up(counts: ColumnHistogram, bins: np.ndarray, lefts: np.ndarray) -> None:
    """Write each channel's sums up to each of `bins`. Two channels at a time share the loop."""
    for j in range(0, len(counts.channels), 2):
        k = j + (j + 1 < len(counts.channels))
        first, second, first_sum, second_sum = counts.channels[j], counts.channels[k], 0, 0
        firsts, seconds = lefts[j], lefts[k]
        for i in range(len(bins)):
            code = bins[i]
            first_sum += count_in(counts, first, code)
            second_sum += count_in(counts, second, code)
            firsts[i], seconds[i] = first_sum, second_sum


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
        lighter = left_weight if 2 * left_weight < weight else weight - left_weight
        if score > best and i + 1 >= fewest and lighter >= plan.least_weight:
            best, best_size = score, i + 1
    return (max(best - (unsplit - x_log_x(weight)), 0.0) if best_size else NO_CUT), best_size
