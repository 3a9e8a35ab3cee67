"""Move a node's entries to its children.

A row whose gap has no branch goes to every child, in proportion to the children's weights
(Quinlan, 1993). Its fractions are integers that sum exactly to what arrived, so a parent's
histogram is always the sum of its children's.
"""

import numpy as np

from dclassify.jit import inlined, subroutine
from dclassify.jit.intrinsics import copy_record, prefetch
from dclassify.trees.kernels.layout import NO_BRANCH, SHARE_BITS, SMALLEST_DIVISIBLE, Record

RUN = 64  # entries whose sides are the bits of one word


@inlined
def partition(
    codes: np.ndarray, entries: np.ndarray, split: Record, out: np.ndarray, bounds: np.ndarray
) -> bool:
    """Write the children's entries to `out`, from `bounds[0]` on, and their ends to `bounds[1:]`.

    Returns False if `out` is too short.
    """
    end = bounds[0] + len(entries)
    if end > len(out):
        return False
    if split["n_branches"] == 2:
        n_left = _halve(codes, entries, split, out[bounds[0] :])
        if n_left >= 0:
            bounds[1], bounds[2] = bounds[0] + n_left, end
            return True
    return _scatter(codes, entries, split, out, bounds)


@subroutine
def _halve(codes: np.ndarray, entries: np.ndarray, split: Record, out: np.ndarray) -> int:
    """Fill `out` from both ends. Returns how many go left, or -1 if a row must be divided.

    The sides of a run of entries are found first, so that no write waits for a row's code.
    """
    source, route = np.uintp(split["source"]), split["route"]
    left, right = 0, len(entries) - 1
    for start in range(0, len(entries), RUN):
        run, sides, branches = entries[start : start + RUN], 0, 0
        following = entries[start + 2 * RUN : start + 3 * RUN]
        for i in range(len(run)):
            if i < len(following):
                prefetch(codes, following[i]["row"], source)
            branch = np.int64(route[codes[run[i]["row"], source]])
            sides, branches = sides | branch << i, branches | branch  # type: ignore[assignment]
        if branches == NO_BRANCH:
            return -1
        for i in range(len(run)):
            # Writing to both ends, and keeping one, is quicker than a jump that is mispredicted.
            copy_record(out, left, run, i)
            copy_record(out, right, run, i)
            left, right, sides = left + 1 - (sides & 1), right - (sides & 1), sides >> 1
    return left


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
                out[np.uintp(places[branch])] = entries[i]
                out[np.uintp(places[branch])]["fraction"] = piece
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
