"""Rows in the two forms that `simd` reads.

*Vectors* are read one at a time: their dense columns, then the squared norms and the CSR arrays of
their sparse ones. *Panels* hold the same columns for a run of rows, column by column, with the
squared norms as one more.
"""

from typing import NamedTuple

import numpy as np

from dclassify.jit import kernel_with, nonallocating_kernel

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
        ends, counts = np.stack([X[0], X[0]]), np.zeros((2, X.shape[1]), np.int64)
        _count_ends(X, ends, counts)
        (low, high), (n_low, n_high) = ends, counts
        is_small = gamma * np.square(high - low, dtype=np.float64) <= _INDICATOR_LIMIT
        is_sparse = is_small & (n_low + n_high >= len(X))
        dense, sparse = np.flatnonzero(~is_sparse), np.flatnonzero(is_sparse)[::-1]
        order = np.concatenate([dense, sparse]).astype(np.uint32)
        origin = np.where(n_low >= n_high, low, high) * is_sparse
        return cls(order, origin[order], len(dense))


def pack_vectors(X: np.ndarray, layout: Layout) -> tuple:
    # Room for every cell costs little, since only the pages that are written take up memory.
    vectors = _empty_vectors(len(X), layout.n_dense, len(X) * (X.shape[1] - layout.n_dense))
    _fill_vectors(X, layout.order, layout.origin, vectors)
    dense, norms, starts, columns, entries = vectors
    return dense, norms, starts, columns[: starts[-1]], entries[: starts[-1]]


def select(vectors: tuple, rows: np.ndarray) -> tuple:
    """Some of the vectors, side by side in memory."""
    dense, _, starts, _, _ = vectors
    chosen = _empty_vectors(len(rows), dense.shape[1], (starts[rows + 1] - starts[rows]).sum())
    _copy_vectors(vectors, rows, chosen)
    return chosen


def pack_panels(vectors: tuple, rows: np.ndarray, n_columns: int, width: int) -> np.ndarray:
    """Some of the vectors as panels x (columns + 1) x `width`, padded with rows of zeros."""
    panels = np.zeros((-(-len(rows) // width), n_columns + 1, width), np.float32)
    _fill_panels(vectors, rows, panels)
    return panels


def _empty_vectors(n_vectors: int, n_dense: int, n_entries: int) -> tuple:
    dense, norms = np.empty((n_vectors, n_dense), np.float32), np.zeros(n_vectors, np.float32)
    columns, entries = np.empty(n_entries, np.uint32), np.empty(n_entries, np.float32)
    return dense, norms, np.zeros(n_vectors + 1, np.int64), columns, entries


@nonallocating_kernel
def _count_ends(X: np.ndarray, ends: np.ndarray, counts: np.ndarray) -> None:
    """Find each column's least and greatest value, and count how often they occur."""
    for row in range(X.shape[0]):
        for column in range(X.shape[1]):
            value, low, high = X[row, column], ends[0, column], ends[1, column]
            ends[0, column] = value if value < low else low
            ends[1, column] = value if value > high else high
    for row in range(X.shape[0]):
        for column in range(X.shape[1]):
            counts[0, column] += X[row, column] == ends[0, column]
            counts[1, column] += X[row, column] == ends[1, column]


@kernel_with(allocates=False, fastmath={"contract"})  # norms must round as `simd`'s products do
def _fill_vectors(X: np.ndarray, order: np.ndarray, origin: np.ndarray, vectors: tuple) -> None:
    dense, norms, starts, columns, entries = vectors
    at = 0
    for j in range(X.shape[0]):
        for column in range(dense.shape[1]):
            dense[j, column] = X[j, order[column]]
        for column in range(np.uint64(dense.shape[1]), np.uint64(X.shape[1])):
            columns[at], entries[at] = column, X[j, order[column]] - origin[column]
            at += entries[at] != 0
        starts[j + 1] = at
        for entry in range(starts[j], at):
            norms[j] += entries[entry] * entries[entry]


@nonallocating_kernel
def _copy_vectors(vectors: tuple, rows: np.ndarray, chosen: tuple) -> None:
    all_dense, all_norms, all_starts, all_columns, all_entries = vectors
    dense, norms, starts, columns, entries = chosen
    at = 0
    for j in range(len(rows)):
        row = rows[j]
        for column in range(dense.shape[1]):
            dense[j, column] = all_dense[row, column]
        for entry in range(all_starts[row], all_starts[row + 1]):
            columns[at], entries[at] = all_columns[entry], all_entries[entry]
            at += 1
        norms[j], starts[j + 1] = all_norms[row], at


@nonallocating_kernel
def _fill_panels(vectors: tuple, rows: np.ndarray, panels: np.ndarray) -> None:
    dense, norms, starts, columns, entries = vectors
    for i in range(len(rows)):
        row, panel, lane = rows[i], i // panels.shape[2], i % panels.shape[2]
        for column in range(dense.shape[1]):
            panels[panel, column, lane] = dense[row, column]
        for at in range(starts[row], starts[row + 1]):
            panels[panel, columns[at], lane] = entries[at]
        panels[panel, panels.shape[1] - 1, lane] = norms[row]
