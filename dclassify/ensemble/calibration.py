"""Turning an ensemble's votes into probabilities that mean what they say.

A class's logit is a weighted sum of three terms: its share of the votes, the logarithm of that
share, and whether it leads. A common class may get more for leading than a rare one, whose lead is
more often wrong. The coefficients maximise the likelihood of rows that the voters did not learn
from. None is negative, so more votes always mean a higher probability.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from dclassify.base import Classifier, Prediction, check_choice
from dclassify.base.state import require_array
from dclassify.data.types import Codes, Floats, Integers
from dclassify.engine import capacity
from dclassify.ensemble.base import Ensemble
from dclassify.ensemble.voting import Votes
from dclassify.jit import kernel

MAX_CELLS = 2**17  # rows times classes; four coefficients need no more
MIN_ROWS = 500
_SHARE_OF_NO_VOTES = 0.01  # keeps the logarithm finite
_PLAIN_SHARES = np.array([0.0, 1.0, 0.0, 0.0])  # the coefficients under which little changes
_LEAST = np.array([0.01, 0.0, 0.0, 0.0])  # a slope above zero keeps the order of the rows


class HeldOutAnswers(NamedTuple):
    """One member's labels for the rows of a sample that it did not learn from."""

    rows: Integers | None  # None for all
    labels: Codes
    weight: float = 1.0


@dataclass
class HeldOutVotes:
    """A sample of rows, and what each member in turn says of them."""

    target: Codes
    weights: Floats
    n_classes: int
    answers: list[HeldOutAnswers]

    def fit(self, n_members: int) -> Floats | None:
        """The coefficients for the first members, or None if they have voted on no row."""
        votes = Votes(len(self.target), self.n_classes)
        for rows, labels, weight in self.answers[:n_members]:
            votes.add(labels, rows, weight)
        return _fit_coefficients(votes.totals, self.target, self.weights)


def _fit_coefficients(votes: Floats, target: Codes, weights: Floats) -> Floats | None:
    """The coefficients of the share and of its logarithm, then each class's bonus for leading."""
    used = np.flatnonzero((votes.sum(axis=1) > 0) & (weights > 0))
    if not len(used):
        return None
    used = used[:: -(-len(used) // max(MIN_ROWS, MAX_CELLS // votes.shape[1]))]
    terms, weights = _terms(votes[used]), weights[used] / weights[used].sum()
    frequencies = np.bincount(target[used], weights, votes.shape[1])
    commonness = frequencies - frequencies[frequencies > 0].min()
    commonness = commonness.clip(min=0)  # a class without rows counts as the rarest
    terms = np.dstack([terms, terms[:, :, 2] * commonness])
    # As in Platt's method, labels are slightly smoothed, so that no errors mean no certainty.
    doubt = 1 / (len(used) + 2)
    truth = (1 - doubt) * terms[np.arange(len(used)), target[used]] + doubt * terms.mean(axis=1)
    observed = np.einsum("r,rt->t", weights, truth)

    def log_loss(coefficients: Floats) -> tuple[float, Floats]:
        loss, gradient = _log_partition(terms, weights, coefficients)
        return loss - coefficients @ observed, gradient - observed

    bounds = [(least, None) for least in _LEAST]
    best = minimize(log_loss, _PLAIN_SHARES + _LEAST, jac=True, bounds=bounds, tol=1e-9).x
    return np.concatenate([best[:2], best[2] + best[3] * commonness])


class CalibratedVotes(Prediction):
    """Votes whose probabilities are worked out only if they are asked for."""

    coefficients: Floats

    @property
    def probabilities(self) -> Floats:
        shares, logarithms, leads = np.moveaxis(_terms(self.scores), 2, 0)
        linear, logarithmic = self.coefficients[:2]
        logits = shares * linear + logarithms * logarithmic + leads * self.coefficients[2:]
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)


class VotingClassifier(Ensemble, Classifier):
    """An ensemble that votes. Without `calibration_`, its probabilities are shares of the votes."""

    _added_parameters: ClassVar[dict[str, Any]] = {"calibration": None}

    calibration: str | None
    calibration_: Floats

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("calibration", self.calibration, ["auto", None])

    def _check_state(self) -> None:
        super()._check_state()
        if hasattr(self, "calibration_"):
            size = 2 + self.schema_.n_classes
            require_array("calibration_", self.calibration_, np.float64, [size])

    def _calibrate(self, held_out: HeldOutVotes | None) -> None:
        # A sweep scores smaller ensembles as the first members of this one, and needs these again.
        self._held_out = held_out if capacity().nested else None
        self._fit_calibration(held_out)

    def _fit_calibration(self, held_out: HeldOutVotes | None) -> None:
        self.__dict__.pop("calibration_", None)
        if held_out and (coefficients := held_out.fit(len(self.estimators_))) is not None:
            self.calibration_ = coefficients

    def _prefix(self, n_estimators: int) -> Self:
        smaller = super()._prefix(n_estimators)
        if n_estimators < len(self.estimators_):
            smaller._fit_calibration(getattr(self, "_held_out", None))
        return smaller

    def _calibrated(self, votes: Prediction) -> Prediction:
        if self.calibration is None or votes.kind != "votes" or not hasattr(self, "calibration_"):
            return votes
        calibrated = CalibratedVotes(*votes)
        calibrated.coefficients = self.calibration_
        return calibrated


def _terms(votes: Floats) -> Floats:
    """Rows by classes by terms."""
    totals = votes.sum(axis=1, keepdims=True)
    shares = votes / np.where(totals > 0, totals, 1)
    leads = shares == shares.max(axis=1, keepdims=True)
    # A tie has no leader, or unequal bonuses would favour a class that is not the predicted one.
    leads &= leads.sum(axis=1, keepdims=True) == 1
    return np.stack([shares, np.log(shares + _SHARE_OF_NO_VOTES), leads], axis=2)


@kernel
def _log_partition(terms: Floats, weights: Floats, coefficients: Floats) -> tuple[float, Floats]:
    """The weighted sum over rows of the logarithm of the softmax's divisor, and its gradient."""
    n_rows, n_classes, n_terms = terms.shape
    total, gradient, odds = 0.0, np.zeros(n_terms), np.zeros(n_classes)
    for row in range(n_rows):
        top, divisor = -np.inf, 0.0
        for label in range(n_classes):
            odds[label] = 0.0
            for term in range(n_terms):
                odds[label] += terms[row, label, term] * coefficients[term]
            top = max(top, odds[label])
        for label in range(n_classes):
            odds[label] = np.exp(odds[label] - top)
            divisor += odds[label]
        total += weights[row] * (top + np.log(divisor))
        for label in range(n_classes):
            for term in range(n_terms):
                gradient[term] += weights[row] * odds[label] / divisor * terms[row, label, term]
    return total, gradient
