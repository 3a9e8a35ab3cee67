"""Cutting text files into runs of whole records, on the workers.

A task scans one block of lines. It cannot know whether the block begins inside a quoted field, so
it finds the end of the last whole record for both cases. The client then goes through the blocks
in order, and picks the case that the block before leads to. Only those few numbers travel.
"""

import codecs
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from dclassify.io.readers.pieces import PARTITION_BYTES, in_parallel
from dclassify.io.readers.sources import Source, read_fully

PIECE_BYTES = PARTITION_BYTES // 4  # two bytes of text can become an eight-byte number
RECORD_BYTES = 16 << 20
HEAD_BYTES = 1 << 20


@dataclass(frozen=True)
class Lines:
    """`size` bytes of whole records from `start`."""

    source: Source
    start: int
    size: int
    first_line: int

    def read(self) -> bytes:
        data = self.source.read_range(self.start, self.size)
        return data if self.start else data.removeprefix(codecs.BOM_UTF8)

    def decode(self, data: bytes) -> str:
        with self.source.explaining_damage():
            return data.decode()

    def numbered(self, comment: bytes | None = None) -> list[tuple[int, bytes]]:
        """The lines that are neither blank nor comments, with their numbers."""
        lines = enumerate(map(bytes.strip, self.read().splitlines()), self.first_line)
        return [(number, line) for number, line in lines if line and line[:1] != comment]

    def place(self, line: int) -> str:
        return f"{self.source.name}, line {line}"


class Body(NamedTuple):
    """Where a file's rows begin. With a `quote`, a record may span lines."""

    source: Source
    start: int = 0
    first_line: int = 1
    sep: str = ","
    quote: str = ""


class _End(NamedTuple):
    """The bytes and lines of a block up to the end of its last whole record."""

    size: int
    n_lines: int
    is_sound: bool = True  # whether what follows is nothing, or a record with a quote still open


class _Block(NamedTuple):
    whole: _End
    from_outside: _End
    from_inside: _End


def read_head(source: Source) -> bytes:
    """Enough of a file to judge its layout, however long its lines are."""
    with source.open() as stream, source.explaining_damage():
        head = read_fully(stream, HEAD_BYTES)
        while _count_lines(head) < 8 and len(head) < RECORD_BYTES:
            if not (more := stream.read(len(head))):
                break
            head += more
    return head


def cut_lines(bodies: Sequence[Body]) -> list[list[Lines]]:
    """The runs of each file. One that cannot seek, such as a compressed one, is a single task."""
    spans: list[tuple[int, Body, int, int | None]] = []
    for number, body in enumerate(bodies):
        size = body.source.size if body.source.can_seek else None
        starts = range(body.start, size or 0, PIECE_BYTES) or [body.start]
        stops = [*starts[1:], None]
        spans += [(number, body, *span) for span in zip(starts, stops, strict=True)]
    blocks: list[list[_Block]] = [[] for _ in bodies]
    scanned = in_parallel(partial(_scan, block_bytes=PIECE_BYTES), [span[1:] for span in spans])
    for span, found in zip(spans, scanned, strict=True):
        blocks[span[0]] += found
    return [list(_runs(body, found)) for body, found in zip(bodies, blocks, strict=True)]


def with_doubled_quotes(data: bytes, sep: str, quote: str) -> bytes:
    """Spark and MySQL write a quote inside a field as \\". Doubling it keeps every position."""
    if quote != '"' or b'\\"' not in data:
        return data
    inside = rf"[^{re.escape(sep)}\r\n]"
    usual, escaped = r'"(?:[^"\r\n]|"")*+"', r'"(?:[^"\\\r\n]|\\.)*+"'
    field = rf"(?<!{inside})(?!{usual}(?!{inside})){escaped}(?!{inside})".encode()
    return re.sub(field, lambda found: found[0][:-1].replace(b'\\"', b'""') + b'"', data)


def _scan(span: tuple[Body, int, int | None], block_bytes: int) -> list[_Block]:
    """The blocks from the line end after `start` to the line end after `stop`."""
    body, start, stop = span
    source, blocks = body.source, []
    with source.open() as stream, source.explaining_damage():
        skipped = start if start == body.start else 0  # the header, where there may be no seeking
        if skipped:
            read_fully(stream, skipped)
        elif start:
            stream.seek(start)
        # In Latin-1 a character is a byte, and this reader knows all three kinds of line end.
        text = io.TextIOWrapper(stream, "latin-1", newline="")
        position = start + (0 if start == body.start else len(text.readline(RECORD_BYTES)))
        while stop is None or position <= stop:
            first = text.read(block_bytes if stop is None else stop - position)
            rest = text.readline(RECORD_BYTES)
            if len(rest) == RECORD_BYTES:
                raise ValueError(f"{source.name} has a line of over {RECORD_BYTES >> 20} MB.")
            if not (data := (first + rest).encode("latin-1")):
                break
            blocks.append(_measure(data, body.sep, body.quote))
            position += len(data)
    return blocks


def _measure(data: bytes, sep: str, quote: str) -> _Block:
    whole = _End(len(data), _count_lines(data))
    if not quote or quote.encode() not in data:
        return _Block(whole, whole, _End(0, 0))
    data = with_doubled_quotes(data, sep, quote)
    seps, pad = (r" \t", r"[ \t]") if sep == " " else (re.escape(sep), " ")
    stop, inner = rf"{seps}\r\n", rf"(?:[^{quote}]++|{quote * 2})*+"
    # Text after the closing quote is let through, unless the quote has swallowed a line end.
    on_one_line = rf"(?:[^{quote}\r\n]++|{quote * 2})*+"
    quoted = rf"{quote}{inner}{quote}(?= *[{stop}])|{quote}{on_one_line}{quote}(?!{quote})"
    field = rf"{pad}*+(?:{quoted}|(?!{quote}))[^{stop}]*+"
    records = rf"(?:(?:[^{quote}\r\n]*+|{field}(?:[{seps}]{field})*+)(?:\r\n?|\n))*+"
    still_open = rf"(?:{field}[{seps}])*{pad}*+{quote}{inner}"
    ends = []
    for opening in (b"", f"{quote}\n".encode()):
        text = opening + data + (b"" if data.endswith((b"\r", b"\n")) else b"\n")
        end = match.end() if (match := re.match(records.encode(), text)) else 0
        is_sound = end == len(text) or re.fullmatch(still_open.encode(), text[end:]) is not None
        size = min(max(end - len(opening), 0), len(data))
        ends.append(_End(size, _count_lines(data[:size]), is_sound))
    return _Block(whole, *ends)


def _runs(body: Body, blocks: Sequence[_Block]) -> Iterator[Lines]:
    start, line = position, block_line = body.start, body.first_line
    for block in blocks:
        end = block.from_outside if start == position else block.from_inside
        if end.size:
            yield Lines(body.source, start, position + end.size - start, line)
            start, line = position + end.size, block_line + end.n_lines
        position, block_line = position + block.whole.size, block_line + block.whole.n_lines
        if not end.is_sound or position - start > RECORD_BYTES:
            break
    if start < position:
        raise ValueError(
            f"{body.source.name}, line {line} opens a quote that is not closed where its field "
            f"ends, or is longer than {RECORD_BYTES >> 20} MB. Close it, and write {body.quote} "
            f"inside it as {body.quote * 2}. If quotes are just text here, give --quote none."
        )


def _count_lines(data: bytes) -> int:
    lone_returns = data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0
    return data.count(b"\n") + lone_returns
