"""Moving rows from a node to its children, and adding them up in the leaves."""

import numpy as np

from dclassify.data.types import Bytes, Integers
from dclassify.ensemble.gradient.layout import GAP_LEVEL, Gradients, Placement
from dclassify.jit import inlined
from dclassify.jit.intrinsics import prefetch

AHEAD = 32  # rows between asking for a row's bin and reading it
FINE = 2**19  # units of a leaf's sums in one unit of a histogram


@inlined
def _divide(bins: Bytes, node: np.void, rows: np.ndarray, out: np.ndarray) -> int:
    """Fill `out` with the left rows from its front and the right ones from its back."""
    column, levels = np.uint32(node["column"]), node["levels"]
    # Adding 1 takes a gap's code from above all bins to below them.
    shift = np.int64(not node["gap_right"])
    last_left = node["cut"] + shift
    n_rows, n_right = np.uintp(len(rows)), np.uintp(0)
    for place in range(n_rows):
        prefetch(bins, rows[min(place + np.uintp(AHEAD), n_rows - np.uintp(1))], column)
        row = rows[place]
        out[place - n_right] = out[n_rows - np.uintp(1) - n_right] = row
        code = np.int64(bins[row, column])
        if levels:
            n_right += np.uintp((levels >> (code & GAP_LEVEL)) & 1)
        else:
            n_right += np.uintp(((code + shift) & 255) > last_left)
    return np.int64(n_rows - n_right)  # type: ignore[return-value]


@inlined
def split_rows(bins: Bytes, nodes: np.ndarray, left: int, placement: Placement) -> None:
    """Give node `left` and its sibling the rows of their parent."""
    parent, order, ranges = nodes[left]["parent"], placement.order, placement.ranges
    for kind in range(ranges.shape[1]):
        start, stop = ranges[parent, kind, 0], ranges[parent, kind, 1]
        to = start + len(bins) if start < len(bins) else start - len(bins)
        middle = to + _divide(bins, nodes[parent], order[start:stop], order[to:])
        ranges[left, kind, 0], ranges[left, kind, 1] = to, middle
        ranges[left + 1, kind, 0], ranges[left + 1, kind, 1] = middle, to + stop - start


@inlined
def sum_leaves(
    rows: Gradients,
    tree: int,
    recipe: np.void,
    nodes: np.ndarray,
    placement: Placement,
    sums: Integers,
) -> None:
    """Note each row's leaf, and add its gradient, curvature and weight there in fixed point."""
    leaves, ranges = rows.leaves[tree], placement.ranges
    for node in range(len(nodes)):
        for kind in range(0 if nodes[node]["left"] else ranges.shape[1]):
            own = placement.order[ranges[node, kind, 0] : ranges[node, kind, 1]]
            for place in range(len(own)):
                leaves[own[place]] = node
    weights = rows.weights[recipe["member"]]
    gradient, curvature = rows.gradient[tree], rows.curvature[tree]
    g_scale, h_scale = recipe["gradient_scale"] * FINE, recipe["curvature_scale"] * FINE
    for row in range(len(leaves)):
        weight, leaf = np.float64(max(weights[row], np.float32(0))), leaves[row]
        sums[leaf, 0] += np.int64(weight * gradient[row] * g_scale)
        sums[leaf, 1] += np.int64(weight * curvature[row] * h_scale)
        sums[leaf, 2] += np.int64(weight * FINE)
