"""Columns cut into at most 255 bins, so that a cell is one byte.

The cuts ignore the labels and the members' weightings, so every tree of an ensemble, fold or sweep
shares one binned copy of each block. One pass finds them. It sends each column's distinct values
while they are few, and a bounded sample of rows for the quantiles of the other columns.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from dclassify.data.block import Block
from dclassify.data.randomness import row_uniforms
from dclassify.data.table import Rows
from dclassify.data.types import Bytes, Floats, Integers, Mask
from dclassify.engine import Job, once, parallel_map, summarise
from dclassify.kernels import kernel

MAX_BINS = 255
MISSING = 255
SAMPLE_ROWS = 2**17
SAMPLE_CELLS = 2**23
_SAMPLE_SEED = 0x5EED
_SLOTS = 1024  # of a column's hash set: a power of two, well over MAX_BINS


@dataclass(frozen=True)
class Bins:
    """Bin b of a column holds cuts[b - 1] < x <= cuts[b]; a missing cell has the code `MISSING`.

    A category's bin is its level code, except that the last bin pools the rarest levels.
    """

    max_bins: int
    cuts: Floats  # columns x 256, padded with infinity
    n_bins: Integers
    has_missing: Mask  # anywhere in the table

    def of(self, block: Block) -> Bytes:
        """The block's bins, rows by columns, made once."""
        return block.cached(("bins", self.max_bins), lambda: self.apply(block.values))

    def peek(self, block: Block) -> Bytes | None:
        """The block's bins, if they have been made."""
        return block.recall(("bins", self.max_bins))

    def apply(self, values: Floats) -> Bytes:
        return _assign(values, self.cuts, self.n_bins)


def find_bins(rows: Rows, max_bins: int = MAX_BINS) -> Job[Bins]:
    return once(("bins", max_bins), partial(_find_bins, rows, max_bins))


def between(below: Floats, above: Floats) -> Floats:
    """Cuts with below <= cut < above, midway unless the two are neighbouring doubles."""
    middle = below / 2 + above / 2
    return np.where((middle >= below) & (middle < above), middle, below)


@dataclass
class _Sketch:
    distinct: list[Floats | None]  # per column; None once there are more than MAX_BINS
    has_missing: Mask
    samples: list[tuple[Floats, Floats]]  # values and weights


def _find_bins(rows: Rows, max_bins: int) -> Job[Bins]:
    n_columns = rows.schema.n_columns
    share = min(SAMPLE_ROWS, max(2048, SAMPLE_CELLS // n_columns)) / rows.n_rows
    sketch = yield from summarise(partial(_sketch, share), _merge)
    weights = np.concatenate([weight for _, weight in sketch.samples])

    def column_cuts(position: int) -> Floats:
        if n_levels := len(rows.schema.columns[position].levels):
            return np.arange(min(n_levels, max_bins) - 1) + 0.5
        distinct = sketch.distinct[position]
        if distinct is not None and len(distinct) <= max_bins:
            return between(distinct[:-1], distinct[1:])
        values = np.concatenate([sample[:, position] for sample, _ in sketch.samples])
        return _quantile_cuts(values, weights, max_bins)

    found = parallel_map(column_cuts, range(n_columns))
    cuts = np.full((n_columns, MAX_BINS + 1), np.inf)
    for padded, column in zip(cuts, found, strict=True):
        padded[: len(column)] = column
    n_bins = np.array([len(column) + 1 for column in found], dtype=np.int64)
    return Bins(max_bins, cuts, n_bins, sketch.has_missing)


def _sketch(share: float, block: Block) -> _Sketch:
    sets, sizes, has_missing = _distinct_values(block.values)
    distinct = [
        np.sort(slots[~np.isnan(slots)]) if size <= MAX_BINS else None
        for slots, size in zip(sets, sizes, strict=True)
    ]
    drawn = row_uniforms(_SAMPLE_SEED, block.start, len(block)) < share
    sample = block.values if share >= 1 else block.values[drawn]
    return _Sketch(distinct, has_missing, [(sample, block.weight[drawn])])


def _merge(left: _Sketch, right: _Sketch) -> _Sketch:
    distinct: list[Floats | None] = []
    for ours, theirs in zip(left.distinct, right.distinct, strict=True):
        union = None if ours is None or theirs is None else np.union1d(ours, theirs)
        distinct.append(union if union is not None and len(union) <= MAX_BINS else None)
    return _Sketch(distinct, left.has_missing | right.has_missing, left.samples + right.samples)


def _quantile_cuts(values: Floats, weights: Floats, max_bins: int) -> Floats:
    known = ~np.isnan(values)
    if weights.min() == weights.max():
        distinct, counts = np.unique(values[known], return_counts=True)
        mass = counts.astype(np.float64)
    else:
        distinct, places = np.unique(values[known], return_inverse=True)
        mass = np.bincount(places, weights[known])
    if len(distinct) <= max_bins:
        return between(distinct[:-1], distinct[1:])
    # A very common value fills one bin and no more, which leaves the others to the rest.
    for _ in range(8):
        mass = np.minimum(mass, mass.sum() / max_bins)
    reached = np.cumsum(mass)
    ends = np.searchsorted(reached, reached[-1] * np.arange(1, max_bins) / max_bins)
    ends = np.unique(ends[ends < len(distinct) - 1])
    return between(distinct[ends], distinct[ends + 1])


@kernel
def _distinct_values(values: Floats) -> tuple[Floats, Integers, Mask]:
    """Per column: a hash set, its size (counted up to MAX_BINS + 1), and whether any is missing."""
    n_rows, n_columns = values.shape
    sets = np.full((n_columns, _SLOTS), np.nan)
    sizes = np.zeros(n_columns, dtype=np.int64)
    has_missing = np.zeros(n_columns, dtype=np.bool_)
    for row in range(n_rows):
        for column in range(n_columns):
            value = values[row, column] + 0.0  # turns -0.0 into 0.0
            if np.isnan(value):
                has_missing[column] = True
            elif sizes[column] <= MAX_BINS:
                bits = np.float64(value).view(np.uint64)
                bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
                slot = np.int64(bits >> np.uint64(54))
                while sets[column, slot] != value:
                    if np.isnan(sets[column, slot]):
                        sets[column, slot] = value
                        sizes[column] += 1
                        break
                    slot = (slot + 1) % _SLOTS
    return sets, sizes, has_missing


@kernel
def _assign(values: Floats, cuts: Floats, n_bins: Integers) -> Bytes:
    n_rows, n_columns = values.shape
    bins = np.empty((n_rows, n_columns), dtype=np.uint8)
    tile = 256
    cells = np.empty(tile)
    found = np.empty(tile, dtype=np.uint64)
    for first in range(0, n_rows, tile):
        size = min(tile, n_rows - first)
        for column in range(n_columns):
            edges = cuts[column]
            for row in range(size):
                cells[row] = values[first + row, column]
                found[row] = 0
            step = 128
            while step >= n_bins[column]:
                step //= 2
            # A binary search, one step at a time for the whole tile: no row waits for a branch.
            while step > 0:
                stride, last = np.uint64(step), np.uint64(step - 1)
                for row in range(size):
                    found[row] += stride * np.uint64(edges[found[row] + last] < cells[row])
                step //= 2
            for row in range(size):
                bins[first + row, column] = MISSING if np.isnan(cells[row]) else found[row]
    return bins
