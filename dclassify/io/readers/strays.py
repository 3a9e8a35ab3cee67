"""Rows of a text file or sheet that are no data: repeated headers, notes, titles and totals."""

import re
from collections.abc import Sequence
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dclassify.io.readers.pieces import Cells
from dclassify.io.values.numbers import read_numbers
from dclassify.io.values.text import MISSING_VALUES, PADDING, blank_out, matches

# A cell that looks like a number, a date or a boolean, and not like a word.
TYPED = re.compile(
    "[-+(\u2212$€£ ]*" r"[.,]?\d[-+\d\s.,:/'%)$€£eETZ]*|(?i:true|false|[-+]?inf(?:inity)?)"
)
PHRASE = re.compile(r"[^\s\d][:,.]? ")
MOST_TOTALS, MOST_STATISTICS = 1000, 16

_TOTAL = (
    r"(?i:(?:grand |sub-?)?total[es]?|totaal|sum(?:me|a)?|gesamt(?:ergebnis)?|average|mean|all"
    r"|合計|合计|总计|総計|итого)"
)
_TOTAL_OF = rf"(?:.* )?{_TOTAL}(?:[ :].*)?"
_STATISTIC = (
    r"(?i:min(?:imum)?|max(?:imum)?|median|mode|count|avg|range|var(?:iance)?|sd|std"
    r"|st(?:d|andard)?\.? ?dev(?:iation)?|最[小大]値?)"
)


class TextRows(Protocol):
    @property
    def is_scored(self) -> bool: ...
    @property
    def is_first(self) -> bool: ...
    @property
    def is_last(self) -> bool: ...
    def locate(self, record: int) -> str: ...


def data_rows(
    names: Sequence[str], columns: Sequence[pa.Array], is_row: np.ndarray, piece: TextRows
) -> Cells:
    """The cells without padding, and null where empty. An empty row stays only where `is_row`."""
    columns = [blank_out(pc.utf8_trim(column, PADDING), [""]) for column in columns]
    n_filled = np.full(len(is_row), len(columns))
    for column in columns:
        if column.null_count:
            n_filled -= _mask(column.is_null())
    used = [column for column in columns if column.null_count < len(column)]
    is_stray, remarks = np.zeros(len(is_row), bool), []

    def leave_out(rows: np.ndarray, reason: str) -> None:
        if rows.any():
            place = piece.locate(int(rows.argmax()))
            remarks.append(f"{place} {reason}, and was left out with any row like it.")
            is_stray[rows] = True

    if used and len(columns) > 1:
        leave_out(_repeated_headers(names, columns), "repeats the column names")
        leave_out(_notes(used[0], n_filled, piece.is_scored), "is a note or a title")
        if piece.is_last:
            leave_out(_statistics(used, (n_filled > 0) & ~is_stray), "sums up other rows")
        leave_out(_totals(used, (n_filled > 0) & ~is_stray, piece), "sums up other rows")
    is_empty = n_filled == 0
    if is_stray.any():  # the empty rows that set a note apart go with it
        is_row = is_row & ~is_stray[::-1][_latest(~is_empty[::-1])][::-1]
    kept = np.where(is_empty, is_row, ~is_stray)
    columns = columns if kept.all() else [column.filter(kept) for column in columns]
    return Cells(dict(zip(names, columns, strict=True)), np.flatnonzero(kept), remarks)


def _repeated_headers(names: Sequence[str], columns: Sequence[pa.Array]) -> np.ndarray:
    """Files that were joined end to end have the column names among their rows."""
    repeats = np.ones(len(columns[0]), bool)
    for name, column in zip(names, columns, strict=True):
        repeats &= _mask(pc.equal(column, name))
        if not repeats.any():
            break
    return repeats


def _notes(first: pa.Array, n_filled: np.ndarray, is_scored: bool) -> np.ndarray:
    """Words alone in a row's first cell: among numbers, below an empty row, or heading sections."""
    alone = (n_filled == 1) & _mask(first.is_valid())
    if not alone.any():
        return alone
    others = blank_out(first.filter(n_filled > 1), MISSING_VALUES).drop_null()
    alone &= _mask(blank_out(first, MISSING_VALUES).is_valid()) & ~_typed(first)
    alone &= ~_mask(pc.is_in(first, others))
    if is_scored:  # a single word may be the identifier of a row that has no values
        alone &= _mask(pc.match_substring_regex(first, PHRASE.pattern))
    heads_sections = alone[0] and alone.sum() > 1 and n_filled.max() > 2 and not is_scored
    if len(others) and (heads_sections or _typed(others).all()):
        return alone
    return alone & (n_filled[_latest(~alone)] == 0)


def _statistics(columns: Sequence[pa.Array], is_data: np.ndarray) -> np.ndarray:
    """The last rows, if they begin with words such as Min and Max, and go on with numbers only."""
    found, data = np.zeros(len(is_data), bool), np.flatnonzero(is_data)
    tail = data[3:][-MOST_STATISTICS:]
    if not len(tail):
        return found
    labels = next(each for each in columns if each[int(tail[-1])].is_valid)
    headed = _mask(matches(labels.take(tail), f"(?:{_STATISTIC}|{_TOTAL})[.:]?"))
    rows = tail[np.logical_and.accumulate(headed[::-1])[::-1]]
    heads, values = labels.take(rows), [each for each in columns if each is not labels]
    if not matches(heads, f"{_STATISTIC}[.:]?").true_count or len(heads.unique()) < len(rows):
        return found
    cells, above = [each.take(rows).drop_null() for each in values], data[: -len(rows)]
    if (
        not all(_typed(each).all() for each in cells)
        or pc.is_in(heads, labels.take(above)).true_count
    ):
        return found
    # One row may be that of somebody named Max, unless it lacks a word that all the others have.
    others = [each.take(above) for each in values]
    lacks_word = any(not each.null_count and not _typed(each).any() for each in others)
    is_telling = len(rows) > 1 or lacks_word or _typed(labels.take(above).drop_null()).all()
    found[rows] = is_telling and any(map(len, cells))
    return found


def _totals(columns: Sequence[pa.Array], is_data: np.ndarray, piece: TextRows) -> np.ndarray:
    """Rows that are headed as totals and add up, and a first or last row that holds the sums."""
    totals, data = np.zeros(len(is_data), bool), np.flatnonzero(is_data)
    if len(data) < (3 if piece.is_first else 1):
        return totals
    last = int(data[-1])
    for labels in (*columns[:2], *columns[2:][-1:]):
        headed = _mask(matches(labels, _TOTAL_OF)) & is_data
        if len(columns) < 2 or not 0 < headed.sum() <= MOST_TOTALS:
            continue
        rows, values = np.flatnonzero(headed), [each for each in columns if each is not labels]
        sums, means = np.sum([_adds_up(each, rows, is_data & ~headed, piece) for each in values], 0)
        cells = [each.take(rows) for each in values]
        n_numbers = np.sum([_typed(each) & _mask(matches(each, ".*[1-9].*")) for each in cells], 0)
        # Any value may lie near its column's mean, so that alone proves nothing.
        says_mean = _mask(matches(labels.take(rows), "(?i).*(?:average|mean).*"))
        n_agreeing = sums + means * ((sums > 0) | says_mean)
        totals[rows] = (2 * n_agreeing >= n_numbers) & (n_numbers > 0)
        if piece.is_last and matches(labels[last : last + 1], f"{_TOTAL}:?").true_count:
            # Sums may be stale, or cover hidden rows. The row still lacks what the others have.
            words = [each for each in values if not _typed(each.drop_null()).all()]
            lacks_words = words and not any(each[last].is_valid for each in words)
            totals[last] |= lacks_words or _typed(labels.filter(~headed).drop_null()).all()
        # A word that also heads a row of data is a category.
        totals &= ~_mask(pc.is_in(labels, labels.filter(headed & ~totals)))
        if totals.any():
            return totals
    if piece.is_first and piece.is_last and len(data) > 4:
        for row in (int(data[0]), last):
            totals[row] = _holds_sums(columns, row, data[data != row], piece.is_scored)
    return totals


def _adds_up(
    column: pa.Array, rows: np.ndarray, is_data: np.ndarray, piece: TextRows
) -> np.ndarray:
    """For each row, whether its cell is a sum of data above it, and whether it is their mean."""
    is_sum, is_mean = np.zeros((2, len(rows)), bool)
    for numbers in _as_numbers(column) if _typed(column.take(rows)).any() else ():
        counted = is_data & np.isfinite(numbers)
        running = np.cumsum(np.where(counted, numbers, 0))[rows]
        count = np.cumsum(counted)[rows]
        figures = [running, np.diff(running, prepend=0), running / np.maximum(count, 1)]
        is_telling = (count > 1) & (numbers[rows] != 0)
        of_all, of_section, mean = np.isclose(numbers[rows], figures, rtol=0.002) & is_telling
        is_sum |= of_all | of_section
        is_mean |= mean
        if piece.is_last and not piece.is_first:  # the sum takes in earlier pieces
            is_sum[-1] |= abs(numbers[rows[-1]]) > abs(running[-1])
    return np.array([is_sum, is_mean & ~is_sum], int)


def _holds_sums(columns: Sequence[pa.Array], row: int, others: np.ndarray, is_scored: bool) -> bool:
    """Whether all its numbers are their columns' sums, beside at most one word of its own."""
    filled, n_words, n_telling = [each for each in columns if each[row].is_valid], 0, 0
    for column in filled:
        if not TYPED.fullmatch(column[row].as_py()):
            if n_words or pc.equal(column, column[row]).true_count > 1:
                return False
            n_words += 1
            continue
        readings = _as_numbers(column)
        sums = [each for each in readings if np.isclose(each[row], np.nansum(each[others]), 1e-6)]
        if not sums:
            return False
        n_telling += bool(np.count_nonzero(np.nan_to_num(sums[0][others])) > 3 and sums[0][row])
    return n_telling > (len(filled) > 1 or is_scored)


def _as_numbers(column: pa.Array) -> list[np.ndarray]:
    """The column with each decimal mark, since the right one is not known yet."""
    return [read_numbers(column, mark).to_numpy(zero_copy_only=False) for mark in ".,"]


def _typed(cells: pa.Array) -> np.ndarray:
    return _mask(matches(cells, TYPED.pattern))


def _mask(flags: pa.Array) -> np.ndarray:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def _latest(flags: np.ndarray) -> np.ndarray:
    """For each position, the nearest one at or before it whose flag is set, or else 0."""
    return np.maximum.accumulate(np.where(flags, np.arange(len(flags)), 0))
