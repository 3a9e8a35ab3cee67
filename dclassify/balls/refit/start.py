"""One machine on a sample of rows: which support balls it keeps, its C, and a first solution.

The centres are doubled, and C is moved by factors of four, while that lowers the loss of held-out
rows. New centres are the support balls at which the objective is steepest (after Keerthi, Chapelle
and DeCoste, 2006), less those that the others already span.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.linalg.lapack import dpstrf

from dclassify.balls.refit.descent import ROUNDING, Penalty, descend
from dclassify.balls.refit.losses import Loss, Measured, measure
from dclassify.data.types import Floats, Integers, Singles
from dclassify.engine import parallel_map, stop_if_cancelled
from dclassify.svm.kernel import Kernel, Tiles

_FIRST_CENTRES = 128
_CANDIDATES_PER_CENTRE = 4
_FIRST_C, _C_STEP, _C_RANGE = 8.0, 4.0, (0.1, 2e5)
_MOST_CENTRES_TO_TUNE = 512
# The shares of the held-out loss that pay for another C, and for any doubling of the centres.
_LEAST_GAIN, _AMPLE_GAIN = 0.003, 0.02
_TOLERANCE = 5e-4
_HESSIANS, _STEPS_PER_HESSIAN = 4, 8
_ROWS_PER_THREAD = 8192


class Examples:
    """Rows with their targets and weights, packed once for many measurements."""

    def __init__(
        self, kernel: Kernel, loss: Loss, X: Singles, targets: Floats, weights: Floats
    ) -> None:
        self.loss, self.X, self.weights = loss, X, weights
        runs = [slice(at, at + _ROWS_PER_THREAD) for at in range(0, len(X) or 1, _ROWS_PER_THREAD)]
        self._parts = [(Tiles(kernel, X[run]), targets[run], weights[run]) for run in runs]

    def measure(self, centres: Singles, point: Floats) -> Measured:
        parts = parallel_map(lambda part: measure(self.loss, *part, centres, point), self._parts)
        losses, gradients, values = zip(*parts, strict=True)
        return Measured(np.sum(losses), np.sum(gradients, axis=0), np.concatenate(values))


class SampleFit(NamedTuple):
    chosen: Integers  # places among the candidates
    penalty: Penalty
    point: Floats  # their coefficients, then the bias
    values: Floats  # of the fitted rows
    held_out_loss: float
    factor: Floats  # the Cholesky factor of the last Hessian

    def gain_over(self, other: "SampleFit") -> float:
        return 1 - self.held_out_loss / other.held_out_loss if other.held_out_loss else 0.0


class Search:
    """`C` is chosen here if it is None. Without `held_out` rows the first choices stand."""

    def __init__(
        self, kernel: Kernel, candidates: Singles, fitted: Examples, held_out: Examples | None
    ) -> None:
        self.kernel, self.candidates = kernel, candidates
        self.fitted, self.held_out = fitted, held_out
        self._random = np.random.default_rng(0)

    def run(self, C: float | None, max_centres: int) -> SampleFit:
        nothing = Penalty(self.kernel, self.candidates[:0], C or _FIRST_C)
        best = self._solve(np.empty(0, np.int64), nothing, np.zeros(1))
        wanted = min(_FIRST_CENTRES, max_centres)
        while (larger := self._grown(best, wanted - len(best.chosen))) is not best:
            if C is None and len(larger.chosen) <= _MOST_CENTRES_TO_TUNE:
                larger = self._tuned(larger)
            gain = larger.gain_over(best) if len(best.chosen) else 1.0
            best = larger if gain > 0 else best
            # The more centres there are, the more a doubling costs, and the more it must gain.
            if (
                gain < min(_LEAST_GAIN * wanted / _FIRST_CENTRES, _AMPLE_GAIN)
                or wanted == max_centres
            ):
                break
            wanted = min(2 * wanted, max_centres)
        return best

    def _tuned(self, start: SampleFit) -> SampleFit:
        best = start
        for step in (_C_STEP, 1 / _C_STEP) if self.held_out else ():
            while _C_RANGE[0] < (C := best.penalty.C * step) < _C_RANGE[1]:
                trial = self._solve(best.chosen, replace(best.penalty, C=C), best.point)
                if trial.gain_over(best) < _LEAST_GAIN:
                    break
                best = trial
            if best is not start:
                break
        return best

    def _grown(self, solution: SampleFit, count: int) -> SampleFit:
        unused = np.setdiff1d(np.arange(len(self.candidates)), solution.chosen)
        tried = self._random.permutation(unused)[: _CANDIDATES_PER_CENTRE * count]
        if len(tried) > count and len(solution.chosen):
            penalty, point = self._with(solution, tried)
            loss, gradient, _ = self.fitted.measure(penalty.centres, point)
            slopes = penalty.add_to(point, loss, gradient)[1][len(solution.chosen) : -1]  # type: ignore[arg-type]
            # Chance keeps the new centres from crowding at the one steepest place.
            tried = tried[np.argsort(-np.abs(slopes) * self._random.random(len(tried)))]
        new = self._independent(solution.penalty.centres, tried[:count])
        if not len(new):
            return solution
        return self._solve(np.append(solution.chosen, new), *self._with(solution, new))

    def _with(self, solution: SampleFit, new: Integers) -> tuple[Penalty, Floats]:
        """The same machine, with further centres whose coefficients are zero."""
        centres = self.candidates[np.append(solution.chosen, new)]
        point = np.insert(solution.point, -1, np.zeros(len(new)))
        return replace(solution.penalty, centres=centres), point

    def _independent(self, centres: Singles, new: Integers) -> Integers:
        """Those of `new` that add to the span of `centres`, by a pivoted Cholesky factorisation."""
        if not len(new):
            return new
        both, n = np.vstack([centres, self.candidates[new]]), len(centres)
        matrix = Tiles(self.kernel, both).matrix(both)[:-1]
        norms = np.sqrt(np.abs(matrix.diagonal()), dtype=np.float64) + 1e-30
        matrix = matrix / norms / norms[:, None]
        root = cholesky(matrix[:n, :n] + ROUNDING / 2 * np.eye(n), lower=True)
        spanned = solve_triangular(root, matrix[:n, n:], lower=True)
        rest = matrix[n:, n:] - spanned.T @ spanned
        if rest.diagonal().max() <= 10 * ROUNDING:
            return new[:0]
        _, pivots, rank, _ = dpstrf(rest, tol=10 * ROUNDING)
        return new[pivots[:rank] - 1]

    def _solve(self, chosen: Integers, penalty: Penalty, point: Floats) -> SampleFit:
        fitted, centres = self.fitted, penalty.centres
        measured = fitted.measure(centres, point)

        def objective(at: Floats, found: Measured) -> tuple[float, Floats]:
            return penalty.add_to(at, float(found.loss), found.gradient)

        for _ in range(_HESSIANS):
            curvatures = fitted.loss.curvatures(measured.values) * fitted.weights
            factor = penalty.factor(fitted.X, curvatures, hessian_rows(len(point)))
            steps = descend(point, measured, objective, factor, _TOLERANCE, _STEPS_PER_HESSIAN)
            try:
                trial = next(steps)
                while True:
                    stop_if_cancelled()
                    trial = steps.send(fitted.measure(centres, trial))
            except StopIteration as end:
                point, measured, last_step = end.value
            if last_step is not None:
                break
        held_out_loss = float(self.held_out.measure(centres, point).loss) if self.held_out else 0.0
        return SampleFit(chosen, penalty, point, measured.values, held_out_loss, factor)


def hessian_rows(n_centres: int) -> int:
    """Enough for a fair estimate. The time grows as the rows times the square of the centres."""
    return 3 * n_centres + 4000
