"""Deciding a table's schema from one look at each part.

What a part reports merges exactly, so the schema does not depend on how the rows were partitioned.
A part sends at most `MAX_LEVELS` levels per column, and no rows.
"""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import filterfalse, islice

import numpy as np
import pandas as pd

from dclassify.data import cells, labels
from dclassify.data.parts import Part, column_at, has_names, infinite_value, names_of
from dclassify.data.schema import MAX_LEVELS, REVISION, Column, Kind, Schema, Target, Task, listing
from dclassify.data.types import Floats
from dclassify.engine import Engine, warn

MANY_LEVELS = 10
FEW_STRAYS = 3  # words such as "?" and "n/a", which make pandas read a whole column as text

_NUMERAL = re.compile(r"\s*[+-]?(0|[1-9]\d*|(?=\.\d))(\.\d+)?([eE][+-]?\d+)?\s*")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:.*)?")


@dataclass
class ColumnSurvey:
    kinds: set[Kind] = field(default_factory=set)
    n_known: int = 0
    low: float = np.inf
    high: float = -np.inf
    levels: Counter[str] | None = field(default_factory=Counter)  # None once there are too many
    itemsize: int = 1
    declared: bool = False  # the caller gave it pandas' categorical dtype

    def absorb(self, other: "ColumnSurvey") -> None:
        self.kinds |= other.kinds
        self.declared |= other.declared
        self.n_known += other.n_known
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        self.itemsize = max(self.itemsize, other.itemsize)
        if self.levels is not None and other.levels is not None:
            self.levels.update(other.levels)
        if other.levels is None or len(self.levels or ()) > MAX_LEVELS:
            self.levels = None


@dataclass
class PartSurvey:
    n_rows: int  # the usable ones
    n_unlabelled: int
    n_offered: int
    names: list[str]
    named: bool
    target_names: tuple[str, ...]
    labels: np.ndarray
    columns: list[ColumnSurvey]


def survey_table(
    engine: Engine, task: Task | None, known: Schema | None
) -> tuple[Schema, list[int], int]:
    """The schema, the usable rows of each part, and the bytes of a row's features.

    A `known` schema is kept, except that labels it lacks are added after its classes.
    """
    look = partial(_survey_part, task=task, with_columns=known is None)
    parts = engine.survey(look)
    counts = [part.n_rows for part in parts]
    _check_rows(parts)
    target = _target(parts, task, known)
    if known is not None:
        return replace(known, target=target), counts, 8 * known.n_columns
    surveys = _merge(parts)
    if mixed := {position for position, each in enumerate(surveys) if len(each.kinds) > 1}:
        surveys = _merge(engine.survey(partial(look, as_text=mixed)))
    names = parts[0].names
    columns = [_column(*pair, sum(counts)) for pair in zip(names, surveys, strict=True)]
    row_bytes = sum(each.itemsize for each in surveys)
    # With nothing to learn from, one column stays so that a model can still give the base rates.
    used = tuple(filter(None, columns)) or (Column(names[0], "category", ("",)),)
    return Schema(used, tuple(names), parts[0].named, target, REVISION), counts, row_bytes


def _survey_part(
    whole: Part, task: Task | None, with_columns: bool, as_text: Collection[int] = ()
) -> PartSurvey:
    part = whole.usable()
    found, n_unlabelled = np.empty(0), 0
    target_names: tuple[str, ...] = ()
    if whole.target is not None:
        n_unlabelled = int(whole.target.isna().any(axis=1).sum())
        target_names = tuple(map(str, whole.target.columns))
        if task == "classification":
            found = labels.distinct_labels(whole.target)
    names = names_of(part.features)
    columns: list[ColumnSurvey] = []
    if with_columns and isinstance(part.features, np.ndarray):
        columns = _survey_numbers(part.features, names, "number")
    elif with_columns:
        weight = part.weight()
        columns = [
            _survey_column(column_at(part.features, position, name), weight, position in as_text)
            for position, name in enumerate(names)
        ]
    counts = (len(part.features), n_unlabelled, len(whole.features))
    return PartSurvey(*counts, names, has_names(part.features), target_names, found, columns)


def _survey_column(values: pd.Series, weight: Floats | None, as_text: bool) -> ColumnSurvey:
    kind = cells.kind_of(values)
    if kind is None:
        return ColumnSurvey()
    if kind != "category" and not as_text:
        numbers = cells.encode(values, Column(str(values.name), kind))
        return _survey_numbers(numbers[:, None], [str(values.name)], kind)[0]
    codes, spellings = cells.as_levels(values)
    survey = ColumnSurvey({"category"}, int((codes >= 0).sum()), levels=None, itemsize=4)
    survey.declared = isinstance(values.dtype, pd.CategoricalDtype)
    if len(spellings) <= MAX_LEVELS:
        # Weights count in whole 1/1024ths, so that the sums are exact in any order.
        units = None if weight is None else np.clip(np.round(weight * 1024), 1, 2**30)
        totals = np.bincount(codes + 1, units, len(spellings) + 1)[1:]
        survey.levels = Counter()
        for level, total in zip(spellings, totals.tolist(), strict=True):
            survey.levels[level] += int(total)
    return survey


def _survey_numbers(values: np.ndarray, names: list[str], kind: Kind) -> list[ColumnSurvey]:
    if not len(values):
        return [ColumnSurvey() for _ in names]
    lows, highs = np.fmin.reduce(values), np.fmax.reduce(values)
    missing = np.isnan(values)
    n_known = len(values) - (missing.sum(axis=0) if missing.any() else np.zeros(len(names), int))
    surveys = []
    for name, count, low, high in zip(names, n_known, lows, highs, strict=True):
        if np.isinf(low) or np.isinf(high):
            raise infinite_value(name)
        known = ColumnSurvey({kind}, int(count), float(low), float(high), itemsize=values.itemsize)
        surveys.append(known if count else ColumnSurvey())
    return surveys


def _merge(parts: list[PartSurvey]) -> list[ColumnSurvey]:
    merged = [ColumnSurvey() for _ in parts[0].names]
    for part in parts:
        if part.names != parts[0].names:
            raise ValueError("The table's partitions do not all have the same columns.")
        for total, column in zip(merged, part.columns, strict=True):
            total.absorb(column)
    return merged


def _column(name: str, survey: ColumnSurvey, n_rows: int) -> Column | None:
    """None if the column can have no influence, or should have none."""
    if not survey.kinds:
        return None
    (kind,) = survey.kinds
    complete = survey.n_known == n_rows
    if kind != "category":
        return None if complete and survey.low == survey.high else Column(name, kind)
    levels = survey.levels
    if levels is None:
        warn(f"Column {name!r} is left out: it has more than {MAX_LEVELS:,} different values.")
        return None
    if not survey.declared:
        _warn_of_values_as_text(name, levels)
    if survey.n_known >= cells.FEW_ROWS and len(levels) > 0.9 * survey.n_known:
        warn(
            f"Column {name!r} is left out: nearly every row has its own value, like an identifier."
        )
        return None
    if complete and len(levels) == 1:
        return None
    return Column(name, kind, tuple(sorted(levels, key=lambda level: (-levels[level], level))))


def _warn_of_values_as_text(name: str, levels: Collection[str]) -> None:
    """Digits alone may well be codes. Fractions, dates, or digits with a stray word rarely are."""
    if len(levels) <= MANY_LEVELS:
        return
    for kind, pattern, remedy in (
        ("numbers", _NUMERAL, "to_numeric"),
        ("dates", _ISO_DATE, "to_datetime"),
    ):
        strays = sorted(islice(filterfalse(pattern.fullmatch, levels), FEW_STRAYS + 1))
        may_be_codes = all(map(str.isdecimal, strays or levels))
        if len(strays) <= FEW_STRAYS and not may_be_codes:
            besides = f" (and {listing(strays)})" if strays else ""
            warn(
                f"Column {name!r} holds {kind} as text{besides}, so it counts as categories. If "
                f"they are quantities, convert it with pandas.{remedy}(..., errors='coerce')."
            )


def _check_rows(parts: list[PartSurvey]) -> None:
    n_offered = sum(part.n_offered for part in parts)
    n_unlabelled = sum(part.n_unlabelled for part in parts)
    if n_offered == 0:
        raise ValueError("The table has no rows.")
    if n_unlabelled == n_offered:
        raise ValueError("The table has no rows with a label: the target is missing or NaN in all.")
    if not any(part.n_rows for part in parts):
        raise ValueError("No rows are left: the weight of every labelled row is zero.")
    if n_unlabelled:
        warn(f"Left out {n_unlabelled:,} of {n_offered:,} rows because they have no label.")


def _target(parts: list[PartSurvey], task: Task | None, known: Schema | None) -> Target | None:
    names = parts[0].target_names
    if not names:
        return None
    if task != "classification":
        return Target(names)
    classes = labels.find_classes((part.labels for part in parts), names[0])
    if known is None or not known.n_classes:
        n_labelled = sum(part.n_offered - part.n_unlabelled for part in parts)
        labels.check_classes(classes, names[0], n_labelled)
        return Target(names, classes)
    unseen = classes[labels.class_codes(classes, known.classes) < 0]
    if unseen.size == classes.size:
        warn(
            f"No label of {names[0]!r} ({listing(classes.tolist(), 3)}) is one of the model's "
            f"classes ({listing(known.classes.tolist(), 3)}). Spell them as in training."
        )
    if unseen.size and unseen.dtype.kind != known.classes.dtype.kind:
        unseen = unseen.astype(object)
    return Target(names, np.concatenate([known.classes, unseen]) if unseen.size else known.classes)
