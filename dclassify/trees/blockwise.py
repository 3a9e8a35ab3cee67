"""What a pass over the blocks does for a growing tree.

A workspace lists the tree's levels so far. A block keeps its entries, sorted by open node, with the
number of levels that they have gone down. They are replaced and never changed, so a pass can be
repeated, and a block that has lost them goes down again from the root.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dclassify.data.block import Block
from dclassify.data.types import Floats, Integers
from dclassify.engine import Workspace
from dclassify.trees.context import Context
from dclassify.trees.kernels.layout import ENTRY, Plan
from dclassify.trees.kernels.level import count_level, descend
from dclassify.trees.subtrees import NodePart


class Level(NamedTuple):
    """What becomes of each open node: the number of its split, `CARRY` or `CLOSE`."""

    actions: Integers
    splits: np.ndarray
    n_open: int  # afterwards


@dataclass
class Counts:
    """The totals of each open node, and the histograms that were asked for."""

    sums: Integers
    extremes: Floats
    histograms: Integers

    @classmethod
    def zero(cls, plan: Plan, n_open: int, n_histograms: int) -> "Counts":
        return cls(
            np.zeros((n_open, plan.n_sums), np.int64),
            np.full((n_open, 2 * plan.n_targets), -np.inf),
            np.zeros((n_histograms, plan.n_channels, plan.n_cells), np.int64),
        )

    def merge(self, other: "Counts") -> "Counts":
        return Counts(
            self.sums + other.sums,
            np.maximum(self.extremes, other.extremes),
            self.histograms + other.histograms,
        )


class _Position(NamedTuple):
    n_levels: int
    entries: np.ndarray
    bounds: Integers


def add_block(
    space: Workspace, n_levels: int, wanted: Integers, counts: Counts, block: Block
) -> None:
    """Count a block's rows in the nodes that are open after `n_levels`."""
    context: Context = space[0]
    binned = context.binned_rows(block)
    _, entries, bounds = _position(space, n_levels, block, binned.codes)
    arrays = (counts.sums, counts.extremes, counts.histograms)
    count_level(context.plan.writable(), binned, entries, bounds, wanted.copy(), *arrays)


def take_nodes(
    space: Workspace, n_levels: int, places: list[int], to_send: bool, block: Block
) -> list[NodePart]:
    """A block's rows in some of the open nodes."""
    binned = space[0].binned_rows(block)
    _, entries, bounds = _position(space, n_levels, block, binned.codes)
    parts = [NodePart(binned, entries[bounds[place] : bounds[place + 1]]) for place in places]
    return [part.compacted() for part in parts] if to_send else parts


def _position(space: Workspace, n_levels: int, block: Block, codes: np.ndarray) -> _Position:
    position = kept = block.recall("position", space)
    if position is None or position.n_levels > n_levels:
        entries = space[0].entries(block)
        position = _Position(0, entries, np.array([0, len(entries)]))
    while position.n_levels < n_levels:
        position = _descend(position, space[1 + position.n_levels], codes)
    if position is not kept:
        block.keep("position", position, space)
    return position


def _descend(position: _Position, level: Level, codes: np.ndarray) -> _Position:
    actions = np.require(level.actions, None, ["C", "W"])
    splits = np.require(level.splits, None, ["C", "W"])
    bounds = np.empty(level.n_open + 1, np.int64)
    size = len(position.entries)
    size += size // 4 if splits["has_missing"].any() else 0
    while True:
        entries = np.empty(size, ENTRY)
        if descend(codes, position.entries, position.bounds, actions, splits, entries, bounds):
            return _Position(position.n_levels + 1, entries[: bounds[-1]], bounds)
        size *= 2
