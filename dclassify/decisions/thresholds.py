"""Deciding by cost or by a threshold, in place of taking the most probable class."""

from typing import Any

import numpy as np

from dclassify.base import Classifier, Prediction, check_number
from dclassify.base.state import require, require_array
from dclassify.data.block import Block
from dclassify.data.cells import printable
from dclassify.data.table import Rows
from dclassify.data.types import Floats
from dclassify.decisions.base import HeldOutRows, Wrapper
from dclassify.engine import Job
from dclassify.ensemble.gradient import GradientBoostingClassifier
from dclassify.evaluation import Confusion, Measure, find_measure
from dclassify.evaluation.costs import cost_table
from dclassify.evaluation.measures import Tally
from dclassify.evaluation.positive import find_positive
from dclassify.evaluation.ranking import Ranking

DEFAULT_MEASURE = "balanced_accuracy"


class ThresholdClassifier(Wrapper, Classifier):
    """A classifier that decides by least expected cost, or by the best threshold for a measure.

    Give one of `costs`, `scoring` and `threshold`. With none, the measure is balanced accuracy,
    which is also the only one for more than two classes.

    Parameters
    ----------
    estimator : any classifier; by default gradient boosting
    costs : actual classes by predicted ones; a DataFrame, a dict of dicts, or rows in the order of
        `classes_`. The estimator's probabilities should be calibrated
    scoring : the name of a measure of labels, such as "f1"
    threshold : the least probability, or else decision value, that gives the positive class
    cv : the folds on which `scoring` is measured, or "prefit", as for `CalibratedClassifier`
    pos_label : the positive class, as for `evaluate`
    random_state : seeds the folds, and the estimator if it has no seed of its own

    Attributes
    ----------
    estimator_ : the estimator, fitted on all the rows
    threshold_, positive_class_ : with two classes, the threshold and the class that it is for
    best_score_ : the measure on the held-out rows, if the threshold was searched for
    costs_ : the costs as an array, if the decision is by cost
    """

    model_name = "threshold"
    class_weight = None  # costs say what a class is worth

    positive_code_: Any

    def __init__(
        self,
        estimator: Any = None,
        *,
        costs: Any = None,
        scoring: str | None = None,
        threshold: float | None = None,
        cv: Any = 5,
        pos_label: Any = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.costs = costs
        self.scoring = scoring
        self.threshold = threshold
        self.cv = cv
        self.pos_label = pos_label
        self.random_state = random_state

    @property
    def positive_class_(self) -> Any:
        """Of two classes, the one that `threshold_` is for."""
        return self.classes_.tolist()[self.positive_code_]

    def _default_member(self) -> Any:
        return GradientBoostingClassifier()

    def _has_probabilities(self) -> bool:
        return getattr(self, "estimator_", self._member())._has_probabilities()

    def _measure(self) -> Measure:
        name = DEFAULT_MEASURE if self.scoring is None else self.scoring
        if (
            not isinstance(name, str)
            or (found := find_measure(name, True)).tally != Tally.CONFUSION
        ):
            raise ValueError(f"scoring must name a measure of labels, such as 'f1', not {name!r}.")
        return found

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if sum(each is not None for each in (self.costs, self.scoring, self.threshold)) > 1:
            raise ValueError("Give only one of costs, scoring and threshold.")
        self._measure()
        bounds: Any = {"at_least": 0, "at_most": 1} if self._member()._has_probabilities() else {}
        check_number("threshold", self.threshold, also=[None], **bounds)

    def _check_state(self) -> None:
        super()._check_state()
        if hasattr(self, "costs_"):
            require_array("costs_", self.costs_, np.floating, [len(self.classes_)] * 2)
        if len(self.classes_) == 2 or not hasattr(self, "costs_"):
            require(len(self.classes_) == 2 and self.positive_code_ in (0, 1), "positive_code_")

    def _needs_held_out_rows(self, rows: Rows) -> bool:
        """Refuses what cannot be done with these classes, before anything is fitted."""
        by_measure = self.costs is None and self.threshold is None
        if rows.schema.n_classes != 2 and self.costs is None:
            is_usual = by_measure and self._measure().name == DEFAULT_MEASURE
            if not is_usual or self.pos_label is not None:
                raise ValueError(
                    f"A threshold parts two classes, and there are {rows.schema.n_classes}. "
                    "Give costs."
                )
        if self.costs is not None:
            cost_table(self.costs, rows.schema.classes)
        by_cost = self.costs is not None or rows.schema.n_classes != 2
        if by_cost and not self._member()._has_probabilities():
            raise ValueError(
                "Expected costs need probabilities. Use a CalibratedClassifier inside."
            )
        return by_measure and not by_cost

    def _learn_from(self, held_out: HeldOutRows | None, rows: Rows) -> Job[None]:
        if self.costs is not None:
            self.costs_ = cost_table(self.costs, self.classes_)
        elif len(self.classes_) != 2:  # for balanced accuracy, a miss costs more in a smaller class
            sizes = (yield from rows.totals()).class_weights
            self.costs_ = (1 - np.eye(len(sizes))) / np.where(sizes > 0, sizes, np.inf)[:, None]
        if len(self.classes_) != 2:
            return
        self.positive_code_ = yield from find_positive(self.schema_, rows, self.pos_label)
        if held_out is not None:
            self.threshold_, self.best_score_ = self._search(held_out)
        elif self.threshold is not None:
            self.threshold_ = float(self.threshold)
        else:
            self.threshold_ = _break_even(self.costs_, self.positive_code_)

    def _search(self, held_out: HeldOutRows) -> tuple[float, float]:
        """The highest of the best thresholds, and its score."""
        positive, measure = self.positive_code_, self._measure()
        scores = np.nan_to_num(held_out.outputs[:, positive])
        ranking = Ranking.exact(scores, held_out.actual == positive, held_out.weights)
        table = ranking.counts()
        # It never pays to stop after a group with no positive rows, or before one with no others.
        gained, is_next_mixed = np.append(True, ranking.positive > 0), ranking.negative > 0
        table = table[gained & np.append(is_next_mixed, True)]
        counts = table[["tn", "fp", "fn", "tp"]].to_numpy().reshape(-1, 2, 2)
        found = np.array([measure.read(Confusion(each, range(2), positive=1)) for each in counts])
        merits = np.nan_to_num(found if measure.higher_is_better else -found, nan=-np.inf)
        best = int(merits.round(12).argmax())
        return float(table["threshold"].iloc[best]), float(found[best])

    def _predict(self, block: Block) -> Prediction:
        scores = self._outputs(self.estimator_, self.schema_, block)
        undecided = np.isnan(scores).all(axis=1)
        scores[~undecided] = np.nan_to_num(scores[~undecided])
        if hasattr(self, "costs_"):
            labels = (scores @ self.costs_).argmin(axis=1)
        else:
            code = self.positive_code_
            labels = np.where(scores[:, code] >= self.threshold_, code, 1 - code)
        labels = np.where(undecided, -1, labels).astype(np.int32)
        return Prediction(
            labels, scores, "probability" if self._has_probabilities() else "decision"
        )

    def _describe(self) -> list[str]:
        lines = ["Decides by the least expected cost."] if hasattr(self, "costs_") else []
        if hasattr(self, "threshold_"):
            lines.append(
                f"Gives {printable(self.positive_class_)} from a score of {self.threshold_:.4g}."
            )
        if hasattr(self, "best_score_"):
            lines.append(f"Held-out {self._measure().name}: {self.best_score_:.4f}")
        return [*lines, *super()._describe()]


def _break_even(costs: Floats, positive: int) -> float:
    """The probability of the positive class at which both decisions cost the same."""
    other = 1 - positive
    false_alarm = costs[other, positive] - costs[other, other]
    miss = costs[positive, other] - costs[positive, positive]
    return float(false_alarm / (false_alarm + miss))
