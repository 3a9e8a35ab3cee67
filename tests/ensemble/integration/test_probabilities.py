import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.metrics import log_loss, roc_auc_score

import dclassify as dc
from tests.ensemble.integration.given import given, noisy_values


@pytest.fixture
def parts(messy):
    table = messy.drop(columns="amount")
    members = [
        ("full", dc.DecisionTreeClassifier()),
        ("small", dc.DecisionTreeClassifier(max_depth=2)),
        ("bayes", dc.NaiveBayesClassifier()),
    ]
    return [(name, member.fit(table[:150], "target")) for name, member in members], table[150:]


def least(objective, n_members):
    total = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    start = np.full(n_members, 1 / n_members)
    return minimize(objective, start, bounds=[(0, 1)] * n_members, constraints=total, tol=1e-12).fun


@pytest.mark.parametrize("loss", ["log_loss", "squared_error"])
def test_the_weights_reach_the_least_loss_of_the_probabilities(parts, small_blocks, loss):
    members, rows = parts
    weights = np.linspace(1, 4, len(rows))
    model = dc.IntegrationClassifier(members, cv="prefit", loss=loss).fit(rows, "target", weights)
    each = np.stack([member.predict_proba(rows) for _, member in members], axis=2)
    truth = rows["target"].to_numpy()[:, None] == model.classes_

    def objective(mix):
        if loss == "log_loss":
            return np.average(-np.log(each[truth].clip(1e-6) @ mix), weights=weights)
        return np.average(np.square(each @ mix - truth).sum(axis=1), weights=weights)

    assert model.objective_ == pytest.approx(objective(model.weights_))
    assert model.objective_ == pytest.approx(least(objective, 3), rel=2e-4)
    np.testing.assert_allclose(model.predict_proba(rows), each @ model.weights_)
    assert (model.predict(rows) == model.classes_[(each @ model.weights_).argmax(axis=1)]).all()


@pytest.mark.parametrize("unit", [1e-9, 1, 1e12])
def test_the_weights_reach_the_least_squared_error(small_blocks, unit):
    said, y = noisy_values(300, 8)
    model = dc.IntegrationRegressor(given(8), cv="prefit", loss="squared_error", under_weight=3)
    model.fit(said * unit, y * unit)
    expected = least(lambda a: np.mean((said @ a - y) ** 2 * np.where(said @ a > y, 1, 3)), 8)
    assert model.objective_ / unit**2 == pytest.approx(expected, rel=2e-4)


def test_a_vote_has_the_mean_of_the_members_probabilities(parts):
    members, rows = parts
    model = dc.IntegrationClassifier(members, cv="prefit", method="manual", weights=[1, 1, 1])
    mean = np.mean([member.predict_proba(rows) for _, member in members], axis=0)
    result = model.fit(rows, "target").predict_table(rows)
    np.testing.assert_allclose(result.filter(like="probability_"), mean)
    votes = np.mean([member.predict(rows) == "low" for _, member in members], axis=0)
    np.testing.assert_allclose(result["votes_low"], votes, atol=1e-9)


def test_decision_values_become_probabilities_that_keep_their_order(messy, tmp_path):
    table = messy.assign(target=messy["target"] == "top").drop(columns="amount")
    svm, rows = dc.SVC().fit(table[:150], "target"), table[150:]
    dc.save(
        dc.IntegrationClassifier([("svm", svm)], cv="prefit").fit(rows, "target"), tmp_path / "m"
    )
    chances, y = dc.load(tmp_path / "m").predict_proba(rows)[:, 1], rows["target"]
    assert roc_auc_score(y, chances) == pytest.approx(roc_auc_score(y, svm.decision_function(rows)))
    assert log_loss(y, chances) < 0.35


@pytest.mark.parametrize("method", ["least_squares", "minimax"])
@pytest.mark.parametrize(("costs", "chosen"), [({"over_weight": 9}, 1), ({"under_weight": 9}, 0)])
def test_the_select_one_rules_take_the_costs(method, costs, chosen):
    too_high_and_too_low = np.array([[2, -2], [1, -1.0]])
    model = dc.IntegrationRegressor(given(2), cv="prefit", method=method, **costs)
    assert model.fit(too_high_and_too_low, np.zeros(2)).weights_[chosen] == 1


def test_a_parameter_that_the_method_does_not_use_is_named(parts):
    with pytest.warns(UserWarning, match=r"nu: no effect with method='minimax'"):
        dc.IntegrationClassifier(parts[0], cv="prefit", method="minimax", nu=0.2).fit(
            parts[1], "target"
        )


def test_a_members_training_table_is_refused_in_any_order(parts, messy):
    model = dc.IntegrationClassifier(parts[0], cv="prefit")
    with pytest.raises(ValueError, match="training table of 'full', 'small', 'bayes'"):
        model.fit(messy[:150][::-1], "target")
    model.set_params(method="manual", weights=[1, 1, 1]).fit(messy[:150], "target")
    assert "held-out" not in model.describe()


def test_errors_that_are_weighted_by_class_say_so(parts):
    model = dc.IntegrationClassifier(parts[0], cv="prefit", class_weight={"mid": 5})
    assert "weighted by class" in model.fit(parts[1], "target").describe()
    assert model.members_["weighted_by_class"].all()
