"""Pruning by complexity (Breiman et al., 1984) and by reduced error (Quinlan, 1987).

Complexity pruning needs only the tree. Reduced-error pruning takes one pass over held-out rows,
which sends back a number per node.
"""

import heapq
import operator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from dclassify.data.block import Block
from dclassify.data.table import Rows
from dclassify.data.types import Floats, Integers
from dclassify.engine import Job, summarise
from dclassify.jit import kernel
from dclassify.trees.distances import Loss
from dclassify.trees.routing import UNDECIDED
from dclassify.trees.tree import Tree


@dataclass(frozen=True)
class PruningPath:
    """Ever smaller trees, from the whole to its root. Each step collapses the weakest link."""

    tree: Tree
    links: Integers  # the node collapsed in each step; the arrays below start before the first
    alphas: Floats
    impurities: Floats  # of the leaves, weighted
    n_leaves: Integers

    @classmethod
    def of(cls, tree: Tree) -> "PruningPath":
        costs = tree.weight / tree.weight[0] * tree.impurity
        links, rises, lost = _weakest_links(tree.parent.copy(), costs)
        # Rounding must not take the coefficients below zero, or out of order.
        alphas = np.maximum.accumulate(np.append(0.0, rises / lost))
        impurities = np.cumsum(np.append(costs[tree.is_leaf].sum(), rises))
        return cls(tree, links, alphas, impurities, tree.n_leaves - np.append(0, np.cumsum(lost)))

    def step(self, alpha: float) -> int:
        """The step that minimises impurity + alpha x leaves. A coefficient of 0 prunes nothing."""
        return int(np.searchsorted(self.alphas, alpha * (1 + 1e-12), "right")) - 1 if alpha else 0

    def pruned(self, alpha: float) -> Tree:
        return self.tree.collapsed(self.links[: self.step(alpha)])


def prune_by_complexity(tree: Tree, alpha: float) -> Tree:
    return PruningPath.of(tree).pruned(alpha) if alpha else tree


def prune_by_error(tree: Tree, held_out: Rows, loss: Loss) -> Job[Tree]:
    """From the leaves up, collapse each subtree that does no better than its root alone."""
    visit = partial(_errors_as_leaves, tree, held_out, loss)
    errors = yield from summarise(visit, operator.add, 8 * len(tree))
    below = np.zeros(len(tree))
    is_leaf = tree.is_leaf.copy()
    for start, end in reversed(list(pairwise(tree.level_starts))):
        level = slice(start, end)
        is_leaf[level] |= errors[level] <= below[level] * (1 + 1e-9)  # sums differ by rounding
        if start:
            least = np.where(is_leaf[level], errors[level], below[level])
            np.add.at(below, tree.parent[level], least)
    return tree.collapsed(is_leaf)


def mean_errors(trees: list[Tree], rows: Rows, loss: Loss, unmatched: str) -> Job[Floats]:
    """Each tree's weighted mean loss over the rows that it decides, or NaN if there are none."""
    visit = partial(_total_errors, trees, rows, loss, unmatched)
    errors, weights = yield from summarise(visit, operator.add)
    return np.divide(errors, weights, out=np.full(len(trees), np.nan), where=weights > 0)


def _total_errors(
    trees: list[Tree], rows: Rows, loss: Loss, unmatched: str, block: Block
) -> Floats:
    weights, totals = rows.weights(block), np.zeros((2, len(trees)))
    present = np.flatnonzero(weights > 0)
    if not len(present):
        return totals
    actual = block.target
    if 2 * len(present) < len(block):  # else a copy costs more than the absent rows do
        block, actual, weights = block.take(present), actual[present], weights[present]
    for index, tree in enumerate(trees):
        if rows.schema.n_classes:
            labels = tree.router.labels(block, unmatched)
            counted = weights * (labels != UNDECIDED)
            totals[:, index] = (counted * (labels != actual)).sum(), counted.sum()
        else:
            values = tree.router.values(block, unmatched)
            kept = (weights > 0) & ~np.isnan(values[:, 0])
            losses = loss.losses(actual[kept], values[kept])
            totals[:, index] = (weights[kept] * losses).sum(), weights[kept].sum()
    return totals


def _errors_as_leaves(tree: Tree, rows: Rows, loss: Loss, block: Block) -> Floats:
    weights, errors = rows.weights(block), np.zeros(len(tree))
    for seen in tree.router.visits(block.values, np.flatnonzero(weights > 0)):
        losses = loss.losses(block.target[seen.rows], tree.value.take(seen.nodes, axis=0))
        errors += np.bincount(seen.nodes, weights[seen.rows] * seen.fractions * losses, len(tree))
    return errors


@kernel
def _weakest_links(parent: Integers, costs: Floats) -> tuple[Integers, Floats, Integers]:
    """The nodes in the order of collapse, with the rise in cost and the leaves lost at each."""
    n_nodes = len(parent)
    below, n_leaves = np.zeros(n_nodes), np.zeros(n_nodes, np.int64)
    waiting = [(0.0, 0)][:0]
    for node in range(n_nodes - 1, -1, -1):
        if n_leaves[node]:
            waiting.append(((costs[node] - below[node]) / (n_leaves[node] - 1), node))
        else:
            below[node], n_leaves[node] = costs[node], 1
        if node:
            below[parent[node]] += below[node]
            n_leaves[parent[node]] += n_leaves[node]
    heapq.heapify(waiting)
    links, rises, lost = np.empty_like(parent), np.empty(n_nodes), np.empty_like(parent)
    n_steps = 0
    while n_leaves[0] > 1:
        listed, node = heapq.heappop(waiting)
        rise, fewer = costs[node] - below[node], n_leaves[node] - 1
        if rise / fewer > listed:  # a collapse beneath a link only ever makes it stronger
            heapq.heappush(waiting, (rise / fewer, node))
            continue
        above = node
        while above >= 0 and n_leaves[above] > 1:
            above = parent[above]
        if above >= 0:  # it went with an ancestor
            continue
        links[n_steps], rises[n_steps], lost[n_steps] = node, rise, fewer
        n_steps += 1
        while node >= 0:
            below[node] += rise
            n_leaves[node] -= fewer
            node = parent[node]
    return links[:n_steps], rises[:n_steps], lost[:n_steps]
