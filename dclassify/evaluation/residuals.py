"""Weighted errors of numeric predictions, per target, in a form that merges over blocks.

The targets' spread is kept as a mean and a sum of squared deviations from it, merged by the
parallel variance formula, so that R^2 keeps its precision far from zero.
"""

from dataclasses import astuple, dataclass
from typing import Self

import numpy as np

from dclassify.evaluation.confusion import share


@dataclass(frozen=True)
class Residuals:
    """Sums over the rows that have a prediction. Each array has one value per target."""

    weight: float
    undecided: float
    mean: np.ndarray
    deviation: np.ndarray
    signed: np.ndarray
    absolute: np.ndarray
    squared: np.ndarray
    largest: np.ndarray

    @classmethod
    def of(cls, actual: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> Self:
        """From n x T arrays. A row with a missing prediction is undecided."""
        decided = ~np.isnan(predicted).any(axis=1)
        undecided = float(weights[~decided].sum())
        actual, weights = actual[decided], weights[decided, None]
        errors = predicted[decided] - actual
        mean = _mean(actual, weights)
        return cls(
            weight=float(weights.sum()),
            undecided=undecided,
            mean=mean,
            deviation=(weights * (actual - mean) ** 2).sum(axis=0),
            signed=(weights * errors).sum(axis=0),
            absolute=(weights * np.abs(errors)).sum(axis=0),
            squared=(weights * errors**2).sum(axis=0),
            largest=np.abs(errors).max(axis=0, initial=0),
        )

    def __add__(self, other: "Residuals") -> "Residuals":
        weight = self.weight + other.weight
        pull = other.weight / weight if weight else 0.0
        gap = other.mean - self.mean
        return Residuals(
            weight=weight,
            undecided=self.undecided + other.undecided,
            mean=self.mean + pull * gap,
            deviation=self.deviation + other.deviation + self.weight * pull * gap**2,
            signed=self.signed + other.signed,
            absolute=self.absolute + other.absolute,
            squared=self.squared + other.squared,
            largest=np.maximum(self.largest, other.largest),
        )

    @property
    def undecided_share(self) -> float:
        return float(share(self.undecided, self.weight + self.undecided))

    def per_target(self) -> dict[str, np.ndarray]:
        mse = share(self.squared, self.weight)
        measures = {
            "rmse": np.sqrt(mse),
            "mse": mse,
            "mae": share(self.absolute, self.weight),
            "max_error": self.largest,
            # A constant target scores 1 if it is met and 0 if not, as in scikit-learn.
            "r2": np.where(
                self.deviation > 0, 1 - share(self.squared, self.deviation), self.squared == 0
            ),
            "bias": share(self.signed, self.weight),
        }
        return {name: np.where(self.weight > 0, value, np.nan) for name, value in measures.items()}

    def overall(self, name: str) -> float:
        """The largest of the targets' largest errors, and the mean of any other measure."""
        values = self.per_target()[name]
        return float(values.max() if name == "max_error" else values.mean())


@dataclass(frozen=True)
class Intervals:
    """Weighted sums over the rows that have an interval."""

    weight: float
    inside: float
    widths: float

    @classmethod
    def of(cls, actual: np.ndarray, intervals: np.ndarray, weights: np.ndarray) -> Self:
        decided = ~np.isnan(intervals[:, 0])
        actual, (lower, upper), weights = actual[decided, 0], intervals[decided].T, weights[decided]
        inside = (lower <= actual) & (actual <= upper)
        return cls(weights.sum(), weights[inside].sum(), (weights * (upper - lower)).sum())

    def __add__(self, other: "Intervals") -> "Intervals":
        return Intervals(*np.add(astuple(self), astuple(other)))

    @property
    def coverage(self) -> float:
        return float(share(self.inside, self.weight))

    @property
    def width(self) -> float:
        return float(share(self.widths, self.weight))


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    if len(values) == 0:
        return np.zeros(values.shape[1])
    # Measured from the first row, a constant target has a mean that is exact, and so no spread.
    return values[0] + (weights * (values - values[0])).sum(axis=0) / weights.sum()
