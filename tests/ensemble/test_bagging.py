import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import dclassify as dc
from dclassify.data.weightings import Bootstrap, UserWeights


@pytest.fixture
def table(messy):
    return messy.drop(columns="amount")


def bag(n_estimators=7, estimator=None, **parameters):
    return dc.BaggingClassifier(estimator, n_estimators, random_state=0, **parameters)


def counts(model, weights):
    numbers = np.arange(len(weights))
    return np.array([Bootstrap(UserWeights(), *d).counts(numbers, weights) for d in model.draws_])


def test_hard_votes_are_the_members_labels(table):
    model = bag().fit(table, "target")
    said = np.array([member.predict(table) for member in model.estimators_])
    result = model.predict_table(table)
    for label in model.classes_:
        assert np.array_equal(result[f"votes_{label}"], (said == label).sum(axis=0))


def test_soft_voting_and_regression_average(messy, table):
    model = bag(voting="soft").fit(table, "target")
    mean = np.mean([member.predict_proba(table) for member in model.estimators_], axis=0)
    np.testing.assert_allclose(model.predict_proba(table), mean)
    model = dc.BaggingRegressor(n_estimators=5).fit(messy[["size", "amount"]], "amount")
    mean = np.mean([member.predict(messy) for member in model.estimators_], axis=0)
    np.testing.assert_allclose(model.predict(messy), mean)


def test_several_targets(messy):
    model = dc.BaggingRegressor(n_estimators=5, oob_score=True, random_state=0)
    model.fit(messy.assign(twice=2 * messy["amount"]), ["amount", "twice"])
    predicted = model.predict(messy)
    np.testing.assert_allclose(predicted[:, 1], 2 * predicted[:, 0])
    assert model.oob_score_ > 0.8


def test_heavier_rows_are_drawn_more_often(table):
    weights = np.where(np.arange(400) < 100, 5.0, 1.0)
    model = bag(40, max_samples=0.5).fit(table, "target", weights)
    drawn = counts(model, weights / weights.mean())
    assert drawn[:, :100].mean() == pytest.approx(0.5 * 400 * 5 / 800, rel=0.05)
    assert drawn[:, 100:].mean() == pytest.approx(0.5 * 400 / 800, rel=0.05)
    assert [member.tree_.weight[0] for member in model.estimators_] == pytest.approx(drawn.sum(1))


def test_an_empty_draw_is_drawn_again(table):
    model = bag(30, max_samples=0.001).fit(table, "target")
    assert counts(model, np.ones(400)).sum(axis=1).min() >= 1


def test_out_of_bag_score_and_history(table, small_blocks):
    model = bag(oob_score=True).fit(table, "target")
    left_out = counts(model, np.ones(400)) == 0
    said = np.array([member.predict(table) for member in model.estimators_])
    votes = np.stack([(left_out & (said == label)).sum(axis=0) for label in model.classes_], axis=1)
    judged = votes.any(axis=1)
    predicted, actual = model.classes_[votes.argmax(axis=1)][judged], table["target"][judged]
    assert model.oob_score_ == pytest.approx((predicted == actual).mean())
    last = model.history_.loc[7]
    assert last["accuracy"] == pytest.approx(model.oob_score_)
    assert last["recall_mid"] == pytest.approx((predicted[actual == "mid"] == "mid").mean())
    assert last["decision_rate_top"] == pytest.approx((predicted == "top").mean())


def test_undecided_members_abstain(table):
    member = dc.DecisionTreeClassifier(max_depth=1, missing="blend", unmatched="undecided")
    model = bag(estimator=member).fit(table[["size", "target"]], "target")
    for voting in ("hard", "soft"):
        undecided = pd.isna(model.set_params(voting=voting).predict(table))
        assert np.array_equal(undecided, table["size"].isna())


def test_another_librarys_members(table, tmp_path):
    model = bag(estimator=LogisticRegression()).fit(table.drop(columns="day"), "target")
    assert model.score(table, "target") > 0.8
    with pytest.raises(TypeError, match="another library"):
        model.set_params(checkpoint=tmp_path).fit(table, "target")


def test_a_member_of_the_wrong_task_is_refused(table):
    with pytest.raises(ValueError, match="needs members that do classification"):
        bag(estimator=dc.DecisionTreeRegressor()).fit(table, "target")


def test_a_table_sorted_by_class_trains_as_well_as_a_shuffled_one(shared_table):
    skin = shared_table("skin")
    test = skin.sample(frac=0.2, random_state=0)
    train = skin.drop(test.index)
    in_order = bag().fit(train, "target").score(test, "target")
    shuffled = bag().fit(train.sample(frac=1, random_state=1), "target").score(test, "target")
    assert in_order == pytest.approx(shuffled, abs=3e-4)
    assert in_order > 0.998
