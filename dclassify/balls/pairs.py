"""The ball problems of all pairs of classes, solved side by side."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dclassify.balls.features import Balls
from dclassify.balls.problem import BallProblem, kernel_radii, solve_balls
from dclassify.data.inputs import slices
from dclassify.data.types import Floats, Integers
from dclassify.engine import Job, capacity, gather, parallel_map, together
from dclassify.svm.kernel import Kernel
from dclassify.svm.pairwise import Machine, OneVsOne, Pair, class_pairs

_ROWS_PER_CELL_AT_FULL_COST = 12
_VALUES_AT_ONCE = 2**22


class Training(NamedTuple):
    """Balls to train on."""

    balls: Balls
    classes: Integers
    allowances: Floats  # balls x opposing classes: how much nearer the rows lie than the centre
    n_cells: Integers  # per class, how finely its rows were told apart


class Solved(NamedTuple):
    machine: Machine
    effective_C: float
    objective: float
    converged: bool
    collapsed: bool


@dataclass(frozen=True)
class PairSolver:
    """A `radius_scale` of None uses the measured allowances in place of the radii."""

    kernel: Kernel
    C: float
    tol: float
    class_rows: Integers
    radius_scale: float | None = None

    def solve(self, training: Training) -> Job[dict[Pair, Solved]]:
        sizes = np.bincount(training.classes, minlength=len(self.class_rows))
        pairs = [(a, b) for a, b in class_pairs(len(sizes)) if sizes[a] and sizes[b]]
        pairs.sort(key=lambda pair: -sizes[list(pair)].sum())
        cluster = capacity()
        if not (cluster.remote and pairs[1:]):
            return self._solve_batch(training, pairs)
        n_tasks = min(cluster.slots, len(pairs))
        tasks = [partial(self._solve_batch, training, pairs[at::n_tasks]) for at in range(n_tasks)]
        batches = yield from together(gather(_no_rows, task, 0) for task in tasks)
        return {pair: solved for batch in batches for pair, solved in batch.items()}

    def assemble(self, solved: dict[Pair, Solved]) -> OneVsOne:
        machines = {pair: each.machine for pair, each in solved.items()}
        return OneVsOne.assemble(self.kernel, self.class_rows > 0, machines)

    def _solve_batch(self, training: Training, pairs: list[Pair], *_: Any) -> dict[Pair, Solved]:
        results = parallel_map(partial(self._solve_pair, training), pairs)
        return dict(zip(pairs, results, strict=True))

    def _solve_pair(self, training: Training, pair: Pair) -> Solved:
        ids = np.flatnonzero(np.isin(training.classes, pair))
        balls, is_first = training.balls[ids], training.classes[ids] == pair[0]
        signs, centres = np.where(is_first, 1.0, -1.0), balls.centre.astype(np.float32)
        radii, margins = np.zeros(len(ids)), np.ones(len(ids))
        if self.radius_scale is None:
            margins += training.allowances[ids, np.where(is_first, pair[1], pair[0])]
        else:
            radii += self.radius_scale * kernel_radii(self.kernel, balls)
        cost = self._effective_cost(training, pair) if balls.scatter.any() else self.C
        problem = BallProblem(centres, signs, cost * balls.weight, radii, margins)
        found = solve_balls(self.kernel, problem, self.tol)
        at = np.flatnonzero(found.beta)
        machine = Machine(ids[at], centres[at], (signs * found.beta)[at], found.bias)
        return Solved(machine, cost, found.objective, found.converged, found.collapsed)

    def _effective_cost(self, training: Training, pair: Pair) -> float:
        """Both classes pull equally hard, so it is the smaller one that sets the total cost."""
        n_rows = 2 * self.class_rows[list(pair)].min()
        return reduced_cost(self.C, training.n_cells[list(pair)].sum(), n_rows)


def reduced_cost(C: float, n_cells: int, n_rows: int) -> float:
    """With the full cost of very many rows, a machine would fit the centres instead of the rows."""
    return C * min(1.0, float(_ROWS_PER_CELL_AT_FULL_COST * n_cells / n_rows))


def _no_rows(block: Any) -> None:
    """A gather of nothing is how a job has work done on a worker."""


def margins_of(machines: OneVsOne, points: Floats, classes: Integers) -> Floats:
    """Points x classes: the decision value for the point's class against each other class.

    Against its own class, or one that has no rows, a point has the margin 1, which costs nothing.
    """
    n_classes = len(machines.present)
    place = np.zeros((n_classes, n_classes), int)
    place[np.triu_indices(n_classes, 1)] = np.arange(len(machines.biases))
    place += place.T
    signs = np.sign(np.arange(n_classes) - np.arange(n_classes)[:, None]) * machines.present
    margins = np.ones((len(points), n_classes))
    if n_classes == 1 or not len(points):
        return margins
    for run in slices(len(points), max(1, _VALUES_AT_ONCE // n_classes**2)):
        values = machines.decision_values(points[run].astype(np.float32))
        own = classes[run]
        signed = np.take_along_axis(values, place[own], axis=1) * signs[own]
        np.copyto(margins[run], signed, where=signs[own] != 0)
    return margins
