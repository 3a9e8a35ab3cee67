"""The training rows of a model, block by block, in memory or in a folder.

Rows are kept as the table has them, apart from each model's weights, and are known by a digest of
their contents. So the members of an ensemble hold one copy between them: in memory, in the model
file and in the folder, to which each worker writes its own blocks.
"""

import hashlib
import operator
import os
import zipfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import fsspec
import numpy as np
import pandas as pd

from dclassify.data.block import Block
from dclassify.data.table import Rows
from dclassify.data.types import Floats
from dclassify.engine import Job, once, settings, summarise, together, warn
from dclassify.io.files import Address, replace_atomically
from dclassify.records import stored_as

_ARRIVED: WeakValueDictionary[str, "Piece"] = WeakValueDictionary()


@stored_as("neighbors.Piece")
@dataclass(frozen=True, eq=False)
class Piece:
    """Arrays, or only their digest if they are in a folder."""

    digest: str
    arrays: list[np.ndarray] | None

    @classmethod
    def keep(cls, arrays: list[np.ndarray], folder: str | None) -> "Piece":
        digest = _digest(arrays)
        if folder is None:
            # The table may be a view of the caller's array, which can change after fitting.
            return _shared_piece(digest, [array.copy() for array in arrays])
        system, root = fsspec.core.url_to_fs(folder)
        if not system.exists(f"{root}/{digest}.npz"):
            system.makedirs(root, exist_ok=True)
            with replace_atomically(f"{folder}/{digest}.npz") as file:
                np.savez(file, *arrays)
        return cls(digest, None)

    def read(self, folder: str | None) -> list[np.ndarray]:
        if self.arrays is not None:
            return self.arrays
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

    def __reduce__(self) -> tuple[Any, ...]:
        return (Piece if self.arrays is None else _shared_piece), (self.digest, self.arrays)


@stored_as("neighbors.StoredBlock")
@dataclass(frozen=True)
class StoredBlock:
    """A block's values and target, and one model's weights as distinct values and codes."""

    rows: Piece
    weights: Piece
    n_rows: int  # of positive weight

    def read(self, folder: str | None) -> tuple[Floats, np.ndarray, Floats]:
        """The values, target and weights of the rows of positive weight."""
        values, target = self.rows.read(folder)
        distinct, codes = self.weights.read(folder)
        weights = distinct[codes]
        used = slice(None) if distinct.all() else np.flatnonzero(weights)
        return values[used], target[used], weights[used]


def choose_folder(rows: Rows, path: Address | None) -> str | None:
    """The full address of `path`; with none, a default if the rows are too large for memory."""
    nbytes = 8 * rows.n_rows * (rows.schema.n_columns + len(rows.schema.target_names))
    if path is None and nbytes > settings.memory() * settings.GATHER_SHARE:
        path = Path(settings.spill_folder() or Path.home() / ".cache", "dclassify-rows")
        warn(
            f"The table's {nbytes / 1e6:,.0f} MB are too large to hold in a k-NN model, so its "
            f"rows are kept in {path}. The model needs that folder; `path` chooses another."
        )
    if path is None:
        return None
    system, root = fsspec.core.url_to_fs(os.fspath(path))
    if system.isfile(root):
        raise ValueError(f"path must be a folder, but {path} is a file.")
    # A local path is made absolute, because workers and later programs start elsewhere.
    return root if "file" in system.protocol else os.fspath(path).rstrip("/")


def store_blocks(rows: Rows, folder: str | None) -> Job[list[StoredBlock]]:
    """The blocks that have rows of positive weight."""
    keep_rows = partial(summarise, partial(_keep_rows, folder), operator.add)
    jobs: list[Job[Any]] = [
        once(("neighbors", folder), keep_rows),
        summarise(partial(_keep_weights, rows, folder), operator.add),
    ]
    shared, own = yield from together(jobs)
    blocks = [StoredBlock(piece, *weights) for piece, weights in zip(shared, own, strict=True)]
    if folder is not None:
        _require_visible(blocks, folder)
    return [block for block in blocks if block.n_rows]


def _keep_rows(folder: str | None, block: Block) -> list[Piece]:
    return [Piece.keep([block.values, block.target], folder)]


def _keep_weights(rows: Rows, folder: str | None, block: Block) -> list[tuple[Piece, int]]:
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


def _shared_piece(digest: str, arrays: list[np.ndarray]) -> Piece:
    """Members that come back from workers one by one would otherwise each bring a copy."""
    return _ARRIVED.setdefault(digest, Piece(digest, arrays))


def _digest(arrays: list[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:32]
