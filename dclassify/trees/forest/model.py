"""A forest as it is stored: one element per node, in the table's own units."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from dclassify.base.state import require, require_array, require_indices
from dclassify.data.bins import MAX_BINS
from dclassify.data.block import Block
from dclassify.data.types import Bytes, Codes, Floats, Integers, Mask, Singles
from dclassify.records import stored_as
from dclassify.trees.forest.packing import PackedForest

LEAF = -1
_PER_NODE = ("column", "left", "threshold", "gap_right", "output", "value", "cover")


@stored_as("trees.Lookup")
@dataclass(frozen=True, eq=False)
class Lookup:
    """A numeric column that is derived from a categorical one."""

    column: int
    values: Floats  # by level; the last is for a gap, and for levels beyond the others

    def places(self, levels: Floats) -> Integers:
        return np.fmin(levels, len(self.values) - 1).astype(np.int64)

    def apply(self, levels: Floats) -> Floats:
        return self.values[self.places(levels)]


@stored_as("trees.Forest")
@dataclass(frozen=True, eq=False)
class Forest:
    """Binary trees, end to end. Columns are the schema's, followed by the `lookups`.

    A number goes right if it is above the node's `threshold`. Level v of a category goes right if
    the node's `sides[min(v, n_levels - 1)]` is 1. A leaf adds its `value` to the row's outputs from
    `output` on. The arrays must not be changed.
    """

    roots: Integers  # each tree's first node, and then the number of nodes
    column: Codes  # or LEAF
    left: Codes  # counted from the tree's root; after its parent, and followed by the right child
    threshold: Floats
    gap_right: Mask
    output: Codes
    value: Floats  # nodes by the outputs that one leaf adds to
    cover: Singles  # the weight of the training rows that reached the node
    n_levels: Integers  # per column: 0 for a number, and at most 255
    sides: Bytes  # of the categorical splits, end to end
    lookups: tuple[Lookup, ...] = ()

    def __len__(self) -> int:
        return len(self.roots) - 1

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # nothing cached

    def add(self, block: Block, totals: Floats, trees: range | None = None) -> None:
        """Add the rows' leaves to `totals`, rows by outputs, in the order of the trees."""
        self.packed.add(self.packed.encode(block), totals, trees)

    def leaves(self, block: Block) -> Codes:
        """Rows by trees: the leaf that the row reaches, counted from the tree's root."""
        return self.packed.leaves(self.packed.encode(block), len(block))

    @cached_property
    def packed(self) -> PackedForest:
        return PackedForest(self)

    @property
    def side_counts(self) -> Integers:
        """How many elements of `sides` each node has."""
        return np.append(self.n_levels, 0)[self.column]

    @property
    def sources(self) -> Integers:
        """The schema's column behind each of ours."""
        derived = np.array([lookup.column for lookup in self.lookups], np.int64)
        return np.append(np.arange(len(self.n_levels) - len(derived)), derived)

    def first(self, n_trees: int) -> "Forest":
        nodes = slice(self.roots[n_trees])
        arrays = {name: getattr(self, name)[nodes] for name in _PER_NODE}
        sides = self.sides[: self.side_counts[nodes].sum()]
        return replace(self, roots=self.roots[: n_trees + 1], sides=sides, **arrays)

    def check(self, n_levels: Integers, n_outputs: int) -> None:
        """Refuse arrays from a file that do not fit each other, or a schema's `n_levels`."""
        require_array("roots", self.roots, np.int64, [None])
        require(len(self) > 0 and self.roots[0] == 0 and np.diff(self.roots).min() > 0, "roots")
        n_nodes, n_columns = int(self.roots[-1]), len(n_levels) + len(self.lookups)
        for lookup in self.lookups:
            require(0 <= lookup.column < len(n_levels) and n_levels[lookup.column], "a lookup")
            require_array("a lookup", lookup.values, np.float64, [None])
            require(len(lookup.values), "a lookup")
        require_indices("n_levels", self.n_levels, [n_columns], MAX_BINS + 1)
        require_indices("column", self.column, [n_nodes], n_columns, LEAF)
        require_array("left", self.left, np.integer, [n_nodes])
        require_array("threshold", self.threshold, np.float64, [n_nodes])
        require_array("gap_right", self.gap_right, np.bool_, [n_nodes])
        require_array("cover", self.cover, np.floating, [n_nodes])
        require_array("value", self.value, np.float64, [n_nodes, None])
        require(self.value.shape[1] > 0 and np.isfinite(self.value).all(), "value")
        require_indices("output", self.output, [n_nodes], n_outputs - self.value.shape[1] + 1)
        require_indices("sides", self.sides, [int(self.side_counts.sum())], 2)
        sizes, splits = np.diff(self.roots), self.column != LEAF
        place = np.arange(n_nodes) - np.repeat(self.roots[:-1], sizes)
        ends = np.repeat(sizes, sizes)[splits] - 1
        require_indices("left", self.left[splits], [None], ends, place[splits] + 1)
        require(not np.isnan(self.threshold[splits & (self.side_counts == 0)]).any(), "threshold")
