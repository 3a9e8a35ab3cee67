"""Columns cut into at most 255 bins, so that a cell is one byte.

The cuts ignore the labels and the members' weightings, so every tree of an ensemble, fold or sweep
shares one binned copy of each block. One pass finds them. It sends each column's distinct values
while they are few, and a bounded sample of rows for the quantiles of the other columns. Those
quantiles lie closer together in the tails, where bins of equal weight would hide a rare event.
"""

from dataclasses import dataclass, fields
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from dclassify.data import binning
from dclassify.data.binning import MAX_BINS, MISSING
from dclassify.data.block import Block
from dclassify.data.randomness import row_uniforms
from dclassify.data.table import Rows
from dclassify.data.types import Bytes, Floats, Integers, Mask
from dclassify.engine import Job, once, parallel_map, summarise
from dclassify.records import stored_as

__all__ = ["MAX_BINS", "MISSING", "Bins", "find_bins", "latest_bins"]

SAMPLE_ROWS = 2**16
SAMPLE_CELLS = 2**23
CELLS_PER_TASK = 2**17  # of the sample, which one thread sorts and cuts at a time
TAIL_BINS = 1 / 40  # the share of the bins that goes to each e-fold of a tail's rank
TAIL_OFFSET = 10  # rows added to that rank, so that the outermost bins hold one or two
_SAMPLE_SEED = 0x5EED


@stored_as("data.Bins")
@dataclass(frozen=True)
class Bins:
    """Bin b of a column holds cuts[b - 1] < x <= cuts[b]; a missing cell has the code `MISSING`.

    A category's bin is its level code, except that the last bin pools the rarest levels.
    """

    max_bins: int  # with `fine_tails`, this names a table's bins
    cuts: Floats  # columns x 256, padded with infinity
    n_bins: Integers
    has_missing: Mask  # anywhere in the table
    fine_tails: bool = False

    def of(self, block: Block) -> Bytes:
        """The block's bins, rows by columns, made once."""
        codes = block.cached(("bins", self.max_bins, self.fine_tails), partial(self._apply, block))
        return codes if codes.flags.carray else codes.copy()

    @cached_property
    def writable(self) -> tuple[Floats, Integers]:
        """`cuts` and `n_bins`, as kernels need them."""
        return np.require(self.cuts, None, ["C", "A", "W"]), np.require(
            self.n_bins, None, ["C", "A", "W"]
        )

    def __reduce__(self) -> tuple[type["Bins"], tuple[object, ...]]:
        return Bins, tuple(getattr(self, field.name) for field in fields(self))  # nothing cached

    @cached_property
    def _zones(self) -> binning.Zones:
        n = len(self.cuts)
        first_bin = np.empty((n, binning.ZONES), np.uint8)
        zones = binning.Zones(np.empty(n), first_bin, np.empty(n, np.int64))
        binning.find_zones(*self.writable, zones)
        return zones

    def _apply(self, block: Block) -> Bytes:
        codes = np.empty((len(block), len(self.cuts)), np.uint8)
        for rows, strip in block.strips():
            found = np.empty(strip.shape[1], np.uint32)
            binning.assign(strip, self.writable[0], self._zones, found, codes[rows])
        block.keep("latest bins", self)
        return codes


def latest_bins(block: Block) -> Bins | None:
    """The bins that the block was last cut into."""
    return block.recall("latest bins")


def find_bins(rows: Rows, max_bins: int = MAX_BINS, fine_tails: bool = True) -> Job[Bins]:
    """Without `fine_tails`, the bins of a column with many values have equal weights."""
    return once(("bins", max_bins, fine_tails), partial(_find_bins, rows, max_bins, fine_tails))


class _Sketch(NamedTuple):
    """What the blocks tell of their columns."""

    # Columns by their first 256 distinct values, sorted and padded with NaN. It has no values if
    # the sample is the whole table.
    distinct: Floats
    has_missing: Mask
    samples: list[tuple[Floats, Floats]]  # values, columns by rows, and weights


def _find_bins(rows: Rows, max_bins: int, fine_tails: bool) -> Job[Bins]:
    n_columns, n_levels = rows.schema.n_columns, rows.schema.n_levels
    share = min(SAMPLE_ROWS, max(2048, SAMPLE_CELLS // n_columns)) / rows.n_rows
    sketch = yield from summarise(partial(_sketch, share), _merge)
    weights = np.concatenate([weight for _, weight in sketch.samples])
    positions = _with_fine_tails(max_bins, len(weights)) if fine_tails else np.arange(1.0, max_bins)
    cuts, n_bins = np.full((n_columns, MAX_BINS + 1), np.inf), np.empty(n_columns, np.int64)

    def cut(columns: slice) -> None:
        sample = np.hstack([values[columns] for values, _ in sketch.samples])
        distinct = sketch.distinct[columns].copy()
        ordered = _sorted_with_weights(sample, weights)
        mass = np.empty(len(weights))
        binning.find_cuts(distinct, *ordered, positions, mass, cuts[columns], n_bins[columns])

    step = max(1, CELLS_PER_TASK // max(len(weights), 1))
    parallel_map(cut, [slice(first, first + step) for first in range(0, n_columns, step)])
    for column in np.flatnonzero(n_levels):
        n_bins[column] = n = min(n_levels[column], max_bins)
        cuts[column, : n - 1], cuts[column, n - 1 :] = np.arange(n - 1) + 0.5, np.inf
    return Bins(max_bins, cuts, n_bins, sketch.has_missing, fine_tails)


def _with_fine_tails(max_bins: int, n_rows: int) -> Floats:
    """Where to cut, counted in bins of equal weight.

    The cuts are evenly spaced on a blend of the rank and its logit. With 255 bins, a bin in a tail
    then holds at most a sixth as many rows as lie beyond it.
    """
    reach = np.log1p(max(n_rows, 1) / TAIL_OFFSET)
    logits = np.linspace(-reach, reach, 4097)
    ranks = np.tanh(logits / 2) / np.tanh(reach / 2) / 2 + 0.5
    blend = TAIL_BINS * (logits + reach) + (1 - 2 * reach * TAIL_BINS) * ranks
    return np.interp(np.arange(1, max_bins) / max_bins, blend, ranks) * max_bins


def _sorted_with_weights(sample: Floats, weights: Floats) -> tuple[Floats, Floats]:
    if (weights == weights[:1]).all():
        return np.sort(sample), np.ones(sample.shape)
    order = np.argsort(sample, kind="stable")
    return np.take_along_axis(sample, order, axis=1), weights[order]


def _sketch(share: float, block: Block) -> _Sketch:
    if share >= 1:
        values = np.hstack([strip for _, strip in block.strips()])
        return _Sketch(values[:, :0].copy(), np.isnan(values).any(axis=1), [(values, block.weight)])  # type: ignore[arg-type]
    sets = np.full((block.n_columns, binning.SLOTS), np.nan)
    sizes, has_missing = np.zeros(len(sets), np.int64), np.zeros(len(sets), np.bool_)
    drawn, sample = row_uniforms(_SAMPLE_SEED, block.start, len(block)) < share, []
    for rows, strip in block.strips():
        binning.add_distinct(strip, sets, sizes, has_missing)
        sample.append(strip.compress(drawn[rows], axis=1))
    return _Sketch(_least(sets), has_missing, [(np.hstack(sample), block.weight[drawn])])


def _merge(left: _Sketch, right: _Sketch) -> _Sketch:
    both = np.sort(np.hstack([left.distinct, right.distinct]))
    both[:, 1:][both[:, 1:] == both[:, :-1]] = np.nan
    return _Sketch(_least(both), left.has_missing | right.has_missing, left.samples + right.samples)


def _least(values: Floats) -> Floats:
    return np.sort(values)[:, : MAX_BINS + 1].copy()
