"""Out-of-bag predictions, in the caller's form and row order.

A bag keeps the seed of each member's draw. From those and a row's number, any part of the training
table can tell which members never saw it. So nothing is stored per row, and Dask input stays lazy.
"""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from dclassify.base import Prediction, check_choice
from dclassify.data.block import Block
from dclassify.data.inputs import is_lazy, slices, take
from dclassify.data.labels import decode_labels, encode_target
from dclassify.data.parts import WEIGHT, Part, encode_features
from dclassify.data.weightings import Bootstrap, Weighting
from dclassify.engine import on_threads
from dclassify.ensemble import history
from dclassify.ensemble.bagging import BaggingClassifier, BaggingRegressor

_POSITION = "position in the part"


def out_of_bag_predict(
    model: Any, data: Any, target: Any = None, method: str = "predict", *, sample_weight: Any = None
) -> Any:
    """Predict each training row of a fitted bag with the members that did not draw it.

    The result is a NumPy array, or lazy if `data` is. A row gets None or NaN if every member drew
    it, or if it has no label or no weight.

    Parameters
    ----------
    data, target, sample_weight : those of training, with the rows in the same order
    method : "predict" or "predict_proba"
    """
    if not isinstance(model, BaggingClassifier | BaggingRegressor):
        raise TypeError(
            f"Only bagging leaves rows out of the bag. For a {type(model).__name__}, use "
            "cross_val_predict."
        )
    check_is_fitted(model)
    check_choice("method", method, ["predict", *["predict_proba"] * bool(model.schema_.n_classes)])
    model, data = copy.copy(model).set_params(warm_start=True), model._input(data)
    with model._scoring_table(data, target, sample_weight) as table:
        rows = table.run(model._training_rows(table.rows))
        watched = table.run(history.watch(rows, table.run(rows.totals()).n_rows))
        starts = table.layout.part_starts[:-1].tolist()
    with on_threads():
        if not model._recall_out_of_bag(rows, watched).records:
            raise ValueError(
                "These are not the rows that the model was trained on, in the same order and with "
                "the same weights. For other rows, use predict."
            )
    predictor = _OutOfBag(model, rows.weighting, method)
    if is_lazy(data):
        from dclassify.data.lazy import map_parts

        return map_parts(data, table.parts, starts, predictor.predict, predictor.blanks(0))
    with on_threads():
        return np.concatenate(list(map(predictor.predict, table.parts, starts)))


@dataclass(frozen=True)
class _OutOfBag:
    model: Any
    weighting: Weighting
    method: str

    def predict(self, part: Part, start: int) -> np.ndarray:
        """`start` is the table's number for the part's first usable row."""
        schema, result = self.model.schema_, self.blanks(len(part.features))
        numbered = {**part.sides, _POSITION: pd.Series(range(len(result)))}
        usable = part._replace(sides=numbered).usable()
        assert usable.target is not None
        positions, weights = usable.sides[_POSITION].to_numpy(), usable.weight()
        for some in slices(len(positions), schema.prediction_rows) if len(positions) else ():
            features = encode_features(take(usable.features, some), schema)
            target = encode_target(usable.target[some], schema.target)
            sides = {} if weights is None else {WEIGHT: weights[some]}
            block = Block.of(features, target, start + some.start, sides=sides)
            result[positions[some]] = self._answers(block)
        return result

    def blanks(self, n_rows: int) -> np.ndarray:
        schema = self.model.schema_
        if self.method == "predict" and schema.n_classes:
            return np.full(n_rows, None, dtype=object)
        is_table = schema.n_classes or schema.n_outputs > 1
        return np.full((n_rows, schema.n_outputs) if is_table else n_rows, np.nan)

    def _answers(self, block: Block) -> np.ndarray:
        model = self.model
        poll = model._poll()(len(block), model.schema_.n_outputs)
        for member, draw in model._drawn_members()[model.out_of_bag_from_ :]:
            left_out = np.flatnonzero(Bootstrap(self.weighting, *draw).weights(block) == 0)
            if len(left_out):
                poll.add(poll.ask(member, block.take(left_out)), left_out)
        outcome = poll.outcome()
        if not isinstance(outcome, Prediction):
            return outcome if outcome.shape[1] > 1 else outcome[:, 0]
        if self.method == "predict":
            return decode_labels(outcome.labels, model.classes_)
        probabilities = model._calibrated(outcome).probabilities
        return np.where(outcome.labels[:, None] < 0, np.nan, probabilities)
