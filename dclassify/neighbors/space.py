"""Coordinates in which the plain Euclidean or Manhattan distance is the model's distance.

A number is scaled. In classification a category becomes the shares of the classes among the rows of
its level, which gives the value difference metric (Stanfill and Waltz, 1986). In regression it
stays a code, and unequal codes add 1. If it tells the target that a number is missing, one more
coordinate marks its gaps, by a distance that grows with how much it tells.
"""

import operator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy.special import chdtri

from dclassify.base.regressor import find_target_moments
from dclassify.base.state import require, require_array, require_indices
from dclassify.data.block import Block
from dclassify.data.encoding import find_encoding
from dclassify.data.schema import Schema
from dclassify.data.table import Rows
from dclassify.data.types import Floats, Integers
from dclassify.discrete.gaps import SIGNIFICANCE, gaps_tell_the_class
from dclassify.engine import Job, summarise, together
from dclassify.records import stored_as
from dclassify.svm.metric import Metric

MAX_SHARES = 2**22  # per category, levels times classes; the rarest levels are pooled to fit


@stored_as("neighbors.Space")
@dataclass(frozen=True, eq=False)
class Space:
    """Only columns that vary take part. A missing number is its column's mean."""

    numbers: Integers  # the places of the numeric columns, and for each of them:
    fill: Floats
    shift: Floats
    factor: Floats
    categories: Integers  # the places of the others, and for each of them:
    tables: list[Floats]  # the coordinates of a missing value, and then of each level
    bounds: Floats | None = None  # each number's least and greatest value, if it is clipped
    gaps: Integers = field(default_factory=lambda: np.empty(0, np.int64))  # columns, and for each:
    gap_distances: Floats = field(default_factory=lambda: np.empty(0))
    metric: Metric | None = None  # a learned map of the scaled numbers

    @property
    def n_numbers(self) -> int:
        """The coordinates that come before those of the categories."""
        return len(self.numbers) + len(self.gaps)

    @property
    def width(self) -> int:
        return self.n_numbers + sum(table.shape[1] for table in self.tables)

    def coordinates(self, values: Floats, as_levels: bool = False) -> Floats:
        """With `as_levels`, a category is the number of its row in its table, not that row."""
        numbers = values.take(self.numbers, axis=1)
        np.copyto(numbers, self.fill, where=np.isnan(numbers))
        if self.bounds is not None:
            numbers.clip(*self.bounds, out=numbers)
        numbers -= self.shift
        numbers *= self.factor
        if self.metric is not None:
            numbers = self.metric.apply(numbers)
        rest = [np.isnan(values[:, self.gaps]) * self.gap_distances] if len(self.gaps) else []
        for column, table in zip(self.categories, self.tables, strict=True):
            levels = _table_rows(values[:, column], len(table))
            rest.append(levels[:, None] if as_levels else table[levels])  # type: ignore[arg-type]
        return np.hstack([numbers, *rest]) if rest else numbers

    def check(self, schema: Schema) -> None:
        """Refuse a loaded space that does not fit its schema."""
        for columns in (self.numbers, self.categories, self.gaps):
            require_indices("the columns in use", columns, [None], schema.n_columns)
        for scaling in (self.fill, self.shift, self.factor):
            require_array("the scaling", scaling, np.float64, self.numbers.shape)
        if self.bounds is not None:
            require_array("the bounds", self.bounds, np.float64, [2, len(self.numbers)])
        if self.metric is not None:
            self.metric.check(len(self.numbers))
        require_array("the distances of gaps", self.gap_distances, np.float64, self.gaps.shape)
        require(len(self.tables) == len(self.categories), "the number of categories")
        for column, table in zip(self.categories, self.tables, strict=True):
            shape = [_table_length(schema, column), max(1, schema.n_classes)]
            require_array("the coordinates of levels", table, np.float64, shape)


def find_space(rows: Rows, scale: str | None) -> Job[Space]:
    """Here the scale "robust" is "minmax" without the outliers, which are clipped."""
    schema = rows.schema
    jobs: list[Job[Any]] = [
        find_encoding(rows, scale, centre=False),
        summarise(partial(_block_tallies, rows), _add),
    ]
    (encoder, moments), tallies = yield from together(jobs)
    numbers = np.flatnonzero(~schema.is_category & (encoder.factor > 0))
    fill, shift, factor = (each[numbers] for each in (encoder.fill, encoder.shift, encoder.factor))
    ranges, bounds = (moments.high - moments.low)[numbers], None
    if scale == "robust":
        shift, factor = moments.low[numbers], 1 / ranges
        bounds = np.array([encoder.low[numbers], encoder.high[numbers]])
    varied = {column: tally for column, tally in tallies.items() if tally.any(axis=1).sum() > 1}
    tables = [_shares(tally) if schema.n_classes else _codes(tally) for tally in varied.values()]
    scaled_ranges = np.ones(schema.n_columns)
    scaled_ranges[numbers] = ranges * factor
    distances = scaled_ranges[encoder.gaps] * (yield from _gap_effects(rows, encoder.gaps))
    gaps = (encoder.gaps[distances > 0], distances[distances > 0])
    categories = np.array(list(varied), dtype=np.int64)
    return Space(numbers, fill, shift, factor, categories, tables, bounds, *gaps)


def _gap_effects(rows: Rows, columns: Integers) -> Job[Floats]:
    """How far the target differs between the rows with and without a gap in each column.

    It is the distance between their class shares, or half that between their mean targets in
    standard deviations. A difference that may be chance counts as 0.
    """
    if not len(columns):
        return np.empty(0)
    sums = yield from summarise(partial(_block_gap_sums, rows, columns), operator.add)
    missing, whole = sums[:-1], sums[-1]
    known = whole - missing
    if rows.schema.n_classes:
        shares = [each / each.sum(axis=1, keepdims=True) for each in (missing, known)]
        tell = [gaps_tell_the_class(each, whole) for each in missing]
        return np.where(tell, np.linalg.norm(shares[0] - shares[1], axis=1), 0.0)
    deviations = np.sqrt((yield from find_target_moments(rows)).variance)
    differences = missing[:, 1:] / missing[:, :1] - known[:, 1:] / known[:, :1]
    effects = np.abs(differences / np.where(deviations > 0, deviations, np.inf)).max(axis=1)
    tell = effects**2 * missing[:, 0] * known[:, 0] / whole[0] > chdtri(1, SIGNIFICANCE)
    return np.where(tell, np.minimum(effects / 2, 1), 0.0)


def _block_gap_sums(rows: Rows, columns: Integers, block: Block) -> Floats:
    """For each column's gaps, and last for all rows: the weight by class, or the weight and the
    weighted targets."""
    chosen = np.column_stack([np.isnan(block.values[:, columns]), np.ones(len(block), bool)])
    weights = chosen.T * rows.weights(block)
    if n_classes := rows.schema.n_classes:
        return np.array([np.bincount(block.target, each, n_classes) for each in weights])
    return weights @ np.column_stack([np.ones(len(block)), block.target])


def _table_rows(codes: Floats, n_rows: int) -> Integers:
    return np.minimum(np.nan_to_num(codes + 1), n_rows - 1).astype(np.int64)


def _table_length(schema: Schema, column: int) -> int:
    return min(len(schema.columns[column].levels) + 1, MAX_SHARES // max(1, schema.n_classes))


def _block_tallies(rows: Rows, block: Block) -> dict[int, Floats]:
    """Per category, the weight of each level (and class)."""
    n_classes = rows.schema.n_classes
    tallies: dict[int, np.ndarray] = {}
    categories = np.flatnonzero(rows.schema.is_category).tolist()
    weights = rows.weights(block) if categories else None
    for column in categories:
        length = _table_length(rows.schema, column)
        cells = _table_rows(block.values[:, column], length)
        if n_classes:
            cells = cells * n_classes + block.target
        sums = np.bincount(cells, weights, length * max(1, n_classes))
        tallies[column] = sums.reshape(length, -1)
    return tallies


def _add(left: dict[int, Floats], right: dict[int, Floats]) -> dict[int, Floats]:
    return {column: tally + right[column] for column, tally in left.items()}


def _shares(tally: Floats) -> Floats:
    """A level with no rows counts as missing. If no row was missing, that stands for all rows."""
    missing = tally[0] if tally[0].any() else tally.sum(axis=0)
    tally = np.where(tally.any(axis=1, keepdims=True), tally, missing)
    return tally / tally.sum(axis=1, keepdims=True)


def _codes(tally: Floats) -> Floats:
    """A level with no rows counts as missing."""
    return np.where(tally > 0, np.arange(len(tally), dtype=np.float64)[:, None], 0.0)
