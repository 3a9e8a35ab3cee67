"""The policy: which candidate is fitted on which fold, and on how many rows.

Every candidate starts on a few folds of a sample. Those that the blend has no use for are dropped,
and the others get more rows, and at last the remaining folds. A fit replaces the smaller one of its
candidate and fold, so the race can be stopped at any time and still has a model.
"""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dclassify.data.folds import Fold
from dclassify.data.randomness import derive_seed
from dclassify.data.table import Rows
from dclassify.data.types import Floats
from dclassify.data.weightings import Sample, Weighting
from dclassify.engine import DeadlinePassed, Job, before, progress, spawn, together, warn
from dclassify.ensemble.gradient.samples import SampledRows, sample_rows
from dclassify.evaluation.calibration import apply_softmax
from dclassify.evaluation.passes import sample_by_class
from dclassify.selection.auto.blend import Blend, Blender, HeldOut, calibrate
from dclassify.selection.auto.fits import FoldFit, fit_fold, fit_whole
from dclassify.store import Checkpoint, fingerprint

HELD_OUT_CELLS = 400_000  # rows times classes, of all folds together
LEAST_HELD_OUT_ROWS = 5_000
SCREENING_HELD_OUT_ROWS = 1_500
GROWTH = 10  # of the rows, from one stage to the next
FIRST_ROWS = 2_000  # of the fit that a time limit never interrupts
SCREENING_TIME = 0.45  # the share of the time left that the first stage may take
FOLDS_TIME = 0.65  # and that all the folds may take, if the members are refitted after them


class Effort(NamedTuple):
    n_candidates: int
    n_finalists: int
    screening_rows: int
    most_rows: int  # that a finalist trains on in all its folds, though it always gets one


@dataclass
class Entry:
    """A candidate in the race. Its fits are by fold, each with the share of the rows it had."""

    name: str
    learner: Any
    fits: dict[int, FoldFit] = field(default_factory=dict)
    shares: dict[int, float] = field(default_factory=dict)
    seconds: float = 0.0
    error: str | None = None
    score: float = math.nan  # in the last stage that it took part in
    calibration: Floats | None = None
    refitted: Any = None  # the model that takes the place of those of the folds

    def models(self) -> list[Any]:
        """Those that were fitted on the most rows."""
        if self.refitted is not None:
            return [self.refitted]
        most = max(self.shares.values(), default=0.0)
        return [self.fits[fold].model for fold in sorted(self.fits) if self.shares[fold] == most]


@dataclass
class Race:
    rows: Rows
    folds: list[Fold]
    fold_identities: list[Any]
    blender: Blender
    effort: Effort
    checkpoint: Checkpoint
    deadline: float  # by `time.time`
    _refits: bool = False
    _held_out: list[Rows] = field(default_factory=list)
    _truths: list[SampledRows] = field(default_factory=list)

    def run(self, entries: list[Entry]) -> Job[tuple[list[Entry], HeldOut]]:
        """The finalists, and their answers on the held-out rows that they have in common."""
        n_training = (yield from self.rows.weighted(self.folds[0].train).totals()).n_rows
        n_folds = min(len(self.folds), max(1, self.effort.most_rows // n_training))
        yield from self._hold_out(n_folds)
        sizes = np.cumsum([len(truth.target) for truth in self._truths])
        screening = range(min(n_folds, 1 + int(np.searchsorted(sizes, SCREENING_HELD_OUT_ROWS))))
        shares = _growing_shares(self.effort.screening_rows / n_training)
        if self.deadline < math.inf:
            share = min(shares[0], FIRST_ROWS / n_training)
            yield from self._fit(entries[:1], screening, share, math.inf)
        self._refits = yield from self._leaves_rows_unlearned()
        end = _part_way(self.deadline, FOLDS_TIME) if self._refits else self.deadline
        for share in shares:
            is_last = share == 1 and len(screening) == n_folds
            deadline = _part_way(end, SCREENING_TIME) if share == shares[0] and not is_last else end
            yield from self._fit(entries, screening, share, deadline)
            entries = _standing(entries, screening)
            if not is_last:
                entries = yield from self._drop_weak(entries)
        yield from self._fit(entries, range(n_folds), 1.0, end)
        entries = _standing(entries, screening)
        return entries, self._judge(entries)

    def refit(self, members: list[Entry]) -> Job[None]:
        """Fit the members on all the rows, if the mean of their fold models would be out of date.

        One that fails, or runs out of time, keeps the newest of its fold models.
        """
        if not self._refits:
            return
        wanted = []
        for entry in members:
            name = f"fit-{fingerprint([entry.learner])[:32]}"
            if name in self.checkpoint:
                entry.refitted = self.checkpoint.load(name).model
            else:
                entry.refitted = entry.models()[0]
                wanted.append((entry, name))

        def finished(place: int, fit: FoldFit) -> None:
            entry, name = wanted[place]
            if fit.error:
                warn(f"{entry.name} keeps a fold's model. On all the rows it failed: {fit.error}")
            else:
                self.checkpoint.save(name, fit)
                entry.refitted, entry.seconds = fit.model, entry.seconds + fit.seconds

        starts = [partial(fit_whole, entry.learner, self.rows) for entry, _ in wanted]
        yield from _fit_until(self.deadline, starts, finished, "members on all the rows")

    def _leaves_rows_unlearned(self) -> Job[bool]:
        """Folds in time, or a single split, never train on the rows that the first one tests."""
        both = replace(self.folds[:2][-1].train, within=self.folds[0].test)
        return not (yield from self.rows.weighted(both).totals()).n_rows

    def _hold_out(self, n_folds: int) -> Job[None]:
        """Sample each fold's test rows once, so that every candidate answers the same ones."""
        per_fold = HELD_OUT_CELLS // max(2, self.rows.schema.n_classes) // len(self.folds)
        size = max(per_fold, LEAST_HELD_OUT_ROWS // len(self.folds))
        tests = (self.rows.weighted(fold.test) for fold in self.folds[:n_folds])
        self._held_out = yield from together(sample_by_class(test, size) for test in tests)
        self._truths = yield from together(
            sample_rows(each, self.rows.n_rows, with_values=False) for each in self._held_out
        )

    def _fit(self, entries: list[Entry], folds: range, share: float, deadline: float) -> Job[None]:
        """Fit what is not yet fitted on this share of the rows, until the deadline."""
        pairs = [(entry, fold) for entry in entries for fold in folds]
        if folds.stop > 1 and all(0 in entry.fits for entry in entries):
            pairs.sort(key=lambda pair: pair[1])  # a deadline then leaves whole folds
        wanted = []
        for entry, fold in pairs:
            if entry.shares.get(fold, 0) < share:
                name = self._piece_name(entry, fold, share)
                if name in self.checkpoint:
                    _enter(entry, fold, share, self.checkpoint.load(name))
                else:
                    wanted.append((entry, fold, name))

        def finished(place: int, fit: FoldFit) -> None:
            entry, fold, name = wanted[place]
            if not fit.error:  # what failed is tried again
                self.checkpoint.save(name, fit)
            _enter(entry, fold, share, fit)

        def start(entry: Entry, fold: int) -> Callable[[], Job[FoldFit]]:
            training = self._sample(self.folds[fold].train, share)
            all_folds = self._sample(self.rows.weighting, share)
            return partial(fit_fold, entry.learner, training, self._held_out[fold], all_folds)

        starts = [start(entry, fold) for entry, fold, _ in wanted]
        title = "candidates" if share == 1 else f"candidates on {share:.1%} of the rows"
        yield from _fit_until(deadline, starts, finished, title)

    def _sample(self, side: Weighting, share: float) -> Rows:
        seed = derive_seed(self.checkpoint.seed, "screening")
        return self.rows.weighted(side if share == 1 else Sample(side, seed, 0, share))

    def _piece_name(self, entry: Entry, fold: int, share: float) -> str:
        return f"fit-{fingerprint([entry.learner, self.fold_identities[fold], share])[:32]}"

    def _drop_weak(self, entries: list[Entry]) -> Job[list[Entry]]:
        """Keep those with the most weight, and the first: a sample undersells gradient boosting."""
        weights = (yield from self.blender.fit(self._judge(entries))).weights
        weights[0] = np.inf
        kept = np.argsort(-weights, kind="stable")[: self.effort.n_finalists]
        return [entries[at] for at in sorted(kept) if weights[at] > 0]

    def _judge(self, entries: list[Entry]) -> HeldOut:
        """Calibrate and score the entries on the folds that all of them have been fitted on."""
        folds = sorted(set.intersection(*(set(entry.fits) for entry in entries)))
        actual = np.concatenate([self._truths[fold].target for fold in folds])
        weights = np.concatenate([self._truths[fold].weights for fold in folds])
        answers = []
        for entry in entries:
            outputs = np.concatenate([entry.fits[fold].outputs for fold in folds])
            if self.rows.schema.n_classes:
                entry.calibration = calibrate(outputs, actual, weights)
                outputs = apply_softmax(outputs, entry.calibration)
            answers.append(outputs)
        held_out = HeldOut(np.array(answers), actual, weights)
        merits = self.blender.merits(list(map(Blend, np.eye(len(entries)))), held_out)
        for entry, merit in zip(entries, merits, strict=True):
            entry.score = self.blender.scoring.sign * merit
        return held_out


def _fit_until(
    deadline: float, starts: list[Any], finished: Callable[[int, FoldFit], None], title: str
) -> Job[None]:
    if not starts or time.time() >= deadline:
        return
    with progress(len(starts), title, "fit") as bar, suppress(DeadlinePassed):

        def counted(place: int, fit: FoldFit) -> None:
            finished(place, fit)
            bar.update()

        yield from before(deadline, partial(spawn, starts, counted, batched=False))


def _part_way(deadline: float, share: float) -> float:
    now = time.time()
    return now + share * (deadline - now)


def _growing_shares(first: float) -> list[float]:
    """A stage with more than half the rows would save too little."""
    return [first, *_growing_shares(first * GROWTH)] if first < 0.5 else [1.0]


def _enter(entry: Entry, fold: int, share: float, fit: FoldFit) -> None:
    if fit.error:
        entry.error = min(fit.error, entry.error or fit.error)  # whichever fold fails first
    else:
        entry.fits[fold], entry.shares[fold] = fit, share
        entry.seconds += fit.seconds


def _standing(entries: list[Entry], folds: range) -> list[Entry]:
    """Those that have been fitted on all these folds, and have failed on none."""
    standing = [each for each in entries if not each.error and each.fits.keys() >= set(folds)]
    if not standing:
        raise ValueError(f"No candidate could be fitted. {entries[0].name}: {entries[0].error}")
    return standing
