"""Solvers that take each step from the gradient of the whole table, so a step costs a pass.

RPROP is the variant iRprop- of Igel and Huesken (2000). L-BFGS is the two-loop recursion of
Nocedal (1980) with a backtracking line search, which nearly always accepts its first trial.
"""

from collections import deque

import numpy as np

from dclassify.data.types import Floats
from dclassify.engine import Job
from dclassify.networks.history import History
from dclassify.networks.objective import Objective, Point

_FIRST_STEP, _SMALLEST_STEP, _LARGEST_STEP = 0.02, 1e-9, 1.0
_GROW, _SHRINK = 1.2, 0.5
_MEMORY = 20
_SUFFICIENT_DECREASE = 1e-4
_MAX_TRIALS = 12
_WINDOW = 10  # iterations over which progress is judged


def rprop(objective: Objective, history: History, max_iter: int) -> Job[History]:
    """Move each parameter by its own step, which grows while its derivative keeps its sign."""
    parameters = history.parameters
    steps, signs = np.full(len(parameters), _FIRST_STEP), np.zeros(len(parameters))
    for _ in range(max_iter):
        point = yield from objective.at(parameters)
        if _record_and_stop(history, point):
            break
        agreement = signs * np.sign(point.gradient)
        steps *= np.select([agreement > 0, agreement < 0], [_GROW, _SHRINK], 1.0)
        steps = steps.clip(_SMALLEST_STEP, _LARGEST_STEP)
        signs = np.sign(point.gradient) * (agreement >= 0)
        parameters = parameters - signs * steps
    return history


def lbfgs(objective: Objective, history: History, max_iter: int) -> Job[History]:
    """Quasi-Newton steps, with curvature from the latest changes of parameters and gradient."""
    point = yield from objective.at(history.parameters)
    changes: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)
    for _ in range(max_iter):
        better = yield from _line_search(objective, point, _direction(point.gradient, changes))
        if _record_and_stop(history, better):
            break
        step, turn = better.parameters - point.parameters, better.gradient - point.gradient
        if step @ turn > 1e-10 * (turn @ turn):
            changes.append((step, turn))
        elif changes:  # no positive curvature here, so the old pairs mislead
            changes.clear()
        elif better is point:
            history.stop_reason = "converged"
            break
        point = better
    return history


def _direction(gradient: Floats, changes: deque[tuple[Floats, Floats]]) -> Floats:
    if not changes:
        return -gradient / max(1.0, float(np.linalg.norm(gradient)))
    direction, shares = -gradient, []
    for step, turn in reversed(changes):
        shares.append(step @ direction / (step @ turn))
        direction -= shares[-1] * turn
    step, turn = changes[-1]
    direction *= step @ turn / (turn @ turn)
    for (step, turn), share in zip(changes, reversed(shares), strict=True):
        direction += (share - turn @ direction / (step @ turn)) * step
    return direction


def _line_search(objective: Objective, start: Point, direction: Floats) -> Job[Point]:
    """The first point along `direction` that is enough better, or else `start`."""
    slope, length = start.gradient @ direction, 1.0
    for _ in range(_MAX_TRIALS if slope < 0 else 0):
        trial = yield from objective.at(start.parameters + length * direction)
        if trial.loss < start.loss + _SUFFICIENT_DECREASE * length * slope:
            return trial
        length /= 4
    return start


def _record_and_stop(history: History, point: Point) -> bool:
    history.add(point.parameters, point.loss, point.validation_loss)
    recent = [loss for loss, _ in history.records[-_WINDOW - 1 :]]
    if len(recent) > _WINDOW and max(recent) - min(recent) <= _WINDOW * history.tol * point.loss:
        history.stop_reason = "converged"
    return history.stop_reason != "max_iter"
