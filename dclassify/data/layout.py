"""Cutting a table into blocks by row number, whatever parts it came in."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dclassify.data import cells
from dclassify.data.block import FEATURES, TARGET, Block, piece_key
from dclassify.data.labels import encode_target
from dclassify.data.parts import Part, encode_features
from dclassify.data.schema import Schema
from dclassify.data.survey import PartSurvey
from dclassify.engine import BlockStore, settings

MAX_BLOCK_ROWS = 2**17
MAX_BLOCK_CELLS = 2**22
MIN_BLOCK_ROWS = 2**13
MIN_BLOCKS = 4  # so that a few threads can share a middling table


def rows_per_block(n_rows: int, n_columns: int) -> int:
    """Blocks are equal, and their number is a power of two, so that threads get equal shares."""
    if chosen := settings.block_rows():
        return chosen
    largest = max(256, min(MAX_BLOCK_ROWS, MAX_BLOCK_CELLS // n_columns))
    n_blocks = 1
    while n_rows > n_blocks * largest or (
        n_blocks < MIN_BLOCKS and n_rows >= 2 * n_blocks * MIN_BLOCK_ROWS
    ):
        n_blocks *= 2
    return -(-n_rows // n_blocks)


class RowLayout:
    """The engine's `Layout` for the surveyed parts."""

    def __init__(self, schema: Schema, row_bytes: int, parts: Sequence[PartSurvey]) -> None:
        counts = [part.n_rows for part in parts]
        self._digests = [part.digest for part in parts]
        self.schema = schema
        self.part_starts = np.cumsum([0, *counts])
        self.n_rows = int(self.part_starts[-1])
        self.block_rows = rows_per_block(self.n_rows, schema.n_columns)
        self.n_blocks = -(-self.n_rows // self.block_rows)
        self.nbytes = self.n_rows * (row_bytes + 8)
        self._parts: list[list[int]] = [[] for _ in range(self.n_blocks)]
        for part in range(len(counts)):
            for block in self._blocks_of(part):
                self._parts[block].append(part)

    def parts_of(self, block: int) -> list[int]:
        return self._parts[block]

    def cut(self, index: int, part: Part, blocks: set[int]) -> dict[Any, Any]:
        if self._digests[index] is not None and part.digest() != self._digests[index]:
            raise ValueError(
                f"The table changed while it was being read: partition {index} now has other rows, "
                "or another order. If it is computed with randomness, persist it first."
            )
        part, first = part.usable(), self.part_starts[index]
        panels = encode_features(part.features, self.schema, part.row_names)
        arrays: dict[Any, np.ndarray] = {
            ("side", name): cells.as_keys(values) for name, values in part.sides.items()
        }
        if part.target is not None and self.schema.target is not None:
            arrays[TARGET] = encode_target(part.target, self.schema.target)
        entries: dict[Any, Any] = {}
        for block in blocks.intersection(self._blocks_of(index)):
            start = block * self.block_rows - first
            rows = slice(max(0, start), start + self.block_rows)
            entries[piece_key(block, index, FEATURES)] = [panel[rows] for panel in panels]
            for name, array in arrays.items():
                entries[piece_key(block, index, name)] = array[rows].copy()
        return entries

    def open(self, block: int, store: BlockStore) -> Block:
        start = block * self.block_rows
        n_rows = min(self.block_rows, self.n_rows - start)
        return Block(block, start, n_rows, self._parts[block], store)

    def _blocks_of(self, part: int) -> range:
        first, stop = self.part_starts[part : part + 2].tolist()
        if first == stop:
            return range(0)
        return range(first // self.block_rows, (stop - 1) // self.block_rows + 1)
