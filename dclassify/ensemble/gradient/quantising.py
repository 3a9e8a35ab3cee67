"""Gradients as integers, so that their sums are the same in any order.

A row's gradient and curvature are rounded up or down at random, without bias, and packed into one
word with a count of 1. So a histogram cell takes one addition (Shi, Ke, Zheng and Liu, "Quantized
Training of Gradient Boosting Decision Trees", 2022).
"""

import numpy as np

from dclassify.data.types import Floats, Singles
from dclassify.ensemble.gradient.layout import Gradients, Placement
from dclassify.jit import inlined, kernel_with

# From the lowest bit: 14 bits of count, 24 of curvature and 26 of gradient.
CURVATURE_SHIFT, GRADIENT_SHIFT = 14, 38
ROWS_PER_WORD = 2**CURVATURE_SHIFT - 1  # how many words can be added before a field overflows
MAX_GRADIENT, MAX_CURVATURE = 2046, 1022


@kernel_with(allocates=False, fastmath={"reassoc"})
def measure(rows: Gradients, losses: Singles, peaks: Floats, sums: Floats, totals: Floats) -> None:
    """Summarise the weighted rows.

    For each tree, `peaks` gets the largest gradient and curvature, and `sums` the squared gradient
    and the curvature. For each member, `totals` gets the loss and the weight of the training rows,
    and then those of the held-out rows.
    """
    zero, n_outputs = np.float32(0), len(peaks) // len(totals)
    for tree in range(len(peaks)):
        weights = rows.weights[tree // n_outputs]
        gradient, curvature = rows.gradient[tree], rows.curvature[tree]
        steepest = sharpest = np.int32(0)
        squares = curvatures = zero
        for row in range(len(weights)):
            weight = weights[row] if weights[row] > zero else zero
            g, h = abs(weight * gradient[row]), weight * curvature[row]
            # Positive floats have the order of their bits, and a maximum of integers vectorises.
            steepest = max(steepest, np.float32(g).view(np.int32))
            sharpest = max(sharpest, np.float32(h).view(np.int32))
            squares, curvatures = squares + g * g, curvatures + h
        peaks[tree, 0] = np.int32(steepest).view(np.float32)
        peaks[tree, 1] = np.int32(sharpest).view(np.float32)
        sums[tree, 0], sums[tree, 1] = squares, curvatures
    for member in range(len(totals)):
        weights, loss = rows.weights[member], losses[member]
        trained = trained_weight = held = held_weight = 0.0
        for row in range(len(weights)):
            weight = np.float64(weights[row])
            inside = weight if weight > 0 else 0.0
            outside = inside - weight
            trained, trained_weight = trained + inside * loss[row], trained_weight + inside
            held, held_weight = held + outside * loss[row], held_weight + outside
        totals[member, 0], totals[member, 1] = trained, trained_weight
        totals[member, 2], totals[member, 3] = held, held_weight


@inlined
def _mix(state: np.uint32) -> np.uint32:
    """MurmurHash3's last step. Unlike a 64-bit hash, it runs on eight rows at once."""
    state = np.uint32(np.uint32(state ^ (state >> 16)) * np.uint32(0x85EBCA6B))
    state = np.uint32(np.uint32(state ^ (state >> 13)) * np.uint32(0xC2B2AE35))
    return np.uint32(state ^ (state >> 16))


@inlined
def place_at_root(rows: Gradients, tree: int, recipe: np.void, placement: Placement) -> None:
    """Round the rows' gradients, and put the sampled rows before the others."""
    weights, words, order = rows.weights[recipe["member"]], placement.words, placement.order
    gradient, curvature = rows.gradient[tree], rows.curvature[tree]
    g_scale, h_scale = np.float32(recipe["gradient_scale"]), np.float32(recipe["curvature_scale"])
    first, salt = np.uint32(rows.first_row + recipe["seed"]), np.uint32(recipe["seed"] >> 31)
    share, step = np.int32(recipe["subsample"] * 2**24), np.float32(2**-12)
    n_rows = len(words)
    for row in range(n_rows):
        bits = _mix(np.uint32(np.uint32(first + np.uint32(row)) ^ salt))
        weight = weights[row] if weights[row] > 0 else np.float32(0)
        g = weight * gradient[row] * g_scale + np.float32(np.int32(bits & 4095)) * step
        h = weight * curvature[row] * h_scale + np.float32(np.int32(bits >> 20)) * step
        word = np.int64(np.int32(np.floor(g))) << GRADIENT_SHIFT
        word += (np.int64(np.int32(h)) << CURVATURE_SHIFT) + 1
        is_drawn = np.int32(np.uint32(bits * np.uint32(0x9E3779B1)) >> 8) < share
        words[row] = word if is_drawn & (weight > 0) else 0
    front, back = np.uintp(0), np.uintp(n_rows - 1)
    for row in range(n_rows):
        order[front] = order[back] = row
        is_sampled = np.uintp(words[row] & 1)
        front, back = front + is_sampled, back + is_sampled - np.uintp(1)
    ranges = placement.ranges
    ranges[0, 0, 0], ranges[0, 0, 1], ranges[0, 1, 0], ranges[0, 1, 1] = 0, front, front, n_rows
