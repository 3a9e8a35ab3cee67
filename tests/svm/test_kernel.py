import numpy as np
import pytest
from scipy import sparse

from dclassify.engine import on_threads
from dclassify.svm import simd
from dclassify.svm.kernel import Kernel, Points

KERNELS = [
    Kernel("linear"),
    Kernel("poly", 0.2, 3, 1.0),
    Kernel("rbf", 0.3),
    Kernel("sigmoid", 0.1, coef0=-0.5),
]


def matrix(kernel, X, Z):
    return kernel.expand(X, Z, np.eye(len(Z)))


def mixed_rows(n_rows, seed):
    """Numbers, indicators, a two-valued column that is never zero, and a constant."""
    random = np.random.default_rng(seed)
    indicators = np.eye(4)[random.integers(4, size=n_rows)]
    two_valued = random.choice([-0.5, 2.0], size=n_rows)
    columns = [indicators, random.normal(size=(n_rows, 3)), two_valued, np.ones(n_rows)]
    return np.column_stack(columns).astype(np.float32)


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
def test_compiled_values_and_sums_match_the_formula(kernel):
    X, Z = mixed_rows(77, 0), mixed_rows(45, 1)
    plain = kernel.paired(X[:, None], Z[None])
    np.testing.assert_allclose(matrix(kernel, X, Z), plain, rtol=1e-5, atol=2e-6)
    X[:, 0] = np.linspace(-1, 2, len(X))  # an indicator among the vectors need not be one here
    coefficients = sparse.random_array((45, 6), density=0.3, rng=0)
    expected = kernel.paired(X[:, None], Z[None]) @ coefficients
    np.testing.assert_allclose(kernel.expand(X, Z, coefficients), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
def test_a_working_sets_rows_and_diagonal_match_the_formula(kernel):
    X, rows = mixed_rows(200, 0), np.arange(199, 0, -3)
    block, diagonal, source = Points.of(kernel, X).block(rows)
    for j in range(len(rows)):
        simd.fill_row(source, j, block)
    plain = kernel.paired(X[rows, None], X[rows])
    np.testing.assert_allclose(block[:, : len(rows)], plain, rtol=1e-5, atol=2e-6)
    np.testing.assert_allclose(diagonal[: len(rows)], plain.diagonal(), rtol=1e-5, atol=2e-6)


def test_gaussian_keeps_close_rows_apart_far_from_the_origin():
    X = (10_000 + np.arange(40)[:, None] * [0.25, 0.5]).astype(np.float32)
    X[0] = 0
    kernel = Kernel("rbf", 1.0)
    np.testing.assert_allclose(matrix(kernel, X, X), kernel.paired(X[:, None], X), atol=2e-7)


def test_sigmoid_saturates():
    X = np.array([[-1e6], [1e6]], np.float32)
    assert matrix(Kernel("sigmoid"), X, X).tolist() == [[1, -1], [-1, 1]]


def test_sums_do_not_depend_on_threads_or_batches():
    X, Z = mixed_rows(3000, 0), mixed_rows(1000, 1)
    kernel, coefficients = Kernel("rbf", 0.3), np.random.default_rng(0).normal(size=len(Z))
    with on_threads(1):
        alone = kernel.expand(X, Z, coefficients)
    with on_threads(3):
        assert np.array_equal(kernel.expand(X, Z, coefficients), alone)
    assert np.array_equal(kernel.expand(X[5:6], Z, coefficients), alone[5:6])
    assert kernel.expand(X[:0], Z, coefficients).shape == (0,)
