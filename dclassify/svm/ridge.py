"""The small machine by which a metric is learned and judged.

It is weighted least squares on Gaussian functions around some rows of a sample, with the penalty
`ridge |w|^2`. That is also a Gaussian process, whose marginal likelihood has a closed form.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from dclassify.data.types import Floats, Singles
from dclassify.svm.kernel import Kernel, Tiles
from dclassify.svm.sampling import EncodedRows, class_codes

MOST_OUTPUTS = 32  # more classes share the outputs, each with a random code
_HELD_OUT_SHARE = 0.3
_CENTRES = 320
_RIDGES = 0.01, 0.1, 1.0, 10.0, 100.0
_JITTER = 1e-4
_SLOPE_VALUES = 16_000  # rows times outputs at which gradients are taken


class RidgeFit(NamedTuple):
    ridge: float
    losses: Floats  # of each held-out row
    slopes: Floats  # gradients of the outputs at some rows, up to a common factor


class RidgeMachine:
    """Its methods take the sample's rows under some metric. The last rows are held out."""

    def __init__(self, sample: EncodedRows) -> None:
        classes = class_codes(sample.target)
        # A class weighs as the root of its rows, so that a rare one is not drowned.
        weights = sample.weights / np.bincount(classes, sample.weights)[classes]
        weights *= np.sqrt(np.bincount(classes))[classes]
        self._weights, self._targets = weights / weights.mean(), _outputs(sample.target)
        self._has_classes = sample.target.dtype.kind == "i"
        self._n_fitted = int(len(classes) * (1 - _HELD_OUT_SHARE))
        turns = (
            np.random.default_rng(0).exponential(size=self._n_fitted) / weights[: self._n_fitted]
        )
        self._centres = np.argsort(turns)[: min(_CENTRES, self._n_fitted // 3)]

    def fit(self, kernel: Kernel, X: Singles) -> RidgeFit:
        """With the ridge that suits the held-out rows best."""
        n, centres = self._n_fitted, X[self._centres]
        products, moments, penalty = self._normal_equations(Tiles(kernel, X[:n]).matrix(centres))
        factors = (cho_factor(products + ridge * penalty) for ridge in _RIDGES)
        solutions = [cho_solve(factor, moments).astype(np.float32) for factor in factors]
        held_out = Tiles(kernel, X[n:]).matrix(centres).T
        losses = [self._held_out_losses(held_out @ solution) for solution in solutions]
        best = int(np.argmin(np.sum(losses, axis=1)))
        return RidgeFit(_RIDGES[best], losses[best], self._slopes(kernel, X, solutions[best]))

    def slopes_from_all(self, kernel: Kernel, X: Singles, ridge: float) -> Floats:
        """The slopes of a machine that is fitted to the held-out rows too."""
        values = Tiles(kernel, X).matrix(X[self._centres])
        products, moments, penalty = self._normal_equations(values)
        solution = cho_solve(cho_factor(products + ridge * penalty), moments)
        return self._slopes(kernel, X, solution.astype(np.float32))

    def evidence(self, kernel: Kernel, X: Singles, ridge: float) -> tuple[float, Floats]:
        """Minus the log marginal likelihood of a fitted row, and its gradient.

        The gradient is with respect to the logarithms of the columns' scales, then of the ridge.
        With Q the least penalised squares and H their Hessian, the value for n rows is
        (n log Q + log det H - log det (ridge penalty)) / 2n.
        """
        n, centres = self._n_fitted, X[self._centres].astype(np.float64)
        targets, weights = self._targets[:n], self._weights[:n]
        values = Tiles(kernel, X[:n]).matrix(centres)
        products, moments, penalty = self._normal_equations(values)
        factor, prior = cho_factor(products + ridge * penalty), cho_factor(ridge * penalty)
        solution = cho_solve(factor, moments)
        squares = max(np.sum(weights @ np.square(targets)) - np.sum(solution * moments), 1e-9)
        log_ratio = np.log(factor[0].diagonal() / prior[0].diagonal()).sum()

        inverse, prior_inverse = (cho_solve(each, np.eye(len(penalty))) for each in (factor, prior))
        outer = n / squares * solution @ solution.T
        by_penalty = ridge / 2 * (outer + inverse - prior_inverse)
        by_values = (outer + inverse)[:-1] @ values
        by_values -= n / squares * solution[:-1] @ targets.T
        # Through the penalty the centres count as further rows. Then to the log of each value.
        by_values *= weights
        by_values[:, self._centres] += by_penalty[:-1, :-1]
        by_values *= values[:-1]
        rows = X[:n].astype(np.float64)
        distances = by_values.sum(axis=0) @ rows**2 + by_values.sum(axis=1) @ centres**2
        distances -= 2 * np.sum(by_values @ rows * centres, axis=0)
        gradient = np.append(-2 * kernel.gamma * distances, np.sum(by_penalty * penalty))
        return float(np.log(squares) / 2 + log_ratio / n), gradient / n

    def _normal_equations(self, values: Singles) -> tuple[Floats, Floats, Floats]:
        """From the first rows' kernel values: the two sides, and the penalty's matrix."""
        roots = np.sqrt(self._weights[: values.shape[1]])
        weighted, penalty = values * roots, _JITTER * np.eye(len(values))
        penalty[:-1, :-1] += values[:-1, self._centres]
        moments = weighted @ (self._targets[: len(roots)] * roots[:, None])
        return weighted @ weighted.T, moments, penalty

    def _slopes(self, kernel: Kernel, X: Singles, solution: Singles) -> Floats:
        centres, some = X[self._centres], X[: _SLOPE_VALUES // max(4, solution.shape[1])]
        values = Tiles(kernel, some).matrix(centres)[:-1].T
        terms = (values * coefficients for coefficients in solution[:-1].T)
        return np.vstack([t @ centres - t.sum(axis=1)[:, None] * some for t in terms], dtype=float)

    def _held_out_losses(self, values: Singles) -> Floats:
        if self._has_classes:  # overshooting a class's code is no error
            values = values.clip(0, 1)
        errors = np.square(values - self._targets[self._n_fitted :]).sum(axis=1)
        return errors * self._weights[self._n_fitted :]


def _outputs(target: np.ndarray) -> Floats:
    """Rows x outputs: standardised numbers, or a code of zeros and ones for each class."""
    if target.dtype.kind != "i":
        numbers = target.reshape(len(target), -1)
        return (numbers - numbers.mean(axis=0)) / np.where(np.ptp(numbers, 0), numbers.std(0), 1)
    present, classes = np.unique(target, return_inverse=True)
    if len(present) > MOST_OUTPUTS:
        return np.random.default_rng(0).choice([0.0, 1.0], (len(present), MOST_OUTPUTS))[classes]
    return np.eye(len(present))[classes, : 1 if len(present) == 2 else None]
