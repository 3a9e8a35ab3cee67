"""The ball problem of one pair of classes, on the SVM's solver.

    minimise 1/2 |w|^2 + sum cost_i xi_i
    subject to y_i (w . phi(c_i) + b) - r_i |w| >= margin_i - xi_i,  xi_i >= 0

With v = sum a_i y_i phi(c_i), the optimum has w = damping v and |w| = |v| - sum a_i r_i. For a
given |w| and damping this is an ordinary SVM with the margins `margin_i + r_i |w|` and the boxes
`damping cost_i`, so warm-started solves are repeated until both settle.
"""

from typing import NamedTuple

import numpy as np

from dclassify.balls.features import Balls
from dclassify.data.types import Floats, Singles
from dclassify.svm.kernel import Kernel
from dclassify.svm.solver import solve

_MAX_SOLVES = 200
_COLLAPSE_GAP = 1e-4  # w counts as zero once the dual shows that no w gains more than this share


class BallProblem(NamedTuple):
    centres: Singles
    signs: Floats
    costs: Floats
    radii: Floats  # in kernel space
    margins: Floats


class BallSolution(NamedTuple):
    """w = sum beta_i y_i phi(c_i)."""

    beta: Floats
    bias: float
    objective: float
    converged: bool
    collapsed: bool


def solve_balls(kernel: Kernel, problem: BallProblem, tol: float) -> BallSolution:
    centres, signs, costs, radii, margins = problem
    constant = _best_constant(problem) if radii.any() else None
    norm, damping, beta = 0.0, 1.0, None
    for _ in range(_MAX_SOLVES):
        svm = solve(kernel, centres, signs, -(margins + radii * norm), damping * costs, beta, tol)
        new_norm = float(np.sqrt(max(svm.squared_norm, 0.0)))
        pull = float(svm.alpha @ radii) / damping
        dual = svm.alpha @ margins / damping - max(new_norm / damping - pull, 0) ** 2 / 2
        if constant and (dual >= constant.objective * (1 - _COLLAPSE_GAP) or not new_norm):
            return constant
        new_damping = new_norm / (new_norm + pull) if pull else 1.0
        change = max(abs(new_damping / damping - 1), abs(new_norm - norm) * radii.max())
        if change <= tol:
            break
        norm, damping, beta = new_norm, new_damping, svm.alpha * (new_damping / damping)
    slack = np.maximum(margins + radii * new_norm - signs * (svm.outputs + svm.bias), 0)
    objective = new_norm**2 / 2 + float(costs @ slack)
    if constant and constant.objective <= objective:
        return constant
    return BallSolution(svm.alpha, svm.bias, objective, svm.converged and change <= tol, False)


def _best_constant(problem: BallProblem) -> BallSolution:
    """The optimum at w = 0, for margins of 1: every row gets the heavier class."""
    excess = float(problem.signs @ problem.costs)
    objective = float(problem.costs.sum()) - abs(excess)
    return BallSolution(np.zeros(len(problem.signs)), float(np.sign(excess)), objective, True, True)


def kernel_radii(kernel: Kernel, balls: Balls) -> Floats:
    """The distance in kernel space from each centre c to c + R u.

    The unit vector u points from the origin through c, where a polynomial kernel stretches most.
    It makes no difference to the linear and Gaussian kernels.
    """
    if kernel.name == "linear":
        return balls.radius
    centre = balls.centre
    direction = np.where(centre.any(axis=1, keepdims=True), centre, 1.0)
    edge = centre + direction * (balls.radius / np.linalg.norm(direction, axis=1))[:, None]
    ends = kernel.paired(centre, centre) + kernel.paired(edge, edge)
    return np.sqrt(np.maximum(ends - 2 * kernel.paired(centre, edge), 0))
