import numpy as np
import pytest

from dclassify.data.bins import MISSING
from dclassify.ensemble.gradient.histograms import count, counting_space
from dclassify.ensemble.gradient.quantising import CURVATURE_SHIFT, GRADIENT_SHIFT
from dclassify.jit import nonallocating_kernel

N_ROWS, N_BINS = 40_000, 5


@nonallocating_kernel
def count_rows(bins, rows, words, offsets, space, histogram):
    count(bins, rows, words, offsets, space, histogram)


@pytest.mark.parametrize("n_columns", [3, 8, 13, 35, 54])
@pytest.mark.parametrize("filled", [1.0, 0.1, 0.01])
def test_dense_and_sparse_columns_give_the_plain_sums(n_columns, filled):
    random = np.random.default_rng(0)
    bins = random.choice([*range(N_BINS), MISSING], (N_ROWS, n_columns)).astype(np.uint8)
    bins[random.random(bins.shape) > filled] = 0
    gradient, curvature = random.integers(-2000, 2000, N_ROWS), random.integers(0, 1000, N_ROWS)
    words = (gradient << GRADIENT_SHIFT) + (curvature << CURVATURE_SHIFT) + 1
    rows = np.flatnonzero(random.random(N_ROWS) < 0.7).astype(np.uint32)
    histogram = np.zeros((3, N_BINS * n_columns + 1))

    count_rows(bins, rows, words, N_BINS * np.arange(n_columns + 1), counting_space(), histogram)

    goes_left = (bins[rows, :, None] <= np.arange(N_BINS)).reshape(len(rows), -1)
    parts = np.array([gradient[rows], curvature[rows], np.ones(len(rows))])
    assert np.array_equal(histogram[:, :-1], parts @ goes_left)
    assert np.array_equal(histogram[:, -1], parts.sum(axis=1))
    assert not counting_space()[0].any()
