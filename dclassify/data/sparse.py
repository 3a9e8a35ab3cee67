"""A SciPy sparse matrix as a table. It stays sparse, and a block is dense only while it is used."""

from typing import Any

import numpy as np
import scipy.sparse

from dclassify.data.types import Floats, Integers

MAX_SPARSE_CELLS = 2**32  # in training, which visits and bins every cell, zero or not


class SparseRows:
    """Rows of numbers that act as a 2-D array does where a table needs it."""

    ndim = 2

    def __init__(self, matrix: Any) -> None:
        if matrix.dtype.kind == "c":
            raise ValueError("Complex data not supported.")
        self.matrix = scipy.sparse.csr_array(matrix)
        if not self.matrix.has_canonical_format:  # summed on a copy: the caller's stays as it is
            self.matrix = self.matrix.copy()
            self.matrix.sum_duplicates()
        self.shape, self.dtype, self.itemsize = matrix.shape, matrix.dtype, matrix.dtype.itemsize
        self.nbytes = self.matrix.nnz * (self.itemsize + self.matrix.indices.itemsize)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> "SparseRows":
        return SparseRows(self.matrix[index])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.matrix.toarray(), dtype)

    def ranges(self) -> tuple[Floats, Floats, Integers]:
        """Each column's least and greatest value, and its number of missing values."""
        matrix, n_columns = self.matrix, self.shape[1]
        has_zeros = np.bincount(matrix.indices, minlength=n_columns) < len(self)
        lows, highs = np.where(has_zeros, 0.0, np.nan), np.where(has_zeros, 0.0, np.nan)
        np.fmin.at(lows, matrix.indices, matrix.data)
        np.fmax.at(highs, matrix.indices, matrix.data)
        return lows, highs, np.bincount(matrix.indices[np.isnan(matrix.data)], minlength=n_columns)

    def check_size(self) -> None:
        if len(self) * self.shape[1] > MAX_SPARSE_CELLS:
            raise ValueError(
                f"The sparse matrix has {len(self):,} x {self.shape[1]:,} cells, and the limit is "
                f"{MAX_SPARSE_CELLS:,}, since each block is made dense. Use fewer columns."
            )
