"""The Birch estimator: a table of any size, as a bounded number of balls."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from dclassify.balls.compression import (
    Compression,
    join_classes,
    require_a_ball_per_class,
)
from dclassify.balls.report import balls_table, check_balls, describe_balls
from dclassify.balls.tree import DISTANCES
from dclassify.base import Learner, check_choice, check_integer, check_number
from dclassify.base.predictor import apply
from dclassify.base.state import require, require_array, require_encoder
from dclassify.data.block import Block
from dclassify.data.encoding import SCALES, Encoder, find_encoder
from dclassify.data.schema import Task
from dclassify.data.table import Rows
from dclassify.data.types import Floats, Integers
from dclassify.engine import Job
from dclassify.svm.metric import Coordinates
from dclassify.svm.sampling import share_out

_ALIKE_SPREADS = 10


class Birch(Learner):
    """Compresses rows into balls, each a count, a centre and a radius.

    `fit(X)` clusters all the rows. `fit(X, y)` compresses each class apart.

    Parameters
    ----------
    threshold : float
        A row joins the nearest ball if the radius, after scaling, stays within this. It is raised
        as far as `max_balls` requires, so 0 gives the finest balls that fit.
    max_balls : int
        The bound on the number of balls, and so on memory. Classes share it by the roots of their
        sizes.
    distance : {"euclidean", "manhattan", "inter_cluster", "intra_cluster", "variance_increase"}
        What "nearest" means.
    scale : {"auto", "robust", "standard", "minmax", None}
        How numeric columns are scaled first. Categories become 0/1 columns. "auto" is "robust",
        but keeps the units of a table without dates if its columns' spreads are within a factor
        of 10, or if a `threshold` is given.

    Attributes
    ----------
    balls_ : a DataFrame of each ball's class, count, weight, radius and centre, in original units.
    threshold_ : the threshold that was reached, by the class that needed the largest.
    """

    _task: ClassVar[Task | None] = "classification"
    _needs_target: ClassVar[bool] = False

    balls_: pd.DataFrame
    threshold_: float
    encoder_: Encoder
    centres_: Floats  # encoded

    def __init__(
        self,
        *,
        threshold: float = 0.0,
        max_balls: int = 10_000,
        distance: str = "euclidean",
        scale: str | None = "auto",
    ) -> None:
        self.threshold = threshold
        self.max_balls = max_balls
        self.distance = distance
        self.scale = scale

    def predict(self, X: Any) -> Any:
        """For each row, the position in `balls_` of the nearest centre, after scaling."""
        return apply(self, X, self._nearest)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and give each row's nearest ball."""
        return self.fit(X, y, sample_weight).predict(X)

    def _check_parameters(self) -> None:
        check_number("threshold", self.threshold, at_least=0)
        check_integer("max_balls", self.max_balls, at_least=1)
        check_choice("distance", self.distance, DISTANCES)
        check_choice("scale", self.scale, ["auto", *SCALES])

    def _check_state(self) -> None:
        require_encoder(self.encoder_, self.schema_)
        check_balls(self.balls_)
        shape = len(self.balls_), self.encoder_.width
        require_array("centres_", self.centres_, np.float64, shape)
        require(np.isfinite(self.centres_).all(), "a centre")

    def _learn(self, rows: Rows) -> Job[None]:
        class_rows = (yield from rows.totals()).class_rows
        require_a_ball_per_class(self.max_balls, class_rows)
        self.encoder_ = yield from self._find_encoder(rows)
        coordinates, quotas = Coordinates(self.encoder_), share_out(self.max_balls, class_rows)
        compression = Compression(rows, coordinates, quotas, self.distance, self.threshold)
        summaries = yield from compression.run()
        balls, classes = join_classes([summary.balls for summary in summaries])
        if not np.isfinite(balls.features).all():
            raise ValueError(
                "The table holds values whose squares overflow. Correct or rescale it."
            )
        self.balls_ = balls_table(balls, classes, coordinates, rows)
        self.threshold_ = max(float(summary.threshold) for summary in summaries)
        self.centres_ = balls.centre.copy()

    def _find_encoder(self, rows: Rows) -> Job[Encoder]:
        encoder = yield from find_encoder(rows, "robust" if self.scale == "auto" else self.scale)
        has_dates = any(column.kind == "time" for column in rows.schema.columns)
        spreads_are_alike = encoder.units.max() <= _ALIKE_SPREADS * encoder.units.min()
        if self.scale == "auto" and (spreads_are_alike or self.threshold) and not has_dates:
            return (yield from find_encoder(rows, None))
        # A wild value gets a ball of its own. Clipped, it would falsify that ball's centre.
        return replace(encoder, low=np.array(-np.inf), high=np.array(np.inf))

    def _nearest(self, block: Block) -> Integers:
        return KDTree(self.centres_).query(self.encoder_.transform(block.values, np.float64))[1]

    def _describe(self) -> list[str]:
        return [describe_balls(self.balls_), f"Threshold: {self.threshold_:.4g}"]

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"Balls": self.balls_}
