"""The integration estimators."""

from functools import partial
from typing import Any

from dclassify.base import Classifier, Prediction, Regressor, check_number
from dclassify.data.block import Block
from dclassify.data.types import Floats
from dclassify.engine import Job
from dclassify.ensemble.integration import voting, weighing
from dclassify.ensemble.integration.base import Integration
from dclassify.ensemble.integration.held_out import HeldOut
from dclassify.ensemble.integration.program import Loss
from dclassify.ensemble.integration.solver import Solution, solve


class IntegrationClassifier(Integration, Classifier):
    """A weighted vote of unlike classifiers, with weights learned from held-out predictions.

    Parameters
    ----------
    estimators : a list of pairs: a name, and any classifier
    method : "lp" for the widest soft margin; "least_squares" or "minimax" to pick the one member
        with the best probabilities; "manual" for `weights`
    nu : the share of rows that may fall inside the margin, or "auto" to search for it
    weights : for "manual", a weight per member, as a list or a dict by name
    cv : the folds of the held-out predictions; a number or `Folds`. With "prefit" the members are
        fitted already, and the table must be one that they have not seen
    tol : the largest gap to the optimum of the linear program
    class_weight : None, "balanced" or a dict by class
    random_state : seeds the folds, and the members that have no seed of their own

    Attributes
    ----------
    estimators_, weights_, errors_ : each member, its weight and its held-out error rate
    members_ : the weights and errors as a table
    nu_, objective_, gap_ : for "lp"; the nu used, the soft margin, and how much wider it could be
    """

    def __init__(
        self,
        estimators: Any,
        *,
        method: str = "lp",
        nu: float | str = "auto",
        weights: Any = None,
        cv: Any = 5,
        tol: float = 1e-4,
        class_weight: Any = None,
        random_state: Any = None,
    ) -> None:
        self.estimators = estimators
        self.method = method
        self.nu = nu
        self.weights = weights
        self.cv = cv
        self.tol = tol
        self.class_weight = class_weight
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("nu", self.nu, above=0, at_most=1, also=["auto"])

    def _solve(self, held_out: HeldOut, found: weighing.MemberErrors) -> Job[Solution]:
        if self.nu == "auto":
            self.nu_ = yield from weighing.search_nu(held_out, found, self.schema_.n_classes)
        else:
            self.nu_ = float(self.nu)
        misses = weighing.Misses(held_out)
        (solution,) = yield from solve(misses, [Loss.soft_margin(self.nu_)], self.tol)
        share_of_best = solution.weights[found.errors.argmin()]
        if self.nu == "auto" and 0.5 - voting.TIE / 2 <= share_of_best < 1:
            self.nu_ = 1.0  # the best member wins every such vote, so the others only seem to count
            (solution,) = yield from solve(misses, [Loss.soft_margin(1.0)], self.tol)
        return solution._replace(objective=-solution.objective)

    def _predict(self, block: Block) -> Prediction:
        ask, ranking = partial(self._ask, block), weighing.ranked(self.errors_)
        return voting.vote(ask, self.weights_, ranking, len(block), self.schema_.n_classes)


class IntegrationRegressor(Integration, Regressor):
    """A weighted sum of unlike regressors, with weights learned from held-out predictions.

    Parameters
    ----------
    estimators : a list of pairs: a name, and any regressor
    method : "lp" for the least absolute error; "least_squares" or "minimax" to pick the one member
        with the least squared or least largest error; "manual" for `weights`
    over_weight, under_weight : for "lp", the cost of a unit of prediction too high and too low

    The other parameters and the attributes are those of `IntegrationClassifier`. `errors_` are mean
    absolute errors, `objective_` is the mean cost, and `tol` and `gap_` are shares of it.
    """

    def __init__(
        self,
        estimators: Any,
        *,
        method: str = "lp",
        weights: Any = None,
        cv: Any = 5,
        over_weight: float = 1.0,
        under_weight: float = 1.0,
        tol: float = 1e-4,
        random_state: Any = None,
    ) -> None:
        self.estimators = estimators
        self.method = method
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

    def _solve(self, held_out: HeldOut, found: weighing.MemberErrors) -> Job[Solution]:
        losses = [Loss(self.over_weight, self.under_weight)]
        return (yield from solve(weighing.Residuals(held_out), losses, self.tol))[0]

    def _predict(self, block: Block) -> Floats:
        return voting.blend(partial(self._ask, block), self.weights_, len(block))
