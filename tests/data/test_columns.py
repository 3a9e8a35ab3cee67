"""Which columns a model uses, and how it finds them again."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import dclassify as dc
from dclassify.base.predictor import over_blocks
from dclassify.data.parts import encode_features
from dclassify.data.table import Table
from dclassify.engine import summarise

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    return pd.DataFrame({"x": random.normal(size=60), "churn": random.integers(0, 2, 60)})


def schema_of(data, target, task="classification", **options):
    with Table(data, target, task=task, **options) as table:
        return table.schema


def values_of(data, target, **options):
    with Table(data, target, task="classification", **options) as table:
        return np.vstack(table.run(summarise(lambda block: [block.values], list.__add__)))


@pytest.mark.parametrize(
    "given",
    [
        lambda frame: (frame, frame["churn"].map({0: "no", 1: "yes"})),
        lambda frame: (frame, frame["churn"].to_numpy(bool)),
        lambda frame: (frame, frame[["churn"]]),
        lambda frame: (frame.assign(label=frame["churn"] * 1.0), "label"),
        lambda frame: (frame.to_numpy(), frame["churn"].to_numpy()),
        lambda frame: (lazy := dd.from_pandas(frame, 3), 1 - lazy["churn"]),
    ],
)
def test_the_target_is_no_feature(frame, given):
    with pytest.warns(UserWarning, match="left out: it has the target's name or values"):
        schema = schema_of(*given(frame))
    assert schema.names == [schema.inputs[0]]


def test_a_column_that_nearly_equals_the_target_or_is_declared_stays(frame):
    nearly = np.where(frame.index == 59, 1 - frame["churn"], frame["churn"])
    assert schema_of(dd.from_pandas(frame, 3), nearly).names == ["x", "churn"]
    assert schema_of(frame, frame["churn"], kinds={"churn": "number"}).names == ["x", "churn"]


def test_row_numbers_are_left_out_but_not_repeated_codes_or_measurements(frame):
    table = frame.assign(PassengerId=3 * frame.index, shop_id=frame.index % 7 * 999, paid=range(60))
    with pytest.warns(UserWarning, match="'PassengerId' is left out"):
        assert schema_of(dd.from_pandas(table, 3), "churn").names == ["x", "shop_id", "paid"]


def test_ignored_columns_are_not_read_and_need_not_be_there_later(frame, tmp_path):
    table = frame.assign(leak=["many", *frame["churn"][1:] + 0.5])
    table.to_csv(tmp_path / "t.csv", index=False)
    for data in (table, tmp_path / "t.csv"):
        model = dc.NaiveBayesClassifier().fit(data, "churn", ignore="leak")
        assert model.schema_.names == ["x"]
        assert len(model.predict(frame[["x"]])) == 60
    assert schema_of(np.eye(3), [0, 1, 0], ignore=[1]).names == ["x0", "x2"]
    with pytest.raises(ValueError, match="Did you mean 'leak'"):
        model.fit(table, "churn", ignore=["laek"])


def test_any_kind_can_be_declared():
    table = {"zip": [75001, 69002], "size": ["3", "4"], "day": ["20240105", "20240105 10:00"]}
    kinds = {"zip": "category", "size": "number", "day": "time"}
    schema = schema_of(table, [0, 1], kinds=kinds)
    assert {column.name: column.kind for column in schema.input_columns} == kinds
    assert schema_of(np.eye(2), [0, 1], kinds={1: "category"}).n_levels.tolist() == [0, 2]
    with pytest.raises(ValueError, match="kind of 'zip' must be one of"):
        schema_of(table, [0, 1], kinds={"zip": "text"})


def test_numbers_with_an_unknown_word_among_them_are_refused(frame):
    table = frame.assign(x=["unknown", *frame["x"][1:].astype(str)])
    with pytest.raises(ValueError, match="'x' holds numbers as text, but also 'unknown'"):
        schema_of(table, "churn")


def test_a_new_spelling_matches_the_only_level_that_it_can_mean():
    schema = schema_of({"x": ["red", "red", "007", "Y", "m", "M"]}, [0, 1] * 3)
    given = pd.DataFrame({"x": ["Red", " RED", "\uff52\uff45\uff44", 7, "y", " m", "rod"]})
    codes = encode_features(given, schema)[0][:, 0]
    found = [None if np.isnan(code) else schema.columns[0].levels[int(code)] for code in codes]
    assert found == ["red", "red", "red", "007", "Y", "m", None]


def test_an_earlier_revision_reads_a_table_as_it_did():
    table = pd.DataFrame({"x": ["Red", "red"], "raw": [b"a", b"b"], "n": ["1", "?"]})
    table["day"] = pd.date_range("2024", periods=2)
    schema = schema_of(table, ["NULL", "a"], revision=1)
    levels = [column.levels for column in schema.columns]
    assert levels == [("Red", "red"), ("b'a'", "b'b'"), ("1", "?"), ()]
    assert repr(schema.columns[-1]) == "Column(name='day', kind='time', levels=())"
    assert np.isnan(encode_features(table.assign(x=" red"), schema)[0]).all()


def test_a_time_also_gives_the_calendar_parts_that_vary():
    days = pd.DataFrame({"sold": pd.to_datetime(["2024-02-29", None, "1969-12-28"])})
    assert schema_of(days, [0, 1, 0]).names == ["sold", "sold (month)", "sold (weekday)"]
    np.testing.assert_array_equal(values_of(days, [0, 1, 0])[::2, 1:], [[2, 3], [12, 6]])
    times = pd.DataFrame({"at": pd.date_range("2024", periods=900, freq="5h")})
    is_open = (times["at"].dt.day_of_week < 5) & (times["at"].dt.hour > 8)
    model = dc.DecisionTreeClassifier().fit(times[:600], is_open[:600].to_numpy())
    assert model.score(times[600:], is_open[600:].to_numpy()) == 1


@pytest.mark.parametrize("names", [[2023, 2024, 7], [0, 1, 2], [("a", 1), ("a", 2), ("b", 1)]])
def test_numbers_and_tuples_name_columns(frame, names):
    table = frame.assign(y=frame["x"] > 0).set_axis(pd.Index(names), axis=1)
    features = table.iloc[:, :2]
    by_name = dc.DecisionTreeClassifier().fit(table, names[2])
    by_value = dc.DecisionTreeClassifier().fit(features, frame["x"].to_numpy() > 0)
    assert by_name.score(table.iloc[:, ::-1], names[2]) == 1
    assert by_name.predict_table(table.iloc[:, ::-1], keep=True)["correct"].all()
    assert by_value.score(features.iloc[:, ::-1], frame["x"].to_numpy() > 0) == 1


def test_bytes_match_text_in_features_and_labels():
    text = pd.DataFrame({"colour": ["red", "blue"] * 2, "y": ["a", "b"] * 2})
    model = dc.DecisionTreeClassifier().fit(text.map(str.encode), "y")
    assert model.score(text, "y") == 1
    assert model.predict_table(text).columns[-1] == "probability_b"


def test_an_infinite_value_names_its_row(frame):
    model = dc.NaiveBayesClassifier().fit(frame, "churn")
    frame.loc[41, "x"] = np.inf
    for data in (frame[30:], frame[["x"]].to_numpy()):
        with pytest.raises(ValueError, match="'x' holds infinity in row 41"):
            model.predict(data)


def test_a_scoring_frame_has_the_missing_marks_of_the_training_file(frame, tmp_path):
    gaps = frame.assign(x=frame["x"].round(2).mask(frame["churn"] == 1))
    gaps.fillna(-999).to_csv(tmp_path / "t.csv", index=False)
    model = dc.NaiveBayesClassifier().fit(dc.read_table(tmp_path / "t.csv", missing=-999), "churn")
    assert model.predict_table(gaps.fillna(-999)).equals(model.predict_table(gaps))
    assert model.score(gaps.fillna(-999), "churn") == model.score(gaps, "churn")


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("form", ["csr", "csc", "dok"])
def test_a_sparse_matrix_gives_the_model_of_its_dense_form(form):
    random = np.random.default_rng(0)
    dense = random.normal(size=(200, 6)) * (random.random((200, 6)) < 0.3)
    dense[:, 1], dense[:, 2], dense[5, 3] = 0, 4, np.nan
    sparse, y = scipy.sparse.coo_matrix(dense).asformat(form), dense[:, 0] > 0
    np.testing.assert_array_equal(values_of(sparse, y), values_of(dense, y))
    models = [dc.DecisionTreeClassifier(random_state=0).fit(X, y) for X in (sparse, dense)]
    np.testing.assert_array_equal(models[0].predict_proba(sparse), models[1].predict_proba(dense))


def test_a_sparse_matrix_that_is_too_large_is_refused_at_once():
    with pytest.raises(ValueError, match="1,000,000 x 50,000 cells"):
        Table(scipy.sparse.csr_array((10**6, 50_000)))


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["a", "b", "NULL", "?", "NA"], ["a", "b"]),
        (["EU", "US", "NA", "\\N", "EU"], ["EU", "NA", "US"]),
    ],
)
def test_text_that_stands_for_no_label_is_no_class(labels, classes):
    table = dd.from_pandas(pd.DataFrame({"x": range(5), "y": labels}), 2)
    with pytest.warns(UserWarning, match="no label"):
        schema = schema_of(table, "y")
    assert schema.classes.tolist() == classes
    assert schema.target.class_rows.tolist() == [labels.count(label) for label in classes]
    assert schema_of(table, "y", kinds={"y": "category"}).n_classes == len(set(labels))


def test_a_numeric_target_with_a_mark_loses_that_row():
    with pytest.warns(UserWarning, match="Left out 1 of 3 rows"):
        schema_of({"x": range(3)}, ["1.5", "?", "2"], task="regression")


def test_a_password_is_never_shown():
    bag = dc.BaggingClassifier(checkpoint="memory://name:made-up-word@host/progress")
    for model in (bag, dc.Sweep([(bag, {})])):
        assert "made-up-word" not in repr(model) + model._repr_html_()
        assert "host/progress" in repr(model)
    assert "made-up-word" in bag.checkpoint


def test_prediction_blocks_stay_small_for_many_classes_and_categories():
    table = pd.DataFrame({name: (np.arange(6000) % 200).astype(str) for name in "abcd"})
    schema = schema_of(table, np.arange(6000) % 1000)
    sizes = over_blocks(schema, lambda block: np.array([len(block)]), table)
    assert sizes.sum() == 6000
    assert sizes.max() * 4 * 1000 <= 2**21


def test_the_schema_remembers_which_numbers_are_booleans():
    flags = [True, False, None, True]
    table = pd.DataFrame(
        {"a": flags, "b": pd.array(flags), "c": [True, False] * 2, "d": [0, 1] * 2}
    )
    with Table(table, [1, 2, 2, 2]) as opened:
        assert [column.is_boolean for column in opened.schema.columns] == [True] * 3 + [False]


def test_versions_held_as_text_stay_apart():
    table = pd.DataFrame({"version": ["1.1", "1.9", "1.10"] * 9, "y": [0, 0, 1] * 9})
    assert dc.DecisionTreeClassifier().fit(table, "y").score(table, "y") == 1
