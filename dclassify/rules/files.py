"""The rule table as a file: a line per condition, which reads back as exactly what was written."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike, fspath
from typing import Any

import pandas as pd
import pyarrow as pa

from dclassify.data.cells import spell
from dclassify.data.schema import listing, suggestion
from dclassify.io.files import Address
from dclassify.io.readers import ReadOptions, cut_files
from dclassify.io.readers.folders import find_sources
from dclassify.io.readers.names import folded
from dclassify.io.values.numbers import read_numbers
from dclassify.io.values.text import tidy
from dclassify.io.writers import table_suffix, write_sheets, write_table
from dclassify.rules.ruleset import MEASURES

TEXTS = ("column", "level", "conclusion")
BOUNDS = ("from", "to")
HEADINGS = ("rule", "column", "level", *BOUNDS, "conclusion", *MEASURES)
REQUIRED = ("rule", "column", "conclusion")


@dataclass(frozen=True)
class Line:
    """The filled cells of one line by heading, and those of them that read as numbers."""

    place: object
    texts: dict[str, str]
    numbers: dict[str, float]

    def error(self, problem: str) -> ValueError:
        return ValueError(f"{self.place}: {problem}")

    def text(self, heading: str) -> str:
        if heading not in self.texts:
            raise self.error(f"{heading!r} is empty. Fill it in, or remove the line.")
        return self.texts[heading]

    def number(self, heading: str, default: float) -> float:
        if heading in self.texts and heading not in self.numbers:
            raise self.error(f"{heading!r} must be a number, not {self.texts[heading]!r}.")
        return self.numbers.get(heading, default)


def write_rule_table(table: pd.DataFrame, path: Address) -> None:
    suffix = table_suffix(path)
    if suffix == ".parquet":
        raise ValueError("A rule table is written as text or Excel. Name it .csv, .tsv or .xlsx.")
    cells = {name: table[name].astype(object).map(_quoted, na_action="ignore") for name in TEXTS}
    if suffix != ".xlsx":
        write_table(table.assign(**cells), path)
        return
    cells |= {name: table[name].map(_exact_in_excel) for name in (*BOUNDS, "confidence", "support")}
    write_sheets({"rules": table.assign(**cells)}, path)


def read_lines(source: Address | pd.DataFrame) -> list[Line]:
    """The lines of a rule table, given as a DataFrame or the address of a file."""
    if isinstance(source, str | PathLike):
        return list(_file_lines(fspath(source)))
    headings = _headings([str(name) for name in source.columns], "The rule table")
    columns = {
        heading: [None if pd.isna(cell) else spell(cell) for cell in source.iloc[:, at].tolist()]
        for at, heading in headings.items()
    }
    places = [f"The rule table, row {row + 1}" for row in range(len(source))]
    return list(_lines(columns, places, "."))


def _file_lines(address: str) -> Iterator[Line]:
    options = ReadOptions(expected=HEADINGS, may_have_units=False)
    source, *others = find_sources([address], options)
    if others or source.format not in ("text", "workbook"):
        raise ValueError(f"A rule table is one CSV or Excel file, and {source.name} is not.")
    (cut,) = cut_files([source], options)
    headings = _headings(cut.columns, source.name)
    for piece in cut.pieces:
        cells = piece.read(cut.columns)
        if cells.remarks:
            raise ValueError(f"{cells.remarks[0]} Mend or remove it.")
        columns = {
            heading: [
                cell and _unquoted(cell) for cell in cells.columns[cut.columns[at]].to_pylist()
            ]
            for at, heading in headings.items()
        }
        numeric = (cell for name in set(columns) - set(TEXTS) for cell in columns[name])
        has_commas = cut.sep in (";", "\t") and any("," in cell for cell in numeric if cell)
        places = [_Place(piece, record) for record in cells.records.tolist()]
        yield from _lines(columns, places, "," if has_commas else ".")


@dataclass(frozen=True)
class _Place:
    """Where a record is. Finding that reads the file again, so it waits until there is an error."""

    piece: Any
    record: int

    def __str__(self) -> str:
        return str(self.piece.locate(self.record))


def _headings(names: list[str], table: str) -> dict[int, str]:
    """Our headings by their positions. Others, such as a column of remarks, are ignored."""
    found = {at: folded(name) for at, name in enumerate(names) if folded(name) in HEADINGS}
    absent = [heading for heading in HEADINGS if heading not in found.values()]
    for name in names:
        if folded(name) not in HEADINGS and (hint := suggestion(name, absent)):
            raise ValueError(f"{table} has the heading {name!r}.{hint}")
    # The readers call a second "to" "to_2".
    for heading, count in Counter(folded(name).removesuffix("_2") for name in names).items():
        if heading in HEADINGS and count > 1:
            raise ValueError(f"{table} has the heading {heading!r} twice. Remove one of them.")
    for heading in REQUIRED:
        if heading in absent:
            raise ValueError(
                f"{table} has no heading {heading!r}, only {listing(names)}. "
                f"A rule table has {listing(HEADINGS[:6])} and, optionally, the measures."
            )
    return found


def _lines(columns: dict[str, list[Any]], places: list[Any], decimal: str) -> Iterator[Line]:
    numbers = {
        heading: read_numbers(pa.array(cells, pa.string()), decimal).to_pylist()
        for heading, cells in columns.items()
        if heading not in TEXTS
    }
    for row, place in enumerate(places):
        texts = {name: cells[row] for name, cells in columns.items() if cells[row] is not None}
        read = {name: cells[row] for name, cells in numbers.items() if pd.notna(cells[row])}
        if texts:
            yield Line(place, texts, read)


def _quoted(value: Any) -> str:
    """As a JSON string, if a reader or a spreadsheet would alter the bare text."""
    text = spell(value)
    is_safe = text and text == tidy(text) and text.isprintable() and text[0] not in "'\""
    return text if is_safe else json.dumps(text)


def _unquoted(cell: str) -> str:
    if cell.startswith('"'):
        try:
            return str(json.loads(cell))
        except json.JSONDecodeError:
            return cell
    return cell.removeprefix("'")  # the mark that keeps a text from being a formula


def _exact_in_excel(cell: Any) -> Any:
    """A number cell is written with 16 digits, so the few doubles that need 17 go as text."""
    is_exact = not isinstance(cell, float) or pd.isna(cell) or float(f"{cell:.16g}") == cell
    return cell if is_exact else repr(cell)
