"""Send rows down a fitted tree, by their values or by their bins.

A tile of rows takes each step together, so the processor overlaps their loads and few branches
depend on the data. A row stops at a leaf, or at a node where it matches no branch. `answers` holds
what to write for a row that stops at each node, and is negative at the nodes that are split.
"""

import numpy as np

from dclassify.jit import inlined, nonallocating_kernel
from dclassify.trees.kernels.layout import MISSING, NO_BRANCH
from dclassify.trees.kernels.routes import Routes

TILE = 64

# A node that a blended row has yet to go down from.
PENDING = np.dtype([("share", "f8"), ("node", "u4")], align=True)


@inlined
def _by_value(routes: Routes, node: np.uint32, row: np.ndarray) -> np.uint32:
    step = routes.steps[node]
    x = np.float64(row[step["column"]])
    if not (np.isnan(x) | np.isnan(step["threshold"])):
        return np.uint32(step["child"] + (x > step["threshold"]))
    if np.isnan(x):
        return node
    splits = routes.splits
    if splits.n_levels[node]:
        level = min(np.int64(x), splits.n_levels[node] - 1)  # the rarest levels share the last
        branch = splits.groups[splits.group_start[node] + level]
        return node if branch == NO_BRANCH else np.uint32(step["child"] + branch)
    child = step["child"]
    while x > splits.upper[child]:
        child = np.uint32(child + 1)
    return child


@inlined
def _by_bin(routes: Routes, node: np.uint32, row: np.ndarray) -> np.uint32:
    hop = routes.hops[node]
    code = np.uintp(row[hop["column"]])
    branch = routes.branches[hop["table"] + code]
    if (code == MISSING) | (branch == NO_BRANCH):
        return node
    return np.uint32(hop["child"] + branch)


@inlined
def _next_node(routes: Routes, node: np.uint32, row: np.ndarray, is_binned: bool) -> np.uint32:
    return _by_bin(routes, node, row) if is_binned else _by_value(routes, node, row)


@inlined
def _walk(
    routes: Routes,
    rows: np.ndarray,
    is_binned: bool,
    answers: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    nodes, moving = scratch[0], scratch[1]
    for start in range(0, len(rows), TILE):
        tile, found = rows[start : start + TILE], out[start : start + TILE]
        for i in range(len(tile)):
            nodes[i] = _next_node(routes, np.uint32(0), tile[i], is_binned)
        for _ in range(1, routes.typical_depth):
            for i in range(len(tile)):
                nodes[i] = _next_node(routes, nodes[i], tile[i], is_binned)
        n_moving = 0
        for i in range(len(tile)):
            found[i] = answer = answers[nodes[i]]
            moving[np.uintp(n_moving)] = i
            n_moving += answer < 0
        while n_moving:
            kept = 0
            for place in range(n_moving):
                walker = moving[place]
                node = nodes[walker]
                nodes[walker] = reached = _next_node(routes, node, tile[walker], is_binned)
                found[walker] = answer = answers[reached]
                moving[np.uintp(kept)] = walker
                kept += (answer < 0) & (reached != node)
            n_moving = kept


@inlined
def _blend(
    routes: Routes,
    rows: np.ndarray,
    is_binned: bool,
    stuck: np.ndarray,
    stops: np.ndarray,
    weight: np.ndarray,
    value: np.ndarray,
    pending: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to `out` the values of all leaves that each stuck row may reach, by their weights."""
    n_children = routes.splits.n_children
    for i in range(len(stuck)):
        row, n_pending = rows[stuck[i]], 1
        pending[0]["node"], pending[0]["share"] = stops[i], 1.0
        while n_pending:
            n_pending -= 1
            node, share = pending[n_pending]["node"], pending[n_pending]["share"]
            while True:
                reached = _next_node(routes, node, row, is_binned)
                if reached == node:
                    break
                node = reached
            first = routes.hops[node]["child"] if is_binned else routes.steps[node]["child"]
            for child in range(first, first + n_children[node]):
                pending[n_pending]["node"] = child
                pending[n_pending]["share"] = share * weight[child] / weight[node]
                n_pending += 1
            if n_children[node] == 0:
                for output in range(value.shape[1]):
                    out[i, output] += share * value[node, output]


# Values and bins have their own entry points, as a cached kernel may have only one signature.


@nonallocating_kernel
def walk_values(routes: Routes, values: np.ndarray, arrays: tuple[np.ndarray, ...]) -> None:
    _walk(routes, values, False, *arrays)


@nonallocating_kernel
def walk_bins(routes: Routes, codes: np.ndarray, arrays: tuple[np.ndarray, ...]) -> None:
    _walk(routes, codes, True, *arrays)


@nonallocating_kernel
def blend_values(routes: Routes, values: np.ndarray, arrays: tuple[np.ndarray, ...]) -> None:
    _blend(routes, values, False, *arrays)


@nonallocating_kernel
def blend_bins(routes: Routes, codes: np.ndarray, arrays: tuple[np.ndarray, ...]) -> None:
    _blend(routes, codes, True, *arrays)
