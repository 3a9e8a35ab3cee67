"""The probability tables of a forest of columns, each of which also depends on the class.

A column without a parent gets additive smoothing. One with a parent is counted where both are
known and is drawn towards its unlinked table, so a rare parent value falls back on naive Bayes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.special import softmax

from dclassify.bayes.counting import count_links
from dclassify.bayes.forest import NO_PARENT, Link, orient, parents_first
from dclassify.bayes.inference import log_likelihoods
from dclassify.data.block import Block
from dclassify.data.types import Codes, Floats, Integers
from dclassify.discrete.coding import Coding, check_room, starts_of
from dclassify.discrete.tally import Tally
from dclassify.engine import Job
from dclassify.records import stored_as

# The weight, in rows, of a column's unlinked table within its linked one (Friedman et al., 1997).
FALLBACK_ROWS = 5


@stored_as("bayes.Network")
@dataclass(frozen=True, eq=False)
class Network:
    """`tables` is laid out as `inference` describes."""

    prior: Floats
    parents: Integers
    sizes: Integers
    tables: Floats

    @property
    def links(self) -> list[Link]:
        """As (parent, child)."""
        pairs = enumerate(self.parents.tolist())
        return [(parent, child) for child, parent in pairs if parent != NO_PARENT]

    def table(self, column: int) -> Floats:
        """Parent's values x values x classes."""
        starts = _table_starts(self.parents, self.sizes)
        entries = self.tables[starts[column] : starts[column + 1]]
        return entries.reshape(-1, self.sizes[column], len(self.prior))

    def probabilities(self, codes: Codes) -> Floats:
        order = np.array(parents_first(self.parents)[::-1], np.int64)
        arrays = (self.parents, self.sizes, _table_starts(self.parents, self.sizes), self.tables)
        with np.errstate(divide="ignore"):  # a class without rows has a prior of 0
            log_prior, log_tables = np.log(self.prior), np.log(self.tables)
        parents, sizes, starts, tables = map(np.array, arrays)
        scores = log_likelihoods(codes, order, parents, sizes, starts, tables, log_tables)
        return softmax(scores + log_prior, axis=1)


def learn_network(
    tally: Tally, coding: Coding, margins: Integers, links: Sequence[Link], alpha: float
) -> Job[Network]:
    sizes, slots = coding.sizes, coding.slot_starts
    # A tree hangs from its most complete column, whose table then loses the fewest rows.
    roots = np.argsort(margins[slots[:-1]].sum(axis=1), kind="stable").tolist()
    parents = orient(len(sizes), links, roots)
    starts = _table_starts(parents, sizes)
    shape = (int(starts[-1]), margins.shape[1])
    check_room(shape[0] * shape[1], "The tables need", "Lower max_levels, or use fewer links.")
    tables = np.zeros(shape)
    if links:
        counts = yield from tally.count(shape, partial(_add_links, coding, parents))
        tables = tally.as_weight(counts)
    for column, (low, high) in enumerate(pairwise(slots)):
        unlinked = _shares(tally.as_weight(margins[low + 1 : high]) + alpha)
        table = tables[starts[column] : starts[column + 1]].reshape(-1, *unlinked.shape)
        table[:] = _shares(table + FALLBACK_ROWS * alpha * unlinked)
    return Network(tally.totals.class_weights / tally.totals.weight, parents, sizes, tables)


def _shares(counts: Floats) -> Floats:
    counts = np.maximum(counts, np.finfo(np.float64).tiny ** 0.5)  # however small alpha is
    return counts / counts.sum(axis=-2, keepdims=True)


def _table_starts(parents: Integers, sizes: Integers) -> Integers:
    return starts_of(sizes * np.where(parents == NO_PARENT, 1, sizes[parents]))


def _add_links(
    coding: Coding, parents: Integers, block: Block, weights: Integers, counts: Integers
) -> None:
    sizes = np.array(coding.sizes)
    starts = _table_starts(parents, sizes)
    count_links(coding.apply(block), block.target, weights, parents, sizes, starts, counts)
