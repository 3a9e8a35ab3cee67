"""Frames as the sheets of an Excel workbook. Text cells are typed, so that none is a formula."""

import io
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import xlsxwriter

from dclassify.io.files import Address, replace_atomically
from dclassify.io.writers.partitions import partitions

SHEET_ROWS, SHEET_COLUMNS, CELL_CHARACTERS, SHEET_NAME_CHARACTERS = 1_048_576, 16_384, 32_767, 31
EXCEL_DIGITS = 15


def write_sheets(sheets: Mapping[str, Any], path: Address) -> None:
    """Write each frame, without its index, as one sheet of an Excel workbook."""
    with open_workbook(path) as workbook:
        for name, table in sheets.items():
            workbook.add_table(name, table)


@contextmanager
def open_workbook(path: Address) -> Iterator["Workbook"]:
    """A workbook that replaces `path` when the block ends without an error."""
    options = {"constant_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
    packed = io.BytesIO()  # XlsxWriter would hide the file's errors inside one of its own
    with replace_atomically(path) as file:
        with xlsxwriter.Workbook(packed, options) as book:
            yield Workbook(book)
        file.write(packed.getbuffer())


class Workbook:
    """Adds frames to `book`, an XlsxWriter workbook, which callers may use for charts too."""

    def __init__(self, book: xlsxwriter.Workbook) -> None:
        self.book = book
        self._heading = book.add_format({"bold": True, "bottom": 1})
        self._day = book.add_format({"num_format": "yyyy-mm-dd"})
        self._moment = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})

    def add_table(self, name: str, table: Any) -> Any:
        """Add a sheet with the header in its first row, and return the XlsxWriter worksheet."""
        sheet = self.book.add_worksheet(self._free_name(name))
        sheet.freeze_panes(1, 0)
        n_rows = 1
        for number, frame in enumerate(partitions(table)):
            if n_rows + len(frame) > SHEET_ROWS or frame.shape[1] > SHEET_COLUMNS:
                raise ValueError(
                    f"An Excel sheet holds {SHEET_ROWS:,} rows and {SHEET_COLUMNS:,} columns, "
                    "and this table is larger. Write a .csv or .parquet file instead."
                )
            if number == 0:
                self._write_header(sheet, frame)
            for row, values in enumerate(frame.itertuples(index=False, name=None), n_rows):
                for column, value in enumerate(values):
                    self._write_cell(sheet, row, column, value)
            n_rows += len(frame)
        return sheet

    def _free_name(self, wish: str) -> str:
        stem = re.sub(r"[\[\]:*?/\\]", "_", wish)[:SHEET_NAME_CHARACTERS].strip("'") or "Sheet"
        taken = {sheet.name.lower() for sheet in self.book.worksheets()}
        endings = chain([""], (f" {number}" for number in range(2, len(taken) + 2)))
        names = (stem[: SHEET_NAME_CHARACTERS - len(ending)] + ending for ending in endings)
        return next(name for name in names if name.lower() not in taken)

    def _write_header(self, sheet: Any, frame: pd.DataFrame) -> None:
        for column, name in enumerate(frame.columns):
            longest = max(len(str(value)) for value in [name, *frame.iloc[:100, column]])
            sheet.set_column(column, column, min(longest + 2, 60))
            write_text_cell(sheet, 0, column, str(name), self._heading)

    def _write_cell(self, sheet: Any, row: int, column: int, value: Any) -> None:
        if pd.isna(value) is True:
            return
        if isinstance(value, bool | np.bool_):
            sheet.write_boolean(row, column, bool(value))
        elif _fits_number_cell(value):
            sheet.write_number(row, column, value)
        elif isinstance(value, date) and value.year > 1900:
            has_clock = isinstance(value, datetime) and value.time() != time()
            naive = value.replace(tzinfo=None) if isinstance(value, datetime) else value
            sheet.write_datetime(row, column, naive, self._moment if has_clock else self._day)
        elif isinstance(value, timedelta):
            write_text_cell(sheet, row, column, str(value).removeprefix("0 days "))
        else:
            write_text_cell(sheet, row, column, str(value))


def _fits_number_cell(value: Any) -> bool:
    if isinstance(value, int | np.integer):
        return abs(int(value)) < 10**EXCEL_DIGITS
    return isinstance(value, float | np.floating) and math.isfinite(value)


def write_text_cell(sheet: Any, row: int, column: int, text: str, *style: Any) -> None:
    """Write a cell that stays text, whatever it holds."""
    if len(text) > CELL_CHARACTERS:
        raise ValueError(
            f"Row {row + 1}, column {column + 1} has {len(text):,} characters, and an Excel cell "
            f"holds {CELL_CHARACTERS:,}. Write a .csv or .parquet file instead."
        )
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter copies such a text into the file as markup. Fragments it escapes.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:], *style)
    else:
        sheet.write_string(row, column, text, *style)
