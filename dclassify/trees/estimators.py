"""The decision tree estimators."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Bunch, Tags
from sklearn.utils.validation import check_is_fitted

from dclassify.base import (
    Classifier,
    Prediction,
    Predictor,
    Regressor,
    check_choice,
    check_integer,
    check_number,
    warn_if_set,
)
from dclassify.base.state import require
from dclassify.data.block import Block
from dclassify.data.folds import Folds, as_folds
from dclassify.data.table import Rows
from dclassify.data.types import Codes, Floats
from dclassify.engine import Job, on_lead
from dclassify.trees.committee import Members, total_answers
from dclassify.trees.distances import Distance, check_distance
from dclassify.trees.export.methods import Exports
from dclassify.trees.pruning import PruningPath
from dclassify.trees.routing import UNMATCHED
from dclassify.trees.settings import Settings, as_target_weights
from dclassify.trees.training import Builder, best_of_folds, grow_and_prune
from dclassify.trees.tree import Tree

DESCRIBED_NODES = 20

QUICK_DEPTH = 12  # in deeper levels, searching the many nodes costs more than counting the rows


class _DecisionTree(Exports, Predictor):
    _criteria: ClassVar[tuple[str, ...]]
    _added_parameters: ClassVar[dict[str, Any]] = {
        "missing": "blend",
        "level_penalty": 0.0,
        "rare_levels": "pool",
        "fine_tails": False,
    }

    criterion: str
    unmatched: str
    ccp_alpha: float
    pruning: str | None
    validation_fraction: float
    cv: int | Folds | None
    cv_repeats: int
    tree_: Tree

    @property
    def feature_importances_(self) -> Floats:
        """Each input column's share of the fall in impurity."""
        check_is_fitted(self)
        return self.schema_.per_input(self.tree_.importances(self.schema_.n_columns))

    def plot_importances(self, top: int = 20, ax: Any = None) -> Any:
        """Plot the `top` largest of `feature_importances_`."""
        from dclassify.report import plot_importances

        return plot_importances(self.feature_importances_, self.schema_.inputs, top, ax)

    def get_depth(self) -> int:
        """The most splits between the root and a leaf."""
        check_is_fitted(self)
        return int(self.tree_.depth[-1])

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        check_is_fitted(self)
        return self.tree_.n_leaves

    def apply(self, X: Any) -> Any:
        """The node of `tree_` at which each row stops: a leaf, unless it matches no branch."""
        return self._apply(X, self._stops)

    def cost_complexity_pruning_path(
        self, X: Any = None, y: Any = None, sample_weight: Any = None
    ) -> Bunch:
        """The `ccp_alphas` at which subtrees collapse, and the `impurities` and `n_leaves` left.

        With a table, as for `fit`, it is the path of a tree grown on all its rows and not pruned.
        Without one it is the path of this fitted tree.
        """
        model = self
        if X is not None:
            whole = {"ccp_alpha": 0.0, "pruning": None, "cv": None, "cv_repeats": 1}
            model = self._unfitted().set_params(**whole, validation_fraction=0.25)
            model.fit(X, y, sample_weight)
        check_is_fitted(model)
        path = PruningPath.of(model.tree_)
        return Bunch(ccp_alphas=path.alphas, impurities=path.impurities, n_leaves=path.n_leaves)

    def _learn(self, rows: Rows) -> Job[None]:
        builder, seed, prunes = self._builder(), self._seed(), self.pruning is not None
        if self.cv is not None:
            job = best_of_folds(builder, rows, seed, self._folds(), prunes)
            self.tree_, self.cv_results_ = yield from job
            return
        start = partial(builder.grow, rows, seed)
        if prunes:
            start = partial(grow_and_prune, builder, rows, seed, self.validation_fraction)
        self.tree_ = yield from on_lead(start, quick=self._has_quick_passes())

    def _has_quick_passes(self) -> bool:
        return self.cv is None and self.max_depth is not None and self.max_depth <= QUICK_DEPTH

    def _builder(self) -> Builder:
        return Builder(Settings.of(self), self.ccp_alpha, self._distance())

    def _distance(self) -> Distance | None:
        return None

    def _folds(self) -> Folds:
        folds = as_folds(self.cv)
        return replace(folds, repeats=folds.repeats * self.cv_repeats)

    def _sides(self) -> dict[str, Any]:
        return {} if self.cv is None else self._folds()._sides()

    def _check_state(self) -> None:
        super()._check_state()
        require(isinstance(self.tree_, Tree), "tree_")
        self.tree_.check(self.schema_)

    def _total_answers(
        self, members: Sequence[Any], block: Block, votes: Sequence[float] | None
    ) -> tuple[Floats, Floats] | None:
        trees, unmatched = zip(*((each.tree_, each._unmatched()) for each in members), strict=True)
        weights = None if votes is None else tuple(votes)
        return total_answers(Members(trees, unmatched, weights), block)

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
        check_number("ccp_alpha", self.ccp_alpha, at_least=0)
        check_choice("pruning", self.pruning, (None, "reduced_error"))
        check_number("validation_fraction", self.validation_fraction, above=0, below=1)
        check_integer("cv_repeats", self.cv_repeats, at_least=1)
        if self.cv is not None:
            self._folds()
        elif self.cv_repeats > 1:
            raise ValueError("cv_repeats repeats the folds of cv. Set cv too, such as cv=5.")
        if self.cv is not None or self.pruning is None:
            warn_if_set(self, ["validation_fraction"], "without pruning, or with cv")
        if self.max_branches == 2:
            warn_if_set(self, ["branch_penalty"], "with max_branches=2")

    def _describe(self) -> list[str]:
        ranked = sorted(zip(-self.feature_importances_, self.schema_.inputs, strict=True))
        shares = ", ".join(f"{name} {-share:.1%}" for share, name in ranked[:10] if share)
        size = f"{len(self.tree_):,} nodes, {self.get_n_leaves():,} leaves"
        lines = [f"Tree: {size}, depth {self.get_depth()}", f"Importance: {shares or 'no splits'}"]
        depth = max(1, int(np.searchsorted(self.tree_.level_starts, DESCRIBED_NODES, "right")) - 2)
        return [*lines, *self.to_text(depth).splitlines()]


class DecisionTreeClassifier(_DecisionTree, Classifier):
    """A decision tree for classes, grown on binned columns.

    Parameters
    ----------
    criterion : "gini", "entropy" (information gain) or "gain_ratio"
    max_depth : the most splits between the root and a leaf, or None
    min_samples_split : the fewest rows in a node that is split; a count or a share
    min_samples_leaf : the fewest rows in a leaf; a count or a share
    min_weight_fraction_leaf : the least share of the whole weight in a leaf
    min_impurity_decrease : the least gain of a split, times its node's share of the weight
    max_leaf_nodes : keep the best splits first, up to this many leaves
    max_features : columns tried per node; a count, a share, "sqrt", "log2" or None for all
    max_branches : the most children of a node
    branch_penalty : each branch past two must remove this times `ln(n) / n` of a node's impurity
    max_bins : the most intervals or levels of a column, up to 255
    unmatched : what a row that matches no branch gets; "children", "node" or "undecided"
    ccp_alpha : prune to the least impurity + this x leaves
    pruning : None, or "reduced_error" to collapse subtrees that do not help on held-out rows
    validation_fraction : the share of rows held out for `pruning`, unless `cv` is set
    cv : grow a tree without each of this many folds (or of a `Folds`), and keep the best
    cv_repeats : how often the rows are dealt into folds
    class_weight : None, "balanced" or a dict by class
    random_state : seeds the order in which columns are tried, which also breaks ties
    missing : "learn" sends gaps down the best branch; "blend" divides their rows among all
    level_penalty : how much of a grouping's gain by chance is taken off, if it has many levels
    rare_levels : beyond `max_bins` levels, "group" them by the target, or "pool" the rarest
    fine_tails : whether the bins of a numeric column get finer towards its ends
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
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_leaf_nodes: int | None = None,
        max_features: int | float | str | None = None,
        max_branches: int = 2,
        branch_penalty: float = 1.0,
        max_bins: int = 255,
        unmatched: str = "children",
        ccp_alpha: float = 0.0,
        pruning: str | None = None,
        validation_fraction: float = 0.25,
        cv: int | Folds | None = None,
        cv_repeats: int = 1,
        class_weight: Any = None,
        random_state: Any = None,
        missing: str = "learn",
        level_penalty: float = 1.0,
        rare_levels: str = "group",
        fine_tails: bool = True,
    ) -> None:
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.min_impurity_decrease = min_impurity_decrease
        self.max_leaf_nodes = max_leaf_nodes
        self.max_features = max_features
        self.max_branches = max_branches
        self.branch_penalty = branch_penalty
        self.max_bins = max_bins
        self.unmatched = unmatched
        self.ccp_alpha = ccp_alpha
        self.pruning = pruning
        self.validation_fraction = validation_fraction
        self.cv = cv
        self.cv_repeats = cv_repeats
        self.class_weight = class_weight
        self.random_state = random_state
        self.missing = missing
        self.level_penalty = level_penalty
        self.rare_levels = rare_levels
        self.fine_tails = fine_tails

    def _predict(self, block: Block) -> Prediction:
        return Prediction(*self.tree_.router.labels_and_values(block, self._unmatched()))

    def _labels(self, block: Block) -> Codes:
        return self.tree_.router.labels(block, self._unmatched())


class DecisionTreeRegressor(_DecisionTree, Regressor):
    """A decision tree for one or several numeric targets, grown on binned columns.

    Parameters
    ----------
    criterion : "squared_error", the weighted mean of the squared `distance` from a node's mean
    distance : "euclidean", "manhattan", "cosine", or a function of a row's targets and a mean
    target_weights : how much each target counts, in order or by name, or None for equally

    The other parameters are those of `DecisionTreeClassifier`.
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
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_leaf_nodes: int | None = None,
        max_features: int | float | str | None = None,
        max_branches: int = 2,
        branch_penalty: float = 1.0,
        max_bins: int = 255,
        unmatched: str = "children",
        ccp_alpha: float = 0.0,
        pruning: str | None = None,
        validation_fraction: float = 0.25,
        cv: int | Folds | None = None,
        cv_repeats: int = 1,
        distance: Any = "euclidean",
        target_weights: Any = None,
        random_state: Any = None,
        missing: str = "learn",
        level_penalty: float = 1.0,
        rare_levels: str = "group",
        fine_tails: bool = True,
    ) -> None:
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.min_impurity_decrease = min_impurity_decrease
        self.max_leaf_nodes = max_leaf_nodes
        self.max_features = max_features
        self.max_branches = max_branches
        self.branch_penalty = branch_penalty
        self.max_bins = max_bins
        self.unmatched = unmatched
        self.ccp_alpha = ccp_alpha
        self.pruning = pruning
        self.validation_fraction = validation_fraction
        self.cv = cv
        self.cv_repeats = cv_repeats
        self.distance = distance
        self.target_weights = target_weights
        self.random_state = random_state
        self.missing = missing
        self.level_penalty = level_penalty
        self.rare_levels = rare_levels
        self.fine_tails = fine_tails

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_distance(self.distance)

    def _distance(self) -> Distance:
        names = self.schema_.target_names
        return Distance.of(self.distance, len(names), as_target_weights(self.target_weights, names))

    def _predict(self, block: Block) -> Floats:
        values = self._values(block)
        return values if values.shape[1] > 1 else values[:, 0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
