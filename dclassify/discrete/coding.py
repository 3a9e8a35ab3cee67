"""Turning every column into a few numbered values: intervals of numbers, or levels.

One pass sums each class's weight in the table's fine bins and in the levels, under the learner's
own weighting, so a row of zero weight shapes neither the cuts nor the list of levels. Its summary
has at most 255 counts per numeric column and class.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from dclassify.base import check_choice, check_integer
from dclassify.base.state import require, require_array, require_indices
from dclassify.data.bins import MAX_BINS, Bins, find_bins
from dclassify.data.block import Block
from dclassify.data.schema import Schema
from dclassify.data.table import Rows
from dclassify.data.types import Codes, Floats, Integers, Mask
from dclassify.discrete.counting import count_bins, count_slots, encode
from dclassify.discrete.cuts import SUPERVISED, equal_count_cuts, supervised_cuts
from dclassify.discrete.gaps import gaps_tell_the_class
from dclassify.discrete.tally import Tally
from dclassify.engine import Job, parallel_map, summarise
from dclassify.records import stored_as

DISCRETIZERS = ("equal_width", "equal_count", *SUPERVISED)
MISSING = -1
MAX_COUNTS = 2**26


def starts_of(sizes: Sequence[int] | Integers) -> Integers:
    """Where each of several runs begins in one array, and then where the last one ends."""
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


@stored_as("discrete.Coding")
@dataclass(frozen=True, eq=False)
class Coding:
    """`entries[starts[j]:starts[j + 1]]` are the cuts of a numeric column, where value v is
    cuts[v - 1] < x <= cuts[v]; or the value of each level of a category, `MISSING` if unseen.
    In the columns `gaps`, being missing is one more value, the last."""

    is_category: Mask
    sizes: Integers
    starts: Integers
    entries: Floats
    gaps: Integers = field(default_factory=lambda: np.empty(0, np.int64))

    @property
    def slot_starts(self) -> Integers:
        return starts_of(self.sizes + 1)

    def of_column(self, column: int) -> Floats:
        return self.entries[self.starts[column] : self.starts[column + 1]]

    def apply(self, block: Block) -> Codes:
        gap_codes = np.full(len(self.sizes), MISSING)
        gap_codes[self.gaps] = self.sizes[self.gaps] - 1
        arrays = (self.is_category, self.starts, self.entries, gap_codes)
        return encode(block.values, *map(np.array, arrays))  # a kernel takes writable arrays

    def check(self, schema: Schema) -> None:
        """Refuse a loaded coding that does not fit its schema."""
        n_columns = schema.n_columns
        require_array("the kinds of columns", self.is_category, np.bool_, [n_columns])
        require_array("the cuts", self.entries, np.float64, [None])
        require_indices("the starts of the cuts", self.starts, [n_columns + 1], np.inf)
        require_indices("the gaps", self.gaps, [None], n_columns)
        lengths, is_category = np.diff(self.starts), self.is_category
        require(self.starts[0] == 0 and self.starts[-1] == len(self.entries), "the number of cuts")
        require((lengths >= 0).all() and (is_category == schema.is_category).all(), "the coding")
        require((lengths == schema.n_levels)[is_category].all(), "the number of levels")
        require((self.entries[is_category.repeat(lengths)] >= MISSING).all(), "a level's value")
        sizes = _sizes(list(map(self.of_column, range(n_columns))), is_category, self.gaps)
        require_indices("the numbers of values", self.sizes, [n_columns], sizes + 1, sizes)


def check_discretizer(discretizer: str, n_bins: int | str) -> None:
    check_choice("discretizer", discretizer, DISCRETIZERS)
    check_integer("n_bins", n_bins, at_least=2, at_most=MAX_BINS, also=["auto"])


def check_room(n_counts: int, what: str, remedy: str) -> None:
    if n_counts > MAX_COUNTS:
        raise ValueError(f"{what} {n_counts:,} counts; the limit is {MAX_COUNTS:,}. {remedy}")


def learn_coding(
    tally: Tally, discretizer: str, n_bins: int | str, max_levels: int, learn_gaps: bool = False
) -> Job[Coding]:
    """`tally` must count in rows. With `learn_gaps`, gaps that tell the class become a value."""
    schema = tally.rows.schema
    is_category = schema.is_category.astype(bool)
    bins = yield from find_bins(tally.rows, fine_tails=schema.revision > 1)
    starts = starts_of(np.where(is_category, schema.n_levels, bins.n_bins))
    shape = (int(starts[-1]), schema.n_classes)
    check_room(math.prod(shape), "The columns and classes need", "Leave out some columns.")
    counts = yield from tally.count(shape, partial(_add_bins, bins, is_category, starts))
    by_column = np.split(tally.as_weight(counts), starts[1:-1])
    asked = None if isinstance(n_bins, str) else n_bins
    n_intervals = asked or max(2, math.ceil(math.log2(1 + tally.totals.weight)))  # Sturges' rule
    if discretizer == "equal_width":
        greater: Callable[[Floats, Floats], Floats] = np.fmax
        extremes = yield from summarise(partial(_extremes, tally.rows), greater)

    def entries_of(column: int) -> Floats:
        counts = by_column[column]
        if is_category[column]:
            return _level_values(counts.sum(axis=1), schema.columns[column].levels, max_levels)
        if discretizer == "equal_width":
            return _equal_width_cuts(-extremes[0, column], extremes[1, column], n_intervals)
        filled = np.flatnonzero(counts.any(axis=1))
        if discretizer == "equal_count":
            above = equal_count_cuts(counts[filled].sum(axis=1), n_intervals)
        else:
            above = supervised_cuts(counts[filled], discretizer, asked)
        # Where this weighting leaves fine bins empty, the cut goes in the middle of the gap.
        return bins.cuts[column, (filled[above - 1] + filled[above] - 1) // 2]

    entries = parallel_map(entries_of, range(schema.n_columns))
    totals = tally.totals.class_weights
    tell = (gaps_tell_the_class(totals - counts.sum(axis=0), totals) for counts in by_column)
    gaps = np.flatnonzero(list(tell) if learn_gaps else [])
    lengths = [len(each) for each in entries]
    flat = np.concatenate([np.empty(0), *entries])
    return Coding(is_category, _sizes(entries, is_category, gaps), starts_of(lengths), flat, gaps)


def count_margins(tally: Tally, coding: Coding) -> Job[Integers]:
    """Slots by classes. Each column has a slot for missing, and then one for each value."""
    shape = (int(coding.slot_starts[-1]), tally.rows.schema.n_classes)
    return tally.count(shape, partial(_add_slots, coding))


def _sizes(entries: Sequence[Floats], is_category: Mask, gaps: Integers) -> Integers:
    last_values = [
        each.max(initial=0) if category else len(each)
        for each, category in zip(entries, is_category, strict=True)
    ]
    return np.array(last_values, np.int64) + 1 + np.isin(np.arange(len(entries)), gaps)


def _level_values(weights: Floats, levels: Sequence[str], max_levels: int) -> Floats:
    """The heaviest level first, and equal ones by name. The last value pools the rarest."""
    by_name = np.argsort(np.array(levels, object))
    ranked = by_name[np.argsort(-weights[by_name], kind="stable")]
    values = np.minimum(np.argsort(ranked), max_levels - 1)
    return np.where(weights > 0, values, MISSING).astype(np.float64)


def _equal_width_cuts(low: float, high: float, n_intervals: int) -> Floats:
    if not low < high:
        return np.empty(0)
    cuts = np.unique(low + (high / n_intervals - low / n_intervals) * np.arange(1, n_intervals))
    return cuts[cuts < high] if cuts[0] < high else np.array([low])


def _extremes(rows: Rows, block: Block) -> Floats:
    """Each column's least value, negated so that both merge alike, and its greatest."""
    values = block.values[rows.weights(block) > 0]
    return np.array([np.fmax.reduce(side, initial=np.nan) for side in (-values, values)])


def _add_bins(
    bins: Bins,
    is_category: Mask,
    starts: Integers,
    block: Block,
    weights: Integers,
    counts: Integers,
) -> None:
    count_bins(block.values, bins.of(block), block.target, weights, is_category, starts, counts)


def _add_slots(coding: Coding, block: Block, weights: Integers, counts: Integers) -> None:
    count_slots(coding.apply(block), block.target, weights, coding.slot_starts, counts)
