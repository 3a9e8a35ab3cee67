"""Cross-validation folds, as pairs of weightings of one shared table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from dclassify.data import assignments, cells
from dclassify.data.assignments import GROUPS, TIME, Assignment
from dclassify.data.block import Block
from dclassify.data.inputs import as_table, is_lazy
from dclassify.data.randomness import derive_seed
from dclassify.data.schema import Task, require_columns
from dclassify.data.table import Rows, Table
from dclassify.data.types import Floats, Integers, Mask
from dclassify.data.weightings import Weighting
from dclassify.engine import Job, summarise, together
from dclassify.records import stored_as

MAX_FOLDS = 10_000  # folds times repeats


@dataclass(frozen=True)
class FoldSide:
    """The rows whose fold number is in `numbers` or, with `inside` False, all the others."""

    parent: Weighting
    assignment: Assignment
    numbers: range
    inside: bool = True

    def weights(self, block: Block) -> Floats:
        return self.parent.weights(block) * self.holds(block)

    def holds(self, block: Block) -> Mask:
        numbers = block.cached(self.assignment, lambda: _narrow(self.assignment.numbers(block)))
        return ((numbers >= self.numbers.start) & (numbers < self.numbers.stop)) == self.inside


@dataclass(frozen=True)
class Fold:
    """Fit on `rows.weighted(fold.train)`, and score on `rows.weighted(fold.test)`."""

    train: FoldSide
    test: FoldSide
    repeat: int
    number: int


@stored_as("data.Folds")
@dataclass(frozen=True, eq=False)
class Folds:
    """How a table is split for cross-validation. The folds do not depend on its partitioning.

    Parameters
    ----------
    n_folds : int, default=5
    repeats : int, default=1
        How often the table is split, each time differently.
    stratified : bool, default=True
        Give each fold an equal share of each class, as far as the groups allow.
    groups : str or array-like, optional
        A column's name, or a value per row. Rows with equal values stay in one fold.
    time : str, array-like or True, optional
        A column's name, a value per row, or True for the order of the rows. The table is cut into
        `n_folds + 1` spans; each fold trains on the first spans and is tested on the next.
    random_state : int, optional
        Seeds the shuffling. By default the caller's seed does.

    A column named by `groups` or `time` is not used as a feature.
    """

    n_folds: int = 5
    repeats: int = 1
    stratified: bool = True
    groups: Any = None
    time: Any = None
    random_state: int | None = None

    def __post_init__(self) -> None:
        if self.time is False:
            object.__setattr__(self, "time", None)
        _require_whole("The number of folds", self.n_folds, 2)
        _require_whole("repeats", self.repeats, 1)
        if self.random_state is not None:
            _require_whole("random_state", self.random_state, 0)
        if self.n_folds * self.repeats > MAX_FOLDS:
            raise ValueError(f"Folds times repeats must not exceed {MAX_FOLDS:,}.")
        if self.time is not None and self.groups is not None:
            raise ValueError("Folds can be grouped or ordered in time, but not both.")
        if self.time is not None and self.repeats > 1:
            raise ValueError("Time-ordered folds are the same every time, so repeats must be 1.")

    def _sides(self) -> dict[str, Any]:
        """What `Table(sides=...)` must hold for these folds."""
        if self.groups is not None:
            return {GROUPS: self.groups}
        return {} if self.time is None or self.time is True else {TIME: self.time}

    def _check_time(self, table: Any) -> None:
        """Refuse times that are text: a table holds text as hashes, whose order means nothing."""
        time = self._sides().get(TIME)
        if isinstance(time, str):
            require_columns([time], getattr(table, "columns", ()))
            time = table[time]
        if time is not None and _is_text(time):
            raise ValueError(
                "The folds' time column must hold dates or numbers, not text. "
                "Convert it with pandas.to_datetime."
            )

    def _plan(self, rows: Rows, seed: int = 0, breaks: Sequence[int] = ()) -> Job[list[Fold]]:
        """The folds of `rows`, repeat by repeat. For `breaks`, see `assignments.deal`."""
        if self.time is not None:
            return (yield from self._plan_in_time(rows))
        seed = seed if self.random_state is None else self.random_state
        repeats = yield from together(
            self._assign(rows, derive_seed(seed, "folds", repeat), breaks)
            for repeat in range(self.repeats)
        )
        folds = []
        for repeat, assignment in enumerate(repeats):
            for number in range(self.n_folds):
                test = FoldSide(rows.weighting, assignment, range(number, number + 1))
                folds.append(Fold(replace(test, inside=False), test, repeat, number))
        return folds

    def split(self, X: Any, y: Any, groups: Any = None) -> Iterator[tuple[Integers, Integers]]:
        """Positions of each fold's training and test rows, so that scikit-learn can use them.

        Folds are stratified if `y` holds anything but fractional numbers.
        """
        folds = self if groups is None else replace(self, groups=groups)
        table = as_table(X)
        folds._check_time(table)
        labels = np.asarray(table[y] if isinstance(y, str) else y)
        fractional = labels.dtype.kind == "f" and (labels % 1 > 0).any()
        task: Task = "regression" if fractional else "classification"
        sides = {**folds._sides(), "position": np.arange(len(labels))}
        with Table(table, y, task=task, sides=sides) as opened:
            pairs = [
                (opened.run(_positions(fold.train)), opened.run(_positions(fold.test)))
                for fold in opened.run(folds._plan(opened.rows))
            ]
        return iter(pairs)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_folds * self.repeats

    def _assign(self, rows: Rows, seed: int, breaks: Sequence[int]) -> Job[Assignment]:
        n_strata = max(1, rows.schema.n_classes) if self.stratified else 1
        if self.groups is None:
            return assignments.deal(rows, self.n_folds, n_strata, seed, breaks)
        _require_side(rows, GROUPS)
        return assignments.group(rows, self.n_folds, n_strata, seed)

    def _plan_in_time(self, rows: Rows) -> Job[list[Fold]]:
        if self.time is not True:
            _require_side(rows, TIME)
        spans = yield from assignments.cut_time(rows, self.n_folds + 1, self.time is True)
        return [
            Fold(
                train=FoldSide(rows.weighting, spans, range(number + 1)),
                test=FoldSide(rows.weighting, spans, range(number + 1, number + 2)),
                repeat=0,
                number=number,
            )
            for number in range(self.n_folds)
        ]


def as_folds(cv: Any) -> Folds:
    """The meaning of a `cv` parameter."""
    if isinstance(cv, Folds):
        return cv
    if not isinstance(cv, Integral):
        raise ValueError(f"cv must be a number of folds or a dclassify.Folds, not {cv!r}.")
    return Folds(int(cv))


def _require_whole(name: str, value: Any, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def _require_side(rows: Rows, name: str) -> None:
    if name not in rows.sides:
        raise ValueError(f"Inner folds can use {name} only if the outer folds do too.")


def _is_text(values: Any) -> bool:
    if is_lazy(values):
        return isinstance(values.dtype, pd.StringDtype | pd.CategoricalDtype)
    return cells.kind_of(pd.Series(values)) == "category"


def _narrow(numbers: Integers) -> np.ndarray:
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)))


def _positions(side: FoldSide) -> Job[Integers]:
    pieces = yield from summarise(
        lambda block: [block.side("position")[side.holds(block)]], list.__add__
    )
    return np.concatenate(pieces).astype(np.int64)
