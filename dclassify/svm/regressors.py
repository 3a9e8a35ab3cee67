"""SVR and NuSVR: one exact machine, with a tube around its function in which errors are free."""

from typing import Any

import numpy as np

from dclassify.base import check_integer, check_number
from dclassify.base.regressor import find_target_moments
from dclassify.data.table import Rows
from dclassify.data.types import Floats, Singles
from dclassify.engine import Job
from dclassify.svm.base import KernelRegressor
from dclassify.svm.formulations import EpsilonRegression, Formulation, NuRegression, Solver
from dclassify.svm.training import Trainer


class _ExactRegressor(KernelRegressor):
    C: float | None
    max_iter: int | None

    @property
    def support_vectors_(self) -> Singles:
        """The encoded rows of the support vectors."""
        return self.machine_.vectors

    @property
    def dual_coef_(self) -> Floats:
        """The support vectors' coefficients, as one row."""
        return self.machine_.coefficients[None]

    @property
    def intercept_(self) -> Floats:
        """The bias, as an array of one."""
        return np.array([self.machine_.bias])

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("C", self.C, above=0, also=[None])
        check_integer("max_iter", self.max_iter, at_least=1, also=[None])

    def _learn(self, rows: Rows) -> Job[None]:
        checkpoint = yield from self._open_checkpoint(rows)
        totals = yield from rows.totals()
        target = yield from find_target_moments(rows)
        self.kernel_ = yield from self._learn_kernel(rows, checkpoint)
        spread = float(np.sqrt(target.variance[0])) or 1.0
        unit = self._target_unit(spread)
        cost = unit if self.C is None else self.C
        formulation = self._formulation(self._solver(spread, cost, self.max_iter), cost, unit)
        trainer = Trainer(rows, self._coordinates, self.kernel_, formulation)
        trained = yield from trainer.regression(totals.n_rows, checkpoint)
        self.machine_, self.n_iter_ = trained.machine, trained.steps
        self.objective_ = np.array([trained.objective])

    def _formulation(self, solver: Solver, cost: float, unit: float) -> Formulation:
        """`unit` is the size of the target that defaults are relative to."""
        raise NotImplementedError


class SVR(_ExactRegressor):
    """Support vector regression with a tube of a given width.

    Parameters
    ----------
    C : float or None
        The cost of a unit of error outside the tube, for a row of weight 1. None is the target's
        standard deviation, or 1 if `scale` is None.
    epsilon : float or None
        The largest error that costs nothing, in the target's units. None is a tenth of the
        target's standard deviation, or 0.1 if `scale` is None.
    kernel : {"rbf", "linear", "poly", "sigmoid"}
        `exp(-gamma |x - z|^2)`, `x.z`, `(gamma x.z + coef0)^degree` or `tanh(gamma x.z + coef0)`.
    gamma : float, "scale" or "auto"
        "scale" is 1 over the summed variance of the encoded columns, "auto" 1 over their number.
    degree : int
        Of the polynomial kernel.
    coef0 : float
        The constant in the polynomial and sigmoid kernels.
    tol : float
        The largest violation of optimality that may remain.
    max_iter : int or None
        A limit on one machine's solver steps; None is 20 million plus 1,000 a variable.
    scale : {"robust", "learned", "standard", "minmax", None}
        How numeric columns are scaled. Categories become 0/1 columns. "learned" also stretches the
        directions that matter for the target, if held-out rows agree.
    checkpoint : path or None
        A folder for finished work. The same fit, run again, goes on from there.

    Attributes
    ----------
    support_, support_vectors_ : the support vectors' row numbers, and their encoded rows.
    dual_coef_, intercept_, objective_ : the machine's coefficients, bias and dual objective.
    n_iter_ : the solver steps, as `max_iter` counts them.
    """

    model_name = "svm"

    def __init__(
        self,
        *,
        C: float | None = None,
        epsilon: float | None = None,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        max_iter: int | None = None,
        scale: str | None = "robust",
        checkpoint: Any = None,
    ) -> None:
        self.C = C
        self.epsilon = epsilon
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.tol = tol
        self.max_iter = max_iter
        self.scale = scale
        self.checkpoint = checkpoint

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("epsilon", self.epsilon, at_least=0, also=[None])

    def _formulation(self, solver: Solver, cost: float, unit: float) -> Formulation:
        return EpsilonRegression(solver, cost, unit / 10 if self.epsilon is None else self.epsilon)


class NuSVR(_ExactRegressor):
    """Support vector regression with a tube that leaves a given share of the rows outside.

    Parameters
    ----------
    nu : float
        At most this share of the weight lies outside the tube, and at least this share is in
        support vectors.
    C : float or None
        The cost of a unit of error outside the tube, for a row of weight 1. None is the target's
        standard deviation, or 1 if `scale` is None.
    kernel : {"rbf", "linear", "poly", "sigmoid"}
        `exp(-gamma |x - z|^2)`, `x.z`, `(gamma x.z + coef0)^degree` or `tanh(gamma x.z + coef0)`.
    gamma : float, "scale" or "auto"
        "scale" is 1 over the summed variance of the encoded columns, "auto" 1 over their number.
    degree : int
        Of the polynomial kernel.
    coef0 : float
        The constant in the polynomial and sigmoid kernels.
    tol : float
        The largest violation of optimality that may remain.
    max_iter : int or None
        A limit on one machine's solver steps; None is 20 million plus 1,000 a variable.
    scale : {"robust", "learned", "standard", "minmax", None}
        How numeric columns are scaled. Categories become 0/1 columns. "learned" also stretches the
        directions that matter for the target, if held-out rows agree.
    checkpoint : path or None
        A folder for finished work. The same fit, run again, goes on from there.

    Attributes
    ----------
    support_, support_vectors_ : the support vectors' row numbers, and their encoded rows.
    dual_coef_, intercept_, objective_ : the machine's coefficients, bias and dual objective.
    n_iter_ : the solver steps, as `max_iter` counts them.
    """

    model_name = "nu-svm"

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float | None = None,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        max_iter: int | None = None,
        scale: str | None = "robust",
        checkpoint: Any = None,
    ) -> None:
        self.nu = nu
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.tol = tol
        self.max_iter = max_iter
        self.scale = scale
        self.checkpoint = checkpoint

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("nu", self.nu, above=0, at_most=1)

    def _formulation(self, solver: Solver, cost: float, unit: float) -> Formulation:
        return NuRegression(solver, cost, self.nu)
