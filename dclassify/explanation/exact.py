"""Exact Shapley contributions for a model of trees.

An input that is left out follows every branch of its splits, in the shares of the training rows
(Lundberg and others, 2020). So no other rows are needed.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from dclassify.data.block import Block
from dclassify.data.inputs import slices
from dclassify.data.schema import Schema
from dclassify.data.types import Floats, Integers
from dclassify.engine import parallel_map, stop_if_cancelled
from dclassify.ensemble.integration.members import translated
from dclassify.explanation import kernels
from dclassify.explanation.scores import input_of_columns
from dclassify.serving.model import PlainModel
from dclassify.serving.operations import NUMPY


class ExactExplainer:
    def __init__(self, model: PlainModel, schema: Schema) -> None:
        """`schema` is that of the blocks, which may be a wrapper's around the model."""
        self._model, self._schema, trees = model, schema, model.trees
        inputs = input_of_columns(replace(model.schema, inputs=schema.inputs))
        self._split_inputs = inputs[trees.sources[trees.splits.column]]
        self._tree_of_node = np.searchsorted(trees.roots, np.arange(len(trees.cover)), "right") - 1
        self._shares = _known_shares(model), _unknown_shares(model)
        self._leaf_shares = _products_from_root(self._shares[1], trees.parent)
        self._leaf_shares[trees.n_children > 0] = 0
        points, weights = np.polynomial.legendre.leggauss(
            max(1, -(-min(trees.depth, len(set(inputs))) // 2))
        )
        self._quadrature = (points + 1) / 2, weights / 2

    def contributions(self, block: Block, output: int) -> Floats:
        """Rows by the inputs, and then the baseline."""
        model, trees = self._model, self._model.trees
        roots, start, value = self._terms(output)
        shape = trees.first_child, trees.n_children, self._split_inputs
        nodes = kernels.Nodes(*shape, *self._shares, trees.keeps, value)
        rows = translated(block, self._schema, model.schema).values

        def of_tile(tile: slice) -> Floats:
            stop_if_cancelled()
            encoded = (each.T.copy() for each in trees.encode(NUMPY, rows[tile]))
            path = kernels.Path.empty(trees.depth, len(self._quadrature[0]))
            found = np.zeros((len(self._schema.inputs), len(rows[tile])))
            arguments: Any = nodes, trees.splits, roots, *self._quadrature, *encoded, path, found
            kernels.add_contributions(*arguments)
            if model.votes is not None and trees.can_divide:
                self._add_whole_votes(rows[tile], output, value, found)
            return found.T

        found = np.concatenate(parallel_map(of_tile, slices(len(rows), kernels.TILE)))
        baseline = start + (self._leaf_shares * value).sum()
        return np.column_stack([found, np.full(len(found), baseline)])

    def _terms(self, output: int) -> tuple[Integers, float, Floats]:
        """The trees that add to this output, what they start from, and what each node adds."""
        model, trees = self._model, self._model.trees
        if model.votes is not None:
            votes = model.votes[self._tree_of_node] * (trees.value.argmax(axis=1) == output)
            return trees.roots, 0.0, model.factor * votes
        if len(model.start) == 1 and model.schema.n_classes == 2:  # the second class's log-odds
            sign = 1 if output else -1
            return trees.roots, sign * model.start[0], sign * model.factor * trees.value[:, 0]
        if trees.value.shape[1] == len(model.start):
            return trees.roots, model.start[output], model.factor * trees.value[:, output]
        turns = len(model.start)
        value = model.factor * trees.value[:, 0] * (self._tree_of_node % turns == output)
        return trees.roots[output::turns].copy(), model.start[output], value

    def _add_whole_votes(self, rows: Floats, output: int, value: Floats, found: Floats) -> None:
        """A tree gives a divided row one whole vote, and not the blend of its leaves' votes.

        The difference goes to the input for which the tree first had no branch.
        """
        model, trees = self._model, self._model.trees
        assert model.votes is not None
        stops = trees.stops(NUMPY, rows)
        divided = np.flatnonzero(trees.divides[stops])
        if not len(divided):
            return
        places, members = np.divmod(divided, trees.n_trees)
        owners, leaves, fractions = trees.divide(NUMPY, rows, places, stops[divided])
        blends = NUMPY.sum_by(owners, fractions[:, None] * trees.value[leaves], divided)
        whole = model.factor * model.votes[members] * (blends.argmax(axis=1) == output)
        blended = np.bincount(owners, fractions * value[leaves], len(divided))
        np.add.at(found, (self._split_inputs[stops[divided]], places), whole - blended)


def _known_shares(model: PlainModel) -> Floats:
    trees = model.trees
    shares = np.zeros(len(trees.cover))
    return np.divide(
        trees.cover, trees.cover[trees.parent], out=shares, where=trees.divides[trees.parent]
    )


def _unknown_shares(model: PlainModel) -> Floats:
    """Each node's share of the training rows of itself and its siblings, and 1 for a root."""
    trees = model.trees
    cover = np.maximum(trees.cover, kernels.LEAST_SHARE)
    cover[trees.roots] = 0
    totals = np.bincount(trees.parent, cover, len(cover))[trees.parent]
    return np.divide(cover, totals, out=np.ones(len(cover)), where=cover > 0)


def _products_from_root(shares: Floats, parent: Integers) -> Floats:
    products, above = shares.copy(), parent
    while (above != above[above]).any():  # each turn doubles the distance that `above` spans
        products, above = products * products[above], above[above]
    return products
