"""What a `scoring` argument means: our measures, functions, and scikit-learn's scorers."""

import copy
import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import get_scorer, get_scorer_names

from dclassify.data.cells import printable
from dclassify.data.schema import Schema
from dclassify.data.table import Rows
from dclassify.engine import Job, gather
from dclassify.evaluation import Evaluation, assess, default_measures, find_measure, measure
from dclassify.evaluation.answers import Answers, answer
from dclassify.evaluation.measures import all_measures, all_tallies, own_name
from dclassify.evaluation.positive import ABOUT_POSITIVE, find_positive
from dclassify.evaluation.tallying import Tallier
from dclassify.selection.functions import call_on_answers, is_scorer, n_arguments, name_of

_LOWER_IS_BETTER = re.compile(r"error|loss|cost|deviance|(^|_)(r?msl?e|map?e)($|_)", re.IGNORECASE)
_WANTS_SCORES = ("y_score", "y_prob", "y_proba")


@dataclass(frozen=True)
class Scoring:
    """Measures by the name of their column. The first one ranks."""

    measures: dict[str, str | Callable[..., float]]
    higher_is_better: bool
    pos_label: Any = None

    @classmethod
    def of(cls, scoring: Any, classification: bool, pos_label: Any = None) -> "Scoring":
        measures = _by_name(default_measures(classification) if scoring is None else scoring)
        directions = [_higher_is_better(*pair, classification) for pair in measures.items()]
        return cls(measures, directions[0], pos_label)

    @property
    def main(self) -> str:
        return next(iter(self.measures))

    @property
    def sign(self) -> int:
        return 1 if self.higher_is_better else -1

    @property
    def positive_class(self) -> Any:
        """The class that some of the measures are about, or None."""
        return self.pos_label if any(map(_is_about_positive, self.measures.values())) else None

    def for_table(self, rows: Rows, positive: int | None = None) -> Job["Scoring"]:
        """With the positive class settled, unless its code is given, and the direction tried."""
        classes = rows.schema.classes.tolist()
        if positive is None:
            positive = yield from find_positive(rows.schema, rows, self.pos_label)
        if positive is None:
            return self._oriented(rows.schema)
        kept = classes if self.pos_label is None else []
        label = classes[positive]
        measures = {
            column: _with_pos_label(each, label, kept) if len(classes) == 2 else each
            for column, each in self.measures.items()
        }
        return replace(self, measures=measures, pos_label=label)._oriented(rows.schema)

    def identity(self, column: str) -> list[Any]:
        """All that decides a column's score, given the model and the rows."""
        each = self.measures[column]
        return [each, self.pos_label if _is_about_positive(each) else None]

    def labelled(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table of scores that names the positive class, where it is printed too."""
        if self.positive_class is not None:
            table = table.rename_axis(columns=f"positive class: {printable(self.positive_class)}")
        table.attrs["positive_class"] = self.positive_class
        return table

    def score(self, model: Any, rows: Rows) -> Job[dict[str, float]]:
        names = [each for each in self.measures.values() if isinstance(each, str)]
        ours = (yield from measure(model, rows, names, self.pos_label)) if names else {}
        scores = {}
        for column, each in self.measures.items():
            value = (
                ours[each] if isinstance(each, str) else (yield from self._call(each, model, rows))
            )
            scores[column] = float(value)
        return scores

    def merit(self, answers: Answers, schema: Schema) -> float:
        """The first measure of answers that are at hand, signed so that higher is better."""
        each, classification = self.measures[self.main], schema.n_classes > 0
        if not isinstance(each, str) and n_arguments(each) != 1:
            return self.sign * float(call_on_answers(each, schema.classes, [[answers]]))
        positive = None if self.pos_label is None else schema.classes.tolist().index(self.pos_label)
        tallier = Tallier(all_tallies(classification), schema.classes, positive=positive)
        found = tallier.finish(tallier.of(answers))
        if isinstance(each, str):
            ours = find_measure(each, classification)
            return self.sign * ours.read(found[ours.tally]) if ours.tally in found else np.nan
        return self.sign * float(
            each(Evaluation(found, len(answers.actual), "", schema.target_names))
        )

    def _call(self, function: Callable[..., float], model: Any, rows: Rows) -> Job[float]:
        if n_arguments(function) == 1:
            return function((yield from assess(model, rows, self.pos_label)))
        with_scores = is_scorer(function)
        width = 1 + 2 * len(rows.schema.target_names) + with_scores * rows.schema.n_classes
        nbytes = 8 * width * (yield from rows.totals()).n_rows
        finish = partial(call_on_answers, function, rows.schema.classes)
        return (yield from gather(partial(answer, model, rows, with_scores), finish, nbytes))

    def _oriented(self, schema: Schema) -> "Scoring":
        """With the direction that a function of rows shows itself, on right and wrong answers."""
        function = self.measures[self.main]
        if isinstance(function, str) or n_arguments(function) != 2:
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


def _by_name(scoring: Any) -> dict[str, Any]:
    if isinstance(scoring, Mapping):
        measures = dict(scoring)
    else:
        listed = scoring if isinstance(scoring, list | tuple) else [scoring]
        measures = {}
        for each in listed:
            name = each if isinstance(each, str) else name_of(each)
            if measures.setdefault(name, each) != each:
                raise ValueError(f"Two measures are called {name!r}. Name them in a dict.")
    if not measures:
        raise ValueError("scoring is empty. Give at least one measure, or None for the usual ones.")
    return {column: _or_scorer(each) for column, each in measures.items()}


def _or_scorer(each: Any) -> Any:
    """scikit-learn's scorer in place of a name that only it knows."""
    if not isinstance(each, str) or own_name(each) in all_measures(True) | all_measures(False):
        return each
    return get_scorer(each) if each in get_scorer_names() else each


def _higher_is_better(column: str, each: Any, classification: bool) -> bool:
    if isinstance(each, str):
        return find_measure(each, classification).higher_is_better
    if is_scorer(each):
        return True
    if not callable(each) or n_arguments(each) not in (1, 2):
        raise ValueError(
            "A measure is a name, a function of (actual, predicted), a function of an Evaluation "
            f"or what make_scorer gives, and {each!r} is none of these."
        )
    takes_scores = any(name in _WANTS_SCORES for name in inspect.signature(each).parameters)
    if takes_scores or (name_of(each) == "log_loss" and n_arguments(each) != 1):
        raise ValueError(
            f"{name_of(each)} needs scores, and a function gets predicted labels. Give the measure "
            "by name, such as 'roc_auc', through make_scorer, or as a function of an Evaluation."
        )
    return not _LOWER_IS_BETTER.search(f"{column}_{name_of(each)}")


def _is_about_positive(each: Any) -> bool:
    if isinstance(each, str):
        return own_name(each) in ABOUT_POSITIVE
    return n_arguments(each) == 1 or hasattr(each, "is_given_positive")


def _with_pos_label(each: Any, label: Any, kept: list[Any]) -> Any:
    """A function keeps a `pos_label` that the user bound, and a default that is one of `kept`."""
    if isinstance(each, str):
        return each
    # A scorer has no public way to show or change its function's arguments.
    function = each._score_func if is_scorer(each) else each
    bound = getattr(function, "keywords", {}) | (each._kwargs if is_scorer(each) else {})
    parameter = inspect.signature(function).parameters.get("pos_label")
    is_settled = "pos_label" in bound or bound.get("average", "binary") != "binary"
    if is_settled or parameter is None or parameter.default in kept:
        return each
    given: Any
    if is_scorer(each):
        given = copy.copy(each)
        given._kwargs = each._kwargs | {"pos_label": label}
    else:
        given = partial(each, pos_label=label)
    given.is_given_positive = True
    return given
