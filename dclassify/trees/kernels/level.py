"""Grow one level of a tree whose rows are spread over blocks.

In a block, the entries of open node i lie between `bounds[i]` and `bounds[i + 1]`.
"""

import numpy as np

from dclassify.jit import nonallocating_kernel
from dclassify.trees.kernels.histograms import add_histogram, add_totals
from dclassify.trees.kernels.layout import BinnedRows, GrowingTree, Plan, Scratch
from dclassify.trees.kernels.nodes import add_children, may_split, update_zoom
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
    zooms: np.ndarray,
    sums: np.ndarray,
    extremes: np.ndarray,
    histograms: np.ndarray,
) -> None:
    for node, slot in enumerate(wanted):
        own = entries[bounds[node] : bounds[node + 1]]
        if slot != NOTHING:
            add_totals(plan, binned.targets, zooms[node], own, sums[node], extremes[node])
        if slot >= 0:
            histogram, others_too = histograms[slot], np.bool_(True)
            add_histogram(plan, binned, zooms[node], own, plan.columns, histogram, others_too)


@nonallocating_kernel
def update_zooms(extremes: np.ndarray, zooms: np.ndarray, has_changed: np.ndarray) -> None:
    for node in range(len(zooms)):
        has_changed[node] = update_zoom(extremes[node], zooms[node])


@nonallocating_kernel
def search_node(
    plan: Plan,
    tree: GrowingTree,
    node: int,
    no_rows: BinnedRows,
    no_entries: np.ndarray,
    histogram: np.ndarray,
    varies: np.ndarray,
    scratch: Scratch,
    split: np.ndarray,
) -> None:
    """Write a node's split, if it has one, to `split[0]`. Its histogram is complete."""
    sums, extremes, record = tree.sums[node], tree.extremes[node], tree.nodes[node]
    if may_split(plan, sums, extremes, record["depth"]):
        update_zoom(extremes, scratch.zoom)
        rows = (no_rows, no_entries, histogram)
        find_split(plan, sums, extremes, record["seed"], *rows, varies, scratch, split[0])


@nonallocating_kernel
def record_splits(tree: GrowingTree, nodes: np.ndarray, splits: np.ndarray) -> None:
    for i in range(len(nodes)):
        if splits[i]["n_branches"]:
            add_children(tree, nodes[i], splits[i])
