"""Out-of-fold predictions, in the caller's form and row order.

The folds' models are fitted on the table. Each part of the input then works out its rows' folds by
itself, from the number of its first row, so the predictions for a Dask input stay lazy.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dclassify.base import check_choice
from dclassify.data import cells
from dclassify.data.block import Block
from dclassify.data.folds import Fold
from dclassify.data.inputs import as_table, is_lazy
from dclassify.data.labels import encode_target
from dclassify.data.parts import Part
from dclassify.selection.validation import (
    as_predictor,
    each_fold,
    fit_fold,
    open_table,
    with_groups,
)

METHODS = ("predict", "predict_proba", "decision_function")
_POSITION = "position in the part"


def cross_val_predict(
    model: Any,
    data: Any,
    target: Any,
    cv: Any = 5,
    method: str = "predict",
    *,
    sample_weight: Any = None,
    groups: Any = None,
    random_state: int = 0,
    ignore: Any = (),
    kinds: Any = None,
) -> Any:
    """Predict each row with the model of the fold that was not trained on it.

    The result is a NumPy array, or lazy if `data` is. A row that no fold tests gets None or NaN: it
    has no label or no weight, or lies in the first span of time-ordered folds.

    Parameters
    ----------
    method : "predict", "predict_proba" or "decision_function", default="predict"

    The others are as for `cross_validate`, which has the same folds.
    """
    learner, folds = as_predictor(model), with_groups(cv, groups)
    check_choice("method", method, METHODS)
    if not hasattr(learner, method):
        raise ValueError(f"This {type(model).__name__} has no {method}. Choose another method.")
    if folds.repeats > 1:
        raise ValueError("A row has one out-of-fold prediction, so the folds' repeats must be 1.")
    data = as_table(data)
    with open_table(
        learner, folds, data, target, sample_weight, ignore=ignore, kinds=kinds
    ) as table:
        starts = table.layout.part_starts[:-1].tolist()
        plan = table.run(folds._plan(table.rows, random_state, breaks=starts))
        models = table.run(each_fold(partial(fit_fold, learner, table.rows), plan))
    predictor = _OutOfFold(plan, models, method)
    if is_lazy(data):
        from dclassify.data.lazy import map_parts

        return map_parts(data, table.parts, starts, predictor.predict, predictor.example())
    return np.concatenate(list(map(predictor.predict, table.parts, starts)))


@dataclass(frozen=True)
class _OutOfFold:
    folds: list[Fold]
    models: list[Any]
    method: str

    def predict(self, part: Part, start: int) -> np.ndarray:
        """`start` is the table's number for the part's first usable row."""
        n_rows = len(part.features)
        usable = part._replace(sides={**part.sides, _POSITION: pd.Series(range(n_rows))}).usable()
        features: Any = usable.features
        pieces = [self.example()]
        places = np.full(n_rows, -1)
        if len(features):
            block = self._block(usable, start)
            for fold, model in zip(self.folds, self.models, strict=True):
                positions = usable.sides[_POSITION].to_numpy()[tested := fold.test.holds(block)]
                if (places[positions] >= 0).any():
                    raise ValueError("A row has one out-of-fold prediction, but cv tests it twice.")
                if len(positions):
                    places[positions] = sum(map(len, pieces)) + np.arange(len(positions))
                    pieces.append(getattr(model, self.method)(features[tested]))
        if (places < 0).any():
            blank = None if self.method == "predict" and self._schema.n_classes else np.nan
            pieces.append(np.full((1, *pieces[0].shape[1:]), blank))
        return np.concatenate(pieces)[places]

    def example(self) -> np.ndarray:
        """A result with no rows."""
        blank = np.full((1, len(self._schema.inputs)), np.nan)
        return getattr(self.models[0], self.method)(blank)[:0]

    @property
    def _schema(self) -> Any:
        return self.models[0].schema_

    def _block(self, part: Part, start: int) -> Block:
        """All that the folds depend on, which leaves out the features."""
        assert part.target is not None
        target = encode_target(part.target, self._schema.target)
        sides = {name: cells.as_keys(side) for name, side in part.sides.items()}
        return Block.of(np.empty((len(target), 0)), target, start, sides=sides)
