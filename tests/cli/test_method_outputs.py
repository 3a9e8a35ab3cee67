"""The options and tables of each method on the command line, against calculations made here."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

import dclassify as dc

TRAIN = "train people.csv --target label --out m.dcm"
STUMPS = "--model boosting --set estimator__max_depth=1"


def sheet(path, name):
    return pd.read_excel(path, sheet_name=name, engine="openpyxl")


def predicted(run, line):
    return pd.read_csv(io.StringIO(run(f"predict {line}").stdout))


def test_continued_boosting_keeps_the_weights_that_it_reached(run, people):
    run(f"{TRAIN} {STUMPS} --set n_estimators=2")
    run(f"{TRAIN} --continue m.dcm --set n_estimators=4 --set update_coefficient=-1")
    model, weights = dc.load("m.dcm"), np.ones(len(people))
    wrong = [member.predict(people) != people["label"] for member in model.estimators_]
    for misses, alpha in zip(wrong[:2], model.estimator_weights_, strict=False):
        weights *= np.exp(alpha * misses)
    errors = [np.average(misses, weights=weights) for misses in wrong[2:]]
    assert model.estimator_errors_[2:] == pytest.approx(errors)
    assert len(errors) == 2


def test_a_weight_update_of_the_user_sets_the_weights(run, people):
    Path("mine.py").write_text(
        "def triple(step):\n    return step.weights * (1 + 2 * (step.predictions != step.labels))\n"
    )
    run(f"{TRAIN} {STUMPS} --set n_estimators=2 --set weight_update=mine:triple")
    model = dc.load("m.dcm")
    first, second = (member.predict(people) != people["label"] for member in model.estimators_)
    assert model.estimator_errors_[1] == pytest.approx(np.average(second, weights=1 + 2 * first))


def test_a_distance_of_the_user_chooses_the_split(run):
    Path("mine.py").write_text("def second_only(y, mean):\n    return abs(y - mean)[:, 1]\n")
    a, b = np.arange(40) % 2, np.arange(40) // 2 % 2
    pd.DataFrame({"a": a, "b": b, "large": 100.5 * a, "small": 1.5 * b}).to_csv(
        "t.csv", index=False
    )
    line = "train t.csv --target large,small --model tree --set max_depth=1 --out m.dcm"
    run(line)
    assert dc.load("m.dcm").feature_importances_.tolist() == [1, 0]
    run(f"{line} --set distance=mine:second_only")
    np.testing.assert_allclose(predicted(run, "m.dcm t.csv")["predicted_small"], 1.5 * b)


@pytest.mark.parametrize("ensemble", ["bagging", "boosting"])
def test_a_nu_svm_is_a_member_at_its_defaults(run, ensemble):
    load_iris(as_frame=True).frame.to_csv("iris.csv", index=False)
    members = "--base nu-svm --set n_estimators=8"
    run(f"train iris.csv --target target --model {ensemble} {members} --out m.dcm")
    assert json.loads(run("evaluate m.dcm iris.csv --json").stdout)["measures"]["accuracy"] > 0.93


@pytest.mark.parametrize("method", ["least_squares", "minimax"])
def test_costs_choose_the_member_and_the_report_shows_it(run, method):
    x = np.arange(20) % 2
    for name, offset in {"high": 1.0, "low": -1.0}.items():
        rows = pd.DataFrame({"x": x, "y": x + offset})
        dc.save(dc.DecisionTreeRegressor().fit(rows, "y"), f"{name}.dcm")
    pd.DataFrame({"x": x, "y": x + 0.01}).to_csv("new.csv", index=False)
    for cost, weights in {"over_weight": [0, 1], "under_weight": [1, 0]}.items():
        flags = f"--method {method} --set {cost}=9"
        run(f"integrate high.dcm low.dcm --data new.csv --out m.dcm {flags}")
        run("describe m.dcm --report r.xlsx")
        assert sheet("r.xlsx", "Members")["weight"].tolist() == weights


def test_the_report_of_a_ball_machine_has_balls_that_hold_every_row(run, people):
    run(f"{TRAIN} --model sbm --set max_balls=12 --report r.xlsx")
    balls = sheet("r.xlsx", "Balls")
    assert balls["count"].sum() == len(people)
    assert np.average(balls["age"], weights=balls["count"]) == pytest.approx(people["age"].mean())


def test_progress_gives_the_figures_of_each_class(run, people):
    shown = run(f"{TRAIN} {STUMPS} --set n_estimators=2 --progress").stderr
    said, truth = dc.load("m.dcm").predict(people) == "yes", people["label"] == "yes"
    assert f"accuracy {(said == truth).mean():.3f}" in shown
    assert f"yes: precision {truth[said].mean():.3f}, recall {said[truth].mean():.3f}" in shown


def test_japanese_rules_give_each_class_its_best_confidence(run):
    Path("rules.csv").write_text(
        "RuleNo.,列名,パターン,数値.From,数値.To,結論.label,信頼度\n"
        "1,age,,50,,yes,90\n"
        "2,zip,20500,,,no,70\n"
        "3,age,,30,,yes,60\n",
        "utf-8",
    )
    run(f"{TRAIN} --model rules --set rules=rules.csv")
    Path("new.csv").write_text("age,income,zip\n60,1.5,20500\n40,1.5,20500\n40,1.5,00501\n")
    result = predicted(run, "m.dcm new.csv")
    assert result["predicted"].tolist() == ["yes", "no", "yes"]
    confidences = result[["confidence_no", "confidence_yes"]]
    np.testing.assert_allclose(confidences, [[0.7, 0.9], [0.7, 0.6], [0, 0.6]])
