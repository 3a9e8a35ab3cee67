"""What a column holds, as a summary that merges exactly, and the feature that is made of it."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import filterfalse, islice

import numpy as np
import pandas as pd

from dclassify.data import cells
from dclassify.data.levels import heaviest_first, merge_spellings
from dclassify.data.schema import MAX_LEVELS, Column, Kind, listing
from dclassify.data.sparse import SparseRows
from dclassify.data.types import Floats, Integers
from dclassify.engine import warn
from dclassify.io.values.numbers import VERSION, twin_versions

MANY_LEVELS = 10
FEW_STRAYS = 3
SAMPLED_IDS = 256

# Digits with a leading zero, or too many for a double, are codes.
_PATTERNS: dict[Kind, re.Pattern[str]] = {
    "number": re.compile(r"[+-]?((0|[1-9]\d{0,14})(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII),
    "time": re.compile(r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])([T ]\d\d:\d\d.*)?", re.ASCII),
}
_ID_NAME = re.compile(
    r".*[a-z]I[Dd]|(?i:(.*[\W_])?(id|idx|key|no\.?|nr\.?)|index|#|unnamed: \d+"
    r"|row[\W_]?(id|index|num|number)?)"
)


@dataclass
class TextSurvey:
    """Whether a column's text is really numbers or dates."""

    # For each kind, a few spellings that are neither of that kind nor a mark for a missing value.
    strays: dict[Kind, set[str]]
    has_marks: bool
    has_values: bool
    has_points: bool
    versions: set[str] | None  # the values, if each could be a version

    @classmethod
    def of(cls, spellings: list[str]) -> "TextSurvey":
        texts = {spelling.strip() for spelling in spellings}
        values = texts - cells.MISSING_MARKS
        strays = {
            kind: set(islice(filterfalse(pattern.fullmatch, values), FEW_STRAYS + 1))
            for kind, pattern in _PATTERNS.items()
        }
        versions = values if all(re.fullmatch(VERSION, value) for value in values) else None
        return cls(strays, len(values) < len(texts), bool(values), "." in "".join(values), versions)

    def __or__(self, other: "TextSurvey") -> "TextSurvey":
        strays = {
            kind: set(islice(own | other.strays[kind], FEW_STRAYS + 1))
            for kind, own in self.strays.items()
        }
        marks, values = self.has_marks or other.has_marks, self.has_values or other.has_values
        ours, theirs = self.versions, other.versions
        versions = None if ours is None or theirs is None else ours | theirs
        return TextSurvey(strays, marks, values, self.has_points or other.has_points, versions)

    @property
    def kind(self) -> Kind:
        """Digits alone may well be codes. With a fraction or a mark such as "?", they are not."""
        if twin_versions(self.versions or ()):
            return "category"
        if self.has_values and not self.strays["number"] and (self.has_points or self.has_marks):
            return "number"
        return "time" if self.has_values and not self.strays["time"] else "category"


@dataclass
class ColumnSurvey:
    kinds: frozenset[Kind] = frozenset()
    n_known: int = 0
    low: float = np.inf
    high: float = -np.inf
    itemsize: int = 1
    n_booleans: int = 0
    # Each spelling's weight, or None once there are too many.
    levels: Counter[str] | None = field(default_factory=Counter)
    text: TextSurvey | None = None  # None for a column that is declared to hold categories
    # For numbers with a name such as "id": how often each of the smallest hashes occurs.
    hashes: Counter[int] | None = None

    def absorb(self, other: "ColumnSurvey") -> None:
        self.kinds |= other.kinds
        self.n_known += other.n_known
        self.n_booleans += other.n_booleans
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        self.itemsize = max(self.itemsize, other.itemsize)
        if self.levels is not None and other.levels:
            self.levels.update(other.levels)
        if other.levels is None or len(self.levels or ()) > MAX_LEVELS:
            self.levels = None
        if other.text:
            self.text = self.text | other.text if self.text else other.text
        if other.hashes:
            both = other.hashes + (self.hashes or Counter())
            self.hashes = Counter(dict(sorted(both.items())[:SAMPLED_IDS]))

    @property
    def counts_rows(self) -> bool:
        """Whether it holds whole numbers that differ in every row, under a name such as "id"."""
        if not self.hashes or self.n_known < cells.FEW_ROWS:
            return False
        return max(self.hashes.values()) == 1 and self.low % 1 == self.high % 1 == 0


def survey_numbers(values: np.ndarray | SparseRows, kind: Kind) -> list[ColumnSurvey]:
    """Of each column of a matrix that has rows."""
    if isinstance(values, SparseRows):
        lows, highs, n_missing = values.ranges()
    else:
        lows, highs, missing = np.fmin.reduce(values), np.fmax.reduce(values), np.isnan(values)
        n_missing = missing.sum(axis=0) if missing.any() else np.zeros(len(lows), int)
    kinds, n_known = frozenset([kind]), (len(values) - n_missing).tolist()
    return [
        ColumnSurvey(kinds, count, low, high, values.itemsize) if count else ColumnSurvey()
        for count, low, high in zip(n_known, map(float, lows), map(float, highs), strict=True)
    ]


def sample_ids(name: str, numbers: np.ndarray) -> Counter[int] | None:
    if not _ID_NAME.fullmatch(name):
        return None
    hashes = pd.util.hash_array(numbers[~np.isnan(numbers)].astype(np.float64))
    distinct, counts = (each[:SAMPLED_IDS] for each in np.unique(hashes, return_counts=True))
    return Counter(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))


def survey_levels(
    values: pd.Series, weight: Floats | None, is_declared: bool, revision: int
) -> ColumnSurvey:
    codes, spellings = cells.as_levels(values, revision)
    survey = ColumnSurvey(frozenset(["category"]), int((codes >= 0).sum()), itemsize=4, levels=None)
    if revision >= 2 and not is_declared:
        survey.text = TextSurvey.of(spellings)
    if len(spellings) <= MAX_LEVELS:
        survey.levels = Counter()
        for shift, totals in _exact_totals(codes + 1, weight, len(spellings) + 1, revision):
            for level, total in zip(spellings, totals[1:].tolist(), strict=True):
                survey.levels[level] += int(total) << shift
    return survey


def _exact_totals(
    codes: Integers, weight: Floats | None, n_codes: int, revision: int
) -> list[tuple[int, np.ndarray]]:
    """The codes' weights as whole numbers, so that they add up to the same in any order.

    Weights of like size are summed together, and each group's sums count `2 ** shift` times.
    """
    if weight is None or revision < 2:
        units = None if weight is None else np.clip(np.round(weight * 1024), 1, 2**30)
        return [(0, np.bincount(codes, units, n_codes))]
    sizes = np.frexp(weight)[1] // 8 * 8
    units = np.round(np.ldexp(weight, 20 - sizes))
    smallest = -1080  # of any double
    return [
        (size - smallest, np.bincount(codes, units * (sizes == size), n_codes))
        for size in np.unique(sizes).tolist()
    ]


def as_column(
    name: str, survey: ColumnSurvey, n_rows: int, is_declared: bool, revision: int
) -> Column | None:
    """None if the column can have no influence, or should have none."""
    if not survey.kinds:
        return None
    (kind,) = survey.kinds
    complete = survey.n_known == n_rows
    if kind != "category":
        column = Column(name, kind, is_boolean=survey.n_booleans == survey.n_known)
        return None if complete and survey.low == survey.high else column
    if survey.text:
        _refuse_strays(name, survey, survey.text)
    if survey.levels is None:
        warn(f"Column {name!r} is left out: it has more than {MAX_LEVELS:,} different values.")
        return None
    levels = merge_spellings(survey.levels) if revision >= 2 else survey.levels
    if not is_declared and _is_nearly_unique(len(levels), survey.n_known):
        warn_of_identifier(name)
        return None
    if complete and len(levels) == 1:
        return None
    return Column(name, kind, tuple(heaviest_first(levels)))


def warn_of_identifier(name: str) -> None:
    warn(f"Column {name!r} is left out: nearly every row has its own value, like an identifier.")


def _is_nearly_unique(n_levels: int, n_known: int) -> bool:
    return n_known >= cells.FEW_ROWS and n_levels > 0.9 * n_known


def _refuse_strays(name: str, survey: ColumnSurvey, text: TextSurvey) -> None:
    """Quantities with a few unknown words among them would be lost as categories."""
    n_levels = MAX_LEVELS if survey.levels is None else len(survey.levels)
    are_many = survey.levels is None or _is_nearly_unique(n_levels, survey.n_known)
    for kind, strays in text.strays.items():
        if len(strays) > FEW_STRAYS or n_levels <= MANY_LEVELS or all(map(str.isdecimal, strays)):
            continue
        if kind == "time" or are_many or (text.has_points and "." not in "".join(strays)):
            raise ValueError(
                f"Column {name!r} holds {kind}s as text, but also {listing(sorted(strays))}. "
                f"Correct that or make it missing, or pass kinds={{{name!r}: 'category'}}."
            )
