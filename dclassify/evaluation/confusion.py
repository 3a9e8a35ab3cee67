"""The weighted confusion table, and every measure that follows from it.

A table has a row per actual class, a column per predicted class and a last column for undecided
rows. Tables of blocks merge by addition. An undecided row is never right: it lowers accuracy and
recall and leaves precision alone, so a model cannot raise its accuracy by declining hard rows.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

Average = Literal["macro", "micro", "weighted", "usual"]
Rate = Literal["precision", "recall", "f1"]

UNDECIDED = "(undecided)"


def count_confusion(
    actual: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None, n_classes: int
) -> np.ndarray:
    """The K x (K+1) weights of pairs of class codes. A negative prediction is undecided."""
    width = n_classes + 1
    cells = actual.astype(np.intp) * width + np.where(predicted < 0, n_classes, predicted)
    counts = np.bincount(cells, weights, minlength=n_classes * width)
    return counts.astype(np.float64, copy=False).reshape(n_classes, width)


def share(part: ArrayLike, whole: ArrayLike) -> np.ndarray:
    """`part / whole`, and NaN where there is no whole."""
    return np.divide(part, np.where(np.greater(whole, 0), whole, np.nan))


class Confusion:
    """Measures of a K x K table of weights, or of a K x (K+1) table with undecided rows last.

    The last `n_unseen` classes are labels that the model was not trained on. `positive` is the
    code of the class that precision, recall and F1 are about, if they are about one.
    """

    def __init__(
        self,
        counts: ArrayLike,
        classes: Iterable[Any],
        n_unseen: int = 0,
        positive: int | None = None,
    ) -> None:
        self.positive = positive
        self._labels = list(classes)
        self.n_known = len(self._labels) - n_unseen
        counts = np.asarray(counts, dtype=np.float64)
        self.decided = counts[:, : len(self._labels)]
        self.undecided = counts[:, len(self._labels) :].sum(axis=1)
        self.right = self.decided.diagonal()
        self.actual = counts.sum(axis=1)
        self.predicted = self.decided.sum(axis=0)
        self.total = float(self.actual.sum())

    @cached_property
    def classes(self) -> pd.Index:
        return pd.Index(self._labels, tupleize_cols=False)

    @property
    def accuracy(self) -> float:
        return float(share(self.right.sum(), self.total))

    @property
    def decided_accuracy(self) -> float:
        return float(share(self.right.sum(), self.predicted.sum()))

    @property
    def undecided_share(self) -> float:
        return float(share(self.undecided.sum(), self.total))

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that have rows."""
        return float(share(np.nansum(self.rate("recall")), np.count_nonzero(self.actual)))

    @property
    def average_accuracy(self) -> float:
        """The mean accuracy of each class against the rest."""
        wrong = self.actual + self.predicted - 2 * self.right
        return float(1 - share(wrong.sum(), self.total * self._in_use().sum()))

    @property
    def kappa(self) -> float:
        """Cohen's kappa: the part of the way from chance agreement to full agreement."""
        chance = share(self.actual, self.total) @ share(self.predicted, self.total)
        return float(share(self.accuracy - chance, 1 - chance))

    @property
    def mcc(self) -> float:
        """Matthews' correlation, which is 0 when either side is constant."""
        answers = np.append(self.predicted, self.undecided.sum())
        if np.count_nonzero(self.actual) == 1 or np.count_nonzero(answers) == 1:
            return 0.0
        actual, answers = share(self.actual, self.total), share(answers, self.total)
        spread = np.sqrt((actual @ (1 - actual)) * (answers @ (1 - answers)))
        return float(share(self.accuracy - actual @ answers[:-1], spread))

    def rate(self, name: Rate) -> np.ndarray:
        """Each class's precision, recall or F; NaN where it is undefined."""
        return share(self.right, self._base(name))

    def average(self, name: Rate, how: Average) -> float:
        """One figure for a rate. An undefined rate counts as 0, as in scikit-learn.

        The usual figure is the positive class's, and without one the macro mean.
        """
        if self.total == 0:
            return np.nan
        if how == "micro":
            return float(np.nan_to_num(share(self.right.sum(), self._base(name).sum())))
        rates = np.nan_to_num(self.rate(name))
        if how == "usual" and self.positive is not None:
            return float(rates[self.positive])
        weights = self.actual if how == "weighted" else self._in_use()
        return float(np.average(rates, weights=weights))

    def table(self, shares_of: Literal["actual", "predicted"] | None = None) -> pd.DataFrame:
        """Actual classes down, predicted classes across, as weights or as shares of either."""
        cells, columns = self.decided, self.classes
        if self.undecided.any():
            cells = np.column_stack([cells, self.undecided])
            columns = columns.append(pd.Index([self._undecided_heading()]))
        if shares_of is not None:
            cells = share(cells, cells.sum(axis=1 if shares_of == "actual" else 0, keepdims=True))
        return pd.DataFrame(cells, self.classes.rename("actual"), columns.rename("predicted"))

    def per_class(self) -> pd.DataFrame:
        """A row per class, judged against all the others."""
        false_positives = self.predicted - self.right
        true_negatives = np.maximum(self.total - self.actual - false_positives, 0)
        columns = {
            "support": self.actual,
            "tp": self.right,
            "fp": false_positives,
            "tn": true_negatives,
            "fn": self.actual - self.right,
            **({"undecided": self.undecided} if self.undecided.any() else {}),
            "precision": self.rate("precision"),
            "recall": self.rate("recall"),
            "f1": self.rate("f1"),
            "accuracy": share(self.right + true_negatives, self.total),
            "decision_rate": share(self.predicted, self.total),
        }
        return pd.DataFrame(columns, self.classes.rename("class"))

    def mistakes(self) -> pd.DataFrame:
        """The pairs of classes that were confused, heaviest first."""
        actual, predicted = np.nonzero(self.decided - np.diag(self.right))
        weights = self.decided[actual, predicted]
        columns = {
            "actual": self.classes[actual],
            "predicted": self.classes[predicted],
            "weight": weights,
            "share_of_actual": weights / self.actual[actual],
        }
        pairs = pd.DataFrame(columns)
        return pairs.sort_values("weight", ascending=False, kind="stable", ignore_index=True)

    def history_row(self) -> dict[str, float]:
        """What an ensemble records of each round."""
        rates = {
            "precision": self.rate("precision"),
            "recall": self.rate("recall"),
            "decision_rate": share(self.predicted, self.total),
        }
        return {"accuracy": self.accuracy} | {
            f"{name}_{label}": value
            for name, values in rates.items()
            for label, value in zip(self._labels, values.tolist(), strict=True)
        }

    def _base(self, name: Rate) -> np.ndarray:
        """The weight of which a class's right answers are a share."""
        mean = (self.actual + self.predicted) / 2
        return {"precision": self.predicted, "recall": self.actual, "f1": mean}[name]

    def _in_use(self) -> np.ndarray:
        return self.actual + self.predicted > 0

    def _undecided_heading(self) -> str:
        heading = UNDECIDED
        while heading in self.classes:
            heading = f"({heading})"
        return heading
