import dask
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

import dclassify as dc
from dclassify.networks.clustering import cluster, merge_clusterings, single_rows

FEATURES = ["size", "noise", "colour"]


@pytest.fixture
def rings():
    """Rows, their distance from the middle, and three rings as classes."""
    X = np.random.default_rng(0).normal(size=(900, 2))
    distance = np.hypot(*X.T)
    return X, distance, np.digitize(distance, [0.9, 1.5])


def unit_values(model, X):
    scaled = model.encoder_.transform(X)
    return np.exp(-((scaled[:, None] - model.centres_) ** 2).sum(axis=2) / (2 * model.variances_))


def test_clustering_equals_the_leader_method_written_out(rings):
    X, weight, classes = rings
    members = []
    for row in range(len(X)):
        own = [each for each in members if classes[each[0]] == classes[row]]
        gaps = [np.hypot(*np.average(X[each], 0, weight[each]) - X[row]) for each in own]
        if gaps and min(gaps) <= 1.2:
            own[np.argmin(gaps)].append(row)
        else:
            members.append([row])
    centres = [np.average(X[each], 0, weight[each]) for each in members]
    scatter = [
        weight[each] @ ((X[each] - centre) ** 2).sum(axis=1)
        for each, centre in zip(members, centres, strict=True)
    ]
    found, radius = cluster(single_rows(X, weight, classes), 1.2, limit=100)
    assert radius == 1.2
    np.testing.assert_allclose(found.centres, centres)
    np.testing.assert_allclose(found.scatter, scatter, atol=1e-12)


def test_merging_within_a_limit_keeps_each_class_whole(rings):
    X, weight, classes = rings
    halves = (slice(400), slice(400, None))
    parts = [cluster(single_rows(X[h], weight[h], classes[h]), 0.01, 20) for h in halves]
    found = merge_clusterings(*parts, limit=20).clusters
    assert 10 < len(found.weights) <= 20
    np.testing.assert_allclose(
        np.bincount(found.classes, found.weights), np.bincount(classes, weight)
    )
    squares = found.scatter.sum() + found.weights @ (found.centres**2).sum(axis=1)
    assert squares == pytest.approx(weight @ (X**2).sum(axis=1))


def test_a_smaller_radius_gives_more_units(rings):
    X, _, y = rings
    models = [dc.RBFNetworkClassifier(radius).fit(X, y) for radius in (100, 1, 0.3)]
    assert 3 == len(models[0].centres_) < len(models[1].centres_) < len(models[2].centres_)
    assert [model.radius_ for model in models] == [100, 1, 0.3]


def test_a_radius_too_small_for_the_limit_is_raised_with_a_warning(rings):
    X, _, y = rings
    with pytest.warns(UserWarning, match="max_units=30"):
        model = dc.RBFNetworkClassifier(0.01, max_units=30).fit(X, y)
    assert len(model.centres_) <= 30
    assert model.radius_ > 0.01


def test_every_class_gets_a_unit_even_past_the_limit(rings):
    X, _, y = rings
    assert len(dc.RBFNetworkClassifier(max_units=1).fit(X, y).centres_) == 3


@pytest.mark.parametrize(("solver", "tolerance"), [("closed_form", 1e-5), ("lbfgs", 0.01)])
def test_linear_outputs_equal_ridge_regression(rings, small_blocks, solver, tolerance):
    X, distance, _ = rings
    y, weight = np.column_stack([distance, 50 * X[:, 0] ** 2]), 1 + distance
    model = dc.RBFNetworkRegressor(0.8, weight_decay=0.7, solver=solver, tol=1e-7)
    model.fit(X, y, weight)
    ridge = Ridge(0.7 * weight.mean())  # our weights are relative
    expected = ridge.fit(unit_values(model, X), y, weight).predict(unit_values(model, X))
    assert (np.abs(model.predict(X) - expected) < tolerance * y.std(axis=0)).all()


def test_softmax_outputs_equal_logistic_regression(rings):
    X, _, y = rings
    options = {"output": "softmax", "solver": "lbfgs", "tol": 1e-7}
    model = dc.RBFNetworkClassifier(0.8, weight_decay=0.5, **options).fit(X, y)
    theirs = LogisticRegression(C=2, tol=1e-8, max_iter=1000).fit(unit_values(model, X), y)
    expected = theirs.predict_proba(unit_values(model, X))
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=0.005)


@pytest.mark.parametrize("solver", ["auto", "adam", "rprop", "lbfgs"])
@pytest.mark.parametrize("output", ["linear", "sigmoid", "softmax"])
def test_every_output_and_solver_learns_rings(rings, output, solver):
    X, _, y = rings
    model = dc.RBFNetworkClassifier(0.6, output=output, solver=solver, tol=1e-2, random_state=0)
    assert model.fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.88


def test_automatic_decay_follows_the_noise(rings):
    X, distance, _ = rings
    noise = np.random.default_rng(1).normal(size=len(X))
    clean, noisy = (
        dc.RBFNetworkRegressor(max_units=200).fit(X, distance + size * noise) for size in (0, 1)
    )
    assert noisy.weight_decay_ > 100 * clean.weight_decay_
    assert noisy.score(X, distance) > 0.85


def test_rows_that_are_all_equal_give_the_mean():
    model = dc.RBFNetworkRegressor().fit(np.ones((4, 2)), [1.0, 2.0, 3.0, 6.0])
    assert model.predict([[1, 1], [9, 9]]) == pytest.approx([3, 3])


@pytest.mark.parametrize("output", ["linear", "softmax"])
def test_workers_give_the_same_network(messy, small_blocks, on_cluster, output):
    model = dc.RBFNetworkClassifier(max_units=25, output=output, random_state=0)
    here = model.fit(messy[FEATURES], messy["target"]).output_weights_
    with on_cluster(), dask.config.set({"dclassify.strategy": "partition"}):
        there = model.fit(messy[FEATURES], messy["target"]).output_weights_
    np.testing.assert_array_equal(here, there)


@pytest.mark.parametrize(
    "bad",
    [{"radius": 0}, {"max_units": 10**6}, {"width": 0}, {"solver": "closed_form"}],
)
def test_a_bad_parameter_is_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        dc.RBFNetworkClassifier(output="softmax", **bad).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize(
    ("name", "n_train", "error"), [("letter", 16000, 0.08), ("satimage", 4435, 0.11)]
)
def test_the_defaults_on_published_splits(shared_table, name, n_train, error):
    table = shared_table(name)
    model = dc.RBFNetworkClassifier().fit(table[:n_train], "target")
    assert 1 - model.score(table[n_train:], "target") <= error
