"""From a table to the balls that a machine is trained on: compress, then refine near the margin.

BIRCH divides each class into coarse cells. A round trains a machine, measures it on the rows, and
cuts in two the cells whose hinge loss their centres tell worst, across the direction in which the
loss grows. Cells near the margin are then a ball each, and those safely beyond it are merged
again, so that most of `max_balls` is spent where it decides the model.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dclassify.balls.calibration import with_biases
from dclassify.balls.compression import Compression, Summary, join_classes
from dclassify.balls.features import Balls
from dclassify.balls.guide import Guide, Measures, sum_by
from dclassify.balls.pairs import PairSolver, Solved, Training, margins_of
from dclassify.balls.partition import Partition
from dclassify.data.randomness import derive_seed
from dclassify.data.table import Rows
from dclassify.data.types import Floats, Integers
from dclassify.engine import Job, once, progress, workspace
from dclassify.svm.metric import Coordinates
from dclassify.svm.pairwise import OneVsOne, Pair
from dclassify.svm.sampling import ClassSample, share_out

GUIDE_ROWS_PER_BALL = 50
_MOST_GUIDE_ROWS = 2_000_000
_BIAS_ROWS = 100_000
_CELLS_PER_BALL = 4
_FIRST_CELLS = 500  # cuts serve the machine better than BIRCH's cells, so it makes few
_FIRST_CELLS_PER_COLUMN = 50  # but a wide table has more separate clusters than cuts can find
_NEAR = 1.25  # the mean margin below which a cell should be a ball of its own
_FAR_SHARE = 0.1  # of `max_balls`, for the cells that are merged again
_ROUGH_TOL = 0.03


class BallFit(NamedTuple):
    training: Training
    solved: dict[Pair, Solved]
    machines: OneVsOne


@dataclass(frozen=True)
class Refinement:
    rows: Rows
    coordinates: Coordinates
    solver: PairSolver
    max_balls: int
    distance: str
    n_rounds: int
    precedes_refit: bool = False  # the balls need only be good centres, so fewer rows guide them

    def run(self) -> Job[BallFit]:
        class_rows = self.solver.class_rows
        if class_rows.sum() <= self.max_balls:
            summaries = yield from Compression(
                self.rows, self.coordinates, class_rows, self.distance
            ).run()
            return (yield from _train(self.solver, _unrefined(summaries)))
        n_present = int(np.count_nonzero(class_rows))
        n_rounds = self.n_rounds if n_present > 1 else 0
        wanted = max(_FIRST_CELLS, _FIRST_CELLS_PER_COLUMN * self.rows.schema.n_columns)
        few = max(min(self.max_balls // 8, wanted), 4 * n_present)
        n_doublings = n_rounds - (n_rounds > 1)  # the last round starts from all the balls
        n_cells = min(max(self.max_balls >> n_doublings, few), self.max_balls)
        sample = self._sample(
            "bias", max(_BIAS_ROWS // (5 if self.precedes_refit else 1), 4 * n_cells)
        )
        # Before refinement BIRCH only places the first cells, for which a sample is enough.
        quotas = share_out(n_cells, class_rows)
        compression = Compression(
            sample if n_rounds else self.rows, self.coordinates, quotas, self.distance
        )
        with progress(2 + n_rounds, "training", "step") as bar, workspace() as space:
            summaries = yield from once(compression.key, compression.run)
            bar.update()
            bias_rows = Guide(sample, self.coordinates, space)
            training = _unrefined(summaries)
            if n_rounds:
                training = yield from self._refined(training, bias_rows, bar.update)
            measured = self.solver.radius_scale is None and training.balls.scatter.any()
            trained = yield from _train(self.solver, training, bias_rows if measured else None)
            bar.update()
            return trained

    def _refined(
        self, training: Training, bias_rows: Guide, round_done: Callable[[], object]
    ) -> Job[Training]:
        rough_solver = replace(self.solver, tol=max(self.solver.tol, _ROUGH_TOL), radius_scale=None)
        partition = Partition.around(training.balls, training.classes, training.n_cells)
        n_guiding = min(max(GUIDE_ROWS_PER_BALL * self.max_balls, _BIAS_ROWS), _MOST_GUIDE_ROWS)
        n_guiding = min(n_guiding, _BIAS_ROWS) if self.precedes_refit else n_guiding
        guide = replace(bias_rows, rows=self._sample("guide", n_guiding))
        for number in range(1, self.n_rounds + 1):
            machines = (yield from _train(rough_solver, training, bias_rows)).machines
            guide.space.append(machines)
            partition = self._cut_worst(partition, (yield from guide.measure(partition)), machines)
            measures = yield from guide.measure(partition)
            cells, margins = measures.cells, _mean(measures.margins, measures.cells)
            if number == self.n_rounds and n_guiding < self.solver.class_rows.sum():
                # The final balls hold every row. Their margins move as their centres do.
                margins -= _at_centres(machines, partition.classes, cells)
                cells = yield from replace(guide, rows=self.rows).pool(partition)
                margins += _at_centres(machines, partition.classes, cells)
            training = self._as_training(cells, partition.classes, margins, machines)
            round_done()
        return training

    def _sample(self, purpose: str, size: int) -> Rows:
        seed = derive_seed(0, purpose)
        return self.rows.weighted(
            ClassSample.of_size(size, self.rows, self.solver.class_rows, seed)
        )

    def _cut_worst(self, partition: Partition, measures: Measures, machines: OneVsOne) -> Partition:
        cells = measures.cells
        margins = _mean(measures.margins, cells)
        of_mean = _hinge(margins)
        of_centre = _hinge(_at_centres(machines, partition.classes, cells))
        error = measures.loss + cells.weight * (np.abs(of_mean - of_centre) - of_mean).sum(axis=1)
        divisible = np.flatnonzero((cells.scatter > 0) & (measures.loss > 0) & (error > 0))
        n_near = np.count_nonzero(
            (cells.count > 0) & (self._nearest(margins, partition.classes) < _NEAR)
        )
        n_cuts = max(self.max_balls - self._n_far_balls - n_near, self.max_balls - len(partition))
        n_cuts = min(n_cuts, _CELLS_PER_BALL * self.max_balls - len(partition))
        worst = divisible[np.argsort(-error[divisible], kind="stable")[: max(n_cuts, 0)]]
        normals = measures.slope[worst]
        return partition.cut(worst, normals, (normals * cells.centre[worst]).sum(axis=1))

    @property
    def _n_far_balls(self) -> int:
        return max(int(_FAR_SHARE * self.max_balls), int(np.count_nonzero(self.solver.class_rows)))

    def _nearest(self, margins: Floats, classes: Integers) -> Floats:
        """Each cell's least margin against another class."""
        rivals = (self.solver.class_rows > 0) & (np.arange(margins.shape[1]) != classes[:, None])
        return margins.min(axis=1, where=rivals, initial=np.inf)

    def _as_training(
        self, cells: Balls, classes: Integers, margins: Floats, machines: OneVsOne
    ) -> Training:
        filled = cells.count > 0
        cells, classes, margins = cells[filled], classes[filled], margins[filled]
        _, first, group = np.unique(self._groups(cells, classes, margins), True, True)
        balls = cells.pooled(group, len(first))
        of_rows = _mean(sum_by(group, margins * cells.weight[:, None], len(first)), balls)
        allowances = _at_centres(machines, classes[first], balls) - of_rows
        allowances[balls.scatter == 0] = 0
        n_cells = np.bincount(classes, minlength=margins.shape[1])
        return Training(balls, classes[first], allowances, n_cells)

    def _groups(self, cells: Balls, classes: Integers, margins: Floats) -> Integers:
        """A number for each cell. Those furthest beyond the margin share one with neighbours."""
        groups = np.arange(len(cells))
        if len(cells) <= self.max_balls:
            return groups
        order = np.argsort(self._nearest(margins, classes), kind="stable")
        far = order[self.max_balls - self._n_far_balls :]
        n_far = np.bincount(classes[far], minlength=margins.shape[1])
        coarse = Partition.around(cells[far], classes[far], share_out(self._n_far_balls, n_far))
        groups[far] = len(cells) + coarse.locate(cells[far], classes[far], len(n_far))
        return groups


def _train(solver: PairSolver, training: Training, bias_rows: Guide | None = None) -> Job[BallFit]:
    """Solve the ball problems, and set their biases on `bias_rows`.

    With a wrong bias only one class's cells would be cut, and the rounds would oscillate.
    """
    solved = yield from solver.solve(training)
    machines = solver.assemble(solved)
    if bias_rows is not None:
        machines = with_biases(machines, (yield from bias_rows.score(machines)))
    return BallFit(training, solved, machines)


def _unrefined(summaries: list[Summary]) -> Training:
    balls, classes = join_classes([summary.balls for summary in summaries])
    sizes = np.bincount(classes, minlength=len(summaries))
    return Training(balls, classes, np.zeros((len(balls), len(sizes))), sizes)


def _mean(sums: Floats, balls: Balls) -> Floats:
    return sums / np.where(balls.count > 0, balls.weight, 1)[:, None]


def _at_centres(machines: OneVsOne, classes: Integers, balls: Balls) -> Floats:
    """The margins of the centres, and zeros for empty balls."""
    return margins_of(machines, balls.centre, classes) * (balls.count > 0)[:, None]


def _hinge(margins: Floats) -> Floats:
    return np.maximum(1 - margins, 0)
