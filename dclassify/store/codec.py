"""Models as JSON and plain arrays, and back. Decoding builds registered types and nothing else.

A JSON object has one key, its tag. Estimators and records stand once in a list of objects and are
referred to by their place in it, so what members share is stored once.
"""

import dataclasses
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
from dclassify.data.provenance import Provenance
from dclassify.data.schema import Schema
from dclassify.fileformat.container import Refusal, array_digest
from dclassify.fileformat.values import SPELT, ValueReader
from dclassify.io.files import without_secrets
from dclassify.records import RECORD_NAMES, RECORDS, stored_as
from dclassify.store.disk_arrays import ArrayFolder, DiskArray

C = TypeVar("C", bound=type)


class UnknownEstimator(Refusal):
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
        # By the place of its schema. It stands apart, so that equal models have equal objects.
        self.provenance: dict[str, dict[str, Any]] = {}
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
        if type(value) in (set, frozenset):  # as a parameter, any collection of its items will do
            value = tuple(sorted(value, key=repr))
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
        for tag, (kind, _) in SPELT.items():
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
            if isinstance(value, Schema) and value.provenance:
                self.provenance[str(len(self.objects))] = dataclasses.asdict(value.provenance)
            self._places[id(value)] = (len(self.objects), value)
            self.objects.append(entry)
        return self._places[id(value)][0]

    def _parameters(self, learner: Learner) -> dict[str, Any]:
        return learner.get_params(deep=False)

    def _record_fields(self, record: Any) -> dict[str, Any]:
        names = getattr(record, "_fields", None) or [
            field.name for field in dataclasses.fields(record) if field.init
        ]
        apart = ["provenance"] if isinstance(record, Schema) else []
        return {name: getattr(record, name) for name in names if name not in apart}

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


class Reader(ValueReader):
    def __init__(
        self,
        objects: list[Any],
        read_array: Callable[[str], np.ndarray],
        functions: Mapping[str, Callable[..., Any]],
        version: int,
        provenance: Mapping[str, Any],
    ) -> None:
        self._provenance = provenance
        self._version = version
        folder = cache(ArrayFolder.create)
        self._read_to_disk = cache(lambda key: folder().put(key, read_array(key)))
        self._functions = functions
        # The estimators' packages register their records, and records come first in the list.
        self._estimators = {
            entry["estimator"]: _estimator_class(entry["estimator"])
            for entry in objects
            if "estimator" in entry
        }
        super().__init__(objects, read_array)

    def _function(self, parameter: str, name: str) -> Any:
        given = self._functions.get(name) or self._functions.get(parameter)
        return given or MissingFunction(parameter, name)

    def _disk_array(self, key: str) -> Any:
        return self._read_to_disk(key)

    def _build(self, entry: dict[str, Any]) -> Any:
        if "record" in entry:
            fields = self._fields(entry["fields"])
            if provenance := self._provenance.get(str(len(self._objects))):
                fields["provenance"] = Provenance(**provenance)
            return RECORDS[entry["record"]](**fields)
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


def _estimator_class(name: str) -> type[Learner]:
    found = find_estimator(name)
    if found is None:
        raise UnknownEstimator(
            f"The file holds a {name}. Import the module that defines it, or upgrade dclassify."
        )
    return found
