"""The rule table as a file: a line per condition, which reads back as exactly what was written."""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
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

OPTIONAL_TESTS = ("date_part", "missing")
TEXTS = ("column", "level", "conclusion", *OPTIONAL_TESTS)
BOUNDS = ("from", "to")
HEADINGS = ("rule", "column", "level", *BOUNDS, "conclusion", *OPTIONAL_TESTS, *MEASURES)
REQUIRED = ("rule", "column", "conclusion")
SHARES = ("confidence", "support")
# As Japanese association tools export them. The conclusion's heading ends in the target's name.
JAPANESE_CONCLUSION = "結論."
JAPANESE_HEADINGS = {
    "ruleno.": "rule",
    "列名": "column",
    "パターン": "level",
    "数値.from": "from",
    "数値.to": "to",
    "信頼度": "confidence",
    "サポート": "support",
    "ルール.数": "rule_count",
    "前提.数": "premise_count",
    "結論.数": "conclusion_count",
    "キー.数": "total_count",
}


@dataclass(frozen=True)
class Line:
    """The filled cells of one line by heading, and those of them that read as numbers."""

    place: object
    texts: dict[str, str]
    numbers: dict[str, float]
    target: str | None = None  # its name, in a table with the Japanese headings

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
    texts = [name for name in TEXTS if name in table]
    cells = {name: table[name].astype(object).map(_quoted, na_action="ignore") for name in texts}
    if suffix != ".xlsx":
        write_table(table.assign(**cells), path)
        return
    cells |= {name: table[name].map(_exact_in_excel) for name in (*BOUNDS, "confidence", "support")}
    write_sheets({"rules": table.assign(**cells)}, path)


def read_lines(source: Address | pd.DataFrame, encoding: str | None) -> list[Line]:
    """The lines of a rule table, given as a DataFrame or the address of a file."""
    if isinstance(source, str | PathLike):
        lines = list(_file_lines(fspath(source), encoding))
    else:
        lines = list(_frame_lines(source))
    if not lines:
        raise ValueError("The rule table has no rules. Add some, or mine them with rules=None.")
    return _without_percents(lines) if lines[0].target else lines


def _without_percents(lines: list[Line]) -> list[Line]:
    """The Japanese tools give confidence and support in percent, without a percent sign."""
    bare = [
        {
            name: line.numbers[name]
            for name in SHARES
            if name in line.numbers and "%" not in line.texts[name]
        }
        for line in lines
    ]
    if not any(value > 1 for shares in bare for value in shares.values()):
        return lines
    return [
        replace(line, numbers=line.numbers | {name: value / 100 for name, value in shares.items()})
        for line, shares in zip(lines, bare, strict=True)
    ]


def _frame_lines(frame: pd.DataFrame) -> Iterator[Line]:
    headings, target = _headings([str(name) for name in frame.columns], "The rule table")
    columns = {
        heading: [None if pd.isna(cell) else spell(cell) for cell in frame.iloc[:, at].tolist()]
        for at, heading in headings.items()
    }
    places = [f"The rule table, row {row + 1}" for row in range(len(frame))]
    return _lines(columns, places, ".", target)


def _file_lines(address: str, encoding: str | None) -> Iterator[Line]:
    expected = (*HEADINGS, *JAPANESE_HEADINGS)
    options = ReadOptions(encoding=encoding, expected=expected, may_have_units=False)
    source, *others = find_sources([address], options)
    if others or source.format not in ("text", "workbook"):
        raise ValueError(f"A rule table is one CSV or Excel file, and {source.name} is not.")
    (cut,) = cut_files([source], options)
    headings, target = _headings(cut.columns, source.name)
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
        yield from _lines(columns, places, "," if has_commas else ".", target)


@dataclass(frozen=True)
class _Place:
    """Where a record is. Finding that reads the file again, so it waits until there is an error."""

    piece: Any
    record: int

    def __str__(self) -> str:
        return str(self.piece.locate(self.record))


def _heading(name: str) -> str:
    """Our heading for a name, if there is one."""
    name = folded(unicodedata.normalize("NFKC", name))
    is_conclusion = name.startswith(JAPANESE_CONCLUSION)
    return JAPANESE_HEADINGS.get(name, "conclusion" if is_conclusion else name)


def _headings(names: list[str], table: str) -> tuple[dict[int, str], str | None]:
    """Our headings by their positions, and the target's name if one of them gives it.

    Other headings, such as that of a column of remarks, are ignored.
    """
    found = {at: _heading(name) for at, name in enumerate(names) if _heading(name) in HEADINGS}
    absent = [heading for heading in HEADINGS if heading not in found.values()]
    for at, name in enumerate(names):
        if at not in found and (hint := suggestion(name, set(absent) - set(OPTIONAL_TESTS))):
            raise ValueError(f"{table} has the heading {name!r}.{hint}")
    # The readers call a second "to" "to_2".
    for heading, count in Counter(_heading(name.removesuffix("_2")) for name in names).items():
        if heading in HEADINGS and count > 1:
            raise ValueError(f"{table} has the heading {heading!r} twice. Remove one of them.")
    for heading in REQUIRED:
        if heading in absent:
            raise ValueError(
                f"{table} has no heading {heading!r}, only {listing(names)}. "
                f"A rule table has {listing(HEADINGS[:6])} and, optionally, the measures."
            )
    conclusion = next(tidy(names[at]) for at, heading in found.items() if heading == "conclusion")
    is_named = folded(conclusion) != "conclusion"
    return found, conclusion[len(JAPANESE_CONCLUSION) :] if is_named else None


def _lines(
    columns: dict[str, list[Any]], places: list[Any], decimal: str, target: str | None
) -> Iterator[Line]:
    numbers = {
        heading: read_numbers(pa.array(cells, pa.string()), decimal).to_pylist()
        for heading, cells in columns.items()
        if heading not in TEXTS
    }
    for row, place in enumerate(places):
        texts = {name: cells[row] for name, cells in columns.items() if cells[row] is not None}
        read = {name: cells[row] for name, cells in numbers.items() if pd.notna(cells[row])}
        if texts:
            yield Line(place, texts, read, target)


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
