"""Conformal prediction intervals: a model's own range, widened as far as held-out rows demand.

A row's own range is the prediction, plus and minus the spread of a bag's members, or the outer ones
of several quantiles (Romano, Patterson and Candès, 2019). Other models give a constant width.
"""

from typing import Any

import numpy as np

from dclassify.base import Regressor, check_number
from dclassify.base.state import require
from dclassify.data.block import Block
from dclassify.data.schema import Schema
from dclassify.data.table import Rows
from dclassify.data.types import Floats
from dclassify.decisions.base import HeldOutRows, Wrapper
from dclassify.engine import Job
from dclassify.ensemble.bagging import BaggingRegressor
from dclassify.ensemble.integration import members

# Added to each row's spread, in units of the mean spread. The last gives an even width.
FLOORS = (0.03, 0.1, 0.3, 1.0, 3.0, 1e6)


class IntervalRegressor(Wrapper, Regressor):
    """A regressor that also gives a range, which holds a stated share of new rows.

    Parameters
    ----------
    estimator : any regressor of one target; by default bagged trees
    coverage : the share of rows whose value is to lie inside their interval
    cv : the folds of the held-out errors, or "prefit", as for `CalibratedClassifier`
    random_state : seeds the folds, and the estimator if it has no seed of its own

    Attributes
    ----------
    estimator_ : the estimator, fitted on all the rows
    factor_, floor_ : the model's own range is widened on each side by `factor_ * (spread + floor_)`
    """

    model_name = "interval"

    def __init__(
        self, estimator: Any = None, *, coverage: float = 0.9, cv: Any = 5, random_state: Any = None
    ) -> None:
        self.estimator = estimator
        self.coverage = coverage
        self.cv = cv
        self.random_state = random_state

    def predict_interval(self, X: Any) -> Any:
        """A DataFrame with the columns `lower` and `upper`, lazy if `X` is."""
        return self.predict_table(X)[["lower", "upper"]]

    def _default_member(self) -> Any:
        return BaggingRegressor()

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("coverage", self.coverage, above=0, below=1)

    def _check_state(self) -> None:
        super()._check_state()
        require(isinstance(self.factor_, float) and self.floor_ > 0, "factor_ or floor_")

    @staticmethod
    def _outputs(model: Any, schema: Schema, block: Block) -> Floats:
        """Each row's prediction, the low and the high end of its own range, and its spread."""
        block = members.translated(block, schema, model.schema_)
        low = high = middle = model._predict(block)
        spread = np.zeros(len(block))
        if np.ndim(getattr(model, "quantile", 0)):
            quantiles = model._values(block)
            low, high = quantiles.min(axis=1), quantiles.max(axis=1)
        if isinstance(model, BaggingRegressor):
            squares, counts = np.zeros((2, len(block)))
            for member in model.estimators_:
                deviations = member._predict(block) - middle
                squares += np.nan_to_num(deviations) ** 2
                counts += ~np.isnan(deviations)
            spread = np.sqrt(squares / counts.clip(1))
        spread[np.isnan(middle)] = np.nan
        return np.column_stack([middle, low, high, spread])

    def _learn_from(self, held_out: HeldOutRows | None, rows: Rows) -> Job[None]:
        assert held_out is not None
        (_, low, high, spread), actual, weights = held_out.outputs.T, *held_out[1:]
        outside = np.maximum(low - actual, actual - high)
        mean_spread = float(np.average(spread, weights=weights))
        floors = [share * mean_spread for share in FLOORS] if mean_spread else [1.0]
        choices = [(self._quantile(outside / (spread + f), weights), f) for f in floors]
        self.factor_, self.floor_ = min(choices, key=lambda pair: pair[0] * (mean_spread + pair[1]))
        yield from ()

    def _quantile(self, scores: Floats, weights: Floats) -> float:
        """A new row counts as one more, and the worst. So too few rows give an endless interval."""
        n_rows = weights.sum() ** 2 / (weights @ weights)
        if (level := self.coverage * (n_rows + 1) / n_rows) > 1 + 1e-12:
            return np.inf
        return float(np.quantile(scores, min(level, 1), weights=weights, method="inverted_cdf"))

    def _predict(self, block: Block) -> Floats:
        return members.answer(self.estimator_, self.schema_, block)

    def _with_interval(self, block: Block) -> Floats:
        """Each row's prediction, and the lower and the upper end of its interval."""
        middle, low, high, spread = self._outputs(self.estimator_, self.schema_, block).T
        reach = self.factor_ * (spread + self.floor_)
        ends = np.minimum(low - reach, middle), np.maximum(high + reach, middle)
        return np.column_stack([middle, *ends])

    def _result_columns(self, block: Block) -> dict[str, Any]:
        return dict(zip(("predicted", "lower", "upper"), self._with_interval(block).T, strict=True))

    def _describe(self) -> list[str]:
        return [f"Intervals hold {self.coverage:.4g} of new rows.", *super()._describe()]
