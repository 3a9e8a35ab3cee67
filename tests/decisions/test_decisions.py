import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn import calibration, metrics
from sklearn.isotonic import IsotonicRegression

import dclassify as dc
from dclassify.cli import main
from dclassify.decisions import base
from tests.evaluation.given import GivenScores

SCORES = GivenScores().fit(["bad", "good"])


def overconfident(n_rows, seed=0):
    """Scores whose log-odds are three times the true ones, and moved."""
    random = np.random.default_rng(seed)
    logits = random.normal(-1, 1.2, n_rows)
    truth, given = 1 / (1 + np.exp(-logits)), 1 / (1 + np.exp(-3 * logits - 2))
    y = np.where(random.random(n_rows) < truth, "bad", "good")
    return pd.DataFrame({"s0": given, "s1": 1 - given, "y": y}), truth


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
def test_calibration_recovers_the_true_probabilities_from_a_sample(method, monkeypatch, tmp_path):
    monkeypatch.setattr(base, "SAMPLE_CELLS", 20_000)
    model = dc.CalibratedClassifier(SCORES, method=method, cv="prefit")
    dc.save(model.fit(overconfident(30_000)[0], "y"), tmp_path / "m.dcm")
    rows, truth = overconfident(20_000, seed=1)
    assert np.abs(dc.load(tmp_path / "m.dcm").predict_proba(rows)[:, 0] - truth).mean() < 0.02
    assert (
        dc.evaluate(model, rows).calibration_error
        < 0.02
        < 0.1
        < dc.evaluate(SCORES, rows).calibration_error
    )


def test_the_isotonic_curve_is_scikit_learns_and_a_temperature_keeps_the_labels():
    rows, _ = overconfident(500)
    weights = np.linspace(1, 3, 500)
    model = dc.CalibratedClassifier(SCORES, method="isotonic", cv="prefit").fit(rows, "y", weights)
    expected = IsotonicRegression().fit_transform(
        rows["s0"], rows["y"] == "bad", sample_weight=weights
    )
    np.testing.assert_allclose(model.predict_proba(rows)[:, 0], expected, atol=1 / 500)
    model.set_params(method="temperature").fit(rows, "y")
    assert model.softmax_[0] < 0.6
    assert (model.predict(rows) == SCORES.predict(rows)).all()


@pytest.mark.parametrize(
    ("name", "function"),
    [("f1", metrics.f1_score), ("mcc", metrics.matthews_corrcoef)],
)
def test_the_threshold_is_that_of_a_brute_force_search(messy, name, function):
    table = messy[["size", "colour"]].assign(y=np.where(messy["target"] == "mid", "a", "b"))
    tree, weights = (
        dc.DecisionTreeClassifier(max_depth=4, random_state=0),
        np.linspace(1, 3, len(table)),
    )
    model = dc.ThresholdClassifier(tree, scoring=name, random_state=0).fit(table, "y", weights)
    scores = dc.cross_val_predict(tree, table, "y", 5, "predict_proba", sample_weight=weights)[:, 0]
    tried = np.unique(scores)[::-1]
    found = [function(table["y"] == "a", scores >= each, sample_weight=weights) for each in tried]
    assert [model.threshold_, model.best_score_] == pytest.approx(
        [tried[np.argmax(found)], max(found)]
    )
    result = model.predict_table(table)
    assert ((result["predicted"] == "a") == (result["probability_a"] >= model.threshold_)).all()


def test_costs_give_the_decision_of_least_expected_cost():
    rows, _ = overconfident(300)
    model = dc.ThresholdClassifier(SCORES, costs={"bad": {"good": 4}}, cv="prefit").fit(rows, "y")
    assert (model.threshold_, model.positive_class_) == (0.2, "bad")
    assert ((model.predict(rows) == "bad") == (rows["s0"] >= 0.2)).all()
    evaluation, is_bad = dc.evaluate(model, rows), rows["y"] == "bad"

    def cost(threshold):
        return np.where(rows["s0"] >= threshold, ~is_bad, 4 * is_bad).mean()

    assert evaluation.mean_cost == pytest.approx(cost(0.2))
    table = evaluation.thresholds
    np.testing.assert_allclose(table["cost"], table["threshold"].map(cost))
    precision, recall, _ = metrics.precision_recall_curve(is_bad, rows["s0"])
    curve = evaluation.precision_recall.loc["bad", ["recall", "precision"]]
    np.testing.assert_allclose(curve, np.c_[recall, precision][::-1])
    found, promised = calibration.calibration_curve(is_bad, rows["s0"], n_bins=10)
    np.testing.assert_allclose(
        evaluation.reliability.loc["bad"].iloc[:, :2], np.c_[promised, found]
    )


def test_intervals_cover_and_widen_where_the_noise_does():
    random = np.random.default_rng(0)
    x = random.uniform(0, 1, (8000, 2))
    table = pd.DataFrame(x, columns=["a", "b"]).assign(
        y=x[:, 1] + x[:, 0] * random.normal(size=8000)
    )
    train, test = table[:3000], table[3000:]
    bag = dc.BaggingRegressor(n_estimators=15)
    model = dc.IntervalRegressor(bag, cv=3, random_state=0).fit(train, "y")
    ends = model.predict_interval(dd.from_pandas(test, 2)).compute()
    inside, widths = test["y"].between(ends["lower"], ends["upper"]), ends["upper"] - ends["lower"]
    assert inside.mean() == pytest.approx(0.9, abs=0.02)
    assert widths[test["a"] > 0.8].mean() > 2 * widths[test["a"] < 0.2].mean()
    assert widths.mean() < 2 * np.quantile(abs(test["y"] - model.predict(test)), inside.mean())
    measures = dc.evaluate(model, test).measures
    assert [measures["coverage"], measures["interval_width"]] == pytest.approx(
        [inside.mean(), widths.mean()]
    )


def test_quantiles_give_the_intervals_their_shape():
    random = np.random.default_rng(0)
    x = random.uniform(0, 1, (4000, 1))
    y = x[:, 0] * random.exponential(size=4000)
    quantiles = dc.GradientBoostingRegressor(
        loss="quantile", quantile=[0.1, 0.5, 0.9], n_estimators=30, learning_rate=0.3, max_depth=2
    )
    model = dc.IntervalRegressor(quantiles, coverage=0.8, random_state=0).fit(x[:2000], y[:2000])
    assert dc.evaluate(model, x[2000:], y[2000:]).measures["coverage"] == pytest.approx(
        0.8, abs=0.03
    )
    narrow, wide = np.diff(model.predict_interval([[0.1], [0.9]])).ravel()
    assert wide > 3 * narrow


def test_the_command_line_nests_them(messy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    messy.assign(target=messy["target"] == "top").drop(columns="amount").to_csv(
        "t.csv", index=False
    )
    lines = [
        "train t.csv --target target --out m.dcm --model threshold --base calibrated --base svm "
        "--set costs=[[0,1],[3,0]]",
        "evaluate m.dcm t.csv --json --costs [[0,1],[1,0]] --report r.html",
    ]
    for line in lines:
        result = CliRunner().invoke(main, line.split())
        assert result.exit_code == 0, result.output
    shown = json.loads(result.stdout)
    assert dc.load("m.dcm").threshold_ == 0.25
    assert shown["mean_cost"] == pytest.approx(1 - shown["measures"]["accuracy"])
    assert "Reliability" in (tmp_path / "r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"costs": [[0, 1], [1, 0]]}, "a number for each"),
        ({"costs": {"lo": {"top": 2}}}, "'lo', which is not a class"),
        ({"costs": np.eye(3)}, "at least as much"),
        ({"scoring": "f1"}, "parts two classes"),
        ({"scoring": "roc_auc"}, "measure of labels"),
        ({"scoring": "f1", "threshold": 0.3}, "only one"),
        ({"estimator": dc.SVC()}, "need probabilities"),
    ],
)
def test_mistakes_are_named(messy, options, message):
    with pytest.raises(ValueError, match=message):
        dc.ThresholdClassifier(**options).fit(messy, "target")


def test_a_fitted_models_training_table_is_refused(messy):
    tree = dc.DecisionTreeClassifier().fit(messy, "target")
    with pytest.raises(ValueError, match="training table"):
        dc.CalibratedClassifier(tree, cv="prefit").fit(messy, "target")


def test_boosting_is_calibrated_once(messy):
    table, given = messy.drop(columns="amount"), dc.BoostingClassifier(n_estimators=5)
    plain = dc.BoostingClassifier(n_estimators=5, calibration=None)
    found, expected = (
        dc.CalibratedClassifier(each, cv=2, random_state=0).fit(table, "target")
        for each in (given, plain)
    )
    assert np.array_equal(found.predict_proba(table), expected.predict_proba(table))
    assert given.calibration == "auto"
