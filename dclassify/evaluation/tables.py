"""The figures and tables of an evaluation, from what was tallied."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dclassify.evaluation.confusion import Confusion, share
from dclassify.evaluation.measures import Tally, all_measures
from dclassify.evaluation.ranking import Ranking


class EvaluationTables:
    """All of an `Evaluation` but its text, pictures and reports, which are made from this."""

    is_training_table = False
    costs: np.ndarray | None = None  # of the model's classes, actual by predicted

    def __init__(
        self,
        tallies: Mapping[Tally, Any],
        n_rows: int,
        model: str,
        targets: Sequence[str],
        sample: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> None:
        self._tallies = tallies
        self._sample = sample
        self.n_rows = n_rows
        self.model = model
        self.targets = tuple(targets)
        self.is_classification = Tally.CONFUSION in tallies
        known = all_measures(self.is_classification).values()
        self.measures = {m.name: m.read(tallies[m.tally]) for m in known if m.tally in tallies}

    @property
    def classes(self) -> pd.Index:
        """The model's classes, then the labels that it was not trained on."""
        return self._confusion.classes

    @property
    def unseen_classes(self) -> pd.Index:
        """The labels in these rows that the model was not trained on."""
        return self.classes[self._confusion.n_known :]

    @property
    def positive_class(self) -> Any:
        """The class that `precision`, `recall` and `f1` refer to, or None if they are means."""
        positive = self._confusion.positive
        return None if positive is None else self.classes[positive]

    @property
    def confusion(self) -> pd.DataFrame:
        return self._confusion.table()

    @property
    def recall(self) -> pd.DataFrame:
        return self._confusion.table(shares_of="actual")

    @property
    def precision(self) -> pd.DataFrame:
        return self._confusion.table(shares_of="predicted")

    @property
    def mistakes(self) -> pd.DataFrame:
        return self._confusion.mistakes()

    @property
    def per_class(self) -> pd.DataFrame:
        table = self._confusion.per_class()
        areas = self._tallies[Tally.RANKINGS].per_class().reindex(range(len(table)))
        return table.assign(**{name: values.to_numpy() for name, values in areas.items()})

    @cached_property
    def roc(self) -> pd.DataFrame:
        return self._curves(Ranking.roc)

    @cached_property
    def cumulative(self) -> pd.DataFrame:
        return self._curves(Ranking.cumulative)

    @cached_property
    def lift(self) -> pd.DataFrame:
        return self._curves(Ranking.lift)

    @cached_property
    def precision_recall(self) -> pd.DataFrame:
        return self._curves(Ranking.precision_recall)

    @cached_property
    def reliability(self) -> pd.DataFrame:
        curves = self._curves(Ranking.reliability)
        return curves if Tally.LOSSES in self._tallies else curves[:0]

    @property
    def calibration_error(self) -> float:
        bands = self.reliability
        if self.positive_class is not None:
            bands = bands[bands.index == self.positive_class]
        gaps = (bands["probability"] - bands["share_in_class"]).abs()
        return float(share(gaps @ bands["weight"], bands["weight"].sum()))

    @property
    def mean_cost(self) -> float:
        if self.costs is None:
            return np.nan
        counts = self._confusion.decided[: len(self.costs), : len(self.costs)]
        return float(share((counts * self.costs).sum(), counts.sum()))

    @cached_property
    def thresholds(self) -> pd.DataFrame:
        if (positive := self._confusion.positive) is None:
            raise AttributeError("Thresholds are those of a positive class. Give pos_label.")
        table = self._tally(Tally.RANKINGS).of_class[positive].counts()
        tp, fp, fn, tn = table[["tp", "fp", "fn", "tn"]].to_numpy().T
        f1 = share(2 * tp, 2 * tp + fp + fn)
        table = table.assign(precision=share(tp, tp + fp), recall=share(tp, tp + fn), f1=f1)
        if self.costs is None or len(self.costs) != 2:
            return table
        order = [positive, 1 - positive]
        spent = self.costs[np.ix_(order, order)].ravel() @ [tp, fn, fp, tn]
        return table.assign(cost=spent / (tp + fp + fn + tn))

    @property
    def roc_auc_error(self) -> float:
        rankings = self._tally(Tally.RANKINGS).of_class if self.is_classification else ()
        return max((ranking.roc_auc_error for ranking in rankings), default=0.0)

    @property
    def per_target(self) -> pd.DataFrame:
        measures = self._tally(Tally.RESIDUALS).per_target()
        return pd.DataFrame(measures, pd.Index(self.targets, name="target"))

    @property
    def sample(self) -> pd.DataFrame:
        self._tally(Tally.RESIDUALS)
        actual, predicted = self._sample or np.empty((2, 0, len(self.targets)))
        index = pd.Index(self.targets, name="target").repeat(len(actual))
        return pd.DataFrame({"actual": actual.T.ravel(), "predicted": predicted.T.ravel()}, index)

    @property
    def _confusion(self) -> Confusion:
        return self._tally(Tally.CONFUSION)

    def _tally(self, tally: Tally) -> Any:
        if tally in self._tallies:
            return self._tallies[tally]
        if not self.is_classification:
            raise AttributeError("A regression has no classes. See measures and per_target.")
        raise AttributeError("A classification has no numeric errors. See per_class.")

    def _curves(self, curve: Callable[[Ranking], pd.DataFrame]) -> pd.DataFrame:
        curves = [curve(ranking) for ranking in self._tally(Tally.RANKINGS).of_class]
        index = self.classes[: len(curves)].repeat([len(each) for each in curves])
        return pd.concat(curves).set_axis(index.rename("class"))
