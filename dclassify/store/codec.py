"""Models as JSON and plain arrays, and back. Decoding builds registered types and nothing else.

A JSON object has one key, its tag. Estimators and records stand once in a list of objects and are
referred to by their place in it, so what members share is stored once.
"""

import dataclasses
import datetime
import decimal
import hashlib
import math
import os
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NoReturn, TypeVar

import numpy as np
import pandas as pd
import scipy.sparse

from dclassify.base.catalog import find_estimator
from dclassify.base.learner import Learner
from dclassify.io.files import without_secrets
from dclassify.records import RECORD_NAMES, RECORDS, stored_as
from dclassify.store.disk_arrays import ArrayFolder, DiskArray

C = TypeVar("C", bound=type)

_SPELT: dict[str, tuple[type, Callable[[str], Any]]] = {
    "timestamp": (datetime.datetime, pd.Timestamp),
    "date": (datetime.date, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.fromisoformat),
    "duration": (datetime.timedelta, pd.Timedelta),
    "decimal": (decimal.Decimal, decimal.Decimal),
    "float": (float, float),  # JSON has no NaN or infinity
}


class UnknownEstimator(ValueError):
    """The file is sound, but names an estimator that this program has not defined."""


def storable(record: C) -> C:
    """Let your own dataclass or NamedTuple into model files.

    The names of the class and its fields are then part of the file format.
    """
    return stored_as(f"user.{record.__name__}")(record)


def names_address(parameter: str) -> bool:
    """Whether a parameter of this name, or a grid's key, holds the address of a file or folder."""
    return parameter.rpartition("__")[2] in ("checkpoint", "rules", "path")


def function_name(function: Any) -> str:
    return getattr(function, "__name__", type(function).__name__)


def array_digest(array: np.ndarray) -> str:
    digest = hashlib.sha256(f"{array.dtype}{array.shape}".encode())
    digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()[:32]


class MissingFunction:
    """Stands for a user's function that was not handed to `load`."""

    def __init__(self, parameter: str, name: str) -> None:
        self.parameter = parameter
        self.__name__ = name

    def __call__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise ValueError(
            f"This model needs the function {self.__name__!r}, and a model file holds no code. "
            f"Load it with dc.load(path, functions={{{self.parameter!r}: your_function}}), "
            f"or give --function {self.parameter}=module:function."
        )

    def stands_for(self, function: Any) -> bool:
        return function_name(function) == self.__name__

    def __repr__(self) -> str:
        return f"<function {self.__name__}, not loaded>"


class Writer:
    def __init__(self) -> None:
        self.objects: list[Any] = []
        self.arrays: dict[str, np.ndarray | DiskArray] = {}
        self._disk_keys: dict[DiskArray, str] = {}
        self._places: dict[int, tuple[int, Any]] = {}  # holds each object, to keep its id its own

    def encode(self, value: Any, name: str = "") -> Any:
        """`name` is the parameter or field that holds the value."""
        if isinstance(value, np.datetime64 | np.timedelta64 | np.ndarray):
            return self._array(np.asarray(value), name)
        if isinstance(value, DiskArray):
            return {"disk_array": self._disk_array(value)}
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, str | os.PathLike) and names_address(name):
            return self._address(os.fspath(value))
        if value is None or isinstance(value, int | str):
            return value
        if isinstance(value, float) and math.isfinite(value):
            return value
        if isinstance(value, Learner) or type(value) in RECORD_NAMES:
            return {"object": self._place(value)}
        if isinstance(value, list):
            return [self.encode(item, name) for item in value]
        if type(value) in (tuple, range):
            return {"tuple": self.encode(list(value), name)}
        if isinstance(value, Mapping):
            return {"dict": [self._item(key, item, name) for key, item in value.items()]}
        return self._other(value, name)

    def _item(self, key: Any, value: Any, name: str) -> list[Any]:
        is_address = isinstance(key, str) and names_address(key)
        return [self.encode(key), self.encode(value, key if is_address else name)]

    def _address(self, address: str) -> Any:
        return without_secrets(address)

    def _other(self, value: Any, name: str) -> Any:
        if value is pd.NA or value is pd.NaT:
            return None
        for tag, (kind, _) in _SPELT.items():
            if isinstance(value, kind):
                return {tag: str(value)}
        if isinstance(value, bytes):
            return {"bytes": value.hex()}
        if isinstance(value, pd.Interval):
            return {"interval": self.encode([value.left, value.right, value.closed])}
        if isinstance(value, pd.Period):
            return {"period": [value.ordinal, value.freqstr]}
        if isinstance(value, pd.DataFrame):
            columns = [self._column(column) for _, column in value.items()]
            return {"frame": [self._index(value.index), self._index(value.columns), columns]}
        if isinstance(value, pd.Series):
            return {"series": [self._index(value.index), self._column(value)]}
        if isinstance(value, scipy.sparse.csr_array):
            return {"csr": self.encode([value.data, value.indices, value.indptr, value.shape])}
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, np.random.RandomState | np.random.Generator):
            return None  # its state has moved on since it seeded the model
        return self._unknown(value, name)

    def _unknown(self, value: Any, name: str) -> Any:
        if hasattr(value, "fit"):
            raise TypeError(
                f"{type(value).__name__} is another library's estimator, which a model file or "
                "checkpoint cannot hold. Use a dclassify learner, or pickle the model."
            )
        if hasattr(value, "get_n_splits"):  # a fitted model never needs its splitter again
            return repr(value)
        if callable(value):
            return self._function(value, name)
        raise TypeError(f"A model file cannot hold {name!r}, a {type(value).__name__}.")

    def _function(self, function: Any, name: str) -> Any:
        return {"function": [name, function_name(function)]}

    def _place(self, value: Any) -> int:
        if id(value) not in self._places:
            if isinstance(value, Learner):
                parameters = self._fields(self._parameters(value))
                state = self._fields(value._fitted_state())
                entry = {
                    "estimator": type(value).__name__,
                    "parameters": parameters,
                    "state": state,
                }
            else:
                fields = self._fields(self._record_fields(value))
                entry = {"record": RECORD_NAMES[type(value)], "fields": fields}
            self._places[id(value)] = (len(self.objects), value)
            self.objects.append(entry)
        return self._places[id(value)][0]

    def _parameters(self, learner: Learner) -> dict[str, Any]:
        return learner.get_params(deep=False)

    def _record_fields(self, record: Any) -> dict[str, Any]:
        names = getattr(record, "_fields", None) or [
            field.name for field in dataclasses.fields(record) if field.init
        ]
        return {name: getattr(record, name) for name in names}

    def _fields(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self.encode(value, name) for name, value in fields.items()}

    def _array(self, array: np.ndarray, name: str) -> Any:
        if array.dtype.hasobject:
            return {"objects": [list(array.shape), self.encode(array.ravel().tolist(), name)]}
        key = array_digest(array)
        self.arrays[key] = array
        return {"array": key}

    def _disk_array(self, array: DiskArray) -> str:
        """Only its key is kept, so that one such array is in memory at a time."""
        if array not in self._disk_keys:
            self._disk_keys[array] = key = array_digest(np.asarray(array))
            self.arrays[key] = array
        return self._disk_keys[array]

    def _column(self, column: pd.Series | pd.Index) -> Any:
        plain = isinstance(column.dtype, np.dtype)
        values = column.to_numpy() if plain else column.to_numpy(object, na_value=None)
        return [self.encode(column.name), str(column.dtype), self.encode(values)]

    def _index(self, index: pd.Index) -> Any:
        return [self._column(index.get_level_values(level)) for level in range(index.nlevels)]


class Reader:
    def __init__(
        self,
        objects: list[Any],
        read_array: Callable[[str], np.ndarray],
        functions: Mapping[str, Callable[..., Any]],
        version: int,
    ) -> None:
        self._version = version
        self._read_array = cache(read_array)
        folder = cache(ArrayFolder.create)
        self._read_to_disk = cache(lambda key: folder().put(key, read_array(key)))
        self._functions = functions
        self._objects: list[Any] = []
        # The estimators' packages register their records, and records come first in the list.
        self._estimators = {
            entry["estimator"]: _estimator_class(entry["estimator"])
            for entry in objects
            if "estimator" in entry
        }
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
                return self._read_to_disk(content)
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
                *arrays, shape = self.decode(content)
                matrix = scipy.sparse.csr_array(tuple(arrays), shape=shape)
                matrix.check_format(full_check=True)
                return matrix
            case "function":
                parameter, name = content
                given = self._functions.get(name) or self._functions.get(parameter)
                return given or MissingFunction(parameter, name)
        return _SPELT[tag][1](content)

    def _build(self, entry: dict[str, Any]) -> Any:
        if "record" in entry:
            return RECORDS[entry["record"]](**self._fields(entry["fields"]))
        kind: Any = self._estimators[entry["estimator"]]
        estimator = kind(**kind._added_parameters | self._fields(entry["parameters"]))
        state = self._fields(entry["state"])
        if not all(name.endswith("_") and not name.endswith("__") for name in state):
            raise ValueError("an attribute has a name that fitting never gives")
        estimator.__dict__.update(state)
        if state and self._version == 1:
            estimator._upgrade_state()
        if state:
            estimator._check_state()
        return estimator

    def _fields(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {name: self.decode(node) for name, node in fields.items()}

    def _column(self, column: list[Any]) -> pd.Series:
        name, dtype, values = self.decode(column)
        return pd.Series(values, dtype=dtype, name=name)

    def _index(self, levels: list[Any]) -> pd.Index:
        columns = [self._column(level) for level in levels]
        return pd.MultiIndex.from_arrays(columns) if columns[1:] else pd.Index(columns[0])


def _estimator_class(name: str) -> type[Learner]:
    found = find_estimator(name)
    if found is None:
        raise UnknownEstimator(
            f"The file holds a {name}. Import the module that defines it, or upgrade dclassify."
        )
    return found
