"""Models that answer what the table tells them to, so that tests can choose the predictions."""

import numpy as np
import pandas as pd

from dclassify.base import Classifier, Prediction, Regressor
from dclassify.data.schema import Column, Schema, Target


def _schema(width, target):
    names = tuple(f"s{j}" for j in range(width))
    return Schema(tuple(Column(name, "number") for name in names), names, True, target)


class GivenScores(Classifier):
    """Columns s0, s1, ... are the classes' scores. A row without scores is undecided."""

    def __init__(self, kind="probability"):
        self.kind = kind

    def fit(self, classes, target="y"):
        self.schema_ = _schema(len(classes), Target((target,), np.asarray(classes)))
        return self

    def _predict(self, block):
        scores = block.values
        codes = np.where(np.isnan(scores).any(axis=1), -1, scores.argmax(axis=1))
        return Prediction(codes, scores, self.kind)


class GivenNumbers(Regressor):
    """Columns s0, s1, ... are the targets' predictions."""

    def fit(self, targets):
        self.schema_ = _schema(len(targets), Target(tuple(targets)))
        return self

    def _predict(self, block):
        return block.values if block.values.shape[1] > 1 else block.values[:, 0]


def scored_table(classes, n_rows=600, ties=True, seed=0):
    """Probabilities that know something of y, and weights w of which some are zero."""
    rng = np.random.default_rng(seed)
    codes = np.sort(rng.integers(len(classes), size=n_rows))
    scores = rng.random((n_rows, len(classes))) + 0.5 * np.eye(len(classes))[codes]
    if ties:
        scores = np.ceil(scores * 3)
    frame = pd.DataFrame(scores / scores.sum(axis=1, keepdims=True)).add_prefix("s")
    weights = rng.exponential(size=n_rows) * (rng.random(n_rows) > 0.1)
    return frame.assign(y=np.asarray(classes)[codes], w=weights)


def scores_of(frame):
    return frame.filter(regex=r"^s\d").to_numpy()
