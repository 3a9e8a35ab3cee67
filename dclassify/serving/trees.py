"""The trees of any of our models in one form, and the way of rows through them.

All rows take each step in all trees at once, as array operations. The trees may be the estimators'
own records or their bare fields from a file, so only stored attributes are read here.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dclassify.data.types import Bytes, Floats, Integers, Mask

NO_BRANCH = 255  # as stored in a tree
SHALLOW = 8  # up to this depth, looking whether all rows have stopped costs more than it saves


class Splits(NamedTuple):
    """A row at a node takes `branches[start + min(code, last_code) + the cuts below its value]`.

    The code of a gap is 0, that of a number 1, and that of a level 1 more than its place. A row
    stops where it finds `NO_BRANCH`, as it always does at a leaf.
    """

    column: Integers
    start: Integers
    last_code: Integers
    cuts: Floats  # by nodes, padded with infinity
    branches: Bytes


@dataclass(frozen=True, eq=False)
class PlainTrees:
    """Trees end to end. Columns are the schema's, followed by those derived by `lookups`."""

    roots: Integers
    first_child: Integers
    n_children: Integers
    splits: Splits
    cover: Floats  # the weight of the training rows that reached the node
    value: Floats  # nodes by outputs
    divides: Mask  # whether a row that stops at the node is divided among its children
    keeps: Mask  # whether such a row gets the split's own value instead
    is_category: Mask  # of each of the schema's columns
    lookups: Sequence[Any] = ()

    @classmethod
    def of_forest(cls, forest: Any, is_category: Mask) -> "PlainTrees":
        is_split = forest.column >= 0
        first_child = forest.left + np.repeat(forest.roots[:-1], np.diff(forest.roots))
        n_levels, n_children = np.append(forest.n_levels, 0)[forest.column], 2 * is_split
        cuts = np.where(is_split & (n_levels == 0), forest.threshold, np.inf)[None]
        gaps = np.where(is_split, forest.gap_right, NO_BRANCH)
        splits = _splits(forest.column, n_children, cuts, n_levels, forest.sides, gaps)
        shape = forest.roots[:-1], first_child, n_children, splits
        cover, never = forest.cover.astype(np.float64), np.zeros(len(is_split), np.bool_)
        return cls(*shape, cover, forest.value, never, never, is_category, forest.lookups)

    @classmethod
    def of_trees(cls, trees: Sequence[Any], blend: list[bool], is_category: Mask) -> "PlainTrees":
        """`blend` says which trees divide a row that matches no branch."""

        def joined(name: str) -> np.ndarray:
            return np.concatenate([getattr(tree, name) for tree in trees])

        sizes = [len(tree.column) for tree in trees]
        n_children, n_levels = (joined(n).astype(np.int64) for n in ("n_children", "n_levels"))
        first_child = _starts(n_children) + np.repeat(np.arange(len(trees)) + 1, sizes)
        n_cuts, upper = np.where(n_levels == 0, n_children - 1, 0), joined("upper")
        cuts = np.full((max(1, n_cuts.max()), len(upper)), np.inf)
        for branch, own in enumerate(cuts):
            own[n_cuts > branch] = upper[first_child[n_cuts > branch] + branch]
        branches = n_levels, joined("groups"), joined("missing_branch")
        splits = _splits(joined("column"), n_children, cuts, *branches)
        value = np.concatenate([_dense(tree.value) for tree in trees])
        divides = np.repeat(blend, sizes) & (n_children > 0)
        keeps = ~divides & (n_children > 0)
        shape = _starts(np.array(sizes)), first_child, n_children, splits
        return cls(*shape, joined("weight"), value, divides, keeps, is_category)

    @cached_property
    def parent(self) -> Integers:
        """A root is its own parent."""
        owners, branches = _runs(self.n_children)
        parent, children = np.arange(len(self.cover)), self.first_child[owners] + branches
        if (children <= owners).any() or np.bincount(np.append(children, self.roots)).max() > 1:
            raise ValueError("the nodes do not form trees")
        parent[children] = owners
        return parent

    @cached_property
    def depths(self) -> Integers:
        """Of each tree."""
        above = self.parent
        depth = (above != np.arange(len(above))).astype(np.int64)
        while depth[above].any():  # each turn doubles the distance that `above` spans
            depth, above = depth + depth[above], above[above]
        return np.maximum.reduceat(depth, self.roots)

    @cached_property
    def depth(self) -> int:
        return int(self.depths.max())

    @property
    def sources(self) -> Integers:
        """The schema's column behind each of ours."""
        return np.array([*range(len(self.is_category)), *(each.column for each in self.lookups)])

    def encode(self, ops: Any, values: Any) -> tuple[Any, Any]:
        """The values with their derived columns, and the code of each."""
        if self.lookups:
            columns, starts, lasts, tables = self._lookup_tables
            levels = ops.columns(values, columns)
            places = ops.cast(ops.where(levels < lasts, levels, lasts), np.int64)
            values = ops.hstack([values, ops.take(tables, starts + places)])
        codes = ops.where(ops.isnan(values), 0.0, values * self._is_level + 1.0)
        return values, ops.cast(codes, np.int64)

    def stops(self, ops: Any, values: Any) -> Any:
        """The node at which each row stops in each tree, row after row."""
        return self._walk(ops, *self.encode(ops, values), *self._at_roots(ops, values))

    def answers(self, ops: Any, values: Any) -> Any:
        """Each tree's value for each row, row after row."""
        nodes = self.stops(ops, values)
        if not self.can_divide:
            return ops.take(self.value, nodes)
        rows = ops.positions(nodes) // self.n_trees
        owners, leaves, fractions = self.divide(ops, values, rows, nodes)
        return ops.sum_by(owners, fractions.reshape(-1, 1) * ops.take(self.value, leaves), nodes)

    def divide(self, ops: Any, values: Any, rows: Any, stops: Any) -> tuple[Any, ...]:
        """Take `rows` on from their `stops`, divided among the children where a node does so.

        Returns each fragment's place in `rows`, the node where it ends, and its share of the row.
        """
        (values, codes), width = self.encode(ops, values), self._children.shape[1]

        def step(owners: Any, nodes: Any, fractions: Any) -> tuple[Any, tuple[Any, ...]]:
            children = ops.take(self._children, nodes).reshape(-1)
            kept = ops.nonzero(children >= 0)
            owners, parents, fractions = (
                ops.take(each, kept // width) for each in (owners, nodes, fractions)
            )
            nodes = ops.take(children, kept)
            new = ops.nonzero(nodes > parents)
            starts, parents = ops.take(nodes, new), ops.take(parents, new)
            weights = ops.take(fractions, new) * ops.take(self.cover, starts)
            fractions = ops.put(fractions, new, weights / ops.take(self.cover, parents))
            reached = self._walk(ops, values, codes, ops.take(rows, ops.take(owners, new)), starts)
            unfinished = ops.take(self.divides, reached)
            return unfinished, (owners, ops.put(nodes, new, reached), fractions)

        whole = ops.cast(rows >= 0, np.float64)
        return tuple(ops.repeat(step, self.depth, (ops.positions(rows), stops, whole)))

    @property
    def n_trees(self) -> int:
        return len(self.roots)

    @cached_property
    def can_divide(self) -> bool:
        return bool(self.divides.any())

    def _at_roots(self, ops: Any, values: Any) -> tuple[Any, Any]:
        """The row and the root of each pair of a row and a tree."""
        rows = ops.positions(values).reshape(-1, 1)
        return (rows + self.roots * 0).reshape(-1), (rows * 0 + self.roots).reshape(-1)

    def _walk(self, ops: Any, values: Any, codes: Any, rows: Any, nodes: Any) -> Any:
        splits, take, all_cuts = self.splits, ops.take, list(self.splits.cuts)
        values, codes, firsts = values.reshape(-1), codes.reshape(-1), rows * len(self._is_level)

        def step(nodes: Any) -> tuple[Any, tuple[Any]]:
            cells = firsts + take(splits.column, nodes)
            code = ops.minimum(take(codes, cells), take(splits.last_code, nodes))
            places, value = take(splits.start, nodes) + code, take(values, cells)
            for cuts in all_cuts:
                places = places + (value > take(cuts, nodes))
            branch = ops.cast(take(splits.branches, places), np.int64)
            reached = ops.where(branch < NO_BRANCH, take(self.first_child, nodes) + branch, nodes)
            return (reached > nodes if self.depth > SHALLOW else None), (reached,)

        return ops.repeat(step, self.depth, (nodes,))[0]

    @cached_property
    def _is_level(self) -> Floats:
        """1 for each categorical column, and 0 for the others."""
        is_level = np.zeros(len(self.sources))
        is_level[: len(self.is_category)] = self.is_category
        return is_level

    @cached_property
    def _lookup_tables(self) -> tuple[Integers, Integers, Floats, Floats]:
        sizes = np.array([len(each.values) for each in self.lookups])
        tables = np.concatenate([each.values for each in self.lookups])
        return self.sources[len(self.is_category) :], _starts(sizes), sizes - 1.0, tables

    @cached_property
    def _children(self) -> Integers:
        """What takes the place of a row at each node, padded with -1.

        The last child comes first, as in a tree's own router. Shares are then added in the same
        order, so a tie between classes stays a tie.
        """
        counts = self.n_children[:, None] * self.divides[:, None]
        branches = counts - 1 - np.arange(counts.max())
        children = np.where(branches >= 0, self.first_child[:, None] + branches, -1)
        children[self.cover[children] <= 0] = -1
        children[~self.divides, 0] = np.flatnonzero(~self.divides)
        return children


def _splits(
    column: np.ndarray,
    n_children: Integers,
    cuts: Floats,
    n_levels: Integers,
    level_branches: np.ndarray,
    gap_branches: np.ndarray,
) -> Splits:
    is_categorical = n_levels > 0
    sizes = np.where(is_categorical, n_levels, n_children)
    is_level = np.repeat(is_categorical, sizes)
    branches = np.empty(len(is_level), np.uint8)
    branches[is_level], branches[~is_level] = level_branches, _runs(sizes[~is_categorical])[1]
    branches = np.insert(branches, _starts(sizes), gap_branches)
    last_code = np.where(is_categorical, n_levels, n_children > 0)
    column = np.maximum(column, 0, dtype=np.int64)
    return Splits(column, _starts(sizes + 1), last_code, cuts, branches)


def _starts(sizes: Integers) -> Integers:
    return np.cumsum(sizes) - sizes


def _runs(sizes: Integers) -> tuple[Integers, Integers]:
    """For runs of these sizes, end to end: the run of each element, and its place in that run."""
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return owners, np.arange(len(owners)) - _starts(sizes)[owners]


def _dense(value: Any) -> Floats:
    if isinstance(value, np.ndarray):
        return value
    dense = np.zeros((len(value.starts) - 1, value.n_classes))
    dense[_runs(np.diff(value.starts))[0], value.classes] = value.shares
    return dense
