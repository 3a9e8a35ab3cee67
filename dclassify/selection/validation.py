"""Cross-validation: each fold is a child job over the one shared table, and returns its scores."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import pandas as pd

from dclassify.base import as_learner, train
from dclassify.data.folds import Fold, Folds, as_folds
from dclassify.data.table import Rows, Table
from dclassify.engine import Job, named, progress, spawn
from dclassify.selection.scoring import Scoring

T = TypeVar("T")


def cross_validate(
    model: Any,
    data: Any,
    target: Any,
    cv: Any = 5,
    scoring: Any = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    random_state: int = 0,
    pos_label: Any = None,
    ignore: Any = (),
    kinds: Any = None,
) -> pd.DataFrame:
    """Score a model on folds that run in parallel: a row per fold, a column per measure.

    Parameters
    ----------
    model : a classifier or regressor, ours or scikit-learn-compatible
    data : pandas or Dask DataFrame, NumPy or Dask array, or the path of a table
    target : a column's name, or a value per row
    cv : int, Folds, a splitter of scikit-learn's, or a list of pairs of positions, default=5
        A number means shuffled folds, stratified for a classifier.
    scoring : str, function, scorer, or a list or dict of them, optional
        A function takes `(actual, predicted)` and, if the rows have weights, `sample_weight`. Or it
        takes one `Evaluation`, and then works on tables of any size.
    sample_weight : a column's name, or a weight per row, optional
        Weights count in fitting and in scoring.
    groups : a column's name, or a value per row, optional
        Short for `cv=Folds(groups=...)`.
    random_state : int, default=0
        Seeds the folds. The model keeps its own seed.
    pos_label : a label, optional
        The positive class, as for `evaluate`. The result's `attrs["positive_class"]` names it.
    ignore, kinds : as for `fit`
    """
    learner, folds = as_predictor(model), with_groups(cv, groups)
    measures = Scoring.of(scoring, learner._task == "classification", pos_label)
    with (
        named("cross_validate"),
        open_table(
            learner, folds, data, target, sample_weight, ignore=ignore, kinds=kinds
        ) as table,
    ):
        measures = table.run(measures.for_table(table.rows))
        plan = table.run(folds._plan(table.rows, random_state))
        scores = table.run(each_fold(partial(_score_fold, learner, measures, table.rows), plan))
    results = pd.DataFrame(scores, pd.RangeIndex(1, len(plan) + 1, name="fold"))
    targets = list(table.schema.target_names)
    results.attrs = {"targets": targets, "n_rows": table.rows.n_rows, "repeats": folds.repeats}
    return measures.labelled(results)


def as_predictor(model: Any, check: bool = True) -> Any:
    """The model as one of our learners, with its parameters checked."""
    learner = as_learner(model)
    if check:
        learner._check_parameters()
    if not hasattr(learner, "_predict"):
        raise ValueError(f"{type(model).__name__} predicts no target, so it cannot be scored.")
    return learner


def with_groups(cv: Any, groups: Any) -> Folds:
    return as_folds(cv) if groups is None else replace(as_folds(cv), groups=groups)


def open_table(
    learner: Any, folds: Folds, data: Any, target: Any, sample_weight: Any, **options: Any
) -> Table:
    if target is None:
        raise ValueError("Cross-validation needs a target: a column's name, or a value per row.")
    sides = learner._sides() | folds._sides()
    return Table(data, target, sample_weight, task=learner._task, sides=sides, **options)


def each_fold(start: Callable[[Fold], Job[T]], folds: Sequence[Fold]) -> Job[list[T]]:
    with progress(len(folds), "folds", "fold") as bar:
        starts = [partial(start, fold) for fold in folds]
        return (yield from spawn(starts, finished=lambda *_: bar.update()))


def fit_fold(learner: Any, rows: Rows, fold: Fold) -> Job[Any]:
    return train(learner, rows.weighted(fold.train))


def _score_fold(learner: Any, scoring: Scoring, rows: Rows, fold: Fold) -> Job[dict[str, float]]:
    model = yield from fit_fold(learner, rows, fold)
    return (yield from scoring.score(model, rows.weighted(fold.test)))
