from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import dclassify as dc
from dclassify.data.schema import Column, Schema, Target

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def schema_of(*columns, classes=("no", "yes")):
    names = tuple(column.name for column in columns)
    return Schema(columns, names, True, Target(("label",), np.array(classes)))


@pytest.mark.parametrize(
    ("column", "cells", "values"),
    [
        (Column("x", "category", ("1", "2", "3+")), "1 2.0 9", ["1", "2", "9"]),
        (Column("x", "category", ("00501", "20500")), "501 20500", ["00501", "20500"]),
        (Column("x", "category", ("01", "1")), "01 1 001", ["01", "1", "001"]),
        (Column("x", "category", ("True", " a")), "TRUE a", ["True", " a"]),
        (Column("x", "category", ("'-ve", "ok")), "'-ve ok", ["'-ve", "ok"]),
        (Column("x", "category", ("?", "a")), "? a", ["?", "a"]),
        (Column("x", "number"), "007 ?", [7, None]),
        (Column("x", "number"), "NA NA", [None, None]),
        (Column("x", "number"), "TRUE false", [1, 0]),
        (Column("x", "number"), "09:30", [timedelta(hours=9.5)]),
        (Column("x", "time"), "31.01.2024 ?", [datetime(2024, 1, 31), None]),
        (Column("x", "time"), "? ?", [None, None]),
    ],
)
def test_a_column_is_read_as_in_training_whatever_it_looks_like(read, column, cells, values):
    content = "x,label\n" + "".join(f"{cell},yes\n" for cell in cells.split())
    assert read(content, schema=schema_of(column))["x"] == values


@pytest.mark.parametrize(("kind", "cell"), [("number", "high"), ("time", "45322")])
def test_a_value_of_another_kind_is_refused_at_its_line(read, kind, cell):
    with pytest.raises(ValueError, match=f"line 2: column 'x' should hold .* '{cell}'"):
        read(f"x,label\n{cell},yes\n", schema=schema_of(Column("x", kind)))


def test_the_header_is_found_by_the_names_in_any_case(read):
    schema = schema_of(Column("x", "category", ("a",)), Column("y", "category", ("b",)))
    assert read("Some,long,title\nY,X,Label\nb,a,no\n", schema=schema) == {
        "y": ["b"],
        "x": ["a"],
        "label": ["no"],
    }


def test_labels_keep_the_type_of_the_classes(read):
    content, x = "x,label\n1,1\n2,2\n", Column("x", "number")
    assert read(content, schema=schema_of(x, classes=["01", "02"]))["label"] == ["01", "02"]
    assert read(content, schema=schema_of(x, classes=[1, 2]))["label"] == [1, 2]


def test_other_columns_pass_without_complaint(read):
    content = "x,id,sent\n1,1.5,01/02/2024\n2,2.5,01/03/2024\n3,n.k.,01/04/2024\n"
    table = read(content, schema=schema_of(Column("x", "number")))
    assert table["id"] == ["1.5", "2.5", "n.k."]
    assert table["sent"][0] == "01/02/2024"


def test_parquet_is_read_by_the_schema_too(tmp_path, columns_of):
    pd.DataFrame({"zip": [501.0, None], "x": ["1.5", "2"]}).to_parquet(tmp_path / "new.parquet")
    schema = schema_of(Column("zip", "category", ("00501",)), Column("x", "number"))
    assert columns_of(tmp_path, schema=schema) == {"zip": ["00501", None], "x": [1.5, 2]}


def test_a_spreadsheet_s_day_numbers_are_named_as_such(read):
    with pytest.raises(ValueError, match="day numbers, format them as dates"):
        read("x,label\n45322,yes\n", schema=schema_of(Column("x", "time")))


def trained(path, target="y", **options):
    return dc.DecisionTreeClassifier().fit(dc.read_table(path, **options), target)


@pytest.mark.parametrize(
    ("low", "high", "options"),
    [
        ("1.200.000", "900.000", {}),
        ("13/01/2024", "01/02/2024", {}),
        ("007", "010", {}),
        ("5", "-999", {"missing": "-999"}),
        ("5%", "12%", {}),
    ],
)
def test_a_short_file_or_a_frame_is_read_as_the_training_file_was(saved, low, high, options):
    model = trained(saved("x\ty\n" + f"{low}\ta\n{high}\tb\n" * 5), **options)
    path = saved(f"x\tother\n{high}\t1\n", "new.tsv")
    expected = dc.read_table(path.with_name("table.csv"), **options).compute()["x"][1:2]
    found = dc.read_table(path, schema=model.schema_).compute()["x"]
    pd.testing.assert_series_equal(found, expected, check_index=False)
    assert model.predict(path).compute().tolist() == ["b"]
    assert model.predict(pd.DataFrame({"x": [high]})).tolist() == ["b"]


@pytest.mark.parametrize(
    ("content", "n_rows"),
    [("p,q\n,\n1,1\n,\n9,2\n,\n", 5), ("p,q\n1,1\n\n9,2\n\n", 2), ('p\n1\n""\n\n9\n', 4)],
)
def test_every_scoring_row_keeps_its_line(read, content, n_rows):
    assert len(read(content, schema=schema_of(Column("p", "number")))["p"]) == n_rows


@pytest.mark.parametrize("content", ["3,4\n", "3,4,a\n"])
def test_a_model_of_a_file_without_a_header_scores_such_a_file(saved, content):
    model = trained(saved("1,2,a\n3,4,b\n5,1,b\n"), "column_3", header=False)
    assert model.predict(saved(content, "new.data")).compute().tolist() == ["b"]


@pytest.mark.parametrize("part", ["site=south", "site=south/part-0.csv", "site=s*/*.csv"])
def test_a_model_of_a_folder_scores_a_part_of_it(saved, tmp_path, part):
    saved("x,y\n1,a\n2,a\n", "site=north/part-0.csv")
    saved("x,y\n1,b\n2,b\n", "site=south/part-0.csv")
    assert trained(tmp_path).predict(tmp_path / part).compute().tolist() == ["b", "b"]


def test_an_infinite_value_is_refused_with_its_row(saved):
    model = trained(saved("x,y\n1,a\n2,b\n"))
    with pytest.raises(ValueError, match=r"'x'.*\b[23]\b"):
        model.predict(saved("x\n1\n2\ninf\n", "new.csv")).compute()


def test_fit_can_declare_the_kinds_of_a_file_s_columns(saved):
    path = saved("day,zip,code,y\n20240131,1,007,a\n20240201,2,008,b\n")
    kinds = {"day": "time", "zip": "category", "code": "number"}
    schema = dc.DecisionTreeClassifier().fit(path, "y", kinds=kinds).schema_
    assert {column.name: column.kind for column in schema.input_columns} == kinds


@pytest.mark.parametrize(
    ("low", "high", "options"),
    [
        ("$5", "($12)", {}),
        ("31 Jan 2024", "1 Feb 2024", {}),
        ("9:30", "2:15 PM", {}),
        ("20240131", "20240201", {"dates": "x"}),
    ],
)
def test_the_training_file_scores_alike_when_pandas_has_read_it(saved, low, high, options):
    path = saved("x,y\n" + f"{low},a\n{high},b\n" * 5)
    assert trained(path, **options).score(pd.read_csv(path), "y") == 1


def test_a_model_of_an_array_scores_a_file_of_one_row(saved):
    model = dc.DecisionTreeClassifier().fit([[1, 1], [9, 1]], ["a", "b"])
    with pytest.warns(UserWarning, match="no header"):
        assert model.predict(saved("9,1\n")).compute().tolist() == ["b"]


def test_lists_keep_their_spelling_whether_or_not_others_have_gaps(tmp_path):
    rows = pd.DataFrame({"x": [[1, 2], [3, None], [3, None]] * 3, "y": list("abb") * 3})
    rows.to_parquet(tmp_path / "t.parquet")
    assert trained(tmp_path).predict(rows[:1]).tolist() == ["a"]
