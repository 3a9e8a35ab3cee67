"""Passes that add up row weights exactly, as fixed-point integers.

The scale is a power of two, so whole-number weights give the very counts of repeated rows, and the
sums are the same in any order. Only the array of counts crosses the network.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from dclassify.data.block import Block
from dclassify.data.table import Rows, Totals
from dclassify.data.types import Floats, Integers
from dclassify.engine import Job, accumulate

TOTAL_BITS = 61

Adder = Callable[[Block, Integers, Integers], object]


@dataclass(frozen=True)
class Tally:
    """Counts `rows` in units of 2 ** -shift."""

    rows: Rows
    totals: Totals
    shift: int

    def count(self, shape: tuple[int, ...], add: Adder) -> Job[Integers]:
        """The sum of what `add(block, weights, counts)` adds to `counts` for every block."""
        start = partial(np.zeros, shape, np.int64)
        return accumulate(start, partial(self._add, add), operator.iadd, 8 * math.prod(shape))

    def as_weight(self, counts: np.ndarray) -> Floats:
        return np.ldexp(counts, -self.shift)

    def _add(self, add: Adder, counts: Integers, block: Block) -> None:
        # Rounding up keeps a tiny weight from vanishing.
        add(block, np.ceil(np.ldexp(self.rows.weights(block), self.shift)).astype(np.int64), counts)


def start_tally(rows: Rows) -> Job[Tally]:
    totals = yield from rows.totals()
    if not totals.weight > 0:
        raise ValueError("No rows are left: every weight is zero.")
    return Tally(rows, totals, TOTAL_BITS - math.frexp(totals.weight)[1])
