import dask
import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier

import dclassify as dc

FEATURES = ["size", "noise", "colour"]
SOLVERS = ["adam", "rprop", "lbfgs"]


def classifier(**options):
    return dc.NeuralNetworkClassifier(**{"n_hidden": 8, "random_state": 0, **options})


def regressor(**options):
    return dc.NeuralNetworkRegressor(**{"n_hidden": 8, "random_state": 0, **options})


@pytest.fixture
def crossed():
    """Two classes that no straight line separates."""
    X = np.random.default_rng(0).normal(size=(600, 2))
    return X, X[:, 0] * X[:, 1] > 0


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("output", "loss"),
    [
        ("softmax", "cross_entropy"),
        ("softmax", "squared_error"),
        ("sigmoid", "cross_entropy"),
        ("sigmoid", "squared_error"),
        ("linear", "squared_error"),
    ],
)
def test_every_classifier_learns_a_curved_boundary(crossed, solver, output, loss):
    X, y = crossed
    model = classifier(solver=solver, output=output, loss=loss, weight_decay=0.01, tol=1e-3)
    assert model.fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.9
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert model.history_["loss"].iloc[-1] < model.history_["loss"].iloc[0] / 2


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("output", "loss"), [("linear", "auto"), ("sigmoid", "auto"), ("sigmoid", "cross_entropy")]
)
def test_every_regressor_learns_targets_of_any_size(crossed, solver, output, loss):
    X, _ = crossed
    y = np.column_stack([1e9 + 1e3 * np.sin(X[:, 0]), 1e-6 * np.abs(X[:, 1])])
    model = regressor(solver=solver, output=output, loss=loss, weight_decay=0.001, tol=1e-3)
    errors = model.set_params(max_iter=1000).fit(X, y).predict(X) - y
    assert (errors.var(axis=0) < 0.1 * y.var(axis=0)).all()


def test_the_fitted_arrays_are_the_network(crossed):
    X, y = crossed
    model = classifier().fit(X, y)
    scaled = (X - X.mean(axis=0)) / X.std(axis=0)
    hidden = expit(scaled @ model.hidden_weights_.T + model.hidden_biases_)
    expected = softmax(hidden @ model.output_weights_.T + model.output_biases_, axis=1)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-5)


@pytest.mark.parametrize("solver", SOLVERS)
def test_each_solver_reaches_the_minimum_of_scikit_learn(solver):
    X = np.random.default_rng(0).normal(size=(600, 3))
    X, y = (X - X.mean(axis=0)) / X.std(axis=0), np.digitize(X[:, 0] + X[:, 1] ** 2, [0.3, 1.5])
    theirs = MLPClassifier(8, "logistic", solver="lbfgs", alpha=3, tol=1e-7, max_iter=2000)
    theirs.set_params(random_state=0).fit(X, y)
    ours = classifier(solver=solver, weight_decay=3, tol=1e-5, max_iter=1500).fit(X, y)
    assert ours.history_["loss"].iloc[-1] == pytest.approx(theirs.loss_, rel=0.01)


@pytest.mark.parametrize("solver", SOLVERS)
def test_early_stopping_ends_overfitting_and_keeps_the_best_weights(solver):
    random = np.random.default_rng(0)
    X = random.normal(size=(2300, 10))
    y = X[:, 0] + random.normal(size=len(X)) > 0
    model = classifier(n_hidden=30, solver=solver, weight_decay=0, validation_fraction=0.3)
    model.set_params(early_stopping=True, n_iter_no_change=7).fit(X[:300], y[:300])
    assert model.stop_reason_ == "early_stopping"
    assert model.history_["validation_loss"].argmin() == model.n_iter_ - 8
    assert log_loss(y[300:], model.predict_proba(X[300:])) < 0.62


def test_early_stopping_on_too_few_rows_says_so():
    with pytest.warns(UserWarning, match="too few rows"):
        model = classifier(early_stopping=True, validation_fraction=1e-9).fit([[0], [1]], [0, 1])
    assert list(model.history_.reset_index()) == ["iteration", "loss"]
    assert model.history_.index[0] == 1


@pytest.mark.parametrize("solver", ["rprop", "lbfgs"])
def test_a_solver_that_stops_short_says_so(crossed, solver):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = classifier(solver=solver, max_iter=3).fit(*crossed)
    assert (model.n_iter_, model.stop_reason_) == (3, "max_iter")


def test_the_seed_decides_the_weights(crossed):
    first, again, other = (classifier(random_state=s).fit(*crossed) for s in (1, 1, 2))
    np.testing.assert_array_equal(first.hidden_weights_, again.hidden_weights_)
    assert not np.allclose(first.hidden_weights_, other.hidden_weights_)


def test_decay_shrinks_the_weights_and_leaves_the_class_shares():
    X, y = np.arange(400.0)[:, None], np.arange(400) < 100
    model = classifier(solver="lbfgs", weight_decay=1e4).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], 0.25, atol=0.01)


def test_whole_weights_equal_repeated_rows_under_a_decay_that_grows_with_them(messy):
    counts = np.random.default_rng(0).integers(1, 4, len(messy))
    repeated = messy.loc[messy.index.repeat(counts)]
    model = classifier(solver="lbfgs", weight_decay=3, tol=1e-7, max_iter=2000, scale="standard")
    weighted = model.fit(messy[FEATURES], messy["target"], counts).predict_proba(messy)
    model.set_params(weight_decay=3 * counts.mean())
    plain = model.fit(repeated[FEATURES], repeated["target"]).predict_proba(messy)
    np.testing.assert_allclose(weighted, plain, atol=0.01)


@pytest.mark.parametrize("solver", SOLVERS)
def test_workers_give_the_same_network(messy, small_blocks, on_cluster, solver):
    model = classifier(solver=solver, max_iter=20, early_stopping=True, tol=0.2, n_iter_no_change=4)
    here = model.fit(messy[FEATURES], messy["target"]).hidden_weights_
    with on_cluster(), dask.config.set({"dclassify.strategy": "partition"}):
        there = model.fit(messy[FEATURES], messy["target"]).hidden_weights_
    np.testing.assert_array_equal(here, there)


def test_a_constant_target_is_predicted(crossed):
    X, _ = crossed
    np.testing.assert_array_equal(regressor().fit(X, np.full(len(X), 7.5)).predict(X), 7.5)


def test_a_value_far_outside_the_training_range_gives_an_answer(crossed):
    probabilities = classifier().fit(*crossed).predict_proba([[1e300, -1e300]])
    assert probabilities.sum() == pytest.approx(1)


def test_divergence_is_an_error(crossed):
    X, _ = crossed
    with pytest.raises(ValueError, match="diverged"):
        regressor(learning_rate=1e30).fit(X, X[:, 0])


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"n_hidden": 0}, "n_hidden"),
        ({"n_hidden": 10_000_000}, "fewer units"),
        ({"output": "relu"}, "output"),
        ({"output": "linear", "loss": "cross_entropy"}, "between 0 and 1"),
        ({"weight_decay": -1}, "weight_decay"),
        ({"solver": "closed_form"}, "solver"),
        ({"max_iter": 0}, "max_iter"),
        ({"validation_fraction": 1}, "validation_fraction"),
    ],
)
def test_a_bad_parameter_is_named(crossed, bad, message):
    with pytest.raises(ValueError, match=message):
        classifier(**bad).fit(*crossed)


def test_a_hundred_units_on_letter(shared_table):
    table = shared_table("letter")
    model = dc.NeuralNetworkClassifier(100, random_state=0).fit(table[:16000], "target")
    assert model.score(table[16000:], "target") >= 0.95
