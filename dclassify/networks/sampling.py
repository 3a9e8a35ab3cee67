"""Samples of a table's rows, of bounded size, on which mini-batch steps can run in one place.

Of a very large table, all the samples are drawn at a block's first visit and kept beside it. They
are far smaller than the block, which then need not be read again for each of them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from dclassify.data.block import Block
from dclassify.data.randomness import derive_seed, row_uniforms
from dclassify.engine import Job, Workspace, gather
from dclassify.networks.backprop import Examples
from dclassify.networks.objective import Objective, Source

T = TypeVar("T")

MAX_SAMPLE_ROWS = 2**19
MAX_SAMPLE_CELLS = 2**24
_MOST_KEPT = 0.5  # of the table; samples that are larger in all are drawn one at a time


class Drawn(NamedTuple):
    """Training rows, and held-out rows (always the same) if there is early stopping."""

    training: Examples
    validation: Examples | None


def sample_rows(objective: Objective) -> int:
    """About how many training rows a sample has: all of them, if the table is small enough."""
    most = min(MAX_SAMPLE_ROWS, math.ceil(MAX_SAMPLE_CELLS / _row_cells(objective)))
    return min(objective.training.n_rows, most)


@dataclass(frozen=True)
class Samples:
    """`count` independent samples, numbered from 0."""

    objective: Objective
    count: int
    seed: int
    scope: Workspace

    def use(self, number: int, work: Callable[[Drawn], T]) -> Job[T]:
        """`work` of a sample, done where its rows are brought together."""
        nbytes = 4 * sample_rows(self.objective) * _row_cells(self.objective)
        return gather(partial(self._piece, number), partial(_join_and, work), nbytes)

    @property
    def _share(self) -> float:
        return sample_rows(self.objective) / self.objective.training.n_rows

    def _piece(self, number: int, block: Block) -> Drawn:
        if self._share * self.count > _MOST_KEPT:
            return self._draw(number, block)
        if (kept := block.recall(number, self.scope)) is not None:
            return kept
        pieces = [self._draw(later, block) for later in range(number, self.count)]
        for later, piece in enumerate(pieces, number):
            block.keep(later, piece, self.scope)
        return pieces[0]

    def _draw(self, number: int, block: Block) -> Drawn:
        training, validation = self.objective.training, self.objective.validation
        fresh = derive_seed(self.seed, "sample", number)
        fixed = derive_seed(self.seed, "validation")
        held_out = None if validation is None else _some(validation, self._share, fixed, block)
        return Drawn(_some(training, self._share, fresh, block), held_out)


def _row_cells(objective: Objective) -> int:
    return objective.net.n_inputs + len(objective.training.target_scale.shift) + 1


def _some(source: Source, share: float, seed: int, block: Block) -> Examples:
    """About `share` of the rows. Heavy rows are likelier, so a weighted rare class is found."""
    weights = source.weights(block)
    if share == 1:
        drawn = np.flatnonzero(weights)
        return source.examples(block, drawn, weights[drawn])
    expected = weights * share
    drawn = np.flatnonzero(row_uniforms(seed, block.start, len(block)) < expected)
    return source.examples(block, drawn, np.maximum(expected[drawn], 1))


def _join_and(work: Callable[[Drawn], T], pieces: list[Drawn]) -> T:
    held_out = [piece.validation for piece in pieces if piece.validation is not None]
    training = _stack([piece.training for piece in pieces])
    return work(Drawn(training, _stack(held_out) if held_out else None))


def _stack(pieces: list[Examples]) -> Examples:
    """The pieces as one, with weights that average 1."""
    inputs, target, weight = map(np.concatenate, zip(*pieces, strict=True))
    return Examples(inputs, target, weight / weight.mean() if len(weight) else weight)
