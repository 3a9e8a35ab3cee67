"""Grow a tree under any distance: by passes while nodes are large, and then in one place.

Histograms and dispersions cross the network, and then the rows of small nodes. The sums are
floating-point, so the size at which a node is gathered follows from the table's size alone.
"""

import heapq
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from dclassify.data.randomness import derive_seed
from dclassify.data.table import Rows
from dclassify.data.types import Floats
from dclassify.engine import Job, Workspace, stop_if_cancelled, together, workspace
from dclassify.trees.assembly import NodeStatistics, SplitRule, assemble, graft
from dclassify.trees.dispersion.node_rows import Batch, GatheredRows, Split, SpreadRows
from dclassify.trees.dispersion.search import OpenNode, Search
from dclassify.trees.distances import Distance
from dclassify.trees.levels import find_tree_bins, level_prices
from dclassify.trees.settings import RowFractions, Settings
from dclassify.trees.tree import Tree

SMALL_NODE = 2**15  # rows
MOST_GATHERS = 256  # about; a larger table gathers larger nodes


def grow(
    rows: Rows,
    settings: Settings,
    seed: int,
    distance: Distance,
    within: RowFractions | None = None,
) -> Job[Tree]:
    with workspace() as space:
        search, root = yield from _prepare(space, rows, settings, seed, distance, within)
        if root.n_rows <= SMALL_NODE:
            return search.bins.in_levels((yield from _gathered(search, root)))
        return search.bins.in_levels((yield from _Growth(search).run(root)))


def best_splits(
    rows: Rows, settings: Settings, distance: Distance, within: RowFractions | None = None
) -> Job[dict[int, tuple[float, Tree]]]:
    """For each column that can split the rows: the gain, and the tree of that one split."""
    with workspace() as space:
        search, root = yield from _prepare(space, rows, settings, 0, distance, within)
        measured = yield from search.measure(root)
        columns = range(rows.schema.n_columns)
        splits = yield from together(search.split(root, measured, only) for only in columns)
        found = [split for split in splits if split is not None]
        stumps = yield from together(_stump(search, root, measured.figures, s) for s in found)
    return {
        split.column: (split.gain / measured.figures.weight, search.bins.in_levels(stump))
        for split, stump in zip(found, stumps, strict=True)
    }


def _prepare(
    space: Workspace,
    rows: Rows,
    settings: Settings,
    seed: int,
    distance: Distance,
    within: RowFractions | None,
) -> Job[tuple[Search, OpenNode]]:
    bins = yield from find_tree_bins(rows, settings, within)
    node_rows = SpreadRows.root(space, rows, bins, within)
    totals = yield from node_rows.total(_totals)
    n_rows, weight = int(totals[0]), totals[1]
    if not n_rows:
        raise ValueError("No row has any weight, so there is nothing to grow a tree on.")
    prices = level_prices(rows.schema) * settings.level_penalty * n_rows * totals[2] / weight**2
    search = Search(settings, distance, bins, rows.schema.is_category, prices, n_rows, weight)
    return search, OpenNode(node_rows, totals[3:] / weight, n_rows, 0, seed)


def _totals(batch: Batch) -> Floats:
    weights = batch.weights * batch.fractions
    sums = (weights[:, None] * batch.targets).sum(axis=0)
    return np.array([len(weights), weights.sum(), weights @ weights, *sums])


def _children(parent: OpenNode, figures: NodeStatistics, split: Split) -> list[OpenNode]:
    return [
        OpenNode(
            parent.rows.branch(split, branch),
            figures.value,
            split.rows[branch],
            parent.depth + 1,
            derive_seed(parent.seed, branch),
        )
        for branch in range(len(split.shares))
    ]


def _stump(search: Search, root: OpenNode, figures: NodeStatistics, split: Split) -> Job[Tree]:
    children = yield from together(map(search.measure, _children(root, figures, split)))
    return assemble([figures, *(each.figures for each in children)], [search.rule(split, 0, 1)])


def _gathered(search: Search, node: OpenNode) -> Job[Tree]:
    assert isinstance(node.rows, SpreadRows)
    return node.rows.gather(partial(_grow_gathered, search, *node[1:]), node.n_rows)


def _grow_gathered(
    search: Search, origin: Floats, n_rows: float, depth: int, seed: int, node_rows: GatheredRows
) -> Tree:
    job = _Growth(search).run(OpenNode(node_rows, origin, n_rows, depth, seed))
    try:
        next(job)
    except StopIteration as end:
        return end.value
    raise AssertionError("Rows that are in one place need nothing of the engine.")


@dataclass
class _Growth:
    search: Search
    nodes: list[NodeStatistics] = field(default_factory=list)
    rules: list[SplitRule] = field(default_factory=list)
    subtrees: dict[int, Tree] = field(default_factory=dict)
    waiting: list[tuple[float, int, OpenNode, Split]] = field(default_factory=list)  # a heap

    def run(self, root: OpenNode) -> Job[Tree]:
        """Splits are made a level at a time or, if the leaves are limited, the best first."""
        max_leaves = self.search.settings.max_leaf_nodes
        yield from self._add([root])
        while self.waiting:
            frontier: list[OpenNode] = []
            for _ in range(1 if max_leaves else len(self.waiting)):
                _, number, node, split = heapq.heappop(self.waiting)
                n_leaves = len(self.nodes) - len(self.rules) + len(split.shares) - 1
                if max_leaves and n_leaves > max_leaves:
                    return assemble(self.nodes, self.rules)
                self.rules.append(self.search.rule(split, number, len(self.nodes) + len(frontier)))
                frontier += _children(node, self.nodes[number], split)
            yield from self._add(frontier)
        return graft(assemble(self.nodes, self.rules), self.subtrees)

    def _add(self, frontier: list[OpenNode]) -> Job[None]:
        jobs = [self._examine(node, len(self.nodes) + place) for place, node in enumerate(frontier)]
        if isinstance(frontier[0].rows, SpreadRows):
            self.nodes += yield from together(jobs)
            return
        for job in jobs:
            stop_if_cancelled()
            self.nodes.append((yield from job))

    def _examine(self, node: OpenNode, number: int) -> Job[NodeStatistics]:
        search = self.search
        is_small = node.n_rows <= max(SMALL_NODE, search.n_rows / MOST_GATHERS)
        if is_small and isinstance(node.rows, SpreadRows) and not search.settings.max_leaf_nodes:
            self.subtrees[number] = tree = yield from _gathered(search, node)
            return NodeStatistics(tree.weight[0], tree.rows[0], tree.impurity[0], tree.value[0])
        measured = yield from search.measure(node)
        if (split := (yield from search.split(node, measured))) is not None:
            # Whole levels keep their order, so that the nodes have their final numbers already.
            rank = -split.gain if search.settings.max_leaf_nodes else 0.0
            heapq.heappush(self.waiting, (rank, number, node, split))
        return measured.figures
