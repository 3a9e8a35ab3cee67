"""One model, wherever it is trained."""

import dask
import dask.dataframe as dd
import pandas as pd
import pytest

import dclassify as dc
from tests.shared.estimators import answers, every_estimator, every_predictor, fit, task

pytestmark = pytest.mark.usefixtures("small_blocks")


@pytest.fixture
def reference(name, messy):
    table = task(name, messy)
    with dask.config.set({"dclassify.threads": 1}):
        return table, answers(fit(name, table), table)


def assert_same(model, reference):
    table, expected = reference
    pd.testing.assert_frame_equal(answers(model, table), expected, check_exact=True)


@every_estimator
@pytest.mark.parametrize(
    ("n_partitions", "threads", "strategy"), [(3, 2, "replicate"), (13, 3, "partition")]
)
def test_partitions_and_threads(name, reference, n_partitions, threads, strategy):
    with dask.config.set({"dclassify.threads": threads, "dclassify.strategy": strategy}):
        model = fit(name, dd.from_pandas(reference[0], npartitions=n_partitions))
    assert_same(model, reference)


@every_estimator
@pytest.mark.parametrize(("strategy", "lazy"), [("replicate", False), ("partition", True)])
def test_workers(name, reference, on_cluster, strategy, lazy):
    table = dd.from_pandas(reference[0], npartitions=5) if lazy else reference[0]
    with on_cluster(), dask.config.set({"dclassify.strategy": strategy}):
        model = fit(name, table)
    assert_same(model, reference)


@every_estimator
def test_empty_partitions(name, reference):
    table = reference[0]
    pieces = [table[:0], table[:150], table[:0], table[150:], table[:0]]
    assert_same(fit(name, dd.concat([dd.from_pandas(p, npartitions=1) for p in pieces])), reference)


@every_estimator
def test_save_and_load(name, reference, tmp_path):
    model = fit(name, reference[0])
    dc.save(model, tmp_path / "model.dcm")
    loaded = dc.load(tmp_path / "model.dcm")
    assert type(loaded) is type(model)
    assert loaded.describe() == model.describe()
    assert_same(loaded, reference)


@every_predictor
def test_lazy_prediction(name, messy, on_cluster):
    table = task(name, messy)
    model = fit(name, table)
    with on_cluster():
        lazy = model.predict_table(dd.from_pandas(table, npartitions=3)).compute()
    pd.testing.assert_frame_equal(lazy, model.predict_table(table), check_dtype=False, atol=1e-5)
