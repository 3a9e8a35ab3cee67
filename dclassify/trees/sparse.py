"""Node values without their zeros. Most nodes of a tree for hundreds of classes hold only a few."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from dclassify.base.state import require, require_array, require_indices
from dclassify.data.types import Floats, Integers
from dclassify.records import stored_as

MOST_DENSE_CLASSES = 64


@stored_as("trees.SparseShares")
@dataclass(frozen=True, eq=False)
class SparseShares:
    """Nodes by classes, as compressed sparse rows. It is read like the array that it stands for."""

    starts: np.ndarray
    classes: np.ndarray
    shares: Floats
    n_classes: int

    @classmethod
    def of(cls, matrix: csr_array) -> "SparseShares":
        return cls(matrix.indptr, matrix.indices, matrix.data, matrix.shape[1])

    @cached_property
    def matrix(self) -> csr_array:
        return csr_array((self.shares, self.classes, self.starts), self.shape)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.starts) - 1, self.n_classes

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: Any = None) -> Floats:
        return self.matrix.toarray().astype(dtype or np.float64, copy=False)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple):
            return np.asarray(self)[key]
        nodes = np.arange(len(self))[key]
        return self.matrix[nodes.ravel()].toarray().reshape(*nodes.shape, self.n_classes)

    def take(self, nodes: Any, axis: int = 0) -> Floats:
        return self[nodes]

    def argmax(self, axis: int = 1) -> Integers:
        return row_maxima(self.matrix)[0]

    def check(self) -> None:
        require_array("shares", self.shares, np.float64, [None])
        require_indices("classes", self.classes, self.shares.shape, self.n_classes)
        require_indices("starts", self.starts, [None], len(self.shares) + 1)
        require(self.starts[0] == 0 and self.starts[-1] == len(self.shares), "starts")
        require((np.diff(self.starts) > 0).all(), "starts")


def row_maxima(matrix: csr_array) -> tuple[Integers, Floats]:
    """Each row's first largest entry: its column and its value. No row may be empty."""
    starts = matrix.indptr[:-1]
    largest = np.maximum.reduceat(matrix.data, starts)
    is_largest = matrix.data == np.repeat(largest, np.diff(matrix.indptr))
    columns = np.where(is_largest, matrix.indices, matrix.shape[1])
    return np.minimum.reduceat(columns, starts).astype(np.int64), largest
