"""Exact Shapley values of trees, by Gauss-Legendre quadrature.

On the path to a leaf of value v, let z_j be the share of the training rows that the splits on input
j let through, and o_j the share of the explained row, which is 0 or 1 unless the row is divided.
With f_j(t) = z_j + t (o_j - z_j), the leaf adds to the Shapley value of input i

    v * integral from 0 to 1 of (o_i - z_i) / f_i(t) * product over j of f_j(t) dt.

For d inputs on the path that is a polynomial of degree d - 1, so ceil(d / 2) points give it
exactly. One walk over a tree carries the product down and the sum over the leaves up, as in Linear
TreeShap (Yu and others, 2022). An input that is split again takes back its earlier term. The
innermost loops run over a tile of rows, and so in vector instructions.
"""

from typing import NamedTuple

import numpy as np

from dclassify.data.types import Bytes, Floats, Integers, Mask
from dclassify.jit import inlined, nonallocating_kernel
from dclassify.serving.trees import NO_BRANCH, Splits

TILE = 128
LEAST_SHARE = 1e-100  # keeps f above zero on a branch that no training row took


class Nodes(NamedTuple):
    first_child: Integers
    n_children: Integers
    input: Integers  # that the node's split looks at
    known_share: Floats  # of a row that its parent has no branch for
    unknown_share: Floats  # of a row whose value for its parent's split is left out
    keeps: Mask  # whether a row that it has no branch for gets its own value
    value: Floats


class Path(NamedTuple):
    """What is known at each depth, from the root to the present node. Rows are the last axis."""

    node: Integers
    next_branch: Integers
    earlier: Integers  # the depth of the step before that looked at the same input, or 0
    z: Floats
    o: Floats
    taken: Bytes  # each row's branch at the node
    inverse: Floats  # 1 / f, at each point
    product: Floats
    total: Floats  # of value times product, over the leaves below

    @classmethod
    def empty(cls, depth: int, n_points: int) -> "Path":
        size = depth + 1
        node, next_branch, earlier = np.zeros((3, size), np.int64)
        z, o, taken = np.ones(size), np.ones((size, TILE)), np.zeros((size, TILE), np.uint8)
        inverse, product, total = np.ones((3, size, n_points, TILE))
        return cls(node, next_branch, earlier, z, o, taken, inverse, product, total)


@inlined
def _route(splits: Splits, node: int, values: Floats, codes: Integers, taken: Bytes) -> None:
    column, start, last = splits.column[node], splits.start[node], splits.last_code[node]
    for row in range(values.shape[1]):
        place = start + min(codes[column, row], last)
        for cut in range(len(splits.cuts)):
            place += values[column, row] > splits.cuts[cut, node]
        taken[row] = splits.branches[np.uintp(place)]


@inlined
def _descend(path: Path, depth: int, points: Floats, value: float, n_rows: int) -> None:
    z, o, earlier = path.z[depth], path.o[depth], path.earlier[depth]
    for point in range(len(points)):
        t, inverse, product = points[point], path.inverse[depth, point], path.product[depth, point]
        above, replaced = path.product[depth - 1, point], path.inverse[earlier, point]
        total = path.total[depth, point]
        for row in range(n_rows):
            inverse[row] = 1.0 / (z + t * (o[row] - z))
        for row in range(n_rows):
            product[row] = above[row] * ((z + t * (o[row] - z)) * replaced[row])
        for row in range(n_rows):
            total[row] = value * product[row]


@inlined
def _ascend(path: Path, depth: int, weights: Floats, out: Floats) -> None:
    earlier = path.earlier[depth]
    z, o, earlier_z, earlier_o = path.z[depth], path.o[depth], path.z[earlier], path.o[earlier]
    for point in range(len(weights)):
        weight, total, above = (
            weights[point],
            path.total[depth, point],
            path.total[depth - 1, point],
        )
        inverse, replaced = path.inverse[depth, point], path.inverse[earlier, point]
        for row in range(len(out)):
            change = (o[row] - z) * inverse[row] - (earlier_o[row] - earlier_z) * replaced[row]
            out[row] += weight * total[row] * change
        for row in range(len(out)):
            above[row] += total[row]


@nonallocating_kernel
def add_contributions(
    nodes: Nodes,
    splits: Splits,
    roots: Integers,
    points: Floats,
    weights: Floats,
    values: Floats,
    codes: Integers,
    path: Path,
    out: Floats,
) -> None:
    """`values` and `codes` are columns by a tile of rows, and `out` is inputs by those rows."""
    n_rows = values.shape[1]
    for root in roots:
        depth, path.node[0], path.next_branch[0] = 0, root, 0
        while depth >= 0:
            node, branch = path.node[depth], path.next_branch[depth]
            n_children, own = nodes.n_children[node], nodes.input[node]
            if branch >= n_children + nodes.keeps[node]:
                if depth:
                    _ascend(path, depth, weights, out[nodes.input[path.node[depth - 1]]])
                depth -= 1
                continue
            taken = path.taken[depth]
            if branch == 0:
                _route(splits, node, values, codes, taken)
            path.next_branch[depth] += 1
            earlier = depth
            while earlier and nodes.input[path.node[earlier - 1]] != own:
                earlier -= 1
            depth += 1
            if branch < n_children:
                child = nodes.first_child[node] + branch
                known, unknown = nodes.known_share[child], nodes.unknown_share[child]
                value, first = (0.0 if nodes.n_children[child] else nodes.value[child]), 0
            else:  # the node itself, as a leaf that only rows without a branch reach
                child, known, unknown, value, first = node, 1.0, 0.0, nodes.value[node], branch + 1
            path.node[depth], path.next_branch[depth], path.earlier[depth] = child, first, earlier
            path.z[depth] = max(path.z[earlier] * unknown, LEAST_SHARE)
            o, earlier_o = path.o[depth], path.o[earlier]
            for row in range(n_rows):
                share = known if taken[row] == NO_BRANCH else np.float64(taken[row] == branch)
                o[row] = earlier_o[row] * share
            _descend(path, depth, points, value, n_rows)
