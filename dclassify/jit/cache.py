"""The cache of compiled kernels on disk.

Numba's own cache watches only the kernel's file, and keeps an index that two processes can damage.
Here each compiled kernel is one file, written atomically and named by a digest of all that went
into it: the files of the functions that it calls, the constants that they read, the argument types
and the processor. The folder is the one that Numba would choose (`NUMBA_CACHE_DIR`, `__pycache__`,
or the user's cache folder). If none is writable, kernels are compiled in each process.
"""

import hashlib
import inspect
import json
import logging
import sys
import uuid
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numba
import numpy as np

from dclassify.jit import numba_internals

_CONSTANTS = (int, float, str, tuple, np.generic, np.dtype)
_CHECKSUM_BYTES = 32


class DiskCache:
    """The cache of one kernel, with the methods that Numba's dispatcher calls."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel

    @cached_property
    def cache_path(self) -> str | None:
        return numba_internals.cache_folder(self._kernel.py_func)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """The compiled kernel, or None if its file is absent or damaged."""
        if self.cache_path is not None:
            with suppress(OSError):
                content = self._file(signature, context).read_bytes()
                checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
                if hashlib.sha256(code).digest() == checksum:
                    return numba_internals.deserialise(code, context)
        _announce_compilation(self.cache_path is not None)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if self.cache_path is None or (code := numba_internals.serialise(compiled)) is None:
            return
        file = self._file(signature, compiled.target_context)
        partial = file.with_suffix(f".{uuid.uuid4().hex}")
        with suppress(OSError):  # a full disk costs only the next run's time
            try:
                partial.write_bytes(hashlib.sha256(code).digest() + code)
                partial.replace(file)
            finally:
                partial.unlink(missing_ok=True)

    def _file(self, signature: Any, context: Any) -> Path:
        key = [
            [sys.implementation.cache_tag, numba.__version__, np.__version__],
            numba_internals.machine(context),
            [_describe_type(each) for each in getattr(signature, "args", signature)],
            list(_ingredients(self._kernel, set())),
        ]
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:24]
        return Path(self.cache_path or "", f"{self._kernel.__name__}-{digest}.nbc")


@cache
def _announce_compilation(is_cached: bool) -> None:
    logging.getLogger("dclassify").warning(
        "Compiling for this machine, which takes some seconds. %s",
        "Later runs skip this."
        if is_cached
        else "Set NUMBA_CACHE_DIR to a writable folder, and later runs will skip this.",
    )


def source_digest(function: Any) -> str:
    """A digest of the function's file as it was when first asked for."""
    return _file_digest(function.__code__.co_filename)


@cache
def _file_digest(path: str) -> str:
    try:
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    except OSError:  # typed at a prompt, or inside an archive: never taken for known code
        return uuid.uuid4().hex


def _describe_type(numba_type: Any) -> list[Any]:
    """The name of a named tuple's type leaves out its fields, whose order matters."""
    if not isinstance(numba_type, numba.types.BaseTuple):
        return [str(numba_type)]
    return [str(numba_type), getattr(numba_type, "fields", ()), *map(_describe_type, numba_type)]  # type: ignore[call-overload]


def _ingredients(value: Any, seen: set[int]) -> Iterator[Any]:
    """All that Numba freezes into machine code when that code refers to `value`."""
    if isinstance(value, _CONSTANTS):
        yield repr(value)
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    elif isinstance(value, type):
        yield value.__name__, getattr(value, "_fields", ())
    elif type(value).__module__.startswith("numba.") and hasattr(value, "__wrapped__"):
        function = inspect.unwrap(value)
        options = json.dumps(getattr(value, "targetoptions", {}), sort_keys=True, default=sorted)
        yield function.__qualname__, function.__code__.co_firstlineno
        if id(value) not in seen:
            seen.add(id(value))
            yield source_digest(function), options
            for referred in _referred_to(function):
                yield from _ingredients(referred, seen)


def _referred_to(function: Any) -> Iterator[Any]:
    """The function's closure, its globals, and the attributes that it takes from modules."""
    yield from (cell.cell_contents for cell in function.__closure__ or ())
    yield function.__defaults__
    names = list(dict.fromkeys(_names(function.__code__)))
    for value in map(function.__globals__.get, names):
        if isinstance(value, ModuleType):
            yield from map(vars(value).get, names)
        else:
            yield value


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
