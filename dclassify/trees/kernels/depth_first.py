"""Grow a subtree whose rows are all in one place, depth first, so that they stay in cache.

Open nodes wait on a stack, and their entries lie in the same order in one of two buffers. A split
moves the top node's entries to the other buffer, where fragments of rows can spill past the end.
While nodes are large and most columns are searched, each keeps a whole histogram, and the largest
child's is the parent's less the others'. Smaller nodes count only the columns that they draw.
"""

from typing import NamedTuple

import numpy as np

from dclassify.jit import inlined, nonallocating_kernel, subroutine, view
from dclassify.jit.intrinsics import copy_into
from dclassify.trees.kernels.histograms import add_histogram, add_totals
from dclassify.trees.kernels.layout import BinnedRows, GrowingTree, Plan, Record, Scratch
from dclassify.trees.kernels.nodes import add_children, may_split, node_rows, update_zoom
from dclassify.trees.kernels.partition import partition
from dclassify.trees.kernels.search import find_split

TASK = np.dtype(
    [("node", "i8"), ("start", "i8"), ("end", "i8"), ("side", "i8"), ("has_histogram", "?")],
    align=True,
)

PAUSED, OUT_OF_ENTRIES = range(2)
ENTRIES_PER_CALL = 20_000_000  # then Python gets a chance to cancel


class Stack(NamedTuple):
    tasks: np.ndarray  # TASK
    height: np.ndarray  # one number
    varies: np.ndarray  # tasks x columns
    buffers: np.ndarray  # 2 x ENTRY
    histograms: np.ndarray  # for the lowest tasks, as many as memory allows
    slots: np.ndarray  # which histogram each of those tasks owns
    split: np.ndarray  # one SPLIT
    bounds: np.ndarray  # of that split's children


@nonallocating_kernel
def grow(plan: Plan, binned: BinnedRows, tree: GrowingTree, stack: Stack, scratch: Scratch) -> int:
    """Split nodes until the stack is empty or something needs more room. Can be called again."""
    split, work = stack.split[0], 0
    while (
        stack.height[0]
        and work < ENTRIES_PER_CALL
        and tree.used[0] + plan.max_branches <= len(tree.nodes)
        and tree.used[1] + 256 <= len(tree.groups)
        and stack.height[0] + plan.max_branches <= len(stack.tasks)
    ):
        top = stack.height[0] - 1
        task = stack.tasks[top]
        node, entries = task["node"], _entries(stack, task)
        sums, extremes, record = tree.sums[node], tree.extremes[node], tree.nodes[node]
        if node_rows(plan, sums) == 0:  # a root that no pass has counted
            add_totals(plan, binned.targets, scratch.zoom, entries, sums, extremes)
        if not may_split(plan, sums, extremes, record["depth"]):
            stack.height[0] = top
            continue
        work += len(entries)
        update_zoom(extremes, scratch.zoom)
        if not task["has_histogram"] and _keeps_histogram(plan, stack.slots, top, len(entries)):
            _fill(plan, binned, sums, stack, top, scratch.zoom, scratch.drawn)
        histogram, uncounted = scratch.spare, entries
        if task["has_histogram"]:
            histogram, uncounted = stack.histograms[stack.slots[top]], entries[:0]
        rows, varies = (binned, uncounted, histogram), stack.varies[top]
        if not find_split(plan, sums, extremes, record["seed"], *rows, varies, scratch, split):
            stack.height[0] = top
            continue
        stack.bounds[0] = task["start"]
        if not partition(
            binned.codes, entries, split, stack.buffers[1 - task["side"]], stack.bounds
        ):
            return OUT_OF_ENTRIES
        _push_children(plan, binned, tree, stack, split, scratch.zoom, scratch.drawn)
    return PAUSED


@view
def _entries(stack: Stack, task: Record) -> np.ndarray:
    return stack.buffers[task["side"]][task["start"] : task["end"]]


@inlined
def _keeps_histogram(plan: Plan, slots: np.ndarray, place: int, n_entries: int) -> bool:
    """Whether counting the node's rows costs more than sweeping whole histograms."""
    return place < len(slots) and n_entries * plan.max_features > 2 * plan.n_cells


@inlined
def _push_children(
    plan: Plan,
    binned: BinnedRows,
    tree: GrowingTree,
    stack: Stack,
    split: Record,
    zoom: np.ndarray,
    columns: np.ndarray,
) -> None:
    """Replace the top task by its children."""
    top, n_branches = stack.height[0] - 1, split["n_branches"]
    parent, side = stack.tasks[top]["node"], 1 - stack.tasks[top]["side"]
    can_subtract = stack.tasks[top]["has_histogram"]
    first, largest, most = add_children(tree, parent, split), 0, 0
    for branch in range(n_branches):
        task = stack.tasks[top + branch]
        task["node"], task["side"], task["has_histogram"] = first + branch, side, False
        task["start"], task["end"] = stack.bounds[branch], stack.bounds[branch + 1]
        if task["end"] - task["start"] > most:
            largest, most = branch, task["end"] - task["start"]
    for branch in range(1, n_branches):
        copy_into(stack.varies[top + branch], stack.varies[top])
    stack.height[0] = top + n_branches
    for branch in range(n_branches):
        if branch != largest or plan.n_targets:  # extremes cannot be had by subtraction
            entries, child = _entries(stack, stack.tasks[top + branch]), first + branch
            sums, extremes = tree.sums[child], tree.extremes[child]
            add_totals(plan, binned.targets, zoom, entries, sums, extremes)
            if update_zoom(extremes, zoom):
                can_subtract = False
                for channel in range(len(sums)):
                    sums[channel] = 0
                add_totals(plan, binned.targets, zoom, entries, sums, extremes)
    child = first + largest
    if not plan.n_targets:
        _total_by_subtraction(tree.sums, parent, first, n_branches, child)
    if (
        can_subtract
        and _keeps_histogram(plan, stack.slots, top + n_branches - 1, most)
        and may_split(plan, tree.sums[child], tree.extremes[child], tree.nodes[child]["depth"])
    ):
        sums = tree.sums[parent]
        _subtract_histograms(plan, binned, sums, stack, top, top + largest, zoom, columns)


@inlined
def _total_by_subtraction(
    sums: np.ndarray, parent: int, first: int, n_children: int, child: int
) -> None:
    remainder = sums[child]
    for channel in range(len(remainder)):
        remainder[channel] = sums[parent, channel]
    for sibling in range(first, first + n_children):
        if sibling != child:
            taken = sums[sibling]
            for channel in range(len(remainder)):
                remainder[channel] -= taken[channel]


@subroutine
def _subtract_histograms(
    plan: Plan,
    binned: BinnedRows,
    parent_sums: np.ndarray,
    stack: Stack,
    first: int,
    largest: int,
    zoom: np.ndarray,
    columns: np.ndarray,
) -> None:
    """Hand the parent's histogram to the task `largest`, less those of the other children."""
    slots = stack.slots
    slots[first], slots[largest] = slots[largest], slots[first]
    stack.tasks[largest]["has_histogram"] = True
    for place in range(first, stack.height[0]):
        if place == largest:
            continue
        _fill(plan, binned, parent_sums, stack, place, zoom, columns)
        for channel in range(plan.n_channels):
            if channel >= plan.n_labels or parent_sums[channel]:
                remainder = stack.histograms[slots[largest], channel]
                taken = stack.histograms[slots[place], channel]
                for cell in range(len(remainder)):
                    remainder[cell] -= taken[cell]


@subroutine
def _fill(
    plan: Plan,
    binned: BinnedRows,
    sums: np.ndarray,
    stack: Stack,
    place: int,
    zoom: np.ndarray,
    columns: np.ndarray,
) -> None:
    """Give a task its histogram. The channels of labels absent from `sums` are left stale."""
    histogram, task = stack.histograms[stack.slots[place]], stack.tasks[place]
    for channel in range(plan.n_channels):
        if channel >= plan.n_labels or sums[channel]:
            cells = histogram[channel]
            for cell in range(len(cells)):
                cells[cell] = 0
    n_columns = 0
    for index in range(len(plan.columns)):
        columns[n_columns] = plan.columns[index]
        n_columns += stack.varies[place, index]
    entries = _entries(stack, task)
    add_histogram(plan, binned, zoom, entries, columns[:n_columns], histogram, np.bool_(True))
    task["has_histogram"] = True
