"""What a tree sums over a node's rows. The rest of growth is the same for every statistic."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from dclassify.data.block import Block
from dclassify.data.types import Codes, Floats


class Statistic(Protocol):
    """Each row adds its weight to one of `n_labels` sums, and its targets to `n_targets` more."""

    @property
    def n_labels(self) -> int: ...

    @property
    def n_targets(self) -> int: ...

    @property
    def channel_weights(self) -> Floats:
        """How much each label and each target counts in the impurity."""

    @property
    def impurity_unit(self) -> float:
        """What an impurity of 1 in the kernels is in the user's units."""

    def labels(self, block: Block) -> Codes:
        """One per row, or none if all are 0."""

    def targets(self, block: Block) -> Floats:
        """Rows by targets, within [-1, 1]."""

    def restore(self, values: Floats) -> Floats:
        """Node values in the user's units."""


@dataclass(frozen=True)
class ClassCounts:
    """The weight of each class."""

    n_labels: int
    n_targets = 0
    impurity_unit = 1.0

    @property
    def channel_weights(self) -> Floats:
        return np.ones(self.n_labels)

    def labels(self, block: Block) -> Codes:
        return np.require(block.target, np.int32, ["C", "W"])

    def targets(self, block: Block) -> Floats:
        return np.empty((len(block), 0))

    def restore(self, values: Floats) -> Floats:
        return values


@dataclass(frozen=True)
class TargetSums:
    """Weighted sums of numeric targets, whose impurity is the mean squared Euclidean distance."""

    centre: Floats
    exponent: np.ndarray  # each target is divided by this power of two
    channel_weights: Floats
    impurity_unit: float
    n_labels = 1

    @classmethod
    def spanning(cls, low: Floats, high: Floats, target_weights: Floats | None) -> "TargetSums":
        """Centring and scaling lose no bits: numbers within a factor of 2 subtract exactly."""
        is_far_from_zero = (high / 2 <= low) | (low / 2 >= high)
        centre = np.where(is_far_from_zero, low / 2 + high / 2, 0.0)
        exponent = np.frexp(np.maximum(high - centre, centre - low))[1]
        weights = np.ones(len(low)) if target_weights is None else np.asarray(target_weights, float)
        counted = (high > low) & (weights > 0)
        top = int(exponent[counted].max()) if counted.any() else 0
        channel_weights = np.ldexp(weights * counted, 2 * (exponent - top))
        largest = float(channel_weights.max()) or 1.0
        with np.errstate(over="ignore"):
            unit = min(float(np.ldexp(largest, 2 * top)), np.finfo(np.float64).max)
        return cls(centre, exponent, np.append(0.0, channel_weights / largest), unit)

    @property
    def n_targets(self) -> int:
        return len(self.centre)

    def labels(self, block: Block) -> Codes:
        return np.empty(0, np.int32)

    def targets(self, block: Block) -> Floats:
        centred = np.ascontiguousarray(block.target.reshape(len(block), -1) - self.centre)
        with np.errstate(over="ignore"):  # rows without weight may lie anywhere
            return np.ldexp(centred, -self.exponent, out=centred)

    def restore(self, values: Floats) -> Floats:
        return np.ldexp(values, self.exponent) + self.centre
