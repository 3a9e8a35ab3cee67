"""The space in which a kernel machine measures distances: encoded rows, under a learned metric."""

import hashlib
import pickle
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dclassify.base.state import require, require_array, require_indices
from dclassify.data.encoding import Encoder
from dclassify.data.types import Floats, Integers
from dclassify.jit import kernel_with
from dclassify.records import stored_as


@stored_as("svm.Metric")
@dataclass(frozen=True)
class Metric:
    """An invertible linear map: every column is scaled, and some are then mixed by a matrix."""

    scales: Floats
    mixed: Integers
    matrix: Floats  # the mixed columns x their images

    @classmethod
    def of_scales(cls, scales: Floats) -> "Metric":
        return cls(scales, np.empty(0, np.int64), np.empty((0, 0)))

    @property
    def stretches(self) -> Floats:
        """The length of the image of a unit step along each column."""
        lengths = self.scales.copy()
        lengths[self.mixed] *= np.linalg.norm(self.matrix, axis=1)
        return lengths

    def stretched(self, factors: Floats) -> "Metric":
        """This map, and then a factor for each axis of its image."""
        scales = self.scales * factors
        scales[self.mixed] = self.scales[self.mixed]
        return Metric(scales, self.mixed, self.matrix * factors[self.mixed])

    def apply(self, X: np.ndarray) -> np.ndarray:
        mapped = X * self.scales.astype(X.dtype)
        if len(self.mixed):
            _mix(mapped, self.mixed, self.matrix, np.empty(len(self.mixed)))
        return mapped

    def undo(self, mapped: Floats) -> Floats:
        X = mapped.copy()
        X[:, self.mixed] = mapped[:, self.mixed] @ np.linalg.inv(self.matrix)
        return X / self.scales

    def check(self, width: int) -> None:
        require_array("the scales", self.scales, np.float64, [width])
        require_indices("the mixed columns", self.mixed, [None], width)
        require_array("the metric", self.matrix, np.float64, [len(self.mixed)] * 2)
        require(np.isfinite(self.scales).all() and np.isfinite(self.matrix).all(), "the metric")


@kernel_with(allocates=False, fastmath={"contract"})
def _mix(X: np.ndarray, mixed: Integers, matrix: Floats, image: Floats) -> None:
    """A product by BLAS would round a row differently according to the rows around it."""
    for row in range(X.shape[0]):
        for j in range(len(image)):
            image[j] = 0.0
        for i in range(len(image)):
            value = X[row, mixed[i]]
            for j in range(len(image)):
                image[j] += value * matrix[i, j]
        for j in range(len(image)):
            X[row, mixed[j]] = image[j]


class Coordinates(NamedTuple):
    """How a table's values become points, and back."""

    encoder: Encoder
    metric: Metric | None = None

    @property
    def width(self) -> int:
        return self.encoder.width

    @property
    def key(self) -> bytes:
        """A name under which jobs with the same coordinates can share a result."""
        return hashlib.sha256(pickle.dumps(self)).digest()

    @property
    def units(self) -> Floats:
        """How long a step of 1 along each axis is in the table's own units."""
        if self.metric is None:
            return self.encoder.units
        units, mixed = self.encoder.units / self.metric.scales, self.metric.mixed
        units[mixed] = np.linalg.norm(np.linalg.inv(self.metric.matrix) * units[mixed], axis=1)
        return units

    def transform(self, values: Floats, dtype: Any = np.float32) -> np.ndarray:
        X = self.encoder.transform(values, dtype=dtype)
        return X if self.metric is None else self.metric.apply(X)

    def in_table_units(self, points: Floats) -> Floats:
        encoded = points if self.metric is None else self.metric.undo(points)
        return encoded * self.encoder.units + self.encoder.origins
