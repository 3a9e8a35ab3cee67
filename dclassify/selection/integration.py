"""The integration of a sweep's best candidates, from the answers that their trials kept.

Some measures have a linear program of their own. For any other, every program is solved, and the
sweep's measure chooses among their mixes and the winner alone.
"""

import operator
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dclassify.data.block import Block
from dclassify.data.folds import Fold
from dclassify.data.randomness import derive_seed, row_uniforms
from dclassify.data.table import Rows
from dclassify.data.weightings import Sample
from dclassify.engine import Job, summarise, together, workspace
from dclassify.ensemble.integration import SolverError, voting
from dclassify.ensemble.integration.held_out import FromMemory, Outcomes, Scores
from dclassify.ensemble.integration.members import scores as member_scores
from dclassify.evaluation.answers import Answers
from dclassify.evaluation.measures import own_name
from dclassify.selection.saved import Trial
from dclassify.selection.scoring import Scoring

# Per candidate: the rows whose answers are kept, and the fewer that keep a score for each class.
KEPT_ANSWERS = 100_000
KEPT_SCORES = 200_000
LEAST_SCORED_ROWS = 2_000

_LOSS_OF_MEASURE = {
    "accuracy": "margin",
    "log_loss": "log_loss",
    "mae": "absolute_error",
    **dict.fromkeys(["brier", "mse", "rmse", "r2"], "squared_error"),
}


@dataclass(frozen=True)
class KeptRows:
    """Samples of one fold's test rows. The second lies within the first."""

    answered: Sample
    scored: Sample

    def answers_of(self, model: Any, rows: Rows) -> Job[tuple[np.ndarray, np.ndarray | None]]:
        pieces = yield from summarise(partial(self._answer, model), operator.add)
        answers, scores = map(np.concatenate, zip(*pieces, strict=True))
        return answers, scores if rows.schema.n_classes else None

    def _answer(self, model: Any, block: Block) -> list[tuple[np.ndarray, np.ndarray]]:
        n_classes = model.schema_.n_classes
        answers, scores = block.target[:0], np.empty((0, n_classes), np.float32)
        if (rows := self.answered.weights(block) > 0).any():
            answers = (model._labels if n_classes else model._predict)(block.take(rows))
        if n_classes and (rows := self.scored.weights(block) > 0).any():
            scores = member_scores(model, model.schema_, block.take(rows)).astype(np.float32)
        return [(answers, scores)]

    def truth(self, seed: int, block: Block) -> list[tuple[np.ndarray, ...]]:
        """Of the answered rows: the target, the weight, a random number, and if they are scored."""
        weights, draws = self.answered.weights(block), row_uniforms(seed, block.start, len(block))
        columns = block.target, weights, draws, self.scored.weights(block) > 0
        return [tuple(each[weights > 0] for each in columns)]


def rows_to_keep(rows: Rows, folds: list[Fold], seed: int) -> list[KeptRows]:
    n_scored = max(LEAST_SCORED_ROWS, KEPT_SCORES / max(1, rows.schema.n_classes))
    counts = KEPT_ANSWERS, min(KEPT_ANSWERS, n_scored)
    shares = [count / rows.n_rows / (folds[-1].repeat + 1) for count in counts]
    return [
        KeptRows(*(Sample(fold.test, derive_seed(seed, "kept"), 0, share) for share in shares))
        for fold in folds
    ]


def integrate(
    make: Callable[..., Any],
    members: list[Any],
    trials: list[list[Trial]],
    kept: list[KeptRows],
    scoring: Scoring,
    rows: Rows,
) -> Job[Any]:
    """`make(**settings)` is an unfitted integration. `trials` are by member, and then by fold."""
    seed = derive_seed(make()._seed(), "integration")
    by_fold = yield from together(summarise(partial(k.truth, seed), operator.add) for k in kept)
    pieces = (each for fold in by_fold for each in fold)
    actual, weights, draws, is_scored = map(np.concatenate, zip(*pieces, strict=True))
    answers = [np.hstack([trial.said for trial in each]) for each in trials]
    outcomes = Outcomes.of(answers, actual, weights, draws)
    settings = _settings_to_try(scoring, make()._losses, len(members))
    if all(trial.class_scores is not None for each in trials for trial in each):
        values = np.stack([np.vstack([t.class_scores for t in each]) for each in trials], axis=1)
    else:
        values = np.empty((0, len(members), rows.schema.n_classes))
        is_scored = np.zeros_like(is_scored)
        if rows.schema.n_classes:  # a checkpoint of the first format kept labels alone
            settings = [{"loss": "margin"}]
    scores = Scores(values.astype(np.float64), actual[is_scored], weights[is_scored])
    models: list[Any] = []
    with workspace() as space:
        space.append(outcomes)
        space.append(scores)
        for setting in settings:
            model = make(**setting)
            model._adopt(rows.schema)
            model.estimators_ = members
            with suppress(*[SolverError] if models else []):  # there is one to fall back on
                yield from model._weigh(FromMemory(space, rows.n_blocks))
                models.append(model)
    if len(models) == 1:
        return models[0]
    judged = outcomes.where(is_scored) if rows.schema.n_classes else outcomes
    merits = [scoring.merit(_mixed(model, judged, scores), rows.schema) for model in models]
    return models[np.nan_to_num(np.round(merits, 12), nan=-np.inf).argmax()]


def _settings_to_try(scoring: Scoring, losses: tuple[str, ...], n_members: int) -> list[Any]:
    main = scoring.measures[scoring.main]
    if isinstance(main, str) and own_name(main) in _LOSS_OF_MEASURE:
        return [{"loss": _LOSS_OF_MEASURE[own_name(main)]}]
    winner_alone = {"method": "manual", "weights": [1] + [0] * (n_members - 1)}
    return [winner_alone, *({"loss": loss} for loss in losses)]


def _mixed(model: Any, rows: Outcomes, scores: Scores) -> Answers:
    """What the integration makes of its members' kept answers."""
    n_rows = len(rows.actual)
    if not model.schema_.n_classes:
        predicted = rows.actual + voting.blend(rows.ask, model.weights_, n_rows)
        return Answers(rows.actual[:, None], predicted[:, None], rows.weights)
    labels, probabilities, _ = model._combine(rows.ask, lambda at: scores.values[:, at], n_rows)
    return Answers(rows.actual, labels, rows.weights, probabilities, are_probabilities=True)
