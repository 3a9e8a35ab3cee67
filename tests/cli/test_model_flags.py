"""Reports of a model, the user's own functions, and the flags that follow a model around."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dclassify as dc

TRAIN = "train people.csv --target label --out m.dcm"


def sheets(path):
    return pd.read_excel(path, sheet_name=None, engine="openpyxl")


def test_the_report_of_bayes_scores_every_pair(run):
    run(f"{TRAIN} --model bayes --set links=tree --report trained.xlsx")
    run("describe m.dcm --report described.xlsx")
    pairs, links = sheets("trained.xlsx")["Pairs"], dc.load("m.dcm").links_
    assert len(pairs) == 3
    for criterion in ("aic", "bic", "mic"):
        assert sorted(pairs[criterion]) == pytest.approx(sorted(links[criterion]))
    pd.testing.assert_frame_equal(pairs, sheets("described.xlsx")["Pairs"])


@pytest.mark.parametrize(
    ("flags", "sheet", "attribute"),
    [
        ("--model bagging --base bayes --set n_estimators=3", "Rounds", "history_"),
        ("--model boosting --base bayes --set n_estimators=3", "Rounds", "history_"),
        ("--model rules", "Rules", "rules_"),
    ],
)
def test_a_report_holds_the_table_of_the_model(run, flags, sheet, attribute):
    run(f"{TRAIN} {flags} --report r.xlsx")
    own = getattr(dc.load("m.dcm"), attribute).select_dtypes("number")
    assert own.size
    np.testing.assert_allclose(sheets("r.xlsx")[sheet][own.columns], own.astype(float))
    run("describe m.dcm --report r.html")
    assert sheet in Path("r.html").read_text()


def test_a_report_replaces_no_input_and_is_for_models(run, refusal):
    assert "is for a model file" in refusal("describe people.csv --report r.html")
    pd.read_csv("people.csv").to_excel("people.xlsx", index=False)
    before = Path("people.xlsx").read_bytes()
    refusal("train people.xlsx --target label --out m.dcm --report people.xlsx")
    assert Path("people.xlsx").read_bytes() == before


def test_train_leaves_out_the_columns_that_made_the_folds(run):
    run(f"{TRAIN} --model bayes --groups zip --time age")
    assert list(dc.load("m.dcm").schema_.names) == ["income"]


def test_every_input_column_can_be_kept(run, people):
    run(f"{TRAIN} --model bayes")
    result = pd.read_csv(io.StringIO(run("predict m.dcm people.csv --keep-all").stdout), dtype=str)
    assert list(result)[:4] == [*people]
    assert result["zip"].tolist() == people["zip"].tolist()


def test_a_function_is_given_again_to_the_model_that_needs_it(run, refusal, people):
    Path("mine.py").write_text("def always_no(step):\n    return step.probabilities * 0 + [1, 0]\n")
    boosting = "--model boosting --base bayes --set n_estimators=2 --set calibration=none"
    run(f"{TRAIN} {boosting} --set member_output=mine:always_no")
    assert "always_no" in refusal("predict m.dcm people.csv")
    result = json.loads(run("evaluate m.dcm people.csv --function mine:always_no --json").stdout)
    assert result["measures"]["accuracy"] == pytest.approx((people["label"] == "no").mean())
    run(f"{TRAIN} --continue m.dcm --function mine:always_no --set n_estimators=3")


def test_two_class_measures_follow_the_positive_label(run):
    cells = {("A", "A"): 82, ("A", "not A"): 18, ("not A", "A"): 9, ("not A", "not A"): 91}
    rows = [pair for pair, count in cells.items() for _ in range(count)]
    pd.DataFrame(rows, columns=["truth", "sign"]).to_csv("signs.csv", index=False)
    run("train signs.csv --target truth --model bayes --out m.dcm")
    measures = json.loads(run("evaluate m.dcm signs.csv --pos-label A --json").stdout)["measures"]
    expected = {"accuracy": 0.865, "precision": 0.901, "recall": 0.82, "f1": 0.859}
    assert {name: measures[name] for name in expected} == pytest.approx(expected, abs=5e-4)
    assert re.search(
        r"(?i)average.accuracy\W+(0\.865|86\.5)", run("evaluate m.dcm signs.csv").stdout
    )


def test_evaluate_counts_unmatched_rows_as_asked(run):
    run(f"{TRAIN} --model tree")
    Path("new.csv").write_text("age,income,zip,label\n20,30000.5,99999,no\n70,30000.5,20500,yes\n")
    result = json.loads(run("evaluate m.dcm new.csv --unmatched undecided --json").stdout)
    assert result["measures"]["undecided"] == 0.5


def test_boosting_a_number_points_to_gradient_boosting(refusal):
    line = "train people.csv --target income --model boosting --out m.dcm"
    assert "--model gradient-boosting" in refusal(line)


def test_without_out_the_model_is_named_after_the_table_and_replaces_nothing(run):
    Path("people.dcm").write_text("mine")
    assert "saved as people-2.dcm" in run("train people.csv --target label --model bayes").stderr
    assert Path("people.dcm").read_text() == "mine"
    run("train 'peop*.csv' --target label --model bayes")
    assert dc.load("model.dcm").describe() == dc.load("people-2.dcm").describe()
