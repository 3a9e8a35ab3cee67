"""Rules as arrays, ranked, and the two ways in which matching rules decide a row."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dclassify.data.schema import Schema
from dclassify.data.types import Codes, Floats, Integers
from dclassify.discrete.wording import interval_text
from dclassify.records import stored_as
from dclassify.rules.bitsets import (
    NO_CONDITION,
    NO_RULE,
    first_matches,
    in_words,
    mark_rows,
    mean_matches,
)

COUNTS = ("rule_count", "premise_count", "conclusion_count", "total_count")
MEASURES = ("confidence", "support", "lift", "conviction", *COUNTS)
EVERY_ROW = -1


@stored_as("rules.Conditions")
@dataclass(frozen=True, eq=False)
class Conditions:
    """Tests `low < value <= high`, in the order of their columns. Level c is (c - 1, c]."""

    columns: Integers
    lows: Floats
    highs: Floats

    def __len__(self) -> int:
        return len(self.columns)

    def take(self, which: np.ndarray) -> "Conditions":
        return Conditions(self.columns[which], self.lows[which], self.highs[which])

    def mark(self, values: Floats, rows: Integers) -> Integers:
        """The bits of `rows`, which are given as words x 64."""
        return mark_rows(values, rows, *map(np.array, (self.columns, self.lows, self.highs)))

    def text(self, condition: int, schema: Schema) -> str:
        column = schema.columns[self.columns[condition]]
        low, high = float(self.lows[condition]), float(self.highs[condition])
        if column.kind != "category":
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
        premises = self.premises[rules]
        used = np.unique(premises[premises != NO_CONDITION])
        renumbered = np.full(len(self.conditions) + 1, NO_CONDITION, np.int32)
        renumbered[used] = np.arange(len(used))
        rest = (self.conclusions[rules], self.measures[rules], self.numbers[rules])
        return type(self)(self.conditions.take(used), renumbered[premises], *rest)

    def ranked(self) -> Self:
        """By higher confidence, then higher support, then fewer conditions, then lower number."""
        lengths = (self.premises != NO_CONDITION).sum(axis=1)
        return self.take(np.lexsort((self.numbers, lengths, -self.supports, -self.confidences)))

    def premise_text(self, rule: int, schema: Schema) -> str:
        conditions = (each for each in self.premises[rule] if each != NO_CONDITION)
        return " and ".join(self.conditions.text(each, schema) for each in conditions)

    def first_matches(self, values: Floats) -> Integers:
        """The best-ranked rule that each row meets, or `NO_RULE`."""
        bits = self._mark(values)
        wanted = np.full(len(bits), EVERY_ROW, np.int64)
        return first_matches(bits, np.array(self.premises), wanted)[: len(values)]

    def class_means(self, values: Floats, n_classes: int) -> tuple[Integers, Floats]:
        """The best-ranked matching rule of the winning class, and every class's mean confidence."""
        bits, n_rows = self._mark(values), len(values)
        wanted = np.full(len(bits), EVERY_ROW, np.int64)
        means, firsts = np.zeros((n_rows, n_classes)), np.full((n_rows, n_classes), NO_RULE)
        for k in np.unique(self.conclusions):
            own = np.flatnonzero(self.conclusions == k)
            premises, supports = self.premises[own], np.nan_to_num(self.supports[own], nan=1.0)
            means[:, k] = mean_matches(bits, premises, self.confidences[own], supports)[:n_rows]
            firsts[:, k] = np.append(own, NO_RULE)[first_matches(bits, premises, wanted)[:n_rows]]
        winners = np.where(firsts == NO_RULE, -1.0, means).argmax(axis=1)
        return firsts[np.arange(n_rows), winners], means

    def _mark(self, values: Floats) -> Integers:
        return self.conditions.mark(values, in_words(np.arange(len(values))))


def measures_of(rule: Floats, premise: Floats, conclusion: Floats, total: float) -> Floats:
    """The `MEASURES` of rules with these counts. A premise that no row meets has confidence 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        confidence = np.where(premise > 0, rule / premise, 0.0)
        share = conclusion / total
        conviction = np.where(confidence < 1, (1 - share) / (1 - confidence), np.inf)
        rates = [confidence, rule / total, confidence / share, conviction]
    return np.column_stack([*rates, rule, premise, conclusion, np.full(len(rule), total)])
