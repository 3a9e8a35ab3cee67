import dask
import numpy as np
import pandas as pd
import pytest

from dclassify.data.encoding import find_encoder
from dclassify.data.table import Table


def encoder_of(values, scale="robust"):
    with Table(values) as table:
        return table.run(find_encoder(table.rows, scale))


@pytest.fixture
def columns():
    random = np.random.default_rng(0)
    normal = random.normal(size=2000)
    rare = random.random(2000) < 0.003
    amounts = np.exp(normal) * (random.random(2000) < 0.1)
    return np.column_stack([normal, normal > 0, rare, np.exp(1.5 * normal), amounts, 1e12 + normal])


def test_robust_scaling_of_ordinary_columns_is_standard_scaling(columns):
    robust, standard = encoder_of(columns), encoder_of(columns, "standard")
    np.testing.assert_array_equal(robust.transform(columns), standard.transform(columns))


@pytest.mark.parametrize("wild", [[999_999], [-1e30, 1e300], [1.7e308, -1.7e308], [-9999] * 4])
def test_wild_values_leave_the_other_rows_as_they_were(columns, wild):
    columns = np.delete(columns, [2, 5], axis=1)
    spoilt = np.vstack([np.tile(wild, (columns.shape[1], 1)).T, columns])
    encoder = encoder_of(spoilt)
    np.testing.assert_array_equal(
        encoder.transform(columns), encoder_of(columns).transform(columns)
    )
    sizes = np.abs(encoder.transform(spoilt))
    assert (sizes[0] > sizes[len(wild) :].max(axis=0) / 3).all()
    assert (sizes[0] < sizes[len(wild) :].max(axis=0) * 5).all()


def test_a_wild_value_is_found_in_sorted_rows_in_many_blocks(columns):
    ordered = np.sort(columns[:, :1], axis=0)
    ordered[0] = 999_999
    with dask.config.set({"dclassify.block-rows": 64}):
        assert encoder_of(ordered).factor == pytest.approx(1 / ordered[1:].std())


def test_scoring_extrapolates_but_never_overflows(columns):
    encoded = encoder_of(columns[:, :1]).transform(np.array([[20.0], [1e300]]))[:, 0]
    assert encoded[0] == pytest.approx(20, rel=0.05)
    assert encoded[0] < encoded[1] < 200


@pytest.mark.parametrize("scale", ["robust", "standard", None])
def test_a_column_that_would_overflow_is_refused(columns, scale):
    with pytest.raises(ValueError, match=r"'x0' runs from .* overflows"):
        encoder_of(columns[:, :1] * 1e200, scale)


def test_a_gap_is_marked_even_in_a_column_that_is_otherwise_constant():
    frame = pd.DataFrame({"flag": [1, None, 1], "x": [1.0, 2, 6], "word": ["Y", None, "Y"]})
    with Table(frame) as table:
        encoder = table.run(find_encoder(table.rows, "robust"))
    assert encoder.names(table.schema) == ["flag", "x", "word=Y", "flag=(missing)"]
    matrix = encoder.transform(np.array([[1, 2, 0], [np.nan, 6, np.nan]]), np.float64)
    np.testing.assert_allclose(
        matrix * encoder.units + encoder.origins, [[1, 2, 1, 0], [1, 6, 0, 1]]
    )
