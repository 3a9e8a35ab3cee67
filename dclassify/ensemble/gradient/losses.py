"""The losses: where scores start, which way they should move, and what they mean in the end.

Training works in single precision, on a target that is shifted by `centre` and divided by `scale`.
Scores are members by outputs by rows. A gradient here points downhill.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import expit, softmax, xlogy

from dclassify.data.types import Floats, Singles
from dclassify.records import stored_as

_MAX_EXPONENT = np.float32(40)  # keeps products of exponentials within single precision


@dataclass(frozen=True, eq=False)
class Loss:
    start: Floats  # the score of each output before the first round
    centre: float = 0.0
    scale: float = 1.0
    parameters: tuple[float, ...] = ()

    max_step: ClassVar[float] = np.inf  # of a leaf, before the learning rate

    @property
    def unit(self) -> float:
        """The loss in the target's own units, per unit of the loss in training."""
        return self.scale

    @property
    def spread_share(self) -> float | None:
        """If `derive` needs a spread: the share of the absolute residuals that lie below it."""
        return None

    @property
    def score_units(self) -> tuple[float, float]:
        """The shift and the factor that turn a score of training into a raw score."""
        return self.centre, self.scale

    def n_outputs(self, n_classes: int) -> int:
        return 1

    def encode(self, target: np.ndarray) -> np.ndarray:
        return ((target - self.centre) / self.scale).astype(np.float32)

    def derive(
        self, scores: Singles, target: np.ndarray, spread: Singles, g: Singles, h: Singles
    ) -> Singles:
        """Write the gradient and the curvature, and return the losses, members by rows."""
        raise NotImplementedError

    def answer(self, raw: Floats) -> Floats:
        """Probabilities or values, from raw scores that are rows by outputs."""
        return raw


@stored_as("gradient.BinaryLogLoss")
class BinaryLogLoss(Loss):
    max_step = 4.0

    def encode(self, target: np.ndarray) -> np.ndarray:
        return (2 * target - 1).astype(np.float32)

    def derive(
        self, scores: Singles, target: np.ndarray, spread: Singles, g: Singles, h: Singles
    ) -> Singles:
        # The odds of the wrong class keep their precision when they are tiny.
        np.multiply(scores, -target, out=g)
        odds = np.exp(g.clip(-_MAX_EXPONENT, _MAX_EXPONENT, out=g), out=g)
        total = odds + np.float32(1)
        wrong = np.divide(odds, total, out=g)
        np.divide(wrong, total, out=h)
        g *= target
        return np.log(total, out=total)[:, 0]

    def answer(self, raw: Floats) -> Floats:
        return expit(np.hstack([-raw, raw]))


@stored_as("gradient.MulticlassLogLoss")
class MulticlassLogLoss(Loss):
    max_step = 4.0

    def n_outputs(self, n_classes: int) -> int:
        return n_classes

    def encode(self, target: np.ndarray) -> np.ndarray:
        """Each row's place among scores that are classes by rows."""
        return target.astype(np.intp) * len(target) + np.arange(len(target))

    def derive(
        self, scores: Singles, target: np.ndarray, spread: Singles, g: Singles, h: Singles
    ) -> Singles:
        flat = g.reshape(len(g), -1)
        np.subtract(scores, scores.max(axis=1, keepdims=True), out=g)
        own_scores = flat.take(target, axis=1)
        np.exp(np.maximum(g, -_MAX_EXPONENT, out=g), out=g)
        total = g.sum(axis=1, keepdims=True)
        g /= -total
        np.multiply(g, np.subtract(np.float32(-1), g, out=h), out=h)
        for member in flat:
            member[target] += np.float32(1)
        return np.log(total[:, 0]) - own_scores

    def answer(self, raw: Floats) -> Floats:
        return softmax(raw, axis=1)


@stored_as("gradient.SquaredError")
class SquaredError(Loss):
    @property
    def unit(self) -> float:
        return self.scale * self.scale

    def derive(
        self, scores: Singles, target: np.ndarray, spread: Singles, g: Singles, h: Singles
    ) -> Singles:
        h.fill(1)
        return np.square(np.subtract(target, scores, out=g))[:, 0]


@stored_as("gradient.Huber")
class Huber(Loss):
    """Its threshold moves with each round, so the loss that it reports is the absolute error."""

    @property
    def spread_share(self) -> float:
        return self.parameters[0]

    def derive(
        self, scores: Singles, target: np.ndarray, spread: Singles, g: Singles, h: Singles
    ) -> Singles:
        sizes = np.abs(np.subtract(target, scores, out=g))
        g *= np.divide(spread, np.maximum(sizes, spread, out=h), out=h)
        return sizes[:, 0]


@stored_as("gradient.Pinball")
class Pinball(Loss):
    """An output for each quantile.

    This loss has no curvature, so it takes that of a parabola above it. A leaf far from its rows
    then steps all the way to them, and it rests exactly at their quantile.
    """

    @property
    def spread_share(self) -> float:
        return 0.25

    def n_outputs(self, n_classes: int) -> int:
        return len(self.parameters)

    def derive(
        self, scores: Singles, target: np.ndarray, spread: Singles, g: Singles, h: Singles
    ) -> Singles:
        residuals = target - scores
        slopes = np.array(self.parameters, np.float32)[:, None] - (residuals < 0)
        np.multiply(slopes * (residuals != 0), 2 * spread, out=g)
        np.divide(np.abs(slopes) * (2 * spread), np.abs(residuals) + spread, out=h)
        return (slopes * residuals).mean(axis=1)

    def answer(self, raw: Floats) -> Floats:
        """Sorting keeps quantiles from crossing, and never raises their total loss."""
        return np.sort(raw, axis=1).take(np.argsort(np.argsort(self.parameters)), axis=1)


@stored_as("gradient.AbsoluteError")
class AbsoluteError(Pinball):
    @property
    def unit(self) -> float:
        return 2 * self.scale


@stored_as("gradient.Tweedie")
class Tweedie(Loss):
    """The deviance with a power from 1 (Poisson) to 2 (gamma). Scores are logarithms."""

    max_step = 2.0

    @property
    def unit(self) -> float:
        return float(2 * self.scale ** (2 - self.parameters[0]))

    @property
    def score_units(self) -> tuple[float, float]:
        return float(np.log(self.scale)), 1.0

    def derive(
        self, scores: Singles, target: np.ndarray, spread: Singles, g: Singles, h: Singles
    ) -> Singles:
        power, logs = self.parameters[0], scores.clip(-_MAX_EXPONENT, _MAX_EXPONENT)
        seen, expected = target * np.exp((1 - power) * logs), np.exp((2 - power) * logs)
        np.subtract(seen, expected, out=g)
        np.add((power - 1) * seen, (2 - power) * expected, out=h)
        if power == 1:
            return (xlogy(target, target) - target * logs - g)[:, 0]
        if power == 2:
            return (g - np.log(np.maximum(seen, np.finfo(np.float32).tiny)))[:, 0]
        best = target ** (2 - power) / ((1 - power) * (2 - power))
        return (best - seen / (1 - power) + expected / (2 - power))[:, 0]

    def answer(self, raw: Floats) -> Floats:
        return np.exp(raw)
