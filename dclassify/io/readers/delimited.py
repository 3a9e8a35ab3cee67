"""CSV and its relatives. CleverCSV finds the separator, and Arrow splits the fields.

One pass on the client, a block at a time, finds record ends outside quotes. The byte ranges
between them are the pieces, so a quoted line break never splits a row.
"""

import codecs
import csv
import io
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import IO

import pyarrow as pa
import pyarrow.csv

from dclassify.io.readers.layout import SAMPLE_ROWS, find_layout
from dclassify.io.readers.options import ReadOptions
from dclassify.io.readers.pieces import (
    PARTITION_BYTES,
    Cells,
    FileCut,
    text_cells,
    transposed,
    without_strays,
)
from dclassify.io.readers.sources import Source, read_fully
from dclassify.io.values.text import tidy

PIECE_BYTES = PARTITION_BYTES // 4  # two bytes of text can become an eight-byte number
RECORD_BYTES = 16 << 20
HEAD_BYTES = 1 << 20
DIALECT_CHARACTERS = 1 << 14
SEPARATORS = ",;\t|"

csv.field_size_limit(max(csv.field_size_limit(), 4 * RECORD_BYTES))


@dataclass(frozen=True)
class TextPiece:
    """`size` bytes of whole records from `start`. A row needs at least `min_fields` fields."""

    source: Source
    start: int
    size: int
    first_line: int
    sep: str
    names: tuple[str, ...]
    min_fields: int

    def read(self) -> Cells:
        data = self._bytes()
        columns = self._split_regular(data)
        if columns is not None:
            return without_strays(text_cells(self.names, columns), self)
        remarks: list[str] = []
        rows = [self._fit(row, line, remarks) for line, row in self._records(data)]
        cells = text_cells(self.names, transposed(rows, len(self.names)))
        cells.remarks = remarks[:1]
        return without_strays(cells, self)

    def locate(self, record: int) -> str:
        line, _ = next(islice(self._records(self._bytes()), record, None))
        return f"{self.source.name}, line {line}"

    def _bytes(self) -> bytes:
        return self.source.read_range(self.start, self.size)

    def _records(self, data: bytes) -> Iterator[tuple[int, list[str]]]:
        return _numbered_records(_decode(data, self.source), self.sep, self.first_line)

    def _split_regular(self, data: bytes) -> list[pa.Array] | None:
        """The columns, or None if rows differ in length or have spaces before their quotes."""
        spaced_quote = rb'(?<![^%b\r\n]) +"' % re.escape(self.sep.encode())
        if self.sep == " " or (b' "' in data and re.search(spaced_quote, data)):
            return None
        try:
            table = pa.csv.read_csv(
                pa.py_buffer(data),
                pa.csv.ReadOptions(
                    use_threads=False, block_size=len(data) + 1, column_names=self.names
                ),
                pa.csv.ParseOptions(
                    delimiter=self.sep, newlines_in_values=True, ignore_empty_lines=False
                ),
                pa.csv.ConvertOptions(column_types=dict.fromkeys(self.names, pa.string())),
            )
        except pa.ArrowInvalid:
            return None
        return [column.combine_chunks() for column in table.columns]

    def _fit(self, row: list[str], line: int, remarks: list[str]) -> list[str]:
        """The row at the table's width. Blank lines and notes become empty rows."""
        width = len(self.names)
        if len(row) >= self.min_fields and not any(map(tidy, row[width:])):
            return row[:width] + [""] * (width - len(row))
        where = f"{self.source.name}, line {line}"
        if len(row) == 1 and (note := tidy(row[0])) and (width > 2 or note[0] in "#`"):
            remarks.append(f"{where} was left out, as it is a note and not a row: {note[:60]!r}.")
        elif any(map(tidy, row)):
            raise ValueError(
                f"{where} has {len(row)} fields separated by {self.sep!r}, but the table has "
                f"{width} columns. Mend that line, or give --sep or --header-row."
            )
        return [""] * width


def cut_text(source: Source, options: ReadOptions, expected: Collection[str]) -> FileCut:
    """Find the separator and the header of a text file, and cut the rest into pieces."""
    with source.open() as stream, source.explaining_damage():
        head = _read_head(stream)
        body = head.removeprefix(codecs.BOM_UTF8)
        text = codecs.getincrementaldecoder("utf-8")().decode(body)
        sep = options.sep or _find_separator(text)
        n_rows = SAMPLE_ROWS + (options.header_row or 0)
        records = list(islice(_numbered_records(text, sep, 1), n_rows))
        layout = find_layout([row for _, row in records], source.name, options, expected)
        if any("\0" in name for name in layout.names):
            raise UnicodeError
        lines = body.splitlines(keepends=True)
        line = records[layout.first_row][0] if layout.first_row < len(records) else len(lines) + 1
        start = len(head) - len(body) + sum(map(len, lines[: line - 1]))
        named = [at for at, name in enumerate(layout.names, 1) if name not in layout.unnamed]
        shape = (sep, tuple(layout.names), max(named, default=len(layout.names)))
        pieces = []
        for size, first_line in _whole_records(head[start:], stream, sep, line, source.name):
            pieces.append(TextPiece(source, start, size, first_line, *shape))
            start += size
    facts = {"separator": repr(sep), "header": layout.fact}
    return FileCut(source.name, layout.names, pieces, facts, sep, layout.unnamed, layout.row_labels)


def _read_head(stream: IO[bytes]) -> bytes:
    """Enough of the file to judge its layout, however long its lines are."""
    head = read_fully(stream, HEAD_BYTES)
    while _count_lines(head) < 8 and len(head) < RECORD_BYTES and (more := stream.read(len(head))):
        head += more
    return head


def _find_separator(text: str) -> str:
    if declared := re.match(r'"?sep=([ -~\t])"?[\r\n]', text):
        return declared[1]
    sample = text[:DIALECT_CHARACTERS].replace("\0", "")
    candidates = [sep for sep in SEPARATORS if sep in sample]
    if len(candidates) < 2:
        return candidates[0] if candidates else ","
    from clevercsv.consistency import ConsistencyDetector
    from clevercsv.dialect import SimpleDialect

    dialects = [SimpleDialect(sep, '"', "") for sep in candidates]
    scores = ConsistencyDetector().compute_consistency_scores(sample, dialects)
    return str(max(dialects, key=lambda dialect: scores[dialect].Q or 0).delimiter)


def _decode(data: bytes, source: Source) -> str:
    with source.explaining_damage():
        return data.decode()


def _numbered_records(text: str, sep: str, first_line: int) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=sep, skipinitialspace=True)
    line = first_line
    for row in reader:
        yield line, row
        line = first_line + reader.line_num


def _whole_records(
    head: bytes, stream: IO[bytes], sep: str, line: int, file: str
) -> Iterator[tuple[int, int]]:
    """The size and first line of each run of whole records, from `head` to the stream's end."""
    pending = head
    while True:
        more = read_fully(stream, PIECE_BYTES)
        pending += more
        at_end = len(more) < PIECE_BYTES
        # The last line may lack its end. Asking for one byte more also shows that the file is over.
        pending += b"\n" if at_end and pending else b""
        size = _end_of_records(pending, sep)
        if size:
            yield size, line
        line += _count_lines(pending[:size])
        pending = pending[size:]
        if len(pending) > (0 if at_end else RECORD_BYTES):
            raise ValueError(
                f"{file}, line {line} opens a quote that is not closed where its field ends, or is "
                f'longer than {RECORD_BYTES >> 20} MB. Close it, and write " inside it as "".'
            )
        if at_end:
            return


def _end_of_records(data: bytes, sep: str) -> int:
    if b'"' not in data:
        return max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
    stop = re.escape(sep) + r"\r\n"
    # Text after the closing quote is let through, unless the quote has swallowed a line end.
    quoted = rf'"(?:[^"]++|"")*+"(?= *[{stop}])|"(?:[^"\r\n]++|"")*+"(?!")'
    field = rf' *+(?:{quoted}|(?!"))[^{stop}]*+'
    end = r"(?:\r?\n|\r(?=[^\n]))"
    records = rf'(?:[^"\r\n]*+{end}|{field}(?:{re.escape(sep)}{field})*+{end})*+'
    match = re.match(records.encode(), data)
    return match.end() if match else 0


def _count_lines(data: bytes) -> int:
    lone_returns = data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0
    return data.count(b"\n") + lone_returns
