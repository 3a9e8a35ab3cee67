from datetime import date, datetime, time, timedelta

import openpyxl
import pytest

from dclassify.io.readers import read_table, workbook

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TABLE = [["x", "label"], [1.234, "a"], [2, "b"], [3, "a"]]


@pytest.fixture
def book(tmp_path):
    def save(**sheets):
        document = openpyxl.Workbook()
        document.remove(document.active)
        for name, rows in sheets.items():
            sheet = document.create_sheet(name)
            for row in rows:
                sheet.append(row)
        document.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


def test_cells_keep_their_values_under_a_title_and_beside_an_empty_column(book, columns_of):
    rows = [
        [None, "Survey"],
        [],
        [None, "size", "zip", "day", "at", "member"],
        [None, 1.234, "01234", date(2024, 1, 2), time(9, 30), True],
        [],
        [None, " 2.5 ", 20500, datetime(2024, 3, 4, 5, 6), None, False],
        [None, "#DIV/0!", None, "2024-05-06", time(0, 0), True],
    ]
    assert columns_of(book(Data=rows)) == {
        "size": [1.234, 2.5, None],
        "zip": ["01234", "20500", None],
        "day": [datetime(2024, 1, 2), datetime(2024, 3, 4, 5, 6), datetime(2024, 5, 6)],
        "at": [timedelta(hours=9.5), None, timedelta(0)],
        "member": [True, False, True],
    }


def test_number_cells_ignore_the_decimal_mark_of_text_cells(book, columns_of):
    path = book(Data=[["x", "y"], [1.234, "1.234"], [5, "0,5"]])
    expected = {"x": [1.234, 5], "y": [1234, 0.5]}
    assert columns_of(path) == columns_of(path, decimal=",") == expected


def test_the_table_is_found_among_notes(book, columns_of):
    assert columns_of(book(Notes=[["Read me"]], Data=TABLE, Empty=[]))["x"] == [1.234, 2, 3]


def test_one_of_several_tables_is_chosen_by_the_flag(book, columns_of):
    path = book(Test=TABLE[:2], Train=TABLE)
    with pytest.raises(ValueError, match=r"'Train' and 'Test'.*--sheet"):
        read_table(path)
    assert columns_of(path, sheet="test")["x"] == columns_of(path, sheet=1)["x"] == [1.234]
    with pytest.raises(ValueError, match="Its sheets are 'Test', 'Train'"):
        read_table(path, sheet="Tain")


def test_a_long_sheet_is_partitioned_and_errors_name_the_row(book, columns_of, monkeypatch):
    monkeypatch.setattr(workbook, "PARTITION_BYTES", 64)
    path = book(Data=[*TABLE, [], [4.5, "b"], ["five", "a"]])
    with pytest.raises(ValueError, match=r"book.xlsx, row 7: .*'five'"):
        read_table(path)
    assert read_table(path, missing="five").npartitions == 3
    assert columns_of(path, missing="five")["x"] == [1.234, 2, 3, 4.5, None]


@pytest.mark.parametrize(("content", "message"), [("", "is empty"), ("x,y\n", "no workbook")])
def test_what_is_no_workbook_is_refused(saved, content, message):
    with pytest.raises(ValueError, match=message):
        read_table(saved(content, "book.xlsx"))


def test_a_merged_cell_holds_its_value_in_every_row(book, columns_of):
    path = book(Data=[["Sites"], ["x", "site"], [1, "north"], [2], [3, "south"], [4]])
    document = openpyxl.load_workbook(path)
    for cells in ("A1:B1", "B3:B4", "B5:B6"):
        document.active.merge_cells(cells)
    document.save(path)
    assert columns_of(path) == {"x": [1, 2, 3, 4], "site": ["north"] * 2 + ["south"] * 2}
