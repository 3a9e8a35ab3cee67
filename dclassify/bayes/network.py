"""The probability tables of a forest of columns, each of which also depends on the class.

A column without a parent gets additive smoothing. One with a parent is counted where both are
known and is drawn towards its unlinked table, so a rare parent value falls back on naive Bayes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.special import softmax

from dclassify.base.state import require, require_array, require_indices
from dclassify.bayes.counting import count_links
from dclassify.bayes.forest import NO_PARENT, Link, orient, parents_first
from dclassify.bayes.inference import log_likelihoods
from dclassify.data.block import Block
from dclassify.data.types import Codes, Floats, Integers
from dclassify.discrete.coding import Coding, check_room, starts_of
from dclassify.discrete.gaps import gaps_tell_the_class
from dclassify.discrete.tally import Tally
from dclassify.engine import Job
from dclassify.records import stored_as

# The weight, in rows, of a column's unlinked table within its linked one (Friedman et al., 1997).
FALLBACK_ROWS = 5
# Two columns are missing together if both are, in this share of the rows that miss either.
TOGETHER = 0.75
MAX_GAP_COLUMNS = 1024


@stored_as("bayes.Network")
@dataclass(frozen=True, eq=False)
class Network:
    """`tables` is laid out as `inference` describes.

    In the columns `gaps`, being missing is evidence, with the chances `gap_rates` by class.
    """

    prior: Floats
    parents: Integers
    sizes: Integers
    tables: Floats
    gaps: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    gap_rates: Floats = field(default_factory=lambda: np.empty(0))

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
        for column, rates in zip(self.gaps, self.gap_rates, strict=True):
            scores += np.log([1 - rates, rates])[(codes[:, column] < 0).astype(np.intp)]
        return softmax(scores + log_prior, axis=1)

    def check(self, sizes: Integers, n_classes: int) -> None:
        """Refuse a loaded network unless it is a forest over columns of these sizes."""
        require_array("the class shares", self.prior, np.float64, [n_classes])
        require_indices("the sizes of the tables", self.sizes, sizes.shape, sizes + 1, sizes)
        require_indices("the parents", self.parents, sizes.shape, len(sizes), NO_PARENT)
        require(len(parents_first(self.parents)) == len(sizes), "a cycle of links")
        n_entries = int(_table_starts(self.parents, sizes)[-1])
        require_array("the probability tables", self.tables, np.float64, [n_entries, n_classes])
        require((self.tables >= 0).all() and (self.prior >= 0).all(), "a probability")
        require_indices("the columns with gaps", self.gaps, [None], len(sizes))
        if len(self.gaps) or len(self.gap_rates):
            require_array("the rates of gaps", self.gap_rates, float, [len(self.gaps), n_classes])


def learn_network(
    tally: Tally,
    coding: Coding,
    margins: Integers,
    links: Sequence[Link],
    alpha: float,
    prior: Floats,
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
    return Network(prior, parents, sizes, tables)


def with_gaps(
    network: Network, tally: Tally, coding: Coding, margins: Integers, alpha: float
) -> Job[Network]:
    """The network, with the evidence of the gaps that tell the class.

    Of columns that are missing together, such as a skipped part of a form, only the first counts.
    """
    totals, missing = tally.totals.class_weights, tally.as_weight(margins[coding.slot_starts[:-1]])
    columns = np.flatnonzero([gaps_tell_the_class(each, totals) for each in missing])
    columns = columns[:MAX_GAP_COLUMNS]
    if not len(columns):
        return network
    if len(columns) > 1:
        both = yield from tally.count((len(columns),) * 2, partial(_add_gaps, coding, columns))
        either = both.diagonal() + both.diagonal()[:, None] - both
        columns = columns[~np.tril(both >= TOGETHER * either, -1).any(axis=1)]
    counts = missing[columns]
    overall = counts.sum(axis=1, keepdims=True) / totals.sum()
    rates = ((counts + 2 * alpha * overall) / (totals + 2 * alpha)).clip(1e-15, 1 - 1e-15)
    return replace(network, gaps=columns, gap_rates=rates)


def _add_gaps(
    coding: Coding, columns: Integers, block: Block, weights: Integers, counts: Integers
) -> None:
    """For each pair of the columns, the number of rows that miss both."""
    gaps = (coding.apply(block)[:, columns] < 0)[weights > 0].astype(np.float32)
    counts += (gaps.T @ gaps).astype(np.int64)  # exact, since a block has fewer than 2**24 rows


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
