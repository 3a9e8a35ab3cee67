import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn import clone

import dclassify as dc

FEATURES = ["size", "noise", "colour", "day"]
MODELS = [
    dc.DecisionTreeClassifier(criterion="entropy", class_weight="balanced"),
    dc.DecisionTreeClassifier(min_samples_leaf=0.02, min_impurity_decrease=0.002),
    dc.DecisionTreeRegressor(min_weight_fraction_leaf=0.08),
    dc.DecisionTreeRegressor(distance="manhattan", min_samples_leaf=10),
]


@pytest.fixture
def table(messy):
    return messy[[*FEATURES, "target"]]


@pytest.fixture
def editor(table):
    with dc.TreeEditor(
        dc.DecisionTreeClassifier(missing="blend", random_state=0), table, "target"
    ) as editor:
        yield editor


def problem(model, messy):
    is_numeric = isinstance(model, dc.DecisionTreeRegressor)
    return messy[FEATURES], messy[["amount"]].assign(
        b=messy.index % 7
    ) if is_numeric else messy.target


def assert_alike(tree, other):
    for name, array in tree.arrays().items():
        np.testing.assert_allclose(array, getattr(other, name), 1e-3, 2e-3, err_msg=name)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_best_splits_and_growth_rebuild_the_fitted_tree(model, messy):
    X, y = problem(model, messy)
    fitted = model._seeded(0).set_params(max_depth=3).fit(X, y)
    with dc.TreeEditor(model._seeded(0), X, y) as editor:
        assert len(editor.model.tree_) == 1
        editor.split(0).grow(2, max_depth=2).grow(1, max_depth=2)
        assert_alike(editor.model.tree_, fitted.tree_)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_the_best_cut_given_by_hand_has_the_same_figures(model, messy):
    with dc.TreeEditor(model, *problem(model, messy)) as editor:
        best = editor.split(0, "colour").split(1, "size").model.tree_
        editor.split(1, "size", cuts=best.upper[3])
        assert_alike(editor.model.tree_, best)


def test_candidates_are_ranked_by_the_gain_on_the_nodes_rows(editor, table):
    editor.split(0, "noise", cuts=[0.25])
    found = editor.candidates(2)
    assert sorted(found["column"]) == sorted(editor.model.schema_.names)
    assert found["gain"].is_monotonic_decreasing
    rows = table[table["noise"] > 0.25]
    for column, gain, branches in found.itertuples(index=False):
        assert len(branches) == 2
        if column in FEATURES and not rows[column].isna().any():
            alone = pd.to_numeric(rows[column]).to_frame()
            tree = dc.DecisionTreeClassifier(max_depth=1).fit(alone, rows["target"]).tree_
            after = tree.weight[1:] @ tree.impurity[1:] / len(rows)
            assert gain == pytest.approx(tree.impurity[0] - after)
    assert len(editor.candidates(2, max_branches=3)["branches"][0]) == 3


def test_gain_ratio_ranks_as_growth_chooses(table):
    model = dc.DecisionTreeClassifier(criterion="gain_ratio", max_depth=1).fit(table, "target")
    with dc.TreeEditor(model, table) as editor:
        best = editor.candidates().iloc[0]
    assert best["column"] == model.schema_.names[model.tree_.column[0]]
    assert best["gain_ratio"] >= best["gain"]


def test_cuts_dates_and_groups_count_the_right_rows(editor, table, tmp_path):
    editor.split(0, "day", cuts=["2024-01-20", pd.Timestamp("2024-01-10")])
    editor.split(2, "colour", groups=[["red"], "blue"])
    nodes = editor.nodes()
    assert nodes["condition"].tolist()[1:6] == [
        "day <= 2024-01-10",
        "2024-01-10 < day <= 2024-01-20",
        "day > 2024-01-20",
        "colour = red",
        "colour = blue",
    ]
    middle = table[table["day"].between("2024-01-11", "2024-01-20")]
    red_share = (middle["colour"].dropna() == "red").mean()
    assert nodes["rows"][[2, 4]].tolist() == pytest.approx([len(middle), len(middle) * red_share])
    assert nodes["rows"][4:].sum() == pytest.approx(len(middle))
    dc.save(editor.model, tmp_path / "tree.dcm")
    early = table[table["day"] <= "2024-01-10"]
    shares = early["target"].value_counts(normalize=True).sort_index()
    np.testing.assert_allclose(dc.load(tmp_path / "tree.dcm").predict_proba(early)[0], shares)


def test_cut_prune_undo_and_redo(editor, table):
    full = editor.grow().model
    assert editor.cut(1).model.tree_.is_leaf[1]
    assert editor.undo().model.tree_ is full.tree_
    pruned = full._unfitted().set_params(ccp_alpha=0.01).fit(table, "target")
    assert_alike(editor.prune(0.01).undo().redo().model.tree_, pruned.tree_)
    with pytest.raises(ValueError, match="no edit to redo"):
        editor.redo()
    with pytest.raises(ValueError, match="no edit to undo"):
        editor.undo().undo().undo()


def test_a_tree_of_other_rows_is_recounted_by_the_first_split(table):
    model = dc.DecisionTreeClassifier(max_depth=6, random_state=0).fit(table[:300], "target")
    few = table[300:].dropna()
    few = few[model.apply(few) != model.apply(few)[0]]
    with dc.TreeEditor(model, few) as editor:
        assert editor.model.tree_ is model.tree_
        assert editor.candidates(int(model.apply(table[300:].dropna())[0])).empty
        edited = editor.split(1).model
        assert edited.tree_.rows[0] == len(few)
        assert np.isfinite(edited.predict_proba(table.assign(size=np.nan))).all()
        assert editor.undo().recount().nodes()["rows"][0] == len(few)
    assert model.tree_.rows[0] == 300


def test_held_out_rows_are_not_counted(table):
    with dc.TreeEditor(dc.DecisionTreeClassifier(), table, "target", holdout=0.25) as editor:
        model = editor.grow(max_depth=3).model
    assert 270 < model.tree_.rows[0] < 330
    with dc.TreeEditor(model, table, holdout=0.25) as editor:
        assert editor.recount().model.tree_ is model.tree_


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda e: e.cut(7), "node must be"),
        (lambda e: e.split(0, "sise"), "Did you mean 'size'"),
        (lambda e: e.split(0, "size", cuts=[99]), "No row at node 0 has size > 99"),
        (lambda e: e.split(0, "size", cuts=["big"]), "finite number"),
        (lambda e: e.split(0, "size", cuts=[]), "from 1 to"),
        (lambda e: e.split(0, "day", cuts=[3]), "must be a date"),
        (lambda e: e.split(0, "size", groups=[["a"]]), "with cuts"),
        (lambda e: e.split(0, "colour", cuts=[1]), "with groups"),
        (lambda e: e.split(0, "colour", groups=[["redd"]]), "Did you mean 'red'"),
        (lambda e: e.split(0, "colour", groups=[["red"], ["red"]]), "two groups"),
        (lambda e: e.split(0, "colour", groups=[["red", "green", "blue", "grey"]]), "every row"),
        (lambda e: e.split(0, cuts=[1]), "Give a column"),
        (lambda e: e.grow(min_samples_leaf=300), "no split within the limits"),
        (lambda e: e.grow(criterion="entropy"), "for one subtree"),
        (lambda e: e.grow(depth=2), "no parameter 'depth'"),
        (lambda e: e.prune(-1), "ccp_alpha"),
    ],
)
def test_a_bad_edit_is_explained_and_changes_nothing(edit, message, editor):
    with pytest.raises(ValueError, match=message):
        edit(editor)
    assert len(editor.nodes()) == 1


def test_a_table_with_a_new_class_is_refused(table):
    model = dc.DecisionTreeClassifier().fit(table[table["target"] != "top"], "target")
    with pytest.raises(ValueError, match="classes 'top'"):
        dc.TreeEditor(model, table)


def test_a_cluster_makes_the_same_edits(table, on_cluster, small_blocks):
    def edited(data):
        with dc.TreeEditor(dc.DecisionTreeClassifier(random_state=0), data, "target") as editor:
            editor.split(0, "size", cuts=[0]).split(1, "colour").grow(2, max_depth=2)
            return editor.model.tree_.arrays()

    expected = edited(table)
    with on_cluster(), dask.config.set({"dclassify.strategy": "partition"}):
        np.testing.assert_equal(edited(dd.from_pandas(table, npartitions=3)), expected)


def test_a_closed_editor_says_so_and_keeps_its_tree(editor):
    editor.split(0).close()
    with pytest.raises(ValueError, match="closed"):
        editor.candidates(1)
    assert len(editor.nodes()) == len(editor.model.tree_) == 3


def test_a_workbook_needs_its_suffix(editor, tmp_path):
    with pytest.raises(ValueError, match=r"\.xlsx"):
        editor.model.to_excel(tmp_path / "tree.csv")
    assert not (tmp_path / "tree.csv").exists()


def test_a_long_condition_stays_in_its_box(editor):
    cut = pd.Timestamp("2024-01-09 12:00")
    ax = editor.split(0, "day", cuts=[cut, cut + pd.Timedelta(days=9)]).model.plot_tree()
    widest = max(text.get_window_extent().width for text in ax.texts)
    box = ax.collections[1].get_paths()[0].transformed(ax.transData).get_extents()
    assert widest < box.width


@pytest.mark.parametrize("model", [MODELS[0], MODELS[-1]], ids=repr)
def test_growth_without_a_column_gives_the_tree_of_a_table_that_lacks_it(model, messy):
    X, y = problem(model, messy)
    model = clone(model).set_params(max_depth=2, random_state=0)
    with dc.TreeEditor(model, X, y) as editor:
        editor.split(0, "colour").split(1, "size").leave_out("size").leave_out("day")
        assert editor.model.get_n_leaves() == 2
        assert set(editor.candidates(0)["column"]) == {"noise", "colour"}
        with pytest.raises(ValueError, match="'size' is left out"):
            editor.split(0, "size", cuts=[0])
        rest, grown = X[["noise", "colour"]], editor.grow(0).model
        assert grown.to_text() == model.fit(rest, y).to_text()
        np.testing.assert_array_equal(grown.apply(rest), model.apply(rest))
        with pytest.raises(ValueError, match="at least one column"):
            editor.leave_out("noise").leave_out("colour")
        assert editor.undo().use("day").left_out == ("size",)
