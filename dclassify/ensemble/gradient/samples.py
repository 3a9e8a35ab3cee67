"""Bounded samples of rows: of the target for robust losses, and of an `eval_set`."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dclassify.data.block import Block
from dclassify.data.randomness import derive_seed
from dclassify.data.schema import Schema, listing
from dclassify.data.table import Rows, Table
from dclassify.data.types import Floats
from dclassify.data.weightings import Sample, Weighting
from dclassify.engine import Job, gather

TARGET_ROWS = 2**16
EVALUATION_CELLS = 2**24


class SampledRows(NamedTuple):
    target: np.ndarray
    weights: Floats
    values: Floats


def sample_rows(rows: Rows, size: int, with_values: bool) -> Job[SampledRows]:
    """All rows of positive weight if there are at most `size`, and otherwise about that many."""
    n_rows = (yield from rows.totals()).n_rows
    sample = Sample(rows.weighting, derive_seed(0, "gradient"), 0.0, size / n_rows)
    nbytes = 8 * min(size, n_rows) * (2 + rows.schema.n_columns * with_values)
    return (yield from gather(partial(_take, sample, with_values), _join, nbytes))


def sample_to_stop_on(rows: Rows) -> Job[SampledRows]:
    size = EVALUATION_CELLS // (rows.schema.n_columns + rows.schema.n_classes)
    sample = yield from sample_rows(rows, size, with_values=True)
    return sample._replace(weights=sample.weights / sample.weights.mean())


def read_eval_set(eval_set: Any, schema: Schema) -> SampledRows:
    """The rows of (X, y) or (X, y, sample_weight), read as the training table was."""
    if isinstance(eval_set, list) and len(eval_set) == 1:
        eval_set = eval_set[0]
    if not isinstance(eval_set, tuple) or len(eval_set) not in (2, 3) or eval_set[1] is None:
        raise ValueError("eval_set must be one tuple: (X, y) or (X, y, sample_weight).")
    with Table(*eval_set, schema=schema) as table:
        if new := table.schema.classes[schema.n_classes :].tolist():
            raise ValueError(f"eval_set has classes that the training rows lack: {listing(new)}.")
        sample = table.run(sample_to_stop_on(table.rows))
    sample.values[:, schema.is_category] = _known_levels(sample.values, schema)
    return sample


def _known_levels(values: Floats, schema: Schema) -> Floats:
    """A level that training never saw is a gap, as it is in prediction."""
    levels = values[:, schema.is_category]
    return np.where(levels < schema.n_levels[schema.is_category], levels, np.nan)


def _take(sample: Weighting, with_values: bool, block: Block) -> tuple[np.ndarray, ...]:
    weights = sample.weights(block)
    chosen = np.flatnonzero(weights)
    values = block.values_of(chosen) if with_values else np.empty((len(chosen), 0))
    return block.target[chosen], weights[chosen], values


def _join(pieces: list[tuple[np.ndarray, ...]]) -> SampledRows:
    return SampledRows(*map(np.concatenate, zip(*pieces, strict=True)))
