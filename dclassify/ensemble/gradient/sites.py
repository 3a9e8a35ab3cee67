"""The two ways to reach the training rows. They grow the same trees.

A large table stays in its blocks, and each step of a tree is a pass over them. For a small one that
would cost more than the work, so its bins are gathered once and each tree is one call of a kernel.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from dclassify.data.block import Block
from dclassify.data.types import Bytes, Floats, Integers, Singles
from dclassify.data.weightings import Weighting
from dclassify.engine import (
    Job,
    Workspace,
    accumulate,
    gather,
    parallel_map,
    summarise,
    thread_shares,
)
from dclassify.ensemble.gradient.features import Features
from dclassify.ensemble.gradient.growth import Growth, advance_rows, advance_tree, grow_trees
from dclassify.ensemble.gradient.histograms import counting_space
from dclassify.ensemble.gradient.layout import Placement, Rules
from dclassify.ensemble.gradient.leaves import Round
from dclassify.ensemble.gradient.losses import Loss
from dclassify.ensemble.gradient.plan import Plan
from dclassify.ensemble.gradient.rowstate import RowState, new_placement, without_gradients
from dclassify.ensemble.gradient.splits import SearchSpace

T = TypeVar("T")

CELLS_PER_THREAD = 2**16  # of the trees that one thread grows; fewer do not pay for waking it
_NO_SUMS, _NO_HISTOGRAMS = np.empty((0, 0), np.int64), np.empty((0, 0, 0))


@dataclass(frozen=True)
class Problem:
    """All that stays fixed in a fit. It is the workspace's first item, and the rounds follow."""

    plan: Plan
    loss: Loss
    features: Features
    rules: Rules
    seed: int
    n_rows: int  # of positive weight
    weighting: Weighting
    held_out: tuple[Weighting, ...]  # by member; empty if the one member trains on all rows
    evaluation: tuple[Bytes, np.ndarray, Singles] | None  # the bins, targets and weights

    def weights(self, block: Block) -> Singles:
        """Members by rows, negative where the member holds the row out."""
        weights = self.weighting.weights(block)
        each = [weights - 2 * held.weights(block) for held in self.held_out]
        return np.array(each or [weights], np.float32)


class Rounds(Sequence[Round]):
    """The first rounds of a workspace. Unlike a list of them, it is small when pickled."""

    def __init__(self, space: Workspace, length: int) -> None:
        self.space, self.length = space, length

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, number: Any) -> Any:
        return self.space[1 + range(self.length)[number]]


class Gathered:
    """The rows of positive weight, all in this process."""

    def __init__(self, problem: Problem, bins: Bytes, target: np.ndarray, weights: Singles) -> None:
        self.problem, self.bins = problem, np.require(bins, None, ["C", "A", "W"])
        self.state = RowState(problem.loss, target, np.require(weights, None, ["C", "A", "W"]), 0)
        self._spare_memory: list[tuple[Any, ...]] = []

    @classmethod
    def fetch(cls, space: Workspace) -> Job["Gathered"]:
        problem: Problem = space[0]
        nbytes = problem.n_rows * (len(problem.rules.sources) + 8 + 4 * problem.plan.n_members)
        return cls(problem, *(yield from gather(partial(_take, space), _join, nbytes)))

    def visit(self, method: Callable[..., T], merge: Any, *arguments: Any) -> Job[T]:
        """A method of `RowState`, called with the bins and the arguments."""
        yield from ()
        return method(self.state, self.bins, *arguments)

    def grow(
        self, rounds: Rounds, spread: Singles, recipes: np.ndarray, nodes: np.ndarray
    ) -> Job[Integers]:
        """Fill in the nodes of the next round's trees, and return the sums of their leaves."""
        yield from ()
        rules, rows = self.problem.rules, self.state.gradients(self.bins)
        sums = np.zeros((*nodes.shape, 3), np.int64)
        if self.state.n_derived != len(rounds):
            self.state.derive(self.bins, rounds, spread)

        def grow_share(share: slice) -> None:
            try:
                memory = self._spare_memory.pop()
            except IndexError:
                placement = new_placement(len(self.bins), nodes.shape[1])
                memory = (*_tree_memory(self.problem), placement)
            trees = np.arange(len(nodes))[share]
            grow_trees(rows, trees, recipes, rules, *memory, counting_space(), nodes, sums)  # type: ignore[call-arg]
            self._spare_memory.append(memory)

        parallel_map(grow_share, thread_shares(len(nodes), -(-CELLS_PER_THREAD // self.bins.size)))
        self.state.leaves_round[:] = len(rounds)
        return sums


class InBlocks:
    """The rows where they lie. The methods are those of `Gathered`."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._growth, self._search_space = _tree_memory(problem)

    def visit(self, method: Callable[..., T], merge: Any, rounds: Rounds, *more: Any) -> Job[T]:
        return summarise(partial(_visit, method, rounds, more), merge)

    def grow(
        self, rounds: Rounds, spread: Singles, recipes: np.ndarray, nodes: np.ndarray
    ) -> Job[Integers]:
        rules, growth = self.problem.rules, self._growth
        sums = np.zeros((*nodes.shape, 3), np.int64)
        for tree, (own, recipe) in enumerate(zip(nodes, recipes, strict=True)):
            n_wanted = 0
            while True:
                n_wanted = advance_tree(own, recipe, n_wanted, rules, growth, self._search_space)
                grown, wanted = own[: growth.sizes[0]["nodes"]], growth.wanted[:n_wanted]
                places = np.column_stack([wanted[:, 0], np.arange(n_wanted)])
                step = _Step(rounds, spread, tree, recipes[tree : tree + 1], grown.copy(), places)
                if not n_wanted:
                    break
                shape = (n_wanted, *growth.histograms.shape[1:])
                growth.histograms[wanted[:, 1]] = yield from accumulate(
                    partial(np.zeros, shape), step.count, operator.iadd, 8 * int(np.prod(shape))
                )
            start = partial(np.zeros, (len(grown), 3), np.int64)
            sums[tree, : len(grown)] = yield from accumulate(start, step.sum_leaves, operator.iadd)  # type: ignore[misc]
        return sums


@dataclass(frozen=True)
class _Step:
    """What a growing tree asks of each block.

    A table beyond memory is read from disk in every step. So the steps between a tree's first and
    last leave the rows' scores where they are, and store only the rows' new order.
    """

    rounds: Rounds
    spread: Singles
    tree: int
    recipe: np.ndarray
    nodes: np.ndarray
    wanted: Integers

    def count(self, histograms: Floats, block: Block) -> None:
        self._advance(block, None, histograms, _NO_SUMS)

    def sum_leaves(self, sums: Integers, block: Block) -> None:
        state = self._derived_state(block)
        self._advance(block, state, _NO_HISTOGRAMS, sums)
        state.leaves_round[self.tree] = len(self.rounds)
        block.keep("rows", state, self.rounds.space)

    @cached_property
    def _writable(self) -> tuple[np.ndarray, ...]:
        """Arrays arrive read-only on other workers, and the kernel would be compiled anew."""
        return self.recipe.copy(), self.nodes.copy(), self.wanted.copy()

    def _derived_state(self, block: Block) -> RowState:
        space = self.rounds.space
        state = _state_of(block, space)
        if state.n_derived != len(self.rounds):
            state.derive(space[0].features.of(block, space), self.rounds, self.spread)
            block.keep("rows", state, space)
        return state

    def _advance(
        self, block: Block, state: RowState | None, histograms: Floats, sums: Integers
    ) -> None:
        space, (recipe, nodes, wanted) = self.rounds.space, self._writable
        problem: Problem = space[0]
        bins = problem.features.of(block, space)
        placement, n_placed = self._placement(block)
        if state is None and not n_placed:
            state = self._derived_state(block)
        rows = without_gradients(bins) if state is None else state.gradients(bins)
        placing = recipe[0], nodes, n_placed, placement
        counting = wanted, problem.rules.offsets, counting_space(), histograms
        advance_rows(rows, self.tree, *placing, *counting, sums)
        if not n_placed:
            block.keep("words", placement.words, space)
        progress = np.array([len(self.rounds), self.tree, len(nodes)])
        block.keep("order", (progress, placement.order, placement.ranges), space)

    def _placement(self, block: Block) -> tuple[Placement, int]:
        """The block's placement, and for how many of this tree's nodes it holds."""
        space = self.rounds.space
        words, kept = block.recall("words", space), block.recall("order", space)
        if words is None or kept is None:
            return new_placement(len(block), 2 * space[0].rules.max_leaves), 0
        n_rounds, tree, n_placed = kept[0].tolist()
        # A pass is repeated when a worker is lost, and may find the rows too far on.
        holds = (n_rounds, tree) == (len(self.rounds), self.tree) and n_placed < len(self.nodes)
        return Placement(words, *kept[1:]), n_placed if holds else 0


def _tree_memory(problem: Problem) -> tuple[Growth, SearchSpace]:
    growth = Growth.allocate(problem.rules, problem.plan.depth_limit)
    return growth, SearchSpace.allocate(len(problem.rules.sources))


def _state_of(block: Block, space: Workspace) -> RowState:
    problem: Problem = space[0]
    state = block.recall("rows", space)
    return state or RowState(problem.loss, block.target, problem.weights(block), block.start)


def _visit(method: Callable[..., T], rounds: Rounds, more: tuple[Any, ...], block: Block) -> T:
    space = rounds.space
    state = _state_of(block, space)
    summary = method(state, space[0].features.of(block, space), rounds, *more)
    block.keep("rows", state, space)
    return summary


def _take(space: Workspace, block: Block) -> tuple[np.ndarray, ...]:
    weights = space[0].weights(block)
    present = slice(None) if weights[0].all() else weights[0] != 0
    return space[0].features.of(block, space)[present], block.target[present], weights[:, present]


def _join(pieces: list[tuple[np.ndarray, ...]]) -> tuple[np.ndarray, ...]:
    bins, targets, weights = zip(*pieces, strict=True)
    return np.concatenate(bins), np.concatenate(targets), np.hstack(weights)
