"""Partial dependence: the model's mean answer when every row is given one value in a column."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from dclassify.base import check_integer
from dclassify.data.cells import calendar_part, spell
from dclassify.data.schema import Column, Schema, split_calendar_name
from dclassify.data.types import Floats
from dclassify.engine import parallel_map
from dclassify.explanation.samples import sample_values
from dclassify.explanation.scores import as_predictor, input_of_columns, output_labels, scores

GRID_SIZE = 20
MAX_ROWS = 2_000
TAIL = 0.025  # the share of the rows beyond each end of a grid


def partial_dependence(
    model: Any,
    data: Any,
    columns: str | Sequence[str],
    *,
    grid_size: int = GRID_SIZE,
    max_rows: int = MAX_ROWS,
) -> pd.DataFrame:
    """The mean prediction for each value of a column, or each pair of values of two.

    The values are the index. The result's columns are `predicted`, or for a classifier each class's
    probability or decision value.

    Parameters
    ----------
    columns : a column's name, or two; an array's columns go by position
    grid_size : how many of a category's commonest levels, or of a number's quantiles, are tried
    max_rows : a larger table is sampled down to about this many
    """
    check_integer("grid_size", grid_size, at_least=2)
    check_integer("max_rows", max_rows, at_least=1)
    model = as_predictor(model)
    names = list(columns) if isinstance(columns, list | tuple) else [columns]
    places = [_place(model.schema_, name) for name in names]
    if not 1 <= len(set(places)) == len(places) <= 2:
        raise ValueError("Partial dependence takes one column, or two different ones.")
    return dependence(model, sample_values(model, data, max_rows), places, grid_size)


def dependence(model: Any, values: Floats, places: list[int], grid_size: int) -> pd.DataFrame:
    schema = model.schema_
    columns = [schema.columns[place] for place in places]
    grids = [_grid(schema.columns[place], values[:, place], grid_size) for place in places]

    def mean_at(point: tuple[float, ...]) -> Floats:
        changed = values.copy()
        for place, value in zip(places, point, strict=True):
            _set_column(changed, schema, place, value)
        return pd.DataFrame(scores(model, changed)).mean().to_numpy()  # without undecided rows

    shown = list(map(_as_index, columns, grids))
    index = pd.MultiIndex.from_product(shown) if shown[1:] else shown[0]
    return pd.DataFrame(parallel_map(mean_at, product(*grids)), index, _headings(model))


def _place(schema: Schema, name: Any) -> int:
    is_position = not schema.named and isinstance(name, int | np.integer)
    return schema.position(f"x{name}" if is_position else str(name))


def _grid(column: Column, values: Floats, size: int) -> Floats:
    if column.kind == "category":
        return np.arange(min(size, len(column.levels) - column.has_other), dtype=np.float64)
    present = values[~np.isnan(values)]
    if not len(present):
        raise ValueError(f"Column {column.name!r} is empty in these rows.")
    if len(distinct := np.unique(present)) <= size:
        return distinct
    shares = np.linspace(TAIL, 1 - TAIL, size)
    grid = np.unique(np.quantile(present, shares, method="nearest"))
    # Where most rows have one value, such as 0, their quantiles would show nothing of the others.
    if len(grid) < size // 2:
        grid = np.union1d(grid, np.quantile(distinct, shares[::2], method="nearest"))
    return grid


def _set_column(values: Floats, schema: Schema, place: int, value: float) -> None:
    """A time takes its month, weekday and hour with it."""
    values[:, place], owners = value, input_of_columns(schema)
    if schema.columns[place].kind == "time":
        for other in np.flatnonzero(owners == owners[place]):
            if other != place and (part := split_calendar_name(schema.columns[other].name)[1]):
                values[:, other] = calendar_part(np.array([value]), part)[0]


def _as_index(column: Column, grid: Floats) -> pd.Index:
    if column.kind == "category":
        return pd.Index(column.levels[: len(grid)], name=column.name)
    values = (grid * 1e6).round().astype("datetime64[us]") if column.kind == "time" else grid
    return pd.Index(values, name=column.name)


def _headings(model: Any) -> list[str]:
    labels = output_labels(model)
    if model.schema_.n_classes:
        prefix = "probability" if model._has_probabilities() else "decision"
    elif labels[1:]:
        prefix = "predicted" if isinstance(labels[0], str) else "quantile"
    else:
        return ["predicted"]
    return [f"{prefix}_{spell(label)}" for label in labels]
