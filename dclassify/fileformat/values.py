"""The values in a model file's description. A JSON object has one key, its tag."""

import datetime
import decimal
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

SPELT: dict[str, tuple[type, Callable[[str], Any]]] = {
    "timestamp": (datetime.datetime, pd.Timestamp),
    "date": (datetime.date, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.fromisoformat),
    "duration": (datetime.timedelta, pd.Timedelta),
    "decimal": (decimal.Decimal, decimal.Decimal),
    "float": (float, float),  # JSON has no NaN or infinity
}


class ValueReader:
    """Decodes all but estimators, records and functions, which a subclass builds."""

    def __init__(self, objects: list[Any], read_array: Callable[[str], np.ndarray]) -> None:
        self._read_array = cache(read_array)
        self._objects: list[Any] = []
        for entry in objects:
            self._objects.append(self._build(entry))

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        ((tag, content),) = node.items()
        match tag:
            case "object":
                return self._objects[content]
            case "array":
                return self._read_array(content)
            case "disk_array":
                return self._disk_array(content)
            case "objects":
                return np.fromiter(self.decode(content[1]), dtype=object).reshape(content[0])
            case "tuple":
                return tuple(self.decode(content))
            case "bytes":
                return bytes.fromhex(content)
            case "interval":
                return pd.Interval(*self.decode(content))
            case "period":
                return pd.Period(ordinal=content[0], freq=content[1])
            case "dict":
                return dict(self.decode(content))
            case "frame":
                index, names, columns = content
                labels = self._index(index)
                places = pd.RangeIndex(len(labels))  # a column of another length is an error
                by_place = dict(enumerate(self._column(each).set_axis(places) for each in columns))
                frame = pd.DataFrame(by_place, places).set_axis(labels)
                return frame.set_axis(self._index(names), axis=1)
            case "series":
                return self._column(content[1]).set_axis(self._index(content[0]))
            case "csr":
                import scipy.sparse

                *arrays, shape = self.decode(content)
                matrix = scipy.sparse.csr_array(tuple(arrays), shape=shape)
                matrix.check_format(full_check=True)
                return matrix
            case "function":
                return self._function(*content)
        return SPELT[tag][1](content)

    def _build(self, entry: dict[str, Any]) -> Any:
        raise NotImplementedError

    def _function(self, parameter: str, name: str) -> Any:
        raise NotImplementedError

    def _disk_array(self, key: str) -> Any:
        return self._read_array(key)

    def _fields(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {name: self.decode(node) for name, node in fields.items()}

    def _column(self, column: list[Any]) -> pd.Series:
        name, dtype, values = self.decode(column)
        return pd.Series(values, dtype=dtype, name=name)

    def _index(self, levels: list[Any]) -> pd.Index:
        columns = [self._column(level) for level in levels]
        return pd.MultiIndex.from_arrays(columns) if columns[1:] else pd.Index(columns[0])
