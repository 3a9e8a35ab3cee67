"""Evaluating on a table as the caller has it, read by the model's schema."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from sklearn.utils.validation import check_is_fitted

from dclassify.base import Predictor
from dclassify.data.table import Rows, Table
from dclassify.engine import Job
from dclassify.evaluation.passes import assess, measure
from dclassify.evaluation.results import Evaluation

T = TypeVar("T")


def evaluate(model: Any, data: Any, target: Any = None, sample_weight: Any = None) -> Evaluation:
    """Judge a fitted classifier or regressor on a table of any size.

    Parameters
    ----------
    model : a fitted dclassify estimator, or a fitted `Sweep`
    data : pandas or Dask DataFrame, NumPy or Dask array, or the path of a table
    target : a column's name (several, for several targets), or a value per row
        By default, the column that the model was trained to predict.
    sample_weight : a column's name, or a weight per row

    Examples
    --------
    >>> evaluation = dc.evaluate(model, frame, "species")
    >>> evaluation.measures["accuracy"]
    >>> evaluation.to_html("report.html")
    """
    return _run(assess, model, data, target, sample_weight)


def score(model: Any, data: Any, target: Any, sample_weight: Any, name: str) -> float:
    """One measure, computed without the others."""
    return _run(partial(measure, names=[name]), model, data, target, sample_weight)[name]


def _run(
    job: Callable[[Any, Rows], Job[T]], model: Any, data: Any, target: Any, sample_weight: Any
) -> T:
    check_is_fitted(model)
    model = getattr(model, "best_estimator_", model)
    if not isinstance(model, Predictor):
        raise TypeError(
            f"Expected a dclassify classifier or regressor, and {type(model).__name__} is not one. "
            "Judge another library's estimator with dclassify.cross_validate."
        )
    names = model.schema_.target_names
    if not isinstance(target, str | None):  # the table is features alone, as for `predict`
        data = model._input(data)
    with Table(data, _in_order(target, names), sample_weight, schema=model.schema_) as table:
        if len(given := table.schema.target_names) != len(names):
            raise ValueError(f"The model predicts {len(names)} target(s), not {len(given)}.")
        return table.run(job(model, table.rows))


def _in_order(target: Any, names: Sequence[str]) -> Any:
    """The target, with its columns in the model's order if they have the model's names."""
    if target is None:
        return list(names) if names[1:] else names[0]
    columns = target if isinstance(target, list | tuple) else getattr(target, "columns", ())
    if len(columns) != len(names) or set(map(str, columns)) != set(names):
        return target
    ordered = sorted(columns, key=lambda column: names.index(str(column)))
    return ordered if columns is target else target[ordered]
