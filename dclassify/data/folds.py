"""Cross-validation folds, as pairs of weightings of one shared table."""

import datetime
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from dclassify.data import assignments, cells, splits
from dclassify.data.assignments import GROUPS, TIME, Assignment, Spans
from dclassify.data.block import Block
from dclassify.data.inputs import as_table, is_lazy
from dclassify.data.randomness import derive_seed
from dclassify.data.schema import Task, require_columns
from dclassify.data.splits import POSITION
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
    within: "FoldSide | None" = None  # a side that the rows must be in too

    def weights(self, block: Block) -> Floats:
        return self.parent.weights(block) * self.holds(block)

    def holds(self, block: Block) -> Mask:
        numbers = block.cached(self.assignment, lambda: _narrow(self.assignment.numbers(block)))
        held = ((numbers >= self.numbers.start) & (numbers < self.numbers.stop)) == self.inside
        return held if self.within is None else held & self.within.holds(block)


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
    gap : number or duration, default=0
        Leave the time just before each test span out of training: a duration such as "7D" for
        dates, a number in the units of a numeric column, or a number of rows for `time=True`.
    splits : a splitter of scikit-learn's, or a list of pairs of row positions, optional
        Makes the folds in place of all the above. A splitter is handed `groups`.

    With both `groups` and `time`, a fold is tested on some of its span's groups, one in `n_folds`,
    and trains on the earlier rows of all other groups.
    A column named by `groups` or `time` is not used as a feature.
    """

    n_folds: int = 5
    repeats: int = 1
    stratified: bool = True
    groups: Any = None
    time: Any = None
    random_state: int | None = None
    gap: Any = 0
    splits: Any = None

    def __post_init__(self) -> None:
        if self.time is False:
            object.__setattr__(self, "time", None)
        _require_whole("The number of folds", self.n_folds, 2)
        _require_whole("repeats", self.repeats, 1)
        if self.random_state is not None:
            _require_whole("random_state", self.random_state, 0)
        if self.n_folds * self.repeats > MAX_FOLDS:
            raise ValueError(f"Folds times repeats must not exceed {MAX_FOLDS:,}.")
        if self.splits is not None and (self.time is not None or self.repeats > 1):
            raise ValueError("splits makes the folds by itself. Leave out time and repeats.")
        if _gap_size(self.gap) and self.time is None:
            raise ValueError("A gap lies between training and test in time. Give time too.")
        if self.time is True and _gap_size(self.gap) and not isinstance(self.gap, Integral):
            raise ValueError("With time=True, gap must be a number of rows.")
        if self.time is not None and self.repeats > 1:
            raise ValueError("Time-ordered folds are the same every time, so repeats must be 1.")

    def _sides(self) -> dict[str, Any]:
        """What `Table(sides=...)` must hold for these folds."""
        sides = {} if self.groups is None else {GROUPS: self.groups}
        if self.time is not None and self.time is not True:
            sides[TIME] = partial(_fitting_gap, self.time, self.gap) if self.gap else self.time
        if self.splits is not None and splits.names_positions(self.splits):
            sides[POSITION] = partial(splits.row_positions, self.splits)
        return sides

    def _identity(self, fold: Fold) -> list[Any]:
        """All that decides a fold's rows, given the table with its sides and the caller's seed."""
        if self.splits is not None:
            return [fold.test.assignment]
        time = self.time if self.time is None else self.time is True
        settings = [self.n_folds, self.repeats, self.stratified, self.random_state]
        return [*settings, self.groups is None, time, _gap_size(self.gap), fold.repeat, fold.number]

    def _plan(self, rows: Rows, seed: int = 0, breaks: Sequence[int] = ()) -> Job[list[Fold]]:
        """The folds of `rows`, repeat by repeat. For `breaks`, see `assignments.deal`."""
        for name in self._sides().keys() - set(rows.sides):
            raise ValueError(f"Inner folds can use {name} only if the outer folds do too.")
        if rows.schema.n_classes and str(self.groups) in rows.schema.target_names:
            raise ValueError(
                f"groups is the target {self.groups!r}, so no fold would be tested on a class that "
                "it was trained on. Leave groups out: the folds are stratified."
            )
        seed = seed if self.random_state is None else self.random_state
        if self.splits is not None:
            return (yield from self._plan_as_listed(rows))
        if self.time is not None:
            return (yield from self._plan_in_time(rows, seed))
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
        labels = np.asarray(table[y] if isinstance(y, str) else y)
        fractional = labels.dtype.kind == "f" and (labels % 1 > 0).any()
        task: Task = "regression" if fractional else "classification"
        sides = {POSITION: np.arange(len(labels)), **folds._sides()}
        with Table(table, y, task=task, sides=sides) as opened:
            pairs = [
                (opened.run(_positions(fold.train)), opened.run(_positions(fold.test)))
                for fold in opened.run(folds._plan(opened.rows))
            ]
        return iter(pairs)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """How many pairs `split` gives."""
        if splits.is_splitter(self.splits):
            return self.splits.get_n_splits(X, y, groups)
        return self.n_folds * self.repeats if self.splits is None else len(self.splits)

    def _assign(self, rows: Rows, seed: int, breaks: Sequence[int]) -> Job[Assignment]:
        n_strata = max(1, rows.schema.n_classes) if self.stratified else 1
        if self.groups is None:
            return assignments.deal(rows, self.n_folds, n_strata, seed, breaks)
        return assignments.group(rows, self.n_folds, n_strata, seed)

    def _plan_in_time(self, rows: Rows, seed: int) -> Job[list[Fold]]:
        spans = yield from assignments.cut_time(rows, self.n_folds + 1, self.time is True)
        earlier = Spans(tuple(np.subtract(spans.starts, _gap_size(self.gap))), spans.by_row_number)
        folds = []
        for number in range(self.n_folds):
            train = FoldSide(rows.weighting, earlier, range(number + 1))
            test = FoldSide(rows.weighting, spans, range(number + 1, number + 2))
            if self.groups is not None:
                draw = derive_seed(seed, "folds", number)
                groups = yield from assignments.group(rows.weighted(test), self.n_folds, 1, draw, 1)
                tested = FoldSide(rows.weighting, groups, range(1))
                train = replace(train, within=replace(tested, inside=False))
                test = replace(test, within=tested)
            if not (yield from rows.weighted(train).totals()).n_rows:
                raise ValueError(
                    f"The gap or the groups leave fold {number + 1} no rows to train on. "
                    "Use fewer folds, or a smaller gap."
                )
            folds.append(Fold(train, test, 0, number))
        return folds

    def _plan_as_listed(self, rows: Rows) -> Job[list[Fold]]:
        folds, n_tested = [], 0
        for number, listed in enumerate(
            (yield from splits.list_folds(rows, self.splits, MAX_FOLDS))
        ):
            train, test = (
                FoldSide(rows.weighting, listed, r) for r in (splits.TRAINED, splits.TESTED)
            )
            folds.append(Fold(train, test, n_tested // rows.n_rows, number))
            n_tested += sum(map(listed.listed.count, splits.TESTED))
        return folds


def as_folds(cv: Any) -> Folds:
    """The meaning of a `cv` parameter."""
    if isinstance(cv, Folds):
        return cv
    if isinstance(cv, Integral):
        return Folds(int(cv))
    if splits.is_splitter(cv):
        return Folds(splits=cv)
    if isinstance(cv, list | tuple | Iterator) and (pairs := list(cv)):
        return Folds(splits=pairs)
    raise ValueError(
        "cv must be a number of folds, a dclassify.Folds, a splitter of scikit-learn's or a list "
        f"of pairs of row positions, not {cv!r}."
    )


def _require_whole(name: str, value: Any, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def _gap_size(gap: Any) -> float:
    """A number as it is, and a duration in seconds, as a table holds its times."""
    size = gap
    if isinstance(gap, str | datetime.timedelta | np.timedelta64):
        size = pd.to_timedelta(gap, errors="coerce").total_seconds()
        if isinstance(gap, str) and not any(map(str.isalpha, gap)) and ":" not in gap:
            size = np.nan  # pandas would take bare digits as nanoseconds
    if not (isinstance(size, Real) and 0 <= float(size) < np.inf):
        raise ValueError(f"gap must be a number or a duration such as '7D', from 0, not {gap!r}.")
    return float(size)


def _fitting_gap(time: Any, gap: Any, data: Any) -> Any:
    """`time`, if the gap is of its kind. A number beside dates could mean any unit."""
    values = time
    if isinstance(time, str):
        require_columns([time], getattr(data, "columns", ()))
        values = data[time]
    known = values.dropna().head(1, npartitions=-1) if is_lazy(values) else pd.Series(values)
    are_dates = cells.kind_of(known) == "time"
    if are_dates == isinstance(gap, Real):
        wanted = (
            "dates, so gap must be a duration such as '7D'"
            if are_dates
            else "numbers, so gap must be one too"
        )
        raise ValueError(f"The folds' time column holds {wanted}, not {gap!r}.")
    return time


def _narrow(numbers: Integers) -> np.ndarray:
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)))


def _positions(side: FoldSide) -> Job[Integers]:
    pieces = yield from summarise(
        lambda block: [block.side(POSITION)[side.holds(block)]], list.__add__
    )
    return np.concatenate(pieces).astype(np.int64)
