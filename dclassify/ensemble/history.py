"""How well an ensemble does after each round, on a bounded sample of its training rows."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dclassify.data.block import Block
from dclassify.data.randomness import derive_seed
from dclassify.data.schema import Schema
from dclassify.data.table import Rows
from dclassify.data.types import Floats, Integers
from dclassify.data.weightings import Sample, Weighting
from dclassify.engine import Job, gather
from dclassify.ensemble.voting import Poll, Votes
from dclassify.evaluation import Confusion, count_confusion
from dclassify.evaluation.residuals import Residuals

MAX_ROWS = 10_000
MIN_ROWS = 500
MAX_CELLS = 2**22
REGRESSION_MEASURES = ("rmse", "mae", "r2")
RATES = ("precision", "recall", "decision_rate")
MAX_CLASSES_SHOWN = 3

Answers = tuple[Integers, np.ndarray]  # some watched rows, and what a member says of them


@dataclass(frozen=True)
class Watched:
    """The sampled rows."""

    numbers: Integers  # in the whole table
    values: Floats
    target: np.ndarray
    weights: Floats

    def __len__(self) -> int:
        return len(self.numbers)


class OutOfBag:
    """The figures of a poll after each member. Members may report in any order.

    Answers are counted as soon as their turn comes, so that few are held at a time. Those of a
    hard vote are small, and are kept in `votes`.
    """

    def __init__(self, schema: Schema, watched: Watched, poll: type[Poll]) -> None:
        self.records: list[dict[str, float]] = []
        self.votes: list[Answers] = []
        self._schema, self._watched = schema, watched
        self._poll = poll(len(watched), schema.n_outputs)
        self._answers = self._poll.answers()
        self._waiting: dict[int, Answers | None] = {}

    def add(self, index: int, answers: Answers | None) -> None:
        self._waiting[index] = answers
        while next_up := self._waiting.pop(len(self.records), None):
            self._poll.add(next_up[1], next_up[0])
            self._answers[next_up[0]] = self._poll.answers(next_up[0])
            if isinstance(self._poll, Votes):
                self.votes.append(next_up)
            target, weights = self._watched.target, self._watched.weights
            summary = tally(self._schema, target, self._answers, weights)
            self.records.append(figures(self._schema, summary))


def watch(rows: Rows, n_rows: int) -> Job[Watched]:
    """Bring the sample here. `n_rows` counts the rows of positive weight."""
    width = rows.schema.n_columns + rows.schema.n_classes
    size = min(n_rows, max(MIN_ROWS, min(MAX_ROWS, MAX_CELLS // width)))
    sample = Sample(rows.weighting, derive_seed(0, "history"), 0.0, size / n_rows)
    return gather(partial(_take, sample), _join, 8 * size * width)


def tally(schema: Schema, target: np.ndarray, answers: np.ndarray, weights: Floats) -> Any:
    """A summary of the rows that have an answer. Summaries merge by addition."""
    if not schema.n_classes:
        return Residuals.of(target.reshape(answers.shape), answers, weights)
    return count_confusion(target, answers, weights, schema.n_classes)[:, :-1]


def figures(schema: Schema, summary: Any) -> dict[str, float]:
    if not schema.n_classes:
        return {name: summary.overall(name) for name in REGRESSION_MEASURES}
    return Confusion(summary, schema.classes.tolist()).history_row()


def progress_note(schema: Schema, record: dict[str, float]) -> str:
    """The figures so far, for a progress bar. More than three classes would not fit on it."""
    if not schema.n_classes:
        return ", ".join(f"{name} {record[name]:.4g}" for name in REGRESSION_MEASURES)
    notes = [f"accuracy {record['accuracy']:.3f}"]
    for label in schema.classes.tolist() if schema.n_classes <= MAX_CLASSES_SHOWN else ():
        rates = (f"{rate.replace('_', ' ')} {record[f'{rate}_{label}']:.3f}" for rate in RATES)
        notes.append(f"{label}: {', '.join(rates)}")
    return "\n".join(notes)


def extended(earlier: pd.DataFrame | None, records: list[dict[str, float]]) -> pd.DataFrame:
    """The history with a row for each new round. Rounds count from 1."""
    records = [*([] if earlier is None else earlier.to_dict("records")), *records]
    return pd.DataFrame(records, pd.RangeIndex(1, len(records) + 1, name="round"))


def _take(sample: Weighting, block: Block) -> tuple[np.ndarray, ...]:
    weights = sample.weights(block)
    chosen = np.flatnonzero(weights)
    return block.start + chosen, block.values_of(chosen), block.target[chosen], weights[chosen]


def _join(pieces: list[tuple[np.ndarray, ...]]) -> Watched:
    return Watched(*map(np.concatenate, zip(*pieces, strict=True)))
