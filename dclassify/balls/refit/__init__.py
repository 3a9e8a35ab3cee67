"""The refit: new coefficients for the support balls, from every row of the table.

A machine is a sum of kernel functions around some of its support balls, and minimises

    |w|^2 / (2 C) + sum_i weight_i loss(f(x_i), y_i)

with the logistic loss for a pair of classes and the squared loss for numbers. `start` chooses the
centres and C on a sample, whose curvature then preconditions the quasi-Newton steps that `passes`
takes on the whole table (compare Meanti and others, Falkon, 2020).
"""

from dclassify.balls.refit.losses import Logistic, Squared
from dclassify.balls.refit.passes import ROWS_TO_HOLD_OUT, Refit, Refitted

__all__ = ["ROWS_TO_HOLD_OUT", "Logistic", "Refit", "Refitted", "Squared"]
