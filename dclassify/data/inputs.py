"""The forms in which callers hand us a table."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from dclassify.data.schema import Schema
from dclassify.data.sparse import SparseRows
from dclassify.io.frames import as_frame, is_address
from dclassify.io.messages import MAX_COLUMNS


def is_lazy(data: Any) -> bool:
    return hasattr(data, "__dask_graph__")


def as_table(data: Any, schema: Schema | None = None, **read_options: Any) -> Any:
    """A pandas or Dask DataFrame, or a 2-D NumPy, Dask or sparse array.

    A path is read by `schema` and `read_options`.
    """
    if is_address(data):
        from dclassify.io.readers import read_table  # it imports Dask, which is slow

        data = read_table(data, schema=schema, **read_options)
    data = as_frame(data)
    if isinstance(data, Mapping) and not scipy.sparse.issparse(data):
        is_one_row = data and all(map(pd.api.types.is_scalar, data.values()))
        data = pd.DataFrame([data] if is_one_row else data)
    elif _has_named_fields(data):
        data = pd.DataFrame(data)
    elif scipy.sparse.issparse(data):
        data = SparseRows(data) if data.ndim == 2 else data
    elif not is_lazy(data) and not isinstance(data, pd.DataFrame | SparseRows):
        data = as_array(data)
    if data.ndim != 2:
        raise ValueError(
            f"Expected a table of rows and columns, but the input has {data.ndim} dimension(s). "
            "Reshape your data: array.reshape(-1, 1) is one column, array.reshape(1, -1) one row."
        )
    n_columns = len(data.columns) if hasattr(data, "columns") else data.shape[1]
    if n_columns > MAX_COLUMNS:
        raise ValueError(f"The table has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}.")
    if repeated := [name for name, n in Counter(column_names(data)).items() if n > 1]:
        raise ValueError(f"The table has several columns named {repeated[0]!r}. Rename them.")
    return data


def _has_named_fields(data: Any) -> bool:
    """Whether it is a list of rows as dicts, or NumPy records."""
    if isinstance(data, list | tuple) and data:
        return all(isinstance(row, Mapping) for row in data)
    return bool(getattr(getattr(data, "dtype", None), "names", None))


def as_array(values: Any) -> np.ndarray:
    if isinstance(values, np.ma.MaskedArray):
        dtype = np.float64 if values.dtype.kind in "fiub" else object
        return np.ma.filled(values.astype(dtype), np.nan)
    array = np.asarray(values)
    # NumPy would turn the numbers in a list of mixed rows into text.
    mixed = array.dtype.kind in "US" and isinstance(values, list | tuple)
    return np.asarray(values, dtype=object) if mixed else array


def column_names(table: Any) -> list[str]:
    """A frame's column names as text. An array has none."""
    return [str(name) for name in _columns(table)]


def _columns(table: Any) -> list[Any]:
    columns = getattr(table, "columns", ())
    return columns.tolist() if isinstance(columns, pd.Index) else list(columns)  # ten times as fast


def has_names(table: Any, revision: int) -> bool:
    """Whether the columns have names, and not only pandas' default numbers 0, 1, 2..."""
    names = _columns(table)
    if revision < 2:
        return any(isinstance(name, str) for name in names)
    return names != list(range(len(names)))


def outline(table: Any) -> Any:
    """The table's columns, without rows."""
    if not is_lazy(table):
        return table[:0]
    return table._meta if hasattr(table, "columns") else np.empty((0, table.shape[1]), table.dtype)


def slices(n_rows: int, size: int) -> list[slice]:
    """At least one, so that an empty table keeps its columns."""
    return [slice(start, start + size) for start in range(0, max(1, n_rows), size)]


def take(values: Any, rows: slice) -> Any:
    return getattr(values, "iloc", values)[rows]
