"""Another library's scikit-learn-compatible estimator, as a member of our ensembles and sweeps.

It needs its rows in one place, as a matrix: missing numbers are filled with the mean and marked in
a 0/1 column, and categories become 0/1 columns.
"""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils.validation import has_fit_parameter

from dclassify.base.classifier import Classifier, Prediction
from dclassify.base.learner import Learner
from dclassify.base.predictor import Predictor
from dclassify.base.regressor import Regressor
from dclassify.data.block import Block
from dclassify.data.encoding import Encoder, find_encoder
from dclassify.data.labels import class_codes
from dclassify.data.table import Rows
from dclassify.data.types import Floats
from dclassify.engine import Job, capacity, gather


def as_learner(estimator: Any) -> Any:
    """One of our learners as it is, or another library's estimator behind our interface."""
    if isinstance(estimator, Learner):
        return estimator
    if hasattr(estimator, "__sklearn_tags__") and not isinstance(estimator, type):
        if is_classifier(estimator):
            return ForeignClassifier(estimator)
        if is_regressor(estimator):
            return ForeignRegressor(estimator)
    raise ValueError(f"Expected a classifier or a regressor object, not {estimator!r}.")


class _Foreign(Predictor):
    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def _seeded(self, seed: int) -> Self:
        seeds = {name: seed % 2**32 for name in self.estimator.get_params() if _is_seed(name)}
        return type(self)(clone(self.estimator).set_params(**seeds))

    def _learn(self, rows: Rows) -> Job[None]:
        self.encoder_ = yield from find_encoder(rows, scale=None, centre=False, mark_gaps=True)
        nbytes = (yield from rows.totals()).n_rows * (4 * self.encoder_.width + 16)
        if nbytes > capacity().memory:
            raise ValueError(
                f"{type(self.estimator).__name__} needs its {nbytes / 1e6:,.0f} MB of rows on one "
                "worker, where they do not fit. Use a dclassify learner, or fewer rows."
            )
        take = partial(_take, rows, self.encoder_)
        self.estimator_ = yield from gather(take, partial(_fit, self.estimator), nbytes)


class ForeignClassifier(_Foreign, Classifier):
    class_weight = None

    def _has_probabilities(self) -> bool:
        return hasattr(self.estimator, "predict_proba")

    def _predict(self, block: Block) -> Prediction:
        matrix = self.encoder_.transform(block.values)
        labels = class_codes(self.estimator_.predict(matrix), self.classes_)
        scores = np.zeros((len(block), self.schema_.n_classes))
        if not self._has_probabilities():
            scores[np.arange(len(block)), labels] = 1
            return Prediction(labels, scores, "decision")
        seen = class_codes(self.estimator_.classes_, self.classes_)
        scores[:, seen] = self.estimator_.predict_proba(matrix)
        return Prediction(labels, scores)


class ForeignRegressor(_Foreign, Regressor):
    def _predict(self, block: Block) -> Floats:
        values = self.estimator_.predict(self.encoder_.transform(block.values))
        return np.asarray(values, dtype=np.float64)


def _is_seed(parameter: str) -> bool:
    return parameter.rpartition("__")[2] == "random_state"


def _take(rows: Rows, encoder: Encoder, block: Block) -> tuple[np.ndarray, ...]:
    weights = rows.weights(block)
    used = weights > 0
    target = block.target[used]
    if rows.schema.n_classes:  # its own parameters may name the labels
        target = rows.schema.classes[target]
    return encoder.transform(block.values[used]), target, weights[used]


def _fit(estimator: Any, pieces: list[tuple[np.ndarray, ...]]) -> Any:
    matrix, target, weights = map(np.concatenate, zip(*pieces, strict=True))
    if (weights == 1).all():
        return clone(estimator).fit(matrix, target)
    if has_fit_parameter(estimator, "sample_weight"):
        return clone(estimator).fit(matrix, target, sample_weight=weights)
    # Systematic resampling: whole-number weights become exactly that many copies.
    if (weights != np.round(weights)).any():
        weights = weights / weights.mean()
    copies = np.diff(np.floor(np.cumsum(weights) + 0.5), prepend=0).astype(np.int64)
    return clone(estimator).fit(matrix.repeat(copies, axis=0), target.repeat(copies, axis=0))
