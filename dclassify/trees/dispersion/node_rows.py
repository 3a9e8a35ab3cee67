"""A node's rows, and sums over them. They lie either in one place or across the table's blocks."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from dclassify.data.block import Block
from dclassify.data.table import Rows
from dclassify.data.types import Bytes, Floats, Integers
from dclassify.engine import Job, Workspace, gather, summarise
from dclassify.trees.kernels.layout import NO_BRANCH, SMALLEST_DIVISIBLE
from dclassify.trees.levels import TreeBins
from dclassify.trees.settings import RowFractions

T = TypeVar("T")


class Split(NamedTuple):
    column: int
    route: Bytes  # each bin's branch; NO_BRANCH if it has no rows, or for gaps that are divided
    shares: Floats  # of the weight that has a branch
    rows: Floats  # about, by branch
    gain: float  # in weight times dispersion

    def taking(self, branch: int, codes: Bytes, fractions: Floats) -> Floats:
        """What goes down a branch of rows that have these bins in the split column."""
        is_divisible = fractions >= SMALLEST_DIVISIBLE
        share = np.where(is_divisible, self.shares[branch], branch == self.shares.argmax())
        taken = self.route[codes]
        return fractions * np.where(taken == NO_BRANCH, share, taken == branch)


class Batch(NamedTuple):
    """Some of a node's rows."""

    codes: Bytes  # rows by columns
    targets: Floats
    weights: Floats  # of the whole rows
    fractions: Floats


class NodeRows(Protocol):
    def total(self, measure: Callable[[Batch], T]) -> Job[T]:
        """The sum of `measure` over the batches."""

    def branch(self, split: Split, branch: int) -> "NodeRows": ...


@dataclass(frozen=True)
class GatheredRows:
    batch: Batch

    def total(self, measure: Callable[[Batch], T]) -> Job[T]:
        yield from ()
        return measure(self.batch)

    def branch(self, split: Split, branch: int) -> "GatheredRows":
        codes, targets, weights, fractions = self.batch
        fractions = split.taking(branch, codes[:, split.column], fractions)
        kept = fractions.nonzero()[0]
        return GatheredRows(Batch(codes[kept], targets[kept], weights[kept], fractions[kept]))


@dataclass(frozen=True)
class SpreadRows:
    """The rows that follow a path. Blocks cache them, and can find them again from the root."""

    space: Workspace  # holds the table's rows, their bins and `within`
    path: tuple[tuple[Split, int], ...] = ()

    @classmethod
    def root(
        cls, space: Workspace, rows: Rows, bins: TreeBins, within: RowFractions | None
    ) -> "SpreadRows":
        space.append((rows, bins, within))
        return cls(space)

    def total(self, measure: Callable[[Batch], T]) -> Job[T]:
        return summarise(partial(self._measure, measure), operator.add)

    def branch(self, split: Split, branch: int) -> "SpreadRows":
        return replace(self, path=(*self.path, (split, branch)))

    def gather(self, finish: Callable[[GatheredRows], T], n_rows: float) -> Job[T]:
        schema = self.space[0][0].schema
        per_row = schema.n_columns + 8 * len(schema.target_names) + 16
        return gather(self._batch, partial(_finish_joined, finish), int(3 * n_rows * per_row))

    def _measure(self, measure: Callable[[Batch], T], block: Block) -> T:
        return measure(self._batch(block))

    def _batch(self, block: Block) -> Batch:
        rows, bins, _ = self.space[0]
        places, fractions = self._places(block, len(self.path))
        targets = block.target.reshape(len(block), -1)[places]
        return Batch(
            bins.of(block, self.space)[places], targets, rows.weights(block)[places], fractions
        )

    def _places(self, block: Block, depth: int) -> tuple[Integers, Floats]:
        key = tuple(branch for _, branch in self.path[:depth])
        if (known := block.recall(key, self.space)) is not None:
            return known
        rows, bins, within = self.space[0]
        if depth:
            places, fractions = self._places(block, depth - 1)
            split, branch = self.path[depth - 1]
            fractions = split.taking(
                branch, bins.of(block, self.space)[places, split.column], fractions
            )
        else:
            places = np.flatnonzero(rows.weights(block) > 0)
            fractions = np.ones(len(places)) if within is None else within(block)[places]
        found = places[fractions > 0], fractions[fractions > 0]
        block.keep(key, found, self.space)
        return found


def _finish_joined(finish: Callable[[GatheredRows], T], batches: list[Batch]) -> T:
    return finish(GatheredRows(Batch._make(map(np.concatenate, zip(*batches, strict=True)))))
