"""The explorer's pages: editing, and that no work is lost."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

import dclassify as dc

MARKUP = "<img src=x onerror=alert(1)>"
FEATURES = ["size", "noise", "colour", "day"]


def error(model, rows):
    return f"{(model.predict(rows) != rows['target']).mean():.2%}"


def test_a_tree_is_grown_pruned_and_saved(tab, messy, tmp_path):
    table = messy[[*FEATURES, "target"]]
    train, test, out = table[:300], table[300:], tmp_path / "tree.dcm"
    with dc.Explorer(dc.DecisionTreeClassifier(), train, "target", test=test, out=out) as explorer:
        tab.open(explorer.url)
        assert tab.figure("leaves") == "1"
        assert tab.texts("#candidates strong")[0] == "size"

        tab.click("[data-column=colour] button:text('Adjust')")
        for level, branch in {"red": "1", "blue": "2", "green": "3", "grey": "3"}.items():
            tab.page.get_by_label(f"Branch of {level}").fill(branch)
        tab.click("#custom button:text('Split')")
        assert tab.texts("#children strong")[:2] == ["colour = red or missing", "colour = blue"]

        tab.click("#children .card")
        tab.click("[data-column=size] button:text('Adjust')")
        tab.page.fill("[name=cuts]", "99")
        tab.click("#custom button:text('Split')")
        assert "Every branch needs rows" in tab.texts("#refusal")[0]
        tab.page.fill("[name=cuts]", "-0.5")
        tab.click("#custom button:text('Split')")
        assert tab.texts("#children strong") == ["size <= -0.5", "size > -0.5 or missing"]
        assert tab.texts("#parent strong") == ["all rows"]

        tab.click("#siblings [data-node='2']")
        tab.click("[data-column=size] button:text('Split')")
        tab.click("#cut")
        assert tab.figure("leaves") == "4"
        tab.click("#undo")
        assert tab.figure("leaves") == "5"

        tab.click("#siblings [data-node='3']")
        tab.page.fill("[name=max_depth]", "")
        tab.click("#grow")
        grown = int(tab.figure("leaves"))
        assert grown > 20

        sizes = []
        for stop in ("0", "7"):  # the slider goes back up too
            tab.page.locator("#slider").fill(stop)
            tab.settle()
            sizes.append(int(tab.figure("leaves")))
        assert 1 == sizes[0] < sizes[1] < grown
        leaves, _, training_error, test_error = tab.texts("#stop dd")
        assert (leaves, test_error) == (tab.figure("leaves"), tab.figure("test-error"))

        while tab.texts("#children .card"):
            tab.click("#children .card")
        node = int(tab.page.get_attribute("#siblings [aria-current]", "data-node"))
        label, _, share = tab.texts("#siblings [aria-current] .line span")[:3]
        tab.click("#save")
        tab.download("tree.xlsx").save_as(tmp_path / "tree.xlsx")
        tab.page.click("#finish")
        assert explorer.wait().get_n_leaves() == sizes[1]

    saved = dc.load(out)
    assert (error(saved, train), error(saved, test)) == (training_error, test_error)
    there = train[saved.apply(train) == node]
    assert set(saved.predict(there)) == {label}
    assert f"{saved.predict_proba(there).max():.1%}" == share
    assert openpyxl.load_workbook(tmp_path / "tree.xlsx")["Tree"].max_row == len(saved.tree_) + 1


def test_the_map_leads_through_a_large_tree_of_two_targets(tab, tmp_path):
    random = np.random.default_rng(0)
    X, Y = random.integers(0, 50, (1500, 3)), random.normal(size=(1500, 2))
    Y[:, 0] += X[:, 0]
    model = dc.DecisionTreeRegressor(max_leaf_nodes=500).fit(X, Y)
    with dc.Explorer(model, X, Y) as explorer:
        tab.open(explorer.url)
        assert tab.figure("leaves") == "500"
        distances = np.linalg.norm(model.predict(X) - Y, axis=1)
        shown = float(tab.figure("training-error"))
        assert shown == pytest.approx(np.sqrt(np.mean(distances**2)), rel=1e-3)
        tab.click("#by-rows")
        tab.page.click("canvas", position={"x": 100, "y": 60})
        tab.settle()
        node = int(tab.page.get_attribute("#siblings [aria-current]", "data-node"))
        assert node > 0
        tab.page.keyboard.press("ArrowUp")
        tab.settle()
        assert tab.texts("#chosen") == [f"Node {model.tree_.parent[node]}"]
        tab.download("model.dcm").save_as(tmp_path / "model.dcm")
    np.testing.assert_array_equal(dc.load(tmp_path / "model.dcm").predict(X), model.predict(X))


def test_a_network_is_edited_and_saved(tab, messy, tmp_path):
    table, out = messy[[*FEATURES, "target"]], tmp_path / "network.dcm"
    model = dc.NaiveBayesClassifier(links=None).fit(table, "target")
    with dc.Explorer(model, table, out=out) as explorer:
        tab.open(explorer.url)
        assert tab.figure("links") == "0"
        for pair in ("size – colour", "size – noise", "noise – colour"):  # noqa: RUF001
            tab.click(f"#pairs li:has-text('{pair}') button")
        assert "would close the cycle" in tab.texts("#message")[0]
        assert tab.figure("links") == "2"
        tab.click("#graph .link:has-text('noise') text")
        tab.click("#undo")
        tab.click("#redo")
        tab.click("#graph [data-key=size]")  # colour has fewer gaps, so it is the parent
        assert tab.texts("#table-title") == ["P(size | colour, target)"]
        cells, accuracy = tab.texts("tbody td"), tab.texts("#training-accuracy")[0]
        tab.click("#save")
    saved = dc.load(out)
    assert (saved.linked_pairs_, model.linked_pairs_) == ([("colour", "size")], [])
    assert accuracy == f"{(saved.predict(table) == table['target']).mean():.2%}"
    shown = [float(cell.removesuffix("%")) / 100 for cell in cells]
    np.testing.assert_allclose(shown, saved.probability_table("size").values.flat, atol=5.1e-4)


@pytest.mark.parametrize("model", [dc.DecisionTreeClassifier(), dc.NaiveBayesClassifier()], ids=str)
def test_markup_in_names_and_labels_stays_text(model, tab):
    table = pd.DataFrame({MARKUP: [MARKUP, "c"] * 10, "x": range(20), "<b>": [MARKUP, "b"] * 10})
    with dc.Explorer(model.fit(table, "<b>"), table) as explorer:
        tab.open(explorer.url)
        assert tab.texts("#target") == ["<b>"]
        assert MARKUP in tab.texts("#tools li strong")[0]
        assert tab.page.locator("img, b").count() == 0
