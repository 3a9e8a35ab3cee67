"""Trees put together from parts: a leaf, one split, and subtrees in the place of nodes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dclassify.data.types import Bytes, Floats
from dclassify.trees.kernels.layout import NO_BRANCH
from dclassify.trees.tree import Tree


class NodeStatistics(NamedTuple):
    """What a tree records of one node's rows."""

    weight: float
    rows: float
    impurity: float
    value: Floats


class SplitRule(NamedTuple):
    """A node's split, in the table's units: it has either cuts or a branch for each level."""

    node: int
    first_child: int
    column: int
    cuts: Floats | None = None
    groups: Bytes | None = None
    n_groups: int = 0
    missing_branch: int = NO_BRANCH


def assemble(nodes: Sequence[NodeStatistics], rules: Sequence[SplitRule] = ()) -> Tree:
    """The tree whose root is the first node."""
    column, first_child, n_children, n_levels, group_start = np.zeros((5, len(nodes)), np.int64)
    upper, groups = np.full(len(nodes), np.nan), bytearray()
    missing_branch = np.full(len(nodes), NO_BRANCH, np.uint8)
    for rule in rules:
        node, first = rule.node, rule.first_child
        column[node], first_child[node] = rule.column, first
        missing_branch[node] = rule.missing_branch
        if rule.cuts is not None:
            n_children[node] = len(rule.cuts) + 1
            upper[first : first + n_children[node]] = [*rule.cuts, np.inf]
        elif rule.groups is not None:
            n_children[node], n_levels[node] = rule.n_groups, len(rule.groups)
            group_start[node] = len(groups)
            groups += rule.groups.tobytes()
    figures = (np.array(each, dtype=np.float64) for each in zip(*nodes, strict=True))
    return Tree.linked(
        first_child,
        group_start,
        column=column,
        n_children=n_children,
        upper=upper,
        n_levels=n_levels,
        missing_branch=missing_branch,
        groups=np.frombuffer(groups, np.uint8),
        **dict(zip(NodeStatistics._fields, figures, strict=True)),
    )


def graft(tree: Tree, subtrees: Mapping[int, Tree]) -> Tree:
    """The tree with each subtree's branches in the place of its node's. Nodes get new numbers.

    A node keeps its own figures, and the weights beneath it are scaled to add up to its own.
    """
    parts = [tree, *subtrees.values()]
    arrays = {name: np.concatenate([getattr(p, name) for p in parts]) for name in tree.arrays()}
    sizes = [len(part) for part in parts]
    starts = np.cumsum([0, *sizes])
    first_child = np.concatenate([part.first_child for part in parts]) + starts[:-1].repeat(sizes)
    group_start = np.cumsum(arrays["n_levels"], dtype=np.int64) - arrays["n_levels"]
    for node, start, end in zip(subtrees, starts[1:-1], starts[2:], strict=True):
        arrays["weight"][start:end] *= tree.weight[node] / arrays["weight"][start]
        for name in ("column", "n_children", "n_levels", "missing_branch"):
            arrays[name][node] = arrays[name][start]
        first_child[node], group_start[node] = first_child[start], group_start[start]
    return Tree.linked(first_child, group_start, **arrays)
