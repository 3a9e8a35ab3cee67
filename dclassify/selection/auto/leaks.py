"""Columns that give the target away, such as one that is filled in after the outcome is known."""

import numpy as np
from scipy.stats import rankdata

from dclassify.data.table import Rows
from dclassify.data.types import Floats
from dclassify.engine import Job
from dclassify.ensemble.gradient.samples import sample_rows
from dclassify.evaluation.passes import sample_by_class

SAMPLE_ROWS = 10_000
SAMPLE_CELLS = 2**22
LEAST_ROWS = 50
GIVES_AWAY = 0.97


def explained_alone(rows: Rows) -> Job[Floats]:
    """For each input, the share of the target's spread that it explains by itself.

    In the order of a column's values, each row's target is compared with the next row's. Unrelated
    rows differ as much as chance has it, and a column that decides the target leaves no difference.
    """
    schema = rows.schema
    sample = yield from sample_by_class(rows, min(SAMPLE_ROWS, SAMPLE_CELLS // schema.n_columns))
    target, _, values = yield from sample_rows(sample, rows.n_rows, with_values=True)
    # Equal values would otherwise stay in the table's order, which may be that of the target.
    shuffled = np.random.default_rng(0).permutation(len(target))
    target, values = target[shuffled], values[shuffled]
    if not schema.n_classes:  # the few largest of a long tail would otherwise decide
        target = rankdata(target)
    by_chance = _difference(target, schema.n_classes)
    if len(target) < LEAST_ROWS or not by_chance:
        return np.zeros(len(schema.inputs))
    left = {
        name: _difference(target[np.argsort(column, kind="stable")], schema.n_classes) / by_chance
        for name, column in zip(schema.names, values.T, strict=True)
    }
    return np.array([max(0.0, 1 - left.get(name, 1.0)) for name in schema.inputs])


def _difference(target: np.ndarray, n_classes: int) -> float:
    steps = np.diff(target)
    return float(np.count_nonzero(steps) if n_classes else steps @ steps)
