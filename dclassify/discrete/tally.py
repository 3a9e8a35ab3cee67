"""Passes that add up row weights exactly, as fixed-point integers.

The scale is a power of two, so whole-number weights are counted without rounding, and the sums are
the same in any order. Only the array of counts crosses the network.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dclassify.data.block import Block
from dclassify.data.table import Rows, Totals
from dclassify.data.types import Floats, Integers
from dclassify.data.weightings import ByClass
from dclassify.engine import Job, accumulate, summarise, together

TOTAL_BITS = 61

Adder = Callable[[Block, Integers, Integers], object]


@dataclass(frozen=True)
class Tally:
    """Counts `rows` in units of 2 ** -shift.

    A heavy row is no more evidence than a light one. So smoothing and tests of significance divide
    each class's weight by its `weight_per_row`, which gives its effective number of rows (Kish,
    1965): the number of rows if their weights are equal, and fewer if not.
    """

    rows: Rows
    totals: Totals
    weight_per_row: Floats

    @property
    def shift(self) -> int:
        return TOTAL_BITS - math.frexp(self.totals.weight)[1]

    @property
    def user_unit(self) -> float:
        """A weight times this is in the unit that the user gave."""
        return self.rows.weight_unit or 1.0

    def in_rows(self) -> "Tally":
        """The tally in which each class weighs as much as it has effective rows."""
        if (self.weight_per_row == 1).all():
            return self
        factors = 1 / self.weight_per_row
        rows = self.rows.weighted(ByClass(self.rows.weighting, tuple(factors.tolist())))
        totals = replace(self.totals, class_weights=self.totals.class_weights * factors)
        return Tally(rows, totals, np.ones(len(factors)))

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
    jobs: list[Job[Any]] = [rows.totals(), summarise(partial(_squared_weights, rows), operator.add)]
    totals, squares = yield from together(jobs)
    if not totals.weight > 0:
        raise ValueError("No rows are left: every weight is zero.")
    # A model of the first revision goes on counting weights as rows when it is edited or continued.
    is_relative = (squares > 0) & (rows.schema.revision > 1)
    per_row = np.divide(squares, totals.class_weights, np.ones(len(squares)), where=is_relative)
    return Tally(rows, totals, per_row)


def _squared_weights(rows: Rows, block: Block) -> Floats:
    return np.bincount(block.target, rows.weights(block) ** 2, rows.schema.n_classes)  # type: ignore[return-value]
