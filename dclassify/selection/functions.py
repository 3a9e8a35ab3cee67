"""Calling a user's function of rows, or a scorer of scikit-learn's, on a model's answers."""

import inspect
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from dclassify.data.labels import decode_labels
from dclassify.evaluation.answers import Answers


def is_scorer(function: Any) -> bool:
    return isinstance(function, type(get_scorer("accuracy")))


def name_of(function: Any) -> str:
    while isinstance(function, partial):
        function = function.func
    if is_scorer(function) and (inner := re.match(r"make_scorer\(<?(\w+)", repr(function))):
        return inner[1]
    return getattr(function, "__name__", "measure").strip("<>")


def n_arguments(function: Callable[..., float]) -> int:
    """Those that it needs, apart from the ones that are passed by name."""
    return sum(
        parameter.default is parameter.empty
        and parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
        and parameter.name not in ("sample_weight", "pos_label")
        for parameter in inspect.signature(function).parameters.values()
    )


def call_on_answers(
    function: Callable[..., float], classes: np.ndarray, by_block: list[list[Answers]]
) -> float:
    answers = Answers.join([batch for batches in by_block for batch in batches])
    actual, predicted, weights = answers.actual, answers.predicted, answers.weights
    if len(classes):
        actual, predicted = decode_labels(actual, classes), decode_labels(predicted, classes)
    elif actual.shape[1] == 1:
        actual, predicted = actual[:, 0], predicted[:, 0]
    is_weighted = (weights != weights[0]).any()
    if is_scorer(function):
        model = _Answered(classes, predicted, answers)
        options = {"sample_weight": weights} if is_weighted else {}
        return function(model, np.empty((len(actual), 0)), actual, **options)
    if "sample_weight" in inspect.signature(function).parameters:
        return function(actual, predicted, sample_weight=weights)
    if is_weighted:
        raise ValueError(f"The rows have weights, so {name_of(function)} must take sample_weight.")
    return function(actual, predicted)


class _Answered(BaseEstimator):
    """Stands for the model before a scorer, so that only its answers are gathered, not the rows."""

    def __init__(self, classes_: np.ndarray, predicted: np.ndarray, answers: Any) -> None:
        self.classes_ = classes_
        self.predicted = predicted
        self.answers = answers

    def predict(self, X: Any) -> np.ndarray:
        return self.predicted

    @available_if(lambda self: self.answers.are_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        return self.answers.scores

    @available_if(lambda self: len(self.classes_) > 0 and not self.answers.are_probabilities)
    def decision_function(self, X: Any) -> np.ndarray:
        scores = self.answers.scores
        return scores[:, 1] if len(self.classes_) == 2 else scores

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier" if len(self.classes_) else "regressor"
        return tags
