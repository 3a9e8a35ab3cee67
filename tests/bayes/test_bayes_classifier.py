import io

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import dclassify as dc
from dclassify.data.table import Table
from dclassify.discrete.coding import DISCRETIZERS


@pytest.mark.parametrize("discretizer", DISCRETIZERS)
def test_class_weights_change_the_prior_and_nothing_else(messy, discretizer):
    table = messy.drop(columns="amount")
    plain = dc.NaiveBayesClassifier(discretizer=discretizer).fit(table, "target")
    heavy = dc.NaiveBayesClassifier(discretizer=discretizer, class_weight={"mid": 128})
    expected = plain.predict_proba(table) * [1, 128, 1]
    expected /= expected.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(heavy.fit(table, "target").predict_proba(table), expected)


@pytest.mark.parametrize("known", [1.5, "Y"])
def test_a_gap_is_evidence(known):
    y = np.arange(200) % 2
    X = pd.DataFrame({"x": pd.Series([known] * 200).mask(y == 1), "z": np.arange(200) // 2 % 7})
    model = dc.NaiveBayesClassifier().fit(X, y)
    assert model.score(X, y) == 1
    assert "Being missing tells the class in: 'x'" in model.describe()
    assert dc.NaiveBayesClassifier(missing="blend").fit(X, y).score(X, y) == 0.5


def test_gaps_that_come_together_count_once_and_random_ones_not_at_all():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(1000, 4)), np.arange(1000) % 2
    X[random.random(1000) < np.where(y, 0.6, 0.2), :3] = np.nan
    X[random.random(1000) < 0.3, 3] = np.nan
    model = dc.NaiveBayesClassifier().fit(X, y)
    assert model.network_.gaps.tolist() == [0]
    share = y[np.isnan(X[:, 0])].mean()
    assert model.predict_proba(np.full((1, 4), np.nan))[0, 1] == pytest.approx(share, abs=0.01)


def test_parameters_of_links_are_not_ignored_in_silence(messy):
    with pytest.warns(UserWarning, match="threshold: no effect without links"):
        dc.NaiveBayesClassifier(None, threshold=3).fit(messy, "target")


def test_a_cluster_gives_the_same_model_and_edits_it(messy, small_blocks, on_cluster):
    weights = np.random.default_rng(0).random(len(messy))
    messy, links = messy.assign(w=weights), [("colour", "day")]
    local = dc.NaiveBayesClassifier().fit(messy, "target", "w")
    with on_cluster():
        remote = dc.NaiveBayesClassifier().fit(dd.from_pandas(messy, 3), "target", "w")
        with Table(dd.from_pandas(messy, 3), "target", "w", schema=remote.schema_) as table:
            edited = table.run(remote._relinked(links, table.rows))
    np.testing.assert_array_equal(local.predict_proba(messy), remote.predict_proba(messy))
    local.set_links(links, messy, "target", "w")
    np.testing.assert_array_equal(local.predict_proba(messy), edited.predict_proba(messy))


def test_editing_equals_fitting_with_those_links(messy, tmp_path):
    model = dc.NaiveBayesClassifier(None, class_weight="balanced").fit(messy, "target")
    for pair in [("size", "amount"), ("colour", "amount"), ("day", "colour")]:
        model.add_link(*pair, messy, "target")
    dc.save(model, tmp_path / "m.dcm")
    model = dc.load(tmp_path / "m.dcm").remove_link("amount", "colour", messy, "target")
    links = [("size", "amount"), ("colour", "day")]
    fitted = dc.NaiveBayesClassifier(links, class_weight="balanced").fit(messy, "target")
    pd.testing.assert_frame_equal(model.links_, fitted.links_)
    np.testing.assert_array_equal(model.predict_proba(messy), fitted.predict_proba(messy))


@pytest.mark.parametrize(
    ("edit", "pair", "message"),
    [
        ("add_link", ("size", "colour"), "cycle size - amount - colour - size"),
        ("add_link", ("size", "size"), "cycle size - size"),
        ("add_link", ("size", "color"), "Did you mean 'colour'"),
        ("remove_link", ("size", "day"), "not linked"),
    ],
)
def test_a_refused_edit_changes_nothing(messy, edit, pair, message):
    model = dc.NaiveBayesClassifier([("size", "amount"), ("amount", "colour")]).fit(messy, "target")
    before = model.describe()
    with pytest.raises(ValueError, match=message):
        getattr(model, edit)(*pair, messy, "target")
    assert model.describe() == before


def test_rare_levels_are_pooled_and_unseen_ones_are_missing():
    X = pd.DataFrame({"x": list("aaaabbbcd")})
    model = dc.NaiveBayesClassifier(max_levels=3).fit(X, list("ppppqqqqq"))
    assert model.probability_table("x")["q"].to_dict() == pytest.approx(
        {"a": 1 / 8, "b": 4 / 8, "(other levels)": 3 / 8}
    )
    np.testing.assert_allclose(model.predict_proba(pd.DataFrame({"x": ["z"]})), [[4 / 9, 5 / 9]])


def test_too_many_columns_to_link_are_refused():
    with pytest.raises(ValueError, match="links=None"):
        dc.NaiveBayesClassifier().fit(np.random.default_rng(0).random((4, 2001)), [0, 1, 0, 1])


def test_the_drawing_shows_names_as_they_are(messy):
    messy = messy.rename(columns={"size": r"$\oops$"})
    model = dc.NaiveBayesClassifier([(0, "amount")]).fit(messy, "target")
    ax = model.plot_network(Figure().add_subplot())
    ax.figure.savefig(io.BytesIO())
    assert set(messy.columns) < {text.get_text() for text in ax.texts}


def test_gaps_in_different_rows_all_count_and_gaps_in_the_same_rows_count_once():
    X, y = np.random.default_rng(0).normal(size=(600, 4)), np.arange(600) % 2
    X[1::4, :2] = X[3::4, 2] = np.nan
    model = dc.NaiveBayesClassifier().fit(X[:400], y[:400])
    assert model.network_.gaps.tolist() == [0, 2]
    assert model.score(X[400:], y[400:]) == 1
