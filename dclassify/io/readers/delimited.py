"""CSV and its relatives. Arrow splits the fields, and Python's reader those of untidy pieces."""

import codecs
import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from dclassify.io.readers.layout import SAMPLE_ROWS, Layout, find_layout, row_naming
from dclassify.io.readers.lines import (
    RECORD_BYTES,
    Body,
    Lines,
    cut_lines,
    read_head,
    with_doubled_quotes,
)
from dclassify.io.readers.options import ReadOptions
from dclassify.io.readers.pieces import Cells, FileCut, transposed
from dclassify.io.readers.separators import find_separator
from dclassify.io.readers.sources import Source
from dclassify.io.readers.strays import PHRASE, TYPED, data_rows
from dclassify.io.values.text import tidy, without_formula_guard

QUOTES = {None: '"', "double": '"', "single": "'", "none": ""}

csv.field_size_limit(max(csv.field_size_limit(), 4 * RECORD_BYTES))


@dataclass(frozen=True)
class TextPiece:
    lines: Lines
    sep: str
    quote: str | None  # a key of QUOTES
    layout: Layout
    is_scored: bool  # then a row of empty fields is a row, and gets its line in the result
    is_first: bool
    is_last: bool

    def read(self, names: Collection[str] = ()) -> Cells:
        data, width = self._bytes(), len(self.layout.names)
        remarks: list[str] = []
        if (columns := self._split_regular(data)) is not None:
            is_row = np.full(len(columns[0]), self.is_scored)
        else:
            records = list(self._records(data))
            columns = transposed([self._fit(row, line, remarks) for line, row in records], width)
            is_row = np.array(
                [self.is_scored and (len(row) > 1 or width == 1) for _, row in records]
            )
        if self.quote is None and b'"' in data and len(data.splitlines()) > len(is_row):
            self._refuse_swallowed_rows(data)
        if b"'" in data or b'="' in data:
            columns = list(map(without_formula_guard, columns))
        cells = data_rows(self.layout.names, columns, is_row, self)
        cells.remarks[:0] = remarks[:1]
        return cells

    def locate(self, record: int) -> str:
        line, _ = next(islice(self._records(self._bytes()), record, None))
        return self.lines.place(line)

    def _bytes(self) -> bytes:
        return with_doubled_quotes(self.lines.read(), self.sep, QUOTES[self.quote])

    def _records(self, data: bytes) -> Iterator[tuple[int, list[str]]]:
        text = self.lines.decode(data)
        return _numbered_records(text, self.sep, QUOTES[self.quote], self.lines.first_line)

    def _split_regular(self, data: bytes) -> list[pa.Array] | None:
        """The columns, or None if rows differ in length or have spaces before their quotes."""
        quote, names = QUOTES[self.quote], self.layout.names
        spaced_quote = rf"(?<![^{re.escape(self.sep)}\r\n]) +{quote}".encode()
        if self.sep == " " or (
            quote and f" {quote}".encode() in data and re.search(spaced_quote, data)
        ):
            return None
        # Arrow cannot tell a blank line from a row of empty fields.
        if self.is_scored and any(gap in b"\n" + data for gap in (b"\n\n", b"\n\r", b"\r\r")):
            return None
        try:
            table = pa.csv.read_csv(
                pa.py_buffer(data),
                pa.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
                pa.csv.ParseOptions(
                    delimiter=self.sep,
                    quote_char=quote or False,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                ),
                pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
        except pa.ArrowInvalid:
            return None
        return [column.combine_chunks() for column in table.columns]

    def _fit(self, row: list[str], line: int, remarks: list[str]) -> list[str]:
        """The row at the table's width. Blank lines and notes become empty rows."""
        width = len(self.layout.names)
        if len(row) >= self.layout.min_fields and not any(map(tidy, row[width:])):
            return row[:width] + [""] * (width - len(row))
        where = self.lines.place(line)
        if len(row) == 1 and (note := tidy(row[0])) and self._is_note(note):
            remarks.append(f"{where} was left out, as it is a note and not a row: {note[:60]!r}.")
        elif any(map(tidy, row)):
            raise ValueError(
                f"{where} has {len(row)} fields separated by {self.sep!r}, but the table has "
                f"{width} columns. Mend that line, or give --sep or --header-row."
            )
        return [""] * width

    def _is_note(self, text: str) -> bool:
        """Whether a line of one field is surely not a row that was cut short."""
        may_be_value = TYPED.fullmatch(text) or (self.is_scored and not PHRASE.search(text))
        return text[0] in "#`" or (len(self.layout.names) > 2 and not may_be_value)

    def _refuse_swallowed_rows(self, data: bytes) -> None:
        """Two stray quotes, such as ditto marks, make the rows between them one field."""
        suspect = None
        for line, row in self._records(data):
            lines = self.sep.join(row).splitlines()
            if len(lines) > 1:
                shapes = {
                    tuple(bool(TYPED.fullmatch(tidy(cell))) for cell in each.split(self.sep))
                    for each in lines
                }
                are_rows = {len(shape) for shape in shapes} == {len(row)} and len(row) > 1
                shares_values = are_rows and any(map(all, zip(*shapes, strict=True)))
                if not (shares_values or (are_rows and len(lines) + len(row) > 4)):
                    return  # the file does hold text of several lines
                suspect = suspect or line
        if suspect:
            raise ValueError(
                f"{self.lines.place(suspect)} opens a quote that takes in what look like further "
                "rows. If they are rows, give --quote none; if they are one text, --quote double."
            )


def cut_text(sources: Sequence[Source], options: ReadOptions) -> list[FileCut]:
    """Find the separator and the header of each text file, and cut the rest into pieces."""
    found: list[tuple[Body, Layout]] = []
    for source in sources:
        if begun := _find_body(source, options, found[0][1] if found else None):
            found.append(begun)
    cuts = []
    for (body, layout), runs in zip(found, cut_lines([body for body, _ in found]), strict=True):
        shape = (body.sep, options.quote, layout, options.schema is not None)
        pieces = [TextPiece(run, *shape, run is runs[0], run is runs[-1]) for run in runs]
        cuts.append(layout.cut(body.source, pieces, {"separator": repr(body.sep)}, body.sep))
    return cuts


def _find_body(
    source: Source, options: ReadOptions, first: Layout | None
) -> tuple[Body, Layout] | None:
    head = read_head(source)
    content, quote = head.removeprefix(codecs.BOM_UTF8), QUOTES[options.quote]
    with source.explaining_damage():
        text = codecs.getincrementaldecoder("utf-8")().decode(content)
        if "\0" in text[:8]:  # UTF-16 without its mark
            raise UnicodeError

    def sample(sep: str) -> list[tuple[int, list[str]]]:
        doubled = with_doubled_quotes(text.encode(), sep, quote).decode()
        n_rows = SAMPLE_ROWS + (options.header_row or 0)
        return list(islice(_numbered_records(doubled, sep, quote, 1), n_rows))

    sep = options.sep or options.trained.sep
    if not sep or not (options.sep or _is_as_trained([row for _, row in sample(sep)], options)):
        sep = find_separator(text, quote)
    records = sample(sep)
    if not (layout := find_layout([row for _, row in records], source.name, options, first)):
        return None
    lines = content.splitlines(keepends=True)
    line = records[layout.first_row][0] if layout.first_row < len(records) else len(lines) + 1
    start = len(head) - len(content) + sum(map(len, lines[: line - 1]))
    return Body(source, start, line, sep, quote), layout


def _is_as_trained(rows: Sequence[Sequence[str]], options: ReadOptions) -> bool:
    """Whether the training file's separator gives the model's columns in this file too."""
    if options.trained.headerless:
        return any(len(row) >= max(len(options.expected), 2) for row in rows[:1])
    return row_naming(options.expected, rows) is not None


def _numbered_records(
    text: str, sep: str, quote: str, first_line: int
) -> Iterator[tuple[int, list[str]]]:
    if sep == " ":  # any run of spaces and tabs, and none at the end of a line
        quoted = rf"(?<!\S){quote}[^{quote}]*{quote}" if quote else "(?!)"
        gaps = rf"({quoted})|[ \t]+(?=[\r\n]|\Z)|(\t)"
        text = re.sub(gaps, lambda found: found[1] or " " * bool(found[2]), text)
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=sep,
        quotechar=quote or None,
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
        skipinitialspace=True,
    )
    line = first_line
    for row in reader:
        yield line, row
        line = first_line + reader.line_num
