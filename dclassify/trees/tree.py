"""A fitted tree: flat arrays with one element per node, in the table's own units."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from dclassify.data.types import Bytes, Codes, Floats, Integers, Mask
from dclassify.records import stored_as
from dclassify.trees.kernels.layout import LEAF
from dclassify.trees.kernels.nodes import breadth_first
from dclassify.trees.routing import Router


@stored_as("trees.Tree")
@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes are numbered level by level from the root, 0, and a node's children are consecutive.

    A numeric split sends x to the first child with `x <= upper[child]`. A categorical split sends
    level v to branch `groups[group_start + min(v, n_levels - 1)]`, which is `NO_BRANCH` for a level
    that the node never saw. The arrays must not be changed.
    """

    column: Codes  # LEAF, or a place in the schema's columns
    n_children: Bytes
    upper: Floats  # infinity for a last child; NaN unless the parent's split is numeric
    n_levels: Bytes  # 0 unless the node's split is categorical
    groups: Bytes  # the categorical splits' branches by level, end to end
    weight: Floats
    rows: Floats  # with the fractions of rows that lacked a split column
    impurity: Floats
    value: Floats  # nodes by class shares, or by the means of the targets

    @classmethod
    def linked(cls, first_child: Integers, group_start: Integers, **arrays: Any) -> "Tree":
        """From nodes in any order but for the root. Those that it does not reach are dropped."""
        order = canonical_order(first_child, arrays["n_children"])
        arrays |= {name: array[order] for name, array in arrays.items() if name != "groups"}
        n_children = arrays["n_children"].astype(np.uint8)
        n_levels = (arrays["n_levels"] * (n_children > 0)).astype(np.uint8)
        grouped = np.flatnonzero(n_levels)
        sizes = n_levels[grouped].astype(np.int64)
        shifts = np.repeat(group_start[order[grouped]] - (np.cumsum(sizes) - sizes), sizes)
        arrays |= {
            "column": np.where(n_children > 0, arrays["column"], LEAF).astype(np.int32),
            "n_children": n_children,
            "n_levels": n_levels,
            "groups": arrays["groups"][np.arange(len(shifts)) + shifts].astype(np.uint8),
        }
        return cls(**arrays)

    def __len__(self) -> int:
        return len(self.column)

    def __getstate__(self) -> dict[str, np.ndarray]:
        return self.arrays()  # without what is cached

    def arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def is_leaf(self) -> Mask:
        return self.n_children == 0

    @property
    def n_leaves(self) -> int:
        return int(self.is_leaf.sum())

    @cached_property
    def first_child(self) -> Integers:
        return 1 + np.cumsum(self.n_children, dtype=np.int64) - self.n_children

    @cached_property
    def group_start(self) -> Integers:
        return np.cumsum(self.n_levels, dtype=np.int64) - self.n_levels

    @cached_property
    def parent(self) -> Integers:
        """-1 for the root."""
        return np.append(-1, np.repeat(np.arange(len(self)), self.n_children))

    @cached_property
    def level_starts(self) -> list[int]:
        """The first node of each level, and then the number of nodes."""
        starts = [0, 1]
        while starts[-1] < len(self):
            starts.append(int(self.first_child[starts[-1]]))
        return starts

    @property
    def depth(self) -> Integers:
        return np.repeat(np.arange(len(self.level_starts) - 1), np.diff(self.level_starts))

    @cached_property
    def router(self) -> Router:
        return Router(self)

    def children(self, node: int) -> range:
        first = int(self.first_child[node])
        return range(first, first + int(self.n_children[node]))

    def branch_by_level(self, node: int) -> Bytes:
        start = self.group_start[node]
        return self.groups[start : start + self.n_levels[node]]

    def importances(self, n_columns: int) -> Floats:
        """Each column's share of the fall in weight times impurity over all splits."""
        mass = self.weight / self.weight[0] * self.impurity
        fall = mass - np.bincount(self.parent[1:], mass[1:], len(self))
        splits = ~self.is_leaf
        totals = np.bincount(self.column[splits], np.maximum(fall[splits], 0), n_columns)
        return totals / (totals.sum() or 1.0)

    def collapsed(self, nodes: Any) -> "Tree":
        """The tree with `nodes` (numbers or a mask) made leaves. Nodes get new numbers."""
        n_children = self.n_children.copy()
        n_children[nodes] = 0
        arrays = self.arrays() | {"n_children": n_children}
        return Tree.linked(self.first_child, self.group_start, **arrays)


def canonical_order(first_child: np.ndarray, n_children: np.ndarray) -> Integers:
    """The nodes that node 0 reaches, level by level."""
    order = np.empty(len(first_child), np.int64)
    return order[: breadth_first(first_child.astype(np.int64), n_children.astype(np.uint8), order)]
