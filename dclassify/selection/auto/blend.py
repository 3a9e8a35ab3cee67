"""From the candidates' held-out outputs to one answer: calibration, weights, calibration again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dclassify.base.state import require, require_array
from dclassify.data.schema import Schema
from dclassify.data.types import Floats
from dclassify.engine import Job
from dclassify.ensemble.integration.losses import (
    LEAST_PROBABILITY,
    AbsoluteLoss,
    LogLoss,
    Loss,
    SquaredLoss,
)
from dclassify.ensemble.integration.solver import solve_in_memory
from dclassify.evaluation.answers import Answers
from dclassify.evaluation.calibration import apply_softmax, fit_softmax
from dclassify.evaluation.measures import own_name
from dclassify.records import stored_as
from dclassify.selection.scoring import Scoring

TOLERANCE = 1e-3
LEAST_WEIGHT = 0.02  # a member with less is not worth its time in prediction
N_PARTS = 4  # of the held-out rows, for the estimate of the whole
OFFSET_RESTRAINT = 5  # in rows: the offset of a class with few would be mostly noise
# Labels may favour rare classes: each probability is divided by a power of its class's share.
POWERS = np.linspace(0, 1.25, 11)

_CLASS_LOSSES: dict[str, Loss] = {
    "log_loss": LogLoss(),
    "accuracy": LogLoss(),
    "brier": SquaredLoss(),
}
_NUMBER_LOSSES: dict[str, Loss] = {
    "mae": AbsoluteLoss(1.0, 1.0),
    **dict.fromkeys(["rmse", "mse", "r2"], SquaredLoss()),
}


class HeldOut(NamedTuple):
    """`answers` is members x rows, and for probabilities x classes."""

    answers: Floats
    actual: np.ndarray
    weights: Floats

    def where(self, rows: Any) -> "HeldOut":
        return HeldOut(self.answers[:, rows], self.actual[rows], self.weights[rows])

    def only(self, members: Any) -> "HeldOut":
        return self._replace(answers=self.answers[members])


@stored_as("selection.Blend")
@dataclass(frozen=True)
class Blend:
    """The members' weights and, for classes, a softmax over their mix and factors for the label."""

    weights: Floats
    calibration: Floats | None = None
    class_factors: Floats | None = None

    def mix(self, answer_of: Callable[[int], Floats]) -> Floats:
        used = np.flatnonzero(self.weights).tolist()
        mean = np.asarray(sum(self.weights[member] * answer_of(member) for member in used))
        return mean if self.calibration is None else apply_softmax(_logs(mean), self.calibration)

    def labels(self, probabilities: Floats) -> np.ndarray:
        factors = 1.0 if self.class_factors is None else self.class_factors
        return (probabilities * factors).argmax(axis=1).astype(np.int32)

    def answers(self, rows: HeldOut) -> Answers:
        mixed = self.mix(rows.answers.__getitem__)
        if mixed.ndim == 1:
            return Answers(rows.actual[:, None], mixed[:, None], rows.weights)
        return Answers(rows.actual, self.labels(mixed), rows.weights, mixed, are_probabilities=True)

    def check(self, n_members: int, n_classes: int) -> None:
        require_array("the weights", self.weights, np.floating, [n_members])
        require((self.weights >= 0).all() and np.isclose(self.weights.sum(), 1), "the weights")
        for array, length in ((self.calibration, n_classes + 1), (self.class_factors, n_classes)):
            if array is not None:
                require_array("the calibration", array, np.floating, [length])


def calibrate(outputs: Floats, actual: np.ndarray, weights: Floats) -> Floats:
    """The softmax that makes these outputs probabilities."""
    return fit_softmax(outputs, actual, weights, restraint=OFFSET_RESTRAINT)


@dataclass(frozen=True)
class Blender:
    schema: Schema
    scoring: Scoring

    def fit(self, rows: HeldOut) -> Job[Blend]:
        """A measure without a program of its own chooses among the programs and the members."""
        losses = _CLASS_LOSSES if self.schema.n_classes else _NUMBER_LOSSES
        main = self.scoring.measures[self.scoring.main]
        if isinstance(main, str) and own_name(main) in losses:
            return _calibrated((yield from weigh(rows, losses[own_name(main)])), rows)
        mixes = []
        for loss in {type(each): each for each in losses.values()}.values():
            mixes.append((yield from weigh(rows, loss)))
        alone = [Blend(weights) for weights in np.eye(len(rows.answers))]
        mixes.append(self._best(alone, rows).weights)
        best = self._best([_calibrated(weights, rows) for weights in mixes], rows)
        if not self.schema.n_classes:
            return best
        totals = np.bincount(rows.actual, rows.weights, self.schema.n_classes)
        shares = np.where(totals > 0, totals / totals.sum(), 1.0)
        return self._best([replace(best, class_factors=shares**-power) for power in POWERS], rows)

    def estimate(self, rows: HeldOut) -> Job[float]:
        """The blend's score, each row answered by weights that were fitted without it."""
        parts = np.random.default_rng(0).permutation(len(rows.actual)) % N_PARTS
        pieces = []
        for part in np.unique(parts):
            blend = yield from self.fit(rows.where(parts != part))
            pieces.append(blend.answers(rows.where(parts == part)))
        return self.scoring.sign * self.scoring.merit(Answers.join(pieces), self.schema)

    def merits(self, blends: Sequence[Blend], rows: HeldOut) -> Floats:
        return np.array([self.scoring.merit(blend.answers(rows), self.schema) for blend in blends])

    def _best(self, blends: Sequence[Blend], rows: HeldOut) -> Blend:
        merits = np.nan_to_num(self.merits(blends, rows).round(12), nan=-np.inf)
        return blends[int(merits.argmax())]


def weigh(rows: HeldOut, loss: Loss) -> Job[Floats]:
    """The members' weights with the least loss, by the integration's linear programs."""
    answers, actual, weights = rows
    if isinstance(loss, LogLoss):
        errors = answers[:, np.arange(len(actual)), actual].clip(LEAST_PROBABILITY, 1)
    elif answers.ndim == 3:
        n_classes = answers.shape[2]
        errors = (answers - np.eye(n_classes)[actual]).reshape(len(answers), -1)
        weights = np.repeat(weights, n_classes)
    else:
        errors = answers - actual
    found = (yield from solve_in_memory((errors.T, weights), loss, TOLERANCE)).weights
    found = np.where(found >= min(LEAST_WEIGHT, found.max()), found, 0.0)
    return found / found.sum()


def _calibrated(weights: Floats, rows: HeldOut) -> Blend:
    mean = Blend(weights).mix(rows.answers.__getitem__)
    if mean.ndim == 1:
        return Blend(weights)
    return Blend(weights, calibrate(_logs(mean), rows.actual, rows.weights))


def _logs(probabilities: Floats) -> Floats:
    return np.log(np.maximum(probabilities, 1e-12))
