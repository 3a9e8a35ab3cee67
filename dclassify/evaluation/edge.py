"""Evaluating on a table as the caller has it, read by the model's schema."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from dclassify.base import Predictor
from dclassify.data.table import Table
from dclassify.evaluation.comparison import Comparison, count_groups, jackknife
from dclassify.evaluation.costs import cost_table
from dclassify.evaluation.passes import assess
from dclassify.evaluation.results import Evaluation


def evaluate(
    model: Any,
    data: Any,
    target: Any = None,
    sample_weight: Any = None,
    *,
    pos_label: Any = None,
    costs: Any = None,
) -> Any:
    """Judge a fitted classifier or regressor on a table of any size, or compare several.

    Parameters
    ----------
    model : a fitted dclassify estimator or `Sweep`, or a list or a dict by name of several
    data : pandas or Dask DataFrame, NumPy or Dask array, or the path of a table
    target : a column's name (several, for several targets), or a value per row
        By default, the column that the model was trained to predict.
    sample_weight : a column's name, or a weight per row
    pos_label : the class that precision, recall, F1 and the areas under curves are about
        Of two classes, the default is the greater number or boolean, or else the rarer label in
        training. Of more, it is the mean over all.
    costs : actual classes by predicted ones, as for `ThresholdClassifier`; by default the model's

    Returns
    -------
    An `Evaluation`, or for several models a `Comparison`.

    Examples
    --------
    >>> evaluation = dc.evaluate(model, frame, "species")
    >>> evaluation.measures["accuracy"]
    >>> evaluation.to_html("report.html")
    """
    if isinstance(model, Mapping | list | tuple):
        return _compare(_by_name(model), data, target, sample_weight, pos_label, costs)
    pos_label = getattr(model, "pos_label", None) if pos_label is None else pos_label
    model = _as_predictor(model)
    with model._scoring_table(data, target, sample_weight) as table:
        return _evaluate(model, table, pos_label, costs)


def _evaluate(model: Any, table: Table, pos_label: Any, costs: Any) -> Evaluation:
    costs = getattr(model, "costs", None) if costs is None else costs
    if costs is not None and not model.schema_.n_classes:
        raise ValueError("costs are those of classes, and a regression has none. Leave them out.")
    prices = None if costs is None else cost_table(costs, model.classes_)
    evaluation = table.run(assess(model, table.rows, pos_label))
    evaluation.costs = prices
    evaluation.is_training_table = table.run(table.rows.trained(model.schema_))
    return evaluation


def _compare(
    models: dict[str, Any], data: Any, target: Any, sample_weight: Any, pos_label: Any, costs: Any
) -> Comparison:
    schemas = [model.schema_ for model in models.values()]
    if len({schema.task for schema in schemas}) > 1:
        raise ValueError("The models to compare must be all classifiers or all regressors.")
    if target is None and len({schema.target_names for schema in schemas}) > 1:
        raise ValueError("The models were trained on targets of different names. Give the target.")
    n_groups = count_groups(max(schema.n_classes for schema in schemas))
    evaluations: dict[str, Evaluation] = {}
    replicates: dict[str, pd.DataFrame] = {}
    for name, model in models.items():
        with model._scoring_table(data, target, sample_weight) as table:
            evaluation = evaluations[name] = _evaluate(model, table, pos_label, costs)
            if evaluation.is_classification:
                pos_label = evaluation.positive_class  # the first model's holds for all
            replicates[name] = table.run(jackknife(model, table.rows, pos_label, n_groups))
    if len({getattr(each, "positive_class", None) for each in evaluations.values()}) > 1:
        raise ValueError("The models do not have the same classes. Give pos_label.")
    return Comparison(evaluations, replicates)


def _by_name(models: Any) -> dict[str, Any]:
    if len(models) < 2:
        raise ValueError("A comparison takes at least two models. Give one model without a list.")
    if isinstance(models, Mapping):
        return {str(name): _as_predictor(model) for name, model in models.items()}
    return {f"model_{number}": _as_predictor(model) for number, model in enumerate(models, 1)}


def _as_predictor(model: Any) -> Any:
    check_is_fitted(model)
    model = getattr(model, "best_estimator_", model)
    if not isinstance(model, Predictor):
        raise TypeError(
            f"Expected a dclassify classifier or regressor, and {type(model).__name__} is not one. "
            "Judge another library's estimator with dclassify.cross_validate."
        )
    return model
