from xml.etree import ElementTree

import numpy as np
import openpyxl
import pandas as pd
import pytest
from matplotlib.figure import Figure

import dclassify as dc

AWKWARD = ["=1+1", "$x^$ <b>", "<r>a</r>"]


@pytest.fixture(scope="module")
def small():
    table = pd.DataFrame(
        {
            "age": [20, 20, 20, 20, 41, 41, 41, 41, 60, 60],
            "job": ["clerk", "cook"] * 2 + ["clerk", "cook", "a, b", "a, b", "clerk", "clerk"],
            "buys": ["no"] * 4 + ["yes", "no", "yes", "yes", "yes", "yes"],
        }
    )
    return dc.DecisionTreeClassifier(random_state=0).fit(table, "buys")


@pytest.fixture(scope="module")
def awkward():
    table = pd.DataFrame({"=SUM(A1)": AWKWARD * 2})
    return dc.DecisionTreeClassifier(max_branches=3, branch_penalty=0).fit(table, AWKWARD * 2)


def test_text(small):
    assert small.to_text().splitlines() == [
        "[0] all rows: no (50.0%), 10 rows",
        "|   [1] age <= 30.5: no (100.0%), 4 rows *",
        "|   [2] age > 30.5: yes (83.3%), 6 rows",
        "|   |   [3] job = cook: no (100.0%), 1 row *",
        "|   |   [4] job in {clerk, 'a, b'}: yes (100.0%), 5 rows *",
    ]
    assert small.to_text(max_depth=1).endswith("6 rows ... 2 leaves")
    assert small.to_text() in small.describe()


def test_rules_select_exactly_the_rows_of_their_leaves():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"a": 1 + random.integers(0, 9, 300) * 2.0**-52, "b": random.normal(size=300)})
    model = dc.DecisionTreeRegressor(max_branches=3, max_leaf_nodes=40)
    model.fit(X, random.normal(size=(300, 2)))
    rules, leaves = model.to_rules(), model.apply(X)
    assert len(rules) == model.get_n_leaves()
    assert rules["rule"].str.count(" and ").max() == 1  # one condition per column
    for _, rule in rules.iterrows():
        chosen = X.eval(rule["rule"])
        np.testing.assert_array_equal(chosen, leaves == rule["node"])
        np.testing.assert_array_equal(model.predict(X[chosen])[0], rule.iloc[-2:])


def test_rules_name_the_rare_levels_that_share_a_bin():
    X = pd.DataFrame({"kind": list("aaaabbbccd")})
    model = dc.DecisionTreeClassifier(max_bins=3).fit(X, [0] * 7 + [1] * 3)
    assert model.to_rules()["rule"].tolist() == ["kind in {a, b}", "kind in {c, d}"]


def test_the_workbook_is_laid_out_as_the_tree(small, tmp_path):
    small.to_excel(tmp_path / "tree.xlsx")
    book = openpyxl.load_workbook(tmp_path / "tree.xlsx")
    assert book.sheetnames == ["Tree", "Rules", "Parameters"]
    rows = list(book["Tree"].values)
    assert rows[0][4:] == ("Rows", "Impurity", "Prediction", "Share of no", "Share of yes")
    assert rows[2] == (1, None, "age <= 30.5", None, 4, 0, "no", 1, 0)
    assert rows[4] == (3, None, None, "job = cook", 1, 0, "no", 1, 0)
    assert book["Tree"].row_dimensions[5].outlineLevel == 2
    assert book["Rules"]["B3"].value == "age > 30.5 and job = cook"


def test_text_stays_text_in_a_workbook_and_a_picture(awkward, tmp_path):
    awkward.to_excel(tmp_path / "tree.xlsx")
    book = openpyxl.load_workbook(tmp_path / "tree.xlsx")
    cells = [cell for sheet in book for row in sheet for cell in row]
    assert not any(cell.data_type == "f" for cell in cells)
    assert {*AWKWARD, "=SUM(A1) = =1+1"} <= {cell.value for cell in cells}
    awkward.to_image(tmp_path / "tree.svg")
    assert ElementTree.parse(tmp_path / "tree.svg").getroot().tag.endswith("svg")


def test_a_picture_folds_the_deep_levels(messy, tmp_path):
    model = dc.DecisionTreeRegressor(random_state=0).fit(messy, "amount")
    texts = [each.get_text() for each in model.plot_tree(Figure().add_subplot(), 1).texts]
    assert len(texts) == 10
    assert texts[-1] == (
        f"Drawn to depth 1 of {model.get_depth()}.\n"
        f"The whole tree has {model.get_n_leaves()} leaves."
    )
    assert sum(text.endswith(" leaves") for text in texts) == 2
    model.to_image(tmp_path / "tree.png", max_depth=2)
    assert (tmp_path / "tree.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(ValueError, match="must end with"):
        model.to_image(tmp_path / "tree.doc")


def test_a_bare_root_exports_every_way(messy, tmp_path):
    model = dc.DecisionTreeRegressor(max_depth=0).fit(messy, "amount")
    assert model.to_rules()["rule"].tolist() == ["all rows"]
    model.to_image(tmp_path / "root.pdf")
    model.to_excel(tmp_path / "root.xlsx")
    mean = openpyxl.load_workbook(tmp_path / "root.xlsx")["Tree"]["E2"].value
    assert mean == pytest.approx(messy["amount"].mean())


def test_a_rule_counts_the_levels_that_it_has_no_room_for(tmp_path):
    shops = [f"shop\u3000{number}," for number in range(200)]
    X, y = pd.DataFrame({"shop": shops * 10}), np.arange(2000) % 2
    model = dc.DecisionTreeClassifier(max_depth=1).fit(X, y)
    for text in (*model.to_rules()["rule"], *model.to_text().splitlines()[1:]):
        assert (text.count("shop\u3000"), text.count("+88 more")) == (12, 1)
    whole = model.to_rules(max_levels=None)["rule"].tolist()
    assert all(sum(f"'{shop}'" in rule for rule in whole) == 1 for shop in shops)
    model.to_excel(tmp_path / "tree.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "tree.xlsx")["Levels"]
    assert list(sheet.values)[1:] == list(enumerate(whole, 1))
