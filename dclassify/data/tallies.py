"""Weighted sums by class."""

import numpy as np

from dclassify.data.types import Codes, Floats, Integers
from dclassify.jit import kernel


@kernel
def class_totals(classes: Codes, weights: Floats, n_classes: int) -> tuple[Floats, Integers, float]:
    """Each class's weight and its rows of positive weight, and the largest weight."""
    sums = np.zeros(n_classes)
    counts = np.zeros(n_classes, dtype=np.int64)
    largest = 0.0
    for row in range(len(classes)):
        sums[classes[row]] += weights[row]
        counts[classes[row]] += weights[row] > 0
        largest = max(largest, weights[row])
    return sums, counts, largest
