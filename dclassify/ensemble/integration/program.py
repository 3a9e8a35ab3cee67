"""The linear programs behind model integration, posed in PuLP: minimise a loss less the margin."""

import numpy as np
import pulp

from dclassify.ensemble.integration.highs import FEASIBILITY_TOLERANCE, HighsModel
from dclassify.ensemble.integration.losses import AbsoluteLoss, Loss


class Program:
    """The weights and the margin as PuLP variables; a subclass adds its model of the loss.

    `costs` is each member's loss alone. Errors in dollars, or a member that diverged, would put
    coefficients outside the range that HiGHS accepts, so the objective is counted in units of the
    best member's loss, and a member's weight in units that make its errors of that size too.
    """

    model: HighsModel

    def __init__(self, loss: Loss, costs: np.ndarray) -> None:
        self.unit = 1.0 if loss.has_margin else float(costs.min())
        self.stretch = np.ones(len(costs)) if loss.has_margin else costs / self.unit
        self.problem = pulp.LpProblem("integration", pulp.LpMinimize)
        # The variables' names ascend in the order of their making, as HighsModel asks.
        self.weights = [self.problem.add_variable(f"a{j:09}", 0) for j in range(len(costs))]
        reach = 1 if loss.has_margin else 0
        self.margin = self.problem.add_variable("rho", -reach, reach)
        self.problem += pulp.lpDot((1 / self.stretch).tolist(), self.weights) == 1

    def optimum(self) -> tuple[np.ndarray, float]:
        """The optimal point and its objective."""
        values, objective = self.model.optimum()
        *found, margin = values[: len(self.weights) + 1]
        weights = np.where(np.greater(found, FEASIBILITY_TOLERANCE), found, 0) / self.stretch
        return np.append(weights / weights.sum(), margin), objective * self.unit

    def _scaled(self, coefficients: np.ndarray) -> np.ndarray:
        """Coefficients of `(a, rho)`, in the program's units."""
        return coefficients / np.append(self.stretch * self.unit, 1)

    def _linear(self, coefficients: np.ndarray) -> pulp.LpAffineExpression:
        return pulp.lpDot(self._scaled(coefficients).tolist(), [*self.weights, self.margin])


class RowProgram(Program):
    """The exact program, with a constraint for each row."""

    def __init__(self, loss: AbsoluteLoss, errors: np.ndarray, shares: np.ndarray) -> None:
        super().__init__(loss, loss.of_each_member(errors, shares))
        rows = np.column_stack([errors, np.ones(len(errors))])
        excess = [self.problem.add_variable(f"x{i}", 0) for i in range(len(rows))]
        # over * max(r, 0) + under * max(-r, 0) is (over + under) * max(r, 0) - under * r, which
        # needs one variable for a row in place of two.
        self.problem += (
            pulp.lpDot(((loss.over + loss.under) * shares).tolist(), excess)
            - self._linear(loss.under * shares @ rows)
            - self.margin
        )
        for row, variable in zip(rows, excess, strict=True):
            self.problem += variable - self._linear(row) >= 0
        self.model = HighsModel(self.problem)


class PlaneProgram(Program):
    """A relaxation in which the planes found so far stand for the rows."""

    def __init__(self, loss: Loss, costs: np.ndarray) -> None:
        super().__init__(loss, costs)
        self.problem += self.problem.add_variable("top", 0) - self.margin
        self.model = HighsModel(self.problem)

    def add(self, planes: np.ndarray) -> None:
        """Require `top >= plane . (a, rho)` of each plane."""
        distinct = np.unique(planes, axis=0)
        self.model.constrain(np.column_stack([-self._scaled(distinct), np.ones(len(distinct))]))
