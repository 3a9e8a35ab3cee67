"""Weka's ARFF: declarations of the attributes, and then a row a line, dense or sparse.

SciPy's reader is of no use here: it refuses text attributes, sparse rows and accented letters.
"""

import codecs
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from dclassify.io.readers.lines import RECORD_BYTES, Body, Lines, cut_lines
from dclassify.io.readers.names import distinct_names
from dclassify.io.readers.options import ReadOptions
from dclassify.io.readers.pieces import Cells, FileCut, transposed
from dclassify.io.readers.sources import Source, read_fully

KINDS = {"numeric": "number", "real": "number", "integer": "number", "date": "time"}

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_VALUE = re.compile(rf"{_QUOTED}|%.*|[^\s,{{}}%]+")
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{.*|\w+)")


@dataclass(frozen=True)
class ArffPiece:
    lines: Lines
    names: list[str]
    omitted: list[str]  # what a sparse row means by leaving a value out

    def read(self, names: Collection[str]) -> Cells:
        rows = [self._row(*line) for line in self.lines.numbered(b"%")]
        columns = transposed(rows, len(self.names))
        return Cells(dict(zip(self.names, columns, strict=True)), np.arange(len(rows)))

    def locate(self, record: int) -> str:
        return self.lines.place(self.lines.numbered(b"%")[record][0])

    def _row(self, number: int, line: bytes) -> list[str]:
        values = _values(self.lines.decode(line))
        if not line.startswith(b"{"):
            if len(values) == len(self.names):
                return values
        elif len(values) % 2 == 0 and all(map(str.isdecimal, values[::2])):
            given = dict(zip(map(int, values[::2]), values[1::2], strict=True))
            if max(given, default=0) < len(self.names):
                return [given.get(at, omitted) for at, omitted in enumerate(self.omitted)]
        raise ValueError(
            f"{self.lines.place(number)} does not fit the {len(self.names)} attributes of this "
            "ARFF file. A value with spaces needs quotes, and a row's weight cannot be read."
        )


def cut_arff(sources: Sequence[Source], options: ReadOptions) -> list[FileCut]:
    bodies, declarations = zip(*map(_read_declarations, sources), strict=True)
    cuts = []
    for body, attributes, runs in zip(bodies, declarations, cut_lines(bodies), strict=True):
        names = distinct_names([_values(name)[0] for name, _ in attributes])
        types = [kind for _, kind in attributes]
        omitted = [(_values(kind) or ["?"])[0] if kind[0] == "{" else "0" for kind in types]
        kinds = [KINDS.get(kind.lower(), "category") for kind in types]
        pieces = [ArffPiece(run, names, omitted) for run in runs]
        cuts.append(
            FileCut(body.source, names, pieces, sep=",", kinds=dict(zip(names, kinds, strict=True)))
        )
    return cuts


def _read_declarations(source: Source) -> tuple[Body, list[tuple[str, str]]]:
    """Where the rows begin, and each attribute's name and type as they are written."""
    attributes: list[tuple[str, str]] = []
    start = 0
    with source.open() as stream, source.explaining_damage():
        for number, line in enumerate(read_fully(stream, RECORD_BYTES).splitlines(True), 1):
            start += len(line)
            line = line.removeprefix(codecs.BOM_UTF8).strip()
            if line.lower().startswith(b"@data") and attributes:
                return Body(source, start, number + 1), attributes
            if line.lower().startswith(b"@attribute"):
                found = _ATTRIBUTE.match(line.decode())
                if not found or found[2].lower() == "relational":
                    raise ValueError(
                        f"{source.name}, line {number} declares no ARFF attribute that is numeric, "
                        "nominal, a string or a date."
                    )
                attributes.append((found[1], found[2]))
    raise ValueError(f"{source.name} is no ARFF file: it lacks @attribute lines and then @data.")


def _values(text: str) -> list[str]:
    values = [value for value in _VALUE.findall(text) if value[0] != "%"]
    return [_unescaped(value[1:-1]) if value[0] in "'\"" else value for value in values]


def _unescaped(text: str) -> str:
    controls = {"n": "\n", "r": "\r", "t": "\t"}
    return re.sub(r"\\(.)", lambda escape: controls.get(escape[1], escape[1]), text)
