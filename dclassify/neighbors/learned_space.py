"""`scale="learned"`: the kernel machines' learned metric, kept if it finds better neighbours.

That metric was judged by a Gaussian machine, and what helps it may not help a vote of neighbours.
So the rows of a sample, gathered on one worker, are predicted from one another with and without it.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dclassify.data.block import Block
from dclassify.data.encoding import Encoder, find_encoder
from dclassify.data.randomness import derive_seed, row_uniforms
from dclassify.data.schema import Schema
from dclassify.data.table import Rows
from dclassify.data.types import Floats
from dclassify.engine import Job, gather, together
from dclassify.neighbors.space import Space, find_space
from dclassify.neighbors.storage import StoredBlock
from dclassify.neighbors.voting import Voters
from dclassify.svm.metric import Metric
from dclassify.svm.metric_learning import learn_metric

_SAMPLE_ROWS, _SAMPLE_CELLS = 12_000, 2**22
_FOLDS = 4
_STANDARD_ERRORS = 2.0  # by which the learned space must lower the loss

_Sample = tuple[np.ndarray, ...]  # values, target, weights and folds


def learn_space(rows: Rows, k: int, squared: bool) -> Job[Space]:
    """The learned space if it is clearly better for `k` neighbours, and else the robust one."""
    jobs: list[Job[Any]] = [find_space(rows, "robust"), find_encoder(rows, "robust"), rows.totals()]
    plain, encoder, totals = yield from together(jobs)
    metric, _ = yield from learn_metric(rows, encoder)
    if metric is None:
        return plain
    learned = _under_metric(plain, encoder, metric, rows.schema)
    size = min(_SAMPLE_ROWS, _SAMPLE_CELLS // rows.schema.n_columns)
    take = partial(_draw, rows, size / totals.n_rows)
    judge = partial(_is_better, learned, plain, rows.schema, k, squared)
    return learned if (yield from gather(take, judge, 32 * size * plain.width)) else plain


def _under_metric(plain: Space, encoder: Encoder, metric: Metric, schema: Schema) -> Space:
    """The metric's columns are the encoder's, where a category has one for each level."""
    places, factor = encoder.starts[plain.numbers], encoder.factor[plain.numbers]
    is_mixed = np.isin(metric.mixed, places)
    mixed = np.searchsorted(places, metric.mixed[is_mixed])
    on_numbers = Metric(metric.scales[places], mixed, metric.matrix[np.ix_(is_mixed, is_mixed)])
    tables = plain.tables
    if schema.n_classes:  # in regression, levels are codes, which have no scale
        scales = [metric.scales[encoder.sources == column].max() for column in plain.categories]
        tables = [table * scale for table, scale in zip(tables, scales, strict=True)]
    gap_scales = metric.scales[encoder.starts[-1] :][np.isin(encoder.gaps, plain.gaps)]
    gap_distances = plain.gap_distances * gap_scales
    return replace(
        plain, factor=factor, tables=tables, gap_distances=gap_distances, metric=on_numbers
    )


def _draw(rows: Rows, share: float, block: Block) -> _Sample:
    weights = rows.weights(block)
    draws = row_uniforms(derive_seed(0, "neighbors"), block.start, len(block)) / min(share, 1)
    drawn = np.flatnonzero((draws < 1) & (weights > 0))
    folds = (draws[drawn] * _FOLDS).astype(np.int64)
    return block.values[drawn], block.target[drawn], weights[drawn], folds


def _is_better(
    learned: Space, plain: Space, schema: Schema, k: int, squared: bool, pieces: list[_Sample]
) -> bool:
    sample = tuple(map(np.concatenate, zip(*pieces, strict=True)))
    before, after = (_losses(space, schema, k, squared, sample) for space in (plain, learned))
    gains = before - after
    return bool(gains.mean() > _STANDARD_ERRORS * gains.std() / np.sqrt(len(gains)))


def _losses(space: Space, schema: Schema, k: int, squared: bool, sample: _Sample) -> Floats:
    """Each row's weighted squared error, of the class shares or of the standardised targets."""
    values, target, weights, folds = sample
    losses = np.empty(len(target))
    for fold in np.unique(folds):
        held = folds == fold
        others = StoredBlock.in_memory(values[~held], target[~held], weights[~held])
        # Indexes are cached by their space, so each fold has a copy of it.
        outputs = schema.n_classes, len(schema.target_names)
        voters = Voters(replace(space), [others], None, *outputs, squared)
        votes = voters.votes(values[held], k, by_distance=False)
        if schema.n_classes:
            errors = votes / votes.sum(axis=1, keepdims=True)
            errors[np.arange(len(votes)), target[held]] -= 1
        else:
            errors = votes[:, 1:] / votes[:, :1] - target[held].reshape(len(votes), -1)
            errors /= np.where(target.std(axis=0) > 0, target.std(axis=0), 1)
        losses[held] = (errors**2).sum(axis=1)
    return losses * weights
