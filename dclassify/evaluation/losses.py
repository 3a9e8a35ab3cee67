"""Log loss and Brier score: weighted sums over rows, which merge by addition."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dclassify.evaluation.confusion import share

LEAST_PROBABILITY = np.finfo(np.float64).eps


@dataclass(frozen=True)
class Losses:
    weight: float
    logarithmic: float
    squared: float

    @classmethod
    def of(cls, actual: np.ndarray, probabilities: np.ndarray, weights: np.ndarray) -> Self:
        """A class beyond the last column has probability 0. Missing probabilities are even."""
        n_known = probabilities.shape[1]
        probabilities = np.where(np.isnan(probabilities), 1 / n_known, probabilities)
        given = probabilities[np.arange(len(actual)), np.minimum(actual, n_known - 1)]
        given = np.where(actual < n_known, given, 0)
        logarithmic = -np.log(given.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY))
        squared = np.einsum("ij,ij->i", probabilities, probabilities) - 2 * given + 1
        if n_known == 2:
            squared /= 2  # by custom, two classes count their one error once
        return cls(weights.sum(), (weights * logarithmic).sum(), (weights * squared).sum())

    def __add__(self, other: "Losses") -> "Losses":
        return Losses(
            self.weight + other.weight,
            self.logarithmic + other.logarithmic,
            self.squared + other.squared,
        )

    @property
    def log_loss(self) -> float:
        return float(share(self.logarithmic, self.weight))

    @property
    def brier(self) -> float:
        return float(share(self.squared, self.weight))
