"""A digest of everything in a job's parameters that could change its result.

A model file stores a function by its name alone. A fingerprint must also see its code and the
values bound to it, the state of a random generator and the contents of a rule file.
"""

import hashlib
import json
import sys
import sysconfig
from collections.abc import Collection, Iterator, Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any

import fsspec
import numpy as np

from dclassify.base.learner import Learner
from dclassify.store.codec import Writer

_LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def fingerprint(value: Any, free: Collection[str] = ()) -> str:
    """The same text in any process for equal values. A learner's `free` parameters do not count."""
    writer = _Fingerprinter()
    if isinstance(value, Learner):
        given = writer._parameters(value)
        value = type(value).__name__, {name: given[name] for name in given if name not in free}
    return hashlib.sha256(json.dumps([writer.encode(value), writer.objects]).encode()).hexdigest()


class _Fingerprinter(Writer):
    def __init__(self) -> None:
        super().__init__()
        self._seen: dict[int, tuple[int, Any]] = {}  # holds each object, to keep its id its own

    def _parameters(self, learner: Learner) -> dict[str, Any]:
        """Without those that say what a release before them did, so that one can be added."""
        given, added = learner.get_params(deep=False), learner._added_parameters
        return {
            name: value
            for name, value in given.items()
            if name != "checkpoint" and not (name in added and repr(value) == repr(added[name]))
        }

    def _record_fields(self, record: Any) -> dict[str, Any]:
        """Without those at their defaults, so that one can be added."""
        fields = super()._record_fields(record).items()
        return {k: v for k, v in fields if repr(v) != repr(getattr(type(record), k, ...))}

    def _address(self, address: str) -> Any:
        system, path = fsspec.core.url_to_fs(address)
        if not system.isfile(path):
            return super()._address(address)
        with system.open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def encode(self, value: Any, name: str = "") -> Any:
        if isinstance(value, set | frozenset):
            return sorted(json.dumps(self.encode(item)) for item in value)
        if isinstance(value, np.random.RandomState):
            return self.encode(value.get_state(legacy=False))
        if isinstance(value, np.random.Generator):
            return self.encode(value.bit_generator.state)
        if isinstance(value, ModuleType):
            return value.__name__
        if isinstance(value, CodeType):
            return self.encode([value.co_code, value.co_names, value.co_consts])
        return super().encode(value, name)

    def _unknown(self, value: Any, name: str) -> Any:
        if id(value) in self._seen:  # a function may refer to itself
            return self._seen[id(value)][0]
        self._seen[id(value)] = (len(self._seen), value)
        return self.encode(_parts(value))


def _parts(value: Any) -> list[Any]:
    """What a function, a class or any other object is made of."""
    if isinstance(value, FunctionType):
        cells = [_contents(cell) for cell in value.__closure__ or ()]
        bound = [value.__defaults__, value.__kwdefaults__, cells]
        if _is_from_library(value):
            return [value.__module__, value.__qualname__, *bound]
        return [value.__code__, *bound, vars(value), dict(_globals_used(value))]
    if isinstance(value, type):
        if _is_from_library(value):
            return [value.__module__, value.__qualname__]
        own = {k: v for k, v in vars(value).items() if k == "__call__" or not _is_internal(k)}
        return [value.__bases__, own]
    if hasattr(value, "__wrapped__"):  # compiled, cached or otherwise decorated
        return [value.__wrapped__]
    if isinstance(value, property):
        return [value.fget]
    if hasattr(value, "__func__"):  # a method, and the object that it is bound to
        return [value.__func__, value.__self__]
    if hasattr(value, "get_params"):  # another library's estimator
        return [type(value), value.get_params(deep=False), _fitted_attributes(value)]
    try:
        recipe = value.__reduce_ex__(4)  # how pickle takes it apart
    except TypeError:  # a lock or an open file, which holds no setting
        return [type(value)]
    if isinstance(recipe, str):
        return [recipe]
    return [list(part) if isinstance(part, Iterator) else part for part in recipe]


def _globals_used(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """The globals that its code names, and what it reads from the user's own modules."""
    names = sorted(set(_names_in(function.__code__)))

    def found_in(scope: Mapping[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
        for name in filter(scope.__contains__, names):
            yield prefix + name, scope[name]
            if depth and isinstance(scope[name], ModuleType) and not _is_from_library(scope[name]):
                yield from found_in(vars(scope[name]), f"{prefix}{name}.", depth - 1)

    return found_in(function.__globals__, "", depth=3)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _is_from_library(value: Any) -> bool:
    """Whether it is installed code, for which a name is enough."""
    name = value.__name__ if isinstance(value, ModuleType) else value.__module__ or ""
    if name.partition(".")[0] in {"dclassify", *sys.stdlib_module_names}:
        return True
    return str(getattr(sys.modules.get(name), "__file__", "")).startswith(_LIBRARY_FOLDERS)


def _is_internal(attribute: str) -> bool:
    return attribute.startswith(("__", "_abc_"))


def _fitted_attributes(estimator: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(estimator).items() if name.endswith("_")}


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # the variable has no value yet
        return None
