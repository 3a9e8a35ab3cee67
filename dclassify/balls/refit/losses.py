"""The losses of the refit, and their sums over rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from dclassify.data.types import Floats, Singles
from dclassify.svm.kernel import Tiles

Output = tuple[int, ...]  # the classes that a machine learns from: a pair, or (0,) for numbers


class Logistic:
    """A value is the log-odds of the pair's first class.

    A hinge loss is flat wherever one class is sure to win, so it cannot rank a rare class.
    """

    def targets(self, target: np.ndarray, output: Output) -> Floats:
        return np.where(target == output[0], 1.0, -1.0)

    def with_slopes(self, values: Floats, targets: Floats) -> tuple[Floats, Floats]:
        margins = values * targets
        odds = np.exp(-np.minimum(np.abs(margins), 50))  # smaller ones would slow float32 down
        misses = np.where(margins > 0, odds, 1) / (1 + odds)
        return np.log1p(odds) - np.minimum(margins, 0), -targets * misses

    def curvatures(self, values: Floats) -> Floats:
        return expit(values) * expit(-values)


@dataclass(frozen=True)
class Squared:
    """A value is the standardised target."""

    mean: float
    spread: float

    def targets(self, target: np.ndarray, output: Output) -> Floats:
        return (target - self.mean) / self.spread

    def with_slopes(self, values: Floats, targets: Floats) -> tuple[Floats, Floats]:
        errors = values - targets
        return errors * errors / 2, errors

    def curvatures(self, values: Floats) -> Floats:
        return np.ones(len(values))


Loss = Logistic | Squared


class Measured(NamedTuple):
    """Machines on some rows. With one machine, the first axis of each array is left out."""

    loss: Floats
    gradient: Floats  # machines x (centres + 1)
    values: Floats  # machines x rows


def measure(
    loss: Loss, tiles: Tiles, targets: Floats, weights: Floats, centres: Singles, points: Floats
) -> Measured:
    """The weighted loss and its gradient. `points` are the machines' coefficients, bias last.

    A tile of kernel values serves every machine, for both the values and the gradient.
    """
    total, gradient = np.zeros(points.shape[:-1]), np.zeros(points.shape)
    values, coefficients = np.empty(targets.shape), points.astype(np.float32)
    for run, tile in tiles.against(centres):
        values[..., run] = coefficients @ tile
        losses, slopes = loss.with_slopes(values[..., run], targets[..., run])
        total += losses @ weights[run]
        gradient += (slopes * weights[run]).astype(np.float32) @ tile.T
    return Measured(total, gradient, values)
