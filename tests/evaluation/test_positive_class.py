import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn import metrics

import dclassify as dc
from dclassify.cli import main
from tests.evaluation.given import GivenScores, scored_table, scores_of

TREE = dc.DecisionTreeClassifier(max_depth=2)


def rare_and_common(rare, common, n_rows=1500):
    random = np.random.default_rng(0)
    x = random.normal(size=n_rows)
    return pd.DataFrame({"x": x, "y": np.where(x + random.normal(size=n_rows) > 2, rare, common)})


def run(line):
    result = CliRunner().invoke(main, line.split())
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize(
    ("rare", "common", "positive"),
    [("fraud", "ok", "fraud"), ("fraud", "clean", "fraud"), (0, 1, 1), (False, True, True)],
)
def test_it_is_the_rarer_text_in_training_or_the_greater_number(rare, common, positive, tmp_path):
    table = rare_and_common(rare, common)
    dc.save(TREE.fit(table, "y"), tmp_path / "m.dcm")
    mostly_rare = table.sort_values("y", key=lambda y: y != rare)[:150]
    assert (mostly_rare["y"] == rare).mean() > 0.5
    found = dc.evaluate(dc.load(tmp_path / "m.dcm"), mostly_rare)
    assert found.positive_class == positive
    expected = metrics.f1_score(mostly_rare["y"], TREE.predict(mostly_rare), pos_label=positive)
    assert found.measures["f1"] == pytest.approx(expected)
    assert f"of class {positive}." in str(found)


def test_a_model_that_lacks_the_class_sizes_takes_them_from_the_table():
    frame = scored_table(["a", "b"])[200:]
    assert dc.evaluate(GivenScores().fit(["a", "b"]), frame).positive_class == "a"


def test_one_of_many_classes_can_be_named():
    frame, model = scored_table(list("abc")), GivenScores().fit(list("abc"))
    found = dc.evaluate(model, frame, pos_label="c").measures
    actual, scores = frame["y"] == "c", scores_of(frame)
    assert found["recall"] == pytest.approx(metrics.recall_score(actual, scores.argmax(1) == 2))
    expected = metrics.average_precision_score(actual, scores[:, 2])
    assert found["average_precision"] == pytest.approx(expected)
    with pytest.raises(ValueError, match="not a class of the model"):
        dc.evaluate(model, frame, pos_label="d")


def test_the_spelling_of_labels_does_not_choose_a_sweeps_winner():
    grid = (TREE, {"class_weight": [None, "balanced"]})
    sweeps = [
        dc.Sweep([grid], cv=dc.Folds(2, stratified=False), scoring=["f1", metrics.f1_score])
        for _ in range(2)
    ]
    for sweep, common in zip(sweeps, ["clean", "ok"], strict=True):
        sweep.fit(rare_and_common("fraud", common), "y")
        np.testing.assert_allclose(sweep.results_["score"], sweep.results_["f1_score"])
        for output in (sweep.describe(), str(sweep.results_), sweep.to_html()):
            assert "ositive class: fraud" in output
    assert sweeps[0].best_score_ == pytest.approx(sweeps[1].best_score_)
    assert sweeps[0].best_score_ < 0.6


def test_the_commands_take_a_label_and_name_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = {("A", 1): 82, ("A", 0): 18, ("not A", 1): 9, ("not A", 0): 91}
    table = pd.DataFrame([cell for cell, n in cells.items() for _ in range(n)], columns=["y", "x"])
    table.to_csv("t.csv", index=False)
    dc.save(TREE.fit(table, "y"), "m.dcm")
    shown = json.loads(run("evaluate m.dcm t.csv --pos-label A --json"))
    figures = [shown["measures"][name] for name in ("accuracy", "precision", "recall", "f1")]
    assert figures == pytest.approx([0.865, 0.901, 0.82, 0.859], abs=5e-4)
    text = " ".join(run("evaluate m.dcm t.csv --pos-label A --unmatched node").split())
    assert "Average accuracy 0.8650" in text
    assert "training table" in text
    (tmp_path / "mine.py").write_text("def found(evaluation): return evaluation.measures['recall']")
    line = "cv t.csv --target y --model tree --folds 2 --pos-label A --scoring recall,mine:found"
    shown = json.loads(run(f"{line} --json"))
    assert shown["positive_class"] == "A"
    assert shown["mean"] == pytest.approx({"recall": 0.82, "found": 0.82})
    (tmp_path / "s.toml").write_text(
        'data = "t.csv"\ntarget = "y"\nscoring = "mine:found"\n[[candidates]]\nmodel = "tree"'
    )
    text = run("sweep s.toml --pos-label A")
    assert "0.8200" in text
    assert "Positive class: A" in text


def test_only_the_training_table_is_called_so():
    table = rare_and_common("fraud", "ok")
    model = TREE.fit(table[:1000], "y")
    assert dc.evaluate(model, table[:1000][::-1]).is_training_table
    assert "training table" not in str(dc.evaluate(model, table[1000:]))


@pytest.mark.parametrize(
    ("labels", "pos_label", "positive"), [(["fraud", "ok"], None, "fraud"), ([0, 1], 0, 0)]
)
def test_a_scorer_is_given_the_positive_class(labels, pos_label, positive):
    random = np.random.default_rng(0)
    x = random.normal(size=200)
    y = np.where(x + random.normal(size=200) > 1, *labels)
    scoring = {
        "f1": "f1",
        "area": "average_precision",
        "made_f1": metrics.make_scorer(metrics.fbeta_score, beta=1),
        "made_area": metrics.make_scorer(
            metrics.average_precision_score, response_method="predict_proba"
        ),
        "jaccard": "jaccard",
    }
    scores = dc.cross_validate(TREE, x[:, None], y, 2, scoring, pos_label=pos_label)
    np.testing.assert_allclose(scores[["made_f1", "made_area"]], scores[["f1", "area"]])
    np.testing.assert_allclose(scores["jaccard"], scores["f1"] / (2 - scores["f1"]))
    alone = dc.cross_validate(TREE, x[:, None], y, 2, "jaccard", pos_label=pos_label)
    assert alone.attrs["positive_class"] == positive
