"""Coordinates in which the plain Euclidean or Manhattan distance is the model's distance.

A number is scaled. In classification a category becomes the shares of the classes among the rows of
its level, which gives the value difference metric (Stanfill and Waltz, 1986). In regression it
stays a code, and unequal codes add 1. One pass finds the column statistics and the levels' weights.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dclassify.data.block import Block
from dclassify.data.encoding import encoder_from, find_moments
from dclassify.data.schema import Schema
from dclassify.data.table import Rows
from dclassify.data.types import Floats, Integers
from dclassify.engine import Job, summarise, together
from dclassify.records import stored_as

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

    @property
    def width(self) -> int:
        return len(self.numbers) + sum(table.shape[1] for table in self.tables)

    def coordinates(self, values: Floats) -> Floats:
        numbers = values.take(self.numbers, axis=1)
        np.copyto(numbers, self.fill, where=np.isnan(numbers))
        numbers -= self.shift
        numbers *= self.factor
        levels = [
            table[_table_rows(values[:, column], len(table))]
            for column, table in zip(self.categories, self.tables, strict=True)
        ]
        return np.hstack([numbers, *levels]) if levels else numbers


def find_space(rows: Rows, scale: str | None) -> Job[Space]:
    schema = rows.schema
    jobs: list[Job[Any]] = [find_moments(rows), summarise(partial(_block_tallies, rows), _add)]
    moments, tallies = yield from together(jobs)
    encoder = encoder_from(moments, schema, scale, centre=False)
    numbers = np.flatnonzero(~schema.is_category & (encoder.factor > 0))
    varied = {column: tally for column, tally in tallies.items() if tally.any(axis=1).sum() > 1}
    tables = [_shares(tally) if schema.n_classes else _codes(tally) for tally in varied.values()]
    fill, shift, factor = (each[numbers] for each in (encoder.fill, encoder.shift, encoder.factor))
    return Space(numbers, fill, shift, factor, np.array(list(varied), dtype=np.int64), tables)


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
