"""The jobs that judge a fitted model on the rows of a weighting.

One pass predicts each block's rows of positive weight, and adds up only the tallies that are
needed. Curves are made from the scores themselves (at most `EXACT_SCORES`), or else from bins of
them. A sample of the rows, predicted in a pass of its own, gives the bins' edges.
"""

import operator
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dclassify.data.block import Block
from dclassify.data.randomness import derive_seed, row_uniforms
from dclassify.data.table import Rows
from dclassify.data.weightings import Sample, Weighting
from dclassify.engine import Job, summarise
from dclassify.evaluation.answers import Answers, answer
from dclassify.evaluation.measures import Tally, all_tallies, find_measure
from dclassify.evaluation.positive import find_positive
from dclassify.evaluation.ranking import choose_edges
from dclassify.evaluation.results import Evaluation
from dclassify.evaluation.tallying import N_ROWS, Sums, Tallier, add_sums

EXACT_SCORES = 5_000_000
EDGE_ROWS = 50_000
PICTURE_ROWS = 2_000
SAMPLE_SEED = derive_seed(0, "evaluation")

_NEEDS = {
    Tally.LOSSES: "probabilities, as an SVM has with probability=True",
    Tally.INTERVALS: "the intervals of an IntervalRegressor",
}


def measure(
    model: Any, rows: Rows, names: Iterable[str], pos_label: Any = None
) -> Job[dict[str, float]]:
    """The named measures. One that these rows leave undefined is NaN."""
    measures = [find_measure(name, rows.schema.n_classes > 0) for name in names]
    tallier = yield from plan_tallies(model, rows, {each.tally for each in measures}, pos_label)
    found = tallier.finish((yield from _add_up(tallier, model, rows)))
    for each in measures:
        if each.tally not in found:
            raise ValueError(
                f"{each.name} needs {_NEEDS[each.tally]}, which this {type(model).__name__} does "
                "not give. Choose another measure."
            )
    return {each.name: each.read(found[each.tally]) for each in measures}


def assess(model: Any, rows: Rows, pos_label: Any = None) -> Job[Evaluation]:
    """Everything that the model's output allows."""
    classification = rows.schema.n_classes > 0
    tallier = yield from plan_tallies(model, rows, all_tallies(classification), pos_label)
    sums = yield from _add_up(tallier, model, rows)
    found, sample = tallier.finish(sums), None
    if not classification:
        answers = yield from _sample(model, rows, PICTURE_ROWS / sums[N_ROWS])
        sample = (answers.actual, answers.predicted) if answers else None
    description = " ".join(repr(model).split())
    return Evaluation(found, sums[N_ROWS], description, rows.schema.target_names, sample)


def plan_tallies(
    model: Any, rows: Rows, wanted: Collection[Tally], pos_label: Any, binned: bool = False
) -> Job[Tallier]:
    """Scores are counted into bins if the table is large, or if `binned` asks for it."""
    positive = yield from find_positive(model.schema_, rows, pos_label)
    edges = (yield from _edges(model, rows, binned)) if Tally.RANKINGS in wanted else None
    n_unseen = rows.schema.n_classes - model.schema_.n_classes
    return Tallier(wanted, rows.schema.classes, n_unseen, positive, edges)


def _add_up(tallier: Tallier, model: Any, rows: Rows) -> Job[Sums]:
    return summarise(partial(tallier.of_block, model, rows), add_sums, tallier.nbytes)


def _sample(model: Any, rows: Rows, share: float) -> Job[Answers | None]:
    sample = rows.weighted(Sample(rows.weighting, SAMPLE_SEED, 0, share))
    pieces = yield from summarise(partial(answer, model, sample, False), operator.add)
    return Answers.join(pieces) if pieces else None


def _edges(model: Any, rows: Rows, binned: bool) -> Job[list[np.ndarray] | None]:
    """Each class's bin edges, or None if the rows are few enough to rank exactly."""
    most_rows = EXACT_SCORES // rows.schema.n_classes
    if rows.n_rows <= most_rows and not binned:
        return None
    totals = yield from rows.totals()
    if totals.n_rows <= most_rows and not binned:
        return None
    sample = yield from sample_by_class(rows, min(EDGE_ROWS, most_rows))
    pieces = yield from summarise(partial(answer, model, sample, True), operator.add)
    return [choose_edges(*each) for each in Answers.join(pieces).per_class()] if pieces else None


def sample_by_class(rows: Rows, most_rows: int) -> Job[Rows]:
    """About so many rows at most. Each class is sampled at its own rate, so a rare one is whole."""
    sizes = (yield from rows.totals()).class_rows
    if sizes.sum() <= most_rows:
        return rows
    shares = np.minimum(most_rows / len(sizes) / np.maximum(sizes, 1), 1)
    return rows.weighted(_ClassSample(rows.weighting, tuple(shares)))


@dataclass(frozen=True)
class _ClassSample:
    """A share of each class's rows, weighted to stand for the whole class."""

    parent: Weighting
    shares: tuple[float, ...]

    def weights(self, block: Block) -> np.ndarray:
        shares = np.array(self.shares)[block.target if self.shares[1:] else 0]
        drawn = row_uniforms(SAMPLE_SEED, block.start, len(block)) < shares
        return self.parent.weights(block) * drawn / shares
