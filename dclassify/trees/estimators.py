"""The decision tree estimators."""

from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from dclassify.base import Classifier, Prediction, Predictor, Regressor, check_choice
from dclassify.data.block import Block
from dclassify.data.table import Rows
from dclassify.data.types import Codes, Floats
from dclassify.engine import Job
from dclassify.trees.growth import grow
from dclassify.trees.routing import UNDECIDED, UNMATCHED
from dclassify.trees.settings import Settings, as_target_weights
from dclassify.trees.tree import Tree


class _DecisionTree(Predictor):
    _criteria: ClassVar[tuple[str, ...]]

    criterion: str
    unmatched: str
    tree_: Tree

    @property
    def feature_importances_(self) -> Floats:
        """Each input column's share of the fall in impurity."""
        check_is_fitted(self)
        schema = self.schema_
        used = dict(zip(schema.names, self.tree_.importances(schema.n_columns), strict=True))
        return np.array([used.get(name, 0.0) for name in schema.inputs])

    def get_depth(self) -> int:
        check_is_fitted(self)
        return int(self.tree_.depth[-1])

    def get_n_leaves(self) -> int:
        check_is_fitted(self)
        return self.tree_.n_leaves

    def apply(self, X: Any) -> Any:
        """The node of `tree_` at which each row stops: a leaf, unless it matches no branch."""
        return self._apply(X, self._stops)

    def _stops(self, block: Block) -> np.ndarray:
        return self.tree_.router.stops(block).astype(np.int64)

    def _values(self, block: Block) -> Floats:
        return self.tree_.router.values(block, self._unmatched())

    def _unmatched(self) -> str:
        check_choice("unmatched", self.unmatched, UNMATCHED)  # it may be set after training
        return self.unmatched

    def _check_parameters(self) -> None:
        check_choice("criterion", self.criterion, self._criteria)
        self._unmatched()
        Settings.of(self).check()

    def _describe(self) -> list[str]:
        ranked = sorted(zip(-self.feature_importances_, self.schema_.inputs, strict=True))
        shares = ", ".join(f"{name} {-share:.1%}" for share, name in ranked[:10] if share)
        size = f"{len(self.tree_):,} nodes, {self.get_n_leaves():,} leaves"
        return [f"Tree: {size}, depth {self.get_depth()}", f"Importance: {shares or 'no splits'}"]


class DecisionTreeClassifier(_DecisionTree, Classifier):
    """A decision tree for classes, grown on binned columns.

    Parameters
    ----------
    criterion : "gini", "entropy" (information gain) or "gain_ratio"
    max_depth : the most splits between the root and a leaf, or None
    min_samples_split : the fewest rows in a node that is split; a count or a share
    min_samples_leaf : the fewest rows in a leaf; a count or a share
    min_impurity_decrease : the least gain of a split, times its node's share of the weight
    max_leaf_nodes : keep the best splits first, up to this many leaves
    max_features : columns tried per node; a count, a share, "sqrt", "log2" or None for all
    max_branches : the most children of a node
    branch_penalty : each branch past two must remove this times `ln(n) / n` of a node's impurity
    max_bins : the most intervals or levels of a column, up to 255
    unmatched : what a row that matches no branch gets; "children", "node" or "undecided"
    class_weight : None, "balanced" or a dict by class
    random_state : seeds the order in which columns are tried, which also breaks ties
    """

    model_name = "tree"
    _criteria = ("gini", "entropy", "gain_ratio")

    def __init__(
        self,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_impurity_decrease: float = 0.0,
        max_leaf_nodes: int | None = None,
        max_features: int | float | str | None = None,
        max_branches: int = 2,
        branch_penalty: float = 1.0,
        max_bins: int = 255,
        unmatched: str = "children",
        class_weight: Any = None,
        random_state: Any = None,
    ) -> None:
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_impurity_decrease = min_impurity_decrease
        self.max_leaf_nodes = max_leaf_nodes
        self.max_features = max_features
        self.max_branches = max_branches
        self.branch_penalty = branch_penalty
        self.max_bins = max_bins
        self.unmatched = unmatched
        self.class_weight = class_weight
        self.random_state = random_state

    def _learn(self, rows: Rows) -> Job[None]:
        self.tree_ = yield from grow(rows, Settings.of(self), self._seed())

    def _predict(self, block: Block) -> Prediction:
        prediction = Prediction.from_scores(self._values(block))
        prediction.labels[np.isnan(prediction.scores[:, 0])] = UNDECIDED
        return prediction

    def _labels(self, block: Block) -> Codes:
        return self.tree_.router.labels(block, self._unmatched())


class DecisionTreeRegressor(_DecisionTree, Regressor):
    """A decision tree for one or several numeric targets, grown on binned columns.

    Parameters
    ----------
    criterion : "squared_error", the weighted variance, summed over the targets
    target_weights : how much each target's variance counts, or None for equally

    `max_depth`, `min_samples_split`, `min_samples_leaf`, `min_impurity_decrease`,
    `max_leaf_nodes`, `max_features`, `max_branches`, `branch_penalty`, `max_bins`, `unmatched` and
    `random_state` are those of `DecisionTreeClassifier`.
    """

    model_name = "tree"
    _criteria = ("squared_error",)

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_impurity_decrease: float = 0.0,
        max_leaf_nodes: int | None = None,
        max_features: int | float | str | None = None,
        max_branches: int = 2,
        branch_penalty: float = 1.0,
        max_bins: int = 255,
        unmatched: str = "children",
        target_weights: Any = None,
        random_state: Any = None,
    ) -> None:
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_impurity_decrease = min_impurity_decrease
        self.max_leaf_nodes = max_leaf_nodes
        self.max_features = max_features
        self.max_branches = max_branches
        self.branch_penalty = branch_penalty
        self.max_bins = max_bins
        self.unmatched = unmatched
        self.target_weights = target_weights
        self.random_state = random_state

    def _learn(self, rows: Rows) -> Job[None]:
        weights = as_target_weights(self.target_weights, rows.schema.target_names)
        self.tree_ = yield from grow(rows, Settings.of(self), self._seed(), target_weights=weights)

    def _predict(self, block: Block) -> Floats:
        values = self._values(block)
        return values if values.shape[1] > 1 else values[:, 0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
