"""The one solver behind every machine.

    minimise 1/2 a'Qa + p'a    with Q_ij = y_i y_j k(x_i, x_j),  0 <= a <= upper,  y'a constant

The nu forms also hold the sum of each sign constant. A round picks a working set of
violators, keeping up to half of the last one (Wen et al., ThunderSVM, 2018), optimises it by SMO,
and updates every score from the variables that moved. When most variables have settled at a bound,
the others are solved as a smaller problem of the same kind, and the settled ones catch up
afterwards in one step (shrinking; Joachims, 1999). A problem that fits one set needs no choosing.

Memory is a few copies of the rows and one working set's kernel matrix. Nothing crosses the network.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dclassify.engine import stop_if_cancelled
from dclassify.svm import smo
from dclassify.svm.kernel import Kernel, Points

_SET_WORK = 2**20  # multiply-adds in a row of the set's matrix: wide rows must still fit the cache
_LEAST_SET = 128
_STEPS_PER_MEMBER = 20
_LEAST_CHARGE = 64  # steps that a round counts for, so that the limit on steps also limits rounds
_ROUND_GOAL = 0.25  # a working set is left when its gap is this share of the problem's
_SHRUNK_GOAL = 0.02  # and so is a shrunk problem
_WHOLE_GOAL = 1e-4  # and a set that holds the whole problem, whose float32 scores allow no less
_SHRINK_BELOW = 0.6  # the share of unsettled variables at which shrinking pays
_MOST_EXPONENT = 24  # of a tolerance in base 2, either way
_GOLDEN_SECTION = (math.sqrt(5) - 1) / 2


@dataclass(frozen=True)
class Solution:
    """The decision value of a variable's row is `outputs + bias`."""

    alpha: np.ndarray
    outputs: np.ndarray  # sum_j alpha_j y_j k(x_i, x_j)
    bias: float
    margin: float  # the multiplier of the nu forms' second constraint, otherwise 0
    squared_norm: float  # a'Qa
    objective: float
    converged: bool
    steps: int


def solve(
    kernel: Kernel,
    X: np.ndarray,
    signs: np.ndarray,
    linear: np.ndarray | float,
    upper: np.ndarray,
    start: np.ndarray | None = None,
    tol: float = 1e-3,
    *,
    rows: np.ndarray | None = None,
    fixed_sums: bool = False,
    max_steps: int | None = None,
) -> Solution:
    """Minimise until no pair of variables violates optimality by more than `tol`.

    Variable i has the sign `signs[i]` and belongs to row `rows[i]` of `X`, by default row i.
    `start` is moved into the box and balanced, so that `signs @ alpha` is zero. With `fixed_sums`
    the variables of each sign keep the sum they start with.
    """
    signs, upper = np.array(signs, np.float64), np.array(upper, np.float64)
    rows = np.arange(len(signs)) if rows is None else rows
    alpha = np.zeros(len(signs)) if start is None else np.clip(start, 0, upper)
    if start is not None and not fixed_sums:
        alpha = _balanced(alpha, signs)
    order, groups = _arrange(signs, fixed_sums)
    slopes = signs * linear
    bounds = (signs * upper)[order]
    variables = smo.Variables.of(-slopes[order], (signs * alpha)[order], bounds, groups)
    # A linear machine does not depend on the origin, but float32 products do.
    origin = (
        X.mean(axis=0, dtype=np.float64).astype(np.float32) if kernel.name == "linear" else None
    )
    points = Points.of(kernel, X if origin is None else X - origin)
    kernel.require_range(points.X)
    problem = Problem(points, rows[order], variables)
    if start is not None:
        problem.update_scores(np.arange(len(X)), np.bincount(rows, signs * alpha, len(X)))
    steps = problem.minimise(tol, max_steps or default_steps(len(signs)))

    outputs = -slopes
    outputs[order] -= variables.score
    alpha[order] = np.abs(variables.beta)
    squared_norm, linear_part = float(signs * alpha @ outputs), float(signs * alpha @ slopes)
    violation = smo.find_violation(variables)
    multipliers = smo.multipliers(variables, violation)
    first, last = multipliers[0], multipliers[-1]
    shift = 0.0 if origin is None else float(np.bincount(rows, signs * alpha) @ points.X @ origin)
    return Solution(
        alpha=alpha,
        outputs=outputs + shift,
        bias=(first + last) / 2 - shift,
        margin=(first - last) / 2,
        squared_norm=squared_norm,
        objective=squared_norm / 2 + linear_part,
        converged=violation.gap <= tol,
        steps=steps,
    )


def default_steps(n_variables: int) -> int:
    return 20_000_000 + 1000 * n_variables


def _balanced(alpha: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Scale down the heavier sign. Mere rounding is left, so that variables stay at a bound."""
    positive, negative = alpha[signs > 0].sum(), alpha[signs < 0].sum()
    lighter, heavier = sorted((positive, negative))
    if heavier - lighter <= 1e-12 * heavier:
        return alpha
    return np.where((signs > 0) == (positive > negative), alpha * (lighter / heavier), alpha)


def _arrange(signs: np.ndarray, by_sign: bool) -> tuple[np.ndarray, np.ndarray]:
    """An order of the variables and the limits of its groups, negative signs first.

    The order is scattered, so that ties in a sorted table do not all fall in one of its corners.
    """
    stride = round(len(signs) * _GOLDEN_SECTION)
    while math.gcd(stride, len(signs)) > 1:
        stride += 1
    order = np.arange(len(signs)) * stride % len(signs)
    if not by_sign:
        return order, np.array([0, len(signs)])
    order = order[np.argsort(signs[order] > 0, kind="stable")]
    return order, np.array([0, np.count_nonzero(signs < 0), len(signs)])


@dataclass
class Problem:
    """Variables in the signed form of `smo`, with the row of each. They change in place."""

    points: Points
    rows: np.ndarray
    variables: smo.Variables

    def minimise(self, tol: float, max_steps: int) -> int:
        """Run rounds until the gap is `tol`, the steps run out or none helps; count the steps."""
        set_size = min(max(_SET_WORK // self.points.row_work, _LEAST_SET), smo.MAX_WORKING_SET)
        ages = np.zeros(len(self.rows), np.int64)
        random, steps, may_shrink = np.random.default_rng(0), 0, False
        while steps < max_steps:
            stop_if_cancelled()
            _, _, gap, unsettled = violation = smo.find_violation(self.variables)
            if gap <= tol:
                break
            if len(self.rows) <= set_size:
                goal = max(0.9 * tol, gap * _WHOLE_GOAL)
                taken = self._optimise(np.flatnonzero(unsettled), goal, max_steps - steps)
            elif may_shrink and unsettled.mean() < _SHRINK_BELOW:
                goal = max(tol, gap * _SHRUNK_GOAL)
                taken, may_shrink = self._minimise_part(unsettled, goal, max_steps - steps), False
            else:
                levels, draws = smo.multipliers(self.variables, violation), random.random(len(ages))
                members = smo.choose_working_set(
                    self.variables, unsettled, ages, set_size, levels, draws
                )
                ages = (ages + 1) * np.bincount(members, minlength=len(ages))
                goal = max(0.9 * tol, gap * _ROUND_GOAL)
                taken, may_shrink = self._optimise(members, goal, max_steps - steps), True
            if taken == 0:
                break
            steps += max(taken, _LEAST_CHARGE)
        return steps

    def update_scores(self, rows: np.ndarray, changes: np.ndarray) -> None:
        """Bring the scores up to date with changes to the coefficients of `rows`."""
        moved = changes.nonzero()[0]
        if len(moved):
            packed, places = self._packed
            self.variables.score[:] -= self.points.expand(packed, rows[moved], changes[moved])[
                places
            ]

    def _optimise(self, members: np.ndarray, tol: float, max_steps: int) -> int:
        rows, chosen = self.rows[members], self.variables.only(members)
        max_steps = min(max_steps, _STEPS_PER_MEMBER * max(len(members), _LEAST_SET))
        # SMO squares scores in float32, which targets in huge or tiny units would take out of
        # range. Dividing the whole problem by a power of two changes no digit of its solution.
        exponent = math.frexp(tol)[1]
        unit = 2.0 ** (exponent - max(-_MOST_EXPONENT, min(exponent, _MOST_EXPONENT)))
        score, beta, low, high, groups = chosen
        scaled = smo.Variables(score / unit, beta / unit, low / unit, high / unit, groups)
        beta, steps = smo.optimise(self.points.block(rows), scaled, tol / unit, max_steps)
        beta *= unit
        self.update_scores(rows, beta - chosen.beta)
        self.variables.beta[members] = beta
        return steps

    def _minimise_part(self, unsettled: np.ndarray, tol: float, max_steps: int) -> int:
        inside, outside = np.flatnonzero(unsettled), np.flatnonzero(~unsettled)
        score, beta, *_ = self.variables
        part = self._part(inside)
        steps = part.minimise(tol, max_steps)
        rest = self._part(outside)
        rest.update_scores(part.rows, part.variables.beta - beta[inside])
        beta[inside], score[inside] = part.variables.beta, part.variables.score
        score[outside] = rest.variables.score
        return steps

    def _part(self, places: np.ndarray) -> "Problem":
        return Problem(self.points, self.rows[places], self.variables.only(places))

    @cached_property
    def _packed(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct rows (regression has two variables for each), and each variable's place."""
        is_used = np.bincount(self.rows) > 0
        return self.points.pack(np.flatnonzero(is_used)), np.cumsum(is_used)[self.rows] - 1
