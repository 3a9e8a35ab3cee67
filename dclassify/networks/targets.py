"""The scale of numeric targets, which a handful of wild values must not set.

Under squared error, one mistyped 999999 outweighs all other rows, and a network's predictions are
then wrong everywhere. Only values that are too few to learn from are clipped: a larger group of
extreme targets may be real, and belongs to the mean that a regressor estimates.
"""

from functools import partial

import numpy as np

from dclassify.data.block import Block
from dclassify.data.encoding import Moments
from dclassify.data.table import Rows
from dclassify.data.types import Floats
from dclassify.engine import Job, summarise

MOST_WILD = 5  # at each end
LEAST_ROWS = 100
GAP = 10  # wild values lie this many times the others' range beyond them

_KEPT = LEAST_ROWS // 2


def find_target_bounds(rows: Rows) -> Job[Floats]:
    """Each target's least and greatest tame value, or infinity where no value is wild."""
    ends = yield from summarise(partial(_block_ends, rows), _merge_ends)
    bounds = np.tile([[-np.inf], [np.inf]], ends.shape[1])
    if len(ends) >= LEAST_ROWS:
        for target, values in enumerate(ends.T):
            bounds[:, target] = -_upper_bound(-values[::-1]), _upper_bound(values)
    return bounds


def find_clipped_moments(rows: Rows, bounds: Floats) -> Job[Moments]:
    return summarise(partial(_block_moments, rows, bounds), Moments.merge)


def _upper_bound(ascending: Floats) -> float:
    for last in range(len(ascending) - 1 - MOST_WILD, len(ascending) - 1):
        others = ascending[last] - ascending[MOST_WILD]
        if others > 0 and ascending[last + 1] - ascending[last] > GAP * others:
            return float(ascending[last])
    return np.inf


def _block_ends(rows: Rows, block: Block) -> Floats:
    return _merge_ends(block.target.reshape(len(block), -1)[rows.weights(block) > 0])


def _merge_ends(*parts: Floats) -> Floats:
    """The smallest and the largest values of each column, in order."""
    values = np.sort(np.concatenate(parts), axis=0)
    return np.delete(values, slice(_KEPT, -_KEPT), axis=0)


def _block_moments(rows: Rows, bounds: Floats, block: Block) -> Moments:
    return Moments.of(block.target.reshape(len(block), -1).clip(*bounds), rows.weights(block))
