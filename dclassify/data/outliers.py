"""Finding the few values, such as a mistyped 999999, that lie far from the rest of their column.

Values are outliers if they are few and a wide empty gap parts them from the others. A long tail has
no such gap, and a column of 0 and 1 has nothing inside it, so neither has outliers.

One pass finds a centre for each column. The next counts the distances from it in bins that double
in width. Only these counts and the blocks' medians cross the network.
"""

import operator
from functools import partial
from typing import NamedTuple

import numpy as np

from dclassify.data.block import Block
from dclassify.data.table import Rows
from dclassify.data.types import Floats, Integers, Mask
from dclassify.data.weightings import Weighting
from dclassify.engine import Job, summarise
from dclassify.jit import kernel

GAP = 4  # every outlier is this many times as far from the centre as any inlier
MAX_SHARE = 0.05  # of the values that differ from the centre; a single value is always few
MIN_ROWS = 20  # with fewer, a gap may well be chance
N_BINS = 32
COUNT, NEAREST, FARTHEST = range(3)


class Inliers(NamedTuple):
    """Per column, the inliers lie within `radius` of `centre`."""

    centre: Floats
    radius: Floats
    has_outliers: Mask

    @np.errstate(over="ignore")
    def bounds(self, radii: Floats | Integers | float) -> tuple[Floats, Floats]:
        return self.centre - radii * self.radius, self.centre + radii * self.radius


def find_inliers(rows: Rows, low: Floats, high: Floats) -> Job[Inliers]:
    """`low` and `high` are each column's least and greatest value."""
    pieces = yield from summarise(partial(_block_medians, rows.weighting), operator.add)
    medians, counts = map(np.array, zip(*pieces, strict=True))
    centre = _weighted_medians(medians, counts)
    with np.errstate(over="ignore"):
        radius = whole = np.maximum(high - centre, centre - low).clip(0, np.finfo(float).max)
    is_open = ~rows.schema.is_category & (counts.sum(axis=0) >= MIN_ROWS)
    while is_open.any():
        visit = partial(_block_distances, rows.weighting, centre, radius)
        bins = yield from summarise(visit, _merge, nbytes=24 * N_BINS * len(centre))
        edge = _outermost_inlier_bin(bins) * is_open
        radius = np.where(edge > 0, bins[FARTHEST, np.arange(len(edge)), edge], radius)
        is_open = edge == N_BINS - 1  # that bin pools all small distances, so look into it
    return Inliers(centre, radius, radius < whole)


def _block_medians(weighting: Weighting, block: Block) -> list[tuple[Floats, Integers]]:
    """Each column's median, and its number of known values."""
    values = block.values[weighting.weights(block) > 0]
    if not len(values):
        values = np.full((1, values.shape[1]), np.nan)
    values.sort(axis=0)  # NaN goes last
    counts = len(values) - np.isnan(values).sum(axis=0)
    return [(values[counts // 2, np.arange(len(counts))], counts)]


def _weighted_medians(values: Floats, counts: Integers) -> Floats:
    """Of each column; 0 for a column without values."""
    order, columns = values.argsort(axis=0), np.arange(values.shape[1])
    below = counts[order, columns].cumsum(axis=0)
    middle = (2 * below >= below[-1]).argmax(axis=0)
    return np.nan_to_num(values[order[middle, columns], columns])


def _outermost_inlier_bin(bins: Floats) -> Integers:
    """Per column, the last bin that has a gap and few values outside it, or else 0."""
    outside = bins[COUNT].cumsum(axis=1)[:, :-1]
    nearest_outside = np.minimum.accumulate(bins[NEAREST], axis=1)[:, :-1]
    few = np.maximum(1, MAX_SHARE * bins[COUNT].sum(axis=1, keepdims=True))
    has_gap = (bins[COUNT, :, 1:] > 0) & (nearest_outside / GAP >= bins[FARTHEST, :, 1:])
    return ((has_gap & (outside <= few)) * np.arange(1, N_BINS)).max(axis=1)


def _block_distances(weighting: Weighting, centre: Floats, radius: Floats, block: Block) -> Floats:
    bins = np.zeros((3, len(centre), N_BINS))
    bins[NEAREST] = np.inf
    _count_distances(block.values, weighting.weights(block), centre, radius, bins)
    return bins


def _merge(left: Floats, right: Floats) -> Floats:
    left[COUNT] += right[COUNT]
    np.minimum(left[NEAREST], right[NEAREST], out=left[NEAREST])
    np.maximum(left[FARTHEST], right[FARTHEST], out=left[FARTHEST])
    return left


@kernel
def _count_distances(
    values: Floats, weights: Floats, centre: Floats, radius: Floats, bins: Floats
) -> None:
    """Bin k holds the distances between radius / 2**(k + 1) and radius / 2**k."""
    for row in range(len(values)):
        if weights[row] > 0:
            for column in range(values.shape[1]):
                distance = abs(values[row, column] - centre[column])
                if distance > 0:  # neither missing nor at the centre
                    k = int(min(max(np.log2(radius[column] / distance), 0.0), N_BINS - 1.0))
                    bins[COUNT, column, k] += 1
                    bins[NEAREST, column, k] = min(bins[NEAREST, column, k], distance)
                    bins[FARTHEST, column, k] = max(bins[FARTHEST, column, k], distance)
