"""The training rows of a model, block by block: in memory, on disk, or in the user's folder.

A table too large for memory goes to a private temporary folder, and a model file holds its rows all
the same. Only rows in the folder that the user names with `path` stay out of the file.

Rows are kept as the table has them, apart from each model's weights, and are known by a digest of
their contents. So the members of an ensemble hold one copy between them: in memory, in the model
file and in the folder, to which each worker writes its own blocks.
"""

import hashlib
import operator
import os
import zipfile
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any
from weakref import WeakValueDictionary

import fsspec
import numpy as np
import pandas as pd

from dclassify.base.state import require, require_indices
from dclassify.data.block import Block
from dclassify.data.schema import Schema
from dclassify.data.table import Rows
from dclassify.data.types import Floats
from dclassify.engine import Job, once, settings, summarise, together
from dclassify.io.files import Address, replace_atomically
from dclassify.records import stored_as
from dclassify.store.disk_arrays import ArrayFolder, DiskArray

Place = str | ArrayFolder | None  # the user's folder, a temporary one, or memory

_SHARED: WeakValueDictionary[Hashable, "Piece"] = WeakValueDictionary()


@stored_as("neighbors.Piece")
@dataclass(frozen=True, eq=False)
class Piece:
    """Arrays, or only their digest if they are in the user's folder."""

    digest: str
    arrays: list[Any] | None  # NumPy arrays or `DiskArray`s

    @classmethod
    def keep(cls, arrays: list[np.ndarray], folder: Place) -> "Piece":
        digest = _digest(arrays)
        if folder is None:
            # The table may be a view of the caller's array, which can change after fitting.
            return _shared_piece(digest, [array.copy() for array in arrays])
        if isinstance(folder, ArrayFolder):
            on_disk = [folder.put(f"{digest}-{at}", array) for at, array in enumerate(arrays)]
            return _shared_piece(digest, on_disk)
        system, root = fsspec.core.url_to_fs(folder)
        if not system.exists(f"{root}/{digest}.npz"):
            system.makedirs(root, exist_ok=True)
            with replace_atomically(f"{folder}/{digest}.npz") as file:
                np.savez(file, *arrays)
        return cls(digest, None)

    def read(self, folder: str | None) -> list[np.ndarray]:
        if self.arrays is not None:
            return [np.asarray(array) for array in self.arrays]
        address = f"{folder}/{self.digest}.npz"
        try:
            with fsspec.open(address, "rb") as file, np.load(file, allow_pickle=False) as archive:
                arrays = list(archive.values())
        except FileNotFoundError:
            raise FileNotFoundError(
                f"The model keeps its training rows in {folder}, and {self.digest}.npz is not "
                "there. If the folder has moved, set the model's path_ to its new address."
            ) from None
        except (zipfile.BadZipFile, EOFError, ValueError):
            arrays = []
        if _digest(arrays) != self.digest:
            raise ValueError(f"{address} is damaged. Restore it, or delete it and fit again.")
        return arrays

    @cached_property
    def is_whole(self) -> bool:
        """Arrays in the user's folder are checked when they are read."""
        return self.arrays is None or _digest(self.read(None)) == self.digest

    def __reduce__(self) -> tuple[Any, ...]:
        return (Piece if self.arrays is None else _shared_piece), (self.digest, self.arrays)


@stored_as("neighbors.StoredBlock")
@dataclass(frozen=True)
class StoredBlock:
    """A block's values and target, and one model's weights as distinct values and codes."""

    rows: Piece
    weights: Piece
    n_rows: int  # of positive weight

    @classmethod
    def in_memory(cls, values: Floats, target: np.ndarray, weights: Floats) -> "StoredBlock":
        """Rows that all have a positive weight."""
        codes = np.arange(len(weights))
        return cls(Piece("", [values, target]), Piece("", [weights, codes]), len(weights))

    def read(self, folder: str | None) -> tuple[Floats, np.ndarray, Floats]:
        """The values, target and weights of the rows of positive weight."""
        values, target = self.rows.read(folder)
        distinct, codes = self.weights.read(folder)
        weights = distinct[codes]
        used = slice(None) if distinct.all() else np.flatnonzero(weights)
        return values[used], target[used], weights[used]

    def check(self, schema: Schema) -> None:
        """Refuse a loaded block that does not fit its schema."""
        require(self.rows.is_whole and self.weights.is_whole, "a block of training rows")
        require(isinstance(self.n_rows, int) and self.n_rows > 0, "a block's number of rows")
        if self.rows.arrays is not None:
            (values, target), (distinct, codes) = self.rows.arrays, self.weights.read(None)
            require_indices("the rows' weights", codes, target.shape[:1], len(distinct))
            require(values.shape == (len(codes), schema.n_columns), "the training rows")
            require(np.count_nonzero(distinct[codes]) == self.n_rows, "a block's number of rows")


def choose_place(rows: Rows, path: Address | None) -> Job[Place]:
    """The full address of `path` or, for rows too large for memory, a temporary folder."""
    if path is None:
        nbytes = 8 * rows.n_rows * (rows.schema.n_columns + len(rows.schema.target_names))
        fits = nbytes <= settings.memory() * settings.GATHER_SHARE
        # The open table holds the folder until a model that was fitted on a worker has come back.
        return None if fits else (yield from once("neighbors' folder", _temporary_folder))
    system, root = fsspec.core.url_to_fs(os.fspath(path))
    if system.isfile(root):
        raise ValueError(f"path must be a folder, but {path} is a file.")
    # A local path is made absolute, because workers and later programs start elsewhere.
    return root if "file" in system.protocol else os.fspath(path).rstrip("/")


def store_blocks(rows: Rows, folder: Place) -> Job[list[StoredBlock]]:
    """The blocks that have rows of positive weight."""
    keep_rows = partial(summarise, partial(_keep_rows, folder), operator.add)
    jobs: list[Job[Any]] = [
        once(("neighbors", folder), keep_rows),
        summarise(partial(_keep_weights, rows, folder), operator.add),
    ]
    shared, own = yield from together(jobs)
    blocks = [StoredBlock(piece, *weights) for piece, weights in zip(shared, own, strict=True)]
    if isinstance(folder, str):
        _require_visible(blocks, folder)
    return [block for block in blocks if block.n_rows]


def _temporary_folder() -> Job[ArrayFolder]:
    yield from ()
    return ArrayFolder.create()


def _keep_rows(folder: Place, block: Block) -> list[Piece]:
    return [Piece.keep([block.values, block.target], folder)]


def _keep_weights(rows: Rows, folder: Place, block: Block) -> list[tuple[Piece, int]]:
    weights = rows.weights(block)
    codes, distinct = pd.factorize(weights)
    arrays = [distinct, codes.astype(np.min_scalar_type(len(distinct)))]
    return [(Piece.keep(arrays, folder), int(np.count_nonzero(weights)))]


def _require_visible(blocks: list[StoredBlock], folder: str) -> None:
    system, root = fsspec.core.url_to_fs(folder)
    system.invalidate_cache(root)
    present = {name.rpartition("/")[2] for name in system.find(root, maxdepth=1)}
    if any(f"{block.rows.digest}.npz" not in present for block in blocks):
        raise ValueError(
            f"The workers wrote the training rows to {folder}, but they cannot be seen from here. "
            "Set path to a folder or bucket that all the machines share."
        )


def _shared_piece(digest: str, arrays: list[Any]) -> Piece:
    """Members that come back from workers one by one would otherwise each bring a copy."""
    folder = arrays[0].folder.path if isinstance(arrays[0], DiskArray) else None
    return _SHARED.setdefault((digest, folder), Piece(digest, arrays))


def _digest(arrays: list[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:32]
