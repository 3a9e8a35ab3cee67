"""From an estimator's parameters to its tree: growth, pruning, and the best of several trees."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from dclassify.data.folds import Fold, Folds
from dclassify.data.table import Rows
from dclassify.engine import Job, spawn, together, warn
from dclassify.trees import growth
from dclassify.trees.dispersion import growth as dispersion
from dclassify.trees.distances import Distance, Loss, Misclassification, euclidean
from dclassify.trees.pruning import mean_errors, prune_by_complexity, prune_by_error
from dclassify.trees.settings import RowFractions, Settings
from dclassify.trees.tree import Tree


@dataclass(frozen=True)
class Builder:
    """How one tree is grown. It has a distance unless it is for classes."""

    settings: Settings
    ccp_alpha: float
    distance: Distance | None

    @property
    def loss(self) -> Loss:
        return self.distance or Misclassification()

    def grow(self, rows: Rows, seed: int, within: RowFractions | None = None) -> Job[Tree]:
        """A tree of `rows`, or of the fractions that `within` gives, pruned by complexity."""
        if self.distance and self.distance.formula is not euclidean:
            job = dispersion.grow(rows, self.settings, seed, self.distance, within)
        else:
            weights = self.distance.target_weights if self.distance else None
            job = growth.grow(rows, self.settings, seed, target_weights=weights, within=within)
        tree = prune_by_complexity((yield from job), self.ccp_alpha)
        return replace(tree, weight=tree.weight * (rows.weight_unit or 1.0))

    def best_splits(
        self, rows: Rows, within: RowFractions | None
    ) -> Job[dict[int, tuple[float, Tree]]]:
        """For each column that can split the rows: the gain, and the tree of that one split."""
        if self.distance and self.distance.formula is not euclidean:
            return dispersion.best_splits(rows, self.settings, self.distance, within)
        weights = self.distance.target_weights if self.distance else None
        return growth.best_splits(rows, self.settings, target_weights=weights, within=within)


def grow_and_prune(builder: Builder, rows: Rows, seed: int, share: float) -> Job[Tree]:
    """Grow on all but a share of the rows, and prune by the error on that share."""
    kept, held_out = rows.hold_out(share, seed)
    if not all(each.n_rows for each in (yield from together([kept.totals(), held_out.totals()]))):
        warn("There are too few rows to hold some out, so the tree is not pruned by its error.")
        return (yield from builder.grow(rows, seed))
    tree = yield from builder.grow(kept, seed)
    return (yield from prune_by_error(tree, held_out, builder.loss))


def best_of_folds(
    builder: Builder, rows: Rows, seed: int, folds: Folds, prunes: bool
) -> Job[tuple[Tree, pd.DataFrame]]:
    """The tree with the least error on its own fold, and a line of figures for every tree.

    Among equals the one with the fewest leaves is kept, and then the first.
    """
    plan = yield from folds._plan(rows, seed)
    results = yield from spawn([partial(_try, builder, rows, seed, fold, prunes) for fold in plan])
    trees, errors = zip(*results, strict=True)
    leaves = [tree.n_leaves for tree in trees]
    best = np.lexsort((leaves, errors))[0]
    return trees[best], pd.DataFrame(
        {
            "repeat": [fold.repeat + 1 for fold in plan],
            "fold": [fold.number + 1 for fold in plan],
            "leaves": leaves,
            "error": errors,
            "kept": np.arange(len(plan)) == best,
        }
    )


def _try(
    builder: Builder, rows: Rows, seed: int, fold: Fold, prunes: bool
) -> Job[tuple[Tree, float]]:
    held_out = rows.weighted(fold.test)
    tree = yield from builder.grow(rows.weighted(fold.train), seed)
    if prunes:
        tree = yield from prune_by_error(tree, held_out, builder.loss)
    errors = yield from mean_errors([tree], held_out, builder.loss, "children")
    return tree, float(errors[0])
