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
from dclassify.trees.kernels.layout import (
    ENTRY,
    SPLIT,
    Plan,
    Sample,
    Sapling,
    Scratch,
    lengthened,
)
from dclassify.trees.kernels.tally import copy_rows

POOL_BYTES = 2**25
POOL_SIZE = 32


class Piece(NamedTuple):
    """One node's entries in one block, and the rows that they point to."""

    sample: Sample
    entries: np.ndarray

    def compacted(self) -> "Piece":
        """Without the block's other rows, to be sent away."""
        entries = np.empty_like(self.entries)
        return Piece(_join([self], entries), entries)


def grow_subtrees(
    plan: Plan, roots: Sequence[Sapling], pieces: Sequence[Sequence[Piece]]
) -> list[Sapling]:
    """Grow each root on its piece of every block."""

    def grow_one(index: int) -> Sapling:
        return _grow(plan, roots[index], [of_block[index] for of_block in pieces])

    return parallel_map(grow_one, range(len(roots)))


def _grow(plan: Plan, root: Sapling, pieces: list[Piece]) -> Sapling:
    plan = plan.writable()
    n_entries = sum(len(piece.entries) for piece in pieces)
    stack = _stack(plan, n_entries)
    sample = _join(pieces, stack.buffers[0])
    levels_left = min(plan.max_depth - int(root.nodes["depth"][0]), 32)
    likely_nodes = min(n_entries // 4, 2**levels_left)
    sapling = Sapling._make(array.copy() for array in root).with_room(likely_nodes, likely_nodes)
    scratch = Scratch.empty(plan)
    while stack.height[0]:
        stop_if_cancelled()
        sapling = sapling.with_room(plan.max_branches, 256)
        height = stack.height[0] + plan.max_branches
        stack = stack._replace(
            tasks=lengthened(stack.tasks, height), varies=lengthened(stack.varies, height)
        )
        if depth_first.grow(plan, sample, sapling, stack, scratch) == OUT_OF_ENTRIES:
            stack = stack._replace(buffers=_widened(stack.buffers))
    return sapling.trimmed()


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


def _join(pieces: list[Piece], entries: np.ndarray) -> Sample:
    """Copy the pieces' rows next to each other, and write entries that point to the copies."""
    n_rows = sum(len(piece.entries) for piece in pieces)
    joint = Sample._make(np.empty((n_rows, a.shape[1]), a.dtype) for a in pieces[0].sample)
    start = 0
    for piece in pieces:
        codes, targets, own = (
            np.require(a, None, ["C", "W"]) for a in (*piece.sample, piece.entries)
        )
        copy_rows(codes, targets, own, joint.codes, joint.targets, entries, start)
        start += len(own)
    return joint
