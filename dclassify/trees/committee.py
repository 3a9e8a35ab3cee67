"""The answers of many trees at once, for ensembles.

Rows go through the packed `Forest`, whose trees are binary and never stop a row. A split that lacks
a branch for some levels becomes two there, of which the first sends those levels to an extra leaf.
Each tree's own router takes the rows with a gap for which some split has no branch, and all rows if
the trees do not fit a forest.
"""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from dclassify.data.bins import MAX_BINS
from dclassify.data.block import Block
from dclassify.data.types import Floats, Integers
from dclassify.jit import nonallocating_kernel
from dclassify.jit.intrinsics import copy_record
from dclassify.trees.forest import Forest
from dclassify.trees.forest.kernels import TILE
from dclassify.trees.kernels.layout import LEAF, NO_BRANCH
from dclassify.trees.routing import UNDECIDED, likeliest
from dclassify.trees.sparse import SparseShares
from dclassify.trees.tree import Tree

STOPS_AT_A_TIME = 2**21  # of a row in a tree

# What a leaf adds to one output, and the place of its next term or 0. A split has `UNDECIDED`.
TERM = np.dtype([("amount", "f8"), ("output", "i4"), ("next", "u4")])

_PACKING = threading.Lock()


class Members(NamedTuple):
    trees: tuple[Tree, ...]
    unmatched: tuple[str, ...]
    votes: tuple[float, ...] | None  # the weight of each tree's vote, or None to sum the values


def total_answers(members: Members, block: Block) -> tuple[Floats, Floats]:
    """Rows by outputs, the sums of the trees' votes or values; and how many decided each row."""
    keeper = members.trees[0].router
    with _PACKING:
        committee = keeper.committee
        if committee is None or committee.members != members:
            committee = keeper.committee = _Committee(members, block.n_columns)
    return committee.totals(block)


class _Committee:
    """Its nodes are those of the trees, end to end, with the forest's extra ones among them."""

    def __init__(self, members: Members, n_columns: int) -> None:
        self.members, trees = members, members.trees
        self._starts = np.cumsum([0, *map(len, trees)])
        joined = _Joined.of(trees, self._starts)
        lacks_gap = (joined.column != LEAF) & (joined.missing_branch == NO_BRANCH)
        self._stopping_columns = np.unique(joined.column[lacks_gap])
        self._forest, self._origin = None, np.arange(self._starts[-1])
        if joined.n_children.max() <= 2 and joined.n_levels.max() <= MAX_BINS:
            forest, self._origin = _as_forest(joined, self._starts, n_columns)
            self._forest = forest.packed
        self._place = np.empty(self._starts[-1], np.int64)  # the inverse of `_origin`
        self._place[self._origin[::-1]] = np.arange(len(self._origin))[::-1]
        self._roots = self._place[self._starts[:-1]]
        self._terms = _terms(members, joined.column == LEAF, self._origin)

    def totals(self, block: Block) -> tuple[Floats, Floats]:
        n_trees = len(self._roots)
        totals = np.zeros((len(block), self.members.trees[0].value.shape[1]))
        n_deciding, routed = np.full(len(block), float(n_trees)), np.arange(len(block))
        if self._forest is not None:
            tiles, routed = self._forest.encode(block), self._rows_with_stopping_gaps(block)
        step = TILE * max(1, STOPS_AT_A_TIME // n_trees // TILE)
        for start in range(0, len(block), step):
            end = min(start + step, len(block))
            if self._forest is None:
                stops = np.empty((n_trees, end - start), np.int32)
            else:
                stops = self._forest.leaves(tiles[start // TILE : -(-end // TILE)], end - start).T
            if len(own := routed[(routed >= start) & (routed < end)]):
                stops[:, own - start] = self._route(Block.of(block.values_of(own)))
            stuck, reached = np.empty(stops.size, np.int64), np.empty(end - start, TERM)
            n_stuck = _add_leaves(
                self._terms, self._roots, stops, reached, totals[start:end], stuck
            )
            trees, rows = np.divmod(stuck[:n_stuck], end - start)
            nodes = self._origin[self._roots[trees] + stops[trees, rows]] - self._starts[trees]
            self._add_unmatched(block, trees, start + rows, nodes, totals, n_deciding)
        return totals, n_deciding

    def _rows_with_stopping_gaps(self, block: Block) -> Integers:
        has_gap = np.zeros(len(block), np.bool_)
        for rows, strip in block.strips() if len(self._stopping_columns) else ():
            has_gap[rows] = np.isnan(strip)[self._stopping_columns].any(axis=0)
        return np.flatnonzero(has_gap)

    def _route(self, block: Block) -> list[Integers]:
        each = zip(self.members.trees, self._starts, self._roots, strict=False)
        return [self._place[start + tree.router.stops(block)] - root for tree, start, root in each]

    def _add_unmatched(
        self,
        block: Block,
        trees: Integers,
        rows: Integers,
        nodes: Integers,
        totals: Floats,
        n_deciding: Floats,
    ) -> None:
        members, bounds = self.members, trees.searchsorted(np.arange(len(self._starts)))
        for tree in np.flatnonzero(np.diff(bounds)):
            own, router = slice(*bounds[tree : tree + 2]), members.trees[tree].router
            if members.unmatched[tree] == "undecided":
                n_deciding[rows[own]] -= 1
                continue
            values = block.values[rows[own]]
            values = router.unmatched_values(values, nodes[own], members.unmatched[tree])
            if members.votes is None:
                totals[rows[own]] += values
            else:
                totals[rows[own], likeliest(values)] += members.votes[tree]


@nonallocating_kernel
def _add_leaves(
    terms: np.ndarray,
    roots: Integers,
    stops: np.ndarray,
    reached: np.ndarray,
    totals: Floats,
    stuck: Integers,
) -> int:
    """Add the terms of the leaves in `stops`, and list the places in it that hold no leaf."""
    n_stuck = 0
    for tree in range(len(stops)):
        first_terms, nodes = terms[roots[tree] :], stops[tree]
        for row in range(len(nodes)):  # fetched apart, so that the cache misses overlap
            copy_record(reached, row, first_terms, nodes[row])
        for row in range(len(nodes)):
            term = reached[row]
            if term["output"] == UNDECIDED:
                stuck[n_stuck] = tree * len(nodes) + row
                n_stuck += 1
                continue
            totals[row, np.uint32(term["output"])] += term["amount"]
            while term["next"]:
                term = terms[term["next"]]
                totals[row, np.uint32(term["output"])] += term["amount"]
    return n_stuck


def _terms(members: Members, is_leaf: np.ndarray, origin: Integers) -> np.ndarray:
    """The first term of each node, and then the leaves' further terms."""
    trees, votes = members.trees, members.votes or [None] * len(members.trees)
    counts, outputs, amounts = map(
        np.concatenate, zip(*map(_leaf_terms, trees, votes), strict=True)
    )
    is_first = np.zeros(len(amounts), np.bool_)
    is_first[np.cumsum(counts) - counts] = True
    listed = np.zeros(len(amounts), TERM)
    listed["amount"], listed["output"] = amounts, outputs
    listed["next"][:-1] = (len(origin) - 1 + np.cumsum(~is_first)[1:]) * ~is_first[1:]
    first = np.zeros(len(is_leaf), TERM)
    first["output"] = UNDECIDED
    first[is_leaf] = listed[is_first]
    return np.concatenate([first[origin], listed[~is_first]])


def _leaf_terms(tree: Tree, vote: float | None) -> tuple[Integers, Integers, Floats]:
    """How many terms each leaf has, and their outputs and amounts."""
    leaves = np.flatnonzero(tree.is_leaf)
    if vote is not None:
        labels = tree.value.argmax(axis=1)[leaves]
        return np.ones(len(leaves), np.int64), labels, np.full(len(leaves), vote)
    if isinstance(tree.value, SparseShares):
        shares: csr_array = tree.value.matrix[leaves]
        return np.diff(shares.indptr), shares.indices, shares.data
    values = tree.value[leaves]
    is_kept = values != 0
    is_kept[:, 0] |= ~is_kept.any(axis=1)
    return is_kept.sum(axis=1), is_kept.nonzero()[1], values[is_kept]


class _Joined(NamedTuple):
    """The arrays of the trees that have these names, end to end."""

    first_child: Integers
    column: np.ndarray
    n_children: np.ndarray
    upper: Floats
    n_levels: np.ndarray
    groups: np.ndarray
    missing_branch: np.ndarray
    weight: Floats

    @classmethod
    def of(cls, trees: Sequence[Tree], starts: Integers) -> "_Joined":
        joined = cls._make(
            np.concatenate([getattr(t, name) for t in trees]) for name in cls._fields
        )
        joined.first_child[:] += np.repeat(starts[:-1], np.diff(starts))
        return joined


def _as_forest(trees: _Joined, starts: Integers, n_columns: int) -> tuple[Forest, Integers]:
    """The forest, and the node of the trees that each of its nodes stands for."""
    n_nodes, group_start = starts[-1], np.cumsum(trees.n_levels) - trees.n_levels
    owners = np.repeat(np.arange(n_nodes), trees.n_levels)
    gates = np.unique(owners[trees.groups == NO_BRANCH])
    # The split proper and the extra leaf go just before the children, so that parents come first.
    before = np.repeat(trees.first_child[gates], 2)
    origin = np.insert(np.arange(n_nodes), before, np.repeat(gates, 2))
    place = np.arange(n_nodes + 1) + before.searchsorted(np.arange(n_nodes + 1), "right")
    children = np.minimum(trees.first_child, n_nodes - 1)
    column, left = trees.column[origin], place[children][origin]
    gap_right, is_gate = trees.missing_branch[origin] == 1, np.zeros(len(origin), np.bool_)
    left[place[gates]] -= 2
    is_gate[place[gates]], gap_right[place[gates]] = True, False
    column[left[place[gates]] + 1] = LEAF

    n_levels, splits = np.zeros(n_columns, np.int64), np.flatnonzero(trees.n_levels)
    np.maximum.at(n_levels, trees.column[splits], trees.n_levels[splits])
    sizes = np.append(n_levels, 0)[column]
    owners = np.repeat(np.arange(len(origin)), sizes)
    levels = np.arange(len(owners)) - (np.cumsum(sizes) - sizes)[owners]
    nodes = origin[owners]
    branches = trees.groups[group_start[nodes] + np.minimum(levels, trees.n_levels[nodes] - 1)]
    roots = place[starts]
    forest = Forest(
        roots=roots,
        column=column,
        left=(left - np.repeat(roots[:-1], np.diff(roots))).astype(np.int32),
        threshold=trees.upper[children][origin],
        gap_right=gap_right,
        output=np.zeros(len(origin), np.int32),
        value=np.zeros((len(origin), 1)),
        cover=(trees.weight / np.repeat(trees.weight[starts[:-1]], np.diff(starts)))[origin]
        * (place[origin] == np.arange(len(origin))),
        n_levels=n_levels,
        sides=(branches == np.where(is_gate[owners], NO_BRANCH, 1)).astype(np.uint8),
    )
    return forest, origin
