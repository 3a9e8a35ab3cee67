import dask
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dclassify.data.bins import MISSING, Bins, find_bins
from dclassify.data.block import Block
from dclassify.data.table import Table

NUMBERS = st.floats(allow_nan=False, allow_infinity=False)


def bins_of(values, max_bins=255, weights=None, fine_tails=True):
    with Table(values, None, weights) as table:
        return table.run(find_bins(table.rows, max_bins, fine_tails))


def assert_codes_follow_the_cuts(cuts, values):
    padded = np.append(cuts, np.full(256 - len(cuts), np.inf))[None]
    bins = Bins(255, padded, np.array([len(cuts) + 1]), np.array([True]))
    values = np.concatenate([values, cuts, np.nextafter(cuts, 0), [np.nan]])
    expected = np.where(np.isnan(values), MISSING, np.searchsorted(cuts, values))
    np.testing.assert_array_equal(bins.of(Block.of(values[:, None]))[:, 0], expected)


@given(st.lists(NUMBERS, max_size=254), st.lists(NUMBERS))
def test_a_code_counts_the_cuts_under_any_value(cuts, values):
    assert_codes_follow_the_cuts(np.unique(cuts), values)


@pytest.mark.parametrize("spread", [1e-12, 0.5, 3, 50])
def test_skewed_columns_are_binned_exactly(spread):
    values = np.random.default_rng(0).lognormal(0, spread, 5000)
    assert_codes_follow_the_cuts(np.unique(values[:254]), values)


def test_few_values_get_a_bin_each_even_if_the_sample_misses_one(monkeypatch):
    monkeypatch.setattr("dclassify.data.bins.SAMPLE_ROWS", 100)
    values = np.append(np.arange(20_000) % 254, [1000, np.nan])[:, None]
    bins = bins_of(values)
    assert bins.n_bins[0] == 255
    assert bins.has_missing[0]
    np.testing.assert_array_equal(bins.of(Block.of(values))[-3:, 0], [19_999 % 254, 254, MISSING])


def test_many_values_get_bins_of_equal_weight():
    values = np.random.default_rng(0).exponential(size=(20_000, 1))
    weights = 1 + 3 * (values[:, 0] > 1)
    codes = bins_of(values, 10, weights, fine_tails=False).of(Block.of(values))[:, 0]
    np.testing.assert_allclose(np.bincount(codes, weights) / weights.sum(), 0.1, atol=0.001)


def test_a_bin_in_either_tail_is_small_beside_the_rows_beyond_it():
    values = np.random.default_rng(0).lognormal(size=(60_000, 1))
    sizes = np.bincount(bins_of(values).of(Block.of(values))[:, 0])
    assert len(sizes) == 255
    assert sizes.max() < 1.6 * sizes.mean()
    for inwards in (sizes, sizes[::-1]):
        assert (inwards <= 3 + (np.cumsum(inwards) - inwards) / 5.5).all()


def test_a_very_common_value_leaves_the_other_bins_to_the_rest():
    values = np.append(np.zeros(9000), np.arange(1000.0))[:, None]
    assert bins_of(values, 50, fine_tails=False).n_bins[0] >= 48
    bins = bins_of(values, 50)
    assert bins.n_bins[0] >= 35
    assert bins.cuts[0, 0] == 0.5


def test_bins_ignore_the_form_of_the_table_and_its_blocks():
    values = np.random.default_rng(0).normal(size=(5000, 40)).astype(np.float32)
    expected = bins_of(values)
    with dask.config.set({"dclassify.block-rows": 777}):
        np.testing.assert_array_equal(bins_of(pd.DataFrame(values)).cuts, expected.cuts)
    panels = [values[:, [column]] for column in range(40)]
    np.testing.assert_array_equal(expected.of(Block.of(panels)), expected.of(Block.of(values)))


def test_cuts_are_short_numbers_where_there_is_room():
    values = np.array([[0.1, 1.0, 1e15, -1.0], [0.2, np.nextafter(1.0, 2), 1e15 + 2, 1.0]])
    assert bins_of(values).cuts[:, 0].tolist() == [0.15, 1.0, 1e15 + 1, 0.0]


def test_cuts_are_midpoints_as_python_prints_them_to_twelve_digits():
    random = np.random.default_rng(0)
    values = np.sort(random.uniform(1, 9, (200, 300)) * 10.0 ** random.integers(-9, 20, 300), 0)
    expected = [float(f"{cut:.12g}") for cut in (values[1:] / 2 + values[:-1] / 2).T.ravel()]
    assert bins_of(values).cuts[:, :199].ravel().tolist() == expected
