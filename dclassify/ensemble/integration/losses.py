"""The losses that an integration's weights can minimise, each as planes that lie under it.

With errors `E` (rows x members), row shares `w` that sum to 1, and member weights `a >= 0` that sum
to 1, a point is the vector `(a, rho)`. The margin `rho` is 0 except in the soft margin.

Every loss is convex, so its tangent at a point lies under it everywhere. A tangent is written as
`plane . (a, rho)`, with no constant: the weights sum to 1, so a constant is added to every
coefficient. The plane of a point, taken at that point, is therefore the loss itself.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dclassify.data.inputs import slices
from dclassify.data.types import Floats

TILE_ROWS = 2048  # they stay in the cache between the two products
LEAST_PROBABILITY = 1e-6  # bounds the slopes of the log loss to what the solver can take


class Loss:
    has_margin = False
    power: ClassVar[int] = 1  # the figure reported is the minimised one to this power

    def sums(self, errors: np.ndarray, weights: Floats, points: Floats) -> Floats:
        """What these rows add to the plane at each point (points x members + 1)."""
        sums = np.zeros(points.shape)
        for rows in slices(len(errors), TILE_ROWS):
            tile = errors[rows].astype(np.float64, copy=False)
            self._add(sums, tile, weights[rows], points[:, :-1] @ tile.T + points[:, -1:])
        return sums

    def planes(self, means: Floats, points: Floats) -> Floats:
        """From the `sums` of all the rows, divided by their weight."""
        return means

    def _add(self, sums: Floats, tile: Floats, weights: Floats, mixed: Floats) -> None:
        """`mixed` is `E a + rho`, points x rows."""
        raise NotImplementedError


@dataclass(frozen=True)
class AbsoluteLoss(Loss):
    """`sum_i w_i (over * max(r_i, 0) + under * max(-r_i, 0))`, with residuals `r = E a + rho`.

    In regression `E` is prediction less target. In the soft margin of LPBoost (Demiriz, Bennett and
    Shawe-Taylor, 2002) it is -1 where the member is right and +1 where it is wrong.
    """

    over: float
    under: float
    has_margin: bool = False

    @classmethod
    def soft_margin(cls, nu: float) -> "AbsoluteLoss":
        return cls(over=1 / nu, under=0.0, has_margin=True)

    def of_each_member(self, errors: np.ndarray, weights: Floats) -> Floats:
        """These rows' weighted cost under each member alone, at a margin of 0."""
        return weights @ np.maximum(self.over * errors, -self.under * errors)

    def _add(self, sums: Floats, tile: Floats, weights: Floats, mixed: Floats) -> None:
        slopes = np.where(mixed > 0, self.over, -self.under) * weights
        sums[:, :-1] += slopes @ tile
        sums[:, -1] += slopes.sum(axis=1)


@dataclass(frozen=True)
class SquaredLoss(Loss):
    """The root of `sum_i w_i c_i r_i^2`, where `c_i` is `over` or `under` by the sign of `r_i`.

    The root has the same optimum as the sum, and stays in the errors' own units.
    """

    over: float = 1.0
    under: float = 1.0
    power: ClassVar[int] = 2

    def planes(self, means: Floats, points: Floats) -> Floats:
        roots = np.sqrt(np.maximum((means * points).sum(axis=1, keepdims=True), 0))
        return np.divide(means, roots, out=np.zeros(means.shape), where=roots > 0)

    def _add(self, sums: Floats, tile: Floats, weights: Floats, mixed: Floats) -> None:
        sums[:, :-1] += (np.where(mixed > 0, self.over, self.under) * weights * mixed) @ tile


class LogLoss(Loss):
    """`-sum_i w_i log((E a)_i)`, where `E` holds the members' probabilities of the true class."""

    def _add(self, sums: Floats, tile: Floats, weights: Floats, mixed: Floats) -> None:
        constants = (1 - np.log(mixed)) @ weights
        sums[:, :-1] += constants[:, None] - (weights / mixed) @ tile
