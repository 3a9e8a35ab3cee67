import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression

import dclassify as dc
from dclassify.ensemble.integration import IntegrationClassifier, IntegrationRegressor, solver
from tests.ensemble.integration.given import given, noisy_labels, noisy_values

MEMBERS = [
    ("full", dc.DecisionTreeClassifier()),
    ("small", dc.DecisionTreeClassifier(max_depth=3)),
    ("bayes", dc.NaiveBayesClassifier()),
]


@pytest.fixture
def frame(messy):
    return messy.drop(columns="amount")


def test_the_searched_nu_mixes_members_and_beats_the_best():
    model = IntegrationClassifier(given(7, 3), cv="prefit", random_state=0)
    model.fit(*noisy_labels(3000, 7))
    said, y = noisy_labels(3000, 7, seed=1)
    assert np.count_nonzero(model.weights_) >= 3
    assert model.score(said, y) > (said[:, 0] == y).mean() + 0.03


def test_the_searched_nu_keeps_a_far_better_member_alone():
    said, y = noisy_labels(2000, 4)
    said[20:, 2] = y[20:]
    model = IntegrationClassifier(given(4, 3), cv="prefit", random_state=0).fit(said, y)
    assert (model.predict(said) == said[:, 2]).all()


def test_the_best_member_breaks_ties_and_the_undecided_do_not_vote():
    said, y = noisy_labels(200, 3)
    said[:, 2] = y
    model = IntegrationClassifier(given(3, 3), cv="prefit", method="manual", weights=[1, 1, 0])
    model.fit(said[:, [1, 0, 2]], y)  # from best to worst: third, second, first
    rows = np.array([[0, 1, 0], [0, 1, 1], [0, 1, 2], [2, 2, 1], [1, -1, 0], [-1, -1, 0]])
    assert model.predict(rows).tolist() == [0, 1, 1, 2, 1, None]
    shares = model.set_params(probabilities="votes").predict_proba(rows[:4])
    assert shares.argmax(axis=1).tolist() == [0, 1, 1, 2]
    np.testing.assert_allclose(shares[0], [0.5, 0.5, 0])


def test_a_sum_leaves_out_the_members_that_are_undecided():
    said, y = noisy_values(100, 3)
    said[:5, 0] = np.nan
    model = IntegrationRegressor(given(3), cv="prefit", method="manual", weights=[2, 1, 1])
    model.fit(said, y)
    np.testing.assert_allclose(model.errors_, np.abs(said - y[:, None])[5:].mean(axis=0))
    rows = np.array([[4, 8, 0], [np.nan, 1, 3], [np.nan] * 3])
    np.testing.assert_allclose(model.predict(rows), [4, 2, np.nan])


@pytest.mark.parametrize(
    ("method", "row_weights", "chosen"),
    [("least_squares", 1, 0), ("minimax", 1, 1), ("least_squares", 9, 1), ("minimax", 0.5, 0)],
)
def test_the_select_one_rules_weigh_their_errors(method, row_weights, chosen):
    errors = np.array([[3, 2], [0, -2], [0, 2], [0, -2.0]])
    model = IntegrationRegressor(given(2), cv="prefit", method=method)
    model.fit(errors, np.zeros(4), [row_weights, 1, 1, 1])
    assert model.weights_[chosen] == 1


def test_errors_and_the_choice_come_from_out_of_fold_predictions(frame):
    model = IntegrationClassifier(MEMBERS, method="least_squares", random_state=0)
    model.fit(frame, "target")
    truth = pd.get_dummies(frame["target"]).to_numpy()
    squares = []
    for (_, member), error in zip(MEMBERS, model.errors_, strict=True):
        member = clone(member)
        if "random_state" in member.get_params():
            member.set_params(random_state=0)
        shares = dc.cross_val_predict(member, frame, "target", method="predict_proba")
        squares.append(np.square(1 - shares[truth]).sum())
        assert error == pytest.approx(1 - truth[np.arange(400), shares.argmax(axis=1)].mean())
    assert model.weights_[np.argmin(squares)] == 1
    on_all_rows = dc.DecisionTreeClassifier(random_state=0).fit(frame, "target")
    assert model.estimators_[0].predict(frame).tolist() == on_all_rows.predict(frame).tolist()


def test_a_dear_underestimate_moves_the_predictions_up():
    said, y = noisy_values(500, 6)
    means = [
        IntegrationRegressor(given(6), cv="prefit", under_weight=cost).fit(said, y).predict(said)
        for cost in (0.1, 10)
    ]
    assert means[1].mean() > means[0].mean() + 0.5


@pytest.mark.parametrize("strategy", ["replicate", "partition"])
def test_a_cluster_gives_the_same_weights(
    messy, small_blocks, on_cluster, strategy, patch_everywhere
):
    patch_everywhere(solver, "MAX_EXACT_ROWS", 100)
    table = messy.drop(columns="target")
    table["amount"] += 20 * (table["noise"] > 0)  # a step, so that the line needs the tree
    members = [("tree", dc.DecisionTreeRegressor(max_depth=3)), ("line", LinearRegression())]
    model = IntegrationRegressor(members, cv=dc.Folds(2, time="day"), random_state=0)
    expected = clone(model).fit(table, "amount")
    with on_cluster(), dask.config.set({"dclassify.strategy": strategy}):
        model.fit(dd.from_pandas(table, 3), "amount")
    assert 0 < model.weights_[0] < 1
    assert model.weights_.tolist() == expected.weights_.tolist()


def test_members_fitted_apart_keep_their_own_columns_levels_and_classes(frame, tmp_path):
    partial = frame[(frame["target"] != "low") & (frame["colour"] != "blue")]
    members = {
        "whole": dc.DecisionTreeClassifier(max_depth=2).fit(frame[["size", "target"]], "target"),
        "partial": dc.NaiveBayesClassifier().fit(partial.iloc[::2, :0:-1], "target"),
    }
    model = IntegrationClassifier(
        list(members.items()), cv="prefit", method="manual", weights={"partial": 3, "whole": 1}
    )
    dc.save(clone(model).fit(frame, "target"), tmp_path / "model.dcm")
    model = dc.load(tmp_path / "model.dcm")
    result = model.predict_table(dd.from_pandas(frame, 2), members=True).compute()
    for name, member in members.items():
        assert result[f"predicted_{name}"].tolist() == member.predict(frame).tolist()
    assert result["predicted"].equals(result["predicted_partial"])
    assert (result["weight_partial"] == 0.75).all()
    assert "weight_partial" not in model.predict_table(frame)
    assert "partial: weight 0.7500" in model.describe()


def test_a_fitted_model_of_another_library_can_be_a_member(frame):
    X, y = frame[["noise", "size"]].fillna(0), frame["target"]
    line = LogisticRegression().fit(X, y)
    members = [
        ("tree", dc.DecisionTreeClassifier(max_depth=1).fit(frame[:99], "target")),
        ("line", line),
    ]
    model = IntegrationClassifier(members, cv="prefit").fit(frame.assign(**X), "target")
    assert model.errors_[1] == pytest.approx(1 - line.score(X, y))


def test_members_and_their_parameters_are_set_by_name():
    model = clone(IntegrationClassifier(MEMBERS))
    model.set_params(small__max_depth=7, bayes=dc.DecisionTreeClassifier(), bayes__max_depth=2)
    depths = [member.max_depth for _, member in model.estimators]
    assert depths == [None, 7, 2]
    assert MEMBERS[1][1].max_depth == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimators": [dc.NaiveBayesClassifier()]}, "list of pairs"),
        ({"estimators": MEMBERS * 2}, "must differ"),
        ({"estimators": [("tree", dc.DecisionTreeRegressor())]}, "'tree' does not"),
        ({"cv": "prefit"}, "'full' is not fitted"),
        ({"nu": 0}, "nu must be"),
        ({"weights": [1, 1, 1]}, "go together"),
        ({"method": "manual", "weights": [1, 1]}, "each of the 3 members"),
        ({"method": "manual", "weights": [1, -1, 1]}, "at least 0"),
        ({"method": "manual", "weights": {"bays": 1}}, "Did you mean 'bayes'"),
        ({"method": "manual", "weights": [0, 0, 0]}, "all zero"),
    ],
)
def test_mistakes_are_named(frame, options, message):
    with pytest.raises(ValueError, match=message):
        IntegrationClassifier(**{"estimators": MEMBERS} | options).fit(frame, "target")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"target": lambda t: t["target"].str.upper()}, "no class in common"),
        ({"colour": lambda t: t["colour"].str.len()}, "both as a category and as a number"),
    ],
)
def test_members_that_cannot_be_reconciled_are_refused(frame, change, message):
    tables = {"one": frame, "other": frame.assign(**change)}
    members = [(name, dc.NaiveBayesClassifier().fit(t, "target")) for name, t in tables.items()]
    with pytest.raises(ValueError, match=message):
        IntegrationClassifier(members, cv="prefit").fit(frame, "target")
