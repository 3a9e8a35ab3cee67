"""From a model's answers to the tallies that measures are read from.

The sums of some rows merge with those of others by `add_sums`. They hold a confusion table, a few
totals and, for curves, either the scores themselves or bins of them.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from dclassify.data.block import Block
from dclassify.data.table import Rows
from dclassify.evaluation.answers import Answers, answer_batches
from dclassify.evaluation.confusion import Confusion, count_confusion
from dclassify.evaluation.losses import Losses
from dclassify.evaluation.measures import Tally
from dclassify.evaluation.ranking import Ranking, Rankings, count_bins
from dclassify.evaluation.residuals import Intervals, Residuals

N_ROWS = "rows"

Sums = dict[Any, Any]


@dataclass(frozen=True, eq=False)
class Tallier:
    wanted: Collection[Tally]
    classes: np.ndarray  # of the table: the model's, and then the `n_unseen` that it lacks
    n_unseen: int = 0
    positive: int | None = None
    edges: list[np.ndarray] | None = None  # of each class's bins; None keeps the scores whole

    @property
    def nbytes(self) -> int:
        return 8 * len(self.classes) ** 2 + sum(4 * cuts.nbytes for cuts in self.edges or ())

    def of_block(self, model: Any, rows: Rows, block: Block) -> Sums:
        with_scores = Tally.LOSSES in self.wanted or Tally.RANKINGS in self.wanted
        return reduce(add_sums, map(self.of, answer_batches(model, rows, with_scores, block)), {})

    def of(self, answers: Answers) -> Sums:
        actual, predicted, weights = answers.actual, answers.predicted, answers.weights
        sums: Sums = {N_ROWS: len(weights)}
        if Tally.RESIDUALS in self.wanted:
            sums[Tally.RESIDUALS] = Residuals.of(actual, predicted, weights)
        if Tally.INTERVALS in self.wanted and answers.intervals is not None:
            sums[Tally.INTERVALS] = Intervals.of(actual, answers.intervals, weights)
        if Tally.CONFUSION in self.wanted:
            sums[Tally.CONFUSION] = count_confusion(actual, predicted, weights, len(self.classes))
        if Tally.LOSSES in self.wanted and answers.scores is not None and answers.are_probabilities:
            sums[Tally.LOSSES] = Losses.of(actual, answers.scores, weights)
        if Tally.RANKINGS in self.wanted:
            sums[Tally.RANKINGS] = [answers] if self.edges is None else _bin(answers, self.edges)
        return sums

    def finish(self, sums: Sums) -> dict[Tally, Any]:
        """The wanted tallies that the model's output allows."""
        if not sums:
            raise ValueError("There are no rows to evaluate on: every weight is zero.")
        found = {tally: sums[tally] for tally in self.wanted if tally in sums}
        if Tally.CONFUSION in found:
            counts = found[Tally.CONFUSION]
            found[Tally.CONFUSION] = Confusion(counts, self.classes, self.n_unseen, self.positive)
        if Tally.RANKINGS in found:
            found[Tally.RANKINGS] = Rankings(self._rank(found[Tally.RANKINGS]), self.positive)
        return found

    def _rank(self, scored: Any) -> tuple[Ranking, ...]:
        if self.edges is None:
            return tuple(Ranking.exact(*each) for each in Answers.join(scored).per_class())
        counts = np.split(scored, np.cumsum([2 * len(cuts) + 1 for cuts in self.edges]))
        return tuple(map(Ranking.binned, self.edges, counts))


def add_sums(left: Sums, right: Sums) -> Sums:
    return {key: left[key] + right[key] for key in left} if left and right else left or right


def _bin(answers: Answers, edges: list[np.ndarray]) -> np.ndarray:
    """The bins of all classes, one after another."""
    pairs = zip(edges, answers.per_class(), strict=True)
    return np.concatenate([count_bins(cuts, *scored) for cuts, scored in pairs])
