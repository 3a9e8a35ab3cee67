"""Send rows down one fitted tree. `branch_of` is the only rule for which branch a value takes.

A row stops at a leaf, or at a node where it matches no branch. A tile of rows takes each step
together, so that the processor overlaps their loads. Rows go by their values or, in training, by
their bins, through tables that list the rule's answer for every bin.
"""

from typing import NamedTuple

import numpy as np

from dclassify.jit import inlined, nonallocating_kernel
from dclassify.trees.kernels.layout import NO_BRANCH

TILE = 64

# A two-way numeric split leads to `child + (x > threshold)`, and a leaf back to itself. Any other
# split has NaN for a threshold.
VALUE_STEP = np.dtype([("threshold", "f8"), ("column", "u4"), ("child", "u4")], align=True)

# A bin leads to `child + tables[table + min(code, n_bins)]`. A table ends with the branch of a gap.
BIN_STEP = np.dtype([(name, "u4") for name in ("table", "n_bins", "column", "child")])


class Splits(NamedTuple):
    """The arrays of a `Tree` that have these names."""

    column: np.ndarray
    n_children: np.ndarray
    first_child: np.ndarray
    upper: np.ndarray
    n_levels: np.ndarray
    group_start: np.ndarray
    groups: np.ndarray
    missing_branch: np.ndarray


class Visits(NamedTuple):
    """Row `rows[i]`, or that fraction of it, passes node `nodes[i]`."""

    rows: np.ndarray
    nodes: np.ndarray
    fractions: np.ndarray


@inlined
def branch_of(splits: Splits, node: int, x: float) -> int:
    """The branch that a value of the node's column takes, or `NO_BRANCH`."""
    if x != x:
        return splits.missing_branch[node]
    if splits.n_levels[node]:
        last = splits.n_levels[node] - 1  # levels past the last go where it goes
        return splits.groups[splits.group_start[node] + (np.int64(x) if x < last else last)]
    branch = 0
    while x > splits.upper[splits.first_child[node] + branch]:
        branch += 1
    return branch


@nonallocating_kernel
def lay_out_values(splits: Splits, steps: np.ndarray) -> None:
    for node in range(len(steps)):
        step, child = steps[node], splits.first_child[node]
        step["threshold"], step["column"], step["child"] = np.inf, 0, node
        if splits.n_children[node]:
            step["threshold"] = splits.upper[child] if splits.n_children[node] == 2 else np.nan
            step["column"], step["child"] = splits.column[node], child


@nonallocating_kernel
def lay_out_bins(
    splits: Splits, cuts: np.ndarray, n_bins: np.ndarray, steps: np.ndarray, tables: np.ndarray
) -> bool:
    """Returns False if these bins cannot tell some split's branches apart."""
    tables[0], end = NO_BRANCH, 1  # the table of every leaf
    for node in range(len(steps)):
        step, column, child = steps[node], splits.column[node], splits.first_child[node]
        step["table"], step["n_bins"], step["column"], step["child"] = 0, 0, 0, node
        if splits.n_children[node] == 0:
            continue
        step["table"], step["n_bins"] = end, n_bins[column]
        step["column"], step["child"] = column, child
        n_lacking = 0  # thresholds that are not among the cuts
        for branch in range(np.int64(splits.n_children[node])):
            n_lacking += splits.upper[child + branch] < np.inf
        for code in range(n_bins[column]):  # a bin goes where its upper edge goes
            tables[end + code] = taken = branch_of(splits, node, cuts[column, code])
            if n_lacking:
                n_lacking -= cuts[column, code] == splits.upper[child + taken] < np.inf
        if n_lacking or splits.n_levels[node] > n_bins[column]:
            return False
        tables[end + n_bins[column]] = branch_of(splits, node, np.nan)
        end += n_bins[column] + 1
    return True


@inlined
def _next_node(
    steps: np.ndarray, splits: Splits | None, tables: np.ndarray | None, node: int, row: np.ndarray
) -> np.uint32:
    """Numba compiles only the half whose `splits` or `tables` are given."""
    step, branch = steps[node], NO_BRANCH
    x = row[step["column"]]
    if splits is not None:
        if (x == x) & (step["threshold"] == step["threshold"]):
            return np.uint32(step["child"] + (x > step["threshold"]))
        if step["child"] != node:
            branch = branch_of(splits, np.int64(node), x)  # type: ignore[arg-type]
    if tables is not None:
        branch = tables[step["table"] + (x if x < step["n_bins"] else step["n_bins"])]
    return np.uint32(node if branch == NO_BRANCH else step["child"] + branch)


@nonallocating_kernel
def find_stops(
    steps: np.ndarray,
    splits: Splits | None,
    tables: np.ndarray | None,
    rows: np.ndarray,
    usual_depth: int,
    moving: np.ndarray,
    stops: np.ndarray,
) -> None:
    """Take all rows as deep as most go, and then only those that have not stopped.

    `stops` must be zero. Rows are values if `splits` are given, and bins if `tables` are.
    """
    for start in range(0, len(rows), TILE):
        tile, nodes = rows[start : start + TILE], stops[start : start + TILE]
        for _ in range(usual_depth):
            for i in range(len(tile)):
                nodes[i] = _next_node(steps, splits, tables, nodes[i], tile[i])
        n_moving = 0
        for i in range(len(tile)):
            moving[np.uintp(n_moving)] = i
            n_moving += steps[nodes[i]]["child"] != nodes[i]
        while n_moving:
            kept = 0
            for place in range(n_moving):
                moving[np.uintp(kept)] = row = moving[place]
                node = nodes[row]
                nodes[row] = reached = _next_node(steps, splits, tables, node, tile[row])
                kept += (steps[reached]["child"] != reached) & (reached != node)
            n_moving = kept


@nonallocating_kernel
def list_visits(
    splits: Splits,
    weight: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    smallest_divisible: float,
    only_leaves: bool,
    out: Visits,
) -> tuple[int, int]:
    """List the nodes that rows pass from `starts` down, and return how many rows and visits.

    A row that matches no branch is divided among the children in proportion to their weights. The
    end of `out` serves as the stack of its fragments.
    """
    listed, end = 0, len(out.nodes)
    for done in range(len(rows)):
        if listed + len(weight) >= end:
            return done, listed
        top = end - 1
        out.nodes[top], out.fractions[top] = starts[done], 1.0
        while top < end:
            node, fraction = out.nodes[top], out.fractions[top]
            top += 1
            first, n_children = splits.first_child[node], np.int64(splits.n_children[node])
            if not (only_leaves and n_children):
                out.rows[listed], out.nodes[listed] = rows[done], node
                out.fractions[listed] = fraction
                listed += 1
            if not n_children:
                continue
            taken = branch_of(splits, node, values[rows[done], splits.column[node]])
            if taken == NO_BRANCH and fraction < smallest_divisible:
                taken = 0
                for branch in range(n_children):
                    taken = branch if weight[first + branch] > weight[first + taken] else taken
            for child in range(first, first + n_children):
                if child == first + taken or (taken == NO_BRANCH and weight[child] > 0):
                    top -= 1
                    share = fraction * weight[child] / weight[node]
                    out.nodes[top] = child
                    out.fractions[top] = share if taken == NO_BRANCH else fraction
    return len(rows), listed
