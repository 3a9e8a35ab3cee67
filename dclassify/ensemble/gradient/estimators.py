"""The two estimators: their parameters, their losses and the form of their answers."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dclassify.base import Classifier, Prediction, Regressor, check_choice, check_number
from dclassify.base.regressor import find_target_moments
from dclassify.data.block import Block
from dclassify.data.labels import decode_labels
from dclassify.data.table import Rows
from dclassify.data.types import Floats
from dclassify.data.weightings import ByClass
from dclassify.engine import Job
from dclassify.ensemble.gradient import losses
from dclassify.ensemble.gradient.base import GradientBoosting
from dclassify.ensemble.gradient.losses import Loss
from dclassify.ensemble.gradient.samples import TARGET_ROWS, sample_rows

_LEAST_CLASS_SHARE = 1e-12  # stands for a class without rows
_POWERS = {"poisson": 1.0, "gamma": 2.0, "tweedie": 1.5}
_QUANTILES = {"absolute_error": 0.5, "quantile": 0.5, "huber": 0.9}
_MAX_SCALED_TARGET = 1e15  # so that squares stay within single precision


class GradientBoostingClassifier(GradientBoosting, Classifier):
    """A sum of small trees, each fitted to the gradient of the log loss of those before it.

    A parameter that is "auto" follows a rule from the table's shape. With all of them, training
    stops by itself, and a small table gets the mean of several fold models.

    Parameters
    ----------
    loss : "log_loss"
    n_estimators : the most rounds; a round has a tree for each class if there are more than two
    learning_rate : a factor on each tree
    max_depth, max_leaf_nodes : limits on a tree, or None; with a limit on leaves, the leaves that
        gain most are split first
    min_samples_leaf : the fewest rows in a leaf
    l2_regularization : added to a leaf's curvature, which shrinks its value
    max_features : the columns that a node may split: a share, a count, "sqrt", "log2" or None
    subsample : the share of the rows that choose a tree's splits
    max_bins : of a column, at most 255
    splitter : "best" cuts, one "random" cut a column, or "mixed" for trees of both kinds
    monotonic_cst : 1, -1 or 0 for each column, as a list or a dict; for two classes only
    interaction_cst : lists of the columns that may interact, "pairwise" or "no_interactions"
    early_stopping : whether to keep only the rounds up to the least held-out loss; "auto" does
        unless `n_estimators` is a number and nothing else asks for it
    validation_fraction : the share of the rows that a single model holds out
    n_folds : how many models are averaged, each with one fold held out; 1 for a single model
    n_iter_no_change : the rounds without improvement that end training
    warm_start : whether `fit` adds rounds to the fitted model
    checkpoint : a folder that keeps finished rounds, from which the same job resumes
    class_weight : None, "balanced" or a dict by class
    random_state : seeds the folds, the sampling and the rounding

    Attributes
    ----------
    n_estimators_, n_folds_ : the rounds and the fold models that were kept
    history_ : the training and held-out loss after each round that was trained
    feature_importances_ : each input's share of the gains of all splits
    """

    def __init__(
        self,
        loss: str = "log_loss",
        *,
        n_estimators: int | str = "auto",
        learning_rate: float | str = "auto",
        max_depth: int | str | None = "auto",
        max_leaf_nodes: int | str | None = "auto",
        min_samples_leaf: int | str = "auto",
        l2_regularization: float | str = "auto",
        max_features: float | str | None = "auto",
        subsample: float | str = "auto",
        max_bins: int | str = "auto",
        splitter: str = "auto",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        early_stopping: bool | str = "auto",
        validation_fraction: float | str = "auto",
        n_folds: int | str = "auto",
        n_iter_no_change: int | str = "auto",
        warm_start: bool = False,
        checkpoint: Any = None,
        class_weight: Any = None,
        random_state: Any = None,
    ) -> None:
        self.__dict__.update(_parameters(locals()))

    def decision_function(self, X: Any) -> Any:
        """Each row's raw scores: the log odds of the second class, or a score for each class."""
        return self._apply(X, self._decisions)

    def staged_predict(self, X: Any) -> Iterator[Any]:
        """The labels after each round."""
        return self._stages(X, self._likeliest)

    def staged_predict_proba(self, X: Any) -> Iterator[Any]:
        """The probabilities after each round."""
        return self._stages(X, np.asarray)

    def _check_parameters(self) -> None:
        check_choice("loss", self.loss, ["log_loss"])
        super()._check_parameters()

    def _training_rows(self, rows: Rows) -> Job[Rows]:
        """An `eval_set` gets the class weights too. Else stopping would undo their effect."""
        rows = yield from super()._training_rows(rows)
        if self.class_weight is not None and (given := self._evaluation) is not None:
            assert isinstance(rows.weighting, ByClass)
            weights = given.weights * np.array(rows.weighting.factors)[given.target]
            if not weights.any():
                raise ValueError("class_weight is zero for every class in eval_set.")
            self._evaluation = given._replace(weights=weights)
        return rows

    def _find_loss(self, rows: Rows) -> Job[Loss]:
        weights = (yield from rows.totals()).class_weights
        logs = np.log(np.maximum(weights / weights.sum(), _LEAST_CLASS_SHARE))
        if len(logs) == 2:
            return losses.BinaryLogLoss(np.diff(logs))
        return losses.MulticlassLogLoss(logs)

    def _predict(self, block: Block) -> Prediction:
        return Prediction.from_scores(self.loss_.answer(self._raw_scores(block)))

    def _decisions(self, block: Block) -> Floats:
        raw = self._raw_scores(block)
        return raw[:, 0] if raw.shape[1] == 1 else raw

    def _likeliest(self, probabilities: Floats) -> np.ndarray:
        return decode_labels(Prediction.from_scores(probabilities).labels, self.classes_)


class GradientBoostingRegressor(GradientBoosting, Regressor):
    """A sum of small trees, each fitted to the gradient of the loss of those before it.

    Parameters
    ----------
    loss : "squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma" or "tweedie"
    quantile : for "quantile", one level (0.5 if None) or a list; for "huber", the share of the
        residuals that count as squares (0.9 if None)
    power : for "tweedie", from 1 to 2 (1.5 if None)

    With a list of quantiles, `predict` gives a column for each, and they never cross. Measures use
    the one nearest the median. The other parameters are those of `GradientBoostingClassifier`.
    """

    quantile: Any
    power: Any

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        quantile: Any = None,
        power: float | None = None,
        n_estimators: int | str = "auto",
        learning_rate: float | str = "auto",
        max_depth: int | str | None = "auto",
        max_leaf_nodes: int | str | None = "auto",
        min_samples_leaf: int | str = "auto",
        l2_regularization: float | str = "auto",
        max_features: float | str | None = "auto",
        subsample: float | str = "auto",
        max_bins: int | str = "auto",
        splitter: str = "auto",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        early_stopping: bool | str = "auto",
        validation_fraction: float | str = "auto",
        n_folds: int | str = "auto",
        n_iter_no_change: int | str = "auto",
        warm_start: bool = False,
        checkpoint: Any = None,
        random_state: Any = None,
    ) -> None:
        self.__dict__.update(_parameters(locals()))

    def predict(self, X: Any) -> Any:
        """Each row's value, or a row of them for a list of quantiles."""
        return self._apply(X, self._values)

    def staged_predict(self, X: Any) -> Iterator[Any]:
        """The values after each round."""
        return self._stages(X, self._shaped)

    def _check_parameters(self) -> None:
        check_choice("loss", self.loss, ["squared_error", *_QUANTILES, *_POWERS])
        if self.quantile is not None and self.loss not in ("quantile", "huber"):
            raise ValueError("quantile is for loss='quantile' and loss='huber' only.")
        if self.power is not None and self.loss != "tweedie":
            raise ValueError("power is for loss='tweedie' only.")
        check_number("power", self.power, at_least=1, at_most=2, also=[None])
        is_list = self.loss == "quantile" and np.ndim(self.quantile) == 1 and len(self.quantile)
        for level in self.quantile if is_list else [self.quantile]:
            check_number("quantile", level, above=0, below=1, also=[] if is_list else [None])
        if is_list and len(set(self.quantile)) < len(self.quantile):
            raise ValueError("quantile lists a level twice.")
        super()._check_parameters()

    def _check_target(self, target: np.ndarray) -> None:
        if self.loss in _POWERS and (lowest := target.min()) <= 0:
            needs_positive = (self.power or _POWERS[self.loss]) == 2
            if lowest < 0 or needs_positive:
                allowed = "above 0" if needs_positive else "of at least 0"
                raise ValueError(f"loss={self.loss!r} needs targets {allowed}, not {lowest:g}.")

    def _find_loss(self, rows: Rows) -> Job[Loss]:
        moments = yield from find_target_moments(rows)
        mean, ends = float(moments.mean[0]), np.append(moments.low, moments.high)
        self._check_target(ends)
        if self.loss in _POWERS:
            if mean <= 0:
                raise ValueError(f"loss={self.loss!r} needs a target that is not all 0.")
            return losses.Tweedie(
                np.zeros(1), 0.0, mean, (float(self.power or _POWERS[self.loss]),)
            )
        # The range stands in where the squares overflow or vanish.
        extent = float(np.abs(ends - mean).max())
        deviation = float(np.sqrt(moments.variance[0]))
        scale = deviation if 0 < deviation < np.inf else extent or 1.0
        if self.loss == "squared_error":
            return losses.SquaredError(np.zeros(1), mean, scale)
        levels = np.ravel(_QUANTILES[self.loss] if self.quantile is None else self.quantile)
        target, weights, _ = yield from sample_rows(rows, TARGET_ROWS, with_values=False)
        median, *starts = np.quantile(
            target, [0.5, *levels], weights=weights, method="inverted_cdf"
        )
        distances = np.abs(target - median)
        if distances.any():
            scale = max(float(np.median(distances[distances > 0])), extent / _MAX_SCALED_TARGET)
        fields = float(median), scale, tuple(levels.tolist())
        if self.loss == "huber":
            return losses.Huber(np.zeros(1), *fields)
        kind = losses.Pinball if self.loss == "quantile" else losses.AbsoluteError
        return kind((np.array(starts) - median) / scale, *fields)

    def _shaped(self, answers: Floats) -> Floats:
        return answers if np.ndim(self.quantile) or answers.shape[1] > 1 else answers[:, 0]

    def _values(self, block: Block) -> Floats:
        return self._shaped(self.loss_.answer(self._raw_scores(block)))

    def _predict(self, block: Block) -> Floats:
        return self._central(self._values(block))

    def _central(self, values: Floats) -> Floats:
        if values.ndim == 1:
            return values
        return values[:, np.abs(np.subtract(self.loss_.parameters, 0.5)).argmin()]

    def _result_columns(self, block: Block) -> dict[str, Any]:
        values = self._values(block)
        levels = self.loss_.parameters if values.ndim > 1 else ()
        each = {f"quantile_{level}": values[:, place] for place, level in enumerate(levels)}
        return {"predicted": self._central(values), **each}


def _parameters(arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if name != "self"}
