"""Excel and OpenDocument sheets, read by calamine and then treated as text cells.

The library reads a sheet whole, so memory is bounded by the format: about a million rows.
"""

import io
import re
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import python_calamine as calamine

from dclassify.io.messages import listing
from dclassify.io.readers.layout import SAMPLE_ROWS, find_layout, row_naming
from dclassify.io.readers.names import folded, respellings
from dclassify.io.readers.options import ReadOptions
from dclassify.io.readers.pieces import PARTITION_BYTES, Cells, FileCut, transposed
from dclassify.io.readers.sources import Source
from dclassify.io.readers.strays import data_rows

BYTES_PER_CELL = 16

_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


class _Request(NamedTuple):
    source: Source
    sheet: str | None
    decimal: str
    expected: tuple[str, ...]


class _Sheet(NamedTuple):
    name: str
    columns: list[pa.Array]
    other_tables: list[str]


@dataclass(frozen=True)
class SheetPiece:
    """`n_rows` rows of a sheet from row `start`, counted from 0."""

    request: _Request
    start: int
    n_rows: int
    names: list[str]
    is_scored: bool
    is_first: bool
    is_last: bool

    def read(self, names: Collection[str] = ()) -> Cells:
        columns = _load_sheet(self.request).columns[: len(self.names)]
        ours = [column.slice(self.start, self.n_rows) for column in columns]
        return data_rows(self.names, ours, np.full(len(ours[0]), self.is_scored), self)

    def locate(self, record: int) -> str:
        return f"{self.request.source.name}, row {self.start + record + 1}"


def cut_workbooks(sources: Sequence[Source], options: ReadOptions) -> list[FileCut]:
    """Choose each file's sheet, find its header and cut the rest into pieces."""
    cuts, first = [], None
    for source in sources:
        wish = None if options.sheet is None else str(options.sheet)
        request = _Request(source, wish, options.decimal or ".", tuple(options.expected))
        sheet = _load_sheet(request)
        if sheet.other_tables:
            warnings.warn(
                f"Read the largest sheet of {source.name}, {sheet.name!r}, and not "
                f"{listing(sheet.other_tables)}. Choose with --sheet.",
                stacklevel=2,
            )
        n_sampled = SAMPLE_ROWS + (options.header_row or 0)
        head = list(zip(*(column[:n_sampled].to_pylist() for column in sheet.columns), strict=True))
        if layout := find_layout(head, source.name, options, first):
            first = first or layout
            step = max(1, PARTITION_BYTES // (BYTES_PER_CELL * len(layout.names)))
            starts = range(layout.first_row, len(sheet.columns[0]), step)
            shape = (step, layout.names, options.schema is not None)
            pieces = [
                SheetPiece(request, start, *shape, start == starts[0], start == starts[-1])
                for start in starts
            ]
            cuts.append(layout.cut(source, pieces, {"sheet": sheet.name}))
    return cuts


@lru_cache(maxsize=1)  # a sheet is wanted for its layout, its types and its values in turn
def _load_sheet(request: _Request) -> _Sheet:
    source, wish, decimal, expected = request
    with source.open() as file:
        content = io.BytesIO(file.read())
    try:
        book = calamine.CalamineWorkbook.from_filelike(content)
        names = _visible_sheets(book) if wish is None else [_find_sheet(wish, book, source.name)]
        sheets = [book.get_sheet_by_name(name) for name in names]
    except calamine.CalamineError as error:
        raise ValueError(
            f"{source.name} is damaged, locked by a password or no workbook ({error}). "
            "Save it again as .xlsx or .csv."
        ) from error
    chosen, *others = _tables(sheets, expected, source.name)
    cells = chosen.to_python(skip_empty_area=False) if chosen.height else []
    rows = [[_spell(value, decimal) for value in row] for row in cells]
    _fill_merged(rows, chosen.merged_cell_ranges or ())
    return _Sheet(chosen.name, transposed(rows, 0), [sheet.name for sheet in others])


def _tables(sheets: list[Any], expected: Collection[str], file: str) -> list[Any]:
    """The sheets that may hold the table, largest first. Two of the same form are refused."""
    sheets = sorted(sheets, key=lambda sheet: -sheet.height * sheet.width)
    heads = {sheet.name: sheet.to_python(nrows=SAMPLE_ROWS) for sheet in sheets if sheet.height}
    named = [each for each in sheets if row_naming(expected, heads.get(each.name, ())) is not None]
    largest, *others = named or [sheets[0], *(s for s in sheets[1:] if min(s.height, s.width) > 1)]
    for other in others:
        ours, theirs = _names(heads[largest.name]), _names(heads[other.name])
        is_alike = 2 * len(ours & theirs) > len(ours) or other.width == largest.width > 3
        if named or is_alike:
            raise ValueError(
                f"The sheets {largest.name!r} and {other.name!r} of {file} hold tables of the "
                "same form. Choose one with --sheet."
            )
    return [largest, *others]


def _names(rows: list[list[Any]]) -> set[str]:
    """The words of the first row that has the most."""
    return max(({folded(c) for c in row if c and isinstance(c, str)} for row in rows), key=len)


def _fill_merged(rows: list[list[str]], ranges: Any) -> None:
    """A merged cell's value holds in all its places. A title, alone in its row, stays one cell."""
    for (top, left), (bottom, right) in ranges:
        if top < len(rows) and left < len(rows[top]):
            is_title = sum(map(bool, rows[top])) == 1
            for row in () if is_title else rows[top : bottom + 1]:
                row[left : right + 1] = [rows[top][left]] * len(row[left : right + 1])


def _visible_sheets(book: calamine.CalamineWorkbook) -> list[str]:
    return [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.visible == calamine.SheetVisibleEnum.Visible
        and sheet.typ == calamine.SheetTypeEnum.WorkSheet
    ] or book.sheet_names


def _find_sheet(wish: str, book: calamine.CalamineWorkbook, file: str) -> str:
    names = book.sheet_names
    if wish in names:
        return wish
    for name in respellings(names, [wish]):
        return name
    if wish.isdecimal() and 1 <= int(wish) <= len(names):
        return names[int(wish) - 1]
    raise ValueError(f"--sheet: {file} has no sheet {wish!r}. Its sheets are {listing(names)}.")


def _spell(value: Any, decimal: str) -> str:
    """A cell as text that reads back as exactly its value."""
    if isinstance(value, float):
        text = repr(value).removesuffix(".0")
        # A number cell is never in doubt, so 1.234 must not look as if it might mean 1234.
        return (text + "0" if _LIKE_THOUSANDS.fullmatch(text) else text).replace(".", decimal)
    if isinstance(value, timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return str(value)
