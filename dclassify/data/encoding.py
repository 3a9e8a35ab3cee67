"""A table as a matrix of numbers, for learners that measure distances or multiply.

Numbers are shifted and scaled in float64 and then stored as float32, so a large offset costs no
precision. A missing number becomes its column's mean. A category becomes one 0/1 column per level,
all 0 where it is missing. The statistics follow the learner's own weighting, and take one pass.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from dclassify.data.block import Block
from dclassify.data.schema import Schema
from dclassify.data.table import Rows
from dclassify.data.types import Floats, Integers, Singles
from dclassify.data.weightings import Weighting
from dclassify.engine import Job, summarise
from dclassify.jit import kernel
from dclassify.records import stored_as

SCALES = ("standard", "minmax", None)
MAX_INDICATORS = 128  # per category; the last one pools the rarest levels


@dataclass(frozen=True)
class Moments:
    """Per column, over the known cells of rows with a positive weight."""

    weight: Floats
    mean: Floats
    deviation: Floats  # the weighted sum of squared differences from the mean
    low: Floats
    high: Floats

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> "Moments":
        return cls(*_moments(values, weights))

    @property
    def variance(self) -> Floats:
        return self.deviation / np.where(self.weight > 0, self.weight, 1)

    def merge(self, other: "Moments") -> "Moments":
        weight = self.weight + other.weight
        share = other.weight / np.where(weight > 0, weight, 1)
        gap = other.mean - self.mean
        return Moments(
            weight,
            self.mean + gap * share,
            self.deviation + other.deviation + gap * gap * self.weight * share,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
        )


@stored_as("data.Encoder")
@dataclass(frozen=True)
class Encoder:
    """A number x becomes (x - shift) * factor. The arrays have one entry per schema column."""

    fill: Floats
    shift: Floats
    factor: Floats  # 0 for a column that was constant
    n_indicators: Integers  # 0 for numbers

    @property
    def starts(self) -> Integers:
        """Where each column begins in the matrix, and at the end the matrix's width."""
        return np.cumsum([0, *np.maximum(self.n_indicators, 1)])

    @property
    def width(self) -> int:
        return int(self.starts[-1])

    def transform(self, values: Floats) -> Singles:
        return _transform(values, self.fill, self.shift, self.factor, self.n_indicators, self.width)

    def names(self, schema: Schema) -> list[str]:
        names = []
        for column, count in zip(schema.columns, self.n_indicators, strict=True):
            levels = [*column.levels[:count]]
            if count < len(column.levels):
                levels[-1] = "(other)"
            names += [f"{column.name}={level}" for level in levels] or [column.name]
        return names


def find_moments(rows: Rows) -> Job[Moments]:
    return summarise(partial(_block_moments, rows.weighting), Moments.merge)


def find_encoder(rows: Rows, scale: str | None, centre: bool = True) -> Job[Encoder]:
    """`scale=None` keeps the units, and also the origin unless `centre` is set."""
    return encoder_from((yield from find_moments(rows)), rows.schema, scale, centre)


def encoder_from(moments: Moments, schema: Schema, scale: str | None, centre: bool) -> Encoder:
    varies = moments.high > moments.low
    shift, spread = moments.mean, np.ones(schema.n_columns)
    if scale == "standard":
        spread = np.sqrt(moments.variance)
    elif scale == "minmax":
        shift, spread = np.where(varies, moments.low, moments.mean), moments.high - moments.low
    elif not centre:
        shift = np.zeros(schema.n_columns)
    factor = np.divide(1, spread, out=np.zeros(schema.n_columns), where=varies & (spread > 0))
    return Encoder(moments.mean, shift, factor, np.minimum(schema.n_levels, MAX_INDICATORS))


def _block_moments(weighting: Weighting, block: Block) -> Moments:
    return Moments.of(block.values, weighting.weights(block))


@kernel
def _moments(values: Floats, weights: Floats) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    n_rows, n_columns = values.shape
    total, mean, deviation = np.zeros(n_columns), np.zeros(n_columns), np.zeros(n_columns)
    low, high = np.full(n_columns, np.inf), np.full(n_columns, -np.inf)
    for row in range(n_rows):
        if weights[row] > 0:
            for column in range(n_columns):
                value = values[row, column]
                if not np.isnan(value):
                    # Welford's update, which stays precise far from zero.
                    total[column] += weights[row]
                    gap = value - mean[column]
                    mean[column] += gap * (weights[row] / total[column])
                    deviation[column] += weights[row] * gap * (value - mean[column])
                    low[column] = min(low[column], value)
                    high[column] = max(high[column], value)
    return total, mean, deviation, low, high


@kernel
def _transform(
    values: Floats, fill: Floats, shift: Floats, factor: Floats, n_indicators: Integers, width: int
) -> Singles:
    matrix = np.zeros((len(values), width), dtype=np.float32)
    for row in range(len(values)):
        place = 0
        for column in range(values.shape[1]):
            value = values[row, column]
            if n_indicators[column] == 0:
                known = fill[column] if np.isnan(value) else value
                matrix[row, place] = (known - shift[column]) * factor[column]
                place += 1
            else:
                if not np.isnan(value):
                    matrix[row, place + min(int(value), n_indicators[column] - 1)] = 1
                place += n_indicators[column]
    return matrix
