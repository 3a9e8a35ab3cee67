"""What the Support Ball Machine and its regressor share: their parameters, and their balls."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from dclassify.balls.report import check_balls, describe_balls, with_support
from dclassify.balls.tree import DISTANCES
from dclassify.base import check_choice, check_integer, check_number
from dclassify.base.state import require_indices
from dclassify.data.randomness import derive_seed
from dclassify.engine import Job, on_lead
from dclassify.store import Checkpoint
from dclassify.svm.base import KernelLearner

AUTO_BALLS = 20_000, 100_000
AUTO_ROWS_PER_BALL = 50
_BALLS_BEFORE_REFIT = 10_000
# Smooth losses pull less hard near the boundary than the SVM's do, so they need a larger C.
REFIT_C_FACTOR = 8


class BallLearner(KernelLearner):
    """A subclass's `_learn` sets `balls_`, and the machines that give `support_`."""

    C: float | str
    max_balls: int | str
    distance: str
    refit: bool | str
    random_state: int | None

    balls_: pd.DataFrame
    support_: Any

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("C", self.C, above=0, also=["auto"])
        check_integer("max_balls", self.max_balls, at_least=1, also=["auto"])
        check_choice("distance", self.distance, DISTANCES)
        check_choice("refit", self.refit, ["auto", False, True])

    def _check_state(self) -> None:
        super()._check_state()
        check_balls(self.balls_)
        require_indices("support_", self.support_, [None], len(self.balls_))

    def _refits(self, n_rows: int) -> bool:
        if self.refit == "auto":
            return n_rows > (AUTO_BALLS[0] if self.max_balls == "auto" else int(self.max_balls))
        return bool(self.refit)

    def _ball_limit(self, n_rows: int) -> int:
        if self.max_balls != "auto":
            return int(self.max_balls)
        if self._refits(n_rows):  # the refit gains from more rows without more balls
            return AUTO_BALLS[0] if n_rows <= AUTO_BALLS[0] else _BALLS_BEFORE_REFIT
        return int(np.clip(n_rows // AUTO_ROWS_PER_BALL, *AUTO_BALLS))

    def _refit_seed(self, seed: int) -> int:
        """An unseeded fit gives the same model every time, as an SVM's does."""
        return derive_seed(0 if self.random_state is None else seed, "refit")

    @staticmethod
    def _stage(checkpoint: Checkpoint, name: str, start: Callable[[], Job[Any]]) -> Job[Any]:
        """The result of a stage of training: from the checkpoint, or else from a lead worker."""
        if name in checkpoint:
            return checkpoint.load(name)
        result = yield from on_lead(start)
        checkpoint.save(name, result)
        return result

    def _describe(self) -> list[str]:
        return [describe_balls(self.balls_), *super()._describe()]

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"Balls": with_support(self.balls_, self.support_), **super()._tables()}
