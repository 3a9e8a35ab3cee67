import re

import numpy as np
import openpyxl
import pandas as pd
import pytest

from dclassify.evaluation import evaluate
from dclassify.report import cross_validation_report, sweep_report
from tests.evaluation.given import GivenNumbers, GivenScores, scored_table

AWKWARD = ["$5 to $10", "<b>bold</b> & co", "=1+1", "_low", "東京"]
FOLDS = pd.DataFrame({"accuracy": [0.8, 0.9, 0.7], "log_loss": [1.5, 0.4, np.nan]})
RESULTS = pd.DataFrame(
    {
        "candidate": AWKWARD[:3],
        "score": [0.9, 0.8, np.nan],
        "std": [0.01, 0.02, np.nan],
        "fold_0": [0.91, 0.82, np.nan],
        "error": [None, None, "C must be <i>positive</i>"],
    }
)


@pytest.fixture(scope="module")
def evaluation():
    frame = scored_table(AWKWARD).rename(columns={"y": "<u>y</u>"})
    return evaluate(GivenScores().fit(AWKWARD, "<u>y</u>"), frame)


def test_the_workbook_has_the_same_tables_and_no_formula(evaluation, tmp_path):
    evaluation.to_excel(tmp_path / "report.xlsx")
    book = openpyxl.load_workbook(tmp_path / "report.xlsx")
    heading, *rows = book["Confusion"].values
    assert list(heading[1:]) == [row[0] for row in rows] == AWKWARD
    np.testing.assert_array_equal([row[1:] for row in rows], evaluation.confusion)
    assert dict(list(book["Measures"].values)[1:]) == pytest.approx(evaluation.measures)
    assert all(cell.data_type != "f" for sheet in book for row in sheet for cell in row)


def test_a_notebook_gets_tables_without_scripts(evaluation):
    html = evaluation._repr_html_()
    assert "&lt;b&gt;bold" in html
    assert "mathjax_ignore" in html
    assert not re.search("<script|<svg|<body", html)


def test_many_classes_are_cut_to_the_largest():
    classes = [f"c{number:02}" for number in range(60)]
    html = evaluate(GivenScores().fit(classes), scored_table(classes))._repr_html_()
    assert "The 50 largest of 60 classes" in html


@pytest.mark.parametrize("scores", [[1.0, 1.0], [np.nan, np.nan]])
def test_one_class_and_no_answers_still_give_a_report(scores):
    frame = pd.DataFrame({"s0": scores, "s1": [0.0, 0.0], "y": [True, True]})
    html = evaluate(GivenScores().fit([False, True]), frame).to_html()
    assert "on 2 rows, 2 classes" in html
    assert not re.search(r"\bnan\b", html)


def test_a_regression_report():
    frame = pd.DataFrame({"s0": [1, 2, np.nan], "$a$": [1.0, 4.0, 3.0]})
    html = evaluate(GivenNumbers().fit(["$a$"]), frame).to_html()
    assert "<dt>MAE</dt><dd>1.0000</dd>" in html
    assert ">Errors of $a$</text>" in html


def test_a_cross_validation_report(tmp_path):
    report = cross_validation_report(FOLDS, model="Tree()")
    assert "<dt>Accuracy</dt><dd>0.8000</dd>" in report.to_html()
    report.save(tmp_path / "cv.xlsx")
    summary = pd.read_excel(tmp_path / "cv.xlsx", "Summary", index_col=0, engine="calamine")
    assert summary.loc["log_loss", "mean"] == pytest.approx(0.95)
    with pytest.raises(ValueError, match=r"Use \.html or \.xlsx"):
        report.save(tmp_path / "cv.pdf")


def test_a_sweep_report_names_the_best_and_the_failures():
    html = sweep_report(RESULTS, "accuracy").to_html()
    assert "Best: $5 to $10" in html
    assert "C must be &lt;i&gt;positive" in html
    assert "<b>" not in html
    assert "No candidate could be fitted" in sweep_report(RESULTS.tail(1)).to_html()
