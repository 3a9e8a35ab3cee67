"""A search that, once fitted, answers as the model that won it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from dclassify.base import Predictor
from dclassify.base.state import require
from dclassify.data.block import Block


def _offers(method: str) -> Callable[["BestModelSearch"], bool]:
    return lambda search: all(hasattr(model, method) for model in search._possible_winners())


class BestModelSearch(Predictor):
    best_estimator_: Any

    @property
    def classes_(self) -> np.ndarray:
        """The best model's labels."""
        return self.best_estimator_.classes_

    def predict(self, X: Any) -> Any:
        """The best model's answers."""
        return self._winner().predict(X)

    @available_if(_offers("predict_proba"))
    def predict_proba(self, X: Any) -> Any:
        """The best model's probabilities."""
        return self._winner().predict_proba(X)

    @available_if(_offers("decision_function"))
    def decision_function(self, X: Any) -> Any:
        """The best model's decision values."""
        return self._winner().decision_function(X)

    def predict_table(self, X: Any, keep: Sequence[str] | str | bool = ()) -> Any:
        return self._winner().predict_table(X, keep)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The best model's accuracy or R squared."""
        return self._winner().score(X, y, sample_weight)

    def _learners(self) -> list[Any]:
        raise NotImplementedError

    def _possible_winners(self) -> list[Any]:
        return [self.best_estimator_] if hasattr(self, "best_estimator_") else self._learners()

    def _winner(self) -> Any:
        check_is_fitted(self)
        if not hasattr(self, "best_estimator_"):
            raise ValueError("With refit=False there is no model to predict with. Set refit=True.")
        return self.best_estimator_

    def _predict(self, block: Block) -> Any:
        return self._winner()._predict(block)

    def _labels(self, block: Block) -> np.ndarray:
        return self._winner()._labels(block)

    def _probabilities(self, block: Block) -> np.ndarray:
        return self._winner()._probabilities(block)

    def _has_probabilities(self) -> bool:
        return hasattr(self, "predict_proba")

    def _check_state(self) -> None:
        if (best := getattr(self, "best_estimator_", None)) is not None:
            require(isinstance(best, Predictor) and hasattr(best, "schema_"), "the best model")
            require(best.schema_.columns == self.schema_.columns, "the best model's columns")
            require(np.array_equal(best.schema_.classes, self.schema_.classes), "its classes")

    def __sklearn_tags__(self) -> Tags:
        tags, learners = super().__sklearn_tags__(), list(map(get_tags, self._learners()))
        for name in ("estimator_type", "classifier_tags", "regressor_tags"):
            setattr(tags, name, getattr(learners[0], name))
        tags.target_tags.multi_output = all(each.target_tags.multi_output for each in learners)
        return tags
