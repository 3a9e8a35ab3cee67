"""The jobs that judge a fitted model on the rows of a weighting.

One pass predicts each block's rows of positive weight and adds up only the tallies that are
needed. What crosses the network is a confusion table, a few sums and, for curves, either the scores
themselves (at most `EXACT_SCORES`) or bins of them. A sample of the rows, predicted in a pass of
its own, gives the bins' edges.
"""

import operator
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from dclassify.data.block import Block
from dclassify.data.randomness import derive_seed, row_uniforms
from dclassify.data.table import Rows
from dclassify.data.weightings import Sample, Weighting
from dclassify.engine import Job, summarise
from dclassify.evaluation.answers import Answers, answer, answer_batches
from dclassify.evaluation.confusion import Confusion, count_confusion
from dclassify.evaluation.losses import Losses
from dclassify.evaluation.measures import Tally, find_measure
from dclassify.evaluation.ranking import Ranking, Rankings, choose_edges, count_bins
from dclassify.evaluation.residuals import Residuals
from dclassify.evaluation.results import Evaluation

EXACT_SCORES = 5_000_000
EDGE_ROWS = 50_000
PICTURE_ROWS = 2_000
SAMPLE_SEED = derive_seed(0, "evaluation")


def measure(model: Any, rows: Rows, names: Iterable[str]) -> Job[dict[str, float]]:
    """The named measures. One that these rows leave undefined is NaN."""
    measures = [find_measure(name, rows.schema.n_classes > 0) for name in names]
    found, _ = yield from _examine(model, rows, {each.tally for each in measures})
    for each in measures:
        if each.tally not in found:
            raise ValueError(
                f"{each.name} needs probabilities, which this {type(model).__name__} does not "
                "give. Choose another measure, or set probability=True on an SVM."
            )
    return {each.name: each.read(found[each.tally]) for each in measures}


def assess(model: Any, rows: Rows) -> Job[Evaluation]:
    """Everything that the model's output allows."""
    classification = rows.schema.n_classes > 0
    tallies = (
        [Tally.CONFUSION, Tally.LOSSES, Tally.RANKINGS] if classification else [Tally.RESIDUALS]
    )
    found, n_rows = yield from _examine(model, rows, tallies)
    sample = None
    if not classification:
        answers = yield from _sample(model, rows, PICTURE_ROWS / max(n_rows, 1))
        sample = (answers.actual, answers.predicted) if answers else None
    description = " ".join(repr(model).split())
    return Evaluation(found, n_rows, description, rows.schema.target_names, sample)


def _sample(model: Any, rows: Rows, share: float) -> Job[Answers | None]:
    sample = rows.weighted(Sample(rows.weighting, SAMPLE_SEED, 0, share))
    pieces = yield from summarise(partial(answer, model, sample, False), operator.add)
    return Answers.join(pieces) if pieces else None


def _examine(
    model: Any, rows: Rows, tallies: Collection[Tally]
) -> Job[tuple[dict[Tally, Any], int]]:
    """The tallies that the model's output allows, and the number of rows behind them."""
    edges = (yield from _edges(model, rows)) if Tally.RANKINGS in tallies else None
    nbytes = 8 * rows.schema.n_classes**2 + sum(4 * cuts.nbytes for cuts in edges or ())
    sums = yield from summarise(partial(_tally, model, rows, tallies, edges), _add, nbytes)
    if not sums:
        raise ValueError("There are no rows to evaluate on: every weight is zero.")
    n_rows = sums.pop("rows")
    if Tally.CONFUSION in sums:
        n_unseen = rows.schema.n_classes - len(model.classes_)
        sums[Tally.CONFUSION] = Confusion(sums[Tally.CONFUSION], rows.schema.classes, n_unseen)
    if Tally.RANKINGS in sums:
        sums[Tally.RANKINGS] = _rank(sums[Tally.RANKINGS], edges)
    return sums, n_rows


def _edges(model: Any, rows: Rows) -> Job[list[np.ndarray] | None]:
    """Each class's bin edges, or None if the rows are few enough to rank exactly."""
    most_rows = EXACT_SCORES // rows.schema.n_classes
    if rows.n_rows <= most_rows:
        return None
    totals = yield from rows.totals()
    if totals.n_rows <= most_rows:
        return None
    # Each class is sampled at its own rate, so that a rare one is seen whole.
    rows_of_class = min(EDGE_ROWS, most_rows) / rows.schema.n_classes
    shares = np.minimum(rows_of_class / np.maximum(totals.class_rows, 1), 1)
    sample = rows.weighted(_ClassSample(rows.weighting, tuple(shares)))
    pieces = yield from summarise(
        partial(answer, model, sample, True),
        operator.add,
    )
    return [choose_edges(*each) for each in Answers.join(pieces).per_class()] if pieces else None


@dataclass(frozen=True)
class _ClassSample:
    """A share of each class's rows, weighted to stand for the whole class."""

    parent: Weighting
    shares: tuple[float, ...]

    def weights(self, block: Block) -> np.ndarray:
        shares = np.array(self.shares)[block.target]
        drawn = row_uniforms(SAMPLE_SEED, block.start, len(block)) < shares
        return self.parent.weights(block) * drawn / shares


def _tally(
    model: Any, rows: Rows, tallies: Collection[Tally], edges: list[np.ndarray] | None, block: Block
) -> dict[Any, Any]:
    batches = answer_batches(
        model, rows, Tally.LOSSES in tallies or Tally.RANKINGS in tallies, block
    )
    return reduce(_add, (_sums(each, rows, tallies, edges) for each in batches), {})


def _sums(
    answers: Answers, rows: Rows, tallies: Collection[Tally], edges: list[np.ndarray] | None
) -> dict[Any, Any]:
    """The tallies of some rows, each of which merges by `+`."""
    actual, predicted, weights = answers.actual, answers.predicted, answers.weights
    sums: dict[Any, Any] = {"rows": len(weights)}
    if Tally.RESIDUALS in tallies:
        sums[Tally.RESIDUALS] = Residuals.of(actual, predicted, weights)
    if Tally.CONFUSION in tallies:
        sums[Tally.CONFUSION] = count_confusion(actual, predicted, weights, rows.schema.n_classes)
    if Tally.LOSSES in tallies and answers.scores is not None and answers.are_probabilities:
        sums[Tally.LOSSES] = Losses.of(actual, answers.scores, weights)
    if Tally.RANKINGS in tallies:
        sums[Tally.RANKINGS] = [answers] if edges is None else _bin(answers, edges)
    return sums


def _add(left: dict[Any, Any], right: dict[Any, Any]) -> dict[Any, Any]:
    return (
        {tally: left[tally] + right[tally] for tally in left} if left and right else left or right
    )


def _bin(answers: Answers, edges: list[np.ndarray]) -> np.ndarray:
    """The bins of all classes, one after another."""
    pairs = zip(edges, answers.per_class(), strict=True)
    return np.concatenate([count_bins(cuts, *scored) for cuts, scored in pairs])


def _rank(tallied: Any, edges: list[np.ndarray] | None) -> Rankings:
    if edges is None:
        return Rankings(tuple(Ranking.exact(*each) for each in Answers.join(tallied).per_class()))
    counts = np.split(tallied, np.cumsum([2 * len(cuts) + 1 for cuts in edges]))
    return Rankings(tuple(map(Ranking.binned, edges, counts)))
