"""The file that Save writes. It never replaces what another program has written meanwhile."""

import os
from itertools import count
from pathlib import PurePosixPath
from typing import Any

import fsspec

from dclassify.io.files import Address, hiding_secrets, without_secrets
from dclassify.store import save


class ModelFile:
    def __init__(self, path: Address) -> None:
        self._path = self._first_path = os.fspath(path)
        self._stamp = _stamp(self._path)

    def __str__(self) -> str:
        return without_secrets(self._path)

    def save(self, model: Any, replace: bool = True) -> None:
        """Moves on to an unused name if the file has changed or, without `replace`, exists."""
        if _stamp(self._path) not in (None, self._stamp if replace else None):
            self._path = unused_name(self._first_path)
        save(model, self._path)
        self._stamp = _stamp(self._path)


def unused_name(path: str) -> str:
    """The first of tree.dcm, tree-2.dcm, tree-3.dcm and so on that does not exist."""
    suffix = PurePosixPath(path).suffix
    stem = path.removesuffix(suffix)
    names = (f"{stem}-{number}{suffix}" if number > 1 else path for number in count(1))
    return next(name for name in names if _stamp(name) is None)


def _stamp(path: str) -> str | None:
    """A text that changes when the file does, or None if there is no file."""
    with hiding_secrets(path):
        system, target = fsspec.core.url_to_fs(path)
        system.invalidate_cache()
        return system.ukey(target) if system.exists(target) else None
