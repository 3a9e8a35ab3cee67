"""The course of a sweep: rounds of trials, the refits, and the integration of the best."""

import math
import operator
from functools import partial
from typing import Any

import numpy as np

from dclassify.base import train
from dclassify.data.block import Block
from dclassify.data.folds import Fold
from dclassify.data.randomness import derive_seed, row_uniforms
from dclassify.data.table import Rows
from dclassify.data.weightings import Sample, Weighting
from dclassify.engine import Job, progress, spawn, summarise, together, workspace
from dclassify.ensemble.integration.held_out import FromMemory, Outcomes
from dclassify.selection.candidates import Candidate
from dclassify.selection.leaderboard import leaderboard
from dclassify.selection.trials import CandidateResult, Runner

# Successive halving starts with at least this many rows, and this many per class.
LEAST_ROWS = 200
LEAST_CLASS_ROWS = 20
KEPT_ANSWERS = 100_000  # per candidate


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
    stored = runner.checkpoint
    names = [f"model-{candidate.number}" for candidate in candidates]
    models = {name: stored.load(name) for name in names if name in stored}
    wanted = [pair for pair in zip(names, candidates, strict=True) if pair[0] not in models]
    with progress(len(names), "refit", "fit", len(models)) as bar:

        def finished(place: int, model: Any) -> None:
            models[wanted[place][0]] = model
            stored.save(wanted[place][0], model)
            bar.update()

        starts = [partial(train, candidate.learner, runner.rows) for _, candidate in wanted]
        yield from spawn(starts, finished=finished, batched=False)
    for model in models.values():
        model._adopt(runner.rows.schema)  # models from workers came with copies of it
    return [models[name] for name in names]


def rows_to_keep(rows: Rows, folds: list[Fold], seed: int) -> list[Weighting]:
    share = KEPT_ANSWERS / rows.n_rows / (folds[-1].repeat + 1)
    return [Sample(fold.test, derive_seed(seed, "kept"), 0, share) for fold in folds]


def integrate(
    runner: Runner, model: Any, records: list[CandidateResult], members: list[Any]
) -> Job[Any]:
    """Weigh refitted `members` in the integration `model` by the answers in their records."""
    assert runner.kept is not None
    seed = derive_seed(model._seed(), "integration")
    by_fold = yield from together(
        summarise(partial(_truth, kept, seed), operator.add) for kept in runner.kept
    )
    truth = map(np.concatenate, zip(*(each for fold in by_fold for each in fold), strict=True))
    said = [np.hstack([t.said for _, t in sorted(r.trials.items())]) for r in records]
    model._adopt(runner.rows.schema)
    model.estimators_ = members
    with workspace() as space:
        space.append(Outcomes.of(said, *truth))
        yield from model._weigh(FromMemory(space, runner.rows.n_blocks))
    return model


def _truth(kept: Weighting, seed: int, block: Block) -> list[tuple[np.ndarray, ...]]:
    weights = kept.weights(block)
    rows = weights > 0
    return [(block.target[rows], weights[rows], row_uniforms(seed, block.start, len(block))[rows])]
