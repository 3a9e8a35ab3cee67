"""Values on disk, in one file whose freed stretches are used again.

Per-row caches are replaced in every pass. With a file each, creating and deleting the files took
longer than the pass itself.
"""

import pickle
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class Stretch(NamedTuple):
    """Where a value lies: its pickle, and then each of its arrays."""

    start: int
    sizes: tuple[int, ...]

    @property
    def room(self) -> int:
        """A power of two, so that it suits a later value. What is never written takes no disk."""
        return 1 << sum(self.sizes).bit_length()


class Scratch:
    """The caller's lock must guard `write` and `free`. Reading needs none."""

    def __init__(self, folder: str | None) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="dclassify-", dir=folder)
        self._path = Path(self._folder.name, "blocks")
        self._path.touch()
        self._end = 0
        self._free: defaultdict[int, list[int]] = defaultdict(list)

    def write(self, value: Any) -> Stretch:
        arrays: list[pickle.PickleBuffer] = []
        outline = pickle.dumps(value, protocol=5, buffer_callback=arrays.append)
        pieces = [memoryview(outline), *(array.raw() for array in arrays)]
        stretch = Stretch(self._end, tuple(map(len, pieces)))
        if free := self._free[stretch.room]:
            stretch = stretch._replace(start=free.pop())
        else:
            self._end += stretch.room
        try:
            with self._path.open("r+b") as file:
                file.seek(stretch.start)
                file.writelines(pieces)
        except OSError as error:
            raise OSError(
                f"Cannot move blocks from memory to {self._path.parents[1]}: {error.strerror}. "
                "Name a larger disk in Dask's temporary-directory, or the launcher's --scratch."
            ) from error
        return stretch

    def read(self, stretch: Stretch) -> list[np.ndarray]:
        """The pieces, for `restore`. They are sound only if the stretch was not freed meanwhile."""
        pieces = [np.empty(size, np.uint8) for size in stretch.sizes]
        with self._path.open("rb") as file:
            file.seek(stretch.start)
            for piece in pieces:
                file.readinto(piece.data)
        return pieces

    def free(self, stretch: Stretch) -> None:
        self._free[stretch.room].append(stretch.start)

    def close(self) -> None:
        self._folder.cleanup()


def restore(pieces: list[np.ndarray]) -> Any:
    return pickle.loads(pieces[0].data, buffers=pieces[1:])
