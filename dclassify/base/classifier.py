"""The edge of every classifier: labels, class weights and scores."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from dclassify.base.parameters import check_choice, check_number
from dclassify.base.predictor import Predictor, in_batches
from dclassify.data.block import Block
from dclassify.data.cells import spell
from dclassify.data.labels import class_codes, decode_labels
from dclassify.data.schema import Task, listing
from dclassify.data.table import Rows
from dclassify.data.types import Codes, Floats
from dclassify.data.weightings import ByClass
from dclassify.engine import Job

ScoreKind = Literal["probability", "votes", "decision", "confidence"]


class Prediction(NamedTuple):
    """A block's answers. `scores` is rows by classes, and higher means more likely."""

    labels: Codes  # -1 where undecided
    scores: Floats
    kind: ScoreKind = "probability"

    @classmethod
    def from_scores(cls, scores: Floats, kind: ScoreKind = "probability") -> "Prediction":
        """The class with the highest score, and the first of them in a tie."""
        return cls(scores.argmax(axis=1).astype(np.int32), scores, kind)

    @property
    def probabilities(self) -> Floats:
        """Votes and confidences as shares; decision values as certainty of the label."""
        if self.kind == "probability":
            return self.scores
        if self.kind == "decision":
            return (self.labels[:, None] == np.arange(self.scores.shape[1])).astype(np.float64)
        positive = self.scores - np.minimum(self.scores.min(axis=1, keepdims=True), 0)
        totals = positive.sum(axis=1, keepdims=True)
        even = np.full(positive.shape, 1 / positive.shape[1])
        return np.divide(positive, totals, out=even, where=totals > 0)


class Classifier(ClassifierMixin, Predictor):
    """A subclass writes `_learn` and `_predict`, and takes a `class_weight` parameter."""

    _task: ClassVar[Task | None] = "classification"

    class_weight: Any

    @property
    def classes_(self) -> np.ndarray:
        """The labels, in the order of the columns of `predict_proba`."""
        return self.schema_.classes

    def predict(self, X: Any) -> Any:
        """Each row's label, or None where the model is undecided."""
        return self._apply(X, self._decoded_labels)

    @available_if(lambda self: self._has_probabilities())
    def predict_proba(self, X: Any) -> Any:
        """Each row's probability of each of `classes_`."""
        return self._apply(X, self._probabilities)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The weighted accuracy. The arguments are as for `fit`."""
        right, total = self._summarise_scoring(X, y, sample_weight, _weigh_right, np.add)
        return float(right / total)

    def _predict(self, block: Block) -> Prediction:
        """The block has at least one row. A class that training never saw keeps its column."""
        raise NotImplementedError

    def _labels(self, block: Block) -> Codes:
        """Override this if the labels alone can be had faster."""
        return self._predict(block).labels

    def _has_probabilities(self) -> bool:
        return True

    def _probabilities(self, block: Block) -> Floats:
        return self._predict(block).probabilities

    def _decoded_labels(self, block: Block) -> np.ndarray:
        return decode_labels(self._labels(block), self.classes_)

    def _training_rows(self, rows: Rows) -> Job[Rows]:
        return self._class_weighted(rows)

    def _class_weighted(self, rows: Rows) -> Job[Rows]:
        rows = yield from super()._training_rows(rows)
        if self.class_weight is None:
            return rows
        totals = (yield from rows.totals()).class_weights
        if isinstance(self.class_weight, Mapping):
            factors = per_class("class_weight", self.class_weight, rows.schema.classes, 1.0)
            for factor in factors.tolist():
                check_number("Each class_weight", factor, at_least=0)
        else:
            if not isinstance(self.class_weight, str) or self.class_weight.startswith("{"):
                raise ValueError(
                    "class_weight must be None, 'balanced' or a dict by class, with text labels "
                    "in quotes: {'yes': 5}."
                )
            check_choice("class_weight", self.class_weight, [None, "balanced"])
            fair = totals.sum() / np.count_nonzero(totals)
            factors = np.divide(fair, totals, out=np.ones(len(totals)), where=totals > 0)
        if not factors @ totals > 0:
            raise ValueError("No rows are left: class_weight is zero for every class that has any.")
        if isinstance(self.class_weight, Mapping) and rows.schema.revision >= 2:
            factors /= factors.max()  # equal factors become exactly 1
            factors *= totals[factors > 0].sum() / (factors * totals)[factors > 0].sum()
        return rows.weighted(ByClass(rows.weighting, tuple(factors.tolist())))

    def _result_columns(self, block: Block) -> dict[str, Any]:
        return self._score_columns(self._predict(block))

    def _score_columns(self, prediction: Prediction) -> dict[str, Any]:
        # A nullable array gives every block the same dtype, with or without undecided rows.
        labels = pd.array(self.classes_).take(prediction.labels, allow_fill=True)
        return {"predicted": labels, **self._by_class(prediction.kind, prediction.scores)}

    def _by_class(self, prefix: str, scores: Floats) -> dict[str, Floats]:
        names = (f"{prefix}_{spell(label)}" for label in self.classes_.tolist())
        return dict(zip(names, scores.T, strict=True))

    def _compare(self, actual: pd.DataFrame, result: pd.DataFrame) -> pd.DataFrame:
        labels = actual.iloc[:, 0]
        codes = class_codes(labels, self.classes_)
        correct = pd.array(codes == class_codes(result["predicted"], self.classes_), "boolean")
        correct[labels.isna().to_numpy() | result["predicted"].isna().to_numpy()] = pd.NA
        result.insert(0, "actual", labels.array)
        result.insert(2, "correct", correct)
        return result


def _weigh_right(model: Classifier, block: Block) -> Floats:
    """The weight of the rows that the model labels rightly, and of all rows."""
    is_right = in_batches(model.schema_, model._labels, block) == block.target
    return np.array([block.weight[is_right].sum(), block.weight.sum()])


def per_class(name: str, values: Mapping[Any, Any], classes: np.ndarray, default: float) -> Floats:
    """A parameter given as a dict by label, as an array by class code."""
    numbers = np.full(len(classes), default)
    codes = class_codes(pd.Series(list(values), dtype=object), classes)
    for (label, value), code in zip(values.items(), codes, strict=True):
        if code < 0:
            raise ValueError(
                f"{name} names {label!r}, which is not a class. "
                f"The classes are {listing(classes.tolist())}."
            )
        check_number(f"{name} of {label!r}", value)
        numbers[code] = value
    return numbers
