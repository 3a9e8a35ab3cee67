"""The tree and the matrix products against a plain scan of every row."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dclassify.neighbors.index import Index, merge_equal_rows, no_neighbors
from dclassify.neighbors.search import Metric

N_CLASSES = 3


def index_of(metric, rows, labels):
    ones = np.ones((len(rows), 1))
    return Index(metric, merge_equal_rows(rows, labels, ones))


def scan(metric, rows, labels, queries, k):
    gaps = np.abs(queries[:, None] - rows)
    numbers, codes = np.split(gaps, [metric.n_numbers], axis=2)
    distances = (numbers ** (1 + metric.squared)).sum(axis=2) + (codes > 0).sum(axis=2)
    nearest = np.sort(distances, axis=1)[:, :k]
    return nearest, (distances <= nearest[:, -1:]) @ np.eye(N_CLASSES)[labels]


@pytest.mark.parametrize(
    ("way", "squared"),
    [("search_by_tree", True), ("search_by_tree", False), ("search_by_products", True)],
)
@given(
    seed=st.integers(0, 1000),
    k=st.integers(1, 40),
    n_numbers=st.integers(0, 20),
    n_codes=st.integers(0, 2),
    n_values=st.sampled_from([2, 5, 1000]),
    n_sets=st.integers(1, 4),
)
def test_equals_a_scan_with_ties(way, squared, seed, k, n_numbers, n_codes, n_values, n_sets):
    random = np.random.default_rng(seed)
    metric = Metric(squared, n_numbers)
    table = random.integers(0, n_values, (1330, n_numbers + n_codes)).astype(float)
    queries, rows, labels = table[:30], table[30:], random.integers(0, N_CLASSES, 1300)
    nearest = no_neighbors(len(queries), k, N_CLASSES)
    for some in np.array_split(np.arange(len(rows)), n_sets):
        getattr(index_of(metric, rows[some], labels[some]), way)(queries, nearest)
    distances, votes = scan(metric, rows, labels, queries, k)
    np.testing.assert_array_equal(nearest.distances, distances)
    np.testing.assert_array_equal(nearest.votes.sum(axis=1), votes)


@pytest.mark.parametrize("unit", [1e-60, 1.0, 1e60])
def test_products_miss_nothing_that_float32_cannot_tell_apart(unit):
    random = np.random.default_rng(0)
    clumps = 1e6 * random.integers(0, 2, (540, 1))
    table = (clumps + random.normal(size=(540, 12)) * 1e-2) * unit
    queries, rows, labels = table[:40], table[40:], random.integers(0, N_CLASSES, 500)
    metric, nearest = Metric(True, 12), no_neighbors(40, 3, N_CLASSES)
    index_of(metric, rows, labels).search_by_products(queries, nearest)
    np.testing.assert_allclose(nearest.distances, scan(metric, rows, labels, queries, 3)[0])


@pytest.mark.parametrize(("n_columns", "prunes"), [(2, True), (40, False)])
def test_products_take_over_where_the_tree_does_not_prune(n_columns, prunes):
    table = np.random.default_rng(0).normal(size=(3000, n_columns))
    index = index_of(Metric(True, n_columns), table, np.zeros(3000, dtype=int))
    index.search(table[:50] + 0.01, no_neighbors(50, 5, N_CLASSES))
    assert ("_factors" not in vars(index)) == prunes
