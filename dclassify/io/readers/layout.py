"""Where the table begins: its header, below any title, and its first row of data.

Judged from the first rows of a file. A column is *typed* if it holds numbers, dates or booleans
further down. Names show as words above typed columns, or as words that their column never repeats.
"""

import re
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_low, mode

from dclassify.io.messages import MAX_COLUMNS
from dclassify.io.readers.names import distinct_names, folded, placeholder
from dclassify.io.readers.options import ReadOptions
from dclassify.io.values.text import MISSING_VALUES, tidy

SAMPLE_ROWS = 200
SAMPLE_COLUMNS = 256

_TYPED = re.compile(r"[-+(\u2212$€£ ]*[.,]?\d[-+\d\s.,:/'%)$€£eETZ]*|(?i:true|false)")
_DASHES = {"-", "--", "\u2013", "\u2014"}

Row = Sequence[str]


@dataclass(frozen=True)
class Layout:
    """`header` (None without one) and `first_row` count the rows of the file from 0."""

    names: list[str]
    header: int | None
    first_row: int
    unnamed: frozenset[str] = frozenset()
    row_labels: str | None = None

    @property
    def fact(self) -> str:
        return "none" if self.header is None else f"row {self.header + 1}"


def find_layout(
    rows: Sequence[Row], file: str, options: ReadOptions, expected: Collection[str]
) -> Layout:
    """The layout of a file that begins with `rows`. `expected` are names known from a model."""
    sample = _Sample(rows, options.missing or ())
    if not sample.filled:
        raise ValueError(f"{file} is empty.")
    if max(sample.lengths) > MAX_COLUMNS:
        raise ValueError(
            f"{file} has {max(sample.lengths):,} columns, and the limit is {MAX_COLUMNS:,}."
        )
    given = None if options.header_row is None else options.header_row - 1
    if given is not None and not (given < len(rows) and any(map(tidy, rows[given]))):
        raise ValueError(f"--header-row {given + 1}: that row of {file} is empty or past its end.")
    if options.header is False:
        return _without_header(rows, sample.first_full_row() if given is None else given)
    header = _row_naming(expected, rows) if given is None else given
    if header is None:
        header = sample.likeliest_header()
        if options.header is None and sample.is_data(header, file):
            warnings.warn(
                f"{file} seems to have no header, so its columns are named column_1, column_2 and "
                "so on. Confirm with --no-header, or give --header-row.",
                stacklevel=2,
            )
            return _without_header(rows, sample.first_full_row())
    return _with_header(rows, header, sample, file, options)


def _without_header(rows: Sequence[Row], first_row: int) -> Layout:
    names = [placeholder(position) for position in range(len(rows[first_row]))]
    return Layout(names, None, first_row, frozenset(names))


def _with_header(
    rows: Sequence[Row], header: int, sample: "_Sample", file: str, options: ReadOptions
) -> Layout:
    cells, first_row = rows[header], header + 1
    names = distinct_names(cells)
    unnamed = frozenset(name for name, cell in zip(names, cells, strict=True) if not tidy(cell))
    if options.may_have_units and sample.holds_units(first_row):
        warnings.warn(
            f"Row {first_row + 1} of {file} was left out, as it seems to hold units, not data. "
            "If its words stand for missing numbers, name them with --missing.",
            stacklevel=2,
        )
        first_row += 1
    numbered = names[0] in unnamed and sample.numbers_its_rows(first_row)
    return Layout(names, header, first_row, unnamed, names[0] if numbered else None)


def _row_naming(expected: Collection[str], rows: Sequence[Row]) -> int | None:
    names = set(map(folded, expected))
    for at, row in enumerate(rows if names else ()):
        if 2 * len(names.intersection(map(folded, row))) > len(names):
            return at
    return None


class _Sample:
    """The filled cells of the first rows, by row and column."""

    def __init__(self, rows: Sequence[Row], missing: Sequence[str]) -> None:
        self.lengths = [len(row) for row in rows]
        self.marks = {*MISSING_VALUES, *missing}
        self.filled = {at: cells for at, row in enumerate(rows) if (cells := _filled_cells(row))}
        order = list(self.filled)
        self.body = [self.filled[at] for at in order[len(order) // 2 :]]
        self.used = {column for cells in self.body for column in cells}
        self.usual_length = mode([self.lengths[at] for at in reversed(order)] or [0])
        self.typed = {column for column in self.used if self._is_typed(column)}

    def first_full_row(self) -> int:
        """The first row that is not shorter than the usual one."""
        return next(at for at in self.filled if self.lengths[at] >= self.usual_length)

    def likeliest_header(self) -> int:
        """The first row that spans the table, unless a better one follows before the data."""
        wide = [at for at in self.filled if self._spans_table(at)] or list(self.filled)
        usual = median_low(map(len, self.body))
        best = wide[0]
        for at in wide if self.typed else ():
            values, words = self._tally(at)
            if values > words and len(self.filled[at]) >= usual and self._tally(best)[1]:
                break
            gain = len(set(self.filled[at].values())) - len(set(self.filled[best].values()))
            if words > values and (gain > 0 or (gain == 0 and at - 1 not in self.filled)):
                best = at
            elif values > words and at > wide[0] + 1:
                break
        return best

    def is_data(self, at: int, file: str) -> bool:
        """Whether the row in the header's place is data. An error if that cannot be told."""
        values, words = self._tally(at)
        if words or at == max(self.filled):
            return False
        repeats = self._repeats(at)
        if not values:
            return 2 * sum(repeats) > len(repeats) and sum(repeats) > 1
        counts_up = self._counts_up(at)
        if repeats and not any(repeats) and counts_up:
            return False  # years or wavelengths as names
        if at == min(self.filled) and (any(repeats) or not (repeats or counts_up)):
            return True
        raise ValueError(
            f"Cannot tell whether row {at + 1} of {file} holds column names or data. "
            f"Give --header-row {at + 1} or --no-header."
        )

    def holds_units(self, at: int) -> bool:
        """Whether a row has only dashes, or words in place of several numbers and nothing else."""
        if at not in self.filled or not self.typed or at == max(self.filled):
            return False
        if _DASHES.issuperset(self.filled[at].values()):
            return True
        values, words = self._tally(at)
        return not values and words >= max(2, len(self.typed) / 2) and not any(self._repeats(at))

    def numbers_its_rows(self, first_row: int) -> bool:
        """Whether the first column holds distinct whole numbers, as pandas and R write it."""
        labels = [cells.get(0, "") for at, cells in self.filled.items() if at >= first_row]
        return len(set(labels)) == len(labels) and all(map(str.isdigit, labels))

    def _is_typed(self, column: int) -> bool:
        cells = [row[column] for row in self.body if row.get(column, "?") not in self.marks]
        return 2 * sum(bool(_TYPED.fullmatch(cell)) for cell in cells) > len(cells)

    def _spans_table(self, at: int) -> bool:
        cells = self.filled[at]
        covered = len(self.used.intersection(cells))
        is_remark = self.lengths[at] < self.usual_length and min(cells.values()).startswith("#")
        only_corner_is_empty = self.used.difference(cells) == {0} and covered > 0
        return not is_remark and (2 * covered > len(self.used) or only_corner_is_empty)

    def _tally(self, at: int) -> tuple[int, int]:
        """How many values, and how many words, a row has in the typed columns."""
        row = self.filled[at]
        cells = [row[column] for column in self.typed if row.get(column, "?") not in self.marks]
        values = sum(bool(_TYPED.fullmatch(cell)) for cell in cells)
        return values, len(cells) - values

    def _repeats(self, at: int) -> list[bool]:
        """For each column of recurring words, whether this row's word occurs further down."""
        row = self.filled[at]
        below = [cells for later, cells in self.filled.items() if later > at]
        repeats = []
        for column in row.keys() - self.typed:
            words = [cells[column] for cells in below if column in cells]
            if row[column] in words or len(set(words)) < len(words):
                repeats.append(row[column] in words)
        return repeats

    def _counts_up(self, at: int) -> bool:
        """Whether the row's numbers rise in even steps, as 0, 1, 2 or 2019, 2020 do."""
        cells = [cell for column, cell in self.filled[at].items() if column in self.typed]
        if len(cells) < 2 or not all(cell.isdecimal() and len(cell) < 9 for cell in cells):
            return False
        steps = {int(after) - int(before) for before, after in pairwise(cells)}
        return len(steps) == 1 and min(steps) > 0 and (len(cells) > 2 or steps == {1})


def _filled_cells(row: Row) -> dict[int, str]:
    return {at: text for at, cell in enumerate(row[:SAMPLE_COLUMNS]) if (text := tidy(cell))}
