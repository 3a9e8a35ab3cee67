"""The linear program behind model integration, posed in PuLP and solved by HiGHS.

Both tasks are one program. With errors `E` (rows x members), row shares `w` that sum to 1, member
weights `a >= 0` that sum to 1, and residuals `r = E a + rho`:

    minimise  sum_i w_i (over * max(r_i, 0) + under * max(-r_i, 0)) - rho

In regression `E` is prediction less target and `rho` is 0. In classification `E` is -1 where the
member is right and +1 where it is wrong, `rho` is the margin, `over` is 1 / nu and `under` is 0:
the soft margin of LPBoost (Demiriz, Bennett and Shawe-Taylor, 2002), with its sign turned.

A point is the vector `(a, rho)`. The loss is convex and grows in proportion along every ray from
the origin, so its slope `g` at any point gives a plane `g . z` that lies under it everywhere.
"""

from dataclasses import dataclass

import highspy
import numpy as np
import pulp

from dclassify.data.inputs import slices

# HiGHS's own 1e-7 is too coarse to certify a gap of that order.
FEASIBILITY_TOLERANCE = 1e-9
TILE_ROWS = 2048  # they stay in the cache between the two products


class SolverError(RuntimeError):
    """The optimum was not reached, so there are no weights to trust."""


@dataclass(frozen=True)
class Loss:
    """The cost of a positive and of a negative residual, and whether the margin is free."""

    over: float
    under: float
    has_margin: bool = False

    @classmethod
    def soft_margin(cls, nu: float) -> "Loss":
        return cls(over=1 / nu, under=0.0, has_margin=True)

    def slopes(self, errors: np.ndarray, weights: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The slope of these rows' weighted cost at each point (points x members + 1)."""
        slopes = np.zeros(points.shape)
        for rows in slices(len(errors), TILE_ROWS):
            tile = errors[rows].astype(np.float64, copy=False)
            is_over = points[:, :-1] @ tile.T > -points[:, -1:]
            pull = (is_over * (self.over + self.under) - self.under) * weights[rows]
            slopes[:, :-1] += pull @ tile
            slopes[:, -1] += pull.sum(axis=1)
        return slopes

    def of_each_member(self, errors: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """These rows' weighted cost under each member alone, at a margin of 0."""
        return weights @ np.maximum(self.over * errors, -self.under * errors)


class Program:
    """The weights and the margin as PuLP variables; a subclass adds its model of the loss.

    `costs` is each member's loss alone. Errors in dollars, or a member that diverged, would put
    coefficients outside the range that HiGHS accepts, so the objective is counted in units of the
    best member's loss, and a member's weight in units that make its errors of that size too.
    """

    def __init__(self, loss: Loss, costs: np.ndarray) -> None:
        self.loss = loss
        self.unit = 1.0 if loss.has_margin else float(costs.min())
        self.stretch = np.ones(len(costs)) if loss.has_margin else costs / self.unit
        self.problem = pulp.LpProblem("integration", pulp.LpMinimize)
        # PuLP 3 orders HiGHS's columns by name and PuLP 4 by age, so the names ascend.
        self.weights = [self.problem.add_variable(f"a{j:09}", 0) for j in range(len(costs))]
        reach = 1 if loss.has_margin else 0
        self.margin = self.problem.add_variable("rho", -reach, reach)
        self.problem += pulp.lpDot((1 / self.stretch).tolist(), self.weights) == 1

    def solve(self) -> tuple[np.ndarray, float]:
        """The optimal point and its objective."""
        self._run()
        # PuLP 3 says "Optimal" after a time or iteration limit too, so ask HiGHS itself.
        highs = self.problem.solverModel
        status = highs.getModelStatus()
        if status != highspy.HighsModelStatus.kOptimal:
            raise SolverError(
                f"HiGHS stopped short of the optimal weights ({highs.modelStatusToString(status)})."
                " Leave out members with extreme predictions, or use method='least_squares'."
            )
        *found, margin = highs.getSolution().col_value[: len(self.weights) + 1]
        weights = np.where(np.greater(found, FEASIBILITY_TOLERANCE), found, 0) / self.stretch
        return np.append(weights / weights.sum(), margin), highs.getObjectiveValue() * self.unit

    def _run(self) -> None:
        self.problem.solve(_solver())

    def _scaled(self, coefficients: np.ndarray) -> np.ndarray:
        """Coefficients of `(a, rho)`, in the program's units."""
        return coefficients / np.append(self.stretch * self.unit, 1)

    def _linear(self, coefficients: np.ndarray) -> pulp.LpAffineExpression:
        return pulp.lpDot(self._scaled(coefficients).tolist(), [*self.weights, self.margin])


class RowProgram(Program):
    """The exact program, with a constraint for each row."""

    def __init__(self, loss: Loss, errors: np.ndarray, shares: np.ndarray) -> None:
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


class PlaneProgram(Program):
    """A relaxation in which the planes found so far stand for the rows.

    Planes go straight into the HiGHS model that PuLP made, which then starts from its last basis.
    PuLP 3 would build the whole model again for each pass.
    """

    def __init__(self, loss: Loss, costs: np.ndarray) -> None:
        super().__init__(loss, costs)
        self.problem += self.problem.add_variable("top", 0) - self.margin
        super()._run()

    def add(self, slopes: np.ndarray) -> None:
        for slope in np.unique(slopes, axis=0):
            row = np.append(-self._scaled(slope), 1)  # top >= slope . (a, rho)
            self.problem.solverModel.addRow(0, np.inf, len(row), np.arange(len(row)), row)

    def _run(self) -> None:
        self.problem.solverModel.run()


def _solver() -> pulp.HiGHS:
    return pulp.HiGHS(
        msg=False,
        primal_feasibility_tolerance=FEASIBILITY_TOLERANCE,
        dual_feasibility_tolerance=FEASIBILITY_TOLERANCE,
    )
