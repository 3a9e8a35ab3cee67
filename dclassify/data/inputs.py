"""The forms in which callers hand us a table, and their cutting into parts."""

import os
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from dclassify.data.parts import Roles, make_part, names_of
from dclassify.data.schema import MAX_COLUMNS, Schema, require_columns
from dclassify.engine import warn

PART_CELLS = 2**22


def is_lazy(data: Any) -> bool:
    return hasattr(data, "__dask_graph__")


def as_table(data: Any, schema: Schema | None = None) -> Any:
    """A pandas or Dask DataFrame, or a 2-D NumPy or Dask array. A path is read by `schema`."""
    if isinstance(data, str | os.PathLike):
        from dclassify.io.readers import read_table

        data = read_table(data, schema=schema)
    if scipy.sparse.issparse(data):
        raise TypeError("A sparse matrix is not supported. Convert it with .toarray().")
    if hasattr(data, "to_pandas"):  # PyArrow, Polars
        data = data.to_pandas()
    if isinstance(data, Mapping) and data and all(map(pd.api.types.is_scalar, data.values())):
        data = [data]  # one row
    if _has_named_fields(data):
        data = pd.DataFrame(data)
    if not is_lazy(data) and not isinstance(data, pd.DataFrame):
        data = as_array(data)
    if data.ndim != 2:
        raise ValueError(
            f"Expected a table of rows and columns, but the input has {data.ndim} dimension(s). "
            "Reshape your data: array.reshape(-1, 1) is one column, array.reshape(1, -1) one row."
        )
    n_columns = len(data.columns) if hasattr(data, "columns") else data.shape[1]
    if n_columns > MAX_COLUMNS:
        raise ValueError(f"The table has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}.")
    if hasattr(data, "columns"):
        repeated = [name for name, n in Counter(map(str, data.columns)).items() if n > 1]
        if repeated:
            raise ValueError(f"The table has several columns named {repeated[0]!r}. Rename them.")
    return data


def _has_named_fields(data: Any) -> bool:
    """Whether it is a dict of columns, a list of rows as dicts, or NumPy records."""
    if isinstance(data, list | tuple) and data:
        return all(isinstance(row, Mapping) for row in data)
    return isinstance(data, Mapping) or bool(getattr(getattr(data, "dtype", None), "names", None))


def as_array(values: Any) -> np.ndarray:
    if isinstance(values, np.ma.MaskedArray):
        dtype = np.float64 if values.dtype.kind in "fiub" else object
        return np.ma.filled(values.astype(dtype), np.nan)
    array = np.asarray(values)
    # NumPy would turn the numbers in a list of mixed rows into text.
    mixed = array.dtype.kind in "US" and isinstance(values, list | tuple)
    return np.asarray(values, dtype=object) if mixed else array


def outline(table: Any) -> Any:
    """The table's columns, without rows."""
    if not is_lazy(table):
        return table[:0]
    return table._meta if hasattr(table, "columns") else np.empty((0, table.shape[1]), table.dtype)


def split_input(table: Any, target: Any, sides: Mapping[str, Any]) -> list[Any]:
    """The parts of a table: `Part`s, or Dask `Delayed`s of them.

    The target and each side are the name of a column (several, for the target), or per-row values.
    """
    columns = list(getattr(table, "columns", ()))
    named_sides = {name: side for name, side in sides.items() if isinstance(side, str)}
    roles = Roles(_target_columns(target, columns), named_sides)
    if roles.columns and not columns:
        raise ValueError(f"{roles.columns[0]!r} names a column, but an array has no column names.")
    require_columns(roles.columns, columns)
    if len(names_of(outline(table))) == len(roles.columns):
        shape = "" if is_lazy(table) else f" (shape={(len(table), 0)})"
        raise ValueError(f"The table has 0 feature(s){shape} while a minimum of 1 is required.")
    apart = {name: _per_row(side, name) for name, side in sides.items() if name not in named_sides}
    if target is not None and not roles.target:
        apart["target"] = _per_row(target, "the target", max_ndim=2)
        if isinstance(name := getattr(target, "name", None), str) and name in columns:
            warn(
                f"The target {name!r} is also among the features, which gives the answer away. "
                f"Drop that column, or pass its name: fit(frame, {name!r})."
            )
    if is_lazy(table):
        from dclassify.data.lazy import lazy_parts

        return lazy_parts(table, roles, apart)
    apart = {name: each.compute() if is_lazy(each) else each for name, each in apart.items()}
    make_part(table, roles, **apart)  # checks the lengths
    return [
        make_part(take(table, rows), roles, **{k: take(v, rows) for k, v in apart.items()})
        for rows in slices(len(table), max(1, PART_CELLS // table.shape[1]))
    ]


def slices(n_rows: int, size: int) -> list[slice]:
    """At least one, so that an empty table keeps its columns."""
    return [slice(start, start + size) for start in range(0, max(1, n_rows), size)]


def take(values: Any, rows: slice) -> Any:
    return values[rows] if isinstance(values, np.ndarray) else values.iloc[rows]


def _target_columns(target: Any, columns: list[Any]) -> tuple[Any, ...]:
    if isinstance(target, str):
        return (target,)
    if isinstance(target, list | tuple) and 0 < len(target) < len(columns):
        are_names = all(isinstance(name, str) for name in target) and target[0] in columns
        if are_names and len(set(target)) == len(target):
            return tuple(target)
    return ()


def _per_row(values: Any, name: str, max_ndim: int = 1) -> Any:
    if scipy.sparse.issparse(values):
        raise TypeError(f"A sparse matrix is not supported as {name}.")
    if not is_lazy(values) and not isinstance(values, pd.Series | pd.DataFrame):
        values = as_array(values)
    if not 1 <= values.ndim <= max_ndim:
        raise ValueError(
            f"Expected one value per row for {name}, or a column's name, "
            f"but it has {values.ndim} dimension(s)."
        )
    return values
