"""The Support Ball Machine: a kernel SVM on balls that stand for a table of any size."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from dclassify.balls.base import REFIT_C_FACTOR, BallLearner
from dclassify.balls.calibration import with_sigmoids
from dclassify.balls.compression import require_a_ball_per_class
from dclassify.balls.pairs import PairSolver, Solved
from dclassify.balls.refinement import BallFit, Refinement
from dclassify.balls.refit import Logistic, Refit
from dclassify.balls.report import balls_table
from dclassify.base import check_integer, check_number
from dclassify.base.state import require_array
from dclassify.data.randomness import derive_seed
from dclassify.data.table import Rows, Totals
from dclassify.data.types import Floats, Integers
from dclassify.engine import Job, warn
from dclassify.svm.base import PairwiseClassifier
from dclassify.svm.pairwise import OneVsOne, Pair, class_pairs

MAX_CLASSES = 200
MAX_REFINEMENTS = 100


class SupportBallMachine(BallLearner, PairwiseClassifier):
    """A kernel classifier for tables of any size.

    It compresses the rows into at most `max_balls` balls, trains an SVM on those, and refits the
    coefficients of the support balls on every row. Without the refit, a table of no more rows than
    `max_balls` gives the same model as `SVC` with the same `scale`.

    Parameters
    ----------
    C : float or "auto"
        The cost of a row of mean weight. "auto" is 1 for the balls, and lets held-out rows choose
        it for the refit.
    kernel : {"rbf", "linear", "poly", "sigmoid"}
    gamma, degree, coef0, tol : as for `SVC`.
    max_balls : int or "auto"
        "auto" is 20,000. Without the refit it is one per 50 rows, from 20,000 to 100,000.
    distance : {"euclidean", "manhattan", "inter_cluster", "intra_cluster", "variance_increase"}
        As for `Birch`.
    scale : {"learned", "robust", "standard", "minmax", None}
        As for `SVC`.
    radius_scale : float or "auto"
        How much of its radius a ball must clear the margin by: 1 is all of it, 0 uses centres
        alone. "auto" measures instead how much nearer the margin its rows really lie.
    refinements : int
        Rounds of training and then dividing the balls near the margin. 0 trains on BIRCH's balls.
    multiclass : {"dag", "vote"}
    decision_function_shape : {"ovr", "ovo"}
    probability : bool
        Fit probabilities on held-out rows. Without the refit that takes one more fit, or up to five
        on a small table. The label is then the most probable class.
    class_weight : dict, "balanced" or None
        Factors for the rows' weights, by class.
    random_state : int or None
        Seeds the rows that the refit and `probability` hold out.
    refit : bool or "auto"
        "auto" refits if there are more rows than `max_balls` or a class is rare, unless a
        `radius_scale` is given. Decision values are then log-odds.
    checkpoint : path or None
        A folder for the finished stages. The same fit, run again, goes on from there.

    Attributes
    ----------
    balls_ : a DataFrame of the balls that were trained on, as for `Birch`.
    support_ : the positions in `balls_` of the support balls that the model uses.
    effective_C_, objective_ : for each pair of classes, the ball problem's C and primal objective.
    refit_C_ : for each pair, the C of the refit; None without one.
    """

    model_name = "sbm"
    _added_parameters: ClassVar[dict[str, Any]] = {"refit": False, "checkpoint": None}

    effective_C_: Floats
    objective_: Floats
    refit_C_: Floats | None = None

    def __init__(
        self,
        *,
        C: float | str = "auto",
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        max_balls: int | str = "auto",
        distance: str = "euclidean",
        scale: str | None = "learned",
        radius_scale: float | str = "auto",
        refinements: int = 8,
        multiclass: str = "dag",
        decision_function_shape: str = "ovr",
        probability: bool = False,
        class_weight: Any = None,
        random_state: int | None = None,
        refit: bool | str = "auto",
        checkpoint: Any = None,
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
        self.refit = refit
        self.checkpoint = checkpoint

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("radius_scale", self.radius_scale, at_least=0, also=["auto"])
        check_integer("refinements", self.refinements, at_least=0, at_most=MAX_REFINEMENTS)

    def _check_state(self) -> None:
        super()._check_state()
        for name in ("effective_C_", "objective_", "refit_C_")[: 2 if self.refit_C_ is None else 3]:
            require_array(name, getattr(self, name), np.float64, self.machines_.biases.shape)

    def _learn(self, rows: Rows) -> Job[None]:
        n_classes = rows.schema.n_classes
        if n_classes > MAX_CLASSES:
            raise ValueError(
                f"A Support Ball Machine takes at most {MAX_CLASSES} classes, not {n_classes:,}. "
                "Merge classes, or use another model."
            )
        totals = yield from rows.totals()
        require_a_ball_per_class(self._ball_limit(totals.class_rows), totals.class_rows)
        checkpoint = yield from self._open_checkpoint(rows)
        kernel = yield from self._learn_kernel(rows, checkpoint)
        radius_scale = None if self.radius_scale == "auto" else float(self.radius_scale)
        cost = 1.0 if self.C == "auto" else float(self.C)
        solver = PairSolver(kernel, cost, self.tol, totals.class_rows, radius_scale)
        train = partial(self._train_on_balls, solver, rows)
        trained = yield from self._stage(checkpoint, "balls", train)
        self.balls_, self.machines_, self.effective_C_, self.objective_ = trained
        if np.count_nonzero(totals.class_rows) < 2:
            return
        if self._refits(totals.class_rows):
            refit = partial(self._refitted, rows, totals, self._refit_seed(checkpoint.seed))
            self.machines_, self.refit_C_ = yield from self._stage(checkpoint, "refit", refit)
        elif self.probability:
            fit = partial(
                self._with_sigmoids, solver, rows, derive_seed(checkpoint.seed, "sigmoids")
            )
            self.machines_ = yield from self._stage(checkpoint, "sigmoids", fit)

    def _refits(self, class_rows: Integers) -> bool:
        asks_for_ball_problem = self.refit == "auto" and self.radius_scale != "auto"
        return super()._refits(class_rows) and not asks_for_ball_problem

    def _train_on_balls(self, solver: PairSolver, rows: Rows) -> Job[tuple]:
        """The table of balls, the machines, and each pair's cost and objective."""
        training, solved, machines = yield from self._refine(solver, rows)
        self._warn_of_faults(solved)
        by_pair = [solved.get(pair) for pair in class_pairs(rows.schema.n_classes)]
        return (
            balls_table(training.balls, training.classes, self._coordinates, rows),
            machines,
            np.array([each.effective_C if each else solver.C for each in by_pair]),
            np.array([each.objective if each else 0.0 for each in by_pair]),
        )

    def _refine(self, solver: PairSolver, rows: Rows) -> Job[BallFit]:
        settings = self._ball_limit(solver.class_rows), self.distance, int(self.refinements)
        refits = self._refits(solver.class_rows)
        return Refinement(rows, self._coordinates, solver, *settings, refits).run()

    def _refitted(self, rows: Rows, totals: Totals, seed: int) -> Job[tuple[OneVsOne, Floats]]:
        balls, pairs = self.machines_, class_pairs(rows.schema.n_classes)
        by_pair = balls.coefficients.tocsc()
        supports = np.split(by_pair.indices.astype(np.int64), by_pair.indptr[1:-1])
        C = None if self.C == "auto" else REFIT_C_FACTOR * float(self.C)
        settings = balls.kernel, balls.vectors, Logistic(), C, seed, bool(self.probability)
        refitted = yield from Refit(rows, totals, self._coordinates, *settings).run(
            {
                pair: ids
                for pair, ids in zip(pairs, supports, strict=True)
                if balls.present[list(pair)].all()
            }
        )
        machines = {
            (a, b): replace(machine, ids=balls.ids[machine.ids])
            for (a, b), (machine, _) in refitted.items()
        }
        costs = np.array([refitted[pair].C if pair in refitted else 0.0 for pair in pairs])
        return OneVsOne.assemble(balls.kernel, balls.present, machines), costs

    def _with_sigmoids(self, solver: PairSolver, rows: Rows, seed: int) -> Job[OneVsOne]:
        train = partial(self._machines, solver)
        return with_sigmoids(
            self.machines_, rows, solver.class_rows, self._coordinates, train, seed
        )

    def _machines(self, solver: PairSolver, rows: Rows) -> Job[OneVsOne]:
        solver = replace(solver, class_rows=(yield from rows.totals()).class_rows)
        return (yield from self._refine(solver, rows)).machines

    def _lacks_probabilities(self) -> bool:
        return self.refit_C_ is None and super()._lacks_probabilities()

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
                "Use scale='learned', a smaller C or radius_scale, or raise tol.",
                ConvergenceWarning,
            )
