"""The values of a round's leaves, and their effect on the rows' scores."""

from typing import NamedTuple

import numpy as np

from dclassify.data.types import Floats, Integers, Singles
from dclassify.ensemble.gradient.partition import FINE
from dclassify.jit import nonallocating_kernel
from dclassify.jit.intrinsics import copy_record


class Round(NamedTuple):
    """A tree for each member and output, end to end."""

    nodes: np.ndarray
    roots: Integers  # and then the number of nodes

    def tree(self, index: int) -> np.ndarray:
        return self.nodes[self.roots[index] : self.roots[index + 1]]


def finish_round(
    nodes: np.ndarray,
    sums: Integers,
    recipes: np.ndarray,
    monotone: Floats,
    rate: float,
    max_step: float,
) -> Round:
    """The round from its trees' nodes and leaf sums, both trees by nodes. It overwrites them."""
    roots, steps = np.zeros(len(nodes) + 1, np.int64), np.empty((nodes.shape[1], 3))
    joined = nodes.reshape(-1)
    _set_values(nodes, sums, recipes, monotone, rate, max_step, steps, joined, roots)
    return Round(joined[: roots[-1]].copy(), roots)


@nonallocating_kernel
def _set_values(
    trees: np.ndarray,
    tree_sums: Integers,
    recipes: np.ndarray,
    monotone: Floats,
    rate: float,
    max_step: float,
    steps: Floats,
    joined: np.ndarray,
    roots: Integers,
) -> None:
    """Give each node its Newton step, within bounds that a monotone split sets for its children."""
    for tree in range(len(trees)):
        nodes, sums, recipe = trees[tree], tree_sums[tree], recipes[tree]
        size = 1
        while size < len(nodes) and nodes[nodes[size]["parent"]]["left"] == size:
            size += 2
        for node in range(size - 1, -1, -1):
            gradient = sums[node, 0] / (recipe["gradient_scale"] * FINE)
            curvature = (sums[node, 1] + 1) / (recipe["curvature_scale"] * FINE)
            steps[node, 0] = gradient / (curvature + recipe["l2"])
            for part in range(sums.shape[1] if node else 0):
                sums[nodes[node]["parent"], part] += sums[node, part]
        steps[0, 1], steps[0, 2] = -max_step, max_step
        for node in range(size):
            low, high, left = steps[node, 1], steps[node, 2], nodes[node]["left"]
            nodes[node]["value"] = rate * min(max(steps[node, 0], low), high)
            nodes[node]["cover"] = sums[node, 2] / FINE
            if left:
                middle = min(max((steps[left, 0] + steps[left + 1, 0]) / 2, low), high)
                sign = monotone[nodes[node]["column"]]
                steps[left, 1] = middle if sign < 0 else low
                steps[left, 2] = middle if sign > 0 else high
                steps[left + 1, 1] = middle if sign > 0 else low
                steps[left + 1, 2] = middle if sign < 0 else high
            copy_record(joined, roots[tree] + node, nodes, node)
        roots[tree + 1] = roots[tree] + size


@nonallocating_kernel
def add_values(nodes: np.ndarray, roots: Integers, leaves: np.ndarray, scores: Singles) -> None:
    for tree in range(len(scores)):
        own = nodes[roots[tree] :]
        for row in range(scores.shape[1]):
            scores[tree, row] += own[leaves[tree, row]]["value"]
