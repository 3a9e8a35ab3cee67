"""Move a node's entries to its children.

A row whose gap has no branch goes to every child, in proportion to the children's weights
(Quinlan, 1993). Its fractions are integers that sum exactly to what arrived, so a parent's
histogram is always the sum of its children's.
"""

import numpy as np

from dclassify.jit import inlined, subroutine
from dclassify.jit.intrinsics import copy_record, prefetch
from dclassify.trees.kernels.layout import NO_BRANCH, SHARE_BITS, SMALLEST_DIVISIBLE, Record

LOOKAHEAD = 96  # entries between asking for a code and reading it


@inlined
def partition(
    codes: np.ndarray, entries: np.ndarray, split: Record, out: np.ndarray, bounds: np.ndarray
) -> bool:
    """Write the children's entries to `out`, from `bounds[0]` on, and their ends to `bounds[1:]`.

    Returns False if `out` is too short.
    """
    if split["n_branches"] > 2:
        return _scatter(codes, entries, split, out, bounds)
    if bounds[0] + len(entries) > len(out):
        return False
    n_left, n_out = _halve(codes, entries, split, out[bounds[0] :])
    bounds[1], bounds[2] = bounds[0] + n_left, bounds[0] + n_out
    return bounds[2] <= len(out)


@subroutine
def _halve(
    codes: np.ndarray, entries: np.ndarray, split: Record, out: np.ndarray
) -> tuple[int, int]:
    """Fill as many places as there are entries, from both ends. Returns where the children end.

    The right-hand pieces of divided rows come after those places.
    """
    source, route = np.uintp(split["source"]), split["route"]
    left, right, end = 0, len(entries) - 1, len(entries)
    for i in range(len(entries)):
        if i + LOOKAHEAD < len(entries):
            prefetch(codes, entries[i + LOOKAHEAD]["row"], source)
        goes_right = np.int64(route[codes[entries[i]["row"], source]])
        if goes_right == NO_BRANCH:
            fraction = entries[i]["fraction"]
            piece = _piece(split, fraction, np.int64(0))
            goes_right = np.int64(piece == 0)
            if 0 < piece < fraction:
                _place(out, left, entries[i], piece)
                if end < len(out):
                    _place(out, end, entries[i], fraction - piece)
                left, end = left + 1, end + 1
                continue
        # Writing to both ends, and keeping one, is quicker than waiting to know which.
        copy_record(out, left, entries, i)
        copy_record(out, right, entries, i)
        left, right = left + 1 - goes_right, right - goes_right  # type: ignore[assignment]
    return left, end


@inlined
def _place(out: np.ndarray, place: int, entry: Record, fraction: int) -> None:
    out[np.uintp(place)] = entry
    out[np.uintp(place)]["fraction"] = fraction


@subroutine
def _scatter(
    codes: np.ndarray, entries: np.ndarray, split: Record, out: np.ndarray, bounds: np.ndarray
) -> bool:
    """A counting sort. While entries are placed, `bounds[b + 1]` is the next place of branch b."""
    source, route, n_branches = np.uintp(split["source"]), split["route"], split["n_branches"]
    places = bounds[1 : n_branches + 1]
    for branch in range(n_branches):
        places[branch] = 0
    for i in range(len(entries)):
        code = codes[entries[i]["row"], source]
        if route[code] != NO_BRANCH:
            places[route[code]] += 1
            continue
        for branch in range(n_branches):
            places[branch] += _piece(split, entries[i]["fraction"], branch) > 0
    end = bounds[0]
    for branch in range(n_branches):
        places[branch], end = end, end + places[branch]
    if end > len(out):
        return False
    for i in range(len(entries)):
        code = codes[entries[i]["row"], source]
        if route[code] != NO_BRANCH:
            out[np.uintp(places[route[code]])] = entries[i]
            places[route[code]] += 1
            continue
        for branch in range(n_branches):
            piece = _piece(split, entries[i]["fraction"], branch)
            if piece:
                _place(out, places[branch], entries[i], piece)
                places[branch] += 1
    return True


@inlined
def _piece(split: Record, fraction: int, branch: int) -> int:
    """The part of a fraction that goes to `branch`. The heaviest takes what rounding leaves."""
    divisible = np.int64(fraction) if fraction >= SMALLEST_DIVISIBLE * 2**SHARE_BITS else 0
    if branch != split["heaviest"]:
        return divisible * split["share"][branch] >> SHARE_BITS
    rest = np.int64(fraction)
    for other in range(split["n_branches"]):
        if other != branch:
            rest -= divisible * split["share"][other] >> SHARE_BITS
    return rest  # type: ignore[return-value]
