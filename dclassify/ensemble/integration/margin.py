"""The soft margin of a vote: its rows, and the search for `nu`."""

import operator
from dataclasses import dataclass
from functools import partial

import numpy as np

from dclassify.data.block import Block
from dclassify.data.inputs import slices
from dclassify.data.schema import PREDICTION_CELLS
from dclassify.data.types import Floats, Integers
from dclassify.engine import Job, summarise, together
from dclassify.ensemble.integration.held_out import HeldOut
from dclassify.ensemble.integration.losses import AbsoluteLoss
from dclassify.ensemble.integration.solver import ErrorRows, merge_misses, solve
from dclassify.ensemble.integration.voting import ranked, vote
from dclassify.ensemble.integration.weighing import MemberErrors

# The program mixes members only if nu is within about these multiples of the best one's error.
NU_FACTORS = (1.75, 1.5, 1.25, 1.1, 1.0, 0.9, 0.75, 0.5)
NU_PARTS = 3
NU_ROWS = 100_000
NU_TOLERANCE = 1e-3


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
    losses = [AbsoluteLoss.soft_margin(nu) for nu in choices]
    share = min(1.0, NU_ROWS / found.n_rows)
    solutions = yield from together(
        solve(Misses(held_out, share, part), losses, NU_TOLERANCE) for part in range(NU_PARTS)
    )
    weights = np.array([[each.weights for each in of_part] for of_part in solutions])
    visit = partial(_weight_right, held_out, share, weights, ranked(found.errors), n_classes)
    return choices[(yield from summarise(visit, operator.add)).argmax()]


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
        for batch in slices(len(inside), PREDICTION_CELLS // n_classes):
            rows = outcomes.where(inside[batch])
            for place, choice in enumerate(choices):
                labels = vote(rows.ask, choice, ranking, len(rows.actual), n_classes).labels
                right[place] += rows.weights @ (labels == rows.actual)
    return right
