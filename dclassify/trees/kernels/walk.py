"""Send rows down a fitted tree.

A tile of rows takes each step together, so the processor overlaps their loads and no branch
depends on the data. A row stops at a leaf, or at a node where it matches no branch.
"""

from typing import NamedTuple

import numpy as np

from dclassify.trees.kernels.compiler import entry_point, inlined
from dclassify.trees.kernels.layout import MISSING, NO_BRANCH

TILE = 64

# The common case in one cache line: go to `child + (x > threshold)`. A leaf leads to itself. A
# threshold that is not a number marks a categorical or multiway split.
STEP = np.dtype([("threshold", "f8"), ("column", "u4"), ("child", "u4")], align=True)


class Routes(NamedTuple):
    """A tree's splits, with thresholds as either values or bins. See `Tree` for the arrays."""

    steps: np.ndarray
    upper: np.ndarray
    n_children: np.ndarray
    n_levels: np.ndarray
    group_start: np.ndarray
    groups: np.ndarray
    typical_depth: int  # most rows go this deep, so finished ones are not looked for earlier


@inlined
def _next_node(routes: Routes, node: np.uint32, x: float, missing: float) -> np.uint32:
    step = routes.steps[node]
    if not (np.isnan(x) | np.isnan(step["threshold"]) | (x == missing)):
        return np.uint32(step["child"] + (x > step["threshold"]))
    if np.isnan(x) or x == missing:
        return node
    if routes.n_levels[node]:
        level = min(np.int64(x), routes.n_levels[node] - 1)  # the rarest levels share the last
        branch = routes.groups[routes.group_start[node] + level]
        return node if branch == NO_BRANCH else np.uint32(step["child"] + branch)
    child = step["child"]
    while x > routes.upper[child]:
        child = np.uint32(child + 1)
    return child


@inlined
def _walk_tile(
    routes: Routes, tile: np.ndarray, missing: float, nodes: np.ndarray, moving: np.ndarray
) -> None:
    for row in range(len(tile)):
        nodes[row], moving[row] = 0, row
    for _ in range(routes.typical_depth):
        for row in range(len(tile)):
            x = np.float64(tile[row, routes.steps[nodes[row]]["column"]])
            nodes[row] = _next_node(routes, nodes[row], x, missing)
    n_moving = len(tile)
    while n_moving:
        kept = 0
        for i in range(n_moving):
            walker = moving[i]
            node = nodes[walker]
            x = np.float64(tile[walker, routes.steps[node]["column"]])
            nodes[walker] = reached = _next_node(routes, node, x, missing)
            moving[np.uintp(kept)] = walker
            kept += reached != node
        n_moving = kept


@entry_point
def walk_values(routes: Routes, values: np.ndarray, stops: np.ndarray, moving: np.ndarray) -> None:
    for start in range(0, len(values), TILE):
        end = start + TILE
        _walk_tile(routes, values[start:end], np.nan, stops[start:end], moving)


@entry_point
def walk_bins(routes: Routes, codes: np.ndarray, stops: np.ndarray, moving: np.ndarray) -> None:
    for start in range(0, len(codes), TILE):
        end = start + TILE
        _walk_tile(routes, codes[start:end], np.float64(MISSING), stops[start:end], moving)


@entry_point
def blend(
    routes: Routes,
    weight: np.ndarray,
    value: np.ndarray,
    rows: np.ndarray,
    stops: np.ndarray,
    pending: np.ndarray,
    shares: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to `out` the values of all leaves that each row may reach from its stop, by weight."""
    for row in range(len(rows)):
        pending[0], shares[0], n_pending = stops[row], 1.0, 1
        while n_pending:
            n_pending -= 1
            node, share = pending[n_pending], shares[n_pending]
            while True:
                x = rows[row, routes.steps[node]["column"]]
                reached = _next_node(routes, node, x, np.nan)
                if reached == node:
                    break
                node = reached
            first = routes.steps[node]["child"]
            for child in range(first, first + routes.n_children[node]):
                pending[n_pending] = child
                shares[n_pending] = share * weight[child] / weight[node]
                n_pending += 1
            if routes.n_children[node] == 0:
                for output in range(value.shape[1]):
                    out[row, output] += share * value[node, output]
