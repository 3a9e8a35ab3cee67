"""The Support Ball Machine: a kernel SVM on balls that stand for a table of any size."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from dclassify.balls.calibration import with_sigmoids
from dclassify.balls.compression import require_a_ball_per_class
from dclassify.balls.pairs import PairSolver, Solved
from dclassify.balls.refinement import Refinement, Trained
from dclassify.balls.report import balls_table, check_balls, describe_balls, with_support
from dclassify.balls.tree import DISTANCES
from dclassify.base import check_choice, check_integer, check_number
from dclassify.base.state import require_array, require_indices
from dclassify.data.randomness import derive_seed
from dclassify.data.table import Rows
from dclassify.data.types import Floats, Integers
from dclassify.engine import Job, warn
from dclassify.svm.base import PairwiseClassifier
from dclassify.svm.pairwise import OneVsOne, Pair, class_pairs

MAX_CLASSES = 200
MAX_REFINEMENTS = 100
AUTO_BALLS = 20_000, 100_000
AUTO_ROWS_PER_BALL = 50


class SupportBallMachine(PairwiseClassifier):
    """A support vector classifier that trains on at most `max_balls` balls, whatever the rows.

    A table of no more rows than that gives the same model as `SVC`.

    Parameters
    ----------
    C : float
        The cost of a row of weight 1. It is lowered where balls hold many rows: see `effective_C_`.
    kernel : {"rbf", "linear", "poly", "sigmoid"}
    gamma, degree, coef0, tol : as for `SVC`.
    max_balls : int or "auto"
        More are slower and more accurate. "auto" is one per 50 rows, from 20,000 to 100,000.
    distance : {"euclidean", "manhattan", "inter_cluster", "intra_cluster", "variance_increase"}
        As for `Birch`.
    scale : {"robust", "standard", "minmax", None}
        How numeric columns are scaled. Categories become 0/1 columns.
    radius_scale : float or "auto"
        How much of its radius a ball must clear the margin by: 1 is all of it, 0 uses centres
        alone. "auto" measures instead how much nearer the margin its rows really lie.
    refinements : int
        Rounds of training and then dividing the balls near the margin. 0 trains on BIRCH's balls.
    multiclass : {"dag", "vote"}
    decision_function_shape : {"ovr", "ovo"}
    probability : bool
        Fit probabilities on held-out rows, which takes one more fit, or up to five on a small
        table. The label is then the most probable class.
    class_weight : dict, "balanced" or None
        Factors for the rows' weights, by class.
    random_state : int or None
        Seeds the rows that `probability` holds out. Nothing else depends on it.

    Attributes
    ----------
    balls_ : a DataFrame of the balls that were trained on, as for `Birch`.
    support_ : the positions in `balls_` of the support balls.
    effective_C_, objective_ : for each pair of classes, the C used and the primal objective.
    """

    model_name = "sbm"

    balls_: pd.DataFrame
    effective_C_: Floats
    objective_: Floats

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        max_balls: int | str = "auto",
        distance: str = "euclidean",
        scale: str | None = "robust",
        radius_scale: float | str = "auto",
        refinements: int = 8,
        multiclass: str = "dag",
        decision_function_shape: str = "ovr",
        probability: bool = False,
        class_weight: Any = None,
        random_state: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.tol = tol
        self.max_balls = max_balls
        self.distance = distance
        self.scale = scale
        self.radius_scale = radius_scale
        self.refinements = refinements
        self.multiclass = multiclass
        self.decision_function_shape = decision_function_shape
        self.probability = probability
        self.class_weight = class_weight
        self.random_state = random_state

    @property
    def support_(self) -> Integers:
        return self.machines_.ids

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("C", self.C, above=0)
        check_integer("max_balls", self.max_balls, at_least=1, also=["auto"])
        check_choice("distance", self.distance, DISTANCES)
        check_number("radius_scale", self.radius_scale, at_least=0, also=["auto"])
        check_integer("refinements", self.refinements, at_least=0, at_most=MAX_REFINEMENTS)

    def _check_state(self) -> None:
        super()._check_state()
        check_balls(self.balls_)
        require_indices("support_", self.support_, [None], len(self.balls_))
        require_array("effective_C_", self.effective_C_, np.float64, self.machines_.biases.shape)
        require_array("objective_", self.objective_, np.float64, self.machines_.biases.shape)

    def _learn(self, rows: Rows) -> Job[None]:
        n_classes = rows.schema.n_classes
        if n_classes > MAX_CLASSES:
            raise ValueError(
                f"A Support Ball Machine takes at most {MAX_CLASSES} classes, not {n_classes:,}. "
                "Merge classes, or use another model."
            )
        class_rows = (yield from rows.totals()).class_rows
        require_a_ball_per_class(self._ball_limit(class_rows), class_rows)
        kernel = yield from self._learn_kernel(rows)
        radius_scale = None if self.radius_scale == "auto" else float(self.radius_scale)
        solver = PairSolver(kernel, self.C, self.tol, class_rows, radius_scale)
        training, solved, self.machines_ = yield from self._refine(solver, rows)
        self._warn_of_faults(solved)
        self.balls_ = balls_table(training.balls, training.classes, self.encoder_, rows)
        by_pair = [solved.get(pair) for pair in class_pairs(n_classes)]
        self.effective_C_ = np.array([each.effective_C if each else self.C for each in by_pair])
        self.objective_ = np.array([each.objective if each else 0.0 for each in by_pair])
        if self.probability and solved:
            train, seed = partial(self._machines, solver), derive_seed(self._seed(), "sigmoids")
            self.machines_ = yield from with_sigmoids(
                self.machines_, rows, class_rows, self.encoder_, train, seed
            )

    def _ball_limit(self, class_rows: Integers) -> int:
        if self.max_balls == "auto":
            return int(np.clip(class_rows.sum() // AUTO_ROWS_PER_BALL, *AUTO_BALLS))
        return int(self.max_balls)

    def _refine(self, solver: PairSolver, rows: Rows) -> Job[Trained]:
        settings = self._ball_limit(solver.class_rows), self.distance, int(self.refinements)
        return Refinement(rows, self.encoder_, solver, *settings).run()

    def _machines(self, solver: PairSolver, rows: Rows) -> Job[OneVsOne]:
        solver = replace(solver, class_rows=(yield from rows.totals()).class_rows)
        return (yield from self._refine(solver, rows)).machines

    def _warn_of_faults(self, solved: dict[Pair, Solved]) -> None:
        if collapsed := sorted(pair for pair, each in solved.items() if each.collapsed):
            first, second = self.classes_[list(collapsed[0])].tolist()
            others = f" (and {len(collapsed) - 1} more pairs)" if collapsed[1:] else ""
            warn(
                f"With radius_scale={self.radius_scale:g} the balls of classes {first!r} and "
                f"{second!r}{others} overlap so much that their machine collapsed: it gives every "
                "row the same class. Use radius_scale='auto', a smaller one, or more balls."
            )
        if not all(each.converged for each in solved.values()):
            warn(
                "The solver stopped before it reached tol, so the model is approximate. "
                "Use scale='robust', a smaller C or radius_scale, or raise tol.",
                ConvergenceWarning,
            )

    def _describe(self) -> list[str]:
        return [describe_balls(self.balls_), *super()._describe()]

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"Balls": with_support(self.balls_, self.support_)}
