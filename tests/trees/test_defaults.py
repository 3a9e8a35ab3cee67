"""What a tree must get right untuned: gaps, many levels, tails, wild targets and many classes."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import dclassify as dc

CLASSIFIER, REGRESSOR = dc.DecisionTreeClassifier, dc.DecisionTreeRegressor
CLASSIFIERS = [
    CLASSIFIER(random_state=0),
    CLASSIFIER(criterion="gain_ratio", max_branches=3, random_state=0),
    dc.BaggingClassifier(n_estimators=21, random_state=0),
    dc.BoostingClassifier(n_estimators=5, random_state=0),
]
REGRESSORS = [REGRESSOR(max_depth=5), REGRESSOR(max_depth=3, distance="manhattan")]


def with_gaps(kind, n_rows=400):
    """A column that is missing exactly where the label is 1."""
    random = np.random.default_rng(0)
    y = random.integers(0, 2, n_rows)
    x = {"number": random.normal(size=n_rows), "flag": "Y", "text": random.choice([*"abc"], n_rows)}
    frame = pd.DataFrame({"noise": random.normal(size=n_rows), "x": x[kind]})
    return frame.assign(x=frame["x"].mask(y == 1)), y


def codes(random, n_levels, n_rows):
    return pd.Series(random.integers(0, n_levels, n_rows)).map("c{}".format)


@pytest.mark.parametrize("kind", ["number", "flag", "text"])
@pytest.mark.parametrize("model", CLASSIFIERS + REGRESSORS, ids=repr)
def test_a_gap_can_decide_the_target(model, kind):
    X, y = with_gaps(kind)
    assert model.fit(X[:300], y[:300]).score(X[300:], y[300:]) == 1


@pytest.mark.parametrize("distance", ["euclidean", "manhattan"])
@pytest.mark.parametrize("like", [0, 1, 2, 7])
def test_gaps_join_the_interval_that_is_like_them_or_get_their_own(distance, like):
    x = np.tile([0, 1, 2, np.nan], 30)
    y = np.nan_to_num(x, nan=like)[:, None] * [1, -2]
    model = REGRESSOR(distance=distance, max_branches=4, branch_penalty=0, max_depth=2)
    np.testing.assert_allclose(model.fit(x[:, None], y).predict(x[:, None]), y, atol=1e-12)


def test_rules_say_where_gaps_go():
    X, y = with_gaps("number")
    assert CLASSIFIER().fit(X, y).to_rules()["rule"].tolist() == ["x is known", "x is missing"]
    X = pd.DataFrame({"a": [0, 0, 1, 1, None, None], "b": [0, 1] * 3})
    rules = CLASSIFIER(random_state=0).fit(X, [0, 1, 2, 2, 0, 1]).to_rules()["rule"]
    assert rules.tolist()[::2] == ["(a <= 0.5 or missing) and b <= 0.5", "a > 0.5"]


def test_pruning_keeps_the_branch_of_the_gaps():
    X, y = with_gaps("number")
    noisy = y ^ (np.arange(len(y)) % 10 == 0)
    for pruning in ({"ccp_alpha": 0.05}, {"pruning": "reduced_error"}):
        assert CLASSIFIER(**pruning, random_state=0).fit(X, noisy).score(X, y) > 0.97


def test_the_editor_gives_gaps_a_branch():
    X, y = with_gaps("flag")
    X["size"] = np.where(X["noise"] > 1, np.nan, y + X["noise"] / 99)
    X.loc[y == 0, "size"] = 0.0
    with dc.TreeEditor(CLASSIFIER(), X, y) as editor:
        assert editor.candidates()["branches"][0] == ["x = Y", "x is missing"]
        assert editor.split(0, "x", groups=[["Y"]]).model.score(X, y) == 1
        assert editor.split(0, "size", cuts=[0.5]).model.score(X, y) == 1
        assert editor.nodes()["condition"][2] == "size > 0.5 or missing"


@pytest.mark.parametrize("n_levels", [250, 1500])
@pytest.mark.parametrize("model", CLASSIFIERS + REGRESSORS, ids=repr)
def test_a_random_code_is_hardly_used(model, n_levels):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(2000, 3)), columns=[*"abc"])
    y = (X.sum(axis=1) + 2 * random.normal(size=2000) > 0).astype(int)
    model.fit(X.assign(code=codes(random, n_levels, 2000)), y)
    assert model.feature_importances_[-1] < min(0.06, model.feature_importances_[:-1].min())


@pytest.mark.parametrize("n_classes", [2, 7])
@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
def test_a_column_of_more_levels_than_bins_is_learned(model, n_classes):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"code": codes(random, 600, 9000), "noise": random.normal(size=9000)})
    y = X["code"].str[1:].to_numpy(int) % n_classes
    # A bag's members draw one of the two columns, so they make half of their splits on the noise.
    least = 0.98 if isinstance(model, dc.BaggingClassifier) else 0.995
    assert model.fit(X[:8000], y[:8000]).score(X[8000:], y[8000:]) > least


@pytest.mark.parametrize("model", REGRESSORS, ids=repr)
def test_many_levels_are_grouped_by_their_means(model):
    code = codes(np.random.default_rng(0), 600, 9000)
    y = np.outer(code.str[1:].astype(int) % 50, [1, -3])
    assert (
        model.fit(code[:8000].to_frame(), y[:8000]).score(code[8000:].to_frame(), y[8000:]) > 0.97
    )


def test_levels_are_grouped_without_the_labels_of_a_test_fold():
    random = np.random.default_rng(0)
    X, y = codes(random, 600, 2000).to_frame("code"), random.integers(0, 2, 2000)
    model = CLASSIFIER(level_penalty=0, cv=3, random_state=0).fit(X, y)
    assert model.cv_results_["error"].min() > 0.44


@pytest.mark.parametrize("sign", [1, -1])
def test_a_rare_tail_is_found(sign):
    amount = np.random.default_rng(0).lognormal(4, 1, (200_000, 1))
    y = amount[:, 0] > 1200
    model = CLASSIFIER().fit(sign * amount[:100_000], y[:100_000])
    assert model.predict(sign * amount[100_000:])[y[100_000:]].mean() >= 0.9


@pytest.mark.parametrize("missing", ["learn", "blend"])
@pytest.mark.parametrize("wild", [1e12, -1e100])
def test_one_huge_target_leaves_the_other_predictions_alone(missing, wild):
    random = np.random.default_rng(0)
    X = random.random((3000, 3))
    y = X[:, 0] + X[:, 1]
    X[5, 2] = np.nan
    model = REGRESSOR(missing=missing, random_state=0)
    targets = np.column_stack([np.append(wild, y[1:2000]), y[:2000]])
    usual = np.median(np.abs(model.fit(X[:2000], y[:2000]).predict(X[2000:]) - y[2000:]))
    errors = np.abs(model.fit(X[:2000], targets).predict(X[2000:]) - y[2000:, None])
    assert np.median(errors, axis=0).max() < 1.3 * usual


@pytest.mark.parametrize("bound", [0.5, 3.5])
def test_the_heavier_a_class_the_more_often_a_full_tree_finds_it(bound):
    random = np.random.default_rng(0)
    X = random.normal(size=(20_000, 4))
    y = X[:, 0] + X[:, 1] + 1.5 * random.normal(size=len(X)) > bound
    models = (CLASSIFIER(class_weight={True: w}, random_state=0) for w in (0.1, 1, 10, 100))
    recalls = [each.fit(X[:4000], y[:4000]).predict(X[4000:])[y[4000:]].mean() for each in models]
    assert (np.diff(recalls) > 0).all(), recalls


def test_many_classes_take_little_memory():
    X, y = np.random.default_rng(0).normal(size=(2000, 60)), np.arange(2000) % 1000
    CLASSIFIER(max_depth=1).fit(X, y % 2)  # compiling is not measured
    tracemalloc.start()
    CLASSIFIER(max_depth=1).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6  # its whole histogram has 127 MB


def test_sparse_shares_answer_as_dense_ones_do(tmp_path, monkeypatch):
    X, y = np.random.default_rng(0).normal(size=(400, 3)), np.arange(400) % 100
    bag = dc.BaggingClassifier(CLASSIFIER(ccp_alpha=0.003), 3, voting="soft", random_state=0)
    dc.save(bag.fit(X, y), tmp_path / "m.dcm")
    sparse = dc.load(tmp_path / "m.dcm")
    monkeypatch.setattr("dclassify.trees.context.MOST_DENSE_CLASSES", 100)
    ours, dense = sparse.estimators_[0], bag.fit(X, y).estimators_[0]
    X[::5, 0] = np.nan
    assert ours.tree_.value.shares.size < dense.tree_.value.size / 5
    np.testing.assert_array_equal(ours.tree_.value, dense.tree_.value)
    np.testing.assert_allclose(sparse.predict_proba(X), bag.predict_proba(X))
    np.testing.assert_array_equal(ours.predict(X), dense.predict(X))
    assert ours.to_text() == dense.to_text()


@pytest.mark.parametrize("name", ["n_children", "groups", "missing_branch", "upper", "weight"])
def test_a_tree_whose_arrays_do_not_fit_is_refused(name, messy):
    model = CLASSIFIER(random_state=0).fit(messy.drop(columns="amount"), "target")
    model._check_state()
    model.tree_ = replace(
        model.tree_, **{name: np.full_like(getattr(model.tree_, name), 3 * (name != "weight"))}
    )
    with pytest.raises(ValueError, match="does not fit"):
        model._check_state()


@pytest.mark.parametrize("name", ["validation_fraction", "branch_penalty"])
def test_a_parameter_without_effect_is_named(name):
    with pytest.warns(UserWarning, match=f"{name}: no effect"):
        CLASSIFIER(**{name: 0.5}).fit([[0], [1]], [0, 1])


def test_shallow_members_go_on_boosting_a_table_with_gaps():
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 4))
    y = X.sum(axis=1) + 2 * random.normal(size=3000) > 1
    X[random.random(X.shape) < 0.3] = np.nan
    model = dc.BoostingClassifier(CLASSIFIER(max_depth=3), 60, random_state=0).fit(X, y)
    assert len(model.estimators_) == 60
