"""Running a solver step by step: on a lead worker if there is a cluster, and from a checkpoint."""

import time
from typing import Any, Protocol

from dclassify.engine import Job, iterate
from dclassify.networks.history import History
from dclassify.store.checkpoint import Checkpoint

_PIECE = "solver"
_LEAST_SECONDS_BETWEEN_SAVES = 1.0
_WORK_PER_SAVE = 10  # a save is followed by this many times as long of training


class Solver(Protocol):
    """All that changes is in the state, a stored record with a `history`."""

    def start(self, history: History) -> Any: ...

    def step(self, state: Any) -> Job[Any]: ...

    def is_done(self, state: Any) -> bool: ...


def solve(solver: Solver, history: History, checkpoint: Checkpoint) -> Job[History]:
    """`history`, which holds the first parameters, when the solver has ended."""
    next_save = 0.0

    def save(state: Any) -> None:
        nonlocal next_save
        if (started := time.monotonic()) >= next_save or solver.is_done(state):
            checkpoint.save(_PIECE, state)
            seconds = time.monotonic() - started
            next_save = started + max(_LEAST_SECONDS_BETWEEN_SAVES, _WORK_PER_SAVE * seconds)

    state = checkpoint.load(_PIECE) if _PIECE in checkpoint else solver.start(history)
    ended: History = (yield from iterate(solver.step, state, solver.is_done, save)).history
    return ended
