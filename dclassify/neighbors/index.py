"""Exact search of one set of rows, by a k-d tree where that prunes and by matrix products if not.

The products run in float32 and only rule points out: they give a lower bound with room for every
rounding error, and whatever it leaves is measured in float64. So both ways give the same answer,
and a few trial queries can choose between them.
"""

from functools import cached_property

import numpy as np

from dclassify.neighbors.kdtree import build_tree, number_distinct
from dclassify.neighbors.search import Metric, Nearest, Points, search_bounds, search_tree

_TRIAL_QUERIES = 16
_PRODUCT_SPEEDUP = 6  # pairs that a product rules out in the time of one exact distance
_TILE_QUERIES, _TILE_POINTS = 256, 1024
_CODE_BUCKETS = 8


def no_neighbors(n_queries: int, k: int, width: int) -> Nearest:
    """The answer before any point has been searched."""
    return Nearest(np.full((n_queries, k), np.inf), np.zeros((n_queries, k, width)))


def merge_equal_rows(
    coordinates: np.ndarray, first_outputs: np.ndarray, votes: np.ndarray
) -> Points:
    """One point for all the rows that have the same coordinates and vote for the same outputs."""
    keys = np.column_stack([coordinates, first_outputs])
    numbers, firsts = number_distinct(np.ascontiguousarray(keys).view(np.uint64))
    sums = np.column_stack([np.bincount(numbers, each) for each in votes.T])
    outputs = first_outputs[firsts].astype(np.int64)
    return Points(coordinates.take(firsts, axis=0), np.bincount(numbers), outputs, sums)


class Index:
    """Points, with the structures that speed up searching them."""

    def __init__(self, metric: Metric, points: Points) -> None:
        self.metric, self.points = metric, points
        self.tree = build_tree(points.coordinates)

    @property
    def nbytes(self) -> int:
        factors = self.points.coordinates.nbytes // 2  # about; they are made when first needed
        return factors + sum(array.nbytes for array in (*self.points, *self.tree))

    def search(self, queries: np.ndarray, nearest: Nearest) -> None:
        """Improve `nearest` with these points."""
        trial, rest = slice(_TRIAL_QUERIES), slice(_TRIAL_QUERIES, None)
        work = self.search_by_tree(queries[trial], nearest.of(trial))
        prunes = work * _PRODUCT_SPEEDUP < _TRIAL_QUERIES * len(self.points.counts)
        search = (
            self.search_by_tree if prunes or not self.metric.squared else self.search_by_products
        )
        if len(queries) > _TRIAL_QUERIES:
            search(queries[rest], nearest.of(rest))

    def search_by_tree(self, queries: np.ndarray, nearest: Nearest) -> int:
        return search_tree(self.metric, self.points, self.tree, queries, nearest)

    def search_by_products(self, queries: np.ndarray, nearest: Nearest) -> None:
        """Euclidean only: |q - x|^2 is the product of [-2q, 1, |q|^2] and [x, |x|^2, 1]."""
        for first in range(0, len(queries), _TILE_QUERIES):
            some = slice(first, first + _TILE_QUERIES)
            left = self._augmented(queries[some], factor=-2.0, norm_column=-1)
            for start in range(0, len(self.points.counts), _TILE_POINTS):
                tile = slice(start, start + _TILE_POINTS)
                with np.errstate(all="ignore"):
                    bounds = left @ self._factors[tile].T
                points = Points(*(array[tile] for array in self.points))
                search_bounds(
                    self.metric, points, bounds, self._extent**2, queries[some], nearest.of(some)
                )

    @cached_property
    def _origin(self) -> np.ndarray:
        return self.points.coordinates[:, : self.metric.n_numbers].mean(axis=0)

    @cached_property
    def _extent(self) -> float:
        """The size of the points' box, which float32 might not hold."""
        return float(np.ptp(self.tree.boxes[0], axis=0).max(initial=1e-100))

    @cached_property
    def _factors(self) -> np.ndarray:
        return self._augmented(self.points.coordinates, factor=1.0, norm_column=-2)

    def _augmented(self, coordinates: np.ndarray, factor: float, norm_column: int) -> np.ndarray:
        numbers, codes = np.hsplit(coordinates, [self.metric.n_numbers])
        # Codes in different buckets differ, so indicators of buckets never overstate a distance.
        buckets = (codes % _CODE_BUCKETS)[:, :, None] == np.arange(_CODE_BUCKETS)
        indicators = buckets.reshape(len(codes), -1) * 0.5**0.5
        vectors = np.hstack([numbers - self._origin, indicators]) / self._extent
        limits = np.finfo(np.float32)
        slack = 4 * (vectors.shape[1] + 4) * float(limits.eps)
        augmented = np.ones((len(vectors), vectors.shape[1] + 2), np.float32)
        with np.errstate(over="ignore"):
            augmented[:, :-2] = vectors * factor
            norms = np.einsum("ij,ij->i", vectors, vectors)
            augmented[:, norm_column] = norms * (1 - slack) - float(limits.tiny)
        return augmented
