"""The files of a table, joined: every piece with the same columns under the same names."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dclassify.io.messages import listing
from dclassify.io.readers.names import respellings
from dclassify.io.readers.pieces import Cells, FileCut, Piece
from dclassify.io.readers.sources import Source
from dclassify.io.values.stored_types import simplified


@dataclass(frozen=True)
class Part:
    """A piece, with its folders' keys, and the table's names where its file has others."""

    piece: Piece
    source: Source
    renames: dict[str, str]

    def read(self, names: Collection[str]) -> Cells:
        own_names = {ours: own for own, ours in self.renames.items()}
        try:
            cells = self.piece.read({own_names.get(name, name) for name in names})
        finally:  # a change is also the likeliest cause of a failure
            self.source.require_unchanged()
        found = {self.renames.get(name, name): column for name, column in cells.columns.items()}
        keys = {self.renames.get(key, key): value for key, value in self.source.keys}
        cells.columns = {
            name: found[name]
            if name in found
            else simplified(pa.repeat(keys.get(name), len(cells.records)))
            for name in names
        }
        return cells

    def locate(self, record: int) -> str:
        return self.piece.locate(record)


@dataclass(frozen=True)
class Folders:
    """The keys of the files' folders, as a piece with a row for each file."""

    sources: Sequence[Source]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(key for source in self.sources for key, _ in source.keys))

    def read(self, names: Collection[str]) -> Cells:
        keys = [dict(source.keys) for source in self.sources]
        columns = {name: simplified(pa.array([each.get(name) for each in keys])) for name in names}
        return Cells(columns, np.arange(len(keys)))

    def locate(self, record: int) -> str:
        return self.sources[record].name


def join(cuts: Sequence[FileCut], expected: Sequence[str]) -> tuple[list[str], list[Part]]:
    """The table's columns, with the model's names where there is one, and its parts.

    Files with stored types may lack columns that were added later, and any JSON line may.
    """
    widest = max(cuts, key=lambda cut: len(cut.columns))
    modelled = respellings(widest.columns, expected)
    wanted = [modelled.get(name, name) for name in widest.columns]
    parts = []
    for cut in cuts:
        renames = respellings(cut.columns, wanted)
        cut.rename(renames)
        differing = set(cut.columns) - set(wanted) if cut.types else set(cut.columns) ^ set(wanted)
        if differing and cut.source.format != "json":
            raise ValueError(
                f"{cut.source.name} and {widest.source.name} differ in the columns "
                f"{listing(sorted(differing))}. All files of one table need the same columns."
            )
        parts += [Part(piece, cut.source, renames) for piece in cut.pieces]
    return list(dict.fromkeys(wanted + [name for cut in cuts for name in cut.columns])), parts
