"""Reading one column's values as numbers, times, levels or text, whatever its dtype."""

import datetime
import decimal
import numbers
import unicodedata
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from dclassify.data.schema import REVISION, Column, Kind, listing
from dclassify.data.types import Floats
from dclassify.engine import warn
from dclassify.io.values.text import MISSING_VALUES

# With fewer rows than this, a share of them proves nothing.
FEW_ROWS = 50
MISSING_MARKS = frozenset(["", *MISSING_VALUES])  # among numbers and dates that are held as text

_DURATIONS = (datetime.timedelta, np.timedelta64, datetime.time)
_NUMBERS = (numbers.Real, decimal.Decimal, np.bool_, *_DURATIONS)
_TIMES = (datetime.date, np.datetime64, pd.Period)


def kind_of(values: pd.Series) -> Kind | None:
    """None if the column holds no value that could tell."""
    dtype = values.dtype
    if types.is_complex_dtype(dtype):
        raise ValueError(f"Complex data not supported: column {values.name!r}.")
    if values.array.isna().all():
        return None
    if isinstance(dtype, pd.CategoricalDtype):
        return "category"
    if types.is_numeric_dtype(dtype) or dtype.kind in "bm":
        return "number"
    if dtype.kind == "M":
        return "time"
    if types.infer_dtype(values) == "string":
        return "category"
    # Judged cell by cell, so that no cut of the column into parts can come to another answer.
    found = set(map(type, values.dropna().tolist()))
    if all(issubclass(each, _NUMBERS) for each in found):
        return "number"
    return "time" if all(issubclass(each, _TIMES) for each in found) else "category"


def as_codes(values: pd.Series, column: Column, revision: int) -> np.ndarray:
    """Each value's place in the column's levels, or NaN."""
    codes, spellings = as_levels(values, revision)
    places = np.array([column.level_codes.get(spelling, -1) for spelling in spellings], np.intp)
    for new in np.flatnonzero(places < 0).tolist() if revision >= 2 or column.has_other else ():
        places[new] = column.code_of_new(spellings[new])
    if (unseen := places < 0).any() and column.levels != ("",):
        present = codes[codes >= 0]
        if len(present) >= FEW_ROWS and unseen[present].mean() > 0.9:
            warn(
                f"Nearly all values of column {column.name!r} are new to the model, and count as "
                f"missing. In training it held {listing(column.levels, 3)}."
            )
    return np.append(np.where(unseen, np.nan, places), np.nan).astype(np.float32)[codes]


def without_marks(values: pd.Series, marks: Collection[str]) -> pd.Series:
    """The values, with those missing that are text among `marks`."""
    if values.dtype.kind not in "OU" or types.infer_dtype(values) in ("floating", "date", "period"):
        return values
    codes, spellings = as_levels(values)
    is_marked = np.array([*(spelling.strip() in marks for spelling in spellings), False])[codes]
    return values.mask(is_marked) if is_marked.any() else values


def as_numbers(values: pd.Series) -> np.ndarray:
    """Numbers with NaN for missing, in the narrowest dtype that is at hand."""
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "fiub":
        return values.to_numpy()
    if values.dtype.kind == "m":
        return pd.to_timedelta(values).dt.total_seconds().to_numpy(np.float64, na_value=np.nan)
    try:
        if values.dtype.kind == "M" and values.notna().any():
            raise TypeError("it holds dates")
        if not types.is_numeric_dtype(values.dtype):
            values = without_marks(values, MISSING_MARKS)
            values = values.astype(object).where(values.notna(), np.nan)
            if any(issubclass(each, _DURATIONS) for each in set(map(type, values))):
                values = values.map(_duration_in_seconds)
        return values.to_numpy(np.float64, na_value=np.nan)
    except (OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"Column {values.name!r} must hold numbers: {error}.") from None


def _duration_in_seconds(value: Any) -> Any:
    """A time of day counts from midnight."""
    if isinstance(value, datetime.time):
        return 3600 * value.hour + 60 * value.minute + value.second + value.microsecond / 1e6
    return pd.Timedelta(value).total_seconds() if isinstance(value, _DURATIONS) else value


def as_seconds(values: pd.Series) -> Floats:
    if types.is_numeric_dtype(values.dtype) and values.notna().any():
        raise ValueError(f"Column {values.name!r} must hold dates or times, not numbers.")
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.start_time
    elif types.is_object_dtype(values.dtype):
        values = values.map(lambda cell: cell.start_time if isinstance(cell, pd.Period) else cell)
    try:
        times = pd.to_datetime(without_marks(values, MISSING_MARKS), utc=True, format="ISO8601")
    except (TypeError, ValueError):
        raise ValueError(
            f"Column {values.name!r} must hold dates or times. Convert it with pandas.to_datetime."
        ) from None
    ticks = times.dt.tz_localize(None).to_numpy("datetime64[us]")
    return (ticks - np.datetime64(0, "us")) / np.timedelta64(1, "s")


def calendar_part(seconds: Floats, part: str) -> np.ndarray:
    """The month (1 to 12), weekday (0 for Monday) or hour of each time, in UTC."""
    times = pd.DatetimeIndex(np.floor(seconds).astype("datetime64[s]"))
    return getattr(times, "day_of_week" if part == "weekday" else part).to_numpy(np.float32)


def as_levels(values: pd.Series, revision: int = REVISION) -> tuple[np.ndarray, list[str]]:
    """Each row's place (-1 if missing) in a list of spellings, which may repeat."""
    as_text = spell if revision >= 2 else spell_as_printed
    if values.dtype.kind == "O" and types.infer_dtype(values) not in ("string", "categorical"):
        # Lists cannot be hashed, and True and 1 hash alike.
        values = values.astype(object).map(as_text, na_action="ignore")
    if isinstance(values.dtype, pd.CategoricalDtype):  # its codes need no hashing
        codes = values.array.codes.astype(np.intp)
        is_used = np.bincount(codes + 1, minlength=len(values.dtype.categories) + 1)[1:] > 0
        codes, distinct = (
            np.append(is_used.cumsum() - 1, -1)[codes],
            values.dtype.categories[is_used],
        )
    else:
        codes, distinct = pd.factorize(values)
    return codes, [as_text(value) for value in distinct.tolist()]


def spell(value: Any) -> str:
    """A level or label as text. Equal values agree, whichever library has held them."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, pd.Interval):
        opening, closing = "(["[value.closed_left], ")]"[value.closed_right]
        return f"{opening}{spell(value.left)}, {spell(value.right)}{closing}"
    return spell_as_printed(_plain(value))


def spell_as_printed(value: Any) -> str:
    """The spelling of revision 1. 7 and 7.0 agree, since one gap turns integers into floats."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def _plain(value: Any) -> Any:
    """Parquet readers give arrays where a frame had lists, and floats in all if one has a gap."""
    if isinstance(value, float) and (value.is_integer() or np.isnan(value)):
        return int(value) if value.is_integer() else None
    if isinstance(value, np.ndarray):
        return _plain(value.tolist())
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return {key: _plain(item) for key, item in value.items()} if isinstance(value, dict) else value


def printable(label: Any, longest: int | None = None) -> str:
    """A user's text on one line, with control characters spelled out."""
    text = str(label)
    if not text.isprintable():
        text = "".join(char if _is_shown(char) else ascii(char)[1:-1] for char in text)
    return text if longest is None or len(text) <= longest else text[: longest - 1] + "…"


def _is_shown(char: str) -> bool:
    """Python calls the ideographic space unprintable, and the joiners of Persian and of emoji."""
    return char.isprintable() or unicodedata.category(char) == "Zs" or char in "\u200c\u200d"


def as_keys(values: pd.Series) -> Floats:
    """Numbers and times in their own order; text as a number that is the same for equal text."""
    kind = kind_of(values)
    if kind != "category":
        return (as_seconds(values) if kind == "time" else as_numbers(values)).astype(np.float64)
    codes, levels = as_levels(values, revision=1)  # checkpoints of every revision hash these keys
    hashes = pd.util.hash_array(np.array(levels, dtype=object)) >> np.uint64(11)
    return np.append(hashes.astype(np.float64), np.nan)[codes]
