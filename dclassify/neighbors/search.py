"""Kernels that find each query's k nearest rows among a set of distinct points.

Distances here are sums of powers; the caller takes the root. The running answer for a query is its
k smallest distances in rising order, and beside each the votes cast from that distance. Rows tied
with the k-th add their votes to its slot, so any number of ties takes no more room, and one set of
points after another can be searched into the same answer.
"""

from typing import NamedTuple

import numpy as np

from dclassify.jit import kernel, kernel_with
from dclassify.neighbors.kdtree import LEFT, START, STOP, Tree

# Equal distances can round differently, as 5.1 - 5.0 and 5.0 - 4.9 do. Within this factor they tie.
TIE_FACTOR = 1 + 2e-9
_SCAN_RUN = 64

_reordered = kernel_with(fastmath={"reassoc", "contract", "nsz", "nnan"}, forceinline=True)


class Metric(NamedTuple):
    """The first `n_numbers` coordinates are numbers; the rest are codes that add 1 if unequal."""

    squared: bool
    n_numbers: int


class Points(NamedTuple):
    """Distinct pairs of coordinates and class, and how many rows each stands for.

    A point adds its `votes`, the sum of its rows', to an answer's votes from `first_outputs` on.
    """

    coordinates: np.ndarray
    counts: np.ndarray
    first_outputs: np.ndarray
    votes: np.ndarray


class Nearest(NamedTuple):
    """The running answer: queries x k distances, and queries x k x width votes."""

    distances: np.ndarray
    votes: np.ndarray

    def of(self, queries: slice) -> "Nearest":
        """A view of some queries' answers."""
        return Nearest(self.distances[queries], self.votes[queries])


@_reordered
def distance_to(metric: Metric, points: np.ndarray, point: int, query: np.ndarray) -> float:
    total, row = 0.0, np.uint64(point)
    if metric.squared:
        for column in range(metric.n_numbers):
            total += (points[row, column] - query[column]) ** 2
    else:
        for column in range(metric.n_numbers):
            total += abs(points[row, column] - query[column])
    for column in range(metric.n_numbers, len(query)):
        total += points[row, column] != query[column]
    return total


@_reordered
def _distance_to_box(metric: Metric, boxes: np.ndarray, node: int, query: np.ndarray) -> float:
    total, box = 0.0, np.uint64(node)
    for column in range(metric.n_numbers):
        gap = max(
            max(boxes[box, 0, column] - query[column], query[column] - boxes[box, 1, column]), 0.0
        )
        total += gap * gap if metric.squared else gap
    for column in range(metric.n_numbers, len(query)):
        total += not boxes[box, 0, column] <= query[column] <= boxes[box, 1, column]
    return total


@kernel_with(forceinline=True)
def admit(best: np.ndarray, distance: float, count: int) -> float:
    """Put `count` copies of `distance` among the `best`; return how far a neighbour may now be."""
    slot = len(best) - 1
    while slot >= 0 and best[slot] > distance:
        best[slot] = max(best[slot - count], distance) if slot >= count else distance
        slot -= 1
    return best[-1] * TIE_FACTOR


@kernel_with(forceinline=True)
def _slot(best: np.ndarray, distance: float) -> int:
    low, high = 0, len(best) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if best[middle] < distance else (low, middle)
    return low


@kernel
def record_found(
    nearest: Nearest, query: int, best: np.ndarray, found: tuple, count: int, points: Points
) -> None:
    """Make `best` the query's distances, and add the votes of the `found` points still in reach."""
    distances, tally = nearest
    numbers, lengths = found
    reach = best[-1] * TIE_FACTOR
    for old in range(len(best) - 1, -1, -1):
        distance = distances[query, old]
        distances[query, old] = best[old]
        new = _slot(best, distance) if distance < np.inf else old
        if new != old or reach < distance < np.inf:
            for output in range(tally.shape[2]):
                if distance <= reach and new != old:
                    tally[query, new, output] += tally[query, old, output]
                tally[query, old, output] = 0.0
    for i in range(count):
        if lengths[i] <= reach:
            slot, first = _slot(best, lengths[i]), points.first_outputs[numbers[i]]
            for output in range(points.votes.shape[1]):
                tally[query, slot, first + output] += points.votes[numbers[i], output]


@kernel
def search_tree(
    metric: Metric, points: Points, tree: Tree, queries: np.ndarray, nearest: Nearest
) -> int:
    """Search depth first, the nearer child before the other; return how many distances it took."""
    nodes, boxes, order, coordinates = tree
    numbers, lengths = np.empty(len(order), np.int64), np.empty(len(order))
    pending, gaps = np.empty(len(nodes), np.int64), np.empty(len(nodes))
    best, query = np.empty(nearest.distances.shape[1]), np.empty(queries.shape[1])
    work = 0
    for i in range(len(queries)):
        for slot in range(len(best)):
            best[slot] = nearest.distances[i, slot]
        for column in range(len(query)):
            query[column] = queries[i, column]
        reach, count = best[-1] * TIE_FACTOR, 0
        pending[0], gaps[0], depth = 0, 0.0, 1
        while depth:
            depth -= 1
            node, left = pending[depth], nodes[pending[depth], LEFT]
            if gaps[depth] > reach:
                continue
            if left:
                to_left = _distance_to_box(metric, boxes, left, query)
                to_right = _distance_to_box(metric, boxes, left + 1, query)
                pending[depth], gaps[depth] = left + (to_left <= to_right), max(to_left, to_right)
                pending[depth + 1], gaps[depth + 1] = (
                    left + (to_left > to_right),
                    min(to_left, to_right),
                )
                depth += 2
                work += 4
                continue
            work += nodes[node, STOP] - nodes[node, START]
            for at in range(nodes[node, START], nodes[node, STOP]):
                distance = distance_to(metric, coordinates, at, query)
                if distance <= reach:
                    numbers[count], lengths[count] = order[at], distance
                    count += 1
                    reach = admit(best, distance, points.counts[order[at]])
        record_found(nearest, i, best, (numbers, lengths), count, points)
    return work


@kernel_with(forceinline=True)
def _any_within(bounds: np.ndarray, row: int, start: int, stop: int, limit: np.float32) -> bool:
    within = False
    for at in range(np.uint64(start), np.uint64(stop)):
        within |= not bounds[row, at] > limit
    return within


@kernel
def search_bounds(
    metric: Metric,
    points: Points,
    bounds: np.ndarray,
    unit: float,
    queries: np.ndarray,
    nearest: Nearest,
) -> None:
    """Measure the points whose lower bound (queries x points, times `unit`) is within reach."""
    n_points = bounds.shape[1]
    numbers, lengths = np.empty(n_points, np.int64), np.empty(n_points)
    best = np.empty(nearest.distances.shape[1])
    for i in range(len(queries)):
        for slot in range(len(best)):
            best[slot] = nearest.distances[i, slot]
        query, reach, count = queries[i], best[-1] * TIE_FACTOR, 0
        limit = np.float32(reach / unit)
        for start in range(0, n_points, _SCAN_RUN):
            stop = min(start + _SCAN_RUN, n_points)
            if not _any_within(bounds, i, start, stop, limit):
                continue
            for point in range(start, stop):
                if bounds[i, point] > limit:
                    continue
                distance = distance_to(metric, points.coordinates, point, query)
                if distance <= reach:
                    numbers[count], lengths[count] = point, distance
                    count += 1
                    reach = admit(best, distance, points.counts[point])
                    limit = np.float32(reach / unit)
        if count:
            record_found(nearest, i, best, (numbers, lengths), count, points)
