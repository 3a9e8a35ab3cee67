"""The objective's penalty and curvature, and L-BFGS steps that the curvature preconditions."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from scipy.linalg import cho_solve, cholesky

from dclassify.data.types import Floats, Singles
from dclassify.svm.kernel import Kernel, Tiles

M = TypeVar("M")

# Kernel values are rounded to float32, so smaller eigenvalues of their matrix mean nothing.
ROUNDING = 1e-5
_BIAS_PENALTY = 1e-6  # keeps the bias finite if a sample misses a class
_GRAM_TILE, _GRAM_BAND = 2**21, 256
_BACKTRACKS = 5


@dataclass(frozen=True)
class Penalty:
    """|w|^2 / (2 C), as a function of the centres' coefficients and the bias."""

    kernel: Kernel
    centres: Singles
    C: float

    @cached_property
    def _diagonal(self) -> Floats:
        norms = np.abs(self.kernel.paired(self.centres, self.centres))
        return np.append(ROUNDING * norms / self.C, _BIAS_PENALTY)

    def add_to(self, point: Floats, loss: float, gradient: Floats) -> tuple[float, Floats]:
        slopes = self._diagonal * point
        slopes[:-1] += self.kernel.expand(self.centres, self.centres, point[:-1]) / self.C
        return float(loss + point @ slopes / 2), gradient + slopes

    def factor(self, X: Singles, curvatures: Floats, n_rows: int, damping: float = 1) -> Floats:
        """The Cholesky factor of the objective's Hessian, with the penalty `damping` times.

        The loss's part is estimated from about `n_rows` rows, drawn by their weighted `curvatures`.
        """
        chances = np.minimum(curvatures * (n_rows / (curvatures.sum() or 1.0)), 1)
        drawn = np.flatnonzero(np.random.default_rng(0).random(len(X)) < chances)
        roots = np.sqrt(curvatures[drawn] / chances[drawn])
        hessian = np.diag(self._diagonal)
        for run, tile in Tiles(self.kernel, self.centres).against(self.centres):
            hessian[:-1, run] += tile[:-1] / np.float64(self.C)
        hessian *= damping
        for run, tile in Tiles(self.kernel, X[drawn]).against(self.centres, _GRAM_TILE):
            weighted = tile * roots[run]
            for start in range(0, len(hessian), _GRAM_BAND):  # only the lower triangle is read
                stop = start + _GRAM_BAND
                hessian[start:stop, :stop] += weighted[start:stop] @ weighted[:stop].T
        hessian[np.diag_indices_from(hessian)] *= 1 + 1e-10  # outweighs the sum's own rounding
        return cholesky(hessian.T, overwrite_a=True, check_finite=False)


class Descent(NamedTuple, Generic[M]):
    point: Floats  # the last that was measured
    measured: M
    last_step: Floats | None  # from there, too small to be worth measuring; None if steps ran out


def descend(
    point: Floats,
    measured: M,
    objective: Callable[[Floats, M], tuple[float, Floats]],
    factor: Floats,
    tolerance: float,
    max_steps: int,
) -> Generator[Floats, M, Descent[M]]:
    """Yield points to be measured, until a step would gain under `tolerance` of the objective."""
    value, gradient = objective(point, measured)
    history: list[tuple[Floats, Floats]] = []
    for _ in range(max_steps):
        step = -_solve(gradient, history, factor)
        if -(gradient @ step) / 2 <= tolerance * value:
            return Descent(point, measured, step)
        for _ in range(_BACKTRACKS):
            trial = yield point + step
            new_value, new_gradient = objective(point + step, trial)
            if new_value < value:
                break
            slope = gradient @ step
            least = float(slope / (slope + value - new_value) / 2)  # a parabola's minimum
            step = step * max(0.1, least)
        else:  # rounding hides whatever gain is left
            return Descent(point, measured, np.zeros(len(point)))
        if step @ (change := new_gradient - gradient) > 0:
            history.append((step, change))
        point, measured, value, gradient = point + step, trial, new_value, new_gradient
    return Descent(point, measured, None)


def _solve(vector: Floats, history: list[tuple[Floats, Floats]], factor: Floats) -> Floats:
    """The inverse Hessian times `vector`, corrected by each step and its change of gradient."""
    if not history:
        return cho_solve((factor, False), vector, check_finite=False)
    step, change = history[-1]
    share = step @ vector / (step @ change)
    earlier = _solve(vector - share * change, history[:-1], factor)
    return earlier + step * (share - change @ earlier / (step @ change))
