"""Finding the columns of a part that hold the target's own values."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from dclassify.data.parts import Part

CELLS_AT_ONCE = 2**20


def copies_of_target(part: Part) -> Iterator[tuple[int, int]]:
    """The position of each such feature, and of the target column that it equals."""
    find = _in_frame if isinstance(part.features, pd.DataFrame) else _in_matrix
    for index, (_, target) in enumerate(() if part.target is None else part.target.items()):
        yield from ((position, index) for position in find(part.features, target))


def _in_frame(features: pd.DataFrame, target: pd.Series) -> list[int]:
    def cells(column: pd.Series, n_rows: int | None) -> pd.Series:
        return pd.Series(column.array[:n_rows], dtype=object)

    # Most columns differ in the first row, and nearly all within a few.
    first, label = features.iloc[:1].to_numpy(object)[0], target.iloc[0]
    found = [at for at, cell in enumerate(first) if _is_true(cell == label)]
    for n_rows in (16, 1024, None):
        labels = cells(target, n_rows) if found else None
        found = [at for at in found if cells(features.iloc[:, at], n_rows).equals(labels)]
    return found


def _is_true(comparison: Any) -> bool:
    """Comparing with NA gives NA, and comparing with an array gives an array."""
    return isinstance(comparison, bool | np.bool_) and bool(comparison)


def _in_matrix(features: Any, target: pd.Series) -> list[int]:
    if target.dtype.kind not in "fiub":
        return []
    labels, found, start = target.to_numpy(np.float64), np.arange(features.shape[1]), 0
    while len(found) and start < len(labels):
        rows = slice(start, start + min(16 + start, 1 + CELLS_AT_ONCE // len(found)))
        found = found[(np.asarray(features[rows][:, found]) == labels[rows, None]).all(axis=0)]
        start = rows.stop
    return found.tolist()
