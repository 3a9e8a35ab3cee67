"""Grow a tree under any distance: by passes while nodes are large, and then in one place.

Histograms and dispersions cross the network, and then the rows of small nodes. The sums are
floating-point, so the size at which a node is gathered follows from the table's size alone.
"""

import heapq
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from dclassify.data.bins import find_bins
from dclassify.data.randomness import derive_seed
from dclassify.data.table import Rows
from dclassify.data.types import Floats
from dclassify.engine import Job, Workspace, stop_if_cancelled, together, workspace
from dclassify.trees.assembly import Figures, Fork, assemble, graft
from dclassify.trees.dispersion.members import InBlocks, InPlace, Piece, Split
from dclassify.trees.dispersion.search import Search, Seedling
from dclassify.trees.distances import Distance
from dclassify.trees.grower import Within
from dclassify.trees.settings import Settings
from dclassify.trees.tree import Tree

SMALL_NODE = 2**15  # rows
MOST_GATHERS = 256  # about; a larger table gathers larger nodes


def grow(
    rows: Rows, settings: Settings, seed: int, distance: Distance, within: Within | None = None
) -> Job[Tree]:
    with workspace() as space:
        search, root = yield from _prepare(space, rows, settings, seed, distance, within)
        if root.n_rows <= SMALL_NODE:
            return (yield from _gathered(search, root))
        return (yield from _Growth(search).run(root))


def best_splits(
    rows: Rows, settings: Settings, distance: Distance, within: Within | None = None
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
        split.column: (split.gain / measured.figures.weight, stump)
        for split, stump in zip(found, stumps, strict=True)
    }


def _prepare(
    space: Workspace,
    rows: Rows,
    settings: Settings,
    seed: int,
    distance: Distance,
    within: Within | None,
) -> Job[tuple[Search, Seedling]]:
    bins = yield from find_bins(rows, settings.max_bins, fine_tails=False)
    members = InBlocks.root(space, rows, bins, within)
    totals = yield from members.total(_totals)
    n_rows, weight = int(totals[0]), totals[1]
    if not n_rows:
        raise ValueError("No row has any weight, so there is nothing to grow a tree on.")
    search = Search(settings, distance, bins, rows.schema.is_category, n_rows, weight)
    return search, Seedling(members, totals[2:] / weight, n_rows, 0, seed)


def _totals(piece: Piece) -> Floats:
    weights = piece.weights * piece.fractions
    return np.array([len(weights), weights.sum(), *(weights[:, None] * piece.targets).sum(axis=0)])


def _children(parent: Seedling, figures: Figures, split: Split) -> list[Seedling]:
    return [
        Seedling(
            parent.members.branch(split, branch),
            figures.value,
            split.rows[branch],
            parent.depth + 1,
            derive_seed(parent.seed, branch),
        )
        for branch in range(len(split.shares))
    ]


def _stump(search: Search, root: Seedling, figures: Figures, split: Split) -> Job[Tree]:
    children = yield from together(map(search.measure, _children(root, figures, split)))
    return assemble([figures, *(each.figures for each in children)], [search.fork(split, 0, 1)])


def _gathered(search: Search, node: Seedling) -> Job[Tree]:
    assert isinstance(node.members, InBlocks)
    return node.members.gather(partial(_grow_in_place, search, *node[1:]), node.n_rows)


def _grow_in_place(
    search: Search, origin: Floats, n_rows: float, depth: int, seed: int, members: InPlace
) -> Tree:
    job = _Growth(search).run(Seedling(members, origin, n_rows, depth, seed))
    try:
        next(job)
    except StopIteration as end:
        return end.value
    raise AssertionError("Rows that are in one place need nothing of the engine.")


@dataclass
class _Growth:
    search: Search
    nodes: list[Figures] = field(default_factory=list)
    forks: list[Fork] = field(default_factory=list)
    subtrees: dict[int, Tree] = field(default_factory=dict)
    waiting: list[tuple[float, int, Seedling, Split]] = field(default_factory=list)  # a heap

    def run(self, root: Seedling) -> Job[Tree]:
        """Splits are made a level at a time or, if the leaves are limited, the best first."""
        max_leaves = self.search.settings.max_leaf_nodes
        yield from self._add([root])
        while self.waiting:
            frontier: list[Seedling] = []
            for _ in range(1 if max_leaves else len(self.waiting)):
                _, number, node, split = heapq.heappop(self.waiting)
                n_leaves = len(self.nodes) - len(self.forks) + len(split.shares) - 1
                if max_leaves and n_leaves > max_leaves:
                    return assemble(self.nodes, self.forks)
                self.forks.append(self.search.fork(split, number, len(self.nodes) + len(frontier)))
                frontier += _children(node, self.nodes[number], split)
            yield from self._add(frontier)
        return graft(assemble(self.nodes, self.forks), self.subtrees)

    def _add(self, frontier: list[Seedling]) -> Job[None]:
        jobs = [self._examine(node, len(self.nodes) + place) for place, node in enumerate(frontier)]
        if isinstance(frontier[0].members, InBlocks):
            self.nodes += yield from together(jobs)
            return
        for job in jobs:
            stop_if_cancelled()
            self.nodes.append((yield from job))

    def _examine(self, node: Seedling, number: int) -> Job[Figures]:
        search = self.search
        is_small = node.n_rows <= max(SMALL_NODE, search.n_rows / MOST_GATHERS)
        if is_small and isinstance(node.members, InBlocks) and not search.settings.max_leaf_nodes:
            self.subtrees[number] = tree = yield from _gathered(search, node)
            return Figures(tree.weight[0], tree.rows[0], tree.impurity[0], tree.value[0])
        measured = yield from search.measure(node)
        if (split := (yield from search.split(node, measured))) is not None:
            # Whole levels keep their order, so that the nodes have their final numbers already.
            rank = -split.gain if search.settings.max_leaf_nodes else 0.0
            heapq.heappush(self.waiting, (rank, number, node, split))
        return measured.figures
