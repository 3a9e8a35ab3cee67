"""What a table's columns mean. A model keeps its schema, and reads every later table by it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from dclassify.data.levels import LevelFinder
from dclassify.data.provenance import Provenance
from dclassify.data.types import Floats, Integers, Mask
from dclassify.io.conventions import Conventions
from dclassify.io.messages import listing as listing
from dclassify.io.messages import suggestion as suggestion
from dclassify.records import stored_as

Kind = Literal["number", "category", "time"]
Task = Literal["classification", "regression"]

MAX_CLASSES = 2_000
MAX_LEVELS = 100_000
MAX_INDICATORS = 128  # 0/1 columns of an encoded category; the last one pools the rarest levels
PREDICTION_CELLS = 2**21

# The rules by which a table is read. A stored schema keeps its revision, so that its model answers,
# continues and resumes as it did. Revision 2 made weights relative, marks gaps for encoded
# learners, and matches levels and column names more widely.
REVISION = 2

CALENDAR_PARTS = ("month", "weekday", "hour")  # of a time; each is a column, as in "sold (month)"


@stored_as("data.Column")
@dataclass(frozen=True)
class Column:
    """A feature. A time is held as seconds since 1970 UTC, a category as its place in `levels`."""

    name: str
    kind: Kind
    levels: tuple[str, ...] = ()  # the most frequent first
    # The last level stands for every value that is not listed. Checkpoints hash a column's repr.
    has_other: bool = field(default=False, repr=False)
    is_boolean: bool = field(default=False, repr=False, compare=False)  # a number, for display

    @cached_property
    def level_codes(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def level_finder(self) -> LevelFinder:
        return LevelFinder(self.levels)

    def code_of_new(self, spelling: str) -> int:
        """The place of the level that a spelling which is not among `levels` stands for, or -1."""
        code = self.level_finder.code(spelling)
        return len(self.levels) - 1 if code < 0 and self.has_other and spelling.strip() else code


@stored_as("data.Target")
@dataclass(frozen=True, eq=False)
class Target:
    """What is predicted. Labels are held as their places in `classes`; numbers have no classes."""

    names: tuple[str, ...]
    classes: np.ndarray | None = None
    class_rows: Integers | None = None  # the training rows of each class, if they are known

    def __post_init__(self) -> None:
        shape = (0,) if self.classes is None else np.shape(self.classes)
        if len(shape) != 1:
            raise ValueError("the classes are not a list")
        if self.class_rows is not None and np.shape(self.class_rows) != shape:
            raise ValueError("the classes and their counts differ in number")


@stored_as("data.TableDigest")
class TableDigest(NamedTuple):
    rows: str  # equal for the same features and labels, in any order
    order: str  # equal only if the order and the weights are the same too


@stored_as("data.Schema")
@dataclass(frozen=True, eq=False)
class Schema:
    columns: tuple[Column, ...]  # the features in use
    inputs: tuple[str, ...]  # every feature offered in training, the ones left out too
    named: bool  # False if the input had no column names, and ours are x0, x1, ...
    target: Target | None
    revision: int = 1
    reading: Conventions | None = None  # if the training files were written in an unusual way
    trained_on: tuple[TableDigest, ...] = ()  # several, after continued training on other tables
    provenance: Provenance | None = field(default=None, repr=False)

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

    @property
    def prediction_rows(self) -> int:
        """How many rows to predict at once, so that their encoded form and scores stay small."""
        width = self.n_columns + int(np.minimum(self.n_levels, MAX_INDICATORS).sum())
        # A learner may turn each category into a share for each class.
        scores = self.n_outputs * max(1, int(self.is_category.sum()))
        return max(1, PREDICTION_CELLS // max(width, scores))

    @property
    def input_columns(self) -> tuple[Column, ...]:
        """The columns that a table must have: all but the parts of times."""
        inputs = set(self.inputs)
        return tuple(column for column in self.columns if column.name in inputs)

    def per_input(self, values: Iterable[float]) -> Floats:
        """A value per column as a value per input. The parts of a time add to that time's."""
        totals = dict.fromkeys(self.inputs, 0.0)
        for name, value in zip(self.names, values, strict=True):
            totals[name if name in totals else split_calendar_name(name)[0]] += value
        return np.array(list(totals.values()))

    def position(self, name: str) -> int:
        """A feature's place among `columns`."""
        if name in self.inputs and name not in self.names:
            raise ValueError(f"Column {name!r} was left out: the model does not use it.")
        require_columns([name], self.names)
        return self.names.index(name)


def split_calendar_name(name: str) -> tuple[str, str | None]:
    """("sold", "month") for "sold (month)", and (name, None) for any other kind of name."""
    for part in CALENDAR_PARTS:
        if name.endswith(f" ({part})"):
            return name.removesuffix(f" ({part})"), part
    return name, None


def require_columns(wanted: Iterable[str], present: Iterable[str]) -> None:
    known = dict.fromkeys(present)
    absent = [name for name in wanted if name not in known]
    if absent:
        others = f" (and {len(absent) - 1} more)" if absent[1:] else ""
        hint = suggestion(absent[0], known) or f" Its columns are {listing(known)}."
        raise ValueError(f"The table has no column {absent[0]!r}{others}.{hint}")
