"""The course of a sweep: rounds of trials, and the refits of the best."""

import math
from functools import partial
from typing import Any

from dclassify.base import train
from dclassify.engine import Job, progress, spawn
from dclassify.selection.candidates import Candidate
from dclassify.selection.leaderboard import leaderboard
from dclassify.selection.trials import CandidateResult, Runner

# Successive halving starts with at least this many rows, and this many per class.
LEAST_ROWS = 200
LEAST_CLASS_ROWS = 20


def halving_shares(n_candidates: int, factor: float, n_rows: int, n_classes: int) -> list[float]:
    """The share of the training rows in each round before the last."""
    least = max(LEAST_ROWS, LEAST_CLASS_ROWS * n_classes)
    n_cuts = 0
    while n_candidates > factor ** (n_cuts + 1) and n_rows >= least * factor ** (n_cuts + 1):
        n_cuts += 1
    return [factor**-cuts for cuts in range(n_cuts, 0, -1)]


def halve(
    runner: Runner, candidates: list[Candidate], factor: float, n_finalists: int
) -> Job[tuple[list[Candidate], list[CandidateResult]]]:
    """The candidates that reach the last round, and the records of the others."""
    n_rows = (yield from runner.rows.weighted(runner.folds[0].train).totals()).n_rows
    dropped: list[CandidateResult] = []
    for share in halving_shares(len(candidates), factor, n_rows, runner.rows.schema.n_classes):
        records = yield from runner.run(candidates, share)
        ranking = leaderboard(records, runner.scoring, len(runner.folds)).dropna(subset="score")
        if len(ranking):  # otherwise the sample was too small for all of them
            going_on = set(ranking.index[: max(n_finalists, math.ceil(len(candidates) / factor))])
            dropped += [record for record in records if record.candidate.number not in going_on]
            candidates = [each for each in candidates if each.number in going_on]
    return candidates, dropped


def refit(runner: Runner, candidates: list[Candidate]) -> Job[list[Any]]:
    """Each candidate, fitted on all the rows."""
    models = {each: model for each in candidates if (model := runner.saved.model(each)) is not None}
    wanted = [each for each in candidates if each not in models]
    with progress(len(candidates), "refit", "fit", len(models)) as bar:

        def finished(place: int, model: Any) -> None:
            models[wanted[place]] = model
            runner.saved.save_model(wanted[place], model)
            bar.update()

        starts = [partial(train, candidate.learner, runner.rows) for candidate in wanted]
        yield from spawn(starts, finished=finished, batched=False)
    for model in models.values():
        model._adopt(runner.rows.schema)  # models from workers came with copies of it
    return [models[each] for each in candidates]
