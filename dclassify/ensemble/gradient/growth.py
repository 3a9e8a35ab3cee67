"""Growing one tree in steps, each with a part at the rows and a part at the tree.

At the rows, `advance_rows` applies the new splits and counts the histograms that the tree wants.
At the tree, `advance_tree` gets each sibling's histogram by subtraction, searches the new leaves
and splits the next ones. Only nodes and histograms pass between the two, so the rows may be
anywhere. When no histogram is wanted the tree is complete, and the rows add up its leaves.
"""

from typing import NamedTuple

import numpy as np

from dclassify.data.types import Floats, Integers
from dclassify.ensemble.gradient.histograms import count
from dclassify.ensemble.gradient.layout import Gradients, Placement, Rules
from dclassify.ensemble.gradient.partition import split_rows, sum_leaves
from dclassify.ensemble.gradient.quantising import place_at_root
from dclassify.ensemble.gradient.splits import SearchSpace, search
from dclassify.jit import inlined, nonallocating_kernel

# Growth by best leaf splits several leaves in a step, to save passes over the rows: those with at
# least this share of the best gain, and at most half of the splits that remain.
CLOSE_GAIN = 0.25

_LEAF = np.dtype([("slot", "i8"), ("depth", "i8"), ("n_rows", "f8"), ("n_left", "f8")])
_SIZES = np.dtype([("nodes", "i8"), ("open", "i8"), ("slots_in_use", "i8")])


class Growth(NamedTuple):
    """A tree's working memory."""

    histograms: Floats  # a pool, of which each open leaf holds a slot
    slots: Integers  # the free ones come after those in use
    leaves: np.ndarray  # by node
    open: Integers  # the leaves that have a split with a gain
    wanted: Integers  # the nodes whose histograms are wanted, and their slots
    sizes: np.ndarray

    @classmethod
    def allocate(cls, rules: Rules, max_depth: int) -> "Growth":
        n_slots = rules.max_leaves
        if not rules.best_first:  # the newest leaves are split first, so few are open at a time
            n_slots = min(n_slots, rules.splits_per_step * (max_depth + 2))
        return cls(
            np.empty((n_slots, 3, rules.offsets[-1] + 1)),
            np.empty(n_slots, np.int64),
            np.empty(2 * rules.max_leaves, _LEAF),
            np.empty(rules.max_leaves, np.int64),
            np.empty((rules.splits_per_step, 2), np.int64),
            np.empty(1, _SIZES),
        )


@nonallocating_kernel
def advance_rows(
    rows: Gradients,
    tree: int,
    recipe: np.void,
    nodes: np.ndarray,
    n_placed: int,
    placement: Placement,
    wanted: Integers,
    offsets: Integers,
    space: Integers,
    histograms: Floats,
    sums: Integers,
) -> None:
    """Place the rows at the nodes from `n_placed` on. Add to `histograms`, or at last to `sums`."""
    if n_placed == 0:
        place_at_root(rows, tree, recipe, placement)
    served = 0
    # The root and then each pair is counted at once, while its rows are still in cache.
    for left in range(n_placed if n_placed else -1, len(nodes), 2):
        if left > 0:
            split_rows(rows.bins, nodes, left, placement)
        if served < len(wanted) and wanted[served, 0] <= left + 1:
            node, histogram = wanted[served, 0], histograms[wanted[served, 1]]
            own = placement.order[placement.ranges[node, 0, 0] : placement.ranges[node, 0, 1]]
            count(rows.bins, own, placement.words, offsets, space, histogram)
            served += 1
    if len(wanted) == 0:
        sum_leaves(rows, tree, recipe, nodes, placement, sums)


@inlined
def _release(growth: Growth, node: int) -> None:
    sizes = growth.sizes[0]
    sizes["slots_in_use"] -= 1
    growth.slots[sizes["slots_in_use"]] = growth.leaves[node]["slot"]


@inlined
def _want(growth: Growth, node: int, place: int) -> None:
    sizes = growth.sizes[0]
    growth.leaves[node]["slot"] = slot = growth.slots[sizes["slots_in_use"]]
    sizes["slots_in_use"] += 1
    growth.wanted[place, 0], growth.wanted[place, 1] = node, slot
    for part in range(3):
        for cell in range(growth.histograms.shape[2]):
            growth.histograms[slot, part, cell] = 0


@inlined
def _split_leaves(nodes: np.ndarray, max_depth: int, rules: Rules, growth: Growth) -> int:
    """Split one step's leaves, and return how many histograms are wanted."""
    sizes, leaves, waiting = growth.sizes[0], growth.leaves, growth.open
    room = rules.max_leaves - (sizes["nodes"] + 1) // 2
    n_wanted, least_gain = 0, 0.0
    for _ in range(min(rules.splits_per_step, (room + 1) // 2 if rules.best_first else room)):
        chosen = sizes["open"] - 1
        for place in range(chosen if rules.best_first else 0):
            if nodes[waiting[place]]["gain"] > nodes[waiting[chosen]]["gain"]:
                chosen = place
        if chosen < 0 or nodes[waiting[chosen]]["gain"] < least_gain:
            break
        parent, left = waiting[chosen], sizes["nodes"]
        least_gain = max(least_gain, CLOSE_GAIN * nodes[parent]["gain"] * rules.best_first)
        sizes["open"], sizes["nodes"], room = sizes["open"] - 1, left + 2, room - 1
        waiting[chosen], nodes[parent]["left"] = waiting[sizes["open"]], left
        n_left, depth = leaves[parent]["n_left"], leaves[parent]["depth"] + 1
        n_right = leaves[parent]["n_rows"] - n_left
        for child in range(left, left + 2):
            nodes[child]["parent"], leaves[child]["depth"] = parent, depth
        if room and depth < max_depth and max(n_left, n_right) >= 2 * rules.min_leaf:
            leaves[left + (n_left <= n_right)]["slot"] = leaves[parent]["slot"]
            _want(growth, left + (n_left > n_right), n_wanted)
            n_wanted += 1
        else:
            _release(growth, parent)
    return n_wanted


@nonallocating_kernel
def advance_tree(
    nodes: np.ndarray,
    recipe: np.void,
    n_counted: int,
    rules: Rules,
    growth: Growth,
    space: SearchSpace,
) -> int:
    """Use the `n_counted` new histograms, or start a tree if 0. Return how many are wanted next."""
    sizes, leaves = growth.sizes[0], growth.leaves
    if n_counted == 0:
        sizes["nodes"], sizes["open"], sizes["slots_in_use"], leaves[0]["depth"] = 1, 0, 0, 0
        space.random[0] = recipe["seed"]
        for slot in range(len(growth.slots)):
            growth.slots[slot] = slot
        _want(growth, np.int64(0), np.int64(0))  # type: ignore[arg-type]
        return 1
    for place in range(n_counted):
        small = growth.wanted[place, 0]
        large = ((small - 1) ^ 1) + 1 if small else small
        if small:
            part = growth.histograms[leaves[small]["slot"]]
            whole = growth.histograms[leaves[large]["slot"]]
            for row in range(3):
                for cell in range(whole.shape[1]):
                    whole[row, cell] -= part[row, cell]
        for node in range(min(small, large), max(small, large) + 1):
            leaf, histogram = leaves[node], growth.histograms[leaves[node]["slot"]]
            leaf["n_rows"], leaf["n_left"] = histogram[2, -1], 0
            if leaf["n_rows"] >= 2 * rules.min_leaf:
                leaf["n_left"] = search(histogram, nodes, node, recipe, rules, space)
            if leaf["n_left"]:
                growth.open[sizes["open"]] = node
                sizes["open"] += 1
            else:
                _release(growth, node)
    n_wanted = 0
    while n_wanted == 0 and sizes["open"] and sizes["nodes"] < 2 * rules.max_leaves - 1:
        n_wanted = _split_leaves(nodes, recipe["max_depth"], rules, growth)
    return n_wanted


@nonallocating_kernel
def grow_trees(
    rows: Gradients,
    trees: Integers,
    recipes: np.ndarray,
    rules: Rules,
    growth: Growth,
    search_space: SearchSpace,
    placement: Placement,
    space: Integers,
    nodes: np.ndarray,
    sums: Integers,
) -> None:
    """Grow whole trees, when all their rows are here."""
    for tree in trees:
        own, recipe = nodes[tree], recipes[tree]
        n_wanted = n_placed = np.int64(0)
        while n_wanted or not n_placed:
            n_wanted = advance_tree(own, recipe, n_wanted, rules, growth, search_space)  # type: ignore[arg-type, assignment]
            grown, wanted = own[: growth.sizes[0]["nodes"]], growth.wanted[:n_wanted]
            advance_rows(
                rows,
                tree,
                recipe,
                grown,
                n_placed,  # type: ignore[arg-type]
                placement,
                wanted,
                rules.offsets,
                space,
                growth.histograms,
                sums[tree],
            )
            n_placed = len(grown)  # type: ignore[assignment]
