"""Gaps, tails, categories and constraints."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import recall_score, roc_auc_score

import dclassify as dc

Classifier = partial(dc.GradientBoostingClassifier, random_state=0)
Regressor = partial(dc.GradientBoostingRegressor, random_state=0)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def codes(numbers):
    return pd.Series(numbers).map("c{}".format)


@pytest.mark.parametrize("kind", ["number", "flag"])
def test_a_gap_can_decide_the_label(random, kind):
    y = random.integers(0, 2, 600)
    X = pd.DataFrame({"x": random.normal(size=600) if kind == "number" else ["Y"] * 600})
    X = X.mask(y[:, None] == 1)
    assert Classifier().fit(X[:300], y[:300]).score(X[300:], y[300:]) == 1


def test_a_rare_tail_is_found(random):
    X = random.lognormal(4, 1, (200_000, 1))
    y = X[:, 0] > 1200
    model = Classifier().fit(X[:100_000], y[:100_000])
    assert recall_score(y[100_000:], model.predict(X[100_000:])) >= 0.9


def test_one_split_parts_any_set_of_levels(random):
    level = random.integers(0, 40, 4000)
    X, y = pd.DataFrame({"level": codes(level)}), random.integers(0, 2, 40)[level]
    model = Classifier(n_estimators=1, max_depth=1, learning_rate=1.0, splitter="best")
    assert model.fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(("n_levels", "n_classes"), [(2000, 2), (500, 3), (500, 20)])
def test_many_levels_can_decide_the_label(random, n_levels, n_classes):
    level = random.integers(0, n_levels, 20 * n_levels)
    X, y = pd.DataFrame({"level": codes(level)}), random.integers(0, n_classes, n_levels)[level]
    model = Classifier(n_estimators=20).fit(X[1000:], y[1000:])
    assert model.score(X[:1000], y[:1000]) > 0.97


@pytest.mark.parametrize("n_levels", [50, 250, 3000])
def test_a_random_code_costs_little(random, n_levels):
    X = pd.DataFrame(random.normal(size=(12_000, 3))).add_prefix("x")
    y = X.sum(axis=1) + random.logistic(size=12_000) > 0
    coded = X.assign(code=codes(random.integers(0, n_levels, 12_000)))
    models = [(Classifier().fit(each[:6000], y[:6000]), each[6000:]) for each in (X, coded)]
    plain, spoilt = (roc_auc_score(y[6000:], model.decision_function(x)) for model, x in models)
    assert plain - spoilt < 0.005
    assert models[1][0].feature_importances_.argmin() == 3


@pytest.mark.parametrize("n_levels", [5, 200])
def test_an_unseen_level_is_a_gap(random, n_levels):
    level = random.integers(0, n_levels, 3000)
    X = pd.DataFrame({"level": codes(level).mask(level == 0)})
    model = Regressor(n_estimators=10).fit(X, level % 3.0)
    unseen, gap = model.predict(pd.DataFrame({"level": ["new", None]}))
    assert unseen == gap


@pytest.mark.parametrize("sign", [1, -1])
def test_a_monotone_column_never_turns_back(random, sign):
    X = pd.DataFrame(random.uniform(size=(2000, 2)), columns=["a", "b"])
    y = sign * X["a"] + np.sin(15 * X["a"]) * X["b"] + random.normal(size=2000) / 5
    model = Regressor(monotonic_cst={"a": sign}).fit(X.mask(random.random(X.shape) < 0.05), y)
    grid = pd.DataFrame({"a": np.linspace(0, 1, 200)}).merge(X[["b"]][:20], how="cross")
    steps = sign * np.diff(model.predict(grid).reshape(200, 20), axis=0)
    assert steps.min() >= 0
    assert steps.sum(axis=0).min() > 0.3


def test_a_series_of_signs_goes_by_its_names(random):
    X = pd.DataFrame(random.uniform(size=(200, 2)), columns=["a", "b"])
    signs = {"b": -1, "a": 1}
    models = (Regressor(n_estimators=3, monotonic_cst=each) for each in (signs, pd.Series(signs)))
    np.testing.assert_array_equal(*(model.fit(X, X["a"] - X["b"]).predict(X) for model in models))


@pytest.mark.parametrize(
    ("constraint", "is_additive"), [("no_interactions", True), ([[0], [1, 2]], True), (None, False)]
)
def test_columns_in_different_groups_add_up(random, constraint, is_additive):
    X = random.uniform(size=(1000, 3))
    model = Regressor(n_estimators=30, interaction_cst=constraint).fit(X, X.prod(axis=1))
    corners = model.predict(np.array([[a, b, 0.8] for a in (0.1, 0.9) for b in (0.1, 0.9)]))
    assert (abs(corners @ [1, -1, -1, 1]) < 1e-9) == is_additive


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"monotonic_cst": {"colour": 1}}, "a category, which has no order"),
        ({"monotonic_cst": {"sise": 1}}, "sise"),
        ({"monotonic_cst": [1]}, "each of the 4 columns"),
        ({"interaction_cst": ["size", "noise"]}, "list of lists"),
    ],
)
def test_refused_constraints(messy, parameters, message):
    with pytest.raises(ValueError, match=message):
        Regressor(**parameters).fit(messy.drop(columns="target"), "amount")


def test_groups_given_as_sets_are_saved(random, tmp_path):
    X = random.uniform(size=(100, 3))
    model = Regressor(n_estimators=2, interaction_cst=[{0}, {2, 1}]).fit(X, X.prod(axis=1))
    dc.save(model, tmp_path / "m.dcm")
    assert dc.load(tmp_path / "m.dcm").interaction_cst == [(0,), (1, 2)]
