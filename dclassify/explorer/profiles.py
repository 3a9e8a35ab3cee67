"""How the target varies along one column, among a node's rows: the picture to choose cuts by."""

import operator
from functools import partial
from typing import Any

import numpy as np

from dclassify.data.bins import MISSING, Bins, find_bins
from dclassify.data.block import Block
from dclassify.data.table import Rows
from dclassify.data.types import Floats
from dclassify.engine import Job, summarise
from dclassify.trees.export.wording import bound_text
from dclassify.trees.settings import RowFractions, Settings

MOST_BARS = 40  # of a numeric column


def profile(
    rows: Rows, within: RowFractions | None, position: int, settings: Settings
) -> Job[dict[str, Any]]:
    """A bar for each level or interval that has rows, with its class shares or means."""
    bins = yield from find_bins(rows, settings.max_bins, settings.fine_tails)
    sums = yield from summarise(partial(_sums_by_bin, rows, within, bins, position), operator.add)
    column, used = rows.schema.columns[position], np.flatnonzero(sums[:MISSING, 1] > 0)
    bars = []
    if column.kind == "category":
        last = bins.n_bins[position] - 1  # it holds the rarest levels too
        for code in used.tolist():
            levels = column.levels[code : None if code == last else code + 1]
            bars.append(_bar(sums[code]) | {"code": code, "levels": levels})
    else:
        for run in np.array_split(used, min(len(used), MOST_BARS)) if len(used) else ():
            cut = bound_text(bins.cuts[position, run[-1]], column)
            bars.append(_bar(sums[run].sum(axis=0)) | {"cut": cut})
    gaps = {"missing": sums[MISSING, 0], "learnsMissing": settings.learns_missing}
    return {"kind": column.kind, "bars": bars} | gaps


def _bar(sums: Floats) -> dict[str, Any]:
    return {"rows": sums[0], "value": (sums[2:] / sums[1]).tolist()}


def _sums_by_bin(
    rows: Rows, within: RowFractions | None, bins: Bins, position: int, block: Block
) -> Floats:
    """Rows, weight, and then the weight of each class or the weighted sum of each target."""
    weights, codes = rows.weights(block), bins.of(block)[:, position].astype(np.int64)
    fractions = (weights > 0) * (1.0 if within is None else within(block))
    weights = weights * fractions
    total = partial(np.bincount, codes, minlength=MISSING + 1)
    if n_classes := rows.schema.n_classes:
        cells = np.bincount(codes * n_classes + block.target, weights, (MISSING + 1) * n_classes)
        parts = [cells.reshape(-1, n_classes)]
    else:
        parts = [total(weights * target) for target in block.target.reshape(len(block), -1).T]
    return np.column_stack([total(fractions), total(weights), *parts])


def usual_ranges(rows: Rows, means: Floats) -> Job[list[list[float]]]:
    """For each numeric target, the ends of its colour scale: two mean deviations either way."""
    if rows.schema.n_classes:
        return []
    totals = yield from summarise(partial(_deviations, rows, means), operator.add)
    reach = 2 * totals[1:] / totals[0]
    return np.column_stack([means - reach, means + reach]).tolist()


def _deviations(rows: Rows, means: Floats, block: Block) -> Floats:
    offsets, weights = block.target.reshape(len(block), -1) - means, rows.weights(block)
    return np.append(weights.sum(), weights @ np.abs(offsets))
