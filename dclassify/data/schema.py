"""What a table's columns mean. A model keeps its schema, and reads every later table by it."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from dclassify.data.types import Integers, Mask
from dclassify.records import stored_as

Kind = Literal["number", "category", "time"]
Task = Literal["classification", "regression"]

MAX_COLUMNS = 100_000
MAX_CLASSES = 2_000
MAX_LEVELS = 100_000


@stored_as("data.Column")
@dataclass(frozen=True)
class Column:
    """A feature. A time is held as seconds since 1970 UTC, a category as its place in `levels`."""

    name: str
    kind: Kind
    levels: tuple[str, ...] = ()  # the most frequent first

    @cached_property
    def level_index(self) -> pd.Index:
        return pd.Index(self.levels, dtype=object)


@stored_as("data.Target")
@dataclass(frozen=True, eq=False)
class Target:
    """What is predicted. Labels are held as their places in `classes`; numbers have no classes."""

    names: tuple[str, ...]
    classes: np.ndarray | None = None


@stored_as("data.Schema")
@dataclass(frozen=True, eq=False)
class Schema:
    columns: tuple[Column, ...]  # the features in use
    inputs: tuple[str, ...]  # every feature offered in training, the ones left out too
    named: bool  # False if the input had no column names, and ours are x0, x1, ...
    target: Target | None

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def n_columns(self) -> int:
        return len(self.columns)

    @property
    def n_levels(self) -> Integers:
        """Per column; 0 for numbers and times."""
        return np.array([len(column.levels) for column in self.columns], dtype=np.int64)

    @property
    def is_category(self) -> Mask:
        return np.array([column.kind == "category" for column in self.columns])

    @property
    def classes(self) -> np.ndarray:
        """Empty unless the task is classification."""
        if self.target is None or self.target.classes is None:
            return np.empty(0, dtype=object)
        return self.target.classes

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @property
    def target_names(self) -> tuple[str, ...]:
        return self.target.names if self.target else ()

    @property
    def task(self) -> Task:
        """Of a schema that has a target."""
        return "classification" if self.n_classes else "regression"

    @property
    def n_outputs(self) -> int:
        """The values that a model gives a row: one per class, or else one per target."""
        return self.n_classes or len(self.target_names)

    def position(self, name: str) -> int:
        """A feature's place among `columns`."""
        if name in self.inputs and name not in self.names:
            raise ValueError(f"Column {name!r} was left out: it is constant or an identifier.")
        require_columns([name], self.names)
        return self.names.index(name)


def suggestion(name: Any, known: Iterable[Any]) -> str:
    """' Did you mean ...?' if `name` is near a known one, else ''."""
    by_spelling = {str(each).strip().casefold(): each for each in known}
    close = difflib.get_close_matches(str(name).strip().casefold(), by_spelling, n=1)
    return f" Did you mean {by_spelling[close[0]]!r}?" if close else ""


def require_columns(wanted: Iterable[str], present: Iterable[str]) -> None:
    known = dict.fromkeys(present)
    absent = [name for name in wanted if name not in known]
    if absent:
        others = f" (and {len(absent) - 1} more)" if absent[1:] else ""
        hint = suggestion(absent[0], known) or f" Its columns are {listing(known)}."
        raise ValueError(f"The table has no column {absent[0]!r}{others}.{hint}")


def listing(items: Iterable[Any], limit: int = 8) -> str:
    names = [repr(item) for item in items]
    return ", ".join(names[:limit]) + (", ..." if names[limit:] else "")
