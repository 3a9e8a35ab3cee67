"""A node's histogram: the sums of gradient, curvature and count, by column and bin.

It has three rows of whole numbers, held as doubles, which are exact and quick to divide. Within a
column they are running sums, so a cell describes the left side of a cut. The last cell holds the
node's totals; what a column's last bin lacks of them belongs to its gaps.
"""

import threading

import numpy as np

from dclassify.data.bins import MISSING
from dclassify.data.types import Bytes, Floats, Integers
from dclassify.ensemble.gradient.quantising import CURVATURE_SHIFT, GRADIENT_SHIFT, ROWS_PER_WORD
from dclassify.jit import inlined, subroutine
from dclassify.jit.intrinsics import add_at, eight_bytes, lowest_bit, prefetch

PANEL = 32  # columns that are counted together, so that their cells stay in cache
RUN = 1024  # rows that go through all those columns before the next ones
AHEAD = 24  # rows between asking for a row's bins and reading them
LEAST_SPARSE_ROWS = 32  # fewer do not repay the look at whether they are sparse
STRIDE = 264  # cells from column to column; at 256, equal bins would compete for one line of cache


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.space = np.zeros((3, PANEL * STRIDE), np.int64)


_PER_THREAD = _PerThread()


def counting_space() -> Integers:
    """Packed cells, which each use leaves at zero, their running sums, and a run's words."""
    return _PER_THREAD.space


@inlined
def _add_eight(codes: int, word: int, cells: Integers) -> None:
    for column in range(8):
        add_at(cells, STRIDE * column, (codes >> 8 * column) & 255, word)


@inlined
def _add_few(
    bins: Bytes, rows: np.ndarray, words: Integers, first: int, width: int, cells: Integers
) -> None:
    for place in range(len(rows)):
        codes, word = bins[rows[place], first:], words[place]
        for column in range(width):
            add_at(cells, STRIDE * column, codes[column], word)


@inlined
def _add_dense(
    bins: Bytes, rows: np.ndarray, words: Integers, first: int, width: int, cells: Integers
) -> None:
    """Count up to eight columns. Each width below is a constant, so that its loop is unrolled."""
    for place in range(len(rows) if width == 8 else 0):
        _add_eight(eight_bytes(bins[rows[place]], first), words[place], cells)
    if width & 4:
        _add_few(bins, rows, words, first, np.int64(4), cells)  # type: ignore[arg-type]
    if width & 2:
        done = width & 4
        _add_few(bins, rows, words, first + done, np.int64(2), cells[STRIDE * done :])  # type: ignore[arg-type]
    if width & 1:
        done = width & 6
        _add_few(bins, rows, words, first + done, np.int64(1), cells[STRIDE * done :])  # type: ignore[arg-type]


@inlined
def _codes(row: Bytes, first: int, width: int) -> int:
    """The bins of up to eight columns, a byte each. The load never passes the row's end."""
    return np.int64(np.uint64(eight_bytes(row, first + width - 8)) >> np.uint64(64 - 8 * width))  # type: ignore[return-value]


@inlined
def _is_sparse(bins: Bytes, rows: np.ndarray, first: int, width: int) -> bool:
    """Whether most rows seem to be in the first bin of all these columns, as in one-hot codes."""
    n_empty = 0
    for place in range(8 if first + width >= 8 and len(rows) >= LEAST_SPARSE_ROWS else 0):
        n_empty += _codes(bins[rows[place]], first, width) == 0
    return n_empty > 4


@inlined
def _add_sparse(
    bins: Bytes,
    rows: np.ndarray,
    words: Integers,
    first: int,
    width: int,
    total: int,
    cells: Integers,
) -> None:
    """Count the rows that have some other bin one by one, and the rest all together."""
    for start in range(0, len(rows), 64):
        some, their_words, unusual = rows[start : start + 64], words[start:], 0
        for place in range(len(some)):
            unusual |= (_codes(bins[some[place]], first, width) != 0) << place
        while unusual:
            place, unusual = lowest_bit(unusual), unusual & (unusual - 1)
            _add_eight(_codes(bins[some[place]], first, width), their_words[place], cells)
            total -= their_words[place]
    _add_eight(np.int64(0), total, cells)  # type: ignore[arg-type]
    for column in range(width, 8):
        cells[STRIDE * column] = 0


@inlined
def _add_run(
    bins: Bytes, rows: np.ndarray, words: Integers, first: int, stop: int, space: Integers
) -> int:
    """Count some rows in a panel of columns, and return the sum of their words."""
    own, total, width = space[2], 0, min(8, stop - first)
    done = first + 8 if width == 8 and not _is_sparse(bins, rows, first, width) else first
    for place in range(len(rows)):
        later, row = rows[min(place + AHEAD, len(rows) - 1)], rows[place]
        prefetch(bins, later, first)
        prefetch(bins, later, stop - 1)
        own[place] = word = words[row]
        total += word
        if done > first:  # counting fills the time that later rows take to arrive
            _add_eight(eight_bytes(bins[row], first), word, space[0])
    for column in range(done, stop, 8):
        cells, width = space[0, STRIDE * (column - first) :], min(8, stop - column)
        if _is_sparse(bins, rows, column, width):
            _add_sparse(bins, rows, own, column, width, total, cells)
        else:
            _add_dense(bins, rows, own, column, width, cells)
    return total


@inlined
def _unpack(words: Integers, histogram: Floats, start: int) -> None:
    gradient, curvature, count = histogram[0, start:], histogram[1, start:], histogram[2, start:]
    for cell in range(len(words)):
        word = words[cell]
        gradient[cell] += np.int32(np.int32(word >> 32) >> (GRADIENT_SHIFT - 32))
        curvature[cell] += np.int32((word & (2**GRADIENT_SHIFT - 1)) >> CURVATURE_SHIFT)
        count[cell] += np.int32(word & ROWS_PER_WORD)


@subroutine
def count(
    bins: Bytes,
    rows: np.ndarray,
    words: Integers,
    offsets: Integers,
    space: Integers,
    histogram: Floats,
) -> None:
    """Add the rows with these numbers to a histogram."""
    n_columns, running = bins.shape[1], space[1]
    for start in range(0, len(rows), ROWS_PER_WORD):
        some = rows[start : start + ROWS_PER_WORD]
        for first in range(0, n_columns, PANEL):
            stop, total = min(first + PANEL, n_columns), 0
            for run in range(0, len(some), RUN):
                total += _add_run(bins, some[run : run + RUN], words, first, stop, space)
            for column in range(first, stop):
                cells = space[0, STRIDE * (column - first) :]
                sums, so_far = running[offsets[column] - offsets[first] :], 0
                for code in range(offsets[column + 1] - offsets[column]):
                    so_far += cells[code]
                    sums[code], cells[code] = so_far, 0
                cells[MISSING] = 0
            n_cells = offsets[stop] - offsets[first]
            running[n_cells] = total
            _unpack(running[: n_cells + (stop == n_columns)], histogram, offsets[first])
