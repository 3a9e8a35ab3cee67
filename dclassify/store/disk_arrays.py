"""A model's arrays that are too large for memory, in a private temporary folder.

A model file holds such an array whole, so the folder is needed only while a model in some process
refers to it. Each of those processes holds a shared lock on it. The last to let go deletes the
folder, and one that a killed process left behind is deleted when the next is made. On Windows
an open file serves as that lock, since nobody may remove or rename it.
"""

import os
import shutil
import socket
import sys
import tempfile
import uuid
import weakref
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dclassify.engine import settings

if sys.platform != "win32":
    import fcntl

# Only the machine that made a folder deletes it, since some network disks keep locks per machine.
_PREFIX, _LOCK = f"dclassify-arrays-{socket.gethostname()}+", "lock"
_HELD: weakref.WeakValueDictionary[Path, "ArrayFolder"] = weakref.WeakValueDictionary()


class ArrayFolder:
    """This process's hold on a folder. A pickle of it gives the receiver a hold of its own."""

    def __init__(self, path: Path, lock_name: str = _LOCK) -> None:
        self.path = path
        _HELD[path] = self
        with suppress(OSError):  # a folder that is out of reach is reported when it is used
            lock = os.open(path / lock_name, os.O_RDONLY)
            if sys.platform != "win32":
                fcntl.flock(lock, fcntl.LOCK_SH)
            weakref.finalize(self, _release, lock, path)

    @classmethod
    def create(cls) -> "ArrayFolder":
        """In Dask's temporary directory, or else in the home, which workers may share."""
        parent = Path(settings.spill_folder() or Path.home() / ".cache").absolute()
        parent.mkdir(parents=True, exist_ok=True)
        for earlier in parent.glob(f"{_PREFIX}*"):
            _delete_unless_held(earlier)
        path = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
        if sys.platform == "win32":
            (path / _LOCK).touch()
            return cls(path)
        # The lock gets its name once it is held, so that no other process sees the folder unheld.
        (path / "new").touch()
        folder = cls(path, "new")
        (path / "new").rename(path / _LOCK)
        return folder

    def put(self, name: str, array: np.ndarray) -> "DiskArray":
        """`name` must follow from the array's contents."""
        file = self.file(name)
        if not file.exists():
            draft = self.file(uuid.uuid4().hex)
            np.save(draft, array, allow_pickle=False)
            draft.replace(file)
        return DiskArray(self, name, array.dtype, array.shape, array.nbytes)

    def file(self, name: str) -> Path:
        if not os.access(self.path, os.W_OK):
            raise ValueError(
                f"The model's training rows are in the private folder {self.path}, which cannot be "
                "reached from here. On a cluster, set the model's path to a folder or bucket that "
                "all the machines share. To keep a model for later, use dc.save, not pickle."
            )
        return self.path / f"{name}.npy"

    def __reduce__(self) -> tuple[Any, ...]:
        return _hold, (self.path,)


@dataclass(frozen=True, eq=False)
class DiskArray:
    """`np.asarray` reads it."""

    folder: ArrayFolder
    name: str
    dtype: np.dtype
    shape: tuple[int, ...]
    nbytes: int

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(np.load(self.folder.file(self.name), allow_pickle=False), dtype)


def _hold(path: Path) -> ArrayFolder:
    return _HELD.get(path) or ArrayFolder(path)


def _release(lock: int, path: Path) -> None:
    os.close(lock)
    if path.name.startswith(_PREFIX):
        _delete_unless_held(path)


def _delete_unless_held(path: Path) -> None:
    with suppress(OSError), (path / _LOCK).open("r+b") as lock:
        if sys.platform == "win32":
            lock.close()
            (path / _LOCK).unlink()
        else:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        shutil.rmtree(path, ignore_errors=True)
