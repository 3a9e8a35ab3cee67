"""Clustering features: all that is remembered of a group of rows.

A feature holds the rows' count, weight, mean and scatter (the weighted sum of squared distances to
the mean). Unlike the raw sums of the original BIRCH, these keep their precision far from zero
(Lang and Schubert, "BETULA", 2020). The scatter is kept twice: of the scaled columns, which steers
the clustering, and in the table's own units, which is what users read.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dclassify.jit import kernel

COUNT, WEIGHT, SCATTER, RAW_SCATTER, MEAN = range(5)


@dataclass(frozen=True)
class Balls:
    """A row of `features` per ball: count, weight, two scatters, then the mean."""

    features: np.ndarray
    units: np.ndarray  # per column, what a step of 1 is in the table

    @classmethod
    def of_rows(cls, points: np.ndarray, weight: np.ndarray, units: np.ndarray) -> Self:
        """A ball of radius zero for every row."""
        features = np.empty((len(points), MEAN + points.shape[1]))
        features[:, COUNT] = 1
        features[:, WEIGHT] = weight
        features[:, SCATTER:MEAN] = 0
        features[:, MEAN:] = points
        return cls(features, units)

    @classmethod
    def concatenate(cls, parts: Sequence["Balls"]) -> Self:
        return cls(np.concatenate([part.features for part in parts]), parts[0].units)

    @staticmethod
    def bytes_for(n_balls: int, n_columns: int) -> int:
        return 8 * n_balls * (MEAN + n_columns)

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Balls":
        if isinstance(chosen, np.ndarray) and chosen.dtype != bool:
            return Balls(self.features.take(chosen, axis=0), self.units)  # faster than indexing
        return Balls(self.features[chosen], self.units)

    @property
    def n_columns(self) -> int:
        return self.features.shape[1] - MEAN

    @property
    def count(self) -> np.ndarray:
        return self.features[:, COUNT]

    @property
    def weight(self) -> np.ndarray:
        return self.features[:, WEIGHT]

    @property
    def scatter(self) -> np.ndarray:
        return self.features[:, SCATTER]

    @property
    def centre(self) -> np.ndarray:
        return self.features[:, MEAN:]

    @property
    def radius(self) -> np.ndarray:
        """The root mean squared distance of a ball's rows to its centre."""
        return np.sqrt(self.scatter / self.weight)

    @property
    def raw_radius(self) -> np.ndarray:
        return np.sqrt(self.features[:, RAW_SCATTER] / self.weight)

    def pooled(self, group: np.ndarray, n_groups: int) -> "Balls":
        """The union of the balls in each group. A group without any has a count of zero."""
        pools = Balls(np.zeros((n_groups, self.features.shape[1])), self.units)
        pools.absorb(self, group)
        return pools

    def absorb(self, others: "Balls", place: np.ndarray) -> None:
        """Add each of `others` to the ball at its `place`."""
        _pool(others.features, self.units, place.astype(np.int64, copy=False), self.features)


@kernel
def _pool(features: np.ndarray, units: np.ndarray, group: np.ndarray, pools: np.ndarray) -> None:
    """Add each feature to its group's, by the parallel variance formula."""
    for i in range(len(features)):
        if features[i, COUNT] == 0:
            continue
        g = group[i]
        share = features[i, WEIGHT] / (pools[g, WEIGHT] + features[i, WEIGHT])
        squared = raw = 0.0
        for j in range(MEAN, features.shape[1]):
            difference = features[i, j] - pools[g, j]
            pools[g, j] += share * difference
            squared += difference**2
            raw += (difference * units[j - MEAN]) ** 2
        pools[g, SCATTER] += features[i, SCATTER] + pools[g, WEIGHT] * share * squared
        pools[g, RAW_SCATTER] += features[i, RAW_SCATTER] + pools[g, WEIGHT] * share * raw
        pools[g, WEIGHT] += features[i, WEIGHT]
        pools[g, COUNT] += features[i, COUNT]
