"""What the Support Ball Machine and its regressor share: their parameters, and their balls."""

from typing import Any

import numpy as np
import pandas as pd

from dclassify.balls.refit import ROWS_TO_HOLD_OUT
from dclassify.balls.report import check_balls, describe_balls, with_support
from dclassify.balls.tree import DISTANCES
from dclassify.base import check_choice, check_integer, check_number
from dclassify.base.state import require_indices
from dclassify.data.randomness import derive_seed
from dclassify.data.types import Integers
from dclassify.svm.base import KernelLearner

AUTO_BALLS = 20_000, 100_000
AUTO_ROWS_PER_BALL = 50
_BALLS_BEFORE_REFIT = 10_000
_RARE_SHARE = 0.1  # of the largest class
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
        if self.refit != "auto" and self.refit and self._is_indefinite:
            raise ValueError(
                "refit=True needs a positive definite kernel. The sigmoid kernel is not one, nor "
                "is a polynomial with a negative coef0. Use another kernel, or refit=False."
            )

    @property
    def _is_indefinite(self) -> bool:
        """Whether |w|^2 can be negative, so that the refit's objective has no minimum."""
        return self.kernel == "sigmoid" or (self.kernel == "poly" and self.coef0 < 0)

    def _check_state(self) -> None:
        super()._check_state()
        check_balls(self.balls_)
        require_indices("support_", self.support_, [None], len(self.balls_))

    def _refits(self, class_rows: Integers) -> bool:
        """Rows with a numeric target count as one class."""
        if self.refit != "auto":
            return bool(self.refit)
        # The SVM's hinge loss cannot rank a rare class, however small the table is.
        is_rare = (class_rows >= ROWS_TO_HOLD_OUT) & (class_rows < _RARE_SHARE * class_rows.max())
        n_balls = AUTO_BALLS[0] if self.max_balls == "auto" else int(self.max_balls)
        return bool(class_rows.sum() > n_balls or is_rare.any()) and not self._is_indefinite

    def _ball_limit(self, class_rows: Integers) -> int:
        n_rows = int(class_rows.sum())
        if self.max_balls != "auto":
            return int(self.max_balls)
        if self._refits(class_rows):  # the refit gains from more rows without more balls
            return AUTO_BALLS[0] if n_rows <= AUTO_BALLS[0] else _BALLS_BEFORE_REFIT
        return int(np.clip(n_rows // AUTO_ROWS_PER_BALL, *AUTO_BALLS))

    def _refit_seed(self, seed: int) -> int:
        """An unseeded fit gives the same model every time, as an SVM's does."""
        return derive_seed(0 if self.random_state is None else seed, "refit")

    def _describe(self) -> list[str]:
        return [describe_balls(self.balls_), *super()._describe()]

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"Balls": with_support(self.balls_, self.support_), **super()._tables()}
