"""What the members say of rows that they were not trained on, block by block.

The answers stay with their block, as a cache that is rebuilt from the models if it is lost.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from dclassify.data.block import Block
from dclassify.data.inputs import slices
from dclassify.data.randomness import row_uniforms
from dclassify.data.schema import Schema
from dclassify.data.types import Floats, Integers
from dclassify.data.weightings import Weighting
from dclassify.engine import Workspace, parallel_map
from dclassify.ensemble.integration import members


class Outcomes(NamedTuple):
    """For classes, `answers` holds codes. For numbers it holds errors: prediction less target."""

    answers: np.ndarray  # rows x members
    actual: np.ndarray
    weights: Floats
    draws: Floats  # a random number per row, to sample and split them by

    @classmethod
    def of(
        cls, given: list[np.ndarray], actual: np.ndarray, weights: Floats, draws: Floats
    ) -> "Outcomes":
        answers = np.array(given).T  # each member's answers stay contiguous
        if actual.dtype.kind != "f":
            return cls(answers.astype(np.int16), actual, weights, draws)
        answers -= actual[:, None]
        decided = ~np.isnan(answers).any(axis=1)
        outcomes = cls(answers, actual, weights, draws)
        return outcomes if decided.all() else outcomes.where(decided)

    def where(self, rows: np.ndarray | slice) -> "Outcomes":
        return Outcomes(*(each[rows] for each in self))

    def ask(self, member: int, rows: Integers | slice) -> np.ndarray:
        return self.answers[rows, member]

    @property
    def missed(self) -> np.ndarray:
        return self.answers != self.actual[:, None]


class Scores(NamedTuple):
    """Classifiers' probabilities, or decision values, on some rows."""

    values: Floats  # rows x members x classes
    actual: np.ndarray
    weights: Floats


class HeldOut(Protocol):
    @property
    def space(self) -> Workspace:
        """The scope for caches."""

    def outcomes(self, block: Block) -> Outcomes: ...

    def scores(self, block: Block, share: float = 1.0) -> Iterator[Scores]:
        """In batches of bounded size. A random `share` of the rows is enough."""


@dataclass(frozen=True)
class FromModels:
    """Item `i` of `space` lists the members that are judged on the rows of `tests[i]`."""

    space: Workspace
    tests: tuple[Weighting, ...]
    schema: Schema
    seed: int

    def outcomes(self, block: Block) -> Outcomes:
        return block.cached("outcomes", partial(self._predict, block), self.space)

    def scores(self, block: Block, share: float = 1.0) -> Iterator[Scores]:
        drawn = row_uniforms(self.seed, block.start, len(block)) < share
        for models, rows, weights in self._batches(block, drawn):
            ask = partial(members.scores, schema=self.schema, block=block.take(rows))
            yield Scores(np.stack(parallel_map(ask, models), axis=1), block.target[rows], weights)

    def _predict(self, block: Block) -> Outcomes:
        draws = row_uniforms(self.seed, block.start, len(block))
        none = block.target[:0]
        pieces = [Outcomes.of([none] * len(self.space[0]), none, draws[:0], draws[:0])]
        for models, rows, weights in self._batches(block):
            ask = partial(members.answer, schema=self.schema, block=block.take(rows))
            given = parallel_map(ask, models)
            pieces.append(Outcomes.of(given, block.target[rows], weights, draws[rows]))
        return Outcomes(*map(np.concatenate, zip(*pieces, strict=True)))

    def _batches(
        self, block: Block, wanted: Any = True
    ) -> Iterator[tuple[list[object], np.ndarray, Floats]]:
        for models, test in zip(self.space.items, self.tests, strict=True):
            weights = test.weights(block)
            tested = np.flatnonzero((weights > 0) & wanted)
            for batch in slices(len(tested), self.schema.prediction_rows):
                if len(rows := tested[batch]):
                    yield models, rows, weights[rows]


@dataclass(frozen=True)
class FromMemory:
    """`space` holds `Outcomes` and any `Scores` that were found earlier. The blocks share them."""

    space: Workspace
    n_blocks: int

    def outcomes(self, block: Block) -> Outcomes:
        return self.space[0].where(slice(block.index, None, self.n_blocks))

    def scores(self, block: Block, share: float = 1.0) -> Iterator[Scores]:
        yield Scores(*(each[block.index :: self.n_blocks] for each in self.space[1]))
