import datetime
import decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse

import dclassify as dc
from dclassify.data.parts import encode_features
from dclassify.data.table import Table

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

DAY = 86_400
TWO_ROWS = pd.DataFrame({"x": [1.0, 2.0]})


def schema_of(features, target=None, weight=None, task="classification"):
    frame = pd.DataFrame(features)
    target = np.arange(len(frame)) % 2 if target is None else target
    with Table(frame, target, weight, task=task) as table:
        return table.schema


def encoded(values, schema):
    return np.hstack(encode_features(pd.DataFrame({"x": values}), schema))[:, 0]


def objects(*values):
    return pd.Series(values, dtype=object)


def arrow(*values):
    return pd.arrays.ArrowExtensionArray(pa.array(values))


@pytest.mark.parametrize(
    ("values", "kind", "numbers"),
    [
        (pd.array([3, None], "Int64"), "number", [3, np.nan]),
        ([True, None, False], "number", [1, np.nan, 0]),
        (objects(True, 2, decimal.Decimal("0.5")), "number", [1, 2, 0.5]),
        (pd.to_timedelta([1, None], "D"), "number", [DAY, np.nan]),
        (objects(datetime.timedelta(1), None), "number", [DAY, np.nan]),
        ([datetime.time(1, 0, 30), None], "number", [3630, np.nan]),
        (arrow(datetime.time(1), None), "number", [3600, np.nan]),
        ([datetime.date(1970, 1, 2), datetime.datetime(1970, 1, 1, 1)], "time", [DAY, 3600]),
        (pd.to_datetime(["1970-01-02 01:00+01:00", None]), "time", [DAY, np.nan]),
        (pd.period_range("1970-01", periods=2, freq="M"), "time", [0, 31 * DAY]),
        (objects(pd.Period("1970-02"), None), "time", [31 * DAY, np.nan]),
        (["b", "a", "b", None], "category", [0, 1, 0, np.nan]),
        (pd.Categorical([7, 5, 7]), "category", [0, 1, 0]),
        (objects(1, True, "1", 1.0), "category", [0, 1, 0, 0]),
        (objects([1], [2], None), "category", [0, 1, np.nan]),
        (arrow([1], [2], None), "category", [0, 1, np.nan]),
        (objects([1, 2], np.array([1, 2]), [3]), "category", [0, 0, 1]),
        (objects(b"red", "red", b"\xff"), "category", [0, 0, 1]),
        (pd.arrays.IntervalArray.from_tuples([(0, 1), None, (1, 2)]), "category", [0, np.nan, 1]),
        (np.array([2**64 - 1, 1], np.uint64), "number", [2**64 - 1, 1]),
        (["7", " ?", "-2", "NULL"], "number", [7, np.nan, -2, np.nan]),
        (objects(1.5, "n/a", "2e3"), "number", [1.5, np.nan, 2000]),
        (["0.5", "2"], "number", [0.5, 2]),
        (["1970-01-02", "?", "1970-01-01 01:00"], "time", [DAY, np.nan, 3600]),
        (["007", "12", "?"], "category", [0, 1, 2]),
        (pd.Categorical(["0.5", "2"]), "category", [0, 1]),
        (["Lyon", "LYON ", "Lyon", "\uff2cyon", "Nice"], "category", [0, 0, 0, 0, 1]),
        (["a", "A", "a ", "a"], "category", [0, 1, 0, 0]),
    ],
)
def test_each_kind_of_column_becomes_the_right_numbers(values, kind, numbers):
    schema = schema_of({"x": values})
    assert schema.columns[0].kind == kind
    np.testing.assert_array_equal(encoded(values, schema), numbers)


def test_an_unseen_category_is_missing_and_whole_floats_are_their_integers():
    schema = schema_of({"x": pd.Categorical([7, 5, 7])})
    np.testing.assert_array_equal(encoded([5.0, 6.0, np.nan], schema), [1, np.nan, np.nan])


def test_a_scoring_column_in_other_words_gets_a_warning():
    schema = schema_of({"x": ["male", "female"]})
    with pytest.warns(UserWarning, match="'x' are new to the model.*held 'female', 'male'"):
        assert np.isnan(encoded(["M", "F"] * 30, schema)).all()


def test_columns_without_influence_are_left_out():
    schema = schema_of({"one": 1, "word": "a", "none": np.nan, "x": [1, 2], "gap": [1, None]})
    assert schema.names == ["x", "gap"]


def test_an_identifier_column_is_left_out_by_name():
    with pytest.warns(UserWarning, match="'id' is left out"):
        schema = schema_of({"id": [f"row {n}" for n in range(60)], "x": range(60)})
    assert schema.names == ["x"]


@pytest.mark.parametrize("first", [998, 1000])
def test_codes_made_of_digits_get_no_warning(first):
    assert schema_of({"x": [f"{first + n:04}" for n in range(20)]}).n_levels == [20]


def test_rows_without_a_label_are_counted_and_shape_nothing():
    with pytest.warns(UserWarning, match="Left out 1 of 3 rows"):
        schema = schema_of({"x": ["a", "b", "c"]}, ["yes", None, "no"])
    assert schema.columns[0].levels == ("a", "c")


def test_a_row_of_zero_weight_is_absent_but_keeps_its_class():
    schema = schema_of({"x": ["a", "b", "c"]}, [0, 1, 2], [1, 0, 2])
    assert schema.columns[0].levels == ("c", "a")
    assert schema.classes.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "labels", [["Yes", "yes"], ["a b", "ab"], ["no", "no\xa0"], ["e\u0301", "\xe9"]]
)
def test_labels_that_look_alike_stay_apart_with_a_warning(labels):
    with pytest.warns(UserWarning, match="differ only by case or spacing"):
        assert schema_of(TWO_ROWS, labels).classes.tolist() == labels


def test_many_such_labels_make_one_warning():
    with pytest.warns(UserWarning, match="So do 2 more") as caught:
        schema_of({"x": range(6)}, list("abcABC"))
    assert len(caught) == 1


def test_a_label_read_once_as_a_number_and_once_as_text_is_one_class():
    model = dc.DecisionTreeClassifier().fit([[0], [1], [2], [3]], objects(1, "1", "other", 1))
    assert model.predict([[1], [2]]).tolist() == [1, "other"]


def test_an_identifier_target_is_refused_however_many_rows_lack_it():
    target = [f"customer {n}" if n < 60 else None for n in range(600)]
    with (
        pytest.warns(UserWarning, match="no label"),
        pytest.raises(ValueError, match=r"60 classes in 60 rows.*identifier"),
    ):
        schema_of({"x": range(600)}, target)


@pytest.mark.parametrize(
    ("features", "target", "weight", "message"),
    [
        (TWO_ROWS, [0, 1], [1, -1], "not negative.*holds -1"),
        (TWO_ROWS, [0, 1], [1, np.nan], "finite.*holds nan"),
        (TWO_ROWS, [0, 1], [0, 0], "weight of every labelled row is zero"),
        (TWO_ROWS, [0, 1], "w", "no column 'w'"),
        (TWO_ROWS, [0, 0.5], None, r"continuous \(it holds 0.5\)"),
        (TWO_ROWS, objects(0, 0.5), None, "continuous"),
        (TWO_ROWS, objects([0], [1]), None, "A row takes one label"),
        (TWO_ROWS, [None, None], None, "no rows with a label"),
        (TWO_ROWS, [0, 1, 0], None, "2 and 3"),
        (TWO_ROWS.assign(label=0), "lable", None, "Did you mean 'label'"),
        (TWO_ROWS[:0], [], None, "no rows"),
        (TWO_ROWS[["x", "x"]], [0, 1], None, "several columns named 'x'"),
        ({"x": [1, np.inf]}, [0, 1], None, "'x' holds infinity in row 1"),
        ({"x": objects(1, 10**400)}, [0, 1], None, "'x' must hold numbers"),
        (TWO_ROWS, scipy.sparse.eye_array(2), None, "sparse matrix"),
    ],
)
def test_bad_input_is_named(features, target, weight, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Table(features, target, weight, task="classification")


@pytest.mark.parametrize(
    ("trained", "given", "message"),
    [
        ([1, 2], ["1", "many"], "'x' must hold numbers.*'many'"),
        ([1, 2], pd.date_range("2024", periods=2), "'x' must hold numbers.*dates"),
        ([1, 2], [-np.inf], "'x' holds infinity"),
        (pd.date_range("2024", periods=2), [45_000], "'x' must hold dates"),
        (pd.date_range("2024", periods=2), ["01/02/2024"], "'x' must hold dates"),
    ],
)
def test_a_scoring_column_of_another_kind_is_named(trained, given, message):
    with pytest.raises(ValueError, match=message):
        encoded(given, schema_of({"x": trained}))


@pytest.mark.parametrize(
    "convert", [lambda f: f.to_dict("list"), pa.table, pd.DataFrame.to_records]
)
def test_other_tables_with_named_columns_are_taken(convert):
    with Table(convert(TWO_ROWS.assign(label=["a", "b"])), "label", task="classification") as table:
        assert table.schema.names[-1] == "x"
        assert table.schema.classes.tolist() == ["a", "b"]


def test_rows_may_be_dicts():
    rows = [{"size": 1, "hue": "red"}, {"hue": "blue", "size": 5}]
    model = dc.DecisionTreeClassifier().fit(rows, ["a", "b"])
    assert model.predict(rows).tolist() == ["a", "b"]
    assert model.predict({"hue": "blue", "size": 6}).tolist() == ["b"]


def test_scoring_on_labels_in_another_spelling_warns():
    model = dc.DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"])
    with pytest.warns(UserWarning, match=r"No label .*\(0, 1\).*'no', 'yes'"):
        assert model.score([[0], [1]], [0, 1]) == 0


def test_a_lazy_prediction_is_that_of_the_model_when_it_was_asked():
    lazy = dd.from_pandas(TWO_ROWS, npartitions=1)
    model = dc.KNeighborsClassifier(1).fit(TWO_ROWS, ["a", "b"])
    labels, table = model.predict(lazy), model.predict_table(lazy)
    model.fit(TWO_ROWS, ["b", "a"])
    assert labels.compute().tolist() == table["predicted"].compute().tolist() == ["a", "b"]
