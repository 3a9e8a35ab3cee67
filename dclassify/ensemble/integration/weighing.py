"""From held-out answers to the members' weights: the linear program, and the select-one rules."""

import operator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from dclassify.data.block import Block
from dclassify.data.inputs import slices
from dclassify.data.types import Floats, Integers
from dclassify.engine import Job, summarise, together
from dclassify.ensemble.integration.held_out import BATCH_CELLS, FromModels, HeldOut
from dclassify.ensemble.integration.program import Loss
from dclassify.ensemble.integration.solver import ErrorRows, merge_misses, solve
from dclassify.ensemble.integration.voting import vote

# The program mixes members only if nu is within about these multiples of the best one's error.
NU_FACTORS = (1.75, 1.5, 1.25, 1.1, 1.0, 0.9, 0.75, 0.5)
NU_PARTS = 3
NU_ROWS = 100_000
NU_TOLERANCE = 1e-3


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


@dataclass(frozen=True)
class Residuals:
    held_out: HeldOut

    def __call__(self, block: Block) -> ErrorRows:
        rows = self.held_out.outcomes(block)
        return rows.answers, rows.weights


@dataclass(frozen=True)
class Misses:
    """The merged rows whose draw is under `share`, but for one of `NU_PARTS` parts of them."""

    held_out: HeldOut
    share: float = 1.0
    without: int | None = None

    def __call__(self, block: Block) -> ErrorRows:
        name = ("misses", self.share, self.without)
        return block.cached(name, partial(self._merge, block), self.held_out.space)

    def _merge(self, block: Block) -> ErrorRows:
        rows = self.held_out.outcomes(block)
        if self.without is not None:
            parts = _parts(rows.draws, self.share)
            rows = rows.where((parts < NU_PARTS) & (parts != self.without))
        return merge_misses(rows.missed, rows.weights)


def _parts(draws: Floats, share: float) -> Integers:
    return (draws / share * NU_PARTS).astype(np.int64)


def search_nu(held_out: HeldOut, found: MemberErrors, n_classes: int) -> Job[float]:
    """The nu whose vote is right most often on parts of the rows that its weights did not see.

    At nu = 1 the best member gets all the weight. It comes first, so a mix must beat it.
    """
    least = float(found.errors.min())
    if least == 0 or len(found.errors) == 1:
        return 1.0
    choices = [1.0, *(factor * least for factor in NU_FACTORS if factor * least < 1)]
    losses = [Loss.soft_margin(nu) for nu in choices]
    share = min(1.0, NU_ROWS / found.n_rows)
    solutions = yield from together(
        solve(Misses(held_out, share, part), losses, NU_TOLERANCE) for part in range(NU_PARTS)
    )
    weights = np.array([[each.weights for each in of_part] for of_part in solutions])
    visit = partial(_weight_right, held_out, share, weights, ranked(found.errors), n_classes)
    return choices[(yield from summarise(visit, operator.add)).argmax()]


def ranked(errors: Floats) -> Integers:
    return np.argsort(errors, kind="stable")


def _weight_right(
    held_out: HeldOut,
    share: float,
    weights: Floats,
    ranking: Integers,
    n_classes: int,
    block: Block,
) -> Floats:
    """For each choice of nu. `weights` is parts x choices x members."""
    outcomes = held_out.outcomes(block)
    parts = _parts(outcomes.draws, share)
    right = np.zeros(weights.shape[1])
    for part, choices in enumerate(weights):
        inside = np.flatnonzero(parts == part)
        for batch in slices(len(inside), BATCH_CELLS // n_classes):
            rows = outcomes.where(inside[batch])
            ask = partial(_column, rows.answers)
            for place, choice in enumerate(choices):
                labels = vote(ask, choice, ranking, len(rows.actual), n_classes).labels
                right[place] += rows.weights @ (labels == rows.actual)
    return right


def _column(answers: np.ndarray, member: int, rows: Integers | slice) -> np.ndarray:
    return answers[rows, member]


def select_one(held_out: FromModels, method: str) -> Job[Floats]:
    """All the weight to the member with the least squared errors, or the least largest error."""
    squares, largest = yield from summarise(partial(_extremes, held_out), _merge_extremes)
    # In classification most members are sure and wrong somewhere, so the largest errors often tie.
    order = np.lexsort((squares, largest) if method == "minimax" else (largest, squares))
    return np.eye(len(order))[order[0]]


def _extremes(held_out: FromModels, block: Block) -> Floats:
    batches = (
        held_out.probability_errors(block)
        if held_out.schema.n_classes
        else [Residuals(held_out)(block)]
    )
    found = np.zeros((2, len(held_out.space[0])))
    for errors, weights in batches:
        largest = (np.abs(errors) * weights[:, None]).max(axis=0, initial=0)
        found = _merge_extremes(found, np.array([weights @ np.square(errors), largest]))
    return found


def _merge_extremes(left: Floats, right: Floats) -> Floats:
    return np.array([left[0] + right[0], np.maximum(left[1], right[1])])
