"""By default, an ensemble's probabilities mean what they say."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import dclassify as dc

KINDS = pytest.mark.parametrize("kind", [dc.BaggingClassifier, dc.BoostingClassifier])


def rare_class(n_rows, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 4))
    chance = 1 / (1 + np.exp(3.2 - 1.2 * X[:, 0]))
    return X, random.random(n_rows) < chance, chance


@KINDS
def test_probabilities_are_near_the_true_ones(kind):
    X, y, chance = rare_class(20_000, 1)
    model = kind(random_state=0).fit(*rare_class(4000, 0)[:2])
    found = model.predict_proba(X)
    assert found[:, 1].mean() == pytest.approx(chance.mean(), abs=0.025)
    assert log_loss(y, found) < log_loss(y, np.full(len(y), y.mean()))
    assert np.array_equal(model.classes_[found.argmax(axis=1)], model.predict(X))


@KINDS
def test_the_result_table_keeps_the_votes(kind):
    X, y, _ = rare_class(300, 0)
    model = kind(n_estimators=7, random_state=0).fit(X, y)
    result = model.predict_table(X)
    votes = result.filter(like="votes").to_numpy()
    assert votes.sum(axis=1) == pytest.approx(
        getattr(model, "estimator_weights_", np.ones(7)).sum()
    )
    assert np.array_equal(result.filter(like="probability"), model.predict_proba(X))
    shares = model.set_params(calibration=None).predict_proba(X)
    assert shares == pytest.approx(votes / votes.sum(axis=1, keepdims=True))


@KINDS
def test_a_sweep_scores_each_size_as_if_it_were_fitted_alone(kind):
    X, y, _ = rare_class(400, 0)
    folds = dc.Folds(2, random_state=0)

    def scores(sizes):
        grid = (kind(random_state=0), {"n_estimators": sizes})
        sweep = dc.Sweep([grid], cv=folds, scoring="log_loss", refit=False).fit(X, y)
        return sweep.results_.set_index("candidate")["score"].filter(like="n_estimators=3")

    pd.testing.assert_series_equal(scores([3, 8]), scores([3]))
