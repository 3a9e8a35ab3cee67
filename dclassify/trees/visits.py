"""Every node that a row passes on its way down a tree, as in training.

Prediction needs only where a row stops. Pruning and editing need figures for all the nodes.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dclassify.data.types import Bytes, Codes, Floats, Integers
from dclassify.jit import kernel
from dclassify.trees.kernels.layout import NO_BRANCH
from dclassify.trees.tree import Tree

BATCH = 2**17  # visits, beyond the room for one row to visit every node
SMALLEST_DIVISIBLE = 1 / 64  # a smaller fragment of a row goes whole to the heaviest child


class Visits(NamedTuple):
    """Row `rows[i]`, or that fraction of it, passes node `nodes[i]`."""

    rows: Integers
    nodes: Integers
    fractions: Floats


class _Splits(NamedTuple):
    column: Codes
    first_child: Integers
    n_children: Bytes
    upper: Floats
    n_levels: Bytes
    group_start: Integers
    groups: Bytes
    weight: Floats


def visits(tree: Tree, values: Floats, rows: Integers) -> Iterator[Visits]:
    """The visits of some rows of `values`, in batches. Each batch overwrites the one before.

    A row that matches no branch is divided among the children in proportion to their weights.
    """
    splits = _Splits._make(
        np.require(getattr(tree, name), None, ["C", "W"]) for name in _Splits._fields
    )
    size = BATCH + len(tree)
    room = Visits(np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size))
    while len(rows):
        n_rows, n_visits = _list_visits(splits, values, rows, room)
        yield Visits._make(array[:n_visits] for array in room)
        rows = rows[n_rows:]


@kernel
def _list_visits(splits: _Splits, values: Floats, rows: Integers, out: Visits) -> tuple[int, int]:
    """Returns how many rows and visits were listed. The list doubles as the queue of each row."""
    n_children, weight, nodes, fractions = splits.n_children, splits.weight, out[1], out[2]
    listed = 0
    for done, row in enumerate(rows):
        if listed >= BATCH:
            return done, listed
        visit, nodes[listed], fractions[listed] = listed, 0, 1.0
        listed += 1
        while visit < listed:
            node, fraction = nodes[visit], fractions[visit]
            out.rows[visit] = row
            visit += 1
            if not n_children[node]:
                continue
            first, x = splits.first_child[node], values[row, splits.column[node]]
            branch = 0
            if np.isnan(x):
                branch = NO_BRANCH
            elif splits.n_levels[node]:
                level = min(np.int64(x), splits.n_levels[node] - 1)
                branch = splits.groups[splits.group_start[node] + level]
            else:
                while x > splits.upper[first + branch]:
                    branch += 1
            if branch == NO_BRANCH and fraction < SMALLEST_DIVISIBLE:
                branch = int(weight[first : first + n_children[node]].argmax())
            if branch != NO_BRANCH:
                nodes[listed], fractions[listed] = first + branch, fraction
                listed += 1
                continue
            for child in range(first, first + n_children[node]):
                if weight[child] > 0:
                    share = weight[child] / weight[node]
                    nodes[listed], fractions[listed] = child, fraction * share
                    listed += 1
    return len(rows), listed
