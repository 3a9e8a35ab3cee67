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
from dclassify.trees.kernels.nodes import add_children, may_split, node_rows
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
    while stack.height[0] and work < ENTRIES_PER_CALL and _has_space(plan, tree, stack):
        top = stack.height[0] - 1
        task = stack.tasks[top]
        node, entries = task["node"], _entries(stack, task)
        if node_rows(plan, tree.sums[node]) == 0:  # a root that no pass has counted
            add_totals(plan, binned, entries, tree.sums[node], tree.extremes[node])
        if not may_split(plan, tree, node):
            stack.height[0] = top
            continue
        work += len(entries)
        if not task["has_histogram"] and _keeps_histogram(plan, stack, top, len(entries)):
            _fill(plan, binned, tree.sums[node], stack, top, scratch)
        histogram, uncounted = scratch.spare, entries
        if task["has_histogram"]:
            histogram, uncounted = stack.histograms[stack.slots[top]], entries[:0]
        varies = stack.varies[top]
        if not find_split(plan, tree, node, binned, uncounted, histogram, varies, scratch, split):
            stack.height[0] = top
            continue
        stack.bounds[0] = task["start"]
        if not partition(
            binned.codes, entries, split, stack.buffers[1 - task["side"]], stack.bounds
        ):
            return OUT_OF_ENTRIES
        _push_children(plan, binned, tree, stack, split, scratch)
    return PAUSED


@inlined
def _has_space(plan: Plan, tree: GrowingTree, stack: Stack) -> bool:
    return (
        tree.used[0] + plan.max_branches <= len(tree.nodes)
        and tree.used[1] + 256 <= len(tree.groups)
        and stack.height[0] + plan.max_branches <= len(stack.tasks)
    )


@view
def _entries(stack: Stack, task: Record) -> np.ndarray:
    return stack.buffers[task["side"]][task["start"] : task["end"]]


@inlined
def _keeps_histogram(plan: Plan, stack: Stack, place: int, n_entries: int) -> bool:
    """Whether counting the node's rows costs more than sweeping whole histograms."""
    return place < len(stack.slots) and n_entries * plan.max_features > 2 * plan.n_cells


@inlined
def _push_children(
    plan: Plan, binned: BinnedRows, tree: GrowingTree, stack: Stack, split: Record, scratch: Scratch
) -> None:
    """Replace the top task by its children."""
    top, n_branches = stack.height[0] - 1, split["n_branches"]
    parent, side = stack.tasks[top]["node"], 1 - stack.tasks[top]["side"]
    had_histogram = stack.tasks[top]["has_histogram"]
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
            add_totals(plan, binned, entries, tree.sums[child], tree.extremes[child])
    if not plan.n_targets:
        _total_by_subtraction(tree.sums, parent, first, n_branches, first + largest)
    if (
        had_histogram
        and _keeps_histogram(plan, stack, top + n_branches - 1, most)
        and may_split(plan, tree, first + largest)
    ):
        _subtract_histograms(plan, binned, tree.sums[parent], stack, top, top + largest, scratch)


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
    scratch: Scratch,
) -> None:
    """Hand the parent's histogram to the task `largest`, less those of the other children."""
    slots = stack.slots
    slots[first], slots[largest] = slots[largest], slots[first]
    stack.tasks[largest]["has_histogram"] = True
    for place in range(first, stack.height[0]):
        if place == largest:
            continue
        _fill(plan, binned, parent_sums, stack, place, scratch)
        for channel in range(plan.n_channels):
            if channel >= plan.n_labels or parent_sums[channel]:
                remainder = stack.histograms[slots[largest], channel]
                taken = stack.histograms[slots[place], channel]
                for cell in range(len(remainder)):
                    remainder[cell] -= taken[cell]


@subroutine
def _fill(
    plan: Plan, binned: BinnedRows, sums: np.ndarray, stack: Stack, place: int, scratch: Scratch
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
        scratch.drawn[n_columns] = plan.columns[index]
        n_columns += stack.varies[place, index]
    columns = scratch.drawn[:n_columns]
    add_histogram(plan, binned, _entries(stack, task), columns, histogram, np.bool_(True))
    task["has_histogram"] = True
