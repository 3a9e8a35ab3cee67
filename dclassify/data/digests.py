"""Small digests of a table, by which a model recognises the rows that it was trained on.

Each row is hashed to 64 bits, and the hashes are added up, so neither the blocks nor the order of
the rows matter. Columns count by name and levels by spelling, so the schema's codes do not either.
"""

import operator
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dclassify.data.block import Block
from dclassify.data.cells import spell
from dclassify.data.levels import level_key
from dclassify.data.schema import Schema, TableDigest
from dclassify.data.types import Floats
from dclassify.engine import Job, summarise


def find_digest(schema: Schema, names: Sequence[str]) -> Job[TableDigest]:
    """The digest of the target and the named columns of a table that was opened with `schema`."""
    factors = (_hashes(schema.names) | np.uint64(1)) * pd.Index(schema.names).isin(names)
    levels = {
        position: _as_numbers(column.levels)
        for position, column in enumerate(schema.columns)
        if column.levels
    }
    labels = None if schema.target is None else _as_numbers(schema.classes.tolist())
    sums = yield from summarise(partial(_block_sums, factors, levels, labels), operator.add)
    return TableDigest(*(f"{total:016x}" for total in sums.tolist()))


def _block_sums(
    factors: np.ndarray, levels: dict[int, Floats], labels: Floats | None, block: Block
) -> np.ndarray:
    """The sum of the rows' hashes, and that of the hashes mixed with row numbers and weights."""
    hashes = np.empty(len(block), dtype=np.uint64)
    for rows, strip in block.strips():
        for position, numbers in levels.items():
            known = ~np.isnan(strip[position])
            strip[position, known] = numbers[strip[position, known].astype(np.intp)]
        hashes[rows] = np.einsum("c,cr->r", factors, _bits(strip))
    if labels is not None:
        targets = labels[block.target] if len(labels) else block.target
        for target in targets.reshape(len(block), -1).T:
            hashes = pd.util.hash_array(hashes) + _bits(target.copy())
    hashes = pd.util.hash_array(hashes)
    row_numbers = np.arange(block.start, block.start + len(block), dtype=np.uint64)
    placed = pd.util.hash_array(hashes + row_numbers) + _bits(block.weight.copy())
    return np.array([hashes.sum(), pd.util.hash_array(placed).sum()])


def _bits(values: Floats) -> np.ndarray:
    """Overwrites the values with integers that are equal where the values are."""
    values += 0.0  # -0.0 becomes 0.0
    np.copyto(values, np.nan, where=np.isnan(values))
    bits = values.view(np.uint64)
    bits ^= bits >> np.uint64(32)  # round numbers differ only in their high bits
    return bits


def _as_numbers(levels: Iterable[Any]) -> Floats:
    return _hashes([level_key(spell(level)) for level in levels]).astype(np.float64)


def _hashes(texts: Sequence[str]) -> np.ndarray:
    return pd.util.hash_array(np.array(texts, dtype=object), categorize=False)
