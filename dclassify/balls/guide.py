"""Passes that put rows into their cells, and measure a machine on them.

A kernel machine is too slow to evaluate on every row of a large table, so refinement is guided by a
bounded sample of each class. The sample stays with its blocks: only tallies cross the network.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from dclassify.balls.compression import join_classes, rows_by_class
from dclassify.balls.features import Balls
from dclassify.balls.pairs import margins_of
from dclassify.balls.partition import Partition
from dclassify.data.block import Block
from dclassify.data.table import Rows
from dclassify.data.types import Floats, Integers
from dclassify.engine import Job, Workspace, summarise
from dclassify.jit import kernel
from dclassify.svm.metric import Coordinates
from dclassify.svm.pairwise import OneVsOne

Scores = list[Floats]  # per class, a row of each row's weight and then its margins


class Tally(NamedTuple):
    """Balls with the number of the cell that each lies in, and weighted sums over their rows."""

    cell: Integers
    balls: Balls
    sums: Floats
    is_total: bool = False


class Measures(NamedTuple):
    """A machine on the rows of each cell. The last three are weighted sums."""

    cells: Balls
    margins: Floats  # cells x opposing classes
    loss: Floats  # hinge loss
    slope: Floats  # cells x columns: the loss times the row's offset from the centre


@dataclass(frozen=True)
class Guide:
    """Passes over `rows`. `space` holds the machines that were measured, and the per-row caches."""

    rows: Rows
    coordinates: Coordinates
    space: Workspace

    def pool(self, partition: Partition) -> Job[Balls]:
        """The rows of each cell, as a ball. This pass caches nothing, so it suits a whole table."""
        return (yield from self._tally(partial(self._pool, partition), partition)).balls

    def measure(self, partition: Partition) -> Job[Measures]:
        """The latest machine on the rows of each cell. `partition` may only grow between calls."""
        visit = partial(self._measure, partition, len(self.space) - 1)
        _, cells, sums, _ = yield from self._tally(visit, partition)
        margins, loss, moment = np.split(sums, [-1 - cells.n_columns, -cells.n_columns], axis=1)
        return Measures(cells, margins, loss[:, 0], moment - loss * cells.centre)

    def score(self, machines: OneVsOne) -> Job[Scores]:
        return summarise(partial(self._score, machines), join_scores)

    def _tally(self, visit: partial[list[Tally]], partition: Partition) -> Job[Tally]:
        n_cells = len(partition)
        nbytes = 4 * Balls.bytes_for(n_cells, self.coordinates.width + self.rows.schema.n_classes)
        return _total((yield from summarise(visit, partial(_merge, n_cells), nbytes)), n_cells)

    def _pool(self, partition: Partition, block: Block) -> list[Tally]:
        points, classes = self._read(block)
        cell = partition.locate(points, classes, self.rows.schema.n_classes)
        return [_total([Tally(cell, points, np.empty((len(points), 0)))], len(partition))]

    def _measure(self, partition: Partition, number: int, block: Block) -> list[Tally]:
        points, classes = self._cached_rows(block)
        unmeasured = classes, self.rows.schema.n_classes, np.empty(0), None
        cell, n_cells, margins, measured = block.recall("measured", self.space) or unmeasured
        cell = partition.locate(points, cell, n_cells)
        if measured != number:
            margins = margins_of(self.space[number], points.centre, classes)
        block.keep("measured", (cell, len(partition), margins, number), self.space)
        loss = np.maximum(1 - margins, 0).sum(axis=1, keepdims=True)
        sums = np.hstack([margins, loss, loss * points.centre]) * points.weight[:, None]
        return [Tally(cell, points, sums)]

    def _score(self, machines: OneVsOne, block: Block) -> Scores:
        points, classes = self._cached_rows(block)
        scores = np.column_stack([points.weight, margins_of(machines, points.centre, classes)])
        return np.split(scores, np.searchsorted(classes, range(1, self.rows.schema.n_classes)))

    def _cached_rows(self, block: Block) -> tuple[Balls, Integers]:
        name: tuple = "rows", self.rows.weighting
        return block.cached(name, partial(self._read, block), self.space)

    def _read(self, block: Block) -> tuple[Balls, Integers]:
        return join_classes(rows_by_class(self.rows, self.coordinates, block))


def join_scores(*parts: Scores) -> Scores:
    return [np.concatenate(of_class) for of_class in zip(*parts, strict=True)]


def sum_by(group: Integers, values: Floats, n_groups: int) -> Floats:
    sums = np.zeros((n_groups, values.shape[1]))
    _add_by(group, values, sums)
    return sums


@kernel
def _add_by(group: Integers, values: Floats, sums: Floats) -> None:
    for i in range(len(group)):
        for j in range(values.shape[1]):
            sums[group[i], j] += values[i, j]


def _merge(n_cells: int, left: list[Tally], right: list[Tally]) -> list[Tally]:
    """A block may have far fewer sampled rows than there are cells, so totalling is put off."""
    both = left + right
    return both if sum(len(each.cell) for each in both) < n_cells else [_total(both, n_cells)]


def _total(tallies: list[Tally], n_cells: int) -> Tally:
    """One entry per cell. A first tally that is already so is added to in place."""
    total, *others = tallies
    if not total.is_total:
        balls, sums = (
            total.balls.pooled(total.cell, n_cells),
            sum_by(total.cell, total.sums, n_cells),
        )
        total = Tally(np.arange(n_cells), balls, sums, is_total=True)
    for cell, balls, sums, _ in others:
        total.balls.absorb(balls, cell)
        _add_by(cell, sums, total.sums)
    return total
