"""A few rows, encoded cell by cell in plain Python, for a service that answers one at a time.

pandas costs about a millisecond a column, however few the rows. This gives the same numbers as
`parts.encode_features` for the usual kinds of cells, and leaves all else to it, mistakes included.
"""

import math
import re
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, timedelta
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from dclassify.data.schema import Column, Schema, split_calendar_name
from dclassify.data.types import Floats
from dclassify.io.values.text import MISSING_VALUES

MAX_ROWS = 32
MAX_ARRAY_CELLS = 2048  # NumPy encodes a larger array faster

_GAPS = frozenset([type(None), type(pd.NA), type(pd.NaT)])
_EXACT = frozenset([int, np.int8, np.int16, np.int32, np.int64, float, np.float64])
_NUMBERS = _EXACT | {bool, np.bool_, np.float32, np.uint8, np.uint16, np.uint32, np.uint64}
_SCALARS = _GAPS | _NUMBERS | {str, date, datetime, pd.Timestamp}
_MARKS = frozenset(["", *MISSING_VALUES])
_ISO_TIME = re.compile(
    r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d:[0-5]\d)?)?", re.ASCII
)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_ENCODERS: WeakKeyDictionary[Schema, "_Encoder"] = WeakKeyDictionary()


class _Unusual(ValueError):
    """Input that is left to the general way."""


def encode_few_rows(data: Any, schema: Schema) -> Floats | None:
    """Rows by the schema's columns, as in `Block.values`. None unless the input is small and plain.

    It takes a dict or a Series as one row, and a list of dicts, a DataFrame or an array as a few.
    """
    if schema.reading is not None and schema.reading.missing:
        return None
    if (encoder := _ENCODERS.get(schema)) is None:
        encoder = _ENCODERS[schema] = _Encoder(schema)
    try:
        return encoder.encode(data)
    except (LookupError, OverflowError, ValueError):
        return None


def is_one_row(data: Any, schema: Schema) -> bool:
    """Whether it is a Series that is indexed by the model's columns, such as `frame.iloc[0]`."""
    if not (isinstance(data, pd.Series) and schema.named and data.index.is_unique):
        return False
    return any(name in data.index for name in schema.inputs)


class _Encoder:
    def __init__(self, schema: Schema) -> None:
        places = {name: place for place, name in enumerate(schema.inputs)}
        sources = [(n, None) if n in places else split_calendar_name(n) for n in schema.names]
        self._named, self._n_inputs = schema.named, len(schema.inputs)
        self._names = [name for name, _ in sources]
        self._places = [places[name] for name in self._names]
        self._readers = [
            _reader(column, name, part, schema)
            for column, (name, part) in zip(schema.columns, sources, strict=True)
        ]

    def encode(self, data: Any) -> Floats:
        rows, keys = self._rows(data)
        pairs = list(zip(self._readers, keys, strict=True))
        return np.array([[read(row[key]) for read, key in pairs] for row in rows], np.float64)

    def _rows(self, data: Any) -> tuple[Sequence[Any], Sequence[Any]]:
        """The rows, and the key of each of the schema's columns in a row."""
        kind = type(data)
        if kind is pd.Series and data.index.is_unique:
            data, kind = dict(zip(data.index.tolist(), data.tolist(), strict=True)), dict
        if kind is dict and self._named and _SCALARS.issuperset(map(type, data.values())):
            return [data], self._names
        if kind not in (list, pd.DataFrame, np.ndarray) or not getattr(data, "ndim", 1):
            raise _Unusual
        if not 0 < len(data) <= MAX_ROWS:
            raise _Unusual
        if kind is pd.DataFrame:
            places = {str(name): place for place, name in enumerate(data.columns.tolist())}
            if self._named and len(places) == data.shape[1]:
                return data.to_numpy(object).tolist(), [places[name] for name in self._names]
        elif kind is np.ndarray:
            is_plain = data.dtype.kind in "fiubO" and data.size <= MAX_ARRAY_CELLS
            if is_plain and data.shape[1:] == (self._n_inputs,):
                return data.tolist(), self._places
        elif self._named and all(type(row) is dict for row in data):
            return data, self._names
        elif all(map(self._is_list_of_cells, data)):
            return data, self._places
        raise _Unusual

    def _is_list_of_cells(self, row: Any) -> bool:
        return type(row) is list and len(row) == self._n_inputs and {*map(type, row)} <= _SCALARS


def _reader(column: Column, source: str, part: str | None, schema: Schema) -> Callable[..., float]:
    read: Callable[..., float] = _seconds if column.kind == "time" else _number
    if part is not None:
        read = partial(_calendar_part, part)
    elif column.kind == "category":
        read = partial(_level, column, schema.revision >= 2 or column.has_other)
    if schema.reading and source in dict(schema.reading.spellings + schema.reading.units):
        return partial(_unless_text, read)
    return read


def _unless_text(read: Callable[..., float], cell: Any) -> float:
    """For a column whose text is written in its own way, such as with decimal commas."""
    if type(cell) is str:
        raise _Unusual
    return read(cell)


def _number(cell: Any) -> float:
    kind = type(cell)
    if kind not in _NUMBERS:
        if kind in _GAPS or (kind is str and cell.strip() in _MARKS):
            return math.nan
        if kind is not str:
            raise _Unusual
    if math.isinf(number := float(cell)):
        raise _Unusual
    return number


def _level(column: Column, matches_widely: bool, cell: Any) -> float:
    if type(cell) is not str:
        if _is_gap(cell):
            return math.nan
        if type(cell) not in _EXACT or abs(float(cell)) >= 2**53:
            raise _Unusual
        cell = str(int(cell)) if float(cell).is_integer() else str(cell)
    code = column.level_codes.get(cell, -1)
    if code < 0 and matches_widely:
        code = column.code_of_new(cell)
    return math.nan if code < 0 else code


def _seconds(cell: Any) -> float:
    if _is_gap(cell) or (type(cell) is str and cell.strip() in _MARKS):
        return math.nan
    if type(cell) is date:
        cell = cell.isoformat()
    if type(cell) is str and _ISO_TIME.fullmatch(cell):
        cell = datetime.fromisoformat(cell)
    elif type(cell) is pd.Timestamp:
        cell = cell.to_pydatetime(warn=False)
    if type(cell) is not datetime:
        raise _Unusual
    time = cell if cell.tzinfo else cell.replace(tzinfo=UTC)
    return ((time - _EPOCH) // timedelta(microseconds=1)) / 1e6


def _calendar_part(part: str, cell: Any) -> float:
    if math.isnan(seconds := _seconds(cell)):
        return math.nan
    time = _EPOCH + timedelta(seconds=math.floor(seconds))
    return time.weekday() if part == "weekday" else getattr(time, part)


def _is_gap(cell: Any) -> bool:
    return type(cell) in _GAPS or (isinstance(cell, float) and math.isnan(cell))
