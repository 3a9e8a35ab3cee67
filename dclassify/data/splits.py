"""Folds that the caller makes: by a splitter of scikit-learn's, or as pairs of row positions.

Both need every row's label and group in one place, and give each fold a byte per row.
"""

import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.model_selection import PredefinedSplit

from dclassify.data.assignments import GROUPS
from dclassify.data.block import Block
from dclassify.data.table import Rows
from dclassify.data.types import Integers
from dclassify.engine import Job, summarise

POSITION = "position"  # the side that holds each row's place in the caller's input
TRAINED, TESTED = range(1, 3), range(2, 4)  # a row of number 2 is both
MAX_LISTED_BYTES = 2**30


@dataclass(frozen=True)
class Listed:
    """One fold, as a number for each row of the table."""

    listed: bytes

    def numbers(self, block: Block) -> Integers:
        return np.frombuffer(self.listed, np.uint8, len(block), block.start).astype(np.int64)


def is_splitter(cv: Any) -> bool:
    return hasattr(cv, "split") and hasattr(cv, "get_n_splits")


def names_positions(splits: Any) -> bool:
    """Whether the folds are fixed places in the input, whichever of its rows are usable."""
    return isinstance(splits, PredefinedSplit) or not is_splitter(splits)


def row_positions(splits: Any, data: Any) -> Integers:
    """The `POSITION` side of `data`. Refuses pairs that do not fit it."""
    n_rows = len(data)
    for pair in _pairs(splits):
        for positions in pair:
            if positions.min(initial=0) < 0 or positions.max(initial=0) >= n_rows:
                raise ValueError(f"The positions in cv must be from 0 to {n_rows - 1:,}.")
    return np.arange(n_rows)


def list_folds(rows: Rows, splits: Any, most: int) -> Job[list[Listed]]:
    sides = [name for name in (GROUPS, POSITION) if name in rows.sides]
    pieces = yield from summarise(partial(_present_rows, rows, sides), operator.add)
    numbers, target, *values = map(np.concatenate, zip(*pieces, strict=True))
    side = dict(zip(sides, values, strict=True))
    if names_positions(splits):
        pairs: Iterable[Any] = (
            [np.flatnonzero(np.isin(side[POSITION], positions)) for positions in pair]
            for pair in _pairs(splits)
        )
    else:
        pairs = splits.split(np.zeros((len(target), 1), np.int8), target, side.get(GROUPS))
    folds: list[Listed] = []
    most = min(most, MAX_LISTED_BYTES // rows.n_rows)
    for train, test in pairs:
        if len(folds) == most:
            raise ValueError(f"cv gives more than {most:,} folds, the limit for this table.")
        if not (len(train) and len(test)):
            raise ValueError(f"Fold {len(folds) + 1} of cv lacks training rows or test rows.")
        listed = np.zeros(rows.n_rows, np.uint8)
        listed[numbers[test]] = 3
        listed[numbers[train]] = 1 + (listed[numbers[train]] > 0)
        folds.append(Listed(listed.tobytes()))
    return folds


def _present_rows(rows: Rows, sides: list[str], block: Block) -> list[tuple[np.ndarray, ...]]:
    present = np.flatnonzero(rows.weights(block) > 0)
    values = (block.target, *map(block.side, sides))
    return [(block.start + present, *(each[present] for each in values))]


def _pairs(splits: Any) -> Iterator[tuple[Integers, Integers]]:
    for pair in splits.split() if is_splitter(splits) else splits:
        if not (isinstance(pair, list | tuple) and len(pair) == 2):
            raise ValueError(
                "A list as cv must hold pairs: training positions, and test positions."
            )
        yield _positions(pair[0]), _positions(pair[1])


def _positions(given: Any) -> Integers:
    positions = np.asarray(given)
    if positions.dtype == bool:
        return np.flatnonzero(positions)
    if positions.ndim != 1 or (positions.size and positions.dtype.kind not in "iu"):
        raise ValueError("The rows of a fold in cv must be a list of whole numbers.")
    if len(np.unique(positions)) < len(positions):
        raise ValueError("A fold in cv names a row twice. Use sample_weight to count rows again.")
    return positions
