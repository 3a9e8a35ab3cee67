"""Columns cut into at most 255 bins, so that a cell is one byte.

The cuts ignore the labels and the members' weightings, so every tree of an ensemble, fold or sweep
shares one binned copy of each block. One pass finds them. It sends each column's distinct values
while they are few, and a bounded sample of rows for the quantiles of the other columns.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from dclassify.data import binning
from dclassify.data.binning import MAX_BINS, MISSING
from dclassify.data.block import Block
from dclassify.data.randomness import row_uniforms
from dclassify.data.table import Rows
from dclassify.data.types import Bytes, Floats, Integers, Mask
from dclassify.engine import Job, once, parallel_map, summarise
from dclassify.records import stored_as

__all__ = ["MAX_BINS", "MISSING", "Bins", "between", "find_bins", "latest_bins"]

SAMPLE_ROWS = 2**16
SAMPLE_CELLS = 2**23
_SAMPLE_SEED = 0x5EED
_DIGITS = 12  # of a cut, so that it prints as 0.15 and not as 0.15000000000000002


@stored_as("data.Bins")
@dataclass(frozen=True)
class Bins:
    """Bin b of a column holds cuts[b - 1] < x <= cuts[b]; a missing cell has the code `MISSING`.

    A category's bin is its level code, except that the last bin pools the rarest levels.
    """

    max_bins: int  # names a table's bins; 0 for those that are made only to predict
    cuts: Floats  # columns x 256, padded with infinity
    n_bins: Integers
    has_missing: Mask  # anywhere in the table

    def of(self, block: Block) -> Bytes:
        """The block's bins, rows by columns, made once."""
        codes = block.cached(("bins", self.max_bins), partial(self._apply, block))
        return codes if codes.flags.carray else codes.copy()

    @cached_property
    def writable(self) -> tuple[Floats, Integers]:
        """`cuts` and `n_bins`, as kernels need them."""
        return np.require(self.cuts, None, ["C", "A", "W"]), np.require(
            self.n_bins, None, ["C", "A", "W"]
        )

    def __reduce__(self) -> tuple[type["Bins"], tuple[object, ...]]:
        return Bins, (self.max_bins, self.cuts, self.n_bins, self.has_missing)  # nothing cached

    @cached_property
    def _guide(self) -> binning.Guide:
        n = len(self.cuts)
        first_bin = np.empty((n, binning.ZONES), np.uint8)
        guide = binning.Guide(np.empty(n), first_bin, np.empty(n, np.int64))
        binning.fill_guide(*self.writable, guide)
        return guide

    def _apply(self, block: Block) -> Bytes:
        codes = np.empty((len(block), len(self.cuts)), np.uint8)
        for rows, strip in block.strips():
            binning.assign(strip, self.writable[0], self._guide, codes[rows])
        block.keep("latest bins", self)
        return codes


def latest_bins(block: Block) -> Bins | None:
    """The bins that the block was last cut into."""
    return block.recall("latest bins")


def find_bins(rows: Rows, max_bins: int = MAX_BINS) -> Job[Bins]:
    return once(("bins", max_bins), partial(_find_bins, rows, max_bins))


def between(below: Floats, above: Floats) -> Floats:
    """Cuts with below <= cut < above: midway and rounded, as far as there are doubles between."""
    cuts, middle = below, below / 2 + above / 2
    rounded = np.array([float(f"{cut:.{_DIGITS}g}") for cut in middle.tolist()])
    for better in (middle, rounded):
        cuts = np.where((better > below) & (better < above), better, cuts)
    return cuts


@dataclass
class _Sketch:
    distinct: list[Floats | None]  # per column; None once there are more than MAX_BINS
    has_missing: Mask
    samples: list[tuple[Floats, Floats]]  # values, columns by rows, and weights


def _find_bins(rows: Rows, max_bins: int) -> Job[Bins]:
    n_columns = rows.schema.n_columns
    share = min(SAMPLE_ROWS, max(2048, SAMPLE_CELLS // n_columns)) / rows.n_rows
    sketch = yield from summarise(partial(_sketch, share), _merge)
    weights = np.concatenate([weight for _, weight in sketch.samples])

    def column_cuts(position: int) -> Floats:
        if n_levels := len(rows.schema.columns[position].levels):
            return np.arange(0.5, min(n_levels, max_bins) - 1, dtype=np.float64)
        distinct = sketch.distinct[position]
        if distinct is not None and len(distinct) <= max_bins:
            return between(distinct[:-1], distinct[1:])
        values = np.concatenate([sample[position] for sample, _ in sketch.samples])
        return _quantile_cuts(values, weights, max_bins)

    found = parallel_map(column_cuts, range(n_columns))
    cuts = np.full((n_columns, MAX_BINS + 1), np.inf)
    for padded, column in zip(cuts, found, strict=True):
        padded[: len(column)] = column
    n_bins = np.array([len(column) + 1 for column in found], dtype=np.int64)
    return Bins(max_bins, cuts, n_bins, sketch.has_missing)


def _sketch(share: float, block: Block) -> _Sketch:
    sets = np.full((block.n_columns, binning.SLOTS), np.nan)
    sizes, has_missing = np.zeros(len(sets), np.int64), np.zeros(len(sets), np.bool_)
    drawn, sample = row_uniforms(_SAMPLE_SEED, block.start, len(block)) < share, []
    for rows, strip in block.strips():
        binning.add_distinct(strip, sets, sizes, has_missing)
        sample.append(strip if share >= 1 else strip.compress(drawn[rows], axis=1))
    distinct = [
        np.sort(slots[~np.isnan(slots)]) if size <= MAX_BINS else None
        for slots, size in zip(sets, sizes, strict=True)
    ]
    return _Sketch(distinct, has_missing, [(np.hstack(sample), block.weight[drawn])])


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
        mass = np.bincount(places, weights[known]).astype(np.float64)
    if len(distinct) <= max_bins:
        return between(distinct[:-1], distinct[1:])
    # A very common value fills one bin and no more, which leaves the others to the rest.
    for _ in range(8):
        mass = np.minimum(mass, mass.sum() / max_bins)
    reached = np.cumsum(mass)
    ends = np.searchsorted(reached, reached[-1] * np.arange(1, max_bins) / max_bins)
    ends = np.unique(ends[ends < len(distinct) - 1])
    return between(distinct[ends], distinct[ends + 1])
