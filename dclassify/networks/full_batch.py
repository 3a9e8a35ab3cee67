"""Solvers that take each step from the gradient of the whole table, so a step costs a pass.

RPROP is the variant iRprop- of Igel and Huesken (2000). L-BFGS is the two-loop recursion of
Nocedal (1980) with a backtracking line search, which nearly always accepts its first trial.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dclassify.data.types import Floats
from dclassify.engine import Job, settings
from dclassify.networks.history import History
from dclassify.networks.objective import Objective, Point
from dclassify.records import stored_as

_FIRST_STEP, _SMALLEST_STEP, _LARGEST_STEP = 0.02, 1e-9, 1.0
_GROW, _SHRINK = 1.2, 0.5
_MEMORY = 20
_SUFFICIENT_DECREASE = 1e-4
_MAX_TRIALS = 12
_WINDOW = 10  # iterations over which progress is judged


@stored_as("networks.RpropState")
@dataclass
class _RpropState:
    history: History
    parameters: Floats
    steps: Floats
    signs: Floats


@stored_as("networks.LbfgsState")
@dataclass
class _LbfgsState:
    history: History
    point: Point | None = None
    changes: list[tuple[Floats, Floats]] = field(default_factory=list)  # of parameters and gradient


@dataclass(frozen=True)
class _FullBatch:
    objective: Objective
    max_iter: int

    def is_done(self, state: Any) -> bool:
        history = state.history
        return history.stop_reason != "max_iter" or len(history.records) >= self.max_iter


class Rprop(_FullBatch):
    """Moves each parameter by its own step, which grows while its derivative keeps its sign."""

    def start(self, history: History) -> _RpropState:
        size = len(history.parameters)
        return _RpropState(history, history.parameters, np.full(size, _FIRST_STEP), np.zeros(size))

    def step(self, state: _RpropState) -> Job[_RpropState]:
        point = yield from self.objective.at(state.parameters)
        _record(state.history, point)
        agreement = state.signs * np.sign(point.gradient)
        steps = state.steps * np.select([agreement > 0, agreement < 0], [_GROW, _SHRINK], 1.0)
        steps = steps.clip(_SMALLEST_STEP, _LARGEST_STEP)
        signs = np.sign(point.gradient) * (agreement >= 0)
        return _RpropState(state.history, state.parameters - signs * steps, steps, signs)


class Lbfgs(_FullBatch):
    """Quasi-Newton steps, with curvature from the latest changes of parameters and gradient."""

    def start(self, history: History) -> _LbfgsState:
        if 2 * _MEMORY * history.parameters.nbytes > settings.memory() / 2:
            raise ValueError(
                f"solver='lbfgs' keeps {2 * _MEMORY} copies of the {len(history.parameters):,} "
                "weights, which do not fit in memory. Use fewer units, or another solver."
            )
        return _LbfgsState(history)

    def step(self, state: _LbfgsState) -> Job[_LbfgsState]:
        history, changes = state.history, state.changes
        point = state.point or (yield from self.objective.at(history.parameters))
        better = yield from _line_search(self.objective, point, _direction(point.gradient, changes))
        _record(history, better)
        step, turn = better.parameters - point.parameters, better.gradient - point.gradient
        if step @ turn > 1e-10 * (turn @ turn):
            return _LbfgsState(history, better, [*changes, (step, turn)][-_MEMORY:])
        if better is point and not changes and history.stop_reason == "max_iter":
            history.stop_reason = "converged"
        return _LbfgsState(history, better)  # no positive curvature here, so the old pairs mislead


def _direction(gradient: Floats, changes: list[tuple[Floats, Floats]]) -> Floats:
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


def _record(history: History, point: Point) -> None:
    history.add(point.parameters, point.loss, point.validation_loss)
    recent = [loss for loss, _ in history.records[-_WINDOW - 1 :]]
    if len(recent) > _WINDOW and max(recent) - min(recent) <= _WINDOW * history.tol * point.loss:
        history.stop_reason = "converged"
