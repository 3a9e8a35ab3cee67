"""Read a node's statistic, record a split, and put finished nodes in their canonical order."""

import numpy as np

from dclassify.jit import inlined, nonallocating_kernel, subroutine
from dclassify.trees.kernels.layout import (
    LEAF,
    MISSING,
    NO_BRANCH,
    SQUARES,
    GrowingTree,
    Plan,
    Record,
)

ZOOM_STEP = 2.0**12
MAX_ZOOM = 2.0**480  # its square must be a double


@inlined
def mix(seed: np.uint64, number: int) -> np.uint64:
    """The `number`-th output of the SplitMix64 generator that starts at `seed`."""
    z = seed + np.uint64(number + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inlined
def node_weight(plan: Plan, sums: np.ndarray) -> int:
    weight = 0
    for label in range(plan.n_labels):
        weight += sums[label]
    return weight


@inlined
def node_rows(plan: Plan, sums: np.ndarray) -> int:
    return sums[plan.n_labels + plan.n_targets]


@inlined
def zoom_of(extremes: np.ndarray, target: int) -> float:
    """The power of two that brings a node's largest target close to 1."""
    high, low = extremes[target], extremes[len(extremes) // 2 + target]
    largest, zoom = high if high > low else low, 1.0
    while 0 < largest * zoom < 1 / ZOOM_STEP and zoom < MAX_ZOOM:
        zoom *= ZOOM_STEP
    return zoom


@inlined
def update_zoom(extremes: np.ndarray, zoom: np.ndarray) -> bool:
    """Set `zoom` to that of a node, and say whether it changed."""
    has_changed = False
    for target in range(len(zoom)):
        before, zoom[target] = zoom[target], zoom_of(extremes, target)
        has_changed |= zoom[target] != before
    return has_changed


@subroutine
def node_impurity(plan: Plan, sums: np.ndarray, extremes: np.ndarray) -> float:
    weight, impurity = node_weight(plan, sums), 0.0
    for label in range(plan.n_labels):
        if sums[label]:
            share = sums[label] / weight
            impurity += share * (1 - share if plan.criterion == SQUARES else -np.log2(share))
    for target in range(plan.n_targets):
        if extremes[target] > -extremes[plan.n_targets + target]:
            channel = plan.n_labels + target
            variance = sums[channel + plan.n_targets + 1] / weight - (sums[channel] / weight) ** 2
            if variance > 0:
                impurity += (
                    plan.channel_weights[channel] * variance / zoom_of(extremes, target) ** 2
                )
    return impurity


@inlined
def may_split(plan: Plan, sums: np.ndarray, extremes: np.ndarray, depth: int) -> bool:
    """Whether the node is mixed, and within the limits of depth and size."""
    weight, n_present = 0, 0
    for label in range(plan.n_labels):
        weight += sums[label]
        n_present += sums[label] > 0
    is_mixed = n_present > 1
    for target in range(plan.n_targets):
        varies = extremes[target] > -extremes[plan.n_targets + target]
        is_mixed |= varies & (plan.channel_weights[plan.n_labels + target] > 0)
    return (
        is_mixed
        and depth < plan.max_depth
        and weight >= 2 * plan.least_weight
        and node_rows(plan, sums) >= plan.least_rows_to_split
    )


@inlined
def add_children(tree: GrowingTree, parent: int, split: Record) -> int:
    """Record `split`, with children that hold no rows yet, and return the first of them."""
    first, group_start = tree.used[0], tree.used[1]
    node = tree.nodes[parent]
    node["column"], node["gain"] = split["source"], split["gain"]
    node["first_child"], node["n_children"] = first, split["n_branches"]
    node["group_start"], node["n_levels"] = group_start, split["n_levels"]
    node["missing_branch"] = split["route"][MISSING]
    for level in range(split["n_levels"]):
        tree.groups[group_start + level] = split["route"][level]
    for branch in range(split["n_branches"]):
        child = tree.nodes[first + branch]
        child["seed"], child["depth"] = mix(~node["seed"], branch), node["depth"] + 1
        child["column"], child["n_children"], child["n_levels"] = LEAF, 0, 0
        child["last_bin"] = split["last_bin"][branch]
        for channel in range(tree.sums.shape[1]):
            tree.sums[first + branch, channel] = 0
        for side in range(tree.extremes.shape[1]):
            tree.extremes[first + branch, side] = -np.inf
    tree.used[0] += split["n_branches"]
    tree.used[1] += split["n_levels"]
    return first


@nonallocating_kernel
def breadth_first(first_child: np.ndarray, n_children: np.ndarray, order: np.ndarray) -> int:
    """List the nodes that the root reaches, level by level, and return how many there are."""
    order[0], visited, listed = 0, 0, 1
    while visited < listed:
        node = order[visited]
        for branch in range(n_children[node]):
            order[listed + branch] = first_child[node] + branch
        listed += n_children[node]
        visited += 1
    return listed


@nonallocating_kernel
def write_splits(
    tree: GrowingTree,
    order: np.ndarray,
    cuts: np.ndarray,
    column: np.ndarray,
    n_children: np.ndarray,
    upper: np.ndarray,
    n_levels: np.ndarray,
    missing_branch: np.ndarray,
    groups: np.ndarray,
) -> int:
    """Write the arrays of a `Tree` that have these names, and return the length of `groups`."""
    upper[0], child, n_groups = np.nan, 1, 0
    for place, number in enumerate(order):
        node = tree.nodes[number]
        n_children[place] = node["n_children"]
        column[place] = node["column"] if node["n_children"] else LEAF
        n_levels[place] = node["n_levels"] if node["n_children"] else 0
        missing_branch[place] = node["missing_branch"] if node["n_children"] else NO_BRANCH
        for level in range(n_levels[place]):
            groups[n_groups + level] = tree.groups[node["group_start"] + level]
        for branch in range(node["n_children"]):
            last_bin = tree.nodes[node["first_child"] + branch]["last_bin"]
            upper[child + branch] = np.nan if node["n_levels"] else cuts[node["column"], last_bin]
        child, n_groups = child + node["n_children"], n_groups + n_levels[place]
    return n_groups


@nonallocating_kernel
def measure_nodes(
    plan: Plan, tree: GrowingTree, order: np.ndarray, measures: np.ndarray, values: np.ndarray
) -> None:
    """Write weight, rows and impurity to `measures`, and class shares or means to `values`."""
    for place, node in enumerate(order):
        sums, extremes = tree.sums[node], tree.extremes[node]
        weight = node_weight(plan, sums)
        measures[0, place] = weight / plan.unit_weight
        measures[1, place] = node_rows(plan, sums) / plan.whole
        measures[2, place] = node_impurity(plan, sums, extremes)
        if plan.n_targets == 0:
            for label in range(values.shape[1]):
                values[place, label] = sums[label] / weight
        for target in range(plan.n_targets):
            # The extremes are not rounded, so a node with one value predicts it exactly.
            mean = sums[plan.n_labels + target] / weight / zoom_of(extremes, target)
            low, high = -extremes[plan.n_targets + target], extremes[target]
            values[place, target] = low if mean < low else high if mean > high else mean
