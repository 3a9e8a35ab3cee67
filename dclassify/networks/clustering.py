"""One-pass clustering that places the units of an RBF network (the leader method, Hartigan 1975).

A row joins the nearest cluster of its class whose centre is within the radius, or starts a cluster.
When there are too many, the radius grows and the clusters so far are clustered in the same way.
That is also how the clusters of two blocks merge, so no more than the limit are ever held or sent.
"""

from typing import NamedTuple

import numpy as np

from dclassify.jit import kernel_with

_GROWTH = 1.04  # small, because in d dimensions the number of clusters falls by its d-th power
_ROOM = 0.97  # growth goes on until the clusters fill less than this share of the limit


class Clusters(NamedTuple):
    """Per cluster: mean, weight, weighted sum of squared distances to the mean, and class."""

    centres: np.ndarray
    weights: np.ndarray
    scatter: np.ndarray
    classes: np.ndarray

    def first(self, count: int) -> "Clusters":
        return Clusters(*(array[:count].copy() for array in self))


class Clustering(NamedTuple):
    """Clusters and the radius at which they were found."""

    clusters: Clusters
    radius: float


def single_rows(inputs: np.ndarray, weight: np.ndarray, classes: np.ndarray) -> Clusters:
    """Each row as a cluster of its own."""
    return Clusters(
        inputs.astype(np.float64),
        weight.astype(np.float64),
        np.zeros(len(weight)),
        classes.astype(np.int64),
    )


def cluster(items: Clusters, radius: float, limit: int) -> Clustering:
    """Merge `items`, in order, into at most `limit` clusters, or one per class if that is more."""
    n_classes = len(np.unique(items.classes))
    limit = max(limit, n_classes)
    size = min(limit + 1, len(items.weights))
    found = Clusters(*(np.zeros((size, *array.shape[1:]), array.dtype) for array in items))
    count, done = _absorb(found, 0, items, 0, radius, limit)
    while count > limit:
        while count > max(_ROOM * limit, n_classes):
            radius *= _GROWTH
            count, _ = _absorb(found, 0, found.first(count), 0, radius, limit + 1)
        count, done = _absorb(found, count, items, done, radius, limit)
    return Clustering(found.first(count), radius)


def merge_clusterings(left: Clustering, right: Clustering, limit: int) -> Clustering:
    """The clustering of two blocks' rows together."""
    both = Clusters(*map(np.concatenate, zip(left.clusters, right.clusters, strict=True)))
    return cluster(both, max(left.radius, right.radius), limit)


@kernel_with(fastmath={"reassoc", "contract"})
def _absorb(
    found: Clusters, count: int, items: Clusters, start: int, radius: float, limit: int
) -> tuple[int, int]:
    """Add items to the first `count` of `found` until they end or the limit is passed.

    Returns the number of clusters and the next item.
    """
    centres, weights, scatter, classes = found
    for item in range(start, len(items.weights)):
        nearest, least = -1, np.inf
        for other in range(count):
            if classes[other] == items.classes[item]:
                squared = 0.0
                for column in range(centres.shape[1]):
                    squared += (centres[other, column] - items.centres[item, column]) ** 2
                if squared < least:
                    nearest, least = other, squared
        if nearest < 0 or least > radius * radius:
            nearest, least, count = count, 0.0, count + 1
            weights[nearest], scatter[nearest], classes[nearest] = 0, 0, items.classes[item]
            for column in range(centres.shape[1]):
                centres[nearest, column] = items.centres[item, column]
        share = items.weights[item] / (weights[nearest] + items.weights[item])
        scatter[nearest] += items.scatter[item] + weights[nearest] * share * least
        weights[nearest] += items.weights[item]
        for column in range(centres.shape[1]):
            centres[nearest, column] += share * (
                items.centres[item, column] - centres[nearest, column]
            )
        if count > limit:
            return count, item + 1
    return count, len(items.weights)
