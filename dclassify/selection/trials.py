"""Trials: one candidate fitted and scored on one fold.

A child job fits the largest ensemble of a family, and scores the smaller ones as its first members.
It sends back scores, and no model. If the sweep is to integrate, it also sends its answers for the
fold's test rows, or for a fixed sample of them in a large table.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from dclassify.base import train
from dclassify.data.folds import Fold
from dclassify.data.table import Rows
from dclassify.data.weightings import Sample
from dclassify.engine import Job, progress, spawn
from dclassify.selection.candidates import Candidate, families
from dclassify.selection.integration import KeptRows
from dclassify.selection.saved import SavedWork, Trial
from dclassify.selection.scoring import Scoring


@dataclass
class CandidateResult:
    """A candidate's trials, by fold, on the largest share of the rows that it has reached."""

    candidate: Candidate
    share: float
    trials: dict[int, Trial] = field(default_factory=dict)

    @property
    def error(self) -> str | None:
        return next((trial.error for _, trial in sorted(self.trials.items()) if trial.error), None)

    def scores(self, measure: str, n_folds: int) -> list[float]:
        absent = Trial({})
        return [self.trials.get(at, absent).scores.get(measure, np.nan) for at in range(n_folds)]


@dataclass(frozen=True)
class Runner:
    """What all the trials of a sweep have in common."""

    rows: Rows
    folds: list[Fold]
    scoring: Scoring
    kept: list[KeptRows] | None  # per fold
    saved: SavedWork
    sample_seed: int

    def run(self, candidates: list[Candidate], share: float) -> Job[list[CandidateResult]]:
        """Try the candidates on every fold, with `share` of its training rows."""
        records = {each.number: CandidateResult(each, share) for each in candidates}
        valid = [each for each in candidates if _has_valid_parameters(records[each.number])]
        work = [(family, fold) for family in families(valid) for fold in range(len(self.folds))]
        stored = [self.saved.trials(family, fold, share) for family, fold in work]
        wanted = [
            ([each for each in family if each not in found], fold)
            for (family, fold), found in zip(work, stored, strict=True)
            if len(found) < len(family)
        ]
        title = "sweep" if share == 1 else f"sweep on {share:.0%} of the rows"
        with progress(len(work), title, "fit", len(work) - len(wanted)) as bar:
            note = _BestSoFar(self.scoring, len(self.folds), bar.set_postfix_str)

            def enter(trials: dict[Candidate, Trial], fold: int) -> None:
                for candidate, trial in trials.items():
                    records[candidate.number].trials[fold] = trial
                    note(records[candidate.number])

            def finished(place: int, results: list[Trial]) -> None:
                family, fold = wanted[place]
                trials = dict(zip(family, results, strict=True))
                if not any(trial.error for trial in results):  # what failed is tried again
                    self.saved.save_trials(trials, fold, share)
                enter(trials, fold)
                bar.update()

            for (_, fold), found in zip(work, stored, strict=True):
                enter(found, fold)
            starts = [self._start(family, fold, share) for family, fold in wanted]
            yield from spawn(starts, finished=finished, batched=False)
        return list(records.values())

    def _start(self, family: list[Candidate], at: int, share: float) -> Callable[[], Job[Any]]:
        fold = self.folds[at]
        seen = fold.train if share == 1 else Sample(fold.train, self.sample_seed, 0, share)
        kept = self.kept[at] if self.kept and share == 1 else None
        learners = [candidate.learner for candidate in family]
        training, testing = self.rows.weighted(seen), self.rows.weighted(fold.test)
        return partial(_try_family, learners, training, testing, self.scoring, kept)


@dataclass
class _BestSoFar:
    """Shows the best candidate that has been through all the folds."""

    scoring: Scoring
    n_folds: int
    show: Callable[..., None]
    merit: float = -np.inf

    def __call__(self, record: CandidateResult) -> None:
        score = float(np.mean(record.scores(self.scoring.main, self.n_folds)))
        if (merit := score * self.scoring.sign) > self.merit:
            self.merit = merit
            self.show(f"best {score:.4g}: {record.candidate.label}", refresh=False)


def _has_valid_parameters(record: CandidateResult) -> bool:
    try:
        record.candidate.learner._check_parameters()
    except Exception as error:
        record.trials[0] = Trial({}, error=reason_of(error))
    return not record.trials


def reason_of(error: Exception) -> str:
    """On one line, for a table."""
    return " ".join(f"{type(error).__name__}: {error}".split())


def _try_family(
    learners: list[Any], training: Rows, testing: Rows, scoring: Scoring, kept: KeptRows | None
) -> Job[list[Trial]]:
    trials, largest = [], None
    for learner in learners:
        try:
            if largest is None:
                started = time.perf_counter()
                model = largest = yield from train(learner, training)
                seconds = whole = time.perf_counter() - started
            else:
                model = largest._prefix(learner.n_estimators)
                seconds = whole * len(model.estimators_) / len(largest.estimators_)
            scores = yield from scoring.score(model, testing)
            said, class_scores = (
                (yield from kept.answers_of(model, testing)) if kept else (None, None)
            )
            trials.append(Trial(scores, seconds, said, class_scores=class_scores))
        except Exception as error:
            trials.append(Trial({}, error=reason_of(error)))
    return trials
