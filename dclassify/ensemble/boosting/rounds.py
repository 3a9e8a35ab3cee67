"""The rounds of one boosting fit: train a member, weigh it, and reweight the rows.

On a cluster they run on the lead worker, in stretches. The client keeps the checkpoint and history.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dclassify.data.randomness import derive_seed
from dclassify.data.table import Rows, Totals
from dclassify.engine import Job, Workspace, iterate, summarise, together, workspace
from dclassify.ensemble.boosting.reweighting import Boosted, Round

# The values of `stop_reason_`.
COMPLETE = "complete"
PERFECT = "perfect member"
CHANCE = "member no better than chance"


class _State(NamedTuple):
    weighting: Boosted
    stop_reason: str | None = None


@dataclass(frozen=True)
class Booster:
    """`space` starts with the rules. The rounds are appended, and workers derive weights there."""

    template: Any  # the unfitted member
    n_rounds: int
    learning_rate: float
    seed: int
    rows: Rows
    totals: Totals
    space: Workspace

    def run(self, known: list[Round], record: Callable[[Round], None]) -> Job[str]:
        """Replay the `known` rounds, train the rest, and say why it ended. All are recorded."""
        weighting = Boosted(self.space, 0, 0.0)
        # Only a user's function sees the scale of the weights on the way.
        scale_is_seen = any(rule.update is not None for rule in self.space[0].each)
        for round in known:
            weighting = yield from self._add(round, weighting, round is known[-1] or scale_is_seen)
            record(round)
        seems_perfect = known and not known[-1].error
        if seems_perfect and not (yield from _error(known[-1].member, weighting)):
            return PERFECT
        n_recorded = len(self.space)

        def record_new(state: _State) -> None:
            nonlocal n_recorded
            for round in self.space[n_recorded:]:
                record(round)
            n_recorded = len(self.space)

        quick = self.template._has_quick_passes()
        end = yield from iterate(self._step, _State(weighting), self._is_over, record_new, quick)
        return end.stop_reason or COMPLETE

    def _is_over(self, state: _State) -> bool:
        return state.stop_reason is not None or state.weighting.n_rounds >= self.n_rounds

    def _step(self, state: _State) -> Job[_State]:
        weighting, index = state.weighting, state.weighting.n_rounds
        member = self.template._seeded(derive_seed(self.seed, "member", index))
        # As a child job, a member keeps no checkpoint and shows no progress of its own.
        yield from together([member._train(self.rows.weighted(weighting))])
        error = yield from _error(member, weighting)
        if is_chance(error, self.totals):
            if not index:  # there must be a model
                weighting = yield from self._add(Round(1, member, error, 1.0), weighting, False)
            return _State(weighting, CHANCE)
        round = Round(index + 1, member, error, self._alpha(error))
        rescale = not self.space[0].of(round.number).keeps_total
        return _State((yield from self._add(round, weighting, rescale)), None if error else PERFECT)

    def _alpha(self, error: float) -> float:
        if not error:  # as if it had missed half a row, and no weaker than any other member
            lightest = self._alpha(0.5 / (self.totals.n_rows + 1))
            return max([lightest, *(round.alpha for round in self.space[1:])])
        odds = math.log1p(-error) - math.log(error) + math.log(_n_classes(self.totals) - 1)
        return self.learning_rate * odds

    def _add(self, round: Round, before: Boosted, rescale: bool) -> Job[Boosted]:
        shift = before.shift
        self.space.append(round._replace(shift=shift))
        if rescale:
            visit = Boosted(self.space, round.number, 0.0).log_total
            log_total = yield from summarise(visit, np.logaddexp)
            if log_total == -np.inf:
                raise ValueError("weight_update gave every row a weight of zero.")
            # Rounded, so that a replay finds the very shift that the first run kept unmeasured.
            shift = float(np.round(math.log(self.totals.weight) - log_total, 9)) + 0.0
        return Boosted(self.space, round.number, shift)


def is_chance(error: float, totals: Totals) -> bool:
    return error >= (1 - 1 / _n_classes(totals)) * (1 - 1e-9)


def _n_classes(totals: Totals) -> int:
    return max(2, int(np.count_nonzero(totals.class_rows)))


def _error(member: Any, weighting: Boosted) -> Job[float]:
    with workspace() as holder:
        holder.append(member)
        right, wrong = yield from summarise(partial(weighting.weigh_errors, holder), operator.add)
    return float(wrong / (right + wrong))
