"""Result tables as CSV, Parquet or Excel files, at any fsspec address.

A partitioned table is computed and written a few partitions at a time, which bounds memory. The
file takes its name only when it is complete. No text becomes a formula in a spreadsheet: Excel
cells are typed as text, and in CSV a text that opens like a formula gets an apostrophe before it.
"""

import gzip
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from itertools import chain
from pathlib import PurePosixPath
from typing import IO, Any, cast

import dask
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
import xlsxwriter

from dclassify.data.files import Address, replace_atomically

TABLE_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".xlsx")
PARTITIONS_AT_ONCE = 8
SHEET_ROWS, SHEET_COLUMNS, CELL_CHARACTERS, SHEET_NAME_CHARACTERS = 1_048_576, 16_384, 32_767, 31
EXCEL_DIGITS = 15

_OPENS_FORMULA = r"^\s*[=+\-@\x{FF1D}\x{FF0B}\x{FF0D}\x{FF20}]|^[\t\r]"
_SIGN_OR_NUMBER = r"^[+-](\d+\.?\d*|\.\d+)?$"


def write_table(table: Any, path: Address) -> None:
    """Write a pandas or Dask DataFrame, without its index, in the format that `path` ends with."""
    suffix = table_suffix(path)
    if suffix == ".xlsx":
        write_sheets({"result": table}, path)
        return
    with replace_atomically(path) as file:
        if suffix == ".parquet":
            _write_parquet(table, file)
        else:
            sep = "\t" if suffix.startswith(".tsv") else ","
            _write_text(table, file, sep, compress=suffix.endswith(".gz"))


def table_suffix(path: Address) -> str:
    """The ending of `path` that decides its format. Lets a command refuse before it works."""
    for suffix in TABLE_SUFFIXES:
        if str(path).lower().endswith(suffix):
            return suffix
    raise ValueError(
        f"Cannot tell a table format from the name {PurePosixPath(path).name!r}. "
        f"End it with one of {', '.join(TABLE_SUFFIXES)}."
    )


def write_csv(table: Any, file: IO[bytes], sep: str = ",") -> None:
    """Write a pandas or Dask DataFrame as UTF-8 text to an open binary file."""
    for number, frame in enumerate(_partitions(table)):
        names = _defuse(pa.array(map(str, frame.columns), pa.string())).to_pylist()
        columns = [_for_csv(column) for column in _to_arrow(frame).columns]
        options = pa.csv.WriteOptions(include_header=number == 0, delimiter=sep)
        pa.csv.write_csv(pa.table(columns, names=names), file, options)


def write_sheets(sheets: Mapping[str, Any], path: Address) -> None:
    """Write each frame, without its index, as one sheet of an Excel workbook."""
    with open_workbook(path) as workbook:
        for name, table in sheets.items():
            workbook.add_table(name, table)


@contextmanager
def open_workbook(path: Address) -> Iterator["Workbook"]:
    """A workbook that replaces `path` when the block ends without an error."""
    options = {"constant_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
    with replace_atomically(path) as file, xlsxwriter.Workbook(file, options) as book:
        yield Workbook(book)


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
        for number, frame in enumerate(_partitions(table)):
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


def _partitions(table: Any) -> Iterable[pd.DataFrame]:
    if isinstance(table, pd.DataFrame):
        yield table
        return
    parts = table.to_delayed()
    for start in range(0, len(parts), PARTITIONS_AT_ONCE):
        yield from dask.compute(*parts[start : start + PARTITIONS_AT_ONCE])


def _write_text(table: Any, file: IO[bytes], sep: str, compress: bool) -> None:
    if compress:
        with gzip.open(file, "wb", compresslevel=6) as packed:
            write_csv(table, cast(IO[bytes], packed), sep)
    else:
        write_csv(table, file, sep)


def _write_parquet(table: Any, file: IO[bytes]) -> None:
    parts = map(_to_arrow, _partitions(table))
    first = next(parts)
    if first.num_rows == 0:  # an empty partition may not know its column types
        first = next((part for part in parts if part.num_rows), first)
    with pa.parquet.ParquetWriter(file, first.schema, compression="zstd") as writer:
        for part in chain([first], parts):
            writer.write_table(part.cast(first.schema))


def _to_arrow(frame: pd.DataFrame) -> pa.Table:
    columns = [_arrow_column(column) for _, column in frame.items()]
    return pa.table(columns, names=[str(name) for name in frame.columns])


def _arrow_column(column: pd.Series) -> pa.Array:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return pa.array(column).dictionary_decode()
    if column.dtype == object and pd.api.types.infer_dtype(column).startswith(("mixed", "empty")):
        column = column.astype("str")
    return pa.array(column)


def _for_csv(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_duration(column.type):
        return pa.chunked_array([_spell_durations(column)])
    if pa.types.is_timestamp(column.type):
        return pc.replace_substring_regex(column.cast(pa.string()), r"( 00:00:00)?\.0+$", "")
    if pa.types.is_binary(column.type):
        column = column.cast(pa.string())
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        return _defuse(column.cast(pa.string()))
    return column


def _spell_durations(column: pa.ChunkedArray) -> pa.Array:
    return pa.array(column.to_pandas().astype("str").str.removeprefix("0 days "), pa.string())


def _defuse(texts: Any) -> Any:
    dangerous = pc.and_not(
        pc.match_substring_regex(texts, _OPENS_FORMULA),
        pc.match_substring_regex(texts, _SIGN_OR_NUMBER),
    )
    return pc.if_else(dangerous, pc.binary_join_element_wise("'", texts, ""), texts)
