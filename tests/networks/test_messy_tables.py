"""Gaps, wild values, noisy labels and columns that do not matter, under default settings."""

import numpy as np
import pandas as pd
import pytest
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import log_loss

import dclassify as dc
from dclassify.networks import base
from dclassify.svm.metric import Metric


@pytest.mark.parametrize("kind", [dc.NeuralNetworkClassifier, dc.RBFNetworkClassifier])
def test_a_gap_is_evidence(kind):
    X, y = np.random.default_rng(0).normal(size=(500, 3)), np.arange(500) % 2
    X[y == 1, 0] = np.nan
    assert kind(random_state=0).fit(X[:300], y[:300]).score(X[300:], y[300:]) == 1


@pytest.mark.parametrize("kind", [dc.NeuralNetworkRegressor, dc.RBFNetworkRegressor])
@pytest.mark.parametrize("known", [1.0, "Y"])
def test_a_flag_of_one_value_and_blanks_is_evidence(kind, known):
    y = np.arange(300) % 2
    X = pd.DataFrame({"flag": pd.Series([known] * len(y)).mask(y == 1)})
    assert kind(random_state=0).fit(X, 5.0 * y).score(X, 5.0 * y) > 0.99


@pytest.mark.parametrize("kind", [dc.NeuralNetworkRegressor, dc.RBFNetworkRegressor])
def test_one_wild_value_and_one_wild_target_do_no_harm(kind):
    X = np.random.default_rng(0).normal(size=(600, 3))
    y = X[:, 0] + 0.3 * X[:, 1]
    X[5, 0] = y[9] = 999_999
    model = kind(random_state=0).fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.85
    assert "Wild values" in model.describe()


def test_a_group_of_extreme_targets_is_not_clipped():
    X = np.random.default_rng(0).normal(size=(400, 2))
    X[:20, 0] = 4
    y = np.where(X[:, 0] == 4, 1e4, X[:, 1])
    assert dc.RBFNetworkRegressor().fit(X, y).predict(X[:20]).mean() == pytest.approx(1e4, rel=0.1)


@pytest.mark.parametrize("noise", [0.1, 1.5])
def test_the_probabilities_of_an_rbf_network_need_no_calibration(noise):
    random = np.random.default_rng(0)
    X = random.normal(size=(3500, 3))
    chances = 1 / (1 + np.exp((1 - X[:, 0] - X[:, 1]) / noise))
    y = random.random(len(X)) < chances
    found = dc.RBFNetworkClassifier().fit(X[:500], y[:500]).predict_proba(X[500:])
    # Isotonic regression on the test rows themselves is the best that any calibration could do.
    best = IsotonicRegression().fit_transform(found[:, 1], y[500:])
    assert log_loss(y[500:], found) < log_loss(y[500:], best) + 0.02
    assert log_loss(y[500:], found) < 0.95 * log_loss(y[500:], np.full(3000, y[:500].mean()))


def test_learned_scales_shrink_the_columns_that_do_not_matter(tmp_path):
    X = np.random.default_rng(0).normal(size=(1200, 12))
    y = X[:, 0] * X[:, 1] > 0
    plain = dc.RBFNetworkClassifier(max_units=100).fit(X[:900], y[:900])
    model = dc.RBFNetworkClassifier(max_units=100, scale="learned").fit(X[:900], y[:900])
    dc.save(model, tmp_path / "m.dcm")
    assert dc.load(tmp_path / "m.dcm").score(X[900:], y[900:]) > plain.score(X[900:], y[900:]) + 0.1


def test_learned_scales_that_do_not_help_the_network_are_dropped(monkeypatch):
    def misleading(rows, encoder):
        yield from ()
        return Metric.of_scales(np.array([0.01, 1, 1])), 1.0

    monkeypatch.setattr(base, "learn_metric", misleading)
    monkeypatch.setattr("dclassify.networks.rbf._JUDGING_ROWS", 300)
    X = np.random.default_rng(0).normal(size=(400, 3))
    model = dc.RBFNetworkClassifier(scale="learned").fit(X, X[:, 0] > 0)
    assert model.metric_ is None
    assert model.score(X, X[:, 0] > 0) > 0.95
