"""Deciding a table's schema from one look at each part.

What a part reports merges exactly, so the schema does not depend on how the rows were partitioned.
A part sends at most `MAX_LEVELS` levels per column, and no rows.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from dclassify.data import cells, columns, labels
from dclassify.data.columns import ColumnSurvey
from dclassify.data.copies import copies_of_target
from dclassify.data.declarations import Declarations
from dclassify.data.inputs import column_names, is_lazy
from dclassify.data.parts import TIME, Part, column_at, require_finite
from dclassify.data.schema import CALENDAR_PARTS, Column, Kind, Schema, Task
from dclassify.data.source import Source
from dclassify.data.types import Floats
from dclassify.engine import warn

FEW_TO_COPY = 10  # in fewer rows than this, a column may equal the target by chance


@dataclass
class PartSurvey:
    n_rows: int  # the usable ones
    n_unlabelled: int
    n_offered: int
    digest: int | None
    labels: labels.LabelSurvey
    columns: dict[str, ColumnSurvey] = field(default_factory=dict)
    copies: set[tuple[str, int]] = field(default_factory=set)  # a feature, and the target it equals


@dataclass(frozen=True)
class Surveyor:
    """Looks at each part where it lies, and then makes the schema from what the parts report.

    A `known` schema is kept, except that labels it lacks are added after its classes.
    """

    task: Task | None
    known: Schema | None
    revision: int
    inputs: tuple[str, ...]
    named: bool
    named_as_target: Collection[str]
    is_lazy: bool
    declared: Declarations
    found: Mapping[str, Kind] = field(default_factory=dict)  # by an earlier look

    @classmethod
    def of(
        cls, source: Source, task: Task | None, declared: Declarations, revision: int
    ) -> "Surveyor":
        shape = (source.inputs, source.roles.named, source.target_names, is_lazy(source.table))
        return cls(task, source.roles.known, revision, *shape, declared)

    def look(self, whole: Part) -> PartSurvey:
        part = whole.usable()
        if TIME in part.sides and cells.kind_of(part.sides[TIME]) == "category":
            raise ValueError(
                "The folds' time column must hold dates or numbers, not text. "
                "Convert it with pandas.to_datetime."
            )
        survey = PartSurvey(
            n_rows=len(part.features),
            n_unlabelled=0 if whole.target is None else int(whole.target.isna().any(axis=1).sum()),
            n_offered=len(whole.features),
            digest=whole.digest() if self.is_lazy else None,
            labels=labels.LabelSurvey.of(whole.target, part.target, self.task),
        )
        if self.known is None and survey.n_rows:
            found = tuple(column_names(part.features)) if self.named else part.features.shape[1]
            if found != (self.inputs if self.named else len(self.inputs)):
                raise ValueError("The table's partitions do not all have the same columns.")
            survey.columns = self._survey_columns(part)
            survey.copies = {(self.inputs[at], of) for at, of in copies_of_target(part)}
        return survey

    def missing_labels(self, parts: list[PartSurvey]) -> set[str]:
        """The text in the target that stands for no label."""
        declared = {*self.declared.kinds, *self.declared.categories} & {*parts[0].labels.names}
        if self.revision < 2 or (declared and self.task == "classification"):
            return set()
        return labels.find_missing_labels([part.labels for part in parts], self.known)

    def corrected(self, parts: list[PartSurvey]) -> "Surveyor | None":
        """A surveyor for another look, if some columns turn out to be of another kind."""
        found: dict[str, Kind] = {}
        for name, survey in _merge(parts).items():
            if len(survey.kinds) > 1:
                found[name] = "category"
            elif survey.text and survey.text.kind != "category":
                found[name] = survey.text.kind
        return replace(self, found={**self.found, **found}) if found else None

    def schema(self, parts: list[PartSurvey]) -> tuple[Schema, int]:
        """The schema, and the bytes of a row's features."""
        n_labelled = _check_rows(parts)
        target = labels.find_target([part.labels for part in parts], self.known, n_labelled)
        if self.known is not None:
            return replace(self.known, target=target), 8 * self.known.n_columns
        surveys, n_rows = _merge(parts), sum(part.n_rows for part in parts)
        made = (
            columns.as_column(
                name, surveys[name], n_rows, name in self.declared.kinds, self.revision
            )
            for name in self.inputs
        )
        used = self._without_leaks(list(filter(None, made)), surveys, parts)
        inputs = set(self.inputs)
        used += [
            Column(name, "number")
            for time in used
            if time.kind == "time"
            for name in (f"{time.name} ({part})" for part in CALENDAR_PARTS)
            if name not in inputs and surveys[name].low < surveys[name].high
        ]
        # With nothing to learn from, one column stays so that a model can still give base rates.
        offered = (name for name in self.inputs if name not in self.declared.ignored)
        used = used or [Column(next(offered), "category", ("",))]
        schema = Schema(tuple(used), self.inputs, self.named, target, self.revision)
        return schema, sum(surveys[column.name].itemsize for column in used)

    def _survey_columns(self, part: Part) -> dict[str, ColumnSurvey]:
        surveys, kinds = {}, {**self.found, **self.declared.kinds}
        if not isinstance(part.features, pd.DataFrame):  # all at once, which is much faster
            each = columns.survey_numbers(part.features, "number")
            surveys = dict(zip(self.inputs, each, strict=True))
        weight = part.weight()
        for position, name in enumerate(self.inputs):
            if name in self.declared.ignored:
                surveys.pop(name, None)
                continue
            if name in kinds or name not in surveys:
                values = column_at(part.features, position, name)
                surveys |= self._survey_column(values, kinds.get(name), weight)
            if surveys[name].low == -np.inf or surveys[name].high == np.inf:
                numbers = cells.as_numbers(column_at(part.features, position, name))
                require_finite(numbers[:, None], [name], part.row_names)
        return surveys

    def _survey_column(
        self, values: pd.Series, kind: Kind | None, weight: Floats | None
    ) -> dict[str, ColumnSurvey]:
        """The survey of one column and, for a time, those of its calendar parts."""
        surveys = {}
        name, own_kind = str(values.name), cells.kind_of(values)
        if own_kind is None:
            surveys[name] = ColumnSurvey()
        elif (kind := kind or own_kind) == "category":
            is_declared = name in self.declared.kinds or name in self.declared.categories
            is_declared |= isinstance(values.dtype, pd.CategoricalDtype)
            surveys[name] = columns.survey_levels(values, weight, is_declared, self.revision)
        else:
            numbers = cells.as_seconds(values) if kind == "time" else cells.as_numbers(values)
            (surveys[name],) = columns.survey_numbers(numbers[:, None], kind)
            if kind == "number":
                surveys[name].hashes = columns.sample_ids(name, numbers)
            if pd.api.types.infer_dtype(values) == "boolean":
                surveys[name].n_booleans = surveys[name].n_known
            for part in CALENDAR_PARTS if kind == "time" and self.revision >= 2 else ():
                if f"{name} ({part})" not in self.inputs:
                    derived = cells.calendar_part(numbers, part)[:, None]
                    (surveys[f"{name} ({part})"],) = columns.survey_numbers(derived, "number")
        return surveys

    def _without_leaks(
        self, used: list[Column], surveys: dict[str, ColumnSurvey], parts: list[PartSurvey]
    ) -> list[Column]:
        """Without the target and row numbers, unless there is nothing else to learn from."""
        if self.revision < 2:
            return used
        targets = set(self.named_as_target)
        if sum(part.n_rows for part in parts) >= FEW_TO_COPY:
            copies = set.intersection(*(part.copies for part in parts if part.n_rows))
            targets |= {name for name, _ in copies}
        leaks = [
            column.name
            for column in used
            if column.name not in self.declared.kinds
            and (column.name in targets or surveys[column.name].counts_rows)
        ]
        if len(leaks) == len(used):
            return used
        for name in leaks:
            if name in targets:
                warn(
                    f"Column {name!r} is left out: it has the target's name or values. "
                    "To keep it, declare it in fit's kinds."
                )
            else:
                columns.warn_of_identifier(name)
        return [column for column in used if column.name not in leaks]


def _merge(parts: list[PartSurvey]) -> dict[str, ColumnSurvey]:
    merged: dict[str, ColumnSurvey] = defaultdict(ColumnSurvey)
    for part in parts:
        for name, column in part.columns.items():
            merged[name].absorb(column)
    return merged


def _check_rows(parts: list[PartSurvey]) -> int:
    """The number of rows that have a label."""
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
    return n_offered - n_unlabelled
