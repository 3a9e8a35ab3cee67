"""Combining members' answers, row by row. An undecided member abstains."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from dclassify.base import Prediction
from dclassify.data.block import Block
from dclassify.data.types import Codes, Floats, Integers
from dclassify.jit import kernel

UNDECIDED = -1


class Poll(Protocol):
    def __init__(self, n_rows: int, width: int) -> None: ...

    @staticmethod
    def ask(member: Any, block: Block, /) -> Any:
        """A member's answers for a block."""

    def add(self, answers: Any, rows: Integers | None = None, /) -> None:
        """Count one member's answers, for these rows or for all."""

    def add_all(self, members: Sequence[Any], block: Block, /) -> None:
        """Count every member's answers for a block."""

    def answers(self, rows: Integers | None = None, /) -> Any:
        """The label or the values of each of these rows, or of all."""

    def outcome(self) -> Any: ...


class Votes:
    """Each member gives its weight to one class."""

    def __init__(self, n_rows: int, n_classes: int) -> None:
        self.totals = np.zeros((n_rows, n_classes))
        self._every_row = np.arange(n_rows)

    @staticmethod
    def ask(member: Any, block: Block) -> Codes:
        return member._labels(block)

    def add(self, labels: np.ndarray, rows: Integers | None = None, weight: float = 1.0) -> None:
        voters = self._every_row if rows is None else rows
        _add_votes(self.totals, voters, np.require(labels, np.int32, ["C", "W"]), weight)

    def add_all(
        self, members: Sequence[Any], block: Block, weights: Sequence[float] | None = None
    ) -> None:
        weights = [1.0] * len(members) if weights is None else weights
        if together := members[0]._total_answers(members, block, weights):
            self.totals += together[0]
            return
        for member, weight in zip(members, weights, strict=True):
            self.add(self.ask(member, block), weight=weight)

    def answers(self, rows: Integers | None = None) -> Codes:
        return _leaders(self.totals, self._every_row if rows is None else rows)

    def outcome(self) -> Prediction:
        return Prediction(self.answers(), self.totals, "votes")


class Means:
    """Each member gives a value per target."""

    def __init__(self, n_rows: int, width: int) -> None:
        self._totals = np.zeros((n_rows, width))
        self._voters = np.zeros(n_rows)
        self._every_row = np.arange(n_rows)

    @staticmethod
    def ask(member: Any, block: Block) -> Floats:
        return member._predict(block).reshape(len(block), -1)

    def add(self, values: np.ndarray, rows: Integers | None = None) -> None:
        voters = self._every_row if rows is None else rows
        _add_values(self._totals, self._voters, voters, np.require(values, np.float64, ["C", "W"]))

    def add_all(self, members: Sequence[Any], block: Block) -> None:
        if together := members[0]._total_answers(members, block, None):
            self._totals += together[0]
            self._voters += together[1]
            return
        for member in members:
            self.add(self.ask(member, block))

    def answers(self, rows: Integers | None = None) -> np.ndarray:
        """The outcome without any scores."""
        return self.outcome() if rows is None else self.outcome()[rows]

    def outcome(self) -> Any:
        return self._totals / np.where(self._voters > 0, self._voters, np.nan)[:, None]


class MeanProbabilities(Means):
    """Each member gives a probability per class."""

    @staticmethod
    def ask(member: Any, block: Block) -> Floats:
        prediction = member._predict(block)
        undecided = prediction.labels == UNDECIDED
        if undecided.any():
            return np.where(undecided[:, None], np.nan, prediction.probabilities)
        return prediction.probabilities

    def answers(self, rows: Integers | None = None) -> Codes:
        return _leaders(self._totals, self._every_row if rows is None else rows)

    def outcome(self) -> Prediction:
        return Prediction(self.answers(), super().outcome())


@kernel
def _add_votes(totals: Floats, rows: Integers, labels: Codes, weight: float) -> None:
    for place in range(len(rows)):
        if labels[place] != UNDECIDED:
            totals[np.uintp(rows[place]), np.uintp(labels[place])] += weight


@kernel
def _add_values(totals: Floats, voters: Floats, rows: Integers, values: Floats) -> None:
    for place in range(len(rows)):
        if not np.isnan(values[place, 0]):
            row = np.uintp(rows[place])
            voters[row] += 1
            for column in range(values.shape[1]):
                totals[row, column] += values[place, column]


@kernel
def _leaders(totals: Floats, rows: Integers) -> Codes:
    """The class with the largest total, the first of them in a tie, or none if all are zero."""
    leaders = np.empty(len(rows), np.int32)
    for place in range(len(rows)):
        row = np.uintp(rows[place])
        leader, highest, lowest = 0, totals[row, 0], totals[row, 0]
        for label in range(1, totals.shape[1]):
            total = totals[row, label]
            leader = label if total > highest else leader
            highest, lowest = max(highest, total), min(lowest, total)
        leaders[place] = UNDECIDED if highest == lowest == 0 else leader
    return leaders
