"""Boosting's row weights, as a pure function of a block and the rounds so far.

Workers cache them and replay the rounds when the cache is missing. So no per-row value crosses the
network, and recovery, continued training and resumption are all the same replay.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dclassify.base import Classifier
from dclassify.data.block import Block
from dclassify.data.types import Codes, Floats, Mask
from dclassify.data.weightings import Weighting
from dclassify.engine import Workspace, stop_if_cancelled
from dclassify.jit import kernel
from dclassify.records import stored_as


@stored_as("boosting.Update")
class Update(NamedTuple):
    """The parameters that changed the row weights, from round `first` on."""

    first: int
    update_coefficient: Any
    weight_update: Callable[["Step"], Any] | None


class Round(NamedTuple):
    number: int  # from 1
    member: Classifier
    error: float
    alpha: float  # the member's weight
    shift: float = 0.0  # the logarithm of the rescaling that the member's row weights had


class Step:
    """What `weight_update` and `member_output` get: one block's arrays, and the round's figures.

    Classes are places in `classes`. `labels` and `weights` exist only in training.
    """

    def __init__(
        self, round: Round, block: Block, labels: Codes | None = None, weights: Floats | None = None
    ) -> None:
        self.number, self.error, self.alpha = round.number, round.error, round.alpha
        self.classes = round.member.classes_
        self.labels, self.weights = labels, weights
        self._prediction = round.member._predict(block)
        self.predictions = self._prediction.labels

    @cached_property
    def probabilities(self) -> Floats:
        return self._prediction.probabilities


@dataclass(frozen=True)
class Rule:
    """How the rounds from `first` on change the weights."""

    first: int
    start: Weighting
    coefficients: float | tuple[float, ...] | str  # for all rows, by class, or a side's name
    update: Callable[[Step], Any] | None

    @property
    def keeps_total(self) -> bool:
        return self.update is None and self.coefficients == 0

    def advance(self, logs: Floats, round: Round, block: Block, missed: Mask | None) -> Floats:
        """The logarithms of the factors on the starting weights, after one more round."""
        if self.update is not None:
            return self._users_logs(self.update, logs, round, block)
        if missed is None:
            missed = round.member._labels(block) != block.target
        # These are -a/2 - ln Z and +a/2 - ln Z, in a form that cannot overflow.
        shrink = math.exp(-round.alpha)
        if_missed = -math.log((1 - round.error) * shrink + round.error) if round.error else 0.0
        if_right = if_missed - round.alpha if round.error else 0.0
        change = np.array([if_right, if_missed]).take(missed.view(np.uint8))
        if self.coefficients != 0:
            change *= 1 + self._coefficients_of(block)
        return np.add(logs, change, out=change)

    def _coefficients_of(self, block: Block) -> Any:
        if isinstance(self.coefficients, str):
            return block.side(self.coefficients)
        by_class = isinstance(self.coefficients, tuple)
        return np.array(self.coefficients)[block.target] if by_class else self.coefficients

    def _users_logs(
        self, update: Callable[[Step], Any], logs: Floats, round: Round, block: Block
    ) -> Floats:
        start = self.start.weights(block)
        used = np.flatnonzero(start)  # the function must not see a test fold's rows
        new_logs = np.full(len(block), -np.inf)
        if len(used):
            current = start[used] * np.exp(logs[used] + round.shift)
            step = Step(round, block.take(used), block.target[used], current)
            weights = np.asarray(update(step), dtype=np.float64)
            if weights.shape != current.shape or not (np.isfinite(weights) & (weights >= 0)).all():
                raise ValueError(
                    "weight_update must return one finite, non-negative weight for each row."
                )
            with np.errstate(divide="ignore"):
                new_logs[used] = np.log(weights) - np.log(start[used])
        return new_logs


@dataclass(frozen=True)
class Rules:
    """The workspace's first item, which the rounds follow. Continued training may add a rule."""

    each: tuple[Rule, ...]

    @property
    def start(self) -> Weighting:
        return self.each[0].start

    def of(self, number: int) -> Rule:
        return next(rule for rule in reversed(self.each) if rule.first <= number)


@dataclass(frozen=True)
class Boosted:
    """The weighting after `n_rounds`, times `exp(shift)`."""

    space: Workspace
    n_rounds: int
    shift: float

    def weights(self, block: Block) -> Floats:
        start = self.space[0].start
        if not self.n_rounds:
            return start.weights(block)
        weights = _recall(block, "weights", self.space, self.n_rounds)
        if weights is None:
            weights = np.exp(self.logs(block) + self.shift)
            weights *= start.weights(block)
            block.keep("weights", (self.n_rounds, weights), self.space)
        return weights

    def logs(self, block: Block) -> Floats:
        rules: Rules = self.space[0]
        done, logs = block.recall("logs", self.space) or (math.inf, np.empty(0))
        if done == self.n_rounds:
            return logs
        if done > self.n_rounds:
            done, logs = 0, np.where(rules.start.weights(block) > 0, 0.0, -np.inf)
        for round in self.space[done + 1 : self.n_rounds + 1]:
            stop_if_cancelled()
            missed = _recall(block, "missed", self.space, round.number)
            logs = rules.of(round.number).advance(logs, round, block, missed)
        block.keep("logs", (self.n_rounds, logs), self.space)
        return logs

    def weigh_errors(self, member: Workspace, block: Block) -> Floats:
        """The weight of the rows that the next round's member gets right, and of the others."""
        missed = member[0]._labels(block) != block.target
        block.keep("missed", (self.n_rounds + 1, missed), self.space)
        return _split_sum(self.weights(block), missed)

    def log_total(self, block: Block) -> float:
        """The logarithm of the block's weight, without the shift."""
        logs = self.logs(block)
        if (top := logs.max()) == -np.inf:
            return top
        return top + math.log((np.exp(logs - top) * self.space[0].start.weights(block)).sum())


def _recall(block: Block, name: str, space: Workspace, number: int) -> Any:
    kept_at, value = block.recall(name, space) or (None, None)
    return value if kept_at == number else None


@kernel
def _split_sum(weights: Floats, missed: Mask) -> Floats:
    right = wrong = 0.0
    for row in range(len(weights)):
        right += weights[row] * (not missed[row])
        wrong += weights[row] * missed[row]
    return np.array([right, wrong])
