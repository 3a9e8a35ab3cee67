from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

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
