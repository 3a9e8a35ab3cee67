"""The four machines, each posed as the solver's one problem (Chang and Lin, LIBSVM, 2011).

A row's weight multiplies its box. Regression has two variables a row, one per side of the tube.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from dclassify.engine import warn
from dclassify.svm.kernel import Kernel
from dclassify.svm.solver import Solution, solve

# Under this share of the summed weight, a nu machine's margin is lost in the kernel's rounding.
_LEAST_MARGIN = 1e-8
_NU_GROWTH = 1.25


@dataclass(frozen=True)
class Fit:
    """A coefficient for each row, most of them zero, and the dual objective that was reached."""

    coefficients: np.ndarray
    bias: float
    objective: float
    steps: int


class Posed(NamedTuple):
    """The solver's variables."""

    rows: np.ndarray
    signs: np.ndarray
    linear: np.ndarray | float
    upper: np.ndarray


class Formulation(Protocol):
    def fit(self, X: np.ndarray, target: np.ndarray, weights: np.ndarray) -> Fit:
        """In classification the target is +1 or -1, and both occur."""


@dataclass(frozen=True)
class Solver:
    """What all formulations ask of the solver."""

    kernel: Kernel
    tol: float
    max_steps: int | None = None

    def warn_unless(self, converged: bool) -> None:
        if not converged:
            warn(
                "The SVM solver stopped before it reached tol, so the model is approximate. "
                "Use scale='robust' or a smaller C, or raise max_iter or tol.",
                ConvergenceWarning,
            )

    def fit_of(self, solution: Solution, coefficients: np.ndarray, divisor: float = 1.0) -> Fit:
        self.warn_unless(solution.converged)
        objective = solution.objective / divisor**2
        return Fit(coefficients / divisor, solution.bias / divisor, objective, solution.steps)

    def on(self, X: np.ndarray) -> partial[Solution]:
        return partial(solve, self.kernel, X, tol=self.tol, max_steps=self.max_steps)


@dataclass(frozen=True)
class CClassification:
    solver: Solver
    C: float

    def pose(self, target: np.ndarray, weights: np.ndarray) -> Posed:
        return Posed(np.arange(len(target)), target, -1.0, self.C * weights)

    def fit(self, X: np.ndarray, target: np.ndarray, weights: np.ndarray) -> Fit:
        solution = self.solver.on(X)(*self.pose(target, weights)[1:])
        return self.solver.fit_of(solution, target * solution.alpha)


@dataclass(frozen=True)
class NuClassification:
    """The result is divided by the margin, so that the margin lies at +-1 as in the C form."""

    solver: Solver
    nu: float

    def fit(self, X: np.ndarray, target: np.ndarray, weights: np.ndarray) -> Fit:
        weights = weights / weights.mean()  # the unit of the weights cancels in the division
        # Each class carries this mass. A fold, or a member of an ensemble, may allow less.
        most = min(weights[target > 0].sum(), weights[target < 0].sum())
        mass = min(self.nu * weights.sum() / 2, most)
        solution = self._solve(X, target, weights, mass)
        while solution.margin <= _LEAST_MARGIN * mass:
            warn(
                f"Two classes overlap so much that nu={self.nu:g} leaves no margin between them. "
                "Their machine uses a larger nu where one is feasible. Raise nu or gamma.",
                ConvergenceWarning,
            )
            if mass == most or not solution.converged:
                break
            mass = min(mass * _NU_GROWTH, most)
            solution = self._solve(X, target, weights, mass)
        margin = max(solution.margin, _LEAST_MARGIN * mass)
        return self.solver.fit_of(solution, target * solution.alpha, margin)

    def _solve(self, X: np.ndarray, signs: np.ndarray, box: np.ndarray, mass: float) -> Solution:
        run = partial(self.solver.on(X), signs, 0.0, box, fixed_sums=True)
        solution = run(_fill(box * (signs > 0), mass) + _fill(box * (signs < 0), mass))
        tol, least = self.solver.tol, _LEAST_MARGIN * mass
        # The division would magnify the error of a narrow margin, so that is solved more finely.
        while solution.converged and tol > 2 * self.solver.tol * max(solution.margin, least):
            tol = max(self.solver.tol * max(solution.margin, least), tol / 100)
            finer = run(solution.alpha, tol=tol)
            solution = replace(finer, steps=solution.steps + finer.steps)
            if solution.margin + tol <= least:
                break
        return solution


@dataclass(frozen=True)
class EpsilonRegression:
    solver: Solver
    C: float
    epsilon: float

    def pose(self, target: np.ndarray, weights: np.ndarray) -> Posed:
        return _pose_tube(target, self.C * weights, self.epsilon)

    def fit(self, X: np.ndarray, target: np.ndarray, weights: np.ndarray) -> Fit:
        return _fit_tube(self.solver, X, target, self.C * weights, self.epsilon, None)


@dataclass(frozen=True)
class NuRegression:
    solver: Solver
    C: float
    nu: float

    def fit(self, X: np.ndarray, target: np.ndarray, weights: np.ndarray) -> Fit:
        box = self.C * weights
        start = np.tile(_fill(box, self.nu * box.sum() / 2), 2)
        return _fit_tube(self.solver, X, target, box, 0.0, start)


# These start from zero, so each block can pose its own variables. The nu forms do not.
CostFormulation = CClassification | EpsilonRegression


def _pose_tube(target: np.ndarray, box: np.ndarray, epsilon: float) -> Posed:
    signs, rows = np.repeat([1.0, -1.0], len(target)), np.tile(np.arange(len(target)), 2)
    return Posed(rows, signs, epsilon - signs * target[rows], box[rows])


def _fit_tube(
    solver: Solver,
    X: np.ndarray,
    target: np.ndarray,
    box: np.ndarray,
    epsilon: float,
    start: np.ndarray | None,
) -> Fit:
    """With a `start`, its sums are kept, and they set the tube's width in place of `epsilon`."""
    centre = float(np.median(target))  # an offset would cost the scores their precision
    rows, signs, linear, upper = _pose_tube(target - centre, box, epsilon)
    solution = solver.on(X)(signs, linear, upper, start, rows=rows, fixed_sums=start is not None)
    fit = solver.fit_of(solution, np.bincount(rows, signs * solution.alpha))
    return replace(fit, bias=fit.bias + centre)


def _fill(box: np.ndarray, total: float) -> np.ndarray:
    """Fill the boxes in turn until they hold `total`."""
    if total >= box.sum() * (1 - 1e-12):
        return box
    return np.clip(total - (np.cumsum(box) - box), 0, box)
