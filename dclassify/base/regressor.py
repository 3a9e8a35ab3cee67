"""The edge of every regressor."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from dclassify.base.predictor import Predictor, in_batches
from dclassify.data.block import Block
from dclassify.data.encoding import Moments
from dclassify.data.labels import target_numbers
from dclassify.data.schema import Task
from dclassify.data.table import Rows
from dclassify.data.types import Floats
from dclassify.engine import Job, summarise


class Regressor(RegressorMixin, Predictor):
    """A subclass writes `_learn` and `_predict`. For several targets it sets the tag for them."""

    _task: ClassVar[Task | None] = "regression"

    def predict(self, X: Any) -> Any:
        """Each row's value (a row of them for several targets), or NaN where undecided."""
        return self._apply(X, self._predict)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The weighted R squared. The arguments are as for `fit`."""
        moments = self._summarise_scoring(X, y, sample_weight, _error_moments, Moments.merge)
        if not moments.weight.any():
            return np.nan
        spread, error_spread = np.split(moments.variance, 2)
        squared_error = error_spread + np.split(moments.mean, 2)[1] ** 2
        # A constant target scores 1 if it is met and 0 if not, as in scikit-learn.
        unexplained = np.divide(squared_error, spread, np.sign(squared_error), where=spread > 0)
        return float(1 - unexplained.mean())

    def _predict(self, block: Block) -> Floats:
        """Shaped like `block.target`. The block has at least one row."""
        raise NotImplementedError

    def _train(self, rows: Rows) -> Job[Self]:
        n_targets = len(rows.schema.target_names)
        if n_targets > 1 and not self.__sklearn_tags__().target_tags.multi_output:
            raise ValueError(f"{type(self).__name__} takes one target column, not {n_targets}.")
        return super()._train(rows)

    def _result_columns(self, block: Block) -> dict[str, Any]:
        values = self._predict(block).reshape(len(block), -1)
        return dict(zip(self._per_target("predicted"), values.T, strict=True))

    def _compare(self, actual: pd.DataFrame, result: pd.DataFrame) -> pd.DataFrame:
        values = np.column_stack([target_numbers(actual)])
        errors = result[self._per_target("predicted")].to_numpy() - values
        n_targets = values.shape[1]
        for index, name in enumerate(self._per_target("actual")):
            result.insert(index, name, values[:, index])
        for index, name in enumerate(self._per_target("error")):
            result.insert(2 * n_targets + index, name, errors[:, index])
        return result

    def _per_target(self, prefix: str) -> list[str]:
        names = self.schema_.target_names
        return [f"{prefix}_{name}" for name in names] if names[1:] else [prefix]


def _error_moments(model: Regressor, block: Block) -> Moments:
    """Of the targets and then of their errors, over the rows that the model decides."""
    actual = block.target.reshape(len(block), -1)
    errors = in_batches(model.schema_, model._predict, block).reshape(actual.shape) - actual
    return Moments.of(np.hstack([actual, errors]), block.weight * ~np.isnan(errors).any(axis=1))


def find_target_moments(rows: Rows) -> Job[Moments]:
    """The weighted mean, variance and range of each target."""
    return summarise(partial(_target_moments, rows), Moments.merge)


def _target_moments(rows: Rows, block: Block) -> Moments:
    return Moments.of(block.target.reshape(len(block), -1), rows.weights(block))
