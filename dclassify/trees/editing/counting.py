"""Which rows reach a node, and a tree's figures on a table. Only sums cross the network."""

import operator
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from scipy.special import entr

from dclassify.data.block import Block
from dclassify.data.table import Rows
from dclassify.data.types import Floats, Integers
from dclassify.engine import Job, summarise
from dclassify.trees.distances import Distance
from dclassify.trees.settings import RowFractions
from dclassify.trees.training import Builder
from dclassify.trees.tree import Tree


def path_to(tree: Tree, node: int) -> list[int]:
    """The nodes from the root down to this one."""
    path = [node]
    while path[-1]:
        path.append(int(tree.parent[path[-1]]))
    return path[::-1]


def arriving_at(tree: Tree, node: int) -> RowFractions | None:
    """The fraction of each row that reaches a node, as growth takes it."""
    if not node:
        return None
    is_off_path = np.ones(len(tree), np.bool_)
    is_off_path[path_to(tree, node)[:-1]] = False
    trunk = tree.collapsed(is_off_path)
    return _Arrivals(trunk, trunk.level_starts[-2] + node - tree.first_child[tree.parent[node]])


@dataclass(frozen=True)
class _Arrivals:
    """A block remembers the latest node asked for, since one edit makes several passes."""

    trunk: Tree
    node: int
    key: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __call__(self, block: Block) -> Floats:
        key, fractions = block.recall("arrivals") or (None, np.empty(0))
        if key != self.key:
            fractions = np.zeros(len(block))
            for seen in self.trunk.router.visits(block.values, np.arange(len(block))):
                here = np.flatnonzero(seen.nodes == self.node)
                fractions[seen.rows[here]] = seen.fractions[here]
            block.keep("arrivals", (self.key, fractions))
        return fractions


def weight_within(rows: Rows, within: RowFractions) -> Job[float]:
    return summarise(partial(_weight_within, rows, within), operator.add)


def _weight_within(rows: Rows, within: RowFractions, block: Block) -> float:
    return float((rows.weights(block) * within(block)).sum())


def recount(
    tree: Tree, rows: Rows, builder: Builder, within: RowFractions | None = None
) -> Job[Tree]:
    """The same splits with the figures of `rows`. A node that none reach keeps its prediction."""
    nbytes = 8 * len(tree) * (2 + tree.value.shape[1])
    sums = yield from summarise(partial(_sums, tree, rows, within), operator.add, nbytes)
    counts, weight = sums[:2].copy()
    divisor = np.where(weight > 0, weight, 1.0)
    means = np.ascontiguousarray(sums[2:].T) / divisor[:, None]
    if builder.distance is None:
        value = np.where(weight[:, None] > 0, means, tree.value)
        is_gini = builder.settings.criterion == "gini"
        impurity = (means * (1 - means) if is_gini else entr(means) / np.log(2)).sum(axis=1)
    else:
        value = tree.value + means
        visit = partial(_dispersions, replace(tree, value=value), rows, within, builder.distance)
        impurity = (yield from summarise(visit, operator.add)) / divisor
    weight *= rows.weight_unit or 1.0
    return replace(tree, rows=counts, weight=weight, value=value, impurity=impurity)


def _weighed_visits(
    tree: Tree, rows: Rows, within: RowFractions | None, block: Block
) -> Iterator[tuple[Integers, np.ndarray, Floats, Floats]]:
    """Each visit's node, target, fraction of a row, and weight."""
    weights = rows.weights(block)
    arriving = np.ones(len(block)) if within is None else within(block)
    for seen in tree.router.visits(block.values, np.flatnonzero(weights * arriving > 0)):
        fractions = seen.fractions * arriving[seen.rows]
        yield seen.nodes, block.target[seen.rows], fractions, fractions * weights[seen.rows]


def _sums(tree: Tree, rows: Rows, within: RowFractions | None, block: Block) -> Floats:
    """Rows, weight, and each class's weight or each target's offset from the present mean."""
    n_nodes, width = tree.value.shape
    sums = np.zeros((2 + width, n_nodes))
    for nodes, targets, fractions, weights in _weighed_visits(tree, rows, within, block):
        sums[0] += np.bincount(nodes, fractions, n_nodes)
        sums[1] += np.bincount(nodes, weights, n_nodes)
        if rows.schema.n_classes:
            np.add.at(sums[2:].reshape(-1), targets.astype(np.int64) * n_nodes + nodes, weights)
        else:
            offsets = targets.reshape(-1, width) - tree.value[nodes]
            sums[2:] += [np.bincount(nodes, weights * each, n_nodes) for each in offsets.T]
    return sums


def _dispersions(
    tree: Tree, rows: Rows, within: RowFractions | None, distance: Distance, block: Block
) -> Floats:
    totals = np.zeros(len(tree))
    for nodes, targets, _, weights in _weighed_visits(tree, rows, within, block):
        losses = distance.losses(targets, tree.value[nodes])
        totals += np.bincount(nodes, weights * losses, len(tree))
    return totals
