"""Prediction with one tree: where rows stop, and what the tree answers there.

A row stops at a leaf, or at a node that has no branch for its gap or its level. `unmatched` decides
what it gets then. Rows go down by their bins if the block has some that fit the tree, as it does in
training, and otherwise by their values. Both ways lead to the same nodes.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from dclassify.data.bins import Bins, latest_bins
from dclassify.data.block import Block
from dclassify.data.types import Codes, Floats, Integers
from dclassify.trees.kernels import walk
from dclassify.trees.kernels.layout import SMALLEST_DIVISIBLE
from dclassify.trees.kernels.walk import Splits, Visits

UNMATCHED = ("children", "node", "undecided")
UNDECIDED = -1
VISITS_PER_BATCH = 2**17


class Router:
    """A `Tree` in the forms that the walking kernels read."""

    def __init__(self, tree: Any) -> None:
        self._splits = Splits._make(_writable(getattr(tree, name)) for name in Splits._fields)
        self._weight, self._value = _writable(tree.weight), tree.value
        self._is_split = ~tree.is_leaf
        mean_depth = (tree.rows @ self._is_split) / max(tree.rows[0], 1.0)
        self._usual_depth = int(min(mean_depth + 0.05, len(tree)))
        self._on_bins: tuple[Bins | None, Any] = (None, None)
        self.committee: Any = None  # an ensemble keeps its packed trees with the first of them

    def stops(self, block: Block) -> np.ndarray:
        """The node at which each row stops."""
        stops, moving = np.zeros(len(block), np.uint32), np.empty(walk.TILE, np.uint32)
        walk.find_stops(*self._steps_and_rows(block), self._usual_depth, moving, stops)
        return stops

    def labels(self, block: Block, unmatched: str) -> Codes:
        """The likeliest class, the first of them in a tie, or `UNDECIDED`."""
        stops = self.stops(block)
        labels = self.leaf_labels.take(stops)
        if len(stuck := np.flatnonzero(labels == UNDECIDED)):
            values = self.unmatched_values(block.values_of(stuck), stops[stuck], unmatched)
            labels[stuck] = likeliest(values)
        return labels

    def values(self, block: Block, unmatched: str) -> Floats:
        """Rows by class shares or by targets; NaN where undecided."""
        return self.labels_and_values(block, unmatched)[1]

    def labels_and_values(self, block: Block, unmatched: str) -> tuple[Codes, Floats]:
        stops = self.stops(block).astype(np.intp)
        labels, values = self.leaf_labels.take(stops), self._value.take(stops, axis=0)
        if len(stuck := np.flatnonzero(labels == UNDECIDED)):
            values[stuck] = self.unmatched_values(block.values_of(stuck), stops[stuck], unmatched)
            labels[stuck] = likeliest(values[stuck])
        return labels, values

    def unmatched_values(self, values: Floats, stops: np.ndarray, unmatched: str) -> Floats:
        """The answers for rows that stopped at splits."""
        if unmatched == "node":
            return self._value.take(stops, axis=0)
        answers = np.full((len(stops), self._value.shape[1]), np.nan)
        if unmatched == "children":
            for leaves in self._visits(values, np.arange(len(stops)), stops, 0.0, True):
                rows = np.arange(leaves.rows[0], leaves.rows[-1] + 2)
                shares = (leaves.fractions, leaves.nodes, leaves.rows.searchsorted(rows))
                shape = (len(rows) - 1, len(self._weight))
                blends = csr_array(shares, shape) @ getattr(self._value, "matrix", self._value)
                answers[rows[:-1]] = blends.toarray() if issparse(blends) else blends
        return answers

    def visits(self, values: Floats, rows: Integers) -> Iterator[Visits]:
        """Every node that some rows of `values` pass, divided as in training.

        They come in batches, and each batch overwrites the one before.
        """
        return self._visits(values, rows, np.zeros_like(rows), SMALLEST_DIVISIBLE, False)

    @cached_property
    def leaf_labels(self) -> Codes:
        """Each leaf's likeliest class, and `UNDECIDED` for the other nodes."""
        return np.where(self._is_split, UNDECIDED, self._value.argmax(axis=1)).astype(np.int32)

    def _visits(
        self, values: Floats, rows: Integers, starts: np.ndarray, smallest: float, only_leaves: bool
    ) -> Iterator[Visits]:
        size = min(VISITS_PER_BATCH, 32 * len(rows)) + len(self._weight) + 1
        out = Visits(np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size))
        rows, starts = rows.astype(np.int64), starts.astype(np.int64)
        while len(rows):
            n_rows, n_visits = walk.list_visits(
                self._splits, self._weight, values, rows, starts, smallest, only_leaves, out
            )
            yield Visits._make(array[:n_visits] for array in out)
            rows, starts = rows[n_rows:], starts[n_rows:]

    def _steps_and_rows(self, block: Block) -> tuple[Any, Any, Any, Any]:
        if (bins := latest_bins(block)) is not None:
            laid_out_for, tables = self._on_bins
            if laid_out_for is not bins:
                self._on_bins = (bins, tables := self._lay_out(bins))
            if tables is not None:
                return tables[0], None, tables[1], bins.of(block)
        return self._value_steps, self._splits, None, block.values

    @cached_property
    def _value_steps(self) -> np.ndarray:
        steps = np.empty(len(self._weight), walk.VALUE_STEP)
        walk.lay_out_values(self._splits, steps)
        return steps

    def _lay_out(self, bins: Bins) -> tuple[np.ndarray, np.ndarray] | None:
        steps = np.empty(len(self._weight), walk.BIN_STEP)
        size = 1 + (bins.n_bins[self._splits.column[self._is_split]] + 1).sum()
        tables = np.empty(size, np.uint8)
        fits = walk.lay_out_bins(self._splits, *bins.writable, steps, tables)
        return (steps, tables) if fits else None


def likeliest(values: Floats) -> Integers:
    return np.where(np.isnan(values[:, 0]), UNDECIDED, values.argmax(axis=1))


def _writable(array: np.ndarray) -> np.ndarray:
    return array if array.flags.carray else array.copy()
