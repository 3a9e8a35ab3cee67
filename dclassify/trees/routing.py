"""Prediction: where rows stop in a tree, and what the tree answers there.

A row stops at a leaf, or at a node where it matches no branch because its value is missing or its
level is one that the node never saw. `unmatched` decides what it gets then.
"""

from typing import TYPE_CHECKING

import numpy as np

from dclassify.data.block import Block
from dclassify.data.types import Codes, Floats
from dclassify.trees.kernels.walk import STEP, TILE, Routes, blend, walk_values

if TYPE_CHECKING:
    from dclassify.trees.tree import Tree

UNMATCHED = ("children", "node", "undecided")
UNDECIDED = -1


class Router:
    """A tree in the form that the walking kernels read."""

    def __init__(self, tree: "Tree") -> None:
        self._weight, self._value = (np.require(a, None, "CW") for a in (tree.weight, tree.value))
        self._is_split = ~tree.is_leaf
        self._leaf_label = np.where(tree.is_leaf, tree.value.argmax(axis=1), UNDECIDED)
        self._leaf_label = self._leaf_label.astype(np.int32)
        self._routes = _routes(tree)

    def stops(self, block: Block) -> np.ndarray:
        """The node at which each row stops."""
        stops, moving = np.zeros(len(block), np.uint32), np.empty(TILE, np.uint32)
        if len(self._weight) > 1:
            walk_values(self._routes, block.values, stops, moving)
        return stops

    def values(self, block: Block, unmatched: str) -> Floats:
        """Rows by class shares or by targets; NaN where undecided."""
        stops = self.stops(block)
        values = self._value.take(stops, axis=0)
        stuck = np.flatnonzero(self._is_split.take(stops))
        if len(stuck):
            values[stuck] = self._unmatched_values(block, stuck, stops[stuck], unmatched)
        return values

    def labels(self, block: Block, unmatched: str) -> Codes:
        """The likeliest class, the first of them in a tie, or `UNDECIDED`."""
        stops = self.stops(block)
        labels = self._leaf_label.take(stops)
        if unmatched != "undecided" and labels.min() == UNDECIDED:
            stuck = np.flatnonzero(labels == UNDECIDED)
            values = self._unmatched_values(block, stuck, stops[stuck], unmatched)
            labels[stuck] = values.argmax(axis=1)
        return labels

    def _unmatched_values(
        self, block: Block, rows: np.ndarray, stops: np.ndarray, unmatched: str
    ) -> Floats:
        if unmatched == "node":
            return self._value[stops]
        if unmatched == "undecided":
            return np.full((len(rows), self._value.shape[1]), np.nan)
        out = np.zeros((len(rows), self._value.shape[1]))
        pending, shares = np.empty(len(self._weight), np.uint32), np.empty(len(self._weight))
        values = block.values[rows]
        blend(self._routes, self._weight, self._value, values, stops, pending, shares, out)
        return out


def _routes(tree: "Tree") -> Routes:
    is_leaf = tree.is_leaf
    steps = np.empty(len(tree), STEP)
    steps["column"] = np.maximum(tree.column, 0)
    steps["child"] = child = np.where(is_leaf, np.arange(len(tree)), tree.first_child)
    threshold = np.where(tree.n_children == 2, tree.upper[child], np.nan)
    steps["threshold"] = np.where(is_leaf, np.inf, threshold)
    still_moving = np.add.reduceat(tree.rows * ~is_leaf, tree.level_starts[:-1])
    arrays = (tree.upper, tree.n_children, tree.n_levels, tree.group_start, tree.groups)
    typical_depth = int((still_moving > 0.6 * tree.rows[0]).sum())
    return Routes._make([steps, *(np.require(a, None, "CW") for a in arrays), typical_depth])
