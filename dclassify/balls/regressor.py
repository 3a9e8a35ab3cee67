"""The Support Ball Machine for numeric targets."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from dclassify.balls.base import REFIT_C_FACTOR, BallLearner
from dclassify.balls.compression import Compression
from dclassify.balls.features import Balls
from dclassify.balls.pairs import reduced_cost
from dclassify.balls.refit import Refit, Squared
from dclassify.balls.report import balls_table
from dclassify.base import check_number
from dclassify.base.regressor import find_target_moments
from dclassify.data.block import Block
from dclassify.data.table import Rows, Totals
from dclassify.engine import Job
from dclassify.svm.base import KernelRegressor
from dclassify.svm.formulations import EpsilonRegression
from dclassify.svm.pairwise import Machine
from dclassify.svm.sampling import EncodedRows
from dclassify.svm.training import fit_machine

# The target is one more column of a ball, shrunk so far that it does not steer the clustering.
_TARGET_SHRINKAGE = 2.0**-40


class SupportBallRegressor(BallLearner, KernelRegressor):
    """A kernel regressor for tables of any size.

    BIRCH compresses the rows into at most `max_balls` balls, an SVR on their centres and mean
    targets chooses the support balls, and their coefficients are refitted on every row by least
    squares. A table of no more rows than `max_balls` gives the same model as `SVR` with the same
    `scale`.

    Parameters
    ----------
    C : float or "auto"
        As for `SVR`. "auto" is its default for the balls; held-out rows choose the refit's.
    epsilon : float or None
        The error of a ball's mean that costs nothing, in the target's units. None is `SVR`'s
        default, or a fifth of it before a refit, which then has more support balls to choose from.
    kernel, gamma, degree, coef0, tol : as for `SVR`.
    max_balls, distance, scale, checkpoint : as for `SupportBallMachine`.
    refit : bool or "auto"
        "auto" refits if there are more rows than `max_balls`.
    random_state : int or None
        Seeds the rows that the refit holds out.

    Attributes
    ----------
    balls_ : a DataFrame of the balls, as for `Birch`, with their `mean target`.
    support_ : the positions in `balls_` of the support balls that the model uses.
    objective_ : the dual objective of the SVR on the balls.
    refit_C_ : the C of the refit, for the standardised target; None without one.
    """

    model_name = "sbm"
    _added_parameters: ClassVar[dict[str, Any]] = {}

    refit_C_: float | None

    def __init__(
        self,
        *,
        C: float | str = "auto",
        epsilon: float | None = None,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        max_balls: int | str = "auto",
        distance: str = "euclidean",
        scale: str | None = "learned",
        refit: bool | str = "auto",
        random_state: int | None = None,
        checkpoint: Any = None,
    ) -> None:
        self.C = C
        self.epsilon = epsilon
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.tol = tol
        self.max_balls = max_balls
        self.distance = distance
        self.scale = scale
        self.refit = refit
        self.random_state = random_state
        self.checkpoint = checkpoint

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("epsilon", self.epsilon, at_least=0, also=[None])

    def _learn(self, rows: Rows) -> Job[None]:
        checkpoint = yield from self._open_checkpoint(rows)
        totals = yield from rows.totals()
        target = yield from find_target_moments(rows)
        loss = Squared(float(target.mean[0]), float(np.sqrt(target.variance[0])) or 1.0)
        self.kernel_ = yield from self._learn_kernel(rows, checkpoint)
        train = partial(self._train_on_balls, rows, totals, loss)
        trained = yield from self._stage(checkpoint, "balls", train)
        self.balls_, self.machine_, self.objective_ = trained
        self.refit_C_ = None
        if self._refits(totals.class_rows):
            refit = partial(self._refitted, rows, totals, loss, self._refit_seed(checkpoint.seed))
            self.machine_, self.refit_C_ = yield from self._stage(checkpoint, "refit", refit)

    def _train_on_balls(self, rows: Rows, totals: Totals, loss: Squared) -> Job[tuple]:
        """The table of balls, the machine, and its objective."""
        quota = np.minimum(self._ball_limit(totals.class_rows), totals.class_rows)
        compression = _WithTarget(rows, self._coordinates, quota, self.distance, loss=loss)
        ((found, _),) = yield from compression.run()
        balls = Balls(found.features[:, :-1], found.units[:-1])
        means = loss.mean + loss.spread * found.centre[:, -1] / _TARGET_SHRINKAGE
        table = balls_table(balls, means, self._coordinates, rows)

        unit = self._target_unit(loss.spread)
        cost = unit if self.C == "auto" else float(self.C)
        if balls.raw_radius.any():
            cost = reduced_cost(cost, len(balls), totals.n_rows)
        epsilon = unit / (50 if self._refits(totals.class_rows) else 10)
        epsilon = epsilon if self.epsilon is None else self.epsilon
        formulation = EpsilonRegression(self._solver(loss.spread, cost), cost, epsilon)
        ids, centres = np.arange(len(balls)), balls.centre.astype(np.float32)
        as_rows = EncodedRows(ids, centres, means, balls.weight, np.zeros(len(ids)))
        machine, objective, _ = fit_machine(formulation, as_rows)
        return table, machine, np.array([objective])

    def _refitted(
        self, rows: Rows, totals: Totals, loss: Squared, seed: int
    ) -> Job[tuple[Machine, float]]:
        balls = self.machine_
        C = None if self.C == "auto" else REFIT_C_FACTOR * float(self.C) / loss.spread
        refit = Refit(rows, totals, self._coordinates, self.kernel_, balls.vectors, loss, C, seed)
        machine, C = (yield from refit.run({(0,): np.arange(len(balls.ids))}))[0,]
        coefficients, bias = loss.spread * machine.coefficients, loss.spread * machine.bias
        ids = balls.ids[machine.ids]
        return replace(machine, ids=ids, coefficients=coefficients, bias=bias + loss.mean), C


@dataclass(frozen=True, kw_only=True)
class _WithTarget(Compression):
    loss: Squared

    def _read(self, block: Block) -> list[Balls]:
        (balls,) = super()._read(block)
        targets = self.loss.targets(block.target[self.rows.weights(block) > 0], (0,))
        features = np.column_stack([balls.features, targets * _TARGET_SHRINKAGE])
        return [Balls(features, np.append(balls.units, 0))]
