"""A fitted model as plain trees, and the arithmetic that turns their sums into its answers.

That arithmetic is each estimator's own, restated in `Operations`. tests/serving holds the two
equal. A model may be an estimator or its bare fields from a file.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from dclassify.data.schema import Schema
from dclassify.data.types import Floats
from dclassify.records import RECORD_NAMES
from dclassify.serving.trees import PlainTrees

MAX_VALUES = 2**27  # nodes times classes
# Runtimes round `exp` in their own ways. A score that is meant to equal a threshold must reach it.
THRESHOLD_SLACK = 1e-13

Step = Callable[[Any, Any], Any]  # a function of the operations and a table


class NotPlain(ValueError):
    """The model, or a part of it, is more than trees and arithmetic."""


class StoredFields(SimpleNamespace):
    """An estimator or a record as a model file holds it, without its class."""

    stored_as: str


def _likeliest(ops: Any, probabilities: Any) -> Any:
    return ops.argmax(probabilities)


@dataclass(frozen=True, eq=False)
class PlainModel:
    """Raw scores are `start + factor *` the sum of the trees, and `steps` make answers of them.

    If a tree has fewer outputs than the model, the trees take turns at the model's outputs.
    """

    schema: Schema
    trees: PlainTrees
    start: Floats
    factor: float
    votes: Floats | None = None  # if each tree gives a weight to its likeliest class: those weights
    steps: tuple[Step, ...] = ()
    decide: Step = _likeliest
    is_vector: bool = False  # whether a regressor gives a row one value, and not a row of them

    def sums(self, ops: Any, values: Any) -> Any:
        answers, width = self.trees.answers(ops, values), len(self.start)
        if self.votes is not None:
            answers = ops.take(np.eye(width), ops.argmax(answers))
            answers = answers.reshape(-1, len(self.votes), width) * self.votes[:, None]
        n_terms = self.trees.n_trees * self.trees.value.shape[1] // width
        return ops.sum_in_order(answers.reshape(-1, n_terms, width))

    def answers(self, ops: Any, values: Any) -> Any:
        """A classifier's probabilities, or a regressor's values."""
        table = self.sums(ops, values)
        for step in self.steps:
            table = step(ops, table)
        return table.reshape(-1) if self.is_vector else table


def plain_model(model: Any) -> PlainModel:
    """Raises `NotPlain`, with the name of the part that stands in the way."""
    kind = _kind(model)
    if kind not in CONVERTERS:
        raise NotPlain(f"{kind} is not a tree, an ensemble of trees or gradient boosting")
    return CONVERTERS[kind](model)


def _kind(value: Any) -> str:
    """The name under which a model file holds it."""
    if isinstance(value, StoredFields):
        return value.stored_as
    return RECORD_NAMES.get(type(value), type(value).__name__)


def _of_gradient_boosting(model: Any) -> PlainModel:
    loss, schema = model.loss_, model.schema_
    links: dict[str, Step] = {
        "gradient.BinaryLogLoss": lambda ops, raw: _softmax(ops, ops.hstack([raw * 0.0, raw])),
        "gradient.MulticlassLogLoss": _softmax,
        "gradient.Tweedie": lambda ops, raw: ops.exp(raw),
        "gradient.Pinball": partial(_uncrossed, np.argsort(np.argsort(loss.parameters))),
    }
    as_they_are = ("gradient.SquaredError", "gradient.Huber", "gradient.AbsoluteError")
    if (kind := _kind(loss)) not in (*links, *as_they_are):
        raise NotPlain(f"the loss {kind} is unknown")
    is_log = kind == "gradient.Tweedie"
    shift, scale = (float(np.log(loss.scale)), 1.0) if is_log else (loss.centre, loss.scale)
    start, factor = shift + scale * loss.start, scale / model.n_folds_
    steps = lambda _, sums: start + factor * sums, links.get(kind, lambda _, raw: raw)
    is_vector = not schema.n_classes and len(start) == 1 and not np.ndim(model.quantile)
    trees = PlainTrees.of_forest(model.forest_, schema.is_category)
    return PlainModel(schema, trees, start, factor, steps=steps, is_vector=is_vector)


def _softmax(ops: Any, logits: Any) -> Any:
    return _as_shares(ops, ops.exp(logits - ops.max(logits)))


def _uncrossed(ranks: np.ndarray, ops: Any, quantiles: Any) -> Any:
    return ops.columns(ops.sort(quantiles), ranks)


def _of_trees(model: Any) -> PlainModel:
    """One tree, or the mean of several."""
    members, schema = getattr(model, "estimators_", [model]), model.schema_
    for member in members:
        if _kind(member) not in ("DecisionTreeClassifier", "DecisionTreeRegressor"):
            raise NotPlain(f"its members are of the kind {_kind(member)}, and not single trees")
        if member.unmatched not in ("children", "node"):
            raise NotPlain(f"unmatched={member.unmatched!r} leaves rows without an answer")
    if sum(len(member.tree_.column) for member in members) * schema.n_outputs > MAX_VALUES:
        raise NotPlain(f"its trees hold more than {MAX_VALUES:,} values")
    blend = [member.unmatched == "children" for member in members]
    trees = PlainTrees.of_trees([each.tree_ for each in members], blend, schema.is_category)
    plain = PlainModel(schema, trees, np.zeros(schema.n_outputs), 1 / len(members))
    is_vector = not schema.n_classes and schema.n_outputs == 1
    return replace(plain, steps=(lambda _, sums: sums / trees.n_trees,), is_vector=is_vector)


def _of_bagging(model: Any) -> PlainModel:
    if model.voting == "soft":
        return _of_trees(model)
    return _of_votes(model, np.ones(len(model.estimators_)))


def _of_boosting(model: Any) -> PlainModel:
    if model.member_output is not None:
        raise NotPlain("member_output is a Python function")
    return _of_votes(model, model.estimator_weights_)


def _of_votes(model: Any, weights: Floats) -> PlainModel:
    if (weights < 0).any() or not weights.any():
        raise NotPlain("its members' weights are negative, or all zero")
    steps: tuple[Step, ...] = (_as_shares,)
    if model.calibration is not None and hasattr(model, "calibration_"):
        steps += (partial(_calibrated_shares, model.calibration_),)
    return replace(_of_trees(model), factor=1 / weights.sum(), votes=weights, steps=steps)


def _as_shares(ops: Any, table: Any) -> Any:
    return table / ops.sum(table)


def _calibrated_shares(coefficients: Floats, ops: Any, shares: Any) -> Any:
    (linear, logarithmic), leading = coefficients[:2].tolist(), coefficients[2:]
    leads = ops.cast(shares >= ops.max(shares), np.float64)
    leads = leads * ops.cast(leads >= ops.sum(leads), np.float64)  # a tie has no leader
    return _softmax(ops, shares * linear + ops.log(shares + 0.01) * logarithmic + leads * leading)


def _inner(model: Any) -> PlainModel:
    own, inner = model.schema_, model.estimator_.schema_
    if own.columns != inner.columns or own.classes.tolist() != inner.classes.tolist():
        raise NotPlain("it has classes or levels that its estimator was not trained with")
    return replace(plain_model(model.estimator_), schema=own)


def _of_calibrated(model: Any) -> PlainModel:
    inner = _inner(model)
    if model.method_ == "isotonic":
        steps: tuple[Step, ...] = (partial(_along_curves, model.curves_), _as_shares)
    else:
        steps = (partial(_rescaled, model.smoothing_, model.softmax_),)
    return replace(inner, steps=inner.steps + steps, decide=_likeliest)


def _along_curves(curves: list[Floats], ops: Any, scores: Any) -> Any:
    each = enumerate(curves)
    return ops.hstack([ops.interp(ops.columns(scores, [code]), *curve) for code, curve in each])


def _rescaled(smoothing: float, softmax: Floats, ops: Any, scores: Any) -> Any:
    return _softmax(ops, ops.log(scores + smoothing) * softmax[0] + softmax[1:])


def _of_threshold(model: Any) -> PlainModel:
    if hasattr(model, "costs_"):
        return replace(_inner(model), decide=partial(_cheapest, model.costs_))
    decide = partial(_by_threshold, model.positive_code_, model.threshold_)
    return replace(_inner(model), decide=decide)


def _cheapest(costs: Floats, ops: Any, probabilities: Any) -> Any:
    return ops.argmax(probabilities @ -costs)


def _by_threshold(positive: int, threshold: float, ops: Any, probabilities: Any) -> Any:
    is_positive = ops.columns(probabilities, positive) >= threshold * (1 - THRESHOLD_SLACK)
    return ops.take(np.array([1 - positive, positive]), ops.cast(is_positive, np.int64))


CONVERTERS: dict[str, Callable[[Any], PlainModel]] = {
    "GradientBoostingClassifier": _of_gradient_boosting,
    "GradientBoostingRegressor": _of_gradient_boosting,
    "DecisionTreeClassifier": _of_trees,
    "DecisionTreeRegressor": _of_trees,
    "BaggingClassifier": _of_bagging,
    "BaggingRegressor": _of_trees,
    "BoostingClassifier": _of_boosting,
    "CalibratedClassifier": _of_calibrated,
    "ThresholdClassifier": _of_threshold,
}
