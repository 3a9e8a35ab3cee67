"""Mining class association rules level by level (Apriori; Liu, Hsu and Ma, 1998).

There is one pass for each length of premise. It sends the candidates out and an exact count per
candidate and class back. The number of candidates is known before they are made, so
`max_candidates` bounds memory and stops a search that would explode before it starts to.
"""

from dataclasses import dataclass, replace

import numpy as np

from dclassify.data.types import Codes, Floats, Integers, Mask
from dclassify.discrete.coding import Coding, count_margins
from dclassify.discrete.tally import Tally
from dclassify.engine import Job
from dclassify.rules.bitsets import NO_CONDITION
from dclassify.rules.counting import count_decisions, count_premises
from dclassify.rules.covering import Covering
from dclassify.rules.lattice import Level, candidates, first_level, partners
from dclassify.rules.ruleset import Conditions, RuleSet, conditions_of, measures_of

AUTOMATIC_CLASS_SHARE = 0.01
AUTOMATIC_ROWS = 4
AUTOMATIC_LENGTH = 4
AUTOMATIC_GROWN_LENGTH = 8
PRUNING_PASSES = 10


@dataclass(frozen=True)
class Limits:
    """The parameters of `RuleClassifier` that say which rules are wanted."""

    min_support: float | str
    min_confidence: float
    max_length: int | str | None
    max_candidates: int
    prune: bool

    @property
    def grown_length(self) -> int:
        """The most conditions of a rule that covering grows, or 0 if it is to grow none."""
        if not self.prune or self.min_support != "auto":
            return 0
        if self.max_length is None or isinstance(self.max_length, str):
            return AUTOMATIC_GROWN_LENGTH
        return int(self.max_length)

    def supports(self, tally: Tally) -> Floats:
        """The least support of a rule for each class."""
        totals = tally.totals
        if not isinstance(self.min_support, str):
            return np.full(len(totals.class_weights), self.min_support)
        few_rows = AUTOMATIC_ROWS * tally.weight_per_row * (1 - 1e-9)  # four rows, however rounded
        floors = np.minimum(few_rows, totals.class_weights / 2)
        return np.maximum(AUTOMATIC_CLASS_SHARE * totals.class_weights, floors) / totals.weight

    def allow(self, length: int, n_candidates: int) -> bool:
        """Whether to count the candidates of that length. Refuses too many that were asked for."""
        if isinstance(self.max_length, str):
            return length <= AUTOMATIC_LENGTH and 0 < n_candidates <= self.max_candidates
        if not n_candidates or (self.max_length is not None and length > self.max_length):
            return False
        if n_candidates > self.max_candidates:
            raise ValueError(
                f"Mining stopped: there are {n_candidates:,} candidate rules of {length} "
                f"conditions, and max_candidates is {self.max_candidates:,}. Set "
                f"max_length={length - 1}, or raise min_support (now {self.min_support})"
                f"{'' if self.prune else ', or set prune=True'}; or raise max_candidates."
            )
        return True


def mine(tally: Tally, coding: Coding, limits: Limits) -> Job[RuleSet]:
    margins = yield from count_margins(tally, coding)
    conditions, slots = conditions_of(coding)
    totals = margins[: coding.slot_starts[1]].sum(axis=0) if len(slots) else margins.sum(axis=0)
    supports = limits.supports(tally)
    search = _Search(limits, supports, totals)
    frequent = np.flatnonzero(search.supported(margins[slots]).any(axis=1))
    conditions = conditions.take(frequent)
    level = search.sift(first_level(len(frequent), len(totals)), margins[slots[frequent]])
    while len(level) and limits.allow(level.premises.shape[1] + 1, _n_joins(level, conditions)):
        level = candidates(level, conditions.columns)
        if len(level):
            counts = yield from count_premises(tally, conditions, level.premises)
            level = search.sift(level, counts)
    rules = search.rules(conditions, tally).ranked()
    if limits.prune:
        rules = yield from _pruned(tally, rules, limits.min_confidence)
    # A job that began under the first revision ends as it would have, without grown rules.
    if limits.grown_length and len(slots) and tally.rows.schema.revision > 1:
        wanted = (supports * totals.sum(), limits.min_confidence, limits.grown_length)
        extended = yield from Covering(tally, coding, margins, *wanted).extend(rules)
        if len(extended) > len(rules):
            rules = yield from _pruned(tally, extended, limits.min_confidence)
    return replace(rules, numbers=np.arange(1, len(rules) + 1))


def _pruned(tally: Tally, rules: RuleSet, min_confidence: float) -> Job[RuleSet]:
    """The rules that do well on the training rows that better-ranked rules leave to them.

    A broad rule for a large class owes its confidence to rows that narrower rules have taken, and
    hides the rules for small classes. Dropping it hands its rows on, so the count is repeated.
    """
    for passes_left in reversed(range(PRUNING_PASSES)):
        if not len(rules):
            break
        wrong, right = (yield from count_decisions(tally, rules)).T
        decided = wrong + right
        fails = (decided > 0) & (right / np.maximum(decided, 1) < min_confidence)
        if not passes_left or not fails.any():
            return rules.take(np.flatnonzero(right))
        rules = rules.take(np.flatnonzero(~fails))
    return rules


class _Search:
    """The rules so far and, for pruning, what is known of the premises of the latest level."""

    def __init__(self, limits: Limits, supports: Floats, totals: Integers) -> None:
        self._limits, self._supports, self._totals = limits, supports, totals
        self._found: list[tuple[Codes, Integers, Integers, Integers]] = []
        self._weights = totals.sum(keepdims=True)
        self._best_confidences = np.zeros((1, len(totals)))

    def supported(self, counts: Integers) -> Mask:
        return (counts > 0) & (counts / max(1, self._totals.sum()) >= self._supports)

    def sift(self, level: Level, counts: Integers) -> Level:
        """Take the rules of a counted level, and return the premises that are worth extending."""
        alive = level.classes & self.supported(counts)
        counts, level = counts[alive.any(axis=1)], level.narrowed(alive)
        weights = counts.sum(axis=1)
        confidences = counts / weights[:, None]
        is_rule = level.classes & (confidences >= self._limits.min_confidence)
        extensible = level.classes
        if self._limits.prune:
            # A rule no more confident than a part of it can never outrank that part. Nor can any
            # extension of a certain rule, or of a premise that holds all the rows of a part.
            best = np.zeros(counts.shape)
            for parts in level.parts.T:
                np.maximum(best, self._best_confidences[parts], out=best)
            is_rule &= confidences > best
            narrows = (weights[:, None] < self._weights[level.parts]).all(axis=1)
            extensible = extensible & (confidences < 1) & narrows[:, None]
            kept = extensible.any(axis=1)
            self._weights, self._best_confidences = (
                weights[kept],
                np.maximum(best, confidences)[kept],
            )
        rows, classes = np.nonzero(is_rule)
        self._found.append((level.premises[rows], classes, counts[rows, classes], weights[rows]))
        return level.narrowed(extensible)

    def rules(self, conditions: Conditions, tally: Tally) -> RuleSet:
        by_length, *rest = zip(*self._found, strict=True)
        classes, rule_counts, premise_counts = map(np.concatenate, rest)
        premises = np.concatenate([_padded(each, len(by_length)) for each in by_length])
        counts = map(tally.as_weight, (rule_counts, premise_counts, self._totals[classes]))
        rule, premise, conclusion = counts
        total = tally.as_weight(self._totals).sum()
        measures = measures_of(rule, premise, conclusion, total, tally.user_unit)
        numbers = np.arange(len(classes))
        return RuleSet(conditions, premises, classes.astype(np.int32), measures, numbers)


def _n_joins(level: Level, conditions: Conditions) -> int:
    return int(partners(level, conditions.columns)[1].sum()) * level.classes.shape[1]


def _padded(premises: Codes, length: int) -> Codes:
    return np.pad(premises, ((0, 0), (0, length - premises.shape[1])), constant_values=NO_CONDITION)
