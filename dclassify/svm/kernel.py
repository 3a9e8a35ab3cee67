"""The four kernels, and sums of their values over many vectors.

The solver holds no kernel matrix beyond a working set's: `simd` forms sums panel by panel.
Rows are cut into tiles for the machine's idle threads. A row's sum is added up in the order of the
vectors whatever the tiles are, so it is the same for any number of threads and any batch.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from dclassify.base.state import require
from dclassify.engine import parallel_map, stop_if_cancelled
from dclassify.records import stored_as
from dclassify.svm import packing, simd
from dclassify.svm.packing import Layout

KINDS = {"linear": simd.LINEAR, "poly": simd.POLY, "rbf": simd.RBF, "sigmoid": simd.SIGMOID}
MAX_DEGREE = 100
_PARAMETERS = {
    "linear": (),
    "rbf": ("gamma",),
    "sigmoid": ("gamma", "coef0"),
    "poly": ("gamma", "coef0", "degree"),
}

# In multiply-adds, a tile is about a millisecond: worth a thread, and quick to cancel.
_TILE_WORK = 30_000_000
_WORK_PER_TERM = 8  # a kernel function, or a coefficient
_TILE_VALUES = 2**19  # of a tile that is read twice, and should still be in the cache
_LARGEST_VALUE = 1e30  # leaves room for sums in float32


@stored_as("svm.Kernel")
@dataclass(frozen=True)
class Kernel:
    """`linear`: x.z, `poly`: (gamma x.z + coef0)^degree, `rbf`: exp(-gamma |x - z|^2), or
    `sigmoid`: tanh(gamma x.z + coef0)."""

    name: str
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    def __str__(self) -> str:
        settings = (f"{name} {getattr(self, name):.4g}" for name in self.parameters)
        return ", ".join([self.name, *settings])

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names of those that appear in this kernel's formula."""
        return _PARAMETERS[self.name]

    @property
    def formula(self) -> tuple[int, float, int, float]:
        """The kernel as `simd` takes it."""
        return KINDS[self.name], float(self.gamma), int(self.degree), float(self.coef0)

    def check(self) -> None:
        is_known = self.name in KINDS and self.degree in range(1, MAX_DEGREE + 1)
        require(is_known and 0 < self.gamma < np.inf and np.isfinite(self.coef0), "the kernel")

    def paired(self, X: np.ndarray, Z: np.ndarray) -> np.ndarray:
        """The kernel of each row of `X` with the same row of `Z`, in float64."""
        X, Z = np.asarray(X, np.float64), np.asarray(Z, np.float64)
        if self.name == "rbf":
            return np.exp(-self.gamma * np.square(X - Z).sum(axis=-1))
        return self.of_products((X * Z).sum(axis=-1))

    def of_products(self, products: np.ndarray) -> np.ndarray:
        """Any kernel but the Gaussian, from the inner products."""
        if self.name == "linear":
            return products
        products = self.gamma * products + self.coef0
        return products**self.degree if self.name == "poly" else np.tanh(products)

    def require_range(self, X: np.ndarray) -> None:
        """Refuse rows whose kernel values would overflow."""
        with np.errstate(over="ignore"):
            largest = np.float64(np.einsum("ij,ij->i", X, X).max(initial=0))
            if self.name == "poly":
                largest = max(largest, (self.gamma * largest + abs(self.coef0)) ** self.degree)
        if not largest <= _LARGEST_VALUE:
            raise ValueError(
                f"The {self.name} kernel overflows on this table. "
                "Use scale='robust', or a smaller gamma or degree."
            )

    def expand(self, X: np.ndarray, vectors: np.ndarray, coefficients: Any) -> np.ndarray:
        """`K(X, vectors) @ coefficients`, which are a vector or a dense or sparse matrix."""
        if coefficients.ndim == 1:
            return self.expand(X, vectors, coefficients[:, None])[:, 0]
        if self.name == "linear" or not len(vectors):
            return X @ (coefficients.T @ np.asarray(vectors, np.float64)).T
        table = sparse.csr_array(coefficients, dtype=np.float64)
        arrays = table.indptr.astype(np.int64), table.indices.astype(np.int64), table.data.copy()
        points = Points.of(self, vectors)
        panels = Points(self, _as_matrix(X), points.layout).pack(np.arange(len(X)))
        return points.sums(panels, np.arange(len(vectors)), arrays, table.shape[1])[: len(X)]


class Points:
    """The rows of a matrix under a kernel. Methods name rows by their numbers."""

    def __init__(self, kernel: Kernel, X: np.ndarray, layout: Layout) -> None:
        self.kernel, self.X, self.layout = kernel, X, layout
        self._vectors = packing.pack_vectors(X, layout)

    @classmethod
    def of(cls, kernel: Kernel, X: np.ndarray) -> "Points":
        X = _as_matrix(X)
        if kernel.name == "rbf" and len(X):
            return cls(kernel, X, Layout.for_distances(X, kernel.gamma))
        return cls(kernel, X, Layout.for_products(X))

    @property
    def row_work(self) -> int:
        """The multiply-adds in one kernel value, on average."""
        dense, *_, entries = self._vectors
        return 1 + (dense.size + entries.size) // len(self.X)

    def pack(self, rows: np.ndarray) -> np.ndarray:
        """`rows` in the form that `expand` takes."""
        if self.kernel.name == "linear":
            return self.X[rows].astype(np.float64)
        return self.panels(rows)

    def panels(self, rows: np.ndarray) -> np.ndarray:
        return packing.pack_panels(self._vectors, rows, self.X.shape[1], simd.WIDTH)

    def block(self, rows: np.ndarray) -> tuple:
        """The kernel matrix of `rows`, padded to whole panels, with no row computed yet.

        It is the matrix, its diagonal, and the `source` from which `simd.fill_row` computes a row.
        """
        panels, vectors = self.panels(rows), packing.select(self._vectors, rows)
        matrix = np.empty((len(rows), len(panels) * simd.WIDTH), np.float32)
        diagonal = np.ones(matrix.shape[1], np.float32)
        if self.kernel.name != "rbf":
            diagonal[: len(rows)] = self.kernel.of_products(vectors[1].astype(np.float64))
        return matrix, diagonal, (self.kernel.formula, panels, vectors)

    def expand(self, packed: np.ndarray, vectors: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """`K(packed rows, vectors) @ factors`, which may be padded at the end."""
        if self.kernel.name == "linear":
            return packed @ (factors @ self.X[vectors])
        coefficients = np.arange(len(vectors) + 1), np.zeros(len(vectors), np.int64), factors
        return self.sums(packed, vectors, coefficients, 1)[:, 0]

    def sums(
        self, panels: np.ndarray, vectors: np.ndarray, coefficients: tuple, n_outputs: int
    ) -> np.ndarray:
        """Like `expand`, for the arrays of a CSR matrix with `n_outputs` columns."""
        formula, packed = self.kernel.formula, packing.select(self._vectors, vectors)
        dense, *_, entries = packed
        n_terms = len(vectors) + len(coefficients[2])
        work = simd.WIDTH * (_WORK_PER_TERM * n_terms + dense.size + entries.size)
        step = max(1, _TILE_WORK // max(work, 1))
        sums = np.zeros((len(panels), n_outputs, simd.WIDTH))

        def add_tile(tile: slice) -> None:
            stop_if_cancelled()
            simd.weighted_sums(formula, panels[tile], packed, coefficients, sums[tile])

        parallel_map(add_tile, [slice(at, at + step) for at in range(0, len(panels), step)])
        return sums.transpose(0, 2, 1).reshape(len(panels) * simd.WIDTH, n_outputs)


class Tiles:
    """Rows that are packed once, for their kernel values with any centres.

    A tile has a row for each centre and a last row of ones, for the bias.
    """

    def __init__(self, kernel: Kernel, X: np.ndarray) -> None:
        points = Points.of(kernel, X)
        self._formula, self._layout, self._n_rows = kernel.formula, points.layout, len(X)
        self._panels = points.panels(np.arange(len(X)))

    def against(
        self, centres: np.ndarray, n_values: int = _TILE_VALUES
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Runs of the rows, each with its tile of about `n_values`."""
        vectors = packing.pack_vectors(_as_matrix(centres), self._layout)
        # An odd number of panels keeps a tile's rows out of each other's cache sets.
        step = (n_values // (len(centres) + 1) // simd.WIDTH) | 1
        for at in range(0, len(self._panels), step):
            stop_if_cancelled()
            panels, first = self._panels[at : at + step], at * simd.WIDTH
            tile = np.empty((len(centres) + 1, len(panels) * simd.WIDTH), np.float32)
            simd.fill_rows((self._formula, panels, vectors), tile[:-1])
            tile[-1] = 1
            tile = tile[:, : self._n_rows - first]
            yield slice(first, first + tile.shape[1]), tile

    def matrix(self, centres: np.ndarray) -> np.ndarray:
        """All the tiles, side by side."""
        return np.hstack([tile for _, tile in self.against(centres)])


def _as_matrix(X: np.ndarray) -> np.ndarray:
    X = np.asarray(X, np.float32)
    return X if X.flags.carray else X.copy()
