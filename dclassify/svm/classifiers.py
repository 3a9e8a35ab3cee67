"""SVC and NuSVC: one exact machine for each pair of classes."""

import math
from typing import Any, Self

import numpy as np

from dclassify.base import check_integer, check_number
from dclassify.base.state import require_array
from dclassify.data.randomness import derive_seed
from dclassify.data.table import Rows
from dclassify.data.types import Floats, Singles
from dclassify.engine import Job
from dclassify.svm.base import PairwiseClassifier
from dclassify.svm.formulations import CClassification, Formulation, NuClassification, Solver
from dclassify.svm.pairwise import OneVsOne, class_pairs
from dclassify.svm.training import Trainer

MAX_CLASSES = 1000


class _ExactClassifier(PairwiseClassifier):
    max_iter: int | None

    @property
    def support_vectors_(self) -> Singles:
        """The encoded rows of the support vectors."""
        return self.machines_.vectors

    @property
    def dual_coef_(self) -> Floats:
        """Pairs x support vectors, with the signs of the pairs' decision values."""
        return self._orientation * self.machines_.coefficients.T.toarray()

    @property
    def intercept_(self) -> Floats:
        """The bias of each pair's machine."""
        return self._orientation * self.machines_.biases

    @property
    def _orientation(self) -> int:
        return -1 if len(self.classes_) == 2 else 1

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_integer("max_iter", self.max_iter, at_least=1, also=[None])

    def _check_state(self) -> None:
        super()._check_state()
        require_array("objective_", self.objective_, np.float64, self.machines_.biases.shape)
        require_array("n_iter_", self.n_iter_, np.number, self.machines_.biases.shape)

    def _learn(self, rows: Rows) -> Job[None]:
        n_classes = rows.schema.n_classes
        if n_classes > MAX_CLASSES:
            raise ValueError(
                f"An SVM trains a machine for every pair of classes, and takes at most "
                f"{MAX_CLASSES:,} classes, not {n_classes:,}. Merge classes, or use another model."
            )
        totals = yield from rows.totals()
        self._check_feasible(totals.class_weights)
        checkpoint = yield from self._open_checkpoint(rows)
        kernel = yield from self._learn_kernel(rows, checkpoint)
        formulation = self._formulation(Solver(kernel, self.tol, self.max_iter))
        seed = derive_seed(checkpoint.seed, "sigmoids") if self.probability else None
        trainer = Trainer(rows, self._coordinates, kernel, formulation, seed)
        trained = yield from trainer.pairs(totals.class_rows, checkpoint)
        machines = {pair: result.machine for pair, result in trained.items()}
        self.machines_ = OneVsOne.assemble(kernel, totals.class_rows > 0, machines)
        self.objective_ = np.array(
            [trained[pair].objective if pair in trained else 0.0 for pair in class_pairs(n_classes)]
        )
        self.n_iter_ = np.array(
            [trained[pair].steps if pair in trained else 0 for pair in class_pairs(n_classes)]
        )

    def _check_feasible(self, class_weights: Floats) -> None:
        """Refuse a problem that has no solution."""

    def _formulation(self, solver: Solver) -> Formulation:
        raise NotImplementedError


class SVC(_ExactClassifier):
    """Support vector classification with a cost for each row inside the margin.

    Parameters
    ----------
    C : float
        The cost of a row of weight 1. Larger values fit the training rows more closely.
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
    multiclass : {"dag", "vote"}
        Drop the loser of the first and last remaining class until one is left, or count wins.
    decision_function_shape : {"ovr", "ovo"}
        Whether `decision_function` gives a column per class or per pair.
    probability : bool
        Fit probabilities on held-out decision values, which takes five more fits of each pair.
        The label is then the most probable class.
    class_weight : dict, "balanced" or None
        Factors for the rows' weights, by class.
    random_state : int or None
        Seeds the folds of `probability`. Nothing else is random.
    checkpoint : path or None
        A folder for finished work. The same fit, run again, goes on from there.

    Attributes
    ----------
    support_, support_vectors_ : the support vectors' row numbers, and their encoded rows.
    dual_coef_, intercept_, objective_ : each pair's coefficients, bias and dual objective.
    n_iter_ : each pair's solver steps, as `max_iter` counts them.
    """

    model_name = "svm"

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        max_iter: int | None = None,
        scale: str | None = "robust",
        multiclass: str = "dag",
        decision_function_shape: str = "ovr",
        probability: bool = False,
        class_weight: Any = None,
        random_state: int | None = None,
        checkpoint: Any = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.tol = tol
        self.max_iter = max_iter
        self.scale = scale
        self.multiclass = multiclass
        self.decision_function_shape = decision_function_shape
        self.probability = probability
        self.class_weight = class_weight
        self.random_state = random_state
        self.checkpoint = checkpoint

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("C", self.C, above=0)

    def _formulation(self, solver: Solver) -> Formulation:
        return CClassification(solver, self.C)


class NuSVC(_ExactClassifier):
    """Support vector classification with a given share of the rows on or inside the margin.

    Parameters
    ----------
    nu : float
        In each pair, at most this share of the weight lies inside the margin, and at least this
        share is in support vectors. It cannot exceed twice the share of the lighter class; a member
        of an ensemble, whose weights the user does not choose, lowers it as far as that needs.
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
    multiclass : {"dag", "vote"}
        Drop the loser of the first and last remaining class until one is left, or count wins.
    decision_function_shape : {"ovr", "ovo"}
        Whether `decision_function` gives a column per class or per pair.
    probability : bool
        Fit probabilities on held-out decision values, which takes five more fits of each pair.
        The label is then the most probable class.
    class_weight : dict, "balanced" or None
        Factors for the rows' weights, by class.
    random_state : int or None
        Seeds the folds of `probability`. Nothing else is random.
    checkpoint : path or None
        A folder for finished work. The same fit, run again, goes on from there.

    Attributes
    ----------
    support_, support_vectors_ : the support vectors' row numbers, and their encoded rows.
    dual_coef_, intercept_, objective_ : each pair's coefficients, bias and dual objective.
    n_iter_ : each pair's solver steps, as `max_iter` counts them.
    """

    model_name = "nu-svm"
    _is_member = False

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        max_iter: int | None = None,
        scale: str | None = "robust",
        multiclass: str = "dag",
        decision_function_shape: str = "ovr",
        probability: bool = False,
        class_weight: Any = None,
        random_state: int | None = None,
        checkpoint: Any = None,
    ) -> None:
        self.nu = nu
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.tol = tol
        self.max_iter = max_iter
        self.scale = scale
        self.multiclass = multiclass
        self.decision_function_shape = decision_function_shape
        self.probability = probability
        self.class_weight = class_weight
        self.random_state = random_state
        self.checkpoint = checkpoint

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("nu", self.nu, above=0, at_most=1)

    def _seeded(self, seed: int) -> Self:
        member = super()._seeded(seed)
        member._is_member = True
        return member

    def _check_feasible(self, class_weights: Floats) -> None:
        """Each class must carry half of nu, which is hardest for the lightest with the heaviest."""
        by_weight = [code for code in np.argsort(class_weights) if class_weights[code] > 0]
        light, heavy = by_weight[0], by_weight[-1]
        largest = 2 * class_weights[light] / (class_weights[light] + class_weights[heavy])
        if self.nu > largest * (1 + 1e-12) and not self._is_member:
            names = self.classes_.tolist()
            raise ValueError(
                f"nu={self.nu:g} is infeasible for classes {names[light]!r} and {names[heavy]!r}, "
                f"whose weights are {class_weights[light]:g} and {class_weights[heavy]:g}. "
                f"The largest nu that works is {_rounded_down(largest):g}. "
                "Lower nu, or set class_weight='balanced'."
            )

    def _formulation(self, solver: Solver) -> Formulation:
        return NuClassification(solver, self.nu)


def _rounded_down(share: float) -> float:
    """To four significant digits, so that the figure in a message is itself feasible."""
    unit = 10.0 ** (math.floor(math.log10(share)) - 3)
    return math.floor(share / unit * (1 + 1e-13)) * unit
