"""What a `scoring` argument means: our measures by name, and the user's functions."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dclassify.data.block import Block
from dclassify.data.labels import decode_labels
from dclassify.data.schema import Schema
from dclassify.data.table import Rows
from dclassify.engine import Job, gather
from dclassify.evaluation import assess, default_measures, find_measure, measure

_LOWER_IS_BETTER = re.compile(r"error|loss|cost|deviance|(^|_)(r?msl?e|map?e)($|_)", re.IGNORECASE)
_WANTS_SCORES = ("y_score", "y_prob", "y_proba")


@dataclass(frozen=True)
class Scoring:
    """Measures by the name of their column. The first one ranks."""

    measures: dict[str, str | Callable[..., float]]
    higher_is_better: bool

    @classmethod
    def of(cls, scoring: Any, classification: bool) -> "Scoring":
        measures = _by_name(default_measures(classification) if scoring is None else scoring)
        directions = [_higher_is_better(*pair, classification) for pair in measures.items()]
        return cls(measures, directions[0])

    @property
    def main(self) -> str:
        return next(iter(self.measures))

    @property
    def sign(self) -> int:
        return 1 if self.higher_is_better else -1

    def oriented(self, schema: Schema) -> "Scoring":
        """With the direction that a function of rows shows itself, on right and wrong answers."""
        function = self.measures[self.main]
        if isinstance(function, str) or _n_arguments(function) == 1:
            return self
        numbers = np.add.outer(np.arange(1.0, 5), np.arange(len(schema.target_names))).squeeze()
        actual = np.tile(schema.classes, 2) if schema.n_classes else numbers
        try:
            right, wrong = (
                float(function(actual, p)) for p in (actual, np.roll(actual, 1, axis=0))
            )
        except Exception:  # it may hold for real rows only, and then its name decides
            return self
        return replace(self, higher_is_better=right > wrong) if abs(right - wrong) > 0 else self

    def score(self, model: Any, rows: Rows) -> Job[dict[str, float]]:
        names = [each for each in self.measures.values() if isinstance(each, str)]
        ours = (yield from measure(model, rows, names)) if names else {}
        scores = {}
        for column, each in self.measures.items():
            value = ours[each] if isinstance(each, str) else (yield from _call(each, model, rows))
            scores[column] = float(value)
        return scores


def answers(model: Any, block: Block) -> np.ndarray:
    """Class codes or values: what `block.target` would be if the model were right."""
    return model._labels(block) if model.schema_.n_classes else model._predict(block)


def _by_name(scoring: Any) -> dict[str, Any]:
    if isinstance(scoring, Mapping):
        measures = dict(scoring)
    else:
        listed = scoring if isinstance(scoring, list | tuple) else [scoring]
        measures = {}
        for each in listed:
            name = each if isinstance(each, str) else _name_of(each)
            if measures.setdefault(name, each) != each:
                raise ValueError(f"Two measures are called {name!r}. Name them in a dict.")
    if not measures:
        raise ValueError("scoring is empty. Give at least one measure, or None for the usual ones.")
    return measures


def _name_of(function: Any) -> str:
    return getattr(getattr(function, "func", function), "__name__", "measure").strip("<>")


def _higher_is_better(column: str, each: Any, classification: bool) -> bool:
    if isinstance(each, str):
        return find_measure(each, classification).higher_is_better
    if not callable(each) or _n_arguments(each) not in (1, 2):
        raise ValueError(
            "A measure is a name, a function of (actual, predicted), or a function of an "
            f"Evaluation, and {each!r} is none of these."
        )
    takes_scores = any(name in _WANTS_SCORES for name in inspect.signature(each).parameters)
    if takes_scores or (_name_of(each) == "log_loss" and _n_arguments(each) != 1):
        raise ValueError(
            f"{_name_of(each)} needs scores, and a function gets predicted labels. Give the "
            "measure by name, such as 'roc_auc' or 'log_loss', or as a function of an Evaluation."
        )
    return not _LOWER_IS_BETTER.search(f"{column}_{_name_of(each)}")


def _n_arguments(function: Callable[..., float]) -> int:
    return sum(
        parameter.default is parameter.empty
        and parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
        and parameter.name != "sample_weight"
        for parameter in inspect.signature(function).parameters.values()
    )


def _call(function: Callable[..., float], model: Any, rows: Rows) -> Job[float]:
    if _n_arguments(function) == 1:
        return function((yield from assess(model, rows)))
    nbytes = (yield from rows.totals()).n_rows * (8 + 16 * len(rows.schema.target_names))
    finish = partial(_call_on_rows, function, rows.schema.classes)
    return (yield from gather(partial(_outcomes, model, rows), finish, nbytes))


def _outcomes(model: Any, rows: Rows, block: Block) -> tuple[np.ndarray, ...]:
    weights = rows.weights(block)
    tested = weights > 0
    actual = block.target[tested]
    predicted = answers(model, block.take(tested)) if tested.any() else actual
    return actual, predicted, weights[tested]


def _call_on_rows(
    function: Callable[..., float], classes: np.ndarray, pieces: list[tuple[np.ndarray, ...]]
) -> float:
    actual, predicted, weights = map(np.concatenate, zip(*pieces, strict=True))
    if len(classes):
        actual, predicted = decode_labels(actual, classes), decode_labels(predicted, classes)
    if "sample_weight" in inspect.signature(function).parameters:
        return function(actual, predicted, sample_weight=weights)
    if (weights != weights[0]).any():
        raise ValueError(f"The rows have weights, so {_name_of(function)} must take sample_weight.")
    return function(actual, predicted)
