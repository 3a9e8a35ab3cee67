"""The loops behind `bins`. They read strips: matrices of columns by rows."""

import math
from typing import NamedTuple

import numpy as np

from dclassify.data.types import Bytes, Floats, Integers, Mask
from dclassify.jit import inlined, nonallocating_kernel, subroutine
from dclassify.jit.intrinsics import multiply_add

MAX_BINS = 255
MISSING = 255
SLOTS = 1024  # of a column's hash set: a power of two, well over MAX_BINS
ZONES = 1024
DIGITS = 12  # of a cut, so that it prints as 0.15 and not as 0.15000000000000002
POWERS_OF_TEN = np.array([float(f"1e{power}") for power in range(309)])


class Zones(NamedTuple):
    """Where the search for a value's bin starts.

    The range of a column's cuts is divided into equal zones. Zones rise with the value whatever the
    rounding, so only the cuts in a value's own zone need to be compared with it.
    """

    scale: Floats  # zones per unit
    first_bin: Bytes  # columns x zones
    most_cuts: Integers  # in one zone


@nonallocating_kernel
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


@nonallocating_kernel
def find_cuts(
    distinct: Floats,
    sample: Floats,
    weights: Floats,
    positions: Floats,
    mass: Floats,
    cuts: Floats,
    n_bins: Integers,
) -> None:
    """Cut each column between its `distinct` values if they are few, or else at quantiles.

    `distinct` and `sample` are sorted, with NaN last. `positions` are the quantiles, counted in
    bins of equal weight. `sample` and `mass` are overwritten.
    """
    max_bins = len(positions) + 1
    for column in range(len(cuts)):
        values, edges, n = distinct[column], cuts[column], 0
        while n < len(values) and values[n] == values[n]:
            n += 1
        if not 0 < n <= max_bins:
            values = sample[column]
            n = _merge_equal_values(values, weights[column], mass)
        n_cuts = 0
        if n <= max_bins:
            for n_cuts in range(1, n):
                edges[n_cuts - 1] = _between(values[n_cuts - 1], values[n_cuts])
        else:
            total = _limit_mass(mass, n, max_bins)
            last, previous, reached = 0, -1, mass[0]
            for i in range(len(positions)):
                # The slack keeps rounding from deciding where a limited value's bin ends.
                while last < n - 1 and reached < total * positions[i] / max_bins * (1 - 1e-12):
                    last += 1
                    reached += mass[last]
                if previous < last < n - 1:
                    edges[n_cuts] = _between(values[last], values[last + 1])
                    n_cuts, previous = n_cuts + 1, last
        n_bins[column] = n_cuts + 1


@inlined
def _merge_equal_values(values: Floats, weights: Floats, mass: Floats) -> int:
    """Move the distinct values to the front, write the weight of each, and count them."""
    n = 0
    for row in range(len(values)):
        if values[row] != values[row]:
            break
        if n == 0 or values[row] != values[n - 1]:
            values[n], mass[n] = values[row], 0.0
            n += 1
        mass[n - 1] += weights[row]
    return n


@inlined
def _limit_mass(mass: Floats, n: int, max_bins: int) -> float:
    """Let a very common value fill one bin and no more, and return the total that remains."""
    total = np.inf
    for _ in range(9):
        limit, before, total = total / max_bins, total, 0.0
        for i in range(n):
            mass[i] = mass[i] if mass[i] < limit else limit
            total += mass[i]
        if total == before:
            break
    return total


@subroutine
def _between(below: float, above: float) -> float:
    """A cut with below <= cut < above: midway and rounded, as far as there are doubles between."""
    middle = below / 2 + above / 2
    if not below < middle < above:
        return below
    power = DIGITS - 1 - math.floor(math.log10(abs(middle) + 1e-290))
    scale = POWERS_OF_TEN[abs(power)]
    digits = middle * scale if power >= 0 else middle / scale
    if digits - math.floor(digits) == 0.5:  # what the scaling rounded off breaks the tie
        lost = multiply_add(middle, scale, -digits)
        lost = lost if power >= 0 else multiply_add(-digits, scale, middle)
        digits += 0.25 * ((lost > 0) - (lost < 0))
    rounded = np.rint(digits) / scale if power >= 0 else np.rint(digits) * scale
    return rounded if below < rounded < above else middle


@inlined
def _zone(value: float, first_cut: float, scale: float) -> np.uintp:
    place = (value - first_cut) * scale
    place = place if place > 0 else 0.0  # and not NaN, which an overflow or a gap gives
    return np.uintp(np.int32(place if place < ZONES - 1 else ZONES - 1.0))


@nonallocating_kernel
def find_zones(cuts: Floats, n_bins: Integers, zones: Zones) -> None:
    for column in range(len(cuts)):
        edges, n_cuts = cuts[column], n_bins[column] - 1
        scale = zones.scale[column] = ZONES / (edges[max(n_cuts - 1, 0)] - edges[0])
        passed, most = 0, 0
        for zone in range(ZONES):
            zones.first_bin[column, zone] = first = passed
            while passed < n_cuts and np.int64(_zone(edges[passed], edges[0], scale)) == zone:
                passed += 1
            most = max(most, passed - first)
        zones.most_cuts[column] = most


@nonallocating_kernel
def assign(strip: Floats, cuts: Floats, zones: Zones, found: np.ndarray, bins: Bytes) -> None:
    """Write the strip's bins, rows by columns. `found` is working memory for one column."""
    for column in range(len(strip)):
        values, edges, first_bin = strip[column], cuts[column], zones.first_bin[column]
        first_cut, scale = edges[0], zones.scale[column]
        for row in range(len(values)):
            found[row] = _zone(values[row], first_cut, scale)
        for row in range(len(values)):
            found[row] = first_bin[found[row]]
        step = 128
        while step > max(zones.most_cuts[column], 1):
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
