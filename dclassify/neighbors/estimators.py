"""k nearest neighbours: the public estimators.

Fitting finds the scaling (`space`) and keeps the rows (`storage`). They cross the network
only if the model holds them in memory. Prediction searches them exactly (`voting`).
"""

import os
from typing import Any

from sklearn.utils import Tags

from dclassify.base import (
    Classifier,
    Prediction,
    Predictor,
    Regressor,
    check_choice,
    check_integer,
)
from dclassify.base.state import require
from dclassify.data.block import Block
from dclassify.data.encoding import SCALES
from dclassify.data.table import Rows
from dclassify.data.types import Floats
from dclassify.engine import Job, together
from dclassify.io.files import Address
from dclassify.neighbors.learned_space import learn_space
from dclassify.neighbors.space import find_space
from dclassify.neighbors.storage import choose_place, store_blocks
from dclassify.neighbors.voting import Voters

MAX_NEIGHBORS = 100_000


class _KNeighbors(Predictor):
    n_neighbors: int
    metric: str
    weights: str
    scale: str | None
    path: Address | None

    def _check_parameters(self) -> None:
        check_integer("n_neighbors", self.n_neighbors, at_least=1, at_most=MAX_NEIGHBORS)
        check_choice("metric", self.metric, ["euclidean", "manhattan"])
        check_choice("weights", self.weights, ["uniform", "distance"])
        check_choice("scale", self.scale, ["learned", *SCALES])
        if not isinstance(self.path, str | os.PathLike | None) or self.path == "":
            raise ValueError(f"path must be the address of a folder or None, not {self.path!r}.")

    def _check_state(self) -> None:
        self.space_.check(self.schema_)
        require(len(self.blocks_), "the number of training rows")
        for block in self.blocks_:
            block.check(self.schema_)

    def _learn(self, rows: Rows) -> Job[None]:
        place = yield from choose_place(rows, self.path)
        self.path_ = place if isinstance(place, str) else None
        if self.scale == "learned":
            space = learn_space(rows, int(self.n_neighbors), self.metric == "euclidean")
        else:
            space = find_space(rows, self.scale)
        jobs: list[Job[Any]] = [space, store_blocks(rows, place)]
        self.space_, self.blocks_ = yield from together(jobs)
        self._voters().usable(int(self.n_neighbors))

    @property
    def n_samples_fit_(self) -> int:
        """The number of training rows of positive weight."""
        return sum(block.n_rows for block in self.blocks_)

    def _votes(self, block: Block) -> Floats:
        self._check_parameters()  # most of them may be changed after fitting
        return self._voters().votes(block.values, int(self.n_neighbors), self.weights == "distance")

    def _voters(self) -> Voters:
        outputs = (self.schema_.n_classes, len(self.schema_.target_names))
        return Voters(self.space_, self.blocks_, self.path_, *outputs, self.metric == "euclidean")

    def _describe(self) -> list[str]:
        rows = f"Training rows: {self.n_samples_fit_:,}, kept in {self.path_ or 'the model'}"
        kept = "none were clearly better" if self.space_.metric is None else "in use"
        return [rows, f"Learned scales: {kept}"] if self.scale == "learned" else [rows]


class KNeighborsClassifier(_KNeighbors, Classifier):
    """The weighted vote of the nearest training rows. Categories use the value difference metric.

    Parameters
    ----------
    n_neighbors : int, default 5
        How many rows vote. All rows tied with the last of them vote too.
    metric : {"euclidean", "manhattan"}, default "euclidean"
    weights : {"uniform", "distance"}, default "uniform"
        With "distance" a row's weight is divided by its distance, and exact matches share the
        whole vote.
    scale : {"robust", "learned", "minmax", "standard", None}, default "robust"
        How numeric columns are scaled. "minmax" gives them the range that categories have, 0 to 1,
        and "robust" does so without their outliers. "learned" stretches the directions in which the
        target changes, if that finds better neighbours for held-out rows, and is else "robust".
    path : str or None, default None
        A folder, at any fsspec address, that keeps the training rows in place of the model.
    class_weight : dict, "balanced" or None, default None
        A factor on the weight of each class's rows.

    Attributes
    ----------
    n_samples_fit_ : the number of training rows
    path_ : the folder that holds them, or None. Set it if the folder moves.
    """

    model_name = "knn"

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        metric: str = "euclidean",
        weights: str = "uniform",
        scale: str | None = "robust",
        path: Address | None = None,
        class_weight: Any = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.weights = weights
        self.scale = scale
        self.path = path
        self.class_weight = class_weight

    def _predict(self, block: Block) -> Prediction:
        votes = self._votes(block)
        return Prediction.from_scores(votes / votes.sum(axis=1, keepdims=True))


class KNeighborsRegressor(_KNeighbors, Regressor):
    """The weighted mean of the nearest training rows' targets. Unequal categories are 1 apart.

    Parameters
    ----------
    n_neighbors : int, default 5
        How many rows are averaged. All rows tied with the last of them count too.
    metric : {"euclidean", "manhattan"}, default "euclidean"
    weights : {"uniform", "distance"}, default "uniform"
        With "distance" a row's weight is divided by its distance, and exact matches leave the
        other rows out.
    scale : {"robust", "learned", "minmax", "standard", None}, default "robust"
        How numeric columns are scaled. "minmax" gives them the range that categories have, 0 to 1,
        and "robust" does so without their outliers. "learned" stretches the directions in which the
        target changes, if that finds better neighbours for held-out rows, and is else "robust".
    path : str or None, default None
        A folder, at any fsspec address, that keeps the training rows in place of the model.

    Attributes
    ----------
    n_samples_fit_ : the number of training rows
    path_ : the folder that holds them, or None. Set it if the folder moves.
    """

    model_name = "knn"

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        metric: str = "euclidean",
        weights: str = "uniform",
        scale: str | None = "robust",
        path: Address | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.weights = weights
        self.scale = scale
        self.path = path

    def _predict(self, block: Block) -> Floats:
        votes = self._votes(block)
        means = votes[:, 1:] / votes[:, :1]
        return means if means.shape[1] > 1 else means[:, 0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
