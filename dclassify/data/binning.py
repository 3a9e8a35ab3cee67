"""The loops behind `bins`. They read strips: matrices of columns by rows."""

from typing import NamedTuple

import numpy as np

from dclassify.data.types import Bytes, Floats, Integers, Mask
from dclassify.jit import kernel

MAX_BINS = 255
MISSING = 255
SLOTS = 1024  # of a column's hash set: a power of two, well over MAX_BINS
ZONES = 1024


class Guide(NamedTuple):
    """Where the search for a value's bin starts.

    The range of a column's cuts is divided into equal zones. Zones rise with the value whatever the
    rounding, so only the cuts in a value's own zone need to be compared with it.
    """

    scale: Floats  # zones per unit
    first_bin: Bytes  # columns x zones
    most_cuts: Integers  # in one zone


@kernel
def add_distinct(strip: Floats, sets: Floats, sizes: Integers, has_missing: Mask) -> None:
    """Add to each column's hash set, until it holds more than `MAX_BINS` values."""
    for column in range(len(strip)):
        values, slots, size = strip[column], sets[column], sizes[column]
        n_missing = 0
        for row in range(len(values)):
            n_missing += np.isnan(values[row])
        has_missing[column] |= n_missing > 0
        for row in range(len(values) if size <= MAX_BINS else 0):
            value = values[row] + 0.0  # turns -0.0 into 0.0
            bits = np.float64(value).view(np.uint64)
            bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
            slot = bits >> np.uint64(54)
            if slots[slot] == value or np.isnan(value):
                continue
            while slots[slot] != value and not np.isnan(slots[slot]):
                slot = (slot + np.uint64(1)) % np.uint64(SLOTS)
            size += np.isnan(slots[slot])
            slots[slot] = value
            if size > MAX_BINS:
                break
        sizes[column] = size


@kernel
def _zone(value: float, first_cut: float, scale: float) -> np.uintp:
    place = (value - first_cut) * scale
    place = place if place > 0 else 0.0  # and not NaN, which an overflow or a gap gives
    return np.uintp(np.int32(place if place < ZONES - 1 else ZONES - 1.0))


@kernel
def fill_guide(cuts: Floats, n_bins: Integers, guide: Guide) -> None:
    for column in range(len(cuts)):
        edges, n_cuts = cuts[column], n_bins[column] - 1
        scale = guide.scale[column] = ZONES / (edges[max(n_cuts - 1, 0)] - edges[0])
        passed, most = 0, 0
        for zone in range(ZONES):
            guide.first_bin[column, zone] = first = passed
            while passed < n_cuts and np.int64(_zone(edges[passed], edges[0], scale)) == zone:
                passed += 1
            most = max(most, passed - first)
        guide.most_cuts[column] = most


@kernel
def assign(strip: Floats, cuts: Floats, guide: Guide, bins: Bytes) -> None:
    """Write the strip's bins, rows by columns."""
    found = np.empty(strip.shape[1], np.uint32)
    for column in range(len(strip)):
        values, edges, first_bin = strip[column], cuts[column], guide.first_bin[column]
        first_cut, scale = edges[0], guide.scale[column]
        for row in range(len(values)):
            found[row] = _zone(values[row], first_cut, scale)
        for row in range(len(values)):
            found[row] = first_bin[found[row]]
        step = 128
        while step > max(guide.most_cuts[column], 1):
            step //= 2
        # A binary search, one step at a time for all rows: none waits for a branch.
        while step > 1:
            for row in range(len(values)):
                probe = np.uintp(min(found[row] + step - 1, MAX_BINS))
                found[row] += step * (edges[probe] < values[row])
            step //= 2
        for row in range(len(values)):
            code = found[row] + (edges[found[row]] < values[row])
            bins[row, column] = code | MISSING * np.isnan(values[row])
