"""Adam on tables larger than its sample, which is made small here."""

import tracemalloc
from collections import Counter

import dask
import numpy as np
import pandas as pd
import pytest

import dclassify as dc
from dclassify.data.block import Block
from dclassify.networks import sampling


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr(sampling, "MAX_SAMPLE_ROWS", 1000)
    with dask.config.set({"dclassify.block-rows": 5000}):
        yield


def sorted_table(n_rows):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, 4))
    y = X[:, 0] * X[:, 1] + 0.5 * random.normal(size=n_rows) > 0
    return X[np.argsort(y)], np.sort(y)


def network(**options):
    return dc.NeuralNetworkClassifier(10, random_state=0, **options)


def test_a_sorted_table_ends_near_the_minimum_of_all_its_rows():
    X, y = sorted_table(20_000)
    least = network(solver="lbfgs").fit(X, y).history_["loss"].iloc[-1]
    sampled, *_, corrected = network().fit(X, y).history_["loss"].iloc[100:]
    assert corrected < sampled
    assert corrected < 1.03 * least


@pytest.mark.parametrize(("scale", "n_reads"), [("standard", 5), ("robust", 7)])
@pytest.mark.parametrize("n_rows", [20_000, 60_000])
def test_a_block_is_read_a_few_times_whatever_the_size(monkeypatch, n_rows, scale, n_reads):
    reads, read = Counter(), Block.values.func

    def counted(block):
        reads[block.index] += 1
        return read(block)

    monkeypatch.setattr(Block.values, "func", counted)
    network(scale=scale).fit(*sorted_table(n_rows))
    assert set(reads.values()) == {n_reads}


@pytest.mark.parametrize("early_stopping", [False, True])
def test_losing_the_kept_samples_changes_nothing(monkeypatch, early_stopping):
    X, y = sorted_table(20_000)
    expected = network(early_stopping=early_stopping).fit(X, y).hidden_weights_
    monkeypatch.setattr(Block, "recall", lambda *arguments: None)
    actual = network(early_stopping=early_stopping).fit(X, y).hidden_weights_
    np.testing.assert_array_equal(actual, expected)


def test_a_rare_class_with_a_high_weight_is_sampled():
    X, _ = sorted_table(40_000)
    y = X[:, 2] > 3.3
    model = network(class_weight="balanced").fit(X, y)
    assert y.sum() < 40
    assert model.predict(X[y]).all()
    assert model.score(X, y) > 0.99


@pytest.mark.parametrize("model", [network(max_iter=2), dc.RBFNetworkClassifier(max_units=4)])
def test_many_levels_never_widen_a_whole_block(monkeypatch, model):
    monkeypatch.setattr(sampling, "MAX_SAMPLE_CELLS", 2**20)
    codes = np.random.default_rng(0).integers(0, 120, (10_000, 30))
    X, y = pd.DataFrame(codes).astype("category"), codes[:, 0] < 60
    model.fit(X[:300], y[:300]).predict(X[:9])  # loads the kernels
    with dask.config.set({"dclassify.block-rows": len(X), "dclassify.threads": 1}):
        tracemalloc.start()
        model.fit(X, y).predict(X)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 4 * len(X) * model.encoder_.width / 2
