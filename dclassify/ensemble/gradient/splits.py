"""The best split of a node, from its histogram.

A side with gradient G and curvature H scores G^2 / (H + l2), and a split gains the scores of its
two sides less that of the node. Gaps try both sides. The levels of a category are sorted by their
smoothed G / H and then cut like a number's bins. Ties go to the first column.
"""

from typing import NamedTuple

import numpy as np

from dclassify.data.types import Floats, Integers, Mask
from dclassify.ensemble.gradient.layout import GAP_LEVEL, Rules
from dclassify.jit import inlined, subroutine

LEVEL_SMOOTHING = 10  # average rows, which pull a level towards its node when levels are sorted
LEVEL_PENALTY = 0.5  # for each level beyond two, in the gains that a useless split has by chance


class SearchSpace(NamedTuple):
    """Working memory."""

    scores: Floats  # by cut
    levels: Floats  # gradient, curvature, count and sorting key, by level
    ordered: Floats  # a histogram of the levels in their sorted order
    order: Integers
    allowed: Mask  # by column
    path: Integers
    random: np.ndarray  # the state of the tree's random numbers

    @classmethod
    def allocate(cls, n_columns: int) -> "SearchSpace":
        n = GAP_LEVEL + 1
        by_level = np.empty((4, n)), np.empty((3, n)), np.empty(n, np.int64)
        by_column = np.empty(n_columns, np.bool_), np.empty(n_columns, np.int64)
        return cls(np.empty(256), *by_level, *by_column, np.empty(1, np.uint64))


@inlined
def _uniform(state: np.ndarray) -> float:
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return np.int64(state[0] >> np.uint64(11)) * 2.0**-53


@inlined
def _allow(nodes: np.ndarray, node: int, rules: Rules, path: Integers, allowed: Mask) -> int:
    """Mark the columns that the interaction constraints leave to a node, and count them."""
    sources, groups, n_inputs = rules.sources, rules.groups, 0
    while node and (rules.max_interacting or len(groups)):
        node = np.int64(nodes[node]["parent"])  # type: ignore[assignment]
        path[n_inputs], is_new = nodes[node]["column"], True
        for place in range(n_inputs):
            is_new &= sources[path[place]] != sources[path[n_inputs]]
        n_inputs += is_new
    is_free = len(groups) == 0 and not 0 < rules.max_interacting <= n_inputs
    for column in range(len(allowed)):
        allowed[column] = is_free
    for group in range(len(groups)):
        holds_path = True
        for place in range(n_inputs):
            holds_path &= groups[group, path[place]]
        for column in range(len(allowed) if holds_path else 0):
            allowed[column] |= groups[group, column]
    n_allowed = 0
    for column in range(len(allowed)):
        for place in range(n_inputs):
            allowed[column] |= sources[path[place]] == sources[column]
        allowed[column] &= rules.is_usable[column]
        n_allowed += allowed[column]
    return n_allowed


@inlined
def _sort_levels(histogram: Floats, start: int, stop: int, space: SearchSpace) -> int:
    """Order the levels that the node has, a gap being one of them, and return their number."""
    levels, order, n = space.levels, space.order, 0
    mean = histogram[0, -1] / (histogram[1, -1] + 1)
    smoothing = LEVEL_SMOOTHING * (histogram[1, -1] + 1) / histogram[2, -1]
    g = h = count = 0.0
    for code in range(stop - start + 1):
        level, cell = (code, start + code) if start + code < stop else (GAP_LEVEL, -1)
        if histogram[2, cell] == count:
            continue
        levels[0, level], g = histogram[0, cell] - g, histogram[0, cell]
        levels[1, level], h = histogram[1, cell] - h, histogram[1, cell]
        levels[2, level], count = histogram[2, cell] - count, histogram[2, cell]
        key = (levels[0, level] - mean * levels[1, level]) / (levels[1, level] + smoothing)
        levels[3, level], place = key, n
        while place and levels[3, order[place - 1]] > key:
            order[place] = order[place - 1]
            place -= 1
        order[place], n = level, n + 1
    g = h = count = 0.0
    for place in range(n):
        level = order[place]
        g, h, count = g + levels[0, level], h + levels[1, level], count + levels[2, level]
        space.ordered[0, place], space.ordered[1, place], space.ordered[2, place] = g, h, count
    return n


@inlined
def _random_cut(counts: Floats, least: float, most: float, uniform: float) -> int:
    """One of the cuts that leave between `least` and `most` rows on the left, if there is one."""
    first = stop = 0
    for cut in range(len(counts)):
        first, stop = first + (counts[cut] < least), stop + (counts[cut] <= most)
    return min(first + int(uniform * max(stop - first, 0)), len(counts) - 1)


@subroutine
def search(
    histogram: Floats,
    nodes: np.ndarray,
    index: int,
    recipe: np.void,
    rules: Rules,
    space: SearchSpace,
) -> float:
    """Write the node's best split into it, and return how many rows go left; 0 if none gains."""
    node, scores, min_leaf = nodes[index], space.scores, np.float64(rules.min_leaf)
    g, h, n = histogram[0, -1], histogram[1, -1], histogram[2, -1]
    l2 = max(recipe["l2"] * recipe["curvature_scale"], 1.0)
    unit = recipe["gradient_scale"] ** 2 / recipe["curvature_scale"]
    own_score = g * g / (h + l2)
    best, n_left = own_score, 0.0
    n_allowed = _allow(nodes, index, rules, space.path, space.allowed)
    n_wanted = int(np.ceil(recipe["max_features"] * n_allowed - 1e-9))
    for column in range(len(space.allowed)):
        if not space.allowed[column]:
            continue
        n_allowed -= 1
        if n_wanted <= n_allowed and _uniform(space.random) * (n_allowed + 1) >= n_wanted:
            continue
        n_wanted -= 1
        sums, penalty = histogram, 0.0
        start, stop = rules.offsets[column], rules.offsets[column + 1]
        if rules.is_category[column]:
            sums, start, stop = space.ordered, 0, _sort_levels(histogram, start, stop, space)
            # Sorting finds a gain in any column of many levels, so they must gain more.
            penalty = LEVEL_PENALTY * max(stop - 2, 0) * recipe["noise"] * unit
        gaps = (g - sums[0, stop - 1], h - sums[1, stop - 1], n - sums[2, stop - 1])
        first, end, sign = start, stop, rules.monotone[column]
        if recipe["random_cuts"]:
            uniform = _uniform(space.random)
            first += _random_cut(sums[2, start:stop], min_leaf, n - min_leaf, uniform)
            end = first + 1
        gs, hs, ns = sums[0, first:end], sums[1, first:end], sums[2, first:end]
        for gaps_left in range(2 if gaps[2] else 1):
            more_g, more_h = gaps_left * gaps[0], gaps_left * gaps[1] + l2
            more_n, top = gaps_left * gaps[2], 0
            for cut in range(len(gs)):
                g_left, h_left, rows = gs[cut] + more_g, hs[cut] + more_h, ns[cut] + more_n
                g_right, h_right = g - g_left, h + 2 * l2 - h_left
                left, right = g_left * h_right, g_right * h_left
                fits = (rows >= min_leaf) & (rows <= n - min_leaf) & (sign * (right - left) >= 0)
                score = (left * g_left + right * g_right) / (h_left * h_right)
                scores[cut] = score = score if fits else 0.0
                top = max(top, np.float64(score).view(np.int64))  # type: ignore[assignment]  # as integers, this vectorises
            score = np.int64(top).view(np.float64)
            if score - penalty <= best:
                continue
            cut = 0
            while scores[cut] != score:
                cut += 1
            best, n_left, last = score - penalty, ns[cut] + more_n, cut
            while last + 1 < len(ns) and ns[last + 1] == ns[cut]:
                last += 1
            # Cut midway through empty bins, unless the split only parts values from gaps.
            cut = (last if first + last + 1 == stop else (cut + last) // 2) + first - start
            node["column"], node["cut"], node["levels"] = column, cut, 0
            node["gap_right"] = gaps_left == 0 if gaps[2] else 2 * n_left < n
            if rules.is_category[column]:
                # Levels that the node has not seen go with the larger side.
                levels = -1 if 2 * n_left < n else 0
                for place in range(stop):
                    bit = 1 << space.order[place]
                    levels = levels | bit if place > cut else levels & ~bit
                node["cut"], node["levels"], node["gap_right"] = 255, levels, levels < 0
    node["gain"] = (best - own_score) / unit
    return n_left
