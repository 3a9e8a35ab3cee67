"""The explorer's pages with long and Japanese names, in small windows, and without a mouse."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import dclassify as dc

NAMES = [f"Average monthly spending of the household in category {n} per head" for n in "ABC"]
JAPANESE = "東京都\u3000千代田区丸の内の営業所からの問い合わせの件数"
CLASSES = [f"Customer complaint about the delivery of parcel type {n} to a home" for n in range(10)]


@pytest.fixture(scope="module")
def wordy():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(300, 3)) * 1e-3 + 1234.5, columns=NAMES)
    table[JAPANESE] = table[NAMES[0]] + random.normal(size=300) * 1e-4
    table["shop"] = [f"{CLASSES[0]}, shop {n} of the chain" for n in random.integers(0, 40, 300)]
    return table.assign(kind=pd.qcut(table[NAMES[0]], 10, CLASSES), cost=table[NAMES[1]] * 1e3)


def overlap(one, other):
    across = min(one["right"], other["right"]) - max(one["left"], other["left"])
    return across > 1 and min(one["bottom"], other["bottom"]) - max(one["top"], other["top"]) > 1


def assert_nothing_is_cut_off(tab, width):
    assert not tab.overflowing("html, section, strong, .branch > *, .name")
    tab.page.evaluate("scrollTo(0, 9999)")
    (save,) = tab.boxes("#save")
    assert 0 <= save["top"] < save["bottom"] < 800
    assert 0 <= save["left"] < save["right"] < width


@pytest.mark.parametrize("target", ["kind", "cost"])
def test_a_tree_with_long_names_fits_the_window(target, tab, wordy):
    learner = dc.DecisionTreeClassifier if target == "kind" else dc.DecisionTreeRegressor
    table = wordy.drop(columns={"kind", "cost"} - {target})
    with dc.Explorer(learner(), table, target, holdout=0.2) as explorer:
        tab.open(explorer.url)
        tab.press("g")
        for width in tab.each_width():
            assert_nothing_is_cut_off(tab, width)
            assert width < 1000 or tab.boxes("#slider")[0]["bottom"] < 800
            tab.screenshot(f"tree-{target}")
        for place in ("#legend > span", "#candidates strong"):
            assert len(set(tab.texts(place))) == len(tab.texts(place)) > 1
        best = tab.page.locator("#candidates .branch > :first-child").first
        cut = repr(float(explorer.model.tree_.upper[1]))
        assert best.inner_text().endswith(f" <= {cut}")
        assert max(map(len, tab.texts(".branch"))) < 250
        assert "\\u3000" not in tab.page.inner_text("body")
        for column in ("shop", NAMES[0]):
            tab.click(f"[data-column='{column}'] button:text('Adjust')")
            for _ in tab.each_width():
                assert not tab.overflowing("#custom")
                assert not any(overlap(*two) for two in combinations(tab.boxes("#custom small"), 2))
                tab.screenshot(f"adjust-{target}-{column[:4]}")
            tab.press("Escape")


def test_names_in_a_network_stay_distinct_and_clear_of_the_scores(tab, wordy):
    model = dc.NaiveBayesClassifier(threshold=-1e9)
    with dc.Explorer(model, wordy.drop(columns="cost"), "kind") as explorer:
        tab.open(explorer.url)
        for width in tab.each_width():
            assert_nothing_is_cut_off(tab, width)
            assert not any(overlap(*two) for two in combinations(tab.boxes("#graph text"), 2))
            tab.screenshot("network")
        assert len(set(tab.texts("#graph .column text"))) == 5
        assert len(set(tab.texts("thead td"))) == 10
        intervals = explorer.model.probability_table(NAMES[0]).index.get_level_values(-1)
        assert tab.texts("tbody th:last-of-type") == list(intervals)


def test_a_tree_is_edited_by_keyboard_alone(sized_tab, messy):
    tab, table = sized_tab, messy[["size", "noise", "colour", "target"]]
    with dc.Explorer(dc.DecisionTreeClassifier(), table, "target") as explorer:
        tab.open(explorer.url)
        tab.tab_to("[data-key='Adjust noise']")
        tab.press("Enter")
        tab.tab_to("[name=cuts]")
        tab.page.keyboard.type("0.25")
        tab.press("Enter")
        assert tab.texts("#children strong")[0].startswith("noise <= 0.25")
        tab.press("ArrowDown", "g")
        assert int(tab.figure("leaves")) > 4
        tab.press("Delete")
        assert tab.figure("leaves") == "2"
        tab.tab_to("#slider")
        tab.press("ArrowLeft")
        assert tab.figure("leaves") == "1"
        assert tab.page.get_attribute("#undo", "title") == "Prune to 1 leaf"

        tab.tab_to("[aria-label='Leave out size']")
        tab.press("Enter", "g")
        assert "size" not in tab.texts("#candidates strong")
        rest = table.drop(columns="size")
        wrong = (explorer.model.predict(rest) != rest["target"]).mean()
        assert tab.figure("training-error") == f"{wrong:.2%}"
        tab.screenshot("left-out")
        tab.tab_to("#left-out button")
        tab.press("Enter")
        assert tab.texts("#candidates strong")[0] == "size"


def test_a_network_is_edited_by_keyboard_and_leaves_a_column_out(sized_tab, messy, tmp_path):
    tab, out = sized_tab, tmp_path / "network.dcm"
    table = messy[["size", "noise", "colour", "day", "target"]]
    model = dc.NaiveBayesClassifier([("size", "noise"), ("size", "day"), ("size", "colour")])
    with dc.Explorer(model, table, "target", out=out) as explorer:
        tab.open(explorer.url)
        (child,) = (pair[1] for pair in explorer.model.linked_pairs_ if "noise" in pair)
        tab.tab_to(f"#graph [data-child={child}]")
        tab.press("Enter")
        assert tab.figure("links") == "2"
        tab.tab_to("#graph [data-key=day]")
        tab.press(" ")
        tab.tab_to("#leave-out")
        tab.press("Enter", "Control+s")
        accuracy = tab.texts("#training-accuracy")[0]
        tab.page.fill("[name=threshold]", "-1e9")
        tab.press("Enter")
        assert tab.figure("links") == "2"  # all that three columns can have
        tab.click("#left-out button")
        assert "day" in explorer.model.schema_.names
    rest, saved = table.drop(columns="day"), dc.load(out)
    fresh = dc.NaiveBayesClassifier([("size", "colour")]).fit(rest, "target")
    np.testing.assert_allclose(saved.predict_proba(rest), fresh.predict_proba(rest))
    assert accuracy.startswith(f"{(fresh.predict(rest) == rest['target']).mean():.2%}")


def test_a_boolean_column_reads_as_true_or_false(sized_tab):
    table = pd.DataFrame({"member": [True, False] * 20, "count": [1, 0] * 19 + [0, 1]})
    with dc.Explorer(dc.DecisionTreeClassifier(), table, ["y", "n"] * 19 + ["y"] * 2) as explorer:
        sized_tab.open(explorer.url)
        assert sorted(sized_tab.texts("#candidates .branch > :first-child")) == [
            *("count <= 0.5", "count > 0.5", "member = false", "member = true")
        ]
        sized_tab.click("[data-key='Split member']")
    rules = explorer.model.to_rules()
    assert rules.set_index("rule")["predicted"].to_dict() == {
        "member = false": "n",
        "member = true": "y",
    }
