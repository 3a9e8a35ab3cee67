"""Move a node's entries to its children.

A row that lacks the split column goes to every child, in proportion to the children's weights
(Quinlan, 1993). Its fractions are integers that sum exactly to what arrived, so a parent's
histogram is always the sum of its children's.
"""

import numpy as np

from dclassify.trees.kernels.compiler import inlined, prefetch, subroutine
from dclassify.trees.kernels.layout import MISSING, SHARE_BITS, Record
from dclassify.trees.kernels.tally import LOOKAHEAD

SMALLEST_DIVISIBLE = (1 << SHARE_BITS) // 64  # or fragments would multiply without end


@inlined
def partition(
    codes: np.ndarray, entries: np.ndarray, split: Record, out: np.ndarray, bounds: np.ndarray
) -> bool:
    """Write the children's entries to `out`, from `bounds[0]` on, and their ends to `bounds[1:]`.

    Returns False, with nothing written to `out`, if it is too short.
    """
    if split["n_branches"] > 2 or split["has_missing"]:
        return _scatter(codes, entries, split, out, bounds)
    bounds[2] = bounds[0] + len(entries)
    if bounds[2] > len(out):
        return False
    bounds[1] = bounds[0] + _halve(codes, entries, split, out[bounds[0] : bounds[2]])
    return True


@inlined
def _halve(codes: np.ndarray, entries: np.ndarray, split: Record, out: np.ndarray) -> int:
    """Fill `out` from both ends, with no branch for the processor to mispredict."""
    source, route, n = np.uintp(split["source"]), split["route"], len(entries)
    n_left = 0
    for i in range(n):
        if i + 2 * LOOKAHEAD < n:
            prefetch(codes, entries[i + 2 * LOOKAHEAD]["row"], source)
        goes_right = np.int64(route[codes[entries[i]["row"], source]])
        out[np.uintp(n_left + goes_right * (n - 1 - i))] = entries[i]
        n_left += 1 - goes_right
    return n_left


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
        if code != MISSING:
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
        if code != MISSING:
            out[np.uintp(places[route[code]])] = entries[i]
            places[route[code]] += 1
            continue
        for branch in range(n_branches):
            piece = _piece(split, entries[i]["fraction"], branch)
            if piece:
                out[places[branch]] = entries[i]
                out[places[branch]]["fraction"] = piece
                places[branch] += 1
    return True


@inlined
def _piece(split: Record, fraction: int, branch: int) -> int:
    """The part of a fraction that goes to `branch`. The heaviest takes what rounding leaves."""
    divisible = np.int64(fraction) if fraction >= SMALLEST_DIVISIBLE else 0
    if branch != split["heaviest"]:
        return divisible * split["share"][branch] >> SHARE_BITS
    rest = np.int64(fraction)
    for other in range(split["n_branches"]):
        if other != branch:
            rest -= divisible * split["share"][other] >> SHARE_BITS
    return rest
