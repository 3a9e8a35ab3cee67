"""Probabilities that mean what they say, from any classifier's scores."""

from typing import Any

import numpy as np
from scipy.optimize import isotonic_regression
from sklearn.base import clone

from dclassify.base import Classifier, Prediction, check_choice
from dclassify.base.state import require, require_array
from dclassify.data.block import Block
from dclassify.data.table import Rows
from dclassify.data.types import Floats
from dclassify.decisions.base import HeldOutRows, Wrapper
from dclassify.engine import Job
from dclassify.ensemble.boosting import BoostingClassifier
from dclassify.ensemble.gradient import GradientBoostingClassifier
from dclassify.evaluation.calibration import apply_softmax, fit_softmax
from dclassify.evaluation.losses import Losses
from dclassify.evaluation.ranking import Ranking

METHODS = ("auto", "sigmoid", "isotonic", "temperature")
LEAST_ISOTONIC_ROWS = 1_000  # of each class; with fewer, a curve of steps overfits
# One is added to a model's probabilities before their logarithm is taken. A tree's zeros need more
# than the least, or its few sure mistakes would flatten all its other answers.
SMOOTHINGS = (1e-6, 1e-3, 0.03, 1.0)


class CalibratedClassifier(Wrapper, Classifier):
    """A classifier whose scores are mapped to probabilities that hold on new rows.

    Parameters
    ----------
    estimator : any classifier; by default gradient boosting
    method : "sigmoid" for a scale and an offset per class on the log-odds or decision values,
        "temperature" for the scale alone, "isotonic" for any rising curve per class. "auto" is
        "isotonic" for two classes with 1,000 held-out rows each, and otherwise "sigmoid"
    cv : the folds of the held-out scores. With "prefit" the estimator is fitted already, and the
        table must be one that it has not seen
    class_weight : None, "balanced" or a dict by class
    random_state : seeds the folds, and the estimator if it has no seed of its own

    Attributes
    ----------
    estimator_ : the estimator, fitted on all the rows
    method_ : the method that was used
    softmax_ : for "sigmoid" and "temperature", the scale and then each class's offset
    smoothing_ : for those two, what is added to a probability before its logarithm is taken
    curves_ : for "isotonic", each class's scores and probabilities, as the two rows of an array
    """

    model_name = "calibrated"

    def __init__(
        self,
        estimator: Any = None,
        *,
        method: str = "auto",
        cv: Any = 5,
        class_weight: Any = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.method = method
        self.cv = cv
        self.class_weight = class_weight
        self.random_state = random_state

    def _default_member(self) -> Any:
        return GradientBoostingClassifier()

    def _member(self) -> Any:
        member = super()._member()
        if isinstance(member, BoostingClassifier) and not self._is_prefit():
            # Its own calibration differs from fit to fit, so the folds' scores would not be on the
            # scale of the final model's. It also boosts a second time.
            return clone(member).set_params(calibration=None)
        return member

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("method", self.method, METHODS)

    def _check_state(self) -> None:
        super()._check_state()
        if self.method_ != "isotonic":
            require_array("softmax_", self.softmax_, np.floating, [1 + len(self.classes_)])
            return
        require(len(self.curves_) == len(self.classes_), "curves_")
        for curve in self.curves_:
            require_array("curves_", curve, np.floating, [2, None])
            require(curve.size and (np.diff(curve) >= 0).all(), "curves_")

    def _learn_from(self, held_out: HeldOutRows | None, rows: Rows) -> Job[None]:
        assert held_out is not None
        scores, actual, weights = held_out
        sizes = np.bincount(actual, minlength=rows.schema.n_classes)
        is_ample = len(sizes) == 2 and sizes.min() >= LEAST_ISOTONIC_ROWS
        self.method_ = {"auto": "isotonic" if is_ample else "sigmoid"}.get(self.method, self.method)
        if self.method_ == "isotonic":
            columns = enumerate(np.nan_to_num(scores).T)
            self.curves_ = [_rising_curve(each, actual == code, weights) for code, each in columns]
        else:
            self._fit_softmax(held_out)
        yield from ()

    def _fit_softmax(self, held_out: HeldOutRows) -> None:
        scores, actual, weights = held_out
        has_zeros = self.estimator_._has_probabilities() and (scores < SMOOTHINGS[0]).any()
        fits = []
        for smoothing in SMOOTHINGS if has_zeros else SMOOTHINGS[:1]:
            logits = self._logits(scores, smoothing)
            softmax = fit_softmax(logits, actual, weights, offsets=self.method_ == "sigmoid")
            loss = Losses.of(actual, apply_softmax(logits, softmax), weights).log_loss
            fits.append((loss, smoothing, softmax))
        _, self.smoothing_, self.softmax_ = min(fits)

    def _predict(self, block: Block) -> Prediction:
        scores = self._outputs(self.estimator_, self.schema_, block)
        if self.method_ == "isotonic":
            pairs = zip(np.nan_to_num(scores).T, self.curves_, strict=True)
            probabilities = np.column_stack([np.interp(each, *curve) for each, curve in pairs])
            probabilities /= probabilities.sum(axis=1, keepdims=True)
        else:
            probabilities = apply_softmax(self._logits(scores, self.smoothing_), self.softmax_)
        undecided = np.isnan(scores).all(axis=1)
        probabilities[undecided] = np.nan
        labels = np.where(undecided, -1, probabilities.argmax(axis=1)).astype(np.int32)
        return Prediction(labels, probabilities)

    def _logits(self, scores: Floats, smoothing: float) -> Floats:
        return np.log(scores + smoothing) if self.estimator_._has_probabilities() else scores

    def _describe(self) -> list[str]:
        return [f"Calibration: {self.method_}", *super()._describe()]


def _rising_curve(scores: Floats, in_class: np.ndarray, weights: Floats) -> Floats:
    """The isotonic regression of being in the class on the score, at the ends of its steps."""
    groups = Ranking.exact(scores, in_class, weights)
    totals = (groups.positive + groups.negative)[::-1]
    fitted = isotonic_regression(groups.positive[::-1] / totals, weights=totals)
    ends = np.union1d(fitted.blocks[:-1], fitted.blocks[1:] - 1)
    least = 1 / (len(scores) + 2)  # so many rows cannot show that something is certain
    return np.array([groups.thresholds[::-1][ends], fitted.x[ends].clip(least, 1 - least)])
