"""The integration estimators."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np

from dclassify.base import Classifier, Prediction, Regressor, check_choice, check_number
from dclassify.base.state import require, require_array
from dclassify.data.block import Block
from dclassify.data.types import Codes, Floats
from dclassify.engine import Job
from dclassify.ensemble.integration import margin, members, voting, weighing
from dclassify.ensemble.integration.base import Integration
from dclassify.ensemble.integration.held_out import HeldOut
from dclassify.ensemble.integration.losses import AbsoluteLoss, LogLoss, SquaredLoss
from dclassify.ensemble.integration.solver import Solution, solve


class IntegrationClassifier(Integration, Classifier):
    """A weighted vote of unlike classifiers, with weights learned from held-out predictions.

    Parameters
    ----------
    estimators : a list of pairs: a name, and any classifier
    method : "lp" for the linear program of `loss`; "least_squares" or "minimax" to pick the one
        member with the best probabilities; "manual" for `weights`
    loss : "margin" for the widest soft margin of the vote. "log_loss" and "squared_error" (the
        Brier score) judge the mean of the probabilities, whose top class then replaces the vote
    nu : the share of rows that may fall inside the margin, or "auto" to search for it
    weights : for "manual", a weight per member, as a list or a dict by name
    cv : the folds of the held-out predictions; a number or `Folds`. With "prefit" the members are
        fitted already, and the table must be one that they have not seen
    tol : the largest gap to the optimum of the linear program
    class_weight : None, "balanced" or a dict by class
    probabilities : "mean" for the weighted mean of the members' probabilities, or "votes" for the
        shares of the vote
    random_state : seeds the folds, and the members that have no seed of their own

    Attributes
    ----------
    estimators_, weights_, errors_ : each member, its weight and its held-out error rate
    members_ : the weights and errors as a table
    objective_, gap_ : for "lp"; the soft margin or the loss, and how much better it could be
    nu_ : for the margin, the nu that was used
    calibrations_ : for each member that has only decision values, the scale and the offsets that
        make them probabilities; None for the others
    """

    _losses = ("margin", "log_loss", "squared_error")
    _added_parameters: ClassVar[dict[str, Any]] = {"probabilities": "votes"}

    def __init__(
        self,
        estimators: Any,
        *,
        method: str = "lp",
        loss: str = "margin",
        nu: float | str = "auto",
        weights: Any = None,
        cv: Any = 5,
        tol: float = 1e-4,
        class_weight: Any = None,
        probabilities: str = "mean",
        random_state: Any = None,
    ) -> None:
        self.estimators = estimators
        self.method = method
        self.loss = loss
        self.nu = nu
        self.weights = weights
        self.cv = cv
        self.tol = tol
        self.class_weight = class_weight
        self.probabilities = probabilities
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("nu", self.nu, above=0, at_most=1, also=["auto"])
        check_choice("probabilities", self.probabilities, ["mean", "votes"])
        if self.probabilities == "votes" and not self._votes():
            raise ValueError(f"loss={self.loss!r} takes no vote. Leave probabilities='mean'.")

    def _check_state(self) -> None:
        super()._check_state()
        if self.probabilities == "mean":
            require(len(self.calibrations_) == len(self.estimators_), "calibrations_")
            for each in (each for each in self.calibrations_ if each is not None):
                require_array("calibrations_", each, np.floating, [1 + len(self.classes_)])

    def _unused_parameters(self) -> list[str]:
        uses_nu = self.method == "lp" and self.loss == "margin"
        return super()._unused_parameters() + ([] if uses_nu else ["nu"])

    def _votes(self) -> bool:
        """Whether the label is that of the weighted vote, or else the most probable class."""
        return self.method != "lp" or self.loss == "margin"

    def _calibrate(self, held_out: HeldOut, n_rows: int) -> Job[None]:
        wanted = [not member._has_probabilities() for member in self.estimators_]
        n_scores = n_rows * self.schema_.n_classes
        self.calibrations_ = yield from weighing.calibrate(held_out, wanted, n_scores)

    def _select_one(self, held_out: HeldOut) -> Job[Floats]:
        errors = weighing.TrueClassShortfalls(held_out, self.calibrations_)
        return weighing.select_one(errors, self.method)

    def _solve(self, held_out: HeldOut, found: weighing.MemberErrors) -> Job[Solution]:
        if self.loss == "log_loss":
            given = weighing.TrueClassProbabilities(held_out, self.calibrations_)
            return (yield from solve(given, [LogLoss()], self.tol))[0]
        if self.loss == "squared_error":
            errors = weighing.BrierErrors(held_out, self.calibrations_)
            return (yield from solve(errors, [SquaredLoss()], self.tol))[0]
        return (yield from self._solve_margin(held_out, found))

    def _solve_margin(self, held_out: HeldOut, found: weighing.MemberErrors) -> Job[Solution]:
        if self.nu == "auto":
            self.nu_ = yield from margin.search_nu(held_out, found, self.schema_.n_classes)
        else:
            self.nu_ = float(self.nu)
        misses = margin.Misses(held_out)
        (solution,) = yield from solve(misses, [AbsoluteLoss.soft_margin(self.nu_)], self.tol)
        share_of_best = solution.weights[found.errors.argmin()]
        if self.nu == "auto" and 0.5 - voting.TIE / 2 <= share_of_best < 1:
            self.nu_ = 1.0  # the best member wins every such vote, so the others only seem to count
            (solution,) = yield from solve(misses, [AbsoluteLoss.soft_margin(1.0)], self.tol)
        return solution._replace(objective=-solution.objective)

    def _predict(self, block: Block) -> Prediction:
        def scores(member: int) -> Floats:
            return members.scores(self.estimators_[member], self.schema_, block)

        return self._combine(partial(self._ask, block), scores, len(block))

    def _labels(self, block: Block) -> Codes:
        if not self._votes():
            return super()._labels(block)
        return self._vote(partial(self._ask, block), len(block)).labels

    def _combine(self, ask: voting.Ask, scores: Callable[[int], Floats], n_rows: int) -> Prediction:
        """From the members' labels and scores, which are asked for only where they count."""
        if self.probabilities == "votes":
            return self._vote(ask, n_rows)
        if not hasattr(self, "calibrations_"):
            raise ValueError("This model was saved with probabilities='votes'. Fit it again.")
        mean = voting.mix(
            lambda member: members.as_probabilities(scores(member), self.calibrations_[member]),
            self.weights_,
        )
        if self._votes():
            return Prediction(self._vote(ask, n_rows).labels, mean)
        return Prediction.from_scores(mean)

    def _vote(self, ask: voting.Ask, n_rows: int) -> Prediction:
        ranking = voting.ranked(self.errors_)
        return voting.vote(ask, self.weights_, ranking, n_rows, self.schema_.n_classes)

    def _result_columns(self, block: Block) -> dict[str, Any]:
        columns = super()._result_columns(block)
        if self._votes() and self.probabilities == "mean":
            return self._score_columns(self._vote(partial(self._ask, block), len(block))) | columns
        return columns


class IntegrationRegressor(Integration, Regressor):
    """A weighted sum of unlike regressors, with weights learned from held-out predictions.

    Parameters
    ----------
    estimators : a list of pairs: a name, and any regressor
    method : "lp" for the least `loss`; "least_squares" or "minimax" to pick the one member with
        the least squared or least largest error; "manual" for `weights`
    loss : "absolute_error" or "squared_error"
    over_weight, under_weight : the factor on the loss of a prediction that is too high, and too low
    cv, random_state : as for `IntegrationClassifier`

    The other parameters and the attributes are those of `IntegrationClassifier`. `errors_` are mean
    absolute errors, `objective_` is the mean cost, and `tol` and `gap_` are shares of it.
    """

    _losses = ("absolute_error", "squared_error")

    def __init__(
        self,
        estimators: Any,
        *,
        method: str = "lp",
        loss: str = "absolute_error",
        weights: Any = None,
        cv: Any = 5,
        over_weight: float = 1.0,
        under_weight: float = 1.0,
        tol: float = 1e-4,
        random_state: Any = None,
    ) -> None:
        self.estimators = estimators
        self.method = method
        self.loss = loss
        self.weights = weights
        self.cv = cv
        self.over_weight = over_weight
        self.under_weight = under_weight
        self.tol = tol
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("over_weight", self.over_weight, at_least=0)
        check_number("under_weight", self.under_weight, at_least=0)
        if not self.over_weight + self.under_weight:
            raise ValueError("over_weight and under_weight are both zero. Give one a cost.")

    def _needs_errors(self) -> bool:
        return self.method != "manual"  # a sum has no ties to break

    def _unused_parameters(self) -> list[str]:
        unused = super()._unused_parameters()
        if self.method == "manual":
            # A `Folds` still keeps its columns out of the features.
            unused += ["over_weight", "under_weight"] + ["cv"] * isinstance(self.cv, int)
        return unused

    def _select_one(self, held_out: HeldOut) -> Job[Floats]:
        errors = weighing.Residuals(held_out)
        return weighing.select_one(errors, self.method, self.over_weight, self.under_weight)

    def _solve(self, held_out: HeldOut, found: weighing.MemberErrors) -> Job[Solution]:
        kind = SquaredLoss if self.loss == "squared_error" else AbsoluteLoss
        losses = [kind(self.over_weight, self.under_weight)]
        return (yield from solve(weighing.Residuals(held_out), losses, self.tol))[0]

    def _predict(self, block: Block) -> Floats:
        return voting.blend(partial(self._ask, block), self.weights_, len(block))
