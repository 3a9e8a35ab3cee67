"""From held-out answers to the members' weights: the programs' rows, and the select-one rules."""

import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from dclassify.data.block import Block
from dclassify.data.types import Floats
from dclassify.engine import Job, summarise
from dclassify.ensemble.integration import members
from dclassify.ensemble.integration.held_out import HeldOut, Scores
from dclassify.ensemble.integration.losses import LEAST_PROBABILITY
from dclassify.ensemble.integration.solver import ErrorRows, Errors
from dclassify.evaluation.calibration import fit_softmax

CALIBRATION_SCORES = 200_000  # per member: rows times classes


class MemberErrors(NamedTuple):
    errors: Floats  # per member: the share of the weight missed, or the mean absolute error
    n_rows: int


def member_errors(held_out: HeldOut) -> Job[MemberErrors]:
    *errors, weight, n_rows = yield from summarise(partial(_error_sums, held_out), operator.add)
    if not n_rows:
        raise ValueError("There is no row on which every member gives a prediction.")
    if not np.isfinite(errors).all():
        raise ValueError(f"Member {np.isfinite(errors).argmin() + 1} predicts infinite values.")
    return MemberErrors(np.array(errors) / weight, int(n_rows))


def _error_sums(held_out: HeldOut, block: Block) -> Floats:
    rows = held_out.outcomes(block)
    errors = np.abs(rows.answers) if rows.answers.dtype.kind == "f" else rows.missed
    return np.append(rows.weights @ errors, [rows.weights.sum(), len(rows.weights)])


def calibrate(held_out: HeldOut, wanted: list[bool], n_scores: int) -> Job[list[Floats | None]]:
    """For each wanted member, the softmax that turns its decision values into probabilities."""
    visit = partial(_sampled_scores, held_out, CALIBRATION_SCORES / n_scores)
    pieces = (yield from summarise(visit, operator.add)) if any(wanted) else []
    if not pieces:
        return [None] * len(wanted)
    sample = Scores(*map(np.concatenate, zip(*pieces, strict=True)))
    return [
        fit_softmax(sample.values[:, member], sample.actual, sample.weights) if is_wanted else None
        for member, is_wanted in enumerate(wanted)
    ]


def _sampled_scores(held_out: HeldOut, share: float, block: Block) -> list[Scores]:
    return list(held_out.scores(block, share))


@dataclass(frozen=True)
class Residuals:
    held_out: HeldOut

    def __call__(self, block: Block) -> ErrorRows:
        rows = self.held_out.outcomes(block)
        return rows.answers, rows.weights


@dataclass(frozen=True)
class _OfProbabilities:
    """Rows that follow from the members' probabilities. Each block keeps its own."""

    held_out: HeldOut
    calibrations: list[Floats | None]

    def __call__(self, block: Block) -> ErrorRows:
        build = partial(self._rows, self._batches(block))
        return block.cached(type(self).__name__, build, self.held_out.space)

    def _batches(self, block: Block) -> Iterator[Scores]:
        for batch in self.held_out.scores(block):
            by_member = map(
                members.as_probabilities, batch.values.swapaxes(0, 1), self.calibrations
            )
            yield batch._replace(values=np.stack(list(by_member), axis=1))

    def _rows(self, batches: Iterable[Scores]) -> ErrorRows:
        raise NotImplementedError


class TrueClassProbabilities(_OfProbabilities):
    def _rows(self, batches: Iterable[Scores]) -> ErrorRows:
        given, weights = [np.empty((0, len(self.calibrations)))], [np.empty(0)]
        for batch in batches:
            given.append(batch.values[np.arange(len(batch.actual)), :, batch.actual])
            weights.append(batch.weights)
        return np.concatenate(given).clip(LEAST_PROBABILITY, 1), np.concatenate(weights)


class TrueClassShortfalls(TrueClassProbabilities):
    def _rows(self, batches: Iterable[Scores]) -> ErrorRows:
        given, weights = super()._rows(batches)
        return 1 - given, weights


class BrierErrors(_OfProbabilities):
    """A row per member, whose squared errors under any weights are the block's Brier score.

    The score is `a' G a`, where `G` holds the products of the members' errors. So a square root of
    `G` stands for all the block's rows and classes.
    """

    def _rows(self, batches: Iterable[Scores]) -> ErrorRows:
        n_members = len(self.calibrations)
        products, weight = np.zeros((n_members, n_members)), 0.0
        for errors, actual, weights in batches:
            errors[np.arange(len(actual)), :, actual] -= 1
            flat = (errors * np.sqrt(weights)[:, None, None]).swapaxes(0, 1).reshape(n_members, -1)
            products += (
                flat @ flat.T / (2 if errors.shape[2] == 2 else 1)
            )  # as evaluation counts it
            weight += weights.sum()
        values, vectors = np.linalg.eigh(products * n_members / (weight or 1))
        return (vectors * np.sqrt(values.clip(0))).T, np.full(n_members, weight / n_members)


def select_one(errors: Errors, method: str, over: float = 1, under: float = 1) -> Job[Floats]:
    """All the weight to the member with the least squared errors, or the least largest error."""
    squares, largest = yield from summarise(
        partial(_extremes, errors, over, under), _merge_extremes
    )
    # In classification most members are sure and wrong somewhere, so the largest errors often tie.
    order = np.lexsort((squares, largest) if method == "minimax" else (largest, squares))
    return np.eye(len(order))[order[0]]


def _extremes(errors: Errors, over: float, under: float, block: Block) -> Floats:
    rows, weights = errors(block)
    costs = np.maximum(over * rows, -under * rows) * weights[:, None]
    return np.array([(costs * np.abs(rows)).sum(axis=0), costs.max(axis=0, initial=0)])


def _merge_extremes(left: Floats, right: Floats) -> Floats:
    return np.array([left[0] + right[0], np.maximum(left[1], right[1])])
