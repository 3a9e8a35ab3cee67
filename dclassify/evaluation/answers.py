"""A fitted model's output on the rows of a block that have weight, in batches of bounded size."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dclassify.data.block import Block
from dclassify.data.inputs import slices
from dclassify.data.table import Rows
from dclassify.engine import stop_if_cancelled


@dataclass(frozen=True)
class Answers:
    """A model's output beside the truth, for rows of positive weight."""

    actual: np.ndarray
    predicted: np.ndarray
    weights: np.ndarray
    scores: np.ndarray | None = None
    are_probabilities: bool = False
    intervals: np.ndarray | None = None  # rows x (lower, upper)

    @classmethod
    def join(cls, pieces: Sequence["Answers"]) -> "Answers":
        names = [name for name, each in vars(pieces[0]).items() if isinstance(each, np.ndarray)]
        joined: Any = {name: np.concatenate([getattr(p, name) for p in pieces]) for name in names}
        return replace(pieces[0], **joined)

    def per_class(self) -> Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Each class's scores, which rows are in it, and the weights. No score ranks last."""
        for code, scores in enumerate(() if self.scores is None else self.scores.T):
            lowest = np.finfo(np.float64).min
            yield np.nan_to_num(scores.astype(float), nan=lowest), self.actual == code, self.weights


def answer(model: Any, rows: Rows, with_scores: bool, block: Block) -> list[Answers]:
    return list(answer_batches(model, rows, with_scores, block))


def answer_batches(model: Any, rows: Rows, with_scores: bool, block: Block) -> Iterator[Answers]:
    weights = rows.weights(block)
    present = np.flatnonzero(weights > 0)
    if not len(present):
        return
    for batch in slices(len(present), rows.schema.prediction_rows):
        stop_if_cancelled()
        chosen = batch if len(present) == len(block) else present[batch]
        some, actual = Block.of(block.values[chosen]), block.target[chosen]
        if hasattr(model, "_with_interval"):
            predicted, intervals = np.hsplit(model._with_interval(some), [1])
            yield Answers(actual[:, None], predicted, weights[chosen], intervals=intervals)
        elif not rows.schema.n_classes:
            shape = (len(some), -1)
            predicted = model._predict(some).reshape(shape)
            yield Answers(actual.reshape(shape), predicted, weights[chosen])
        elif not with_scores:
            yield Answers(actual, model._labels(some), weights[chosen])
        else:
            prediction = model._predict(some)
            are_probabilities = model._has_probabilities() and prediction.kind != "decision"
            scores = prediction.probabilities if are_probabilities else prediction.scores
            yield Answers(actual, prediction.labels, weights[chosen], scores, are_probabilities)
