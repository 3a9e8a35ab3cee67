"""Each column's contribution to each row's score, and the largest of them as the row's reasons."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dclassify.base import check_integer
from dclassify.base.predictor import over_blocks, scoring_input
from dclassify.data.block import Block
from dclassify.data.cells import spell
from dclassify.data.inputs import is_lazy
from dclassify.data.parts import as_features, column_at, locate
from dclassify.data.types import Floats
from dclassify.decisions.base import Wrapper
from dclassify.explanation.exact import ExactExplainer
from dclassify.explanation.samples import sample_values
from dclassify.explanation.sampling import POOL_ROWS, SamplingExplainer
from dclassify.explanation.scores import as_predictor, find_output, input_of_columns
from dclassify.serving.model import NotPlain, plain_model

BASELINE = "baseline"
LEAST_OWN_BACKGROUND = 30  # fewer rows than this cannot stand for the usual ones
NEGLIGIBLE = 1e-12  # of a row's largest contribution: anything less is an error of rounding

Explainer = ExactExplainer | SamplingExplainer


def explain(
    model: Any,
    data: Any,
    label: Any = None,
    *,
    background: Any = None,
    n_samples: int = 64,
    random_state: int = 0,
) -> Any:
    """Shapley contributions: a frame with a column for each input, and `baseline`.

    Each row sums to the model's raw score. The result has the index of `data`, and is lazy if that
    is. It is exact for trees and their ensembles, and is estimated by sampling for other models.

    Parameters
    ----------
    label : the class, target or quantile whose score is explained. Of two classes, the default is
        the positive one
    background : for sampling, a table of usual rows to compare with; by default `data`
    n_samples : for sampling, how many of those are used
    random_state : for sampling, seeds the orders in which columns are changed
    """
    model = copy.copy(as_predictor(model))  # it may be refitted before Dask calls it
    table = scoring_input(model, data)
    output = find_output(_innermost(model) if not model.schema_.n_classes else model, label)
    explainer = _explainer(model, table, background, n_samples, random_state)
    return _over_rows(table, partial(_contributions, model, explainer, output))


def reasons(
    model: Any,
    data: Any,
    top: int = 3,
    label: Any = None,
    *,
    background: Any = None,
    n_samples: int = 64,
    random_state: int = 0,
) -> Any:
    """Each row's `top` main reasons: `reason_1`, `reason_1_value`, `reason_1_contribution`...

    For a classifier they are the columns that speak most for `label`, or by default for the row's
    predicted class. For a regressor they are those that move its value most, up or down. The other
    parameters are those of `explain`.
    """
    check_integer("top", top, at_least=1)
    model = copy.copy(as_predictor(model))
    table, output = scoring_input(model, data), None
    if not model.schema_.n_classes:
        output = find_output(_innermost(model), label)
    elif label is not None:
        output = find_output(model, label)
    explainer = _explainer(model, table, background, n_samples, random_state)
    return _over_rows(table, partial(_reasons, model, explainer, output, top))


def _innermost(model: Any) -> Any:
    return _innermost(model.estimator_) if isinstance(model, Wrapper) else model


def _explainer(model: Any, table: Any, background: Any, n_samples: int, seed: int) -> Explainer:
    check_integer("n_samples", n_samples, at_least=1)
    check_integer("random_state", seed, at_least=0)
    inner = _innermost(model)
    try:
        if inner.schema_.classes.tolist() != model.schema_.classes.tolist():
            raise NotPlain("it has classes that its estimator was not trained with")
        plain = plain_model(inner)
    except NotPlain:
        pool = sample_values(model, table if background is None else background, POOL_ROWS)
    else:
        if background is not None:
            raise ValueError(
                "Trees are compared with their training rows, and take no background. Leave it out."
            )
        return ExactExplainer(plain, model.schema_)
    if background is None and len(pool) < LEAST_OWN_BACKGROUND:
        raise ValueError(
            f"This {type(inner).__name__} is explained by comparing with usual rows, and the table "
            f"has only {len(pool)}. Give a background, such as the training table, with "
            "background= or --background."
        )
    return SamplingExplainer(model, pool, n_samples, seed)


def _over_rows(table: Any, function: Callable[[Any], pd.DataFrame]) -> Any:
    if is_lazy(table):
        from dclassify.data.lazy import map_rows

        return map_rows(table, function, as_frame=True)
    result = function(table)
    return result.set_axis(table.index) if isinstance(table, pd.DataFrame) else result


def _contributions(model: Any, explainer: Explainer, output: int, rows: Any) -> pd.DataFrame:
    found = over_blocks(model.schema_, partial(explainer.contributions, output=output), rows)
    names = [f"{name} (input)" if name == BASELINE else name for name in model.schema_.inputs]
    return pd.DataFrame(found, columns=[*names, BASELINE])


def _reasons(
    model: Any, explainer: Explainer, output: int | None, top: int, rows: Any
) -> pd.DataFrame:
    schema, features = model.schema_, as_features(rows)
    largest = over_blocks(schema, partial(_largest, model, explainer, output, top), rows)
    positions = (position for position, _ in locate(features, schema))
    position_of = dict(zip(input_of_columns(schema).tolist(), positions, strict=True))
    names, result = np.array([*schema.inputs, None], dtype=object), {}
    for rank, (places, amounts) in enumerate(largest.transpose(2, 1, 0), 1):
        cells = np.full(len(places), None, dtype=object)
        for place in np.unique(places[places >= 0]).astype(int).tolist():
            given = column_at(features, position_of[place], "")[places == place]
            cells[places == place] = [None if gap else spell(cell) for cell, gap in _cells(given)]
        result[f"reason_{rank}"] = pd.array(names[places.astype(int)], "str")
        result[f"reason_{rank}_value"] = pd.array(cells, "str")
        result[f"reason_{rank}_contribution"] = amounts
    return pd.DataFrame(result)


def _cells(column: pd.Series) -> Any:
    """Each value, and whether it is a gap. Single precision keeps its short spelling."""
    values = column.to_numpy() if column.dtype == np.float32 else column.tolist()
    return zip(values, column.isna(), strict=True)


def _largest(
    model: Any, explainer: Explainer, output: int | None, top: int, block: Block
) -> Floats:
    """Rows by (input, contribution) by rank. The input is -1 where a row has no more reasons."""
    outputs = model._labels(block) if output is None else np.full(len(block), output)
    found = np.zeros((len(block), len(model.schema_.inputs)))
    for each in np.unique(outputs[outputs >= 0]).tolist():
        found[outputs == each] = explainer.contributions(block.take(outputs == each), each)[:, :-1]
    merits = found if model.schema_.n_classes else np.abs(found)
    places = np.argsort(-merits, axis=1, kind="stable")[:, :top]
    least = NEGLIGIBLE * np.abs(found).max(axis=1, keepdims=True)
    counts = np.take_along_axis(merits, places, axis=1) > least
    amounts = np.where(counts, np.take_along_axis(found, places, axis=1), np.nan)
    return np.stack([np.where(counts, places, -1), amounts], axis=1)
