"""Grow one level of a tree whose rows are spread over blocks.

In a block, the entries of open node i lie between `bounds[i]` and `bounds[i + 1]`.
"""

import numpy as np

from dclassify.jit import nonallocating_kernel
from dclassify.trees.kernels.histograms import add_histogram, add_totals
from dclassify.trees.kernels.layout import BinnedRows, GrowingTree, Plan, Scratch
from dclassify.trees.kernels.nodes import add_children, may_split
from dclassify.trees.kernels.partition import partition
from dclassify.trees.kernels.search import find_split

# What becomes of an open node's entries, if not the number of its split.
CLOSE, CARRY = -1, -2

# What is counted for an open node, if not its totals and the histogram of that number.
TOTALS, NOTHING = -1, -2


@nonallocating_kernel
def descend(
    codes: np.ndarray,
    entries: np.ndarray,
    bounds: np.ndarray,
    actions: np.ndarray,
    splits: np.ndarray,
    out: np.ndarray,
    out_bounds: np.ndarray,
) -> bool:
    """Write the entries of the next level's open nodes. Returns False if `out` is too short."""
    out_bounds[0], opened = 0, 0
    for node, action in enumerate(actions):
        own = entries[bounds[node] : bounds[node + 1]]
        if action == CARRY:
            start = out_bounds[opened]
            if start + len(own) > len(out):
                return False
            for i in range(len(own)):
                out[np.uintp(start + i)] = own[i]
            out_bounds[opened + 1] = start + len(own)
            opened += 1
        elif action != CLOSE:
            if not partition(codes, own, splits[action], out, out_bounds[opened:]):
                return False
            opened += splits[action]["n_branches"]
    return True


@nonallocating_kernel
def count_level(
    plan: Plan,
    binned: BinnedRows,
    entries: np.ndarray,
    bounds: np.ndarray,
    wanted: np.ndarray,
    sums: np.ndarray,
    extremes: np.ndarray,
    histograms: np.ndarray,
) -> None:
    for node, slot in enumerate(wanted):
        own = entries[bounds[node] : bounds[node + 1]]
        if slot != NOTHING:
            add_totals(plan, binned, own, sums[node], extremes[node])
        if slot >= 0:
            add_histogram(plan, binned, own, plan.columns, histograms[slot], np.bool_(True))


@nonallocating_kernel
def split_node(
    plan: Plan,
    tree: GrowingTree,
    node: int,
    no_rows: BinnedRows,
    no_entries: np.ndarray,
    histogram: np.ndarray,
    varies: np.ndarray,
    scratch: Scratch,
    split: np.ndarray,
) -> bool:
    """Split a node by its whole histogram, if it can be split, and write how to `split[0]`."""
    found = may_split(plan, tree, node) and find_split(
        plan, tree, node, no_rows, no_entries, histogram, varies, scratch, split[0]
    )
    if found:
        add_children(tree, node, split[0])
    return found
