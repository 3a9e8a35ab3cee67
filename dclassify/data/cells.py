"""Reading one column's values as numbers, times or levels, whatever its dtype."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from dclassify.data.schema import Column, Kind
from dclassify.data.types import Floats

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "timedelta"}
_TIMES = {"datetime", "datetime64", "date"}


def kind_of(values: pd.Series) -> Kind | None:
    """None if the column holds no value that could tell."""
    dtype = values.dtype
    if types.is_complex_dtype(dtype):
        raise ValueError(f"Complex data not supported: column {values.name!r}.")
    if not values.notna().any():
        return None
    if isinstance(dtype, pd.CategoricalDtype):
        return "category"
    if types.is_numeric_dtype(dtype) or dtype.kind in "bm":
        return "number"
    if dtype.kind == "M":
        return "time"
    found = types.infer_dtype(values.dropna() if types.is_object_dtype(dtype) else values)
    return "number" if found in _NUMBERS else "time" if found in _TIMES else "category"


def encode(values: pd.Series, column: Column) -> np.ndarray:
    """Numbers with NaN for missing, in the narrowest dtype that is at hand."""
    if column.kind == "time":
        return as_seconds(values)
    if column.kind == "number":
        return as_numbers(values)
    codes, levels = as_levels(values)
    known = column.level_index.get_indexer(levels).astype(np.float32)
    known[known < 0] = np.nan
    return np.append(known, np.float32("nan"))[codes]


def as_numbers(values: pd.Series) -> np.ndarray:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "fiub":
        return values.to_numpy()
    if values.dtype.kind == "m" or types.infer_dtype(values) == "timedelta":
        return pd.to_timedelta(values).dt.total_seconds().to_numpy(np.float64, na_value=np.nan)
    try:
        if values.dtype.kind == "M" and values.notna().any():
            raise TypeError("it holds dates")
        if not types.is_numeric_dtype(values.dtype):
            values = values.astype(object).where(values.notna(), np.nan)
        return values.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Column {values.name!r} must hold numbers: {error}.") from None


def as_seconds(values: pd.Series) -> Floats:
    if types.is_numeric_dtype(values.dtype) and values.notna().any():
        raise ValueError(f"Column {values.name!r} must hold dates or times, not numbers.")
    try:
        times = pd.to_datetime(values, utc=True, format="ISO8601")
    except (TypeError, ValueError):
        raise ValueError(
            f"Column {values.name!r} must hold dates or times. Convert it with pandas.to_datetime."
        ) from None
    ticks = times.dt.tz_localize(None).to_numpy("datetime64[us]")
    return (ticks - np.datetime64(0, "us")) / np.timedelta64(1, "s")


def as_levels(values: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's place (-1 if missing) in a list of spellings, which may repeat."""
    try:
        codes, distinct = pd.factorize(values)
    except TypeError:  # cells that cannot be hashed, such as lists
        codes, distinct = pd.factorize(values.map(str, na_action="ignore"))
    return codes, [spell(value) for value in distinct.tolist()]


def spell(value: Any) -> str:
    """A level as text. 7 and 7.0 agree, since one missing cell turns integers into floats."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def as_keys(values: pd.Series) -> Floats:
    """Numbers and times in their own order; text as a number that is the same for equal text."""
    kind = kind_of(values)
    if kind != "category":
        return (as_seconds(values) if kind == "time" else as_numbers(values)).astype(np.float64)
    codes, levels = as_levels(values)
    hashes = pd.util.hash_array(np.array(levels, dtype=object)) >> np.uint64(11)
    return np.append(hashes.astype(np.float64), np.nan)[codes]
