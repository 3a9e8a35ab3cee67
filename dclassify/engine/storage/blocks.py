"""A table's blocks and their derived forms in one process, within a bound on memory."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from dask.sizeof import sizeof

from dclassify.engine.storage.spill import Region, SpillFile, restore

T = TypeVar("T")
Key = tuple[Hashable, Hashable]  # (scope, name)


class BlockStore:
    """Values by (scope, name). Past `limit` bytes, the least recently used move to disk.

    A value on disk is read for each use, and comes back only if there is room: passes go round the
    blocks in a cycle, so it would otherwise push out the value that is needed next.
    """

    def __init__(self, limit: float = float("inf"), folder: str | None = None) -> None:
        self._limit = self._full_limit = limit
        self._folder = folder
        self._lock = threading.RLock()
        self._in_memory: OrderedDict[Key, tuple[Any, int]] = OrderedDict()
        self._on_disk: dict[Key, Region] = {}
        self._builders: dict[Key, threading.Lock] = {}
        self.nbytes = 0
        self._file: SpillFile | None = None

    def get(self, key: Key) -> Any:
        """The value, or None."""
        with self._lock:
            if key in self._in_memory:
                self._in_memory.move_to_end(key)
                return self._in_memory[key][0]
            if self._file is None or key not in self._on_disk:
                return None
            file, region = self._file, self._on_disk[key]
        pieces = file.read(region)
        with self._lock:
            if self._on_disk.get(key) is not region:  # another thread has replaced it
                return self.get(key)
            value = restore(pieces)
            if self.nbytes + _nbytes(value) <= self._limit:
                self.put(key, value)
        return value

    def put(self, key: Key, value: Any) -> None:
        nbytes = _nbytes(value)
        with self._lock:
            self._discard(key)
            self._in_memory[key] = (value, nbytes)
            self.nbytes += nbytes
            self._spill()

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

    def resize(self, limit: float) -> None:
        """Change the limit. A higher one takes effect at `relax`."""
        with self._lock:
            self._full_limit, self._limit = limit, min(limit, self._limit)
            self._spill()

    def shrink(self) -> None:
        """Move a quarter of what is in memory to disk, and keep to that size until `relax`."""
        with self._lock:
            self._limit = self.nbytes * 0.75
            self._spill()

    def relax(self) -> None:
        self._limit = self._full_limit

    def forget(self, scope: Hashable) -> None:
        with self._lock:
            for key in [key for key in (*self._in_memory, *self._on_disk) if key[0] == scope]:
                self._discard(key)

    def clear(self) -> None:
        with self._lock:
            self._in_memory.clear()
            self._on_disk.clear()
            self.nbytes = 0
            if self._file is not None:
                self._file.close()
                self._file = None

    def _discard(self, key: Key) -> None:
        if key in self._in_memory:
            self.nbytes -= self._in_memory.pop(key)[1]
        elif self._file is not None and key in self._on_disk:
            self._file.free(self._on_disk.pop(key))

    def _spill(self) -> None:
        while self.nbytes > self._limit:
            if self._file is None:
                self._file = SpillFile(self._folder)
            key, (value, _) = next(iter(self._in_memory.items()))
            region = self._file.write(value)
            self._discard(key)
            self._on_disk[key] = region


def _nbytes(value: Any) -> int:
    if isinstance(value, list | tuple):
        return sum(map(_nbytes, value))
    if hasattr(value, "nbytes"):
        return value.nbytes
    return _nbytes(list(vars(value).values())) if hasattr(value, "__dict__") else sizeof(value)
