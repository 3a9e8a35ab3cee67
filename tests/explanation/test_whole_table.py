import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn import inspection

import dclassify as dc
from dclassify.cli import main
from tests.serving.models import FEATURES, fitted, training_table


@pytest.mark.usefixtures("small_blocks")
def test_importances_are_scikit_learns_on_a_sorted_table_in_any_partitions():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(2000, 3)), columns=list("abc")).sort_values("a")
    X = X.reset_index(drop=True)
    table = X.assign(y=3 * X["a"] + X["b"])
    model = dc.DecisionTreeRegressor(max_depth=7).fit(table, "y")
    found = dc.permutation_importance(model, table)
    scoring = "neg_root_mean_squared_error"
    expected = inspection.permutation_importance(
        model, X, table["y"], scoring=scoring, random_state=0
    )
    assert (list(found.index), found.columns.name) == (list("abc"), "rmse")
    np.testing.assert_allclose(found["importance"], expected.importances_mean, 0.04, 0.01)
    sampled = dc.permutation_importance(model, table, max_rows=500)
    np.testing.assert_allclose(sampled["importance"], found["importance"], 0.15, 0.01)
    parted = dc.permutation_importance(model, dd.from_pandas(table, 7), max_rows=500)
    pd.testing.assert_frame_equal(parted, sampled)


def test_a_rare_class_sampled_at_its_own_rate_gives_the_whole_tables_importance():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"a": random.random(20_000), "b": random.random(20_000)})
    model = dc.DecisionTreeClassifier(max_depth=1).fit(table, y := table["a"].to_numpy() > 0.98)
    found = dc.permutation_importance(model, table, y, scoring="recall", max_rows=2000)
    recall = model.predict(table)[y].mean()  # which shuffling brings down to 0.02
    np.testing.assert_allclose(found["importance"], [recall - 0.02, 0], atol=0.01)


@pytest.mark.parametrize("columns", ["size", "colour", "day", ["colour", "size"]])
def test_partial_dependence_is_the_mean_prediction_with_the_value_set(columns, messy):
    model, table = fitted("values", messy), training_table(messy)
    found = dc.partial_dependence(model, table, columns, grid_size=5)
    points = found.index.to_frame().to_dict("records")
    expected = [model.predict(table.assign(**point)).mean() for point in points]
    assert len(points) >= 4
    np.testing.assert_allclose(found["predicted"], expected)


def test_partial_dependence_gives_each_class_and_names_mistakes(messy):
    model, table = fitted("three classes", messy), training_table(messy)
    found = dc.partial_dependence(model, dd.from_pandas(table, 3), "size")
    assert list(found) == ["probability_low", "probability_mid", "probability_top"]
    assert found["probability_top"].iloc[-1] > found["probability_top"].iloc[0] + 0.3
    with pytest.raises(ValueError, match="Did you mean 'colour'"):
        dc.partial_dependence(model, table, "color")


def test_the_command_ranks_the_columns_and_writes_a_report(messy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = training_table(messy)[[*FEATURES, "target"]].rename(columns={"size": "<b>$ize$"})
    dc.save(dc.DecisionTreeClassifier(max_depth=4).fit(table, "target"), "m.dcm")
    table.to_csv("t.csv", index=False)
    line = "--traceback explain m.dcm t.csv --json --report r.html"
    shown = json.loads(CliRunner().invoke(main, line.split(), catch_exceptions=False).stdout)
    assert (shown["measure"], shown["importances"][0]["column"]) == ("roc_auc", "<b>$ize$")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert page.count("<svg") > len(FEATURES)
    assert "&lt;b&gt;$ize$" in page
    assert "<b>$" not in page
    dc.explanation_report(dc.load("m.dcm"), table, top=2).save("r.xlsx")
    sheets = pd.read_excel("r.xlsx", sheet_name=None, engine="calamine")
    assert list(sheets) == ["Importance", "Dependence 1", "Dependence 2", "About"]
