"""Rules as arrays, ranked, and the two ways in which matching rules decide a row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dclassify.base.state import require, require_array, require_indices
from dclassify.data.schema import Schema
from dclassify.data.types import Codes, Floats, Integers, Mask
from dclassify.discrete.coding import Coding
from dclassify.discrete.wording import interval_text
from dclassify.records import stored_as
from dclassify.rules.bitsets import (
    GAP,
    NO_CONDITION,
    NO_RULE,
    first_matches,
    in_words,
    mark_rows,
    mean_matches,
)

COUNTS = ("rule_count", "premise_count", "conclusion_count", "total_count")
MEASURES = ("confidence", "support", "lift", "conviction", *COUNTS)
MAX_RULE_NUMBER = 10**15

Condition = tuple[int, float, float]  # column, low, high


@stored_as("rules.Conditions")
@dataclass(frozen=True, eq=False)
class Conditions:
    """Tests `low < value <= high`, in the order of their columns. Level c is (c - 1, c].

    (-inf, inf] tests that the value is known, and (`GAP`, `GAP`] that it is missing.
    """

    columns: Integers
    lows: Floats
    highs: Floats

    def __len__(self) -> int:
        return len(self.columns)

    def take(self, which: np.ndarray) -> "Conditions":
        return Conditions(self.columns[which], self.lows[which], self.highs[which])

    def listed(self) -> list[Condition]:
        return list(
            zip(self.columns.tolist(), self.lows.tolist(), self.highs.tolist(), strict=True)
        )

    def adjoining(self, is_category: Mask) -> Mask:
        """Whether each condition is an interval that the next one continues."""
        continues = (self.highs[:-1] == self.lows[1:]) & (self.highs[:-1] < np.inf)
        return np.append(continues & ~is_category[self.columns[:-1]], False)

    def mark(self, values: Floats, rows: Integers) -> Integers:
        """The bits of `rows`, which are given as words x 64."""
        return mark_rows(values, rows, *map(np.array, (self.columns, self.lows, self.highs)))

    def text(self, condition: int, schema: Schema) -> str:
        column = schema.columns[self.columns[condition]]
        low, high = float(self.lows[condition]), float(self.highs[condition])
        if low == GAP:
            return f"{column.name} is missing"
        if column.kind != "category" or high == np.inf:
            return f"{column.name} {interval_text(low, high, column)}"
        return f"{column.name} = {column.levels[int(high)]}"


@stored_as("rules.RuleSet")
@dataclass(frozen=True, eq=False)
class RuleSet:
    """A row of `premises` is condition numbers, filled up with `NO_CONDITION`. `measures` has a
    column for each of `MEASURES`, and `numbers` are the rules' names in the rule table."""

    conditions: Conditions
    premises: Codes
    conclusions: Codes
    measures: Floats
    numbers: Integers

    @classmethod
    def unmeasured(
        cls, premises: Sequence[Sequence[Condition]], conclusions: Sequence[int]
    ) -> Self:
        """Rules with NaN for every measure."""
        blank = np.full((len(premises), len(MEASURES)), np.nan)
        numbers = np.arange(len(premises))
        return cls(*number_conditions(premises), np.array(conclusions, np.int32), blank, numbers)

    def __len__(self) -> int:
        return len(self.premises)

    @property
    def confidences(self) -> Floats:
        return self.measures[:, 0]

    @property
    def supports(self) -> Floats:
        return self.measures[:, 1]

    def take(self, rules: np.ndarray) -> Self:
        """Some of the rules, with only the conditions that they use."""
        premises = self.premises[rules][:, : self.lengths[rules].max(initial=1)]
        used = np.unique(premises[premises != NO_CONDITION])
        renumbered = np.full(len(self.conditions) + 1, NO_CONDITION, np.int32)
        renumbered[used] = np.arange(len(used))
        rest = (self.conclusions[rules], self.measures[rules], self.numbers[rules])
        return type(self)(self.conditions.take(used), renumbered[premises], *rest)

    def joined(self, other: Self) -> Self:
        """These rules and then the others, numbered afresh."""
        premises = number_conditions(self._listed() + other._listed())
        conclusions = np.concatenate([self.conclusions, other.conclusions])
        measures = np.concatenate([self.measures, other.measures])
        return type(self)(*premises, conclusions, measures, np.arange(len(measures)))

    def ranked(self) -> Self:
        """By higher confidence, then higher support, then fewer conditions, then lower number."""
        lengths = self.lengths
        return self.take(np.lexsort((self.numbers, lengths, -self.supports, -self.confidences)))

    @property
    def lengths(self) -> Integers:
        """Each rule's number of conditions."""
        return np.count_nonzero(self.premises != NO_CONDITION, axis=1)

    def premise_text(self, rule: int, schema: Schema) -> str:
        conditions = (each for each in self.premises[rule] if each != NO_CONDITION)
        return " and ".join(self.conditions.text(each, schema) for each in conditions)

    def first_matches(self, values: Floats) -> Integers:
        """The best-ranked rule that each row meets, or `NO_RULE`."""
        return first_matches(self._mark(values), np.array(self.premises))[: len(values)]

    def class_matches(self, values: Floats, n_classes: int) -> Integers:
        """Rows by classes: the class's best-ranked rule that the row meets, or `NO_RULE`."""
        bits, matches = self._mark(values), np.full((len(values), n_classes), NO_RULE)
        for k in np.unique(self.conclusions):
            own = np.flatnonzero(self.conclusions == k)
            firsts = first_matches(bits, self.premises[own])[: len(values)]
            matches[:, k] = np.append(own, NO_RULE)[firsts]
        return matches

    def class_means(self, values: Floats, n_classes: int) -> Floats:
        """Rows by classes: the mean confidence of the class's rules that the row meets, or 0."""
        bits, means = self._mark(values), np.zeros((len(values), n_classes))
        for k in np.unique(self.conclusions):
            own = self.conclusions == k
            measures = (self.confidences[own], np.nan_to_num(self.supports[own], nan=1.0))
            means[:, k] = mean_matches(bits, self.premises[own], *measures)[: len(values)]
        return means

    def check(self, schema: Schema) -> None:
        """Refuse loaded rules that do not fit their schema."""
        conditions, n_rules = self.conditions, len(self)
        require_indices("the conditions' columns", conditions.columns, [None], schema.n_columns)
        for bounds in (conditions.lows, conditions.highs):
            require_array("the conditions' bounds", bounds, np.float64, [len(conditions)])
        is_level = schema.is_category[conditions.columns] & (conditions.highs != np.inf)
        levels, n_levels = conditions.highs[is_level], schema.n_levels[conditions.columns[is_level]]
        require(((levels >= 0) & (levels < n_levels)).all(), "a condition's level")
        require_indices("the premises", self.premises, [None, None], len(conditions), NO_CONDITION)
        require(self.premises.shape[1] and (self.premises[:, 0] >= 0).all(), "an empty premise")
        require_indices("the conclusions", self.conclusions, [n_rules], schema.n_classes)
        require_array("the rules' measures", self.measures, np.float64, [n_rules, len(MEASURES)])
        require_indices("the rules' numbers", self.numbers, [n_rules], MAX_RULE_NUMBER)

    def _listed(self) -> list[list[Condition]]:
        conditions = self.conditions.listed()
        return [[conditions[at] for at in row if at != NO_CONDITION] for row in self.premises]

    def _mark(self, values: Floats) -> Integers:
        return self.conditions.mark(values, in_words(np.arange(len(values))))


def number_conditions(premises: Sequence[Sequence[Condition]]) -> tuple[Conditions, Codes]:
    """The distinct conditions, and the premises as rows of their numbers."""
    distinct = sorted({condition for premise in premises for condition in premise})
    places = {condition: place for place, condition in enumerate(distinct)}
    numbered = np.full((len(premises), max(map(len, premises), default=1)), NO_CONDITION, np.int32)
    for row, premise in zip(numbered, premises, strict=True):
        row[: len(premise)] = [places[condition] for condition in premise]
    columns, lows, highs = np.array(distinct, np.float64).reshape(-1, 3).T.copy()
    return Conditions(columns.astype(np.int64), lows, highs), numbered


def conditions_of(coding: Coding) -> tuple[Conditions, Integers]:
    """A condition for each value of each column, and its slot in the margins.

    A numeric column with only one value has none.
    """
    found, slot_starts = [np.empty((4, 0))], coding.slot_starts
    for column, is_category in enumerate(coding.is_category):
        entries = coding.of_column(column)
        if is_category:
            highs = np.flatnonzero(entries >= 0).astype(np.float64)
            lows, values = highs - 1, entries[entries >= 0]
        elif coding.sizes[column] > 1:
            lows, highs = np.r_[-np.inf, entries], np.r_[entries, np.inf]
            values = np.arange(len(lows), dtype=np.float64)
        else:
            continue
        slots = slot_starts[column] + 1 + values
        found.append(np.array([np.full(len(lows), column), lows, highs, slots]))
        if column in coding.gaps:
            found.append(np.array([[column], [GAP], [GAP], [slot_starts[column + 1] - 1]]))
    columns, lows, highs, slots = np.hstack(found)
    return Conditions(columns.astype(np.int64), lows, highs), slots.astype(np.int64)


def measures_of(
    rule: Floats, premise: Floats, conclusion: Floats, total: float, unit: float
) -> Floats:
    """The `MEASURES` of rules with these counts. A premise that no row meets has confidence 0.

    The counts are multiplied by `unit`, to be shown in the unit of the user's weights.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        confidence = np.where(premise > 0, rule / premise, 0.0)
        share = conclusion / total
        conviction = np.where(confidence < 1, (1 - share) / (1 - confidence), np.inf)
        rates = [confidence, rule / total, confidence / share, conviction]
    counts = np.array([rule, premise, conclusion, np.full(len(rule), total)]) * unit
    return np.column_stack([*rates, *counts])
