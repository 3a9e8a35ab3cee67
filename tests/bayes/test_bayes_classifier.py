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
def test_whole_weights_equal_repeated_rows(messy, discretizer):
    weights = np.random.default_rng(0).integers(0, 4, len(messy))
    repeated = messy.loc[messy.index.repeat(weights)].sample(frac=1, random_state=0)
    weighted = dc.NaiveBayesClassifier(discretizer=discretizer).fit(messy, "target", weights)
    plain = dc.NaiveBayesClassifier(discretizer=discretizer).fit(repeated, "target")
    pd.testing.assert_frame_equal(weighted.links_, plain.links_, check_exact=True)
    np.testing.assert_array_equal(weighted.predict_proba(messy), plain.predict_proba(messy))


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
