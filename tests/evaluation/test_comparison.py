import json

import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.metrics import roc_auc_score

import dclassify as dc
from dclassify.cli import main


@pytest.fixture
def tables(messy):
    table = messy.assign(target=messy["target"] == "top").drop(columns="amount")
    return table[:100], table[100:]


def test_intervals_agree_with_the_paired_formula_and_the_bootstrap(tables):
    train, test = tables
    models = {
        "stump": dc.DecisionTreeClassifier(max_depth=1).fit(train[["size", "target"]], "target"),
        "bayes": dc.NaiveBayesClassifier().fit(train, "target"),
    }
    found = dc.evaluate(models, test).differences.loc["bayes"]
    reach = (found["high"] - found["low"]) / 2
    y = test["target"].to_numpy()
    gains = np.diff([model.predict(test) == y for model in models.values()] * np.ones(1), axis=0)
    assert found.loc["accuracy", "difference"] == pytest.approx(gains.mean())
    assert reach["accuracy"] == pytest.approx(1.96 * gains.std() / np.sqrt(len(y)), rel=0.2)
    first, second = (model.predict_proba(test)[:, 1] for model in models.values())
    draws = np.random.default_rng(0).integers(len(y), size=(100, len(y)))
    areas = [roc_auc_score(y[r], second[r]) - roc_auc_score(y[r], first[r]) for r in draws]
    assert reach["roc_auc"] == pytest.approx(1.96 * np.std(areas), rel=0.3)


def test_the_command_compares_regressors_of_different_columns(messy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    messy[200:].to_csv("new.csv", index=False)
    for column in ("noise", "size"):
        tree = dc.DecisionTreeRegressor(max_depth=3).fit(messy[:200][[column, "amount"]], "amount")
        dc.save(tree, f"{column}.dcm")
    line = ["evaluate", "noise.dcm", "size.dcm", "new.csv"]
    result = CliRunner().invoke(main, [*line, "--json", "--report", "r.html"])
    assert result.exit_code == 0, result.output
    by_measure = {row["measure"]: row for row in json.loads(result.stdout)["differences"]}
    assert (
        by_measure["rmse"]["low"]
        < by_measure["rmse"]["difference"]
        < by_measure["rmse"]["high"]
        < 0
    )
    assert by_measure["max_error"]["low"] is None
    assert "size.dcm less noise.dcm" in CliRunner().invoke(main, line).stdout
