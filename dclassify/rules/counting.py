"""Passes that count the rows of each class that meet a premise.

A block's rows are sorted by class and weight before they become bits. Nearly every word then has
one weight, and counting its 64 rows is one multiplication, in a bag or a boosting round too.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dclassify.data.block import Block
from dclassify.data.types import Codes, Floats, Integers
from dclassify.data.weightings import Weighting
from dclassify.discrete.tally import Tally
from dclassify.engine import Job, stop_if_cancelled
from dclassify.rules.bitsets import NO_ROW, NO_RULE, count_extensions, in_words
from dclassify.rules.ruleset import Conditions, RuleSet, measures_of

WORDS_AT_ONCE = 256


@dataclass(frozen=True)
class Unmatched:
    """The weighting that keeps only the rows that meet no rule."""

    parent: Weighting
    rules: RuleSet

    def weights(self, block: Block) -> Floats:
        return self.parent.weights(block) * (self.rules.first_matches(block.values) == NO_RULE)


def count_premises(tally: Tally, conditions: Conditions, premises: Codes) -> Job[Integers]:
    """Premises by classes. Neighbours that differ only in their last condition share work."""
    starts = np.flatnonzero(np.r_[True, (premises[1:, :-1] != premises[:-1, :-1]).any(axis=1)])
    stems = np.ascontiguousarray(premises[starts, :-1])
    endings = premises[:, -1].astype(np.uint32)
    add = partial(_add_premises, conditions, stems, np.append(starts, len(premises)), endings)
    counts = yield from tally.count((tally.rows.schema.n_classes, len(premises)), add)
    return np.ascontiguousarray(counts.T)


def measured(tally: Tally, rules: RuleSet) -> Job[RuleSet]:
    """The rules, with the measures that were NaN counted."""
    blank = np.isnan(rules.measures)
    if not blank.any():
        return rules
    # A padded premise has no last condition, so its first one is repeated there.
    premises = np.column_stack([rules.premises, rules.premises[:, 0]])
    counts = tally.as_weight((yield from count_premises(tally, rules.conditions, premises)))
    own, totals = counts[np.arange(len(rules)), rules.conclusions], tally.totals
    figures = (own, counts.sum(axis=1), totals.class_weights[rules.conclusions], totals.weight)
    counted = measures_of(*figures, tally.user_unit)
    return replace(rules, measures=np.where(blank, counted, rules.measures))


def count_decisions(tally: Tally, rules: RuleSet) -> Job[Integers]:
    """For each rule, the weight of the rows that it decides wrongly, and rightly."""
    return tally.count((len(rules), 2), partial(_add_decisions, rules))


def _add_premises(
    conditions: Conditions,
    stems: Codes,
    stem_starts: Integers,
    endings: np.ndarray,
    block: Block,
    weights: Integers,
    counts: Integers,
) -> None:
    words = _words_by_class(block.target, weights)
    stems, starts, endings = (
        np.require(a, requirements="W") for a in (stems, stem_starts, endings)
    )
    for start in range(0, len(words), WORDS_AT_ONCE):
        stop_if_cancelled()
        rows = words[start : start + WORDS_AT_ONCE]
        row_weights = np.maximum.accumulate(np.where(rows == NO_ROW, 0, weights[rows]), axis=1)
        bits = conditions.mark(block.values, rows)
        classes = block.target[rows[:, 0]]
        count_extensions(bits, classes, row_weights, stems, starts, endings, counts)


def _words_by_class(classes: Codes, weights: Integers) -> Integers:
    rows = np.flatnonzero(weights)
    rows = rows[np.lexsort((weights[rows], classes[rows].astype(np.int16)))]
    by_class = np.split(rows, np.flatnonzero(np.diff(classes[rows])) + 1)
    return np.concatenate([in_words(each) for each in by_class])


def _add_decisions(rules: RuleSet, block: Block, weights: Integers, counts: Integers) -> None:
    deciding = rules.first_matches(block.values)
    matched = deciding != NO_RULE
    cells = 2 * deciding[matched] + (rules.conclusions[deciding[matched]] == block.target[matched])
    np.add.at(counts.reshape(-1), cells, weights[matched])
