"""What the first rows of a text file or sheet look like: titles, names, units or data.

A column is *typed* if it holds numbers, dates or booleans further down. Names show as words above
typed columns, or as words that their column never repeats.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from statistics import median_low, mode

from dask.utils import natural_sort_key

from dclassify.io.readers.strays import TYPED
from dclassify.io.values.text import MISSING_VALUES, tidy

SAMPLE_COLUMNS = 256

_DASHES = set("-=\u2013\u2014")
_DIGITS = re.compile(r"\d+")
_UNIT = re.compile(r"[\[(].*[\])]|\S{1,3}|\S{1,4}/\S{1,4}|years|days|hours")
_TYPE = re.compile(
    r"(?i)continuous|discrete|nominal|ordinal|categor(?:y|ical)|factor|binary|bool(?:ean)?|logical"
    r"|numeric(?:al)?|number|real|double|decimal|(?:u?int|float)\d*|integer|bigint|long"
    r"|str(?:ing)?|text|char(?:acter)?|varchar.*|object|date|time|datetime.*|timestamp|<\w+>"
)
_ROLE = re.compile(r"class|meta|ignore|weight|target")

Row = Sequence[str]


class FirstRows:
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

    def first_row_of_data(self) -> int:
        """The first row that is neither a comment nor a title on a short line of its own."""
        for at, cells in self.filled.items():
            text = cells[min(cells)]
            is_title = text[0] == "#" or (len(cells) == 1 and not TYPED.fullmatch(text))
            if not is_title or self.lengths[at] >= self.usual_length:
                return at
        return min(self.filled)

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
            is_set_apart = at - 1 not in self.filled or self.filled[best].get(0, "")[:2] == "# "
            if words > values and (gain > 0 or (gain == 0 and is_set_apart)):
                best = at
            elif values > words and at > wide[0] + 1:
                break
        return best

    def is_data(self, at: int, file: str) -> bool:
        """Whether the row in the header's place is data. An error if that cannot be told."""
        values, words = self._tally(at)
        repeats = self._repeats(at)
        if at == max(self.filled):
            return len(self.filled) == 1 and values == len(self.filled[at])
        if words:
            if not values or not (any(repeats) or (values > words and not self._rises(at))):
                return False
        elif not values:
            if 2 * sum(repeats) > len(repeats) and sum(repeats) > 1:
                return True
            if not any(repeats) and self.filled[at] not in self._below(at):
                return False
        elif repeats and not any(repeats) and self._counts_up(at):
            return False  # years or wavelengths as names
        elif at == self.first_row_of_data() and (
            any(repeats) or not (repeats or self._counts_up(at))
        ):
            return True
        raise _doubt(at, file)

    def require_titles_above(self, header: int, file: str) -> None:
        """Refuse to skip a row that is like the rows of data."""
        for at in self.filled:
            if at < header and len(self.filled[at]) > 1:
                values, words = self._tally(at)
                if values and not words and (any(self._repeats(at)) or self._is_full_of_values(at)):
                    raise _doubt(header, file)

    def describes_columns(self, at: int, is_scored: bool) -> bool:
        """Whether a row below the header holds units, types or roles, or only rules a line."""
        if at not in self.filled or at == max(self.filled):
            return False
        cells = self.filled[at]
        if _DASHES.issuperset("".join(cells.values()).replace(":", "")):
            is_gaps = is_scored and self.marks.issuperset(cells.values())
            return bool(self.typed) and not is_gaps
        values, words = self._tally(at)
        if values or any(self._repeats(at)):
            return False
        if self.holds_roles(at + 1) or (
            len(cells) > 1 and all(map(_TYPE.fullmatch, cells.values()))
        ):
            return True
        units = {cell for column, cell in cells.items() if column in self.typed} - self.marks
        in_words = cells.keys() - self.typed
        if in_words and len(units) == 1 and not _UNIT.fullmatch(min(units)):
            return False  # one word for every number, beside a label, stands for missing values
        only_units = units and not in_words and all(map(_UNIT.fullmatch, units))
        return bool(only_units) or words >= max(2, len(self.typed) / 2)

    def holds_roles(self, at: int) -> bool:
        """Whether it is the third header row of Orange, which marks a few columns."""
        cells = self.filled.get(at, {}).values()
        are_roles = 0 < len(cells) < len(self.used) and all(map(_ROLE.fullmatch, cells))
        return are_roles and not any(self._repeats(at))

    def lacks_first_name(self, header: int) -> bool:
        """Whether the rows have one field more than the header, and it is surely their first.

        R writes row names so. A last column of labels could be the unnamed one just as well.
        """
        last = self.lengths[header]
        if last < 2 or last not in self.used or self.usual_length != last + 1:
            return False
        if any(self.lengths[at] <= last for at in self.filled if at > header):
            return False
        ends = [cells.get(last) for cells in self._below(header)]
        ends_in_labels = last not in self.typed and len(set(ends)) < len(ends)
        return self.numbers_its_rows(header + 1) or not (0 in self.typed or ends_in_labels)

    def numbers_its_rows(self, first_row: int) -> bool:
        """Whether the first column holds distinct whole numbers, as pandas and R write it."""
        labels = [cells.get(0, "") for cells in self._below(first_row - 1)]
        return len(set(labels)) == len(labels) and all(map(str.isdigit, labels))

    def _below(self, at: int) -> list[dict[int, str]]:
        return [cells for later, cells in self.filled.items() if later > at]

    def _is_full_of_values(self, at: int) -> bool:
        cells = self.filled[at]
        return self.used <= cells.keys() and len(set(cells.values())) == len(cells) > 2

    def _is_typed(self, column: int) -> bool:
        cells = [row[column] for row in self.body if row.get(column, "?") not in self.marks]
        return 2 * sum(bool(TYPED.fullmatch(cell)) for cell in cells) > len(cells)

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
        values = sum(bool(TYPED.fullmatch(cell)) for cell in cells)
        return values, len(cells) - values

    def _repeats(self, at: int) -> list[bool]:
        """For each column of words that recur or follow a pattern, whether this row's is such."""
        row = self.filled[at]
        below = [cells for cells in self._below(at) if cells != row]  # not a repeated header
        repeats = []
        for column in row.keys() - self.typed:
            words = [cells[column] for cells in below if column in cells]
            patterns = [_DIGITS.sub("0", word) for word in words if _DIGITS.search(word)]
            is_like = patterns.count(_DIGITS.sub("0", row[column])) > max(len(words) / 2, 2)
            if is_like or row[column] in words or len(set(words)) < len(words):
                repeats.append(is_like or row[column] in words)
        return repeats

    def _rises(self, at: int) -> bool:
        """Whether the row's numbers are in order, as wavelengths or dates that name columns are."""
        cells = [cell for cell in self.filled[at].values() if TYPED.fullmatch(cell)]
        keys = list(map(natural_sort_key, cells))
        return len(set(cells)) == len(cells) and keys in (sorted(keys), sorted(keys, reverse=True))

    def _counts_up(self, at: int) -> bool:
        """Whether the row's numbers rise in even steps, as 0, 1, 2 or 2019, 2020 do."""
        cells = [cell for column, cell in self.filled[at].items() if column in self.typed]
        if len(cells) < 2 or not all(cell.isdecimal() and len(cell) < 9 for cell in cells):
            return False
        steps = {int(after) - int(before) for before, after in pairwise(cells)}
        return len(steps) == 1 and min(steps) > 0 and (len(cells) > 2 or steps == {1})


def _filled_cells(row: Row) -> dict[int, str]:
    return {at: text for at, cell in enumerate(row[:SAMPLE_COLUMNS]) if (text := tidy(cell))}


def _doubt(at: int, file: str) -> ValueError:
    return ValueError(
        f"Cannot tell whether row {at + 1} of {file} holds column names or data. "
        f"Give --header-row {at + 1} or --no-header."
    )
