"""Kernels that number a block's values, and count them with whole-number weights.

Column j owns the slots from `slot_starts[j]`: the first for a missing value (code -1), then one for
each value.
"""

import numpy as np

from dclassify.jit import kernel


@kernel
def encode(
    values: np.ndarray,
    is_category: np.ndarray,
    starts: np.ndarray,
    entries: np.ndarray,
    gap_codes: np.ndarray,
) -> np.ndarray:
    """Each cell's value under a `Coding`, or its column's entry of `gap_codes` if it has none."""
    codes = np.empty(values.shape, np.int32)
    for row in range(len(values)):
        for column in range(values.shape[1]):
            cell, code = values[row, column], 0
            if np.isnan(cell):
                code = -1
            elif is_category[column]:
                code = int(entries[starts[column] + int(cell)])
            else:
                for cut in range(np.uint64(starts[column]), np.uint64(starts[column + 1])):
                    code += cell > entries[cut]
            codes[row, column] = code if code >= 0 else gap_codes[column]
    return codes


@kernel
def count_bins(
    values: np.ndarray,
    bins: np.ndarray,
    classes: np.ndarray,
    weights: np.ndarray,
    is_category: np.ndarray,
    starts: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add to `counts[fine bin or level, class]`. Levels are read from `values`, unpooled."""
    for row, weight in enumerate(weights):
        if weight:
            for column in range(values.shape[1]):
                cell = values[row, column]
                if not np.isnan(cell):
                    place = int(cell) if is_category[column] else int(bins[row, column])
                    counts[starts[column] + place, classes[row]] += weight


@kernel
def count_slots(
    codes: np.ndarray,
    classes: np.ndarray,
    weights: np.ndarray,
    slot_starts: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add to `counts[slot, class]`."""
    for row, weight in enumerate(weights):
        if weight:
            for column in range(codes.shape[1]):
                counts[slot_starts[column] + codes[row, column] + 1, classes[row]] += weight
