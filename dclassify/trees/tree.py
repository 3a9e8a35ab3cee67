"""A fitted tree: flat arrays with one element per node, in the table's own units."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from dclassify.base.state import require, require_array, require_indices
from dclassify.data.schema import Schema
from dclassify.data.types import Bytes, Codes, Floats, Integers, Mask
from dclassify.records import stored_as
from dclassify.trees.kernels.layout import LEAF, NO_BRANCH
from dclassify.trees.kernels.nodes import breadth_first
from dclassify.trees.routing import Router
from dclassify.trees.sparse import SparseShares


@stored_as("trees.Tree")
@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes are numbered level by level from the root, 0, and a node's children are consecutive.

    A numeric split sends x to the first child with `x <= upper[child]`. A categorical split sends
    level v to branch `groups[group_start + min(v, n_levels - 1)]`, which is `NO_BRANCH` for a level
    that the node never saw. A gap takes `missing_branch`. The arrays must not be changed.
    """

    column: Codes  # LEAF, or a place in the schema's columns
    n_children: Bytes
    upper: Floats  # infinity for the last interval; NaN unless the parent's split is numeric
    n_levels: Codes  # 0 unless the node's split is categorical
    groups: Bytes  # the categorical splits' branches by level, end to end
    weight: Floats
    rows: Floats  # with the fractions of rows that were divided
    impurity: Floats
    value: Any  # nodes by the means of the targets, or by class shares, which may be `SparseShares`
    missing_branch: Bytes = None  # type: ignore[assignment]  # by default NO_BRANCH everywhere

    def __post_init__(self) -> None:
        if self.missing_branch is None:
            none = np.full(np.shape(self.column), NO_BRANCH, np.uint8)
            object.__setattr__(self, "missing_branch", none)
        if getattr(self.n_levels, "dtype", None) == np.uint8:  # as in files of format 1
            object.__setattr__(self, "n_levels", self.n_levels.astype(np.int32))

    @classmethod
    def linked(cls, first_child: Integers, group_start: Integers, **arrays: Any) -> "Tree":
        """From nodes in any order but for the root. Those that it does not reach are dropped."""
        order = canonical_order(first_child, arrays["n_children"])
        value = arrays.pop("value")
        arrays |= {name: array[order] for name, array in arrays.items() if name != "groups"}
        is_sparse = isinstance(value, SparseShares)
        arrays["value"] = SparseShares.of(value.matrix[order]) if is_sparse else value[order]
        n_children = arrays["n_children"].astype(np.uint8)
        n_levels = (arrays["n_levels"] * (n_children > 0)).astype(np.int32)
        grouped = np.flatnonzero(n_levels)
        sizes = n_levels[grouped].astype(np.int64)
        shifts = np.repeat(group_start[order[grouped]] - (np.cumsum(sizes) - sizes), sizes)
        arrays |= {
            "column": np.where(n_children > 0, arrays["column"], LEAF).astype(np.int32),
            "n_children": n_children,
            "n_levels": n_levels,
            "missing_branch": np.where(n_children, arrays["missing_branch"], np.uint8(NO_BRANCH)),
            "groups": arrays["groups"][np.arange(len(shifts)) + shifts].astype(np.uint8),
        }
        return cls(**arrays)

    def __len__(self) -> int:
        return len(self.column)

    def __getstate__(self) -> dict[str, np.ndarray]:
        return self.arrays()  # without what is cached

    def check(self, schema: Schema) -> None:
        """Refuse arrays from a file that do not fit each other or the schema."""
        require_array("n_children", self.n_children, np.uint8, [None])
        n_nodes, is_split = len(self.n_children), self.n_children > 0
        require(n_nodes == 1 + self.n_children.sum(dtype=np.int64), "n_children")
        require((self.first_child > np.arange(n_nodes)).all(), "n_children")
        for name in ("upper", "weight", "rows", "impurity"):
            require_array(name, getattr(self, name), np.float64, [n_nodes])
        if isinstance(self.value, SparseShares):
            self.value.check()
            require(self.value.shape == (n_nodes, schema.n_classes), "value")
        else:
            require_array("value", self.value, np.float64, [n_nodes, schema.n_outputs])
            require(np.isfinite(self.value).all(), "value")
        figures = np.array([self.weight, self.rows])
        require((np.isfinite(figures) & (figures >= 0)).all(), "weight")
        require(self.weight[is_split].all(), "weight")
        lowest, end = np.where(is_split, [[0], [schema.n_columns]], [[LEAF], [0]])
        require_indices("column", self.column, [n_nodes], end, lowest)
        most_levels = np.append(schema.n_levels, 0)[self.column]
        require_indices("n_levels", self.n_levels, [n_nodes], most_levels + 1, most_levels > 0)
        require_array("groups", self.groups, np.uint8, [int(self.n_levels.sum(dtype=np.int64))])
        require_array("missing_branch", self.missing_branch, np.uint8, [n_nodes])
        branches = np.concatenate([self.groups, self.missing_branch])
        limits = np.concatenate([self.n_children.repeat(self.n_levels), self.n_children])
        require(((branches < limits) | (branches == NO_BRANCH)).all(), "a branch")
        is_interval = np.append(False, self.n_levels[self.parent[1:]] == 0)
        last = (self.first_child + self.n_children - 1)[is_split & (self.n_levels == 0)]
        require((np.isnan(self.upper) != is_interval).all(), "upper")
        require((self.upper[last] == np.inf).all(), "upper")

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
