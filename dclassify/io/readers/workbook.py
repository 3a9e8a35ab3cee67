"""Excel and OpenDocument sheets, read by calamine and then treated as text cells.

The library reads a sheet whole, so memory is bounded by the format: about a million rows.
"""

import io
import re
import warnings
from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from typing import Any

import pyarrow as pa
import python_calamine as calamine

from dclassify.io.messages import listing
from dclassify.io.readers.layout import SAMPLE_ROWS, find_layout
from dclassify.io.readers.names import respellings
from dclassify.io.readers.options import ReadOptions
from dclassify.io.readers.pieces import (
    PARTITION_BYTES,
    Cells,
    FileCut,
    text_cells,
    transposed,
    without_strays,
)
from dclassify.io.readers.sources import Source

BYTES_PER_CELL = 16

_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


@dataclass(frozen=True)
class SheetPiece:
    """`n_rows` rows of a sheet from row `start`, counted from 0."""

    source: Source
    sheet: str | None
    decimal: str
    start: int
    n_rows: int
    names: tuple[str, ...]

    def read(self) -> Cells:
        columns = _load_sheet(self.source, self.sheet, self.decimal).columns
        ours = [column.slice(self.start, self.n_rows) for column in columns]
        return without_strays(text_cells(self.names, ours), self)

    def locate(self, record: int) -> str:
        return f"{self.source.name}, row {self.start + record + 1}"


@dataclass(frozen=True)
class _Sheet:
    name: str
    columns: list[pa.Array]
    rivals: list[str]


def cut_workbook(source: Source, options: ReadOptions, expected: Collection[str]) -> FileCut:
    """Choose the sheet, find its header and cut the rest into pieces."""
    choice = (None if options.sheet is None else str(options.sheet), options.decimal or ".")
    sheet = _load_sheet(source, *choice)
    if sheet.rivals:
        warnings.warn(
            f"Read the largest sheet of {source.name}, {sheet.name!r}, and not "
            f"{listing(sheet.rivals)}. Choose with --sheet.",
            stacklevel=2,
        )
    n_sampled = SAMPLE_ROWS + (options.header_row or 0)
    head = list(zip(*(column[:n_sampled].to_pylist() for column in sheet.columns), strict=True))
    layout = find_layout(head, source.name, options, expected)
    step = max(1, PARTITION_BYTES // (BYTES_PER_CELL * len(layout.names)))
    pieces = [
        SheetPiece(source, *choice, start, step, tuple(layout.names))
        for start in range(layout.first_row, len(sheet.columns[0]), step)
    ]
    facts = {"sheet": sheet.name, "header": layout.fact}
    return FileCut(
        source.name, layout.names, pieces, facts, None, layout.unnamed, layout.row_labels
    )


@lru_cache(maxsize=1)  # a sheet is wanted for its layout, its types and its values in turn
def _load_sheet(source: Source, wish: str | None, decimal: str) -> _Sheet:
    content = source.filesystem.cat_file(source.path)
    if not content:
        raise ValueError(f"{source.name} is empty.")
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = _visible_sheets(book) if wish is None else [_find_sheet(wish, book, source.name)]
        sheets = [book.get_sheet_by_name(name) for name in names]
    except calamine.CalamineError as error:
        raise ValueError(
            f"{source.name} is damaged, locked by a password or no workbook ({error}). "
            "Save it again as .xlsx or .csv."
        ) from error
    chosen = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    rivals = [s.name for s in sheets if s is not chosen and min(s.height, s.width) > 1]
    cells = chosen.to_python(skip_empty_area=False) if chosen.height else []
    rows = [[_spell(value, decimal) for value in row] for row in cells]
    return _Sheet(chosen.name, transposed(rows, 0), rivals)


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
