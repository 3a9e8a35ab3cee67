"""Finish nodes whose rows fit in one place.

Each block sends the bins, targets and entries of those nodes' rows, and only the subtrees come
back. Memory is that of the gathered rows, and a bounded pool of histograms.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dclassify.engine import parallel_map, stop_if_cancelled
from dclassify.trees.kernels import depth_first
from dclassify.trees.kernels.depth_first import OUT_OF_ENTRIES, TASK, Stack
from dclassify.trees.kernels.histograms import copy_rows
from dclassify.trees.kernels.layout import (
    ENTRY,
    SPLIT,
    BinnedRows,
    GrowingTree,
    Plan,
    Scratch,
    lengthened,
)

POOL_BYTES = 2**25
POOL_SIZE = 32


class NodePart(NamedTuple):
    """One node's entries in one block, and the rows that they point to."""

    binned: BinnedRows
    entries: np.ndarray

    def compacted(self) -> "NodePart":
        """Without the block's other rows, to be sent away."""
        entries = np.empty_like(self.entries)
        return NodePart(_join([self], entries), entries)


def grow_subtrees(
    plan: Plan, roots: Sequence[GrowingTree], parts: Sequence[Sequence[Sequence[NodePart]]]
) -> list[GrowingTree]:
    """Grow each root on its part of every share of every block."""

    def grow_one(index: int) -> GrowingTree:
        return _grow(plan, roots[index], [share[index] for block in parts for share in block])

    return parallel_map(grow_one, range(len(roots)))


def _grow(plan: Plan, root: GrowingTree, parts: list[NodePart]) -> GrowingTree:
    plan = plan.writable()
    n_entries = sum(len(part.entries) for part in parts)
    stack = _stack(plan, n_entries)
    binned = _join(parts, stack.buffers[0])
    levels_left = min(plan.max_depth - int(root.nodes["depth"][0]), 32)
    likely_nodes = min(n_entries // 4, 2**levels_left)
    tree = GrowingTree._make(array.copy() for array in root).reserve(likely_nodes, likely_nodes)
    scratch = Scratch.empty(plan)
    while stack.height[0]:
        stop_if_cancelled()
        tree = tree.reserve(plan.max_branches, 256)
        height = stack.height[0] + plan.max_branches
        stack = stack._replace(
            tasks=lengthened(stack.tasks, height), varies=lengthened(stack.varies, height)
        )
        if depth_first.grow(plan, binned, tree, stack, scratch) == OUT_OF_ENTRIES:
            stack = stack._replace(buffers=_widened(stack.buffers))
    return tree.trimmed()


def _stack(plan: Plan, n_entries: int) -> Stack:
    """A stack with the root on it."""
    tasks = np.zeros(64, TASK)
    tasks["end"][0] = n_entries
    n_slots = min(POOL_SIZE, POOL_BYTES // (8 * plan.n_channels * plan.n_cells + 1))
    if 2 * plan.max_features <= len(plan.columns):
        n_slots = 0  # counting the drawn columns of both children is then the smaller job
    for_fragments = n_entries // 2 if plan.whole > 1 else 0
    return Stack(
        tasks=tasks,
        height=np.ones(1, np.int64),
        varies=np.ones((len(tasks), len(plan.columns)), np.bool_),
        buffers=np.empty((2, n_entries + for_fragments), ENTRY),
        histograms=np.empty((n_slots, plan.n_channels, plan.n_cells), np.int64),
        slots=np.arange(n_slots),
        split=np.zeros(1, SPLIT),
        bounds=np.empty(257, np.int64),
    )


def _widened(buffers: np.ndarray) -> np.ndarray:
    wider = np.empty((2, 2 * buffers.shape[1]), ENTRY)
    wider[:, : buffers.shape[1]] = buffers
    return wider


def _join(parts: list[NodePart], entries: np.ndarray) -> BinnedRows:
    """Copy the parts' rows next to each other, and write entries that point to the copies."""
    n_rows = sum(len(part.entries) for part in parts)
    joint = BinnedRows._make(np.empty((n_rows, a.shape[1]), a.dtype) for a in parts[0].binned)
    start = 0
    for part in parts:
        codes, targets, own = (
            np.require(a, None, ["C", "W"]) for a in (*part.binned, part.entries)
        )
        copy_rows(codes, targets, own, joint.codes, joint.targets, entries, start)
        start += len(own)
    return joint
