"""Class probabilities from the rules that a row meets.

A rule's confidence overstates its chances on new rows, for two reasons. Better-ranked rules take
its easiest rows, so only the training rows that it decides are counted here. And it was picked for
doing well on those, so its share of right answers is drawn towards the class shares, the more the
fewer rows it has (the m-estimate; Cestnik, 1990).
"""

from typing import Any, NamedTuple, Self

import numpy as np

from dclassify.data.types import Codes, Floats
from dclassify.discrete.tally import Tally
from dclassify.engine import Job, together
from dclassify.records import stored_as
from dclassify.rules.counting import Unmatched, count_decisions
from dclassify.rules.ruleset import MEASURES, RuleSet

_LEAD = 1.001  # the factor by which the predicted class stays ahead


@stored_as("rules.Reliability")
class Reliability(NamedTuple):
    """Each rule's share of right answers, of how many rows, and the classes of unmatched rows."""

    right_shares: Floats
    n_rows: Floats
    unmatched_shares: Floats
    n_unmatched: float

    @classmethod
    def stated(cls, rules: RuleSet, prior: Floats) -> Self:
        """As the rules' measures have it. A rule without counts is taken at its word."""
        counts = rules.measures[:, MEASURES.index("premise_count")]
        return cls(rules.confidences.copy(), np.where(np.isnan(counts), np.inf, counts), prior, 0.0)


def count_reliability(tally: Tally, rules: RuleSet) -> Job[Reliability]:
    unmatched = tally.rows.weighted(Unmatched(tally.rows.weighting, rules))
    jobs: list[Job[Any]] = [count_decisions(tally, rules), unmatched.totals()]
    decisions, totals = yield from together(jobs)
    wrong, right = tally.as_weight(decisions).T
    decided = wrong + right
    # A rule that better ones hide in training keeps its own confidence and rows.
    premises = rules.measures[:, MEASURES.index("premise_count")] / tally.user_unit
    shares = np.divide(right, decided, rules.confidences.copy(), where=decided > 0)
    n_rows = np.where(decided > 0, decided, premises) / tally.weight_per_row[rules.conclusions]
    unmatched_shares = totals.class_weights / (totals.weight or 1)
    n_unmatched = float((totals.class_weights / tally.weight_per_row).sum())
    return Reliability(shares, n_rows, unmatched_shares, n_unmatched)


def automatic_smoothing(n_classes: int) -> float:
    """The fewer the classes, the likelier it is that a rule is right by chance."""
    return max(2.0, 24 / n_classes)


def spread(confidences: Floats, labels: Codes, n_classes: int) -> Floats:
    """Each row's confidence for its label, which stays ahead; the other classes share the rest."""
    confidences = np.maximum(confidences, min(1.0, _LEAD / n_classes))
    shares = np.repeat((1 - confidences[:, None]) / max(1, n_classes - 1), n_classes, axis=1)
    shares[np.arange(len(labels)), labels] = confidences
    return shares


def smoothed(
    shares: Floats, n_rows: Floats, prior: Floats, smoothing: float, labels: Codes
) -> Floats:
    """`shares` of `n_rows`, plus `smoothing` rows of the prior. Each label stays ahead."""
    doubt = (smoothing / (n_rows + smoothing))[:, None]
    mixed = (1 - doubt) * shares + doubt * prior
    own = np.arange(len(labels)), labels
    for_label, mixed[own] = mixed[own], 0
    mixed[own] = np.maximum(for_label, _LEAD * mixed.max(axis=1))
    return mixed / mixed.sum(axis=1, keepdims=True)
