"""Samples of a table of any size. They follow row numbers, so partitioning does not change them."""

import operator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dclassify.base.predictor import scoring_input
from dclassify.data.block import Block
from dclassify.data.parts import WEIGHT
from dclassify.data.randomness import derive_seed
from dclassify.data.table import Rows, Table
from dclassify.data.types import Floats
from dclassify.data.weightings import Sample
from dclassify.engine import Job, summarise

MAX_CELLS = 2**24  # of a sample of a wide table


def sample_values(model: Any, data: Any, n_rows: int) -> Floats:
    """The encoded features of all rows, or of about `n_rows` if there are more."""
    schema = replace(model.schema_, target=None)
    with Table(scoring_input(model, data), schema=schema) as table:
        rows = table.rows
        share = min(n_rows, MAX_CELLS // schema.n_columns) / rows.n_rows
        sample = Sample(rows.weighting, derive_seed(0, "explanation"), 0.0, share)
        return table.run(collect(rows.weighted(sample))).values


def collect(rows: Rows) -> Job[Block]:
    """The rows of positive weight as one block, with their weights and any target."""
    pieces = yield from summarise(partial(_piece, rows), operator.add)
    values, weights, target = map(np.concatenate, zip(*pieces, strict=True))
    if not len(values):
        raise ValueError("The sample has no rows. Give a larger max_rows.")
    return Block.of(values, target, sides={WEIGHT: weights})


def _piece(rows: Rows, block: Block) -> list[tuple[np.ndarray, ...]]:
    weights = rows.weights(block)
    chosen = np.flatnonzero(weights)
    target = block.target[chosen] if rows.schema.target else chosen[:0]
    return [(block.values_of(chosen), weights[chosen], target)]
