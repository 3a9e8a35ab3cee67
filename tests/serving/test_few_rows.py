import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dclassify as dc
from dclassify.base.predictor import over_blocks
from dclassify.data.few_rows import encode_few_rows
from dclassify.data.inputs import as_table
from dclassify.data.table import Table
from tests.serving.models import fitted, new_rows

GAPS = [None, np.nan, pd.NA]
CELLS = {
    "size": [*GAPS, 1, 2.5, True, np.float32(0.1), np.int8(3), "4.5", " NA ", "", Decimal("1.5")],
    "code": [*GAPS, "7", 7, 7.0, "007", "Red", " red", "x", "", "nan", 0.5, True, 2**60],
    "day": [
        *(None, pd.NaT, "", "2024-02-29", "1969-12-31T23:59:59.5", "2024-03-01 01:00+05:30"),
        *(datetime.date(2024, 1, 7), datetime.datetime(2024, 1, 7, 23, 59)),
        pd.Timestamp("2024-06-01 01:00", tz="Asia/Tokyo"),
    ],
}


@pytest.fixture(scope="module")
def schema():
    days = pd.date_range("2023-01-01", periods=300, freq="37h")
    frame = pd.DataFrame(
        {"size": np.arange(300) % 9, "code": ["7", "Red", "0.5"] * 100, "day": days}
    )
    with Table(frame, np.arange(300) % 2, task="classification") as table:
        return table.schema


def encoded_in_general(data, schema):
    return over_blocks(schema, lambda block: block.values, as_table(data))


def test_every_usual_cell_is_encoded_as_in_a_large_table(schema):
    usual, left = {"size": 1, "code": "7", "day": "2024-01-01"}, []
    for name, cells in CELLS.items():
        for cell in cells:
            row = usual | {name: cell}
            if (values := encode_few_rows(row, schema)) is None:
                left.append(cell)
            else:
                np.testing.assert_array_equal(values, encoded_in_general(row, schema), str(row))
    assert left == [Decimal("1.5"), True, 2**60]


ROWS = st.fixed_dictionaries({name: st.sampled_from(cells) for name, cells in CELLS.items()})


@given(st.lists(ROWS, min_size=1, max_size=3))
def test_several_rows_are_too(schema, rows):
    for data in (rows, pd.DataFrame(rows), [list(row.values()) for row in rows]):
        if (values := encode_few_rows(data, schema)) is not None:
            np.testing.assert_array_equal(values, encoded_in_general(data, schema))


def test_each_form_of_one_row_gets_the_answer_that_it_has_in_a_table(messy):
    model, rows = fitted("three classes", messy), new_rows(messy, 40)
    for (_, row), expected in zip(rows.iterrows(), model.predict_proba(rows), strict=True):
        for form in (row, row[::-1].to_dict() | {"id": 7}, [row.tolist()], row.to_frame().T):
            assert encode_few_rows(form, model.schema_) is not None
            np.testing.assert_array_equal(model.predict_proba(form), [expected])
    assert len(model.predict_table(rows.iloc[0])) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"size": np.inf}, "'size' holds infinity"),
        ({"size": "big"}, "'size' must hold numbers"),
        ({"day": 5}, "'day' must hold dates"),
        ({"day": "2024-13-01"}, "'day' must hold dates"),
    ],
)
def test_mistakes_in_one_row_are_named(messy, change, message):
    model = dc.DecisionTreeClassifier().fit(messy, "target")
    row = messy.iloc[0].to_dict()
    with pytest.raises(ValueError, match=message):
        model.predict(row | change)
    del row["colour"]
    with pytest.raises(ValueError, match="no column 'colour'"):
        model.predict(row)
