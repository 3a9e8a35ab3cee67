"""Rows in the two forms that `simd` reads.

*Vectors* are read one at a time: their dense columns, then the squared norms and the CSR arrays of
their sparse ones. *Panels* hold the same columns for a run of rows, column by column, with the
squared norms as one more.
"""

from typing import NamedTuple

import numpy as np

from dclassify.jit import kernel, kernel_with

# The largest gamma * step^2 at which an indicator's squared norm is still exact enough in float32.
_INDICATOR_LIMIT = 16.0


class Layout(NamedTuple):
    """How columns are packed: in `order`, less `origin`; zeros after `n_dense` cost nothing."""

    order: np.ndarray
    origin: np.ndarray
    n_dense: int

    @classmethod
    def for_products(cls, X: np.ndarray) -> "Layout":
        return cls(np.arange(X.shape[1], dtype=np.uint32), np.zeros(X.shape[1], np.float32), 0)

    @classmethod
    def for_distances(cls, X: np.ndarray, gamma: float) -> "Layout":
        """Two-valued columns go last, shifted so that their commoner value is zero."""
        return cls(*_indicators_last(X, float(gamma)))


@kernel
def _indicators_last(X: np.ndarray, gamma: float) -> tuple[np.ndarray, np.ndarray, int]:
    low, high, n_low, n_high = _column_ends(X)
    order, origin = np.empty(len(low), np.uint32), np.zeros(len(low), np.float32)
    n_dense, first_sparse = 0, len(low)
    for column in range(len(low)):
        is_small = gamma * np.float64(high[column] - low[column]) ** 2 <= _INDICATOR_LIMIT
        if is_small and n_low[column] + n_high[column] >= len(X):
            first_sparse -= 1
            order[first_sparse] = column
            origin[first_sparse] = low[column] if n_low[column] >= n_high[column] else high[column]
        else:
            order[n_dense] = column
            n_dense += 1
    return order, origin, n_dense


@kernel
def _column_ends(X: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each column's least and greatest value, and how often they occur."""
    low, high = X[0].copy(), X[0].copy()
    n_low, n_high = np.zeros(len(low), np.int64), np.zeros(len(low), np.int64)
    for row in range(len(X)):
        for column in range(len(low)):
            low[column] = min(low[column], X[row, column])
            high[column] = max(high[column], X[row, column])
    for row in range(len(X)):
        for column in range(len(low)):
            n_low[column] += X[row, column] == low[column]
            n_high[column] += X[row, column] == high[column]
    return low, high, n_low, n_high


@kernel_with(fastmath={"contract"})
def pack_vectors(X: np.ndarray, layout: tuple) -> tuple:
    order, origin, n_dense = layout
    dense, norms = np.empty((len(X), n_dense), np.float32), np.zeros(len(X), np.float32)
    starts = np.zeros(len(X) + 1, np.int64)
    # Only the pages that are written take up memory.
    columns = np.empty(len(X) * (len(order) - n_dense), np.uint32)
    entries = np.empty(len(columns), np.float32)
    at = 0
    for j in range(len(X)):
        for column in range(n_dense):
            dense[j, column] = X[j, order[column]]
        for column in range(np.uint64(n_dense), np.uint64(len(order))):
            columns[at], entries[at] = column, X[j, order[column]] - origin[column]
            at += entries[at] != 0
        starts[j + 1] = at
        for entry in range(starts[j], at):
            norms[j] += entries[entry] * entries[entry]
    return dense, norms, starts, columns[:at], entries[:at]


@kernel
def select(vectors: tuple, rows: np.ndarray) -> tuple:
    """Some of the vectors, side by side in memory."""
    all_dense, all_norms, all_starts, all_columns, all_entries = vectors
    dense = np.empty((len(rows), all_dense.shape[1]), np.float32)
    norms, starts = np.empty(len(rows), np.float32), np.zeros(len(rows) + 1, np.int64)
    for j, row in enumerate(rows):
        norms[j], starts[j + 1] = all_norms[row], starts[j] + all_starts[row + 1] - all_starts[row]
        for column in range(dense.shape[1]):
            dense[j, column] = all_dense[row, column]
    columns, entries = np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.float32)
    for j, row in enumerate(rows):
        shift = all_starts[row] - starts[j]
        for at in range(starts[j], starts[j + 1]):
            columns[at], entries[at] = all_columns[at + shift], all_entries[at + shift]
    return dense, norms, starts, columns, entries


@kernel
def pack_panels(vectors: tuple, rows: np.ndarray, n_columns: int, width: int) -> np.ndarray:
    """Some of the vectors as panels x (columns + 1) x `width`, padded with rows of zeros."""
    dense, norms, starts, columns, entries = vectors
    panels = np.zeros((-(-len(rows) // width), n_columns + 1, width), np.float32)
    for i, row in enumerate(rows):
        panel, lane = divmod(i, width)
        for column in range(dense.shape[1]):
            panels[panel, column, lane] = dense[row, column]
        for at in range(starts[row], starts[row + 1]):
            panels[panel, columns[at], lane] = entries[at]
        panels[panel, n_columns, lane] = norms[row]
    return panels


@kernel
def distinct_rows(rows: np.ndarray, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique(rows, return_inverse=True)` for numbers under `n_rows`, without sorting."""
    place_of, distinct = np.zeros(n_rows, np.int64), np.empty(n_rows, np.int64)
    for row in rows:
        place_of[row] = 1
    n_distinct = 0
    for row in range(n_rows):
        is_used, place_of[row], distinct[n_distinct] = place_of[row], n_distinct, row
        n_distinct += is_used
    places = np.empty(len(rows), np.int64)
    for i, row in enumerate(rows):
        places[i] = place_of[row]
    return distinct[:n_distinct], places


@kernel_with(fastmath={"reassoc"})
def largest_squared_norm(X: np.ndarray) -> float:
    largest = 0.0
    for row in range(len(X)):
        norm = 0.0
        for column in range(X.shape[1]):
            norm += np.float64(X[row, column]) ** 2
        largest = max(largest, np.inf if np.isnan(norm) else norm)
    return largest
