"""HiGHS's own model behind a PuLP problem. This is the only use of PuLP's `solverModel`.

PuLP's public interface falls short twice. PuLP 3 says "Optimal" after a time or iteration limit
too, and both 3 and 4 are slow to solve again after a constraint is added.
"""

import highspy
import numpy as np
import pulp

from dclassify.data.types import Floats

# HiGHS's own 1e-7 is too coarse to certify a gap of that order.
FEASIBILITY_TOLERANCE = 1e-9


class SolverError(RuntimeError):
    """The optimum was not reached, so there are no weights to trust."""


class HighsModel:
    """A problem, solved. PuLP 3 orders its columns by name and PuLP 4 by age: let them agree."""

    def __init__(self, problem: pulp.LpProblem) -> None:
        problem.solve(_solver())
        self._highs = problem.solverModel

    def constrain(self, rows: Floats) -> None:
        """Require `row . columns >= 0` of each row, and solve again from the last basis."""
        for row in rows:
            self._highs.addRow(0, np.inf, len(row), np.arange(len(row)), row)
        self._highs.run()

    def optimum(self) -> tuple[Floats, float]:
        """The columns' values, and the objective."""
        status = self._highs.getModelStatus()
        if status != highspy.HighsModelStatus.kOptimal:
            reason = self._highs.modelStatusToString(status)
            raise SolverError(
                f"HiGHS stopped short of the optimal weights ({reason}). "
                "Leave out members with extreme predictions, or use method='least_squares'."
            )
        return np.array(self._highs.getSolution().col_value), self._highs.getObjectiveValue()


def _solver() -> pulp.HiGHS:
    return pulp.HiGHS(
        msg=False,
        primal_feasibility_tolerance=FEASIBILITY_TOLERANCE,
        dual_feasibility_tolerance=FEASIBILITY_TOLERANCE,
    )
