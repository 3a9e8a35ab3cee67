"""A table's blocks and their derived forms in one process, within a bound on memory."""

import pickle
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from dask.sizeof import sizeof

T = TypeVar("T")
Key = tuple[Hashable, Hashable]  # (scope, name)


class Shelf:
    """Values by (scope, name). Past `limit` bytes, the least recently used move to disk.

    A value on disk is read for each use and stays there: passes go round the blocks in a cycle,
    so bringing it back would only push out the value that is needed next.
    """

    def __init__(self, limit: float = float("inf"), folder: str | None = None) -> None:
        self._limit = limit
        self._folder = folder
        self._lock = threading.RLock()
        self._in_memory: OrderedDict[Key, tuple[Any, int]] = OrderedDict()
        self._on_disk: dict[Key, Path] = {}
        self._builders: dict[Key, threading.Lock] = {}
        self._nbytes = 0
        self._spill: tempfile.TemporaryDirectory[str] | None = None
        self._file_numbers = count()

    def get(self, key: Key) -> Any:
        """The value, or None."""
        with self._lock:
            if key in self._in_memory:
                self._in_memory.move_to_end(key)
                return self._in_memory[key][0]
            if key not in self._on_disk:
                return None
            file = self._on_disk[key].open("rb")
        with file:
            return pickle.load(file)

    def put(self, key: Key, value: Any) -> None:
        nbytes = _nbytes(value)
        with self._lock:
            self._discard(key)
            self._in_memory[key] = (value, nbytes)
            self._nbytes += nbytes
            while self._nbytes > self._limit:
                self._spill_oldest()

    def get_or_build(self, key: Key, build: Callable[[], T]) -> T:
        """The value, built by the first thread that asks for it."""
        value = self.get(key)
        if value is not None:
            return value
        with self._builders.setdefault(key, threading.Lock()):
            value = self.get(key)
            if value is None:
                value = build()
                self.put(key, value)
        self._builders.pop(key, None)
        return value

    def shrink(self) -> None:
        """Move a quarter of what is in memory to disk, and keep to that size from now on."""
        with self._lock:
            self._limit = self._nbytes * 0.75
            while self._nbytes > self._limit:
                self._spill_oldest()

    def forget(self, scope: Hashable) -> None:
        with self._lock:
            for key in [key for key in (*self._in_memory, *self._on_disk) if key[0] == scope]:
                self._discard(key)

    def clear(self) -> None:
        with self._lock:
            self._in_memory.clear()
            self._on_disk.clear()
            self._nbytes = 0
            if self._spill is not None:
                self._spill.cleanup()
                self._spill = None

    def _discard(self, key: Key) -> None:
        if key in self._in_memory:
            self._nbytes -= self._in_memory.pop(key)[1]
        elif key in self._on_disk:
            self._on_disk.pop(key).unlink()

    def _spill_oldest(self) -> None:
        if self._spill is None:
            self._spill = tempfile.TemporaryDirectory(prefix="dclassify-", dir=self._folder)
        key, (value, _) = next(iter(self._in_memory.items()))
        path = Path(self._spill.name, str(next(self._file_numbers)))
        with path.open("wb") as file:
            pickle.dump(value, file, protocol=5)
        self._discard(key)
        self._on_disk[key] = path


def _nbytes(value: Any) -> int:
    if isinstance(value, list | tuple):
        return sum(map(_nbytes, value))
    if hasattr(value, "nbytes"):
        return value.nbytes
    return _nbytes(list(vars(value).values())) if hasattr(value, "__dict__") else sizeof(value)
