"""Growing rules for the rows that mining left without one (sequential covering; Quinlan, 1990).

With hundreds of classes a confident rule needs more conditions than Apriori can afford to try. So
each class that has many unmatched rows grows one premise greedily, by the condition with the best
FOIL gain, and this repeats on the rows that are still unmatched. All classes share each pass, which
counts, for every class and value, the class's unmatched rows and the rows of other classes that
meet the class's premise so far.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dclassify.data.block import Block
from dclassify.data.types import Floats, Integers, Mask
from dclassify.discrete.coding import Coding, count_margins
from dclassify.discrete.tally import Tally
from dclassify.engine import Job, stop_if_cancelled
from dclassify.jit import kernel
from dclassify.rules.bitsets import NO_RULE, count_values, in_words
from dclassify.rules.counting import Unmatched, measured
from dclassify.rules.ruleset import Condition, Conditions, RuleSet, conditions_of, number_conditions

MOST_RULES_PER_CLASS = 8
UNMATCHED_SHARE = 0.1  # of a class, above which it gets more rules
WORDS_AT_ONCE = 64

Premise = dict[int, tuple[float, float]]  # the low and high of each column that it tests


@dataclass(frozen=True)
class Covering:
    """`margins` and `least_counts`, the support that each class's rules need, are in the tally's
    integer units."""

    tally: Tally
    coding: Coding
    margins: Integers
    least_counts: Floats
    min_confidence: float
    max_length: int

    def extend(self, rules: RuleSet) -> Job[RuleSet]:
        """`rules` with the new ones ranked among them."""
        first_column = slice(self.coding.slot_starts[1])
        totals = self.margins[first_column].sum(axis=0)
        hopeful = totals > 0
        for _ in range(MOST_RULES_PER_CLASS):
            rows = self.tally.rows.weighted(Unmatched(self.tally.rows.weighting, rules))
            unmatched = yield from count_margins(replace(self.tally, rows=rows), self.coding)
            enough = np.maximum(self.least_counts, UNMATCHED_SHARE * totals)
            hopeful &= unmatched[first_column].sum(axis=0) >= enough
            grown = yield from self._grow(rules, np.flatnonzero(hopeful), unmatched)
            if not grown:
                break
            hopeful = np.isin(np.arange(len(totals)), list(grown))
            new = RuleSet.unmeasured(list(map(_listed, grown.values())), list(grown))
            rules = rules.joined((yield from measured(self.tally, new))).ranked()
        return rules

    def _grow(
        self, rules: RuleSet, classes: Integers, unmatched: Integers
    ) -> Job[dict[int, Premise]]:
        """A premise for each of the classes that can reach `min_confidence`."""
        conditions, slots = conditions_of(self.coding)
        joins_next = conditions.adjoining(self.coding.is_category)
        one_row = np.ldexp(self.tally.weight_per_row, self.tally.shift)
        others = self.margins.sum(axis=1) - self.margins.T[classes]
        counts = np.stack([others, unmatched.T[classes]], axis=2)  # class, slot, is it the class?
        premises: dict[int, Premise] = {k: {} for k in classes.tolist()}
        confidences = dict.fromkeys(premises, 0.0)
        for length in range(self.max_length):
            growing = []
            for k, by_slot in zip(classes.tolist(), counts, strict=True):
                totals = by_slot[: self.coding.slot_starts[1]].sum(axis=0)
                wanted = (self.least_counts[k], one_row[k])
                first, last, confidence = _best_run(by_slot[slots], totals, joins_next, *wanted)
                if first >= 0:
                    _narrow(premises[k], conditions, first, last)
                    confidences[k] = confidence
                    growing += [k] * (confidence < 1)
            if not growing or length + 1 == self.max_length:
                break
            classes = np.array(growing)
            numbered = number_conditions([_listed(premises[k]) for k in growing])
            add = partial(_add_values, self.coding, rules, *numbered, classes)
            counts = yield from self.tally.count((len(growing), len(self.margins), 2), add)
        return {
            k: each
            for k, each in premises.items()
            if each and confidences[k] >= self.min_confidence
        }


def _listed(premise: Premise) -> list[Condition]:
    return [(column, *premise[column]) for column in sorted(premise)]


def _narrow(premise: Premise, conditions: Conditions, first: int, last: int) -> None:
    column = int(conditions.columns[first])
    low, high = premise.get(column, (-np.inf, np.inf))
    premise[column] = max(low, conditions.lows[first]), min(high, conditions.highs[last])


def _add_values(
    coding: Coding,
    rules: RuleSet,
    conditions: Conditions,
    premises: np.ndarray,
    classes: Integers,
    block: Block,
    weights: Integers,
    counts: Integers,
) -> None:
    slots = coding.apply(block) + (coding.slot_starts[:-1] + 1)
    unmatched = rules.first_matches(block.values) == NO_RULE
    premises, classes = np.array(premises), np.array(classes)  # a kernel takes writable arrays
    words = in_words(np.flatnonzero(weights))
    for start in range(0, len(words), WORDS_AT_ONCE):
        stop_if_cancelled()
        rows = words[start : start + WORDS_AT_ONCE]
        bits = conditions.mark(block.values, rows)
        count_values(bits, rows, premises, classes, slots, block.target, unmatched, weights, counts)


@kernel
def _best_run(
    counts: Integers, totals: Integers, joins_next: Mask, least_count: float, least_gain: float
) -> tuple[int, int, float]:
    """The first and last of the adjoining conditions with the best gain, and their confidence.

    `counts[condition]` and `totals` hold the weight of the other classes, and then of the class.
    The first is -1 if no run gains enough.
    """
    before = totals[1] / (totals[0] + totals[1])
    best_gain, best_first, best_last, best_confidence = least_gain, -1, -1, 0.0
    for first in range(len(counts)):
        others = own = 0
        for last in range(first, len(counts) if counts[first, 1] else first):
            others, own = others + counts[last, 0], own + counts[last, 1]
            if counts[last, 1] and own >= least_count:
                gain = own * np.log(own / (own + others) / before)
                if gain > best_gain:
                    best_gain, best_first, best_last = gain, first, last
                    best_confidence = own / (own + others)
            if not joins_next[last]:
                break
    if best_first >= 0:  # taking in intervals that no other class has lets more new rows match
        while best_first > 0 and joins_next[best_first - 1] and not counts[best_first - 1, 0]:
            best_first -= 1
        while joins_next[best_last] and not counts[best_last + 1, 0]:
            best_last += 1
    return best_first, best_last, best_confidence
