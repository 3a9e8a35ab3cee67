"""Each loss beside its definition, and the trees beside scikit-learn's."""

from functools import partial

import numpy as np
import pytest
from sklearn import ensemble, metrics

import dclassify as dc

Classifier = partial(dc.GradientBoostingClassifier, random_state=0)
Regressor = partial(dc.GradientBoostingRegressor, random_state=0)
PLAIN = {"subsample": 1.0, "max_features": None, "splitter": "best", "l2_regularization": 1.0}


@pytest.fixture
def skewed():
    """A positive target with a long tail, whose size depends on a flag."""
    random = np.random.default_rng(0)
    flag = random.integers(0, 2, 3000)
    return flag[:, None], random.gamma(2.0, 1 + 4 * flag)


@pytest.mark.parametrize(
    ("parameters", "best"),
    [
        ({"loss": "squared_error"}, np.mean),
        ({"loss": "poisson"}, np.mean),
        ({"loss": "gamma"}, np.mean),
        ({"loss": "tweedie", "power": 1.3}, np.mean),
        ({"loss": "absolute_error"}, np.median),
        ({"loss": "quantile", "quantile": 0.9}, partial(np.quantile, q=0.9)),
    ],
)
def test_each_loss_finds_its_minimum(skewed, parameters, best):
    X, y = skewed
    model = Regressor(n_estimators=150, learning_rate=0.3, **parameters).fit(X, y)
    expected = [best(y[X[:, 0] == flag]) for flag in (0, 1)]
    np.testing.assert_allclose(model.predict([[0], [1]]), expected, rtol=0.01)


@pytest.mark.parametrize(
    ("parameters", "measure"),
    [
        ({"loss": "squared_error"}, metrics.mean_squared_error),
        ({"loss": "absolute_error"}, metrics.mean_absolute_error),
        ({"loss": "huber"}, metrics.mean_absolute_error),
        ({"loss": "quantile", "quantile": 0.2}, partial(metrics.mean_pinball_loss, alpha=0.2)),
        ({"loss": "poisson"}, metrics.mean_poisson_deviance),
        ({"loss": "gamma"}, metrics.mean_gamma_deviance),
        ({"loss": "tweedie"}, partial(metrics.mean_tweedie_deviance, power=1.5)),
    ],
)
def test_the_history_holds_the_loss_of_the_predictions(skewed, parameters, measure):
    X, y = skewed
    model = Regressor(n_estimators=5, **parameters).fit(X, y)
    expected = [measure(y, values) for values in model.staged_predict(X)]
    np.testing.assert_allclose(model.history_["training_loss"], expected, rtol=1e-4)


@pytest.mark.parametrize("loss", ["huber", "absolute_error"])
def test_robust_losses_ignore_wild_targets(loss):
    x = np.linspace(0, 1, 2000)
    y = np.where(np.arange(2000) % 100 == 0, 1e12, x)
    predicted = Regressor(loss, n_estimators=60).fit(x[:, None], y).predict(x[:, None])
    assert np.median(np.abs(predicted - x)) < 0.02


def test_quantiles_cover_their_shares_and_never_cross():
    random = np.random.default_rng(0)
    X = random.uniform(size=(6000, 2))
    y = 3 * X[:, 0] + (0.1 + X[:, 1]) * random.normal(size=6000)
    levels = [0.9, 0.1, 0.5, 0.51]
    found = Regressor("quantile", quantile=levels).fit(X[:3000], y[:3000]).predict(X[3000:])
    np.testing.assert_allclose((y[3000:, None] < found).mean(axis=0), levels, atol=0.04)
    assert (np.diff(found[:, np.argsort(levels)]) >= 0).all()


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("size", [{"max_depth": 2}, {"max_leaf_nodes": 3}])
def test_plain_settings_give_the_model_of_scikit_learn(n_classes, size):
    random = np.random.default_rng(1)
    X = random.integers(0, 6, (4000, 3)).astype(float)
    score = 2 * X[:, 0] + X[:, 1] * (X[:, 2] > 2) + 2 * random.normal(size=4000)
    y = np.digitize(score, np.quantile(score, np.arange(1, n_classes) / n_classes))
    X[random.random(4000) < 0.1, 0] = np.nan
    common = {"learning_rate": 0.3, "min_samples_leaf": 20, "max_leaf_nodes": None} | size
    ours = Classifier(n_estimators=3, **PLAIN, **common).fit(X, y)
    theirs = ensemble.HistGradientBoostingClassifier(max_iter=3, l2_regularization=1.0, **common)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.fit(X, y).predict_proba(X), atol=1e-4)


def test_row_and_class_weights_move_the_probabilities():
    X, y = np.zeros((1000, 1)), np.arange(1000) % 4 == 0
    by_row = Classifier(n_estimators=20).fit(X, y, sample_weight=np.where(y, 9.0, 1.0))
    by_class = Classifier(n_estimators=20, class_weight="balanced").fit(X, y)
    assert by_row.predict_proba(X[:1])[0, 1] == pytest.approx(0.75, abs=1e-3)
    assert by_class.predict_proba(X[:1])[0, 1] == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_the_unit_of_the_target_does_not_matter(skewed, unit):
    X, y = skewed
    plain, scaled = (Regressor(n_estimators=10).fit(X, each).predict(X) for each in (y, y * unit))
    np.testing.assert_allclose(scaled / unit, plain, rtol=1e-5)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"loss": "poisson"}, "needs targets of at least 0, not -1"),
        ({"loss": "gamma"}, "needs targets above 0"),
        ({"quantile": 0.3}, "quantile is for"),
        ({"loss": "quantile", "quantile": [0.5, 0.5]}, "twice"),
        ({"loss": "quantile", "quantile": [0.5, 1]}, "quantile"),
        ({"n_folds": 3, "validation_fraction": 0.2}, "n_folds or validation_fraction"),
        ({"early_stopping": False, "n_iter_no_change": 3}, "no effect"),
        ({"max_bins": 256}, "max_bins"),
    ],
)
def test_refusals(parameters, message):
    with pytest.raises(ValueError, match=message):
        Regressor(**parameters).fit(np.arange(30.0)[:, None], np.arange(30.0) - 1)
