"""Distinct points, and a k-d tree over them (Friedman, Bentley and Finkel, 1977).

A node is cut at the mean of its most varied column. Unlike the median, the mean separates the two
values of an indicator column however rare one of them is. Every node keeps the smallest box around
its points, which prunes far more than the cutting planes do.
"""

from typing import NamedTuple

import numpy as np

from dclassify.jit import kernel, kernel_with

_LEAF_POINTS = 24
_SAMPLE_POINTS = 48
_MIXER = np.uint64(0x9E3779B97F4A7C15)
START, STOP, LEFT = range(3)


class Tree(NamedTuple):
    """Node 0 is the root. A right child follows its left one; a leaf has `LEFT` 0."""

    nodes: np.ndarray  # START and STOP in `order`, and LEFT
    boxes: np.ndarray  # nodes x (lowest, highest) x columns
    order: np.ndarray  # point numbers, leaf after leaf
    coordinates: np.ndarray  # in that order


def build_tree(coordinates: np.ndarray) -> Tree:
    """A tree over the rows of `coordinates`, which should be distinct."""
    nodes, order = _grow(coordinates)
    arranged = coordinates.take(order, axis=0)
    return Tree(nodes, _boxes(nodes, arranged), order, arranged)


@kernel
def number_distinct(bits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct rows by first appearance: each row's number, each number's first row."""
    size = 2
    while size < 2 * len(bits):
        size *= 2
    slots = np.full(size, -1, np.int32)
    numbers, firsts = np.empty(len(bits), np.int64), np.empty(len(bits), np.int64)
    count = 0
    for row in range(len(bits)):
        code = np.uint64(0)
        for column in range(bits.shape[1]):
            code = (code ^ bits[row, column]) * _MIXER
            code ^= code >> np.uint64(32)
        slot = np.int64(code * _MIXER >> np.uint64(32)) & (size - 1)
        while slots[slot] >= 0 and not _same(bits, row, firsts[slots[slot]]):
            slot = (slot + 1) & (size - 1)
        if slots[slot] < 0:
            slots[slot], firsts[count] = count, row
            count += 1
        numbers[row] = slots[slot]
    return numbers, firsts[:count]


@kernel_with(forceinline=True)
def _same(bits: np.ndarray, row: int, other: int) -> bool:
    for column in range(bits.shape[1]):  # noqa: SIM110 (Numba has no generator expressions)
        if bits[row, column] != bits[other, column]:
            return False
    return True


@kernel
def _choose_cut(coordinates: np.ndarray, points: np.ndarray, sums: np.ndarray) -> tuple[int, float]:
    """The column that varies most in a sample of `points`, and its mean there."""
    sums.fill(0.0)
    sample = points[:: max(1, len(points) // _SAMPLE_POINTS)]
    for point in sample:
        for column in range(coordinates.shape[1]):
            offset = coordinates[point, column] - coordinates[sample[0], column]
            sums[0, column] += offset
            sums[1, column] += offset * offset
    chosen, largest = 0, 0.0
    for column in range(coordinates.shape[1]):
        spread = sums[1, column] - sums[0, column] ** 2 / len(sample)
        if spread > largest:
            chosen, largest = column, spread
    return chosen, coordinates[sample[0], chosen] + sums[0, chosen] / len(sample)


@kernel
def _grow(coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.arange(len(coordinates))
    nodes = np.zeros((2 * len(order), 3), np.int32)
    nodes[0, STOP] = len(order)
    sums = np.empty((2, coordinates.shape[1]))
    pending, count = [0], 1
    while pending:
        node = pending.pop()
        start, stop = nodes[node, START], nodes[node, STOP]
        if stop - start <= _LEAF_POINTS:
            continue
        column, cut = _choose_cut(coordinates, order[start:stop], sums)
        middle = np.int64(start)
        for at in range(start, stop):
            point = order[at]
            order[at], order[middle] = order[middle], point
            middle += coordinates[point, column] <= cut
        if start < middle < stop:
            nodes[node, LEFT] = count
            nodes[count, START], nodes[count, STOP] = start, middle
            nodes[count + 1, START], nodes[count + 1, STOP] = middle, stop
            pending.append(count + 1)
            pending.append(count)
            count += 2
    return nodes[:count].copy(), order


@kernel
def _boxes(nodes: np.ndarray, arranged: np.ndarray) -> np.ndarray:
    width = arranged.shape[1]
    boxes = np.empty((len(nodes), 2, width))
    for node in range(len(nodes) - 1, -1, -1):
        left = nodes[node, LEFT]
        if left:
            inside = boxes[left : left + 2].reshape(4, width)
        else:
            inside = arranged[nodes[node, START] : nodes[node, STOP]]
        for column in range(width):
            boxes[node, 0, column] = boxes[node, 1, column] = inside[0, column]
        for at in range(1, len(inside)):
            for column in range(width):
                boxes[node, 0, column] = min(boxes[node, 0, column], inside[at, column])
                boxes[node, 1, column] = max(boxes[node, 1, column], inside[at, column])
    return boxes
