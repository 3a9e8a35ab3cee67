import csv
import zipfile

import dask.dataframe as dd
import numpy as np
import openpyxl
import pandas as pd
import pytest

from dclassify.io import writers
from dclassify.io.readers import read_table
from dclassify.io.writers import write_sheets, write_table

FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\t=1", "\uff1d1"]


def sample():
    return pd.DataFrame(
        {
            "id": [1, 2, 3, 2**60],
            "size": [0.1, np.nan, -1e-9, 4.0],
            "town": ['Paris, "TX"', "東京", None, "two\nlines"],
            "day": pd.to_datetime(
                ["2024-01-31 00:00", None, "1850-02-01 09:30", "2024-03-01 00:00"]
            ),
            "at": pd.to_timedelta(["09:30:00", None, "00:00:01", "23:00:00"]),
            "correct": pd.array([True, None, False, True], "boolean"),
        }
    )


@pytest.mark.parametrize("suffix", writers.TABLE_SUFFIXES)
def test_partitions_come_back_in_order_with_their_values(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(writers.partitions, "PARTITIONS_AT_ONCE", 2)
    padded = pd.concat([sample().head(1).assign(id=0), sample()], ignore_index=True)
    lazy = dd.from_pandas(padded, chunksize=1)
    write_table(lazy[lazy["id"] > 0], tmp_path / f"result{suffix}")
    pd.testing.assert_frame_equal(read_table(tmp_path).compute(), sample(), check_dtype=False)


def test_any_fsspec_address_works():
    write_table(sample(), "memory://writers/result.xlsx")
    assert read_table("memory://writers/result.xlsx").compute()["id"].tolist() == [1, 2, 3, 2**60]


@pytest.mark.parametrize("dtype", ["str", object, "category"])
def test_csv_text_cannot_open_a_formula(tmp_path, dtype):
    harmless = ["-1", "+", "<=50K", "a=b"]
    write_table(pd.DataFrame({"=x": FORMULAS + harmless}, dtype=dtype), tmp_path / "result.csv")
    with (tmp_path / "result.csv").open(newline="", encoding="utf-8") as file:
        cells = [row[0] for row in csv.reader(file)]
    assert cells == [f"'{text}" for text in ["=x", *FORMULAS]] + harmless


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_guarded_text_reads_back_unchanged(tmp_path, suffix):
    table = pd.DataFrame({"-x": ["+ve", "-ve", "=same", "'=a", "''-b", "'tis"], "n": range(6)})
    write_table(table, tmp_path / f"result{suffix}")
    pd.testing.assert_frame_equal(read_table(tmp_path).compute(), table)


def test_excel_text_stays_text(tmp_path):
    texts = [*FORMULAS, "{=1+1}", "http://127.0.0.1/", "007", "<r><f>1+1</f></r>"]
    write_table(pd.DataFrame({"=x": texts}), tmp_path / "result.xlsx")
    cells = [row[0] for row in openpyxl.load_workbook(tmp_path / "result.xlsx").active]
    assert [cell.value for cell in cells] == ["=x", *texts]
    assert b"<f>" not in zipfile.ZipFile(tmp_path / "result.xlsx").read("xl/worksheets/sheet1.xml")


def test_sheet_names_are_made_legal_and_distinct(tmp_path):
    write_sheets(dict.fromkeys(["a/b", "A:B", "x" * 40], sample()), tmp_path / "book.xlsx")
    assert openpyxl.load_workbook(tmp_path / "book.xlsx").sheetnames == ["a_b", "A_B 2", "x" * 31]


@pytest.mark.parametrize("name", ["result.csv", "result.parquet", "result.xlsx"])
def test_a_failed_write_leaves_the_earlier_file(tmp_path, monkeypatch, name):
    def part(number):
        if number:
            raise OSError("lost")
        return sample()

    monkeypatch.setattr(writers.partitions, "PARTITIONS_AT_ONCE", 1)
    (tmp_path / name).write_text("earlier")
    with pytest.raises(OSError, match="lost"):
        write_table(dd.from_map(part, [0, 1], meta=sample()), tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_what_a_format_cannot_hold_is_refused(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match=r"End it with one of .csv"):
        write_table(sample(), tmp_path / "result.json")
    with pytest.raises(ValueError, match="40,000 characters"):
        write_table(pd.DataFrame({"x": ["a" * 40_000]}), tmp_path / "result.xlsx")
    monkeypatch.setattr(writers.workbook, "SHEET_ROWS", 4)
    with pytest.raises(ValueError, match=r"Write a .csv or .parquet"):
        write_table(sample(), tmp_path / "result.xlsx")


def test_compound_values_are_written_to_csv_as_text(tmp_path):
    months = pd.period_range("2020-01", periods=2, freq="M")
    frame = pd.DataFrame({"list": [[1, 2], None], "raw": [b"\xff", b"=a"], "month": months})
    write_table(frame, tmp_path / "t.csv")
    lines = (tmp_path / "t.csv").read_text().splitlines()
    assert lines[1:] == ['"[1, 2]","\\xff","2020-01"', ',"\'=a","2020-02"']
