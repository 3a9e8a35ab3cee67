"""What is explained: a fitted model's score for one class, target or quantile."""

from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from dclassify.base import Predictor
from dclassify.base.predictor import in_batches
from dclassify.data.block import Block
from dclassify.data.labels import class_codes
from dclassify.data.schema import Schema, listing, split_calendar_name
from dclassify.data.types import Floats, Integers
from dclassify.engine import stop_if_cancelled
from dclassify.ensemble.integration import members


def as_predictor(model: Any) -> Any:
    """The model itself, or a sweep's best."""
    check_is_fitted(model)
    model = getattr(model, "best_estimator_", model)
    if not (isinstance(model, Predictor) and model.schema_.target):
        raise TypeError(
            f"Expected a dclassify classifier or regressor, and {type(model).__name__} is not one."
        )
    return model


def output_labels(model: Any) -> list[Any]:
    """The classes, quantiles or targets: one for each column of `scores`."""
    if model.schema_.n_classes:
        return list(model.classes_.tolist())
    return list(model.loss_.parameters if _has_quantiles(model) else model.schema_.target_names)


def usual_output(model: Any) -> int | None:
    """The positive class, the quantile nearest the median or the only target, if there is one."""
    schema, labels = model.schema_, output_labels(model)
    if _has_quantiles(model):
        return int(np.abs(np.subtract(labels, 0.5)).argmin())
    if schema.n_classes == 2:
        sizes = schema.target.class_rows
        is_first = sizes is not None and sizes[0] < sizes[1] and not isinstance(labels[0], Number)
        return int(getattr(model, "positive_code_", not is_first))
    return None if labels[1:] else 0


def find_output(model: Any, label: Any) -> int:
    labels = output_labels(model)
    if label is None:
        if (usual := usual_output(model)) is None:
            raise ValueError(f"Say which score to explain. Give a label: {listing(labels)}.")
        return usual
    place = int(class_codes(pd.Series([label], dtype=object), np.array(labels, dtype=object))[0])
    if place < 0:
        raise ValueError(f"The model has no label {label!r}. It has {listing(labels)}.")
    return place


def scores(model: Any, values: Floats) -> Floats:
    """Rows by outputs: probabilities if it has any, and else decision values or predictions."""

    def of_block(block: Block) -> Floats:
        stop_if_cancelled()
        if model.schema_.n_classes:
            return np.nan_to_num(members.scores(model, model.schema_, block))
        predict = model._values if _has_quantiles(model) else model._predict
        return predict(block).reshape(len(block), -1)

    return in_batches(model.schema_, of_block, Block.of(values))


def input_of_columns(schema: Schema) -> Integers:
    """Each column's place in `schema.inputs`. The parts of a time belong to that time."""
    places = {name: place for place, name in enumerate(schema.inputs)}
    names = (name if name in places else split_calendar_name(name)[0] for name in schema.names)
    return np.array([places[name] for name in names], np.int64)


def _has_quantiles(model: Any) -> bool:
    return hasattr(model, "loss_") and np.ndim(getattr(model, "quantile", 0)) > 0
