"""What a pass over the blocks does for a growing tree.

A workspace lists the tree's levels so far. A block keeps its entries, sorted by open node, with the
number of levels that they have gone down. They are replaced and never changed, so a pass can be
repeated, and a block that has lost them goes down again from the root. If threads are idle when
it starts, the entries are cut into a share for each.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from dclassify.data.block import Block
from dclassify.data.types import Floats, Integers
from dclassify.engine import Workspace, parallel_map, thread_shares
from dclassify.trees.context import Context
from dclassify.trees.kernels.layout import ENTRY, Plan
from dclassify.trees.kernels.level import count_level, descend
from dclassify.trees.subtrees import NodePart

T = TypeVar("T")
ROWS_PER_THREAD = 2**14


class Level(NamedTuple):
    """What becomes of each open node: the number of its split, `CARRY` or `CLOSE`."""

    actions: Integers
    splits: np.ndarray
    n_open: int  # afterwards
    divides_rows: bool


@dataclass
class Counts:
    """The totals of each open node, and the histograms that were asked for."""

    sums: Integers
    extremes: Floats
    histograms: Integers

    @staticmethod  # cloudpickle would send a class method's whole code with every pass
    def zero(plan: Plan, n_open: int, n_histograms: int) -> "Counts":
        return Counts(
            np.zeros((n_open, plan.n_sums), np.int64),
            np.full((n_open, 2 * plan.n_targets), -np.inf),
            np.zeros((n_histograms, plan.n_channels, plan.n_cells), np.int64),
        )

    def add(self, other: "Counts") -> None:
        self.sums += other.sums
        np.maximum(self.extremes, other.extremes, out=self.extremes)
        self.histograms += other.histograms

    def merge(self, other: "Counts") -> "Counts":
        extremes = np.maximum(self.extremes, other.extremes)
        return Counts(self.sums + other.sums, extremes, self.histograms + other.histograms)


class _Position(NamedTuple):
    """Where one thread's share of a block's rows has got to."""

    n_levels: int
    entries: np.ndarray
    bounds: Integers


def add_block(
    space: Workspace, n_levels: int, wanted: Integers, zooms: Floats, counts: Counts, block: Block
) -> None:
    """Count a block's rows in the nodes that are open after `n_levels`."""
    context: Context = space[0]
    plan, binned = context.plan.writable(), context.binned_rows(block, space)
    wanted, zooms = wanted.copy(), zooms.copy()

    def count(share: int, position: _Position) -> Counts:
        own = Counts.zero(plan, len(wanted), len(counts.histograms)) if share else counts
        count_level(
            plan, binned, *position[1:], wanted, zooms, own.sums, own.extremes, own.histograms
        )
        return own

    for other in _at_level(space, n_levels, block, binned.codes, count)[1:]:
        counts.add(other)


def take_nodes(
    space: Workspace, n_levels: int, places: list[int], to_send: bool, block: Block
) -> list[list[NodePart]]:
    """The rows of some of the open nodes, in each share of a block."""
    binned = space[0].binned_rows(block, space)

    def take(_: int, position: _Position) -> list[NodePart]:
        _, entries, bounds = position
        parts = [NodePart(binned, entries[bounds[place] : bounds[place + 1]]) for place in places]
        return [part.compacted() for part in parts] if to_send else parts

    return _at_level(space, n_levels, block, binned.codes, take)


def _at_level(
    space: Workspace,
    n_levels: int,
    block: Block,
    codes: np.ndarray,
    visit: Callable[[int, _Position], T],
) -> list[T]:
    """Bring each share of the block's entries down to a level and visit it, on idle threads."""
    kept = block.recall("positions", space)
    if kept is None or kept[0].n_levels > n_levels:
        entries = space[0].entries(block)
        shares = thread_shares(len(entries), ROWS_PER_THREAD)
        kept = [_Position(0, entries[own], np.array([0, len(entries[own])])) for own in shares]
    positions = list(kept)

    def advance(share: int) -> T:
        while (position := positions[share]).n_levels < n_levels:
            positions[share] = _descend(position, space[1 + position.n_levels], codes)
        return visit(share, position)

    results = parallel_map(advance, range(len(positions)))
    block.keep("positions", positions, space)
    return results


def _descend(position: _Position, level: Level, codes: np.ndarray) -> _Position:
    actions = np.require(level.actions, None, ["C", "W"])
    splits = np.require(level.splits, None, ["C", "W"])
    bounds = np.empty(level.n_open + 1, np.int64)
    size = len(position.entries)
    size += size // 4 if level.divides_rows else 0
    while True:
        entries = np.empty(size, ENTRY)
        if descend(codes, position.entries, position.bounds, actions, splits, entries, bounds):
            return _Position(position.n_levels + 1, entries[: bounds[-1]], bounds)
        size *= 2
