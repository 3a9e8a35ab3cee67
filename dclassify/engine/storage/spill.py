"""Values on disk, in one file whose freed regions are used again.

The file has no name, so other users cannot open it, and the system deletes it when the process
ends, even by a kill. It is one file because per-row caches are replaced in every pass, and creating
a file for each took longer than the pass.
"""

import pickle
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class Region(NamedTuple):
    """Where a value lies: its pickle, and then each of its arrays."""

    start: int
    sizes: tuple[int, ...]

    @property
    def length(self) -> int:
        """A power of two, so that it suits a later value. What is never written takes no disk."""
        return 1 << sum(self.sizes).bit_length()


class SpillFile:
    """The caller's lock must guard `write` and `free`."""

    def __init__(self, folder: str | None) -> None:
        self._folder = folder or tempfile.gettempdir()
        with self._naming_the_folder():
            Path(self._folder).mkdir(0o700, parents=True, exist_ok=True)
            self._file = tempfile.TemporaryFile(prefix="dclassify-", dir=self._folder)  # noqa: SIM115
        self._seeking = threading.Lock()
        self._end = 0
        self._free: defaultdict[int, list[int]] = defaultdict(list)

    def write(self, value: Any) -> Region:
        arrays: list[pickle.PickleBuffer] = []
        outline = pickle.dumps(value, protocol=5, buffer_callback=arrays.append)
        pieces = [memoryview(outline), *(array.raw() for array in arrays)]
        region = Region(self._end, tuple(map(len, pieces)))
        if free := self._free[region.length]:
            region = region._replace(start=free.pop())
        else:
            self._end += region.length
        with self._seeking, self._naming_the_folder():
            self._file.seek(region.start)
            self._file.writelines(pieces)
            self._file.flush()
        return region

    def read(self, region: Region) -> list[np.ndarray]:
        """The pieces, for `restore`. They are sound only if the region was not freed meanwhile."""
        pieces = [np.empty(size, np.uint8) for size in region.sizes]
        with self._seeking, self._naming_the_folder():
            self._file.seek(region.start)
            for piece in pieces:
                self._file.readinto(piece.data)
        return pieces

    def free(self, region: Region) -> None:
        self._free[region.length].append(region.start)

    def close(self) -> None:
        with suppress(OSError):  # on a full disk, closing tries the failed write again
            self._file.close()

    @contextmanager
    def _naming_the_folder(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OSError(
                f"Cannot move blocks from memory to {self._folder}: {error.strerror}. "
                "Name a larger disk in Dask's temporary-directory, or the launcher's --scratch."
            ) from error


def restore(pieces: list[np.ndarray]) -> Any:
    return pickle.loads(pieces[0].data, buffers=pieces[1:])
