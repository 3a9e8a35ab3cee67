"""Passes that put rows into their cells, and measure a machine on them.

A kernel machine is too slow to evaluate on every row of a large table, so refinement is guided by a
bounded sample of each class. The sample stays with its blocks: only tallies cross the network.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dclassify.balls.compression import join_classes, rows_by_class
from dclassify.balls.features import Balls
from dclassify.balls.pairs import margins_of
from dclassify.balls.partition import Partition
from dclassify.data.block import Block
from dclassify.data.encoding import Encoder
from dclassify.data.randomness import row_uniforms
from dclassify.data.table import Rows
from dclassify.data.types import Floats, Integers
from dclassify.data.weightings import Weighting
from dclassify.engine import Job, Workspace, summarise
from dclassify.svm.pairwise import OneVsOne

Scores = list[Floats]  # per class, a row of each row's weight and then its margins


@dataclass(frozen=True)
class ClassSample:
    """A share `rates[k]` of class k, weighted to stand for it. Other `turn`s draw other rows."""

    parent: Weighting
    seed: int
    rates: tuple[float, ...]
    turn: int = 0

    def weights(self, block: Block) -> Floats:
        rates = np.array(self.rates)[block.target]
        turns = row_uniforms(self.seed, block.start, len(block)) // rates
        return self.parent.weights(block) * (turns == self.turn) / rates


class Tally(NamedTuple):
    """Balls with the number of the cell that each lies in, and weighted sums over their rows."""

    cell: Integers
    balls: Balls
    sums: Floats


class Measures(NamedTuple):
    """A machine on the rows of each cell. The last three are weighted sums."""

    cells: Balls
    margins: Floats  # cells x opposing classes
    loss: Floats  # hinge loss
    slope: Floats  # cells x columns: the loss times the row's offset from the centre


class _Placed(NamedTuple):
    points: Balls
    classes: Integers
    leaves: Integers


@dataclass(frozen=True)
class Guide:
    """`space[0]` is the partition before any cut, and later items are machines."""

    rows: Rows
    encoder: Encoder
    space: Workspace

    def pool(self, partition: Partition) -> Job[Balls]:
        """The rows of each cell, as a ball."""
        return (yield from self._tally(partial(self._pool, partition), partition)).balls

    def measure(self, partition: Partition) -> Job[Measures]:
        """The latest machine, on the rows of each cell."""
        visit = partial(self._measure, partition, len(self.space) - 1)
        _, cells, sums = yield from self._tally(visit, partition)
        margins, loss, moment = np.split(sums, [-1 - cells.n_columns, -cells.n_columns], axis=1)
        return Measures(cells, margins, loss[:, 0], moment - loss * cells.centre)

    def score(self, machines: OneVsOne) -> Job[Scores]:
        return summarise(partial(self._score, machines), join_scores)

    def _score(self, machines: OneVsOne, block: Block) -> Scores:
        build = partial(rows_by_class, self.rows, self.encoder, block)
        by_class = block.cached("scored", build, self.space)
        points, classes = join_classes(by_class)
        scores = np.column_stack([points.weight, margins_of(machines, points.centre, classes)])
        return np.split(scores, np.cumsum([len(each) for each in by_class[:-1]], dtype=int))

    def _tally(self, visit: partial[list[Tally]], partition: Partition) -> Job[Tally]:
        n_cells = len(partition)
        nbytes = 4 * Balls.bytes_for(n_cells, self.encoder.width + self.rows.schema.n_classes)
        return _total((yield from summarise(visit, partial(_merge, n_cells), nbytes)), n_cells)

    def _pool(self, partition: Partition, block: Block) -> list[Tally]:
        points, _, leaves = self._place(block)
        return [Tally(partition.follow_cuts(points, leaves), points, np.empty((len(points), 0)))]

    def _measure(self, partition: Partition, number: int, block: Block) -> list[Tally]:
        points, classes, leaves = block.cached("guide", partial(self._place, block), self.space)
        measured, margins = block.recall("margins", self.space) or (None, None)
        if measured != number:
            margins = margins_of(self.space[number], points.centre, classes)
            block.keep("margins", (number, margins), self.space)
        loss = np.maximum(1 - margins, 0).sum(axis=1, keepdims=True)
        sums = np.hstack([margins, loss, loss * points.centre]) * points.weight[:, None]
        return [Tally(partition.follow_cuts(points, leaves), points, sums)]

    def _place(self, block: Block) -> _Placed:
        by_class = rows_by_class(self.rows, self.encoder, block)
        leaves = [self.space[0].locate(*each) for each in enumerate(by_class)]
        return _Placed(*join_classes(by_class), np.concatenate(leaves))


def join_scores(*parts: Scores) -> Scores:
    return [np.concatenate(of_class) for of_class in zip(*parts, strict=True)]


def sum_by(group: Integers, values: Floats, n_groups: int) -> Floats:
    ends = np.arange(len(group) + 1)
    return sparse.csc_array((np.ones(len(group)), group, ends), (n_groups, len(group))) @ values


def _merge(n_cells: int, left: list[Tally], right: list[Tally]) -> list[Tally]:
    """A block may have far fewer sampled rows than there are cells, so totalling is put off."""
    both = left + right
    return both if sum(len(each.cell) for each in both) <= n_cells else [_total(both, n_cells)]


def _total(tallies: list[Tally], n_cells: int) -> Tally:
    cell = np.concatenate([each.cell for each in tallies])
    balls = Balls.concatenate([each.balls for each in tallies])
    sums = np.concatenate([each.sums for each in tallies])
    return Tally(np.arange(n_cells), balls.pooled(cell, n_cells), sum_by(cell, sums, n_cells))
