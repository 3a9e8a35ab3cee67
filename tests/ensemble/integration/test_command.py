import json

import pytest
from click.testing import CliRunner

import dclassify as dc
from dclassify.cli import main


def integrate(line):
    return CliRunner().invoke(main, ["integrate", "--data", "new.csv", *line.split()])


@pytest.fixture(autouse=True)
def saved(messy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    old, features = messy[:200], ["size", "colour"]
    messy[200:].to_csv("new.csv", index=False)
    dc.save(dc.NaiveBayesClassifier().fit(old[features], old["target"]), "nu.dcm")
    dc.save(dc.DecisionTreeClassifier(max_depth=1).fit(old[["size"]], old["target"]), "a__b.dcm")
    dc.save(dc.DecisionTreeRegressor(max_depth=3).fit(old[features], old["amount"]), "amount.dcm")


def test_saved_models_become_one(messy):
    result = integrate("nu.dcm a__b.dcm --out both.dcm --set nu=0.9 --json")
    assert result.exit_code == 0, result.stderr
    shown = json.loads(result.stdout)
    assert (shown["method"], shown["nu"]) == ("lp", 0.9)
    assert [(m["member"], m["weight"]) for m in shown["members"]] == [("nu_2", 1), ("a_b", 0)]
    accuracy = dc.load("both.dcm").score(messy[200:], "target")
    assert accuracy == pytest.approx(1 - shown["members"][0]["error"])


def test_predict_can_show_the_members():
    integrate("nu.dcm a__b.dcm --out both.dcm")
    result = CliRunner().invoke(main, ["predict", "both.dcm", "new.csv", "--members"])
    assert result.stdout.splitlines()[0].endswith('"predicted_a_b","weight_a_b"')


def test_weights_may_be_given():
    result = integrate("amount.dcm amount.dcm --out both.dcm --weights 1,3")
    assert "amount_2  0.7500" in result.stdout
    assert dc.load("both.dcm").weights_.tolist() == [0.25, 0.75]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("nu.dcm amount.dcm --out o.dcm", "'amount' does not"),
        ("nu.dcm new.csv --out o.dcm", "not a dclassify model"),
        ("nu.dcm a__b.dcm --out nu.dcm", "would replace an input"),
        ("nu.dcm a__b.dcm --out o.dcm --weights half", "takes numbers"),
        ("nu.dcm a__b.dcm --out o.dcm --set over_weight=2", "no parameter 'over_weight'"),
        ("nu.dcm a__b.dcm --out o.dcm --set cv=3", "used as they are"),
        ("nu.dcm a__b.dcm --out o.dcm --target targt", "Did you mean 'target'"),
    ],
)
def test_mistakes_are_named(line, message):
    result = integrate(line)
    assert result.exit_code != 0
    assert message in result.stderr
