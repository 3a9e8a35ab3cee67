"""The hidden layer of an RBF network: a spherical Gaussian on each cluster.

A unit's variance is its cluster's mean squared radius plus the mean squared distance to the nearest
other centres. The second term makes neighbours overlap, gives a cluster of one row a width, and
widens the units where rows are sparse.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from dclassify.data.block import Block
from dclassify.data.types import Floats
from dclassify.engine import Job, summarise
from dclassify.networks.clustering import Clustering, merge_clusterings, single_rows
from dclassify.networks.objective import Source

_NEAREST_CENTRES = 5
_FIRST_RADIUS = 0.02  # of the rows' typical distance from their mean
_LEAST_EXPONENT = -300.0  # the product of two values must stay clear of the slow subnormal numbers


class Units(NamedTuple):
    centres: Floats
    variances: Floats
    radius: float


def place_units(source: Source, by_class: bool, radius: float | None, limit: int) -> Job[Units]:
    """At most `limit` units, in one pass. With no `radius`, as many as that allows."""
    first = radius or _FIRST_RADIUS * source.spread or 1.0
    visit = partial(_cluster_block, source, by_class, first, limit)
    clusters, radius = yield from summarise(visit, partial(merge_clusterings, limit=limit))
    variances = clusters.scatter / clusters.weights + _squared_spacing(clusters.centres)
    return Units(clusters.centres, np.maximum(variances, radius**2 / 4), radius)


def exponent_factors(centres: Floats, variances: Floats) -> Floats:
    """Per unit, the factors of [x, 1, |x|^2] in -|x - centre|^2 / (2 variance)."""
    norms = (centres**2).sum(axis=1)
    return np.column_stack([centres, -norms / 2, np.full(len(centres), -0.5)]) / variances[:, None]


def gaussian_values(factors: Floats, inputs: np.ndarray) -> Floats:
    """Rows by units."""
    norms = np.square(inputs, dtype=np.float64).sum(axis=1)
    exponents = np.column_stack([inputs, np.ones(len(inputs)), norms]) @ factors.T
    return np.exp(exponents.clip(_LEAST_EXPONENT, 0, out=exponents), out=exponents)


def _cluster_block(
    source: Source, by_class: bool, radius: float, limit: int, block: Block
) -> Clustering:
    found = Clustering(
        single_rows(np.empty((0, source.coordinates.width)), *np.empty((2, 0))), radius
    )
    for inputs, target, weight in source.runs(block):
        classes = target[:, 0] if by_class else np.zeros(len(weight))
        found = merge_clusterings(found, Clustering(single_rows(inputs, weight, classes), 0), limit)
    return found


def _squared_spacing(centres: Floats) -> Floats:
    count = min(_NEAREST_CENTRES, len(centres) - 1)
    distances, _ = KDTree(centres).query(centres, k=range(1, count + 2))
    return (distances**2).sum(axis=1) / max(count, 1)
