import html
from functools import partial

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from dclassify.evaluation import Confusion, evaluate
from dclassify.evaluation.plots import CURVE_STEPS
from dclassify.report import plot_history, plot_importances
from dclassify.report.drawing import as_svg
from dclassify.trees import DecisionTreeClassifier
from tests.evaluation.given import GivenScores, scored_table

LABELS = [r"$\oops$", "<b>", "_low"]


@pytest.fixture(scope="module")
def evaluation():
    return evaluate(GivenScores().fit(LABELS), scored_table(LABELS, n_rows=5000, ties=False))


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture
def history():
    rows = [Confusion(1 + round_ * np.eye(3), LABELS).history_row() for round_ in range(4)]
    return pd.DataFrame(rows).rename_axis("round")


def test_labels_are_drawn_as_they_are(evaluation, history):
    drawings = [
        evaluation.plot_roc,
        evaluation.plot_confusion,
        partial(plot_history, history, "recall"),
        partial(plot_importances, [0.2, 0.5, 0.3], LABELS),
    ]
    for draw in drawings:
        svg = as_svg(draw, (6, 4))
        assert all(f">{html.escape(label)}" in svg for label in LABELS)


def test_a_drawn_curve_is_short_and_close_to_the_whole_one(evaluation, ax):
    x, y = evaluation.plot_cumulative(["<b>"], ax=ax).lines[0].get_data()
    whole = evaluation.cumulative.loc["<b>"]
    assert len(x) < len(whole) / 3
    drawn = np.interp(whole["share_of_rows"], x, y)
    assert np.abs(drawn - whole["share_of_class"]).max() <= 1 / CURVE_STEPS


def test_history_and_importances_show_their_values(history, ax):
    assert (
        plot_history(history, ax=ax).lines[0].get_ydata().tolist() == history["accuracy"].tolist()
    )
    plot_importances(pd.Series({"a": 0.1, "b": 0.6, "c": 0.3}), top=2, ax=ax)
    assert [bar.get_width() for bar in ax.patches] == [0.6, 0.3]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["b", "c"]


def test_a_wrong_choice_lists_the_right_ones(evaluation, history, ax):
    with pytest.raises(ValueError, match="'_low'"):
        evaluation.plot_lift(["high"], ax=ax)
    with pytest.raises(ValueError, match="'decision_rate'"):
        plot_history(history, "speed", ax=ax)


def test_a_tree_plots_its_importances(ax):
    table = pd.DataFrame({"useful": [0, 0, 1, 1], "idle": [0, 1, 0, 1]})
    DecisionTreeClassifier().fit(table, list("aabb")).plot_importances(top=1, ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["useful"]
