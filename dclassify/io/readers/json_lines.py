"""JSON Lines, parsed by Arrow. JSON has no dates, so `columns` looks for them among its texts."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.json

from dclassify.io.readers.lines import Body, Lines, cut_lines
from dclassify.io.readers.options import ReadOptions
from dclassify.io.readers.pieces import Cells, FileCut, in_parallel
from dclassify.io.readers.sources import Source


@dataclass(frozen=True)
class JsonPiece:
    lines: Lines
    schema: pa.Schema

    def read(self, names: Collection[str]) -> Cells:
        table = _parse(self.lines, self.schema)
        columns = {
            name: table[name].combine_chunks() for name in names if name in self.schema.names
        }
        return Cells(columns, np.arange(len(table)))

    def locate(self, record: int) -> str:
        return self.lines.place(self.lines.numbered()[record][0])


def cut_json(sources: Sequence[Source], options: ReadOptions) -> list[FileCut]:
    """A cut for each run of lines, since each may have other fields."""
    runs = [run for each in cut_lines(list(map(Body, sources))) for run in each]
    return list(filter(None, in_parallel(_cut_run, runs)))


def _cut_run(lines: Lines) -> FileCut | None:
    if not lines.read().strip():
        return None
    table = _parse(lines, None)
    # Arrow takes some spellings of dates, and only within this run. All runs must agree.
    types = {
        field.name: pa.string() if pa.types.is_timestamp(field.type) else field.type
        for field in table.schema
    }
    nested = {name for name, kind in types.items() if pa.types.is_nested(kind)}
    if len(table) == 1 and not lines.start and (nested == types.keys() or "data" in nested):
        raise _not_lines(lines, "it is one nested object")
    nullable = frozenset(name for name in types if table[name].null_count)
    pieces = [JsonPiece(lines, pa.schema(types))]
    return FileCut(
        lines.source, list(types), pieces, types=types, nullable=nullable, lengths=[len(table)]
    )


def _parse(lines: Lines, schema: pa.Schema | None) -> pa.Table:
    data = lines.read()
    lines.decode(data)  # Arrow does not check the encoding
    if b"NaN" in data:  # which is no JSON, though Python writes it
        data = re.sub(rb'("(?:[^"\\]|\\.)*+")|NaN', lambda found: found[1] or b"null", data)
    try:
        return pa.json.read_json(
            pa.BufferReader(data),
            pa.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pa.json.ParseOptions(explicit_schema=schema),
        )
    except pa.ArrowInvalid as error:
        raise _not_lines(lines, str(error).removeprefix("JSON parse error: ")) from error


def _not_lines(lines: Lines, problem: str) -> ValueError:
    numbers = [number for number, _ in lines.numbered()]
    problem, *row = re.split(r"\.? in row (\d+)", problem)
    line = numbers[min(int(row[0]), len(numbers) - 1)] if row else numbers[0]
    return ValueError(
        f"{lines.place(line)} cannot be read as JSON Lines: {problem}. Each line must hold one "
        "object, and each field one type, as pandas writes with orient='records', lines=True."
    )
