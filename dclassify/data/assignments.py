"""Three ways to give each row the number of a fold: dealt by class, by group, and in time.

Each is planned in one pass and is then a small recipe. A row's number depends on the seed and the
rows of the table, never on how they were cut into parts or blocks. What crosses the network is a
count per block and class, at most `MAX_BALANCED_GROUPS` groups, or `TIME_SAMPLE` times.
"""

import operator
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

import numpy as np
import pandas as pd

from dclassify.data.block import Block
from dclassify.data.randomness import derive_seed, row_uniforms
from dclassify.data.table import Rows
from dclassify.data.types import Floats, Integers
from dclassify.data.weightings import Weighting
from dclassify.engine import Job, summarise
from dclassify.jit import kernel

GROUPS = "groups"  # the names of the table's sides
TIME = "time"
MAX_BALANCED_GROUPS = 2**13
TIME_SAMPLE = 2**17


class Assignment(Hashable, Protocol):
    def numbers(self, block: Block) -> Integers:
        """Each row's number. That of a row of weight zero means nothing."""


@dataclass(frozen=True)
class Dealt:
    """Each class is shuffled and dealt out like cards, going on where the last class stopped."""

    parent: Weighting
    n_folds: int
    n_strata: int
    seed: int
    dealt_before: dict[int, Integers] = field(compare=False)  # per stratum, by a run's first row
    sizes: Integers = field(compare=False)

    def numbers(self, block: Block) -> Integers:
        strata = _strata(self.parent, self.n_strata, block)
        ranks = self.dealt_before[block.start].copy()
        return _shuffled_places(strata, ranks, self.sizes, self.seed) % self.n_folds


def deal(
    rows: Rows, n_folds: int, n_strata: int, seed: int, breaks: Sequence[int] = ()
) -> Job[Dealt]:
    """The result numbers the table's blocks, and runs of rows that start at one of `breaks`."""
    visit = partial(_count_runs, rows.weighting, n_strata, np.asarray(breaks, dtype=np.int64))
    runs = yield from summarise(visit, operator.or_)
    totals = np.cumsum([np.zeros(n_strata, dtype=np.int64), *runs.values()], axis=0)
    if totals[-1].sum() < n_folds:
        raise ValueError(
            f"{n_folds} folds need at least {n_folds} rows, but there are only "
            f"n_samples={totals[-1].sum()}. Use fewer folds."
        )
    dealt_before = dict(zip(runs, totals[:-1], strict=True))
    return Dealt(rows.weighting, n_folds, n_strata, seed, dealt_before, totals[-1])


def _strata(weighting: Weighting, n_strata: int, block: Block) -> Integers:
    """-1 for the rows of weight zero."""
    strata = block.target if n_strata > 1 else 0
    return np.where(weighting.weights(block) > 0, strata, -1).astype(np.int64)


def _count_runs(
    weighting: Weighting, n_strata: int, breaks: Integers, block: Block
) -> dict[int, Integers]:
    inside = np.unique(breaks[(breaks > block.start) & (breaks < block.start + len(block))])
    runs = np.split(_strata(weighting, n_strata, block), inside - block.start)
    counts = [np.bincount(run + 1, minlength=n_strata + 1)[1:] for run in runs]
    return dict(zip([block.start, *inside.tolist()], counts, strict=True))


@kernel
def _shuffled_places(strata: Integers, ranks: Integers, sizes: Integers, seed: int) -> Integers:
    """Each row's place in the deck, where the strata lie in turn. `ranks` counts the rows seen."""
    firsts = np.cumsum(sizes) - sizes
    half_bits = np.ones(len(sizes), dtype=np.int64)
    for stratum in range(len(sizes)):
        while 1 << 2 * half_bits[stratum] < sizes[stratum]:
            half_bits[stratum] += 1
    places = np.zeros(len(strata), dtype=np.int64)
    for row, stratum in enumerate(strata):
        if stratum >= 0:
            place = _permute(ranks[stratum], half_bits[stratum], seed + 8 * stratum)
            while place >= sizes[stratum]:  # following the cycle keeps it one-to-one
                place = _permute(place, half_bits[stratum], seed + 8 * stratum)
            places[row] = firsts[stratum] + place
            ranks[stratum] += 1
    return places


@kernel
def _permute(number: int, half_bits: int, key: int) -> int:
    """A Feistel network: a keyed permutation of the numbers under 4 ** half_bits, with no table."""
    mask = (1 << half_bits) - 1
    left, right = number >> half_bits, number & mask
    for turn in range(6):
        mixed = np.uint64(key + turn) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(right)
        mixed *= np.uint64(0xBF58476D1CE4E5B9)
        mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)
        left, right = right, left ^ (int(np.int64(mixed >> np.uint64(32))) & mask)
    return (left << half_bits) | right


@dataclass(frozen=True)
class Grouped:
    """A group goes whole to one fold: by a list, or at random if there are too many to list."""

    parent: Weighting
    n_folds: int
    n_strata: int
    seed: int
    fold_of: pd.Series | None = field(compare=False)

    def numbers(self, block: Block) -> Integers:
        groups = block.side(GROUPS) + 0.0  # -0.0 and 0.0 are one group
        if self.fold_of is not None:
            return self.fold_of.reindex(groups, fill_value=self.n_folds).to_numpy()
        hashes = pd.util.hash_array(pd.util.hash_array(groups) ^ np.uint64(self.seed))
        return (hashes % np.uint64(self.n_folds)).astype(np.int64)


def group(
    rows: Rows, n_folds: int, n_strata: int, seed: int, least: int | None = None
) -> Job[Grouped]:
    """There must be `least` groups, by default one for each fold. Fold 0 is filled first."""
    counts = yield from summarise(partial(_count_groups, rows.weighting, n_strata), _merge_groups)
    if counts is None:
        return Grouped(rows.weighting, n_folds, n_strata, seed, None)
    by_group = counts.unstack(fill_value=0)
    if len(by_group) < (least or n_folds):
        raise ValueError(
            f"{n_folds} folds need at least {n_folds} groups, but there are only {len(by_group)}. "
            "Use fewer folds."
        )
    fold_of = pd.Series(_balance(by_group.to_numpy(), n_folds, seed), by_group.index)
    return Grouped(rows.weighting, n_folds, n_strata, seed, fold_of)


def _count_groups(weighting: Weighting, n_strata: int, block: Block) -> pd.Series | None:
    strata = _strata(weighting, n_strata, block)
    present = pd.DataFrame({"group": _complete_side(block, GROUPS), "stratum": strata})[strata >= 0]
    return _unless_too_many(present.groupby(["group", "stratum"]).size())


def _merge_groups(left: pd.Series | None, right: pd.Series | None) -> pd.Series | None:
    if left is None or right is None:
        return None
    return _unless_too_many(pd.concat([left, right]).groupby(level=[0, 1]).sum())


def _unless_too_many(counts: pd.Series) -> pd.Series | None:
    return None if len(counts.index.unique(0)) > MAX_BALANCED_GROUPS else counts


def _balance(counts: Integers, n_folds: int, seed: int) -> Integers:
    """Large groups first, each to the fold that has the least of its classes, then fewest rows."""
    shares = counts / counts.sum(axis=0)
    sizes = counts.sum(axis=1)
    # Sizes are blurred, so that another seed gives other folds.
    order = np.argsort(-sizes * (1 + row_uniforms(seed, 0, len(sizes))), kind="stable")
    held, fold_sizes = np.zeros((n_folds, counts.shape[1])), np.zeros(n_folds)
    folds = np.empty(len(counts), dtype=np.int64)
    for index in order:
        fold = folds[index] = np.lexsort((fold_sizes, held @ shares[index]))[0]
        held[fold] += shares[index]
        fold_sizes[fold] += sizes[index]
    return folds


@dataclass(frozen=True)
class Spans:
    """Consecutive spans of time, or of row numbers. Equal times are never parted."""

    starts: tuple[float, ...]  # of every span but the first
    by_row_number: bool

    def numbers(self, block: Block) -> Integers:
        return np.searchsorted(self.starts, _times(self.by_row_number, block), side="right")


def cut_time(rows: Rows, n_spans: int, by_row_number: bool) -> Job[Spans]:
    """Spans of about equally many rows, found from a sample if the table is large."""
    rate = TIME_SAMPLE / (yield from rows.totals()).n_rows
    pieces = yield from summarise(
        partial(_sample_times, rows.weighting, rate, by_row_number), operator.add
    )
    times, counts = np.unique(np.concatenate(pieces), return_counts=True)
    if len(times) < n_spans:
        raise ValueError(
            f"{n_spans - 1} time-ordered folds need at least {n_spans} different times, but there "
            f"are only {len(times)}. Use fewer folds."
        )
    rows_before = np.cumsum(counts) - counts
    firsts = [0]
    for span in range(1, n_spans):
        nearest = int(np.abs(rows_before - counts.sum() * span / n_spans).argmin())
        firsts.append(min(max(nearest, firsts[-1] + 1), len(times) - n_spans + span))
    return Spans(tuple(times[firsts[1:]].tolist()), by_row_number)


def _sample_times(
    weighting: Weighting, rate: float, by_row_number: bool, block: Block
) -> list[Floats]:
    drawn = row_uniforms(derive_seed(0, TIME), block.start, len(block)) < rate
    return [_times(by_row_number, block)[drawn & (weighting.weights(block) > 0)]]


def _times(by_row_number: bool, block: Block) -> Floats:
    if by_row_number:
        return np.arange(block.start, block.start + len(block), dtype=np.float64)
    return _complete_side(block, TIME)


def _complete_side(block: Block, name: str) -> Floats:
    values = block.side(name)
    if np.isnan(values).any():
        raise ValueError(
            f"The folds' {name} column has missing values. Fill them, or leave those rows out."
        )
    return values
