"""Exact search by the value difference metric when there are many classes.

As coordinates, a category would take a number for every class in every row. Here a row keeps its
levels, and the distance between two levels is computed from their few classes when it is needed.
Rows are grouped by their first category, so a level that is too far rules out all its rows at once.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from dclassify.jit import kernel, kernel_with
from dclassify.neighbors.search import (
    TIE_FACTOR,
    Metric,
    Nearest,
    Points,
    admit,
    distance_to,
    record_found,
)


class Shares(NamedTuple):
    """The class shares of all categories' levels, as compressed sparse rows."""

    first_levels: np.ndarray  # of each category
    starts: np.ndarray
    classes: np.ndarray
    values: np.ndarray


class LevelIndex:
    """Points whose coordinates after `metric.n_numbers` are rows of the `tables` of shares."""

    def __init__(self, metric: Metric, points: Points, tables: list[np.ndarray]) -> None:
        first_category = points.coordinates[:, metric.n_numbers]
        order = np.argsort(first_category, kind="stable")
        self.metric, self.points = metric, Points(*(array[order] for array in points))
        self.groups = np.searchsorted(first_category[order], np.arange(len(tables[0]) + 1))
        rows = scipy.sparse.vstack([scipy.sparse.csr_array(table) for table in tables], "csr")
        first_levels = np.cumsum([0, *map(len, tables[:-1])])
        indices = (rows.indptr.astype(np.int64), rows.indices.astype(np.int64))
        self.shares = Shares(first_levels, *indices, rows.data)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (*self.points, *self.shares, self.groups))

    def search(self, queries: np.ndarray, nearest: Nearest) -> None:
        """Improve `nearest` with these points."""
        order = np.argsort(queries[:, self.metric.n_numbers])  # equal levels share their distances
        _search(self.metric, self.points, self.groups, self.shares, queries, order, nearest)


@kernel_with(forceinline=True)
def _between_levels(
    squared: bool, shares: Shares, own: int, dense: np.ndarray, other: int
) -> float:
    """`dense` is the level `own`, with an entry for every class."""
    total, at, stop = 0.0, shares.starts[other], shares.starts[other + 1]
    for entry in range(at, stop):
        difference = abs(shares.values[entry] - dense[shares.classes[entry]])
        total += difference * difference if squared else difference
    for entry in range(shares.starts[own], shares.starts[own + 1]):
        while at < stop and shares.classes[at] < shares.classes[entry]:
            at += 1
        if at == stop or shares.classes[at] != shares.classes[entry]:
            total += shares.values[entry] ** 2 if squared else shares.values[entry]
    return total


@kernel
def _search(
    metric: Metric,
    points: Points,
    groups: np.ndarray,
    shares: Shares,
    queries: np.ndarray,
    order: np.ndarray,
    nearest: Nearest,
) -> None:
    n_numbers, n_categories, n_groups = metric.n_numbers, len(shares.first_levels), len(groups) - 1
    numbers, lengths = np.empty(len(points.counts), np.int64), np.empty(len(points.counts))
    best, dense = (
        np.empty(nearest.distances.shape[1]),
        np.empty((n_categories, nearest.votes.shape[2])),
    )
    own_levels = np.empty(n_categories, np.int64)
    # For each level, its distance from the query level that last asked for it.
    known, asked_by = np.empty(len(shares.starts)), np.full(len(shares.starts), -1)
    for i in order:
        for category in range(n_categories):
            own = own_levels[category] = shares.first_levels[category] + int(
                queries[i, n_numbers + category]
            )
            dense[category].fill(0.0)
            for entry in range(shares.starts[own], shares.starts[own + 1]):
                dense[category, shares.classes[entry]] = shares.values[entry]
        for slot in range(len(best)):
            best[slot] = nearest.distances[i, slot]
        query, reach, count = queries[i, :n_numbers], best[-1] * TIE_FACTOR, 0
        for step in range(n_groups):
            group = (own_levels[0] + step) % n_groups  # the query's own group narrows `reach` most
            for point in range(groups[group], groups[group + 1]):
                distance = 0.0
                for category in range(n_categories):
                    own = own_levels[category]
                    level = shares.first_levels[category] + int(
                        points.coordinates[point, n_numbers + category]
                    )
                    if asked_by[level] != own:
                        known[level] = _between_levels(
                            metric.squared, shares, own, dense[category], level
                        )
                        asked_by[level] = own
                    distance += known[level]
                    if distance > reach:
                        break
                if known[group] > reach:
                    break
                distance += distance_to(metric, points.coordinates, point, query)
                if distance <= reach:
                    numbers[count], lengths[count] = point, distance
                    count += 1
                    reach = admit(best, distance, points.counts[point])
        record_found(nearest, i, best, (numbers, lengths), count, points)
