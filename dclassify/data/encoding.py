"""A table as a matrix of numbers, for learners that measure distances or multiply.

Numbers are shifted and scaled in float64 and then stored as float32, so a large offset costs no
precision. A missing number becomes its column's mean, and a 0/1 column at the end of the matrix
marks it. A category becomes one 0/1 column per level, all 0 where it is missing. The statistics
follow the learner's own weighting.

Robust scaling is standard scaling without the outliers that `outliers.py` finds. These are clipped.
"""

import operator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from dclassify.data.block import Block
from dclassify.data.outliers import find_inliers
from dclassify.data.schema import MAX_INDICATORS, Schema
from dclassify.data.table import Rows
from dclassify.data.types import Floats, Integers, Mask
from dclassify.data.weightings import Weighting
from dclassify.engine import Job, summarise, together
from dclassify.jit import kernel
from dclassify.records import stored_as

SCALES = ("robust", "standard", "minmax", None)
LARGEST = 1e19  # of an encoded number: float32 can still hold its square
# Robust scaling clips at these multiples of the inliers' largest distance from their centre. The
# first keeps outliers apart from the inliers; the second lets a model extrapolate.
CLIP_WITH_OUTLIERS, CLIP_WITHOUT = 2, 32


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
    """A number x is clipped to [low, high], and becomes (x - shift) * factor.

    The fields have one entry per schema column, except `gaps`.
    """

    fill: Floats
    shift: Floats
    factor: Floats  # 0 for a column that was constant
    n_indicators: Integers  # 0 for numbers
    low: Floats = field(default_factory=lambda: np.array(-np.inf))
    high: Floats = field(default_factory=lambda: np.array(np.inf))
    # The numeric columns that had missing values. Each has a 0/1 column at the end of the matrix.
    gaps: Integers = field(default_factory=lambda: np.empty(0, dtype=np.int64))

    def __post_init__(self) -> None:
        for name in ("low", "high"):
            if np.ndim(bound := getattr(self, name)) == 0:  # the default, for all columns
                object.__setattr__(self, name, np.full(len(self.fill), bound))

    @property
    def starts(self) -> Integers:
        """Where each column begins in the matrix, and at the end where those of `gaps` begin."""
        return np.append(0, np.maximum(self.n_indicators, 1).cumsum())

    @property
    def width(self) -> int:
        return int(self.starts[-1]) + len(self.gaps)

    @property
    def sources(self) -> Integers:
        """For each column of the matrix, the schema column that it comes from."""
        return np.append(np.arange(len(self.fill)).repeat(np.diff(self.starts)), self.gaps)

    @property
    def is_number(self) -> Mask:
        """For each column of the matrix, whether it holds numbers and not 0/1 indicators."""
        return (self.n_indicators == 0)[self.sources] & (np.arange(self.width) < self.starts[-1])

    @property
    def units(self) -> Floats:
        """`matrix * units + origins` is in the units of the table."""
        factor = self.factor[self.sources]
        return np.divide(1, factor, out=np.ones(self.width), where=self.is_number & (factor > 0))

    @property
    def origins(self) -> Floats:
        return np.where(self.factor > 0, self.shift, self.fill)[self.sources] * self.is_number

    def transform(self, values: Floats, dtype: DTypeLike = np.float32) -> np.ndarray:
        matrix = np.zeros((len(values), self.width), dtype=dtype)
        scaling = (self.fill, self.low, self.high, self.shift, self.factor)
        _transform(values, *scaling, self.n_indicators, matrix)
        matrix[:, self.starts[-1] :] = np.isnan(values[:, self.gaps])
        return matrix

    def names(self, schema: Schema) -> list[str]:
        names = []
        for column, count in zip(schema.columns, self.n_indicators, strict=True):
            levels = [*column.levels[:count]]
            if count < len(column.levels):
                levels[-1] = "(other)"
            names += [f"{column.name}={level}" for level in levels] or [column.name]
        return names + [f"{schema.columns[position].name}=(missing)" for position in self.gaps]


def find_moments(rows: Rows) -> Job[Moments]:
    return summarise(partial(_block_moments, rows.weighting), Moments.merge)


def find_encoder(
    rows: Rows, scale: str | None, centre: bool = True, mark_gaps: bool = False
) -> Job[Encoder]:
    """`scale=None` keeps the units, and also the origin unless `centre` is set.

    It adds no columns for gaps, unless `mark_gaps` is set.
    """
    return (yield from find_encoding(rows, scale, centre, mark_gaps))[0]


def find_encoding(
    rows: Rows, scale: str | None, centre: bool = True, mark_gaps: bool = False
) -> Job[tuple[Encoder, Moments]]:
    """The encoder, and the moments of the columns that it was made from."""
    schema = rows.schema
    find_gaps: Job[Any] = summarise(partial(_block_gaps, rows.weighting), operator.or_)
    moments, has_gaps = yield from together([find_moments(rows), find_gaps])
    if scale == "robust":
        inliers = yield from find_inliers(rows, moments.low, moments.high)
        if inliers.has_outliers.any():
            visit = partial(_inlier_moments, rows.weighting, *inliers.bounds(1.5))
            moments = yield from summarise(visit, Moments.merge)
        radii = np.where(inliers.has_outliers, CLIP_WITH_OUTLIERS, CLIP_WITHOUT)
    encoder = encoder_from(moments, schema, scale, centre)
    if scale == "robust":
        low, high = inliers.bounds(radii)
    elif schema.revision < 2:
        return encoder, moments
    else:  # only so that a value in scoring cannot overflow
        limit = LARGEST / np.where(encoder.factor > 0, encoder.factor, 1)
        low, high = encoder.shift - limit, encoder.shift + limit
    has_gaps &= ~schema.is_category & (moments.weight > 0) & (mark_gaps or scale is not None)
    return replace(encoder, low=low, high=high, gaps=np.flatnonzero(has_gaps)), moments


@np.errstate(over="ignore", invalid="ignore")
def encoder_from(moments: Moments, schema: Schema, scale: str | None, centre: bool) -> Encoder:
    varies = moments.high > moments.low
    shift, spread = moments.mean, np.ones(schema.n_columns)
    if scale in ("robust", "standard"):
        spread = np.sqrt(moments.variance)
    elif scale == "minmax":
        shift, spread = np.where(varies, moments.low, moments.mean), moments.high - moments.low
    elif not centre:
        shift = np.zeros(schema.n_columns)
    factor = np.divide(1, spread, out=np.zeros(schema.n_columns), where=varies & (spread > 0))
    largest = np.maximum(moments.high - shift, shift - moments.low) * factor
    if (overflows := varies & ~(np.isfinite(spread) & (largest <= LARGEST))).any():
        at = overflows.argmax()
        raise ValueError(
            f"Column {schema.columns[at].name!r} runs from {moments.low[at]:g} to "
            f"{moments.high[at]:g}, which overflows with scale={scale!r}. Correct or rescale it."
        )
    return Encoder(moments.mean, shift, factor, np.minimum(schema.n_levels, MAX_INDICATORS))


def _block_moments(weighting: Weighting, block: Block) -> Moments:
    return Moments.of(block.values, weighting.weights(block))


def _inlier_moments(weighting: Weighting, low: Floats, high: Floats, block: Block) -> Moments:
    is_inlier = (block.values >= low) & (block.values <= high)
    return Moments.of(np.where(is_inlier, block.values, np.nan), weighting.weights(block))


def _block_gaps(weighting: Weighting, block: Block) -> Any:
    return np.isnan(block.values)[weighting.weights(block) > 0].any(axis=0)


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
    values: Floats,
    fill: Floats,
    low: Floats,
    high: Floats,
    shift: Floats,
    factor: Floats,
    n_indicators: Integers,
    matrix: np.ndarray,
) -> None:
    for row in range(len(values)):
        place = 0
        for column in range(values.shape[1]):
            value = values[row, column]
            if n_indicators[column] == 0:
                known = fill[column] if np.isnan(value) else value
                known = min(max(known, low[column]), high[column])
                matrix[row, place] = (known - shift[column]) * factor[column]
                place += 1
            else:
                if not np.isnan(value):
                    matrix[row, place + min(int(value), n_indicators[column] - 1)] = 1
                place += n_indicators[column]
