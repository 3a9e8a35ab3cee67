"""Grow a tree on binned rows: level by level where they are spread out, then depth first.

A level costs one pass, in which blocks add to histograms of the open nodes; of each node's children
the heaviest gets its histogram by subtraction. Only splits and histograms cross the network. Nodes
that are better finished in one place wait until the passes end, and then their rows are gathered.
The statistics are integers and a node's randomness follows from its path, so where the one way of
growing hands over to the other has no effect on the tree.
"""

import heapq
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from dclassify.data.table import Rows
from dclassify.data.types import Floats
from dclassify.engine import (
    Job,
    Workspace,
    accumulate,
    capacity,
    gather,
    parallel_map,
    thread_shares,
    together,
    workspace,
)
from dclassify.trees.blockwise import Counts, Level, add_block, take_nodes
from dclassify.trees.context import Context, prepare
from dclassify.trees.kernels.layout import (
    ENTRY,
    SHARE_BITS,
    SPLIT,
    BinnedRows,
    GrowingTree,
    Scratch,
)
from dclassify.trees.kernels.level import (
    CARRY,
    CLOSE,
    NOTHING,
    TOTALS,
    record_splits,
    search_node,
    update_zooms,
)
from dclassify.trees.schedule import Schedule, group_by_size
from dclassify.trees.settings import RowFractions, Settings
from dclassify.trees.subtrees import grow_subtrees
from dclassify.trees.tree import Tree

BYTES_PER_THREAD = 2**19  # of histograms to search
_NO_ROWS = (BinnedRows(np.empty((0, 0), np.uint8), np.empty((0, 0))), np.empty(0, ENTRY))


def grow(
    rows: Rows,
    settings: Settings,
    seed: int,
    *,
    target_weights: Floats | None = None,
    within: RowFractions | None = None,
) -> Job[Tree]:
    """A tree of `rows`, or of the fraction of each that `within(block)` gives."""
    context = yield from prepare(rows, settings, target_weights, within)
    schedule = Schedule.of(context, settings.max_leaf_nodes, capacity())
    return context.finish((yield from _grow(context, seed, schedule, settings.max_leaf_nodes)))


def best_splits(
    rows: Rows,
    settings: Settings,
    *,
    target_weights: Floats | None = None,
    within: RowFractions | None = None,
) -> Job[dict[int, tuple[float, Tree]]]:
    """For each column that can split the rows: the gain, and the tree of that one split.

    The columns share their two passes.
    """
    context = yield from prepare(rows, replace(settings, max_depth=1), target_weights, within)
    columns = context.plan.columns["source"].tolist()
    stumps = yield from together(_stump(context.on_column(column)) for column in columns)
    return {column: each for column, each in zip(columns, stumps, strict=True) if each is not None}


def _stump(context: Context) -> Job[tuple[float, Tree] | None]:
    tree = yield from _grow(context, 0, Schedule(max_depth=1, most_rows=0), None)
    if not tree.nodes["n_children"][0]:
        return None
    gain = tree.nodes["gain"][0] / tree.sums[0, : context.plan.n_labels].sum()
    return float(max(gain, 0.0) * context.statistic.impurity_unit), context.finish(tree)


def _grow(
    context: Context, seed: int, schedule: Schedule, max_leaves: int | None
) -> Job[GrowingTree]:
    with workspace() as space:
        space.append(context)
        growth = _Growth(context, space, context.root(seed), schedule, max_leaves)
        yield from growth.run()
    return growth.tree


@dataclass
class _Open:
    """A node whose entries the blocks still keep."""

    node: int
    by_passes: bool  # it gets a histogram, and is split here
    zoom: Floats  # at which its targets are counted
    is_counted: bool = False
    histogram: np.ndarray | None = None
    parent: "_Open | None" = None  # if it gets what its siblings leave of the parent's counts


@dataclass
class _Growth:
    context: Context
    space: Workspace
    tree: GrowingTree
    schedule: Schedule
    max_leaves: int | None
    scratches: list[Scratch] = field(default_factory=list)  # one for each thread

    def run(self) -> Job[None]:
        by_passes = self.schedule.wants_pass(self.context.n_rows, depth=0)
        frontier = [_Open(0, by_passes, np.ones(self.context.plan.n_targets))]
        while by_passes and not all(each.is_counted for each in frontier):
            yield from self._count_level(frontier)
            if self._correct_zooms(frontier):
                yield from self._count_level(frontier)
            frontier = self._split_level(frontier)
        if frontier:
            yield from self._gather_and_finish(frontier)
        if self.max_leaves is not None:
            _keep_best_splits(self.tree, self.max_leaves)

    def _count_level(self, frontier: list[_Open]) -> Job[None]:
        wanted = np.full(len(frontier), NOTHING)
        filled = [
            place
            for place, each in enumerate(frontier)
            if each.by_passes and not (each.parent or each.is_counted)
        ]
        wanted[[not each.is_counted for each in frontier]] = TOTALS
        if not self.context.plan.n_targets:  # extremes cannot be had by subtraction
            wanted[[each.parent is not None for each in frontier]] = NOTHING
        wanted[filled] = range(len(filled))
        start = partial(Counts.zero, self.context.plan, len(wanted), len(filled))
        zooms = np.array([each.zoom for each in frontier])
        add = partial(add_block, self.space, len(self.space) - 1, wanted, zooms)
        nbytes = len(filled) * self.context.histogram_nbytes
        counts = yield from accumulate(start, add, Counts.merge, nbytes)
        counted = wanted != NOTHING
        nodes = np.array([each.node for each in frontier])[counted]
        self.tree.sums[nodes] = counts.sums[counted]
        self.tree.extremes[nodes] = counts.extremes[counted]
        histograms = np.require(counts.histograms, None, ["C", "W"])
        for place, histogram in zip(filled, histograms, strict=True):
            frontier[place].histogram = histogram
        for place, each in enumerate(frontier):
            each.is_counted = True
            if each.parent is not None:
                self._subtract(each, each.parent, frontier, place)

    def _correct_zooms(self, frontier: list[_Open]) -> bool:
        """Mark for another count the nodes whose targets are too small for their parents' zoom."""
        if not self.context.plan.n_targets:
            return False
        zooms, changed = np.array([each.zoom for each in frontier]), np.empty(len(frontier), bool)
        update_zooms(self.tree.extremes[[each.node for each in frontier]], zooms, changed)
        for place in np.flatnonzero(changed):
            frontier[place].zoom, frontier[place].is_counted = zooms[place], False
        return bool(changed.any())

    def _subtract(self, child: _Open, parent: _Open, frontier: list[_Open], place: int) -> None:
        record, sums = self.tree.nodes[parent.node], self.tree.sums
        first = place - (child.node - int(record["first_child"]))
        family = frontier[first : first + int(record["n_children"])]
        siblings = [each for each in family if each is not child]
        sums[child.node] = sums[parent.node]
        for each in siblings:
            sums[child.node] -= sums[each.node]
        child.parent = None
        if child.by_passes:
            child.histogram = parent.histogram
            for each in siblings:
                np.subtract(child.histogram, each.histogram, out=child.histogram)  # type: ignore[arg-type]

    def _split_level(self, frontier: list[_Open]) -> list[_Open]:
        """Split the nodes that have histograms, tell the blocks, and return the next frontier."""
        splits = self._split_all(frontier)
        is_split = splits["n_branches"].tolist()
        in_reach = None if self.max_leaves is None else _best_splits(self.tree, self.max_leaves)
        actions, following = np.full(len(frontier), CLOSE), []
        for place, each in enumerate(frontier):
            if is_split[place] and (in_reach is None or each.node in in_reach):
                actions[place] = place
                following += self._children(each, splits[place])
            elif not each.by_passes and self._depth(each) < self.context.plan.max_depth:
                actions[place] = CARRY
                following.append(each)
        self.space.append(Level(actions, splits, len(following), self.context.plan.whole > 1))
        return following

    def _split_all(self, frontier: list[_Open]) -> np.ndarray:
        plan, n_open = self.context.plan.writable(), len(frontier)
        splits, varies = np.zeros(n_open, SPLIT), np.ones((n_open, len(plan.columns)), np.bool_)
        searched = [place for place, each in enumerate(frontier) if each.histogram is not None]
        shares = thread_shares(len(searched), 1 + BYTES_PER_THREAD // self.context.histogram_nbytes)
        self.scratches += [Scratch.empty(plan) for _ in shares[len(self.scratches) :]]

        def search(share: int) -> None:
            for i in searched[shares[share]]:
                node, scratch = frontier[i].node, self.scratches[share]
                rows = *_NO_ROWS, frontier[i].histogram
                search_node(plan, self.tree, node, *rows, varies[i], scratch, splits[i:])  # type: ignore[arg-type]

        parallel_map(search, range(len(shares)))
        self.tree = self.tree.reserve(n_open * plan.max_branches, n_open * 256)
        record_splits(self.tree, np.array([each.node for each in frontier]), splits)
        return splits

    def _children(self, parent: _Open, split: np.ndarray) -> list[_Open]:
        heaviest, first = int(split["heaviest"]), self.tree.nodes["first_child"][parent.node]
        share = int(split["share"][heaviest]) / (1 << SHARE_BITS)
        by_passes = self.schedule.wants_pass(self._rows(parent) * share, self._depth(parent) + 1)
        nodes = range(first, first + split["n_branches"])
        children = [_Open(node, by_passes, parent.zoom) for node in nodes]
        children[heaviest].parent = parent
        return children

    def _gather_and_finish(self, frontier: list[_Open]) -> Job[None]:
        sizes = [self.context.nbytes(self._rows(each)) for each in frontier]
        groups = group_by_size(sizes, capacity())
        jobs = (self._gather(frontier, places, sum(sizes[i] for i in places)) for places in groups)
        for places, subtrees in zip(groups, (yield from together(jobs)), strict=True):
            for place, subtree in zip(places, subtrees, strict=True):
                self.tree = self.tree.with_subtree(frontier[place].node, subtree)

    def _gather(
        self, frontier: list[_Open], places: list[int], nbytes: int
    ) -> Job[list[GrowingTree]]:
        available = capacity()
        to_send = available.remote or available.partitioned
        take = partial(take_nodes, self.space, len(self.space) - 1, places, to_send)
        roots = [self.tree.leaf_copy(frontier[place].node) for place in places]
        return gather(take, partial(grow_subtrees, self.context.plan, roots), nbytes)

    def _rows(self, each: _Open) -> float:
        plan = self.context.plan
        if not each.is_counted:
            return self.context.n_rows
        return self.tree.sums.item(each.node, plan.n_labels + plan.n_targets) / plan.whole

    def _depth(self, each: _Open) -> int:
        return int(self.tree.nodes["depth"][each.node])


def _best_splits(tree: GrowingTree, max_leaves: int) -> set[int]:
    """The nodes that best-first growth splits, among those whose splits are known.

    Learning of more splits never brings in one that was left out, so growth can skip those.
    """
    nodes = tree.nodes
    chosen: set[int] = set()
    waiting: list[tuple[float, int, int]] = []
    n_leaves, arrivals = 1, range(1)
    while True:
        for node in arrivals:
            if nodes["n_children"][node]:  # the seed breaks ties, as it follows from the path
                heapq.heappush(waiting, (-nodes["gain"][node], nodes["seed"][node], node))
        if not waiting:
            return chosen
        node = heapq.heappop(waiting)[2]
        first, n_children = int(nodes["first_child"][node]), int(nodes["n_children"][node])
        n_leaves += n_children - 1
        if n_leaves > max_leaves:
            return chosen
        chosen.add(node)
        arrivals = range(first, first + n_children)


def _keep_best_splits(tree: GrowingTree, max_leaves: int) -> None:
    dropped = np.ones(len(tree.nodes), np.bool_)
    dropped[list(_best_splits(tree, max_leaves))] = False
    tree.nodes["n_children"][dropped] = 0
