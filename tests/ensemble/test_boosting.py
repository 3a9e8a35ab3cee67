import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import AdaBoostClassifier
from sklearn.tree import DecisionTreeClassifier

import dclassify as dc

pytestmark = pytest.mark.usefixtures("small_blocks")


@pytest.fixture
def table(messy):
    return messy.drop(columns="amount")


def boost(n_estimators=6, depth=2, **parameters):
    member = dc.DecisionTreeClassifier(max_depth=depth)
    return dc.BoostingClassifier(member, n_estimators, random_state=0, **parameters)


def test_it_is_scikit_learns_samme(table):
    X, y = table[["size", "noise"]].fillna(0), table["target"]
    ours = boost(10, learning_rate=0.7).fit(X, y)
    theirs = AdaBoostClassifier(DecisionTreeClassifier(max_depth=2), n_estimators=10)
    theirs.set_params(learning_rate=0.7, random_state=0).fit(X, y)
    np.testing.assert_allclose(ours.estimator_errors_, theirs.estimator_errors_, rtol=1e-6)
    np.testing.assert_allclose(ours.estimator_weights_, theirs.estimator_weights_, rtol=1e-6)
    assert np.array_equal(ours.predict(X), theirs.predict(X))
    staged = list(theirs.staged_score(X, y))
    np.testing.assert_allclose(ours.history_["accuracy"], staged)


@pytest.mark.parametrize("given", [0.0, 1.0, -0.4, {"low": -1, "top": 0.5}, "c"])
def test_update_coefficients_follow_the_formula(table, given):
    column = np.linspace(-1, 1, 400)
    by_class = table["target"].map({"low": -1, "mid": 0, "top": 0.5}).to_numpy(float)
    c = column if given == "c" else by_class if isinstance(given, dict) else given
    weights = np.linspace(1, 3, 400)
    model = boost(4, update_coefficient=given).fit(table.assign(c=column), "target", weights)
    assert ("c" in model.feature_names_in_) == (given != "c")
    for member, error, alpha in zip(
        model.estimators_, model.estimator_errors_, model.estimator_weights_, strict=True
    ):
        missed = member.predict(table.assign(c=column)) != table["target"].to_numpy()
        assert error == pytest.approx(weights[missed].sum() / weights.sum())
        assert member.tree_.weight[0] == pytest.approx(800)
        z = (1 - error) * np.exp(-alpha / 2) + error * np.exp(alpha / 2)
        weights = weights * (np.exp(np.where(missed, alpha, -alpha) / 2) / z) ** (1 + c)


def test_a_bad_coefficient_is_refused(table):
    with pytest.raises(ValueError, match="'noise' must hold numbers from -1 to 1"):
        boost(update_coefficient="noise").fit(table, "target")
    with pytest.raises(ValueError, match="update_coefficient"):
        boost(update_coefficient={"low": 2}).fit(table, "target")


def samme_update(step):
    return step.weights * np.exp(step.alpha * (step.predictions != step.labels))


def soft_output(step):
    return step.alpha * step.probabilities


def test_a_users_error_that_cannot_be_unpickled_keeps_its_message(table, cluster):
    class OwnError(Exception):
        def __init__(self, what, why):
            super().__init__(f"{what} because {why}")

    def update(step):
        raise OwnError("stopped", "it is late")

    with pytest.raises(RuntimeError, match="OwnError: stopped because it is late"):
        boost(weight_update=update).fit(table, "target")


def test_user_functions(table, on_cluster, tmp_path):
    plain = boost().fit(table, "target")

    def update(step):  # nested, so that it reaches the workers as code
        return step.weights * np.exp(step.alpha * (step.predictions != step.labels))

    with on_cluster():
        own = boost(weight_update=update).fit(table, "target")
    np.testing.assert_allclose(own.estimator_weights_, plain.estimator_weights_)

    soft = boost(member_output=soft_output).fit(table, "target")
    pairs = zip(soft.estimators_, soft.estimator_weights_, strict=True)
    sums = sum(alpha * member.predict_proba(table) for member, alpha in pairs)
    np.testing.assert_allclose(soft.predict_table(table).filter(like="votes_"), sums)
    dc.save(soft, tmp_path / "soft.dcm")
    with pytest.raises(ValueError, match="soft_output"):
        dc.load(tmp_path / "soft.dcm").predict(table)
    loaded = dc.load(tmp_path / "soft.dcm", functions={"member_output": soft_output})
    np.testing.assert_allclose(loaded.predict_proba(table), sums / sums.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("name", ["weight_update", "member_output"])
def test_a_function_with_a_bad_result_is_named(table, name):
    with pytest.raises(ValueError, match=f"{name} must return"):
        boost(**{name: lambda step: np.ones(3)}).fit(table, "target")


def test_a_function_never_sees_the_test_fold(table):
    seen = []

    def update(step):
        seen.append(len(step.labels))
        return samme_update(step)

    dc.cross_validate(boost(1, weight_update=update), table, "target", cv=2)
    assert sum(seen) == 400


def test_a_perfect_member_ends_training(messy):
    messy = messy[:250]  # few enough for each amount to have a bin, so that a tree can be perfect
    model = boost(depth=None).fit(messy[["amount", "target"]], "target")
    assert model.stop_reason_ == "perfect member"
    assert np.isfinite(model.estimator_weights_).all()
    assert model.score(messy, "target") == 1
    size = len(model.estimators_)
    model.set_params(warm_start=True, n_estimators=9).fit(messy[["amount", "target"]], "target")
    assert len(model.estimators_) == size


def test_a_member_no_better_than_chance_ends_training():
    table = pd.DataFrame({"x": np.ones(40), "target": ["a", "b"] * 20})
    model = boost().fit(table, "target")
    assert model.stop_reason_ == "member no better than chance"
    assert model.predict(table).tolist() == ["a"] * 40


def test_weights_stay_finite_over_many_strong_rounds(table):
    model = boost(150, depth=3, update_coefficient=1.0, learning_rate=2.0).fit(table, "target")
    assert np.isfinite(model.predict_proba(table)).all()
