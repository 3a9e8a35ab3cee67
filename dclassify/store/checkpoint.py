"""Checkpoints: a folder with one file, in the model file's format, per finished piece of work."""

import hashlib
import inspect
import json
import os
from collections.abc import Collection
from typing import Any

import fsspec

from dclassify.base.learner import Learner
from dclassify.data.table import Rows
from dclassify.engine import Job, capacity
from dclassify.store.archive import read_archive, write_archive
from dclassify.store.codec import Writer

_JOB = "job"
_SUFFIX = ".dcm"


class Checkpoint:
    """Finished work by name. Without a folder it remembers nothing."""

    def __init__(self, folder: str | None, seed: int) -> None:
        self.folder = folder
        self.seed = seed  # that of the first attempt, so an unseeded job resumes too
        self._names: set[str] = set()
        self.functions: dict[str, Any] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def load(self, name: str) -> Any:
        return read_archive(f"{self.folder}/{name}{_SUFFIX}", self.functions)

    def save(self, name: str, value: Any) -> None:
        """`name` becomes a file's name; `value` is anything that a model file can hold."""
        if self.folder is not None:
            write_archive(value, f"{self.folder}/{name}{_SUFFIX}")
            self._names.add(name)

    def _open(self, job: dict[str, str]) -> None:
        system, folder = fsspec.core.url_to_fs(self.folder)
        system.invalidate_cache(folder)
        if system.isfile(folder):
            raise ValueError(f"A checkpoint is a folder, but {self.folder} is a file.")
        system.makedirs(folder, exist_ok=True)
        self._names = _names_in(self.folder)
        if _JOB not in self:
            self._names = set()
            self.save(_JOB, {**job, "seed": self.seed})
        stored = self.load(_JOB)
        for what, digest in job.items():
            if stored[what] != digest:
                raise ValueError(
                    f"The checkpoint {self.folder} belongs to a job with other {what}. "
                    "Choose another folder, or delete this one to start afresh."
                )
        self.seed = stored["seed"]


def count_finished(folder: Any) -> int:
    """How many pieces of work a checkpoint holds. There may be no folder yet."""
    names = _names_in(folder)
    return len(names) - 1 if _JOB in names else 0


def _names_in(address: Any) -> set[str]:
    system, folder = fsspec.core.url_to_fs(address)
    files = (path.rpartition("/")[2] for path in system.find(folder, maxdepth=1))
    return {file.removesuffix(_SUFFIX) for file in files if file.endswith(_SUFFIX)}


def open_checkpoint(
    learner: Any, rows: Rows, seed: int, free: Collection[str], **stand_ins: Any
) -> Job[Checkpoint]:
    """The checkpoint at `learner.checkpoint`. One of other rows or parameters is refused.

    The `free` parameters may differ, and `stand_ins` are compared in place of those they name.
    A job inside another, such as an ensemble in a fold, keeps none: the outermost job does.
    """
    folder = learner.checkpoint
    if folder is None or capacity().nested:
        return Checkpoint(None, seed)
    if not isinstance(folder, str | os.PathLike):
        raise ValueError(f"checkpoint must be the path of a folder or None, not {folder!r}.")
    checkpoint = Checkpoint(os.fspath(folder).rstrip("/"), seed)
    writer = _Fingerprinter(checkpoint.functions)
    chosen = writer._parameters(learner) | stand_ins
    fixed = {name: chosen[name] for name in sorted(chosen) if name not in (*free, "checkpoint")}
    text = json.dumps([writer.encode(fixed), writer.objects])
    data = yield from rows.fingerprint()
    checkpoint._open({"parameters": hashlib.sha256(text.encode()).hexdigest(), "data": data})
    return checkpoint


class _Fingerprinter(Writer):
    """Tells functions apart by their code too, and collects them for loading."""

    def __init__(self, functions: dict[str, Any]) -> None:
        super().__init__()
        self._functions = functions

    def _parameters(self, learner: Learner) -> dict[str, Any]:
        """Without those at their defaults, so that a release may add parameters."""
        known = inspect.signature(type(learner)).parameters
        given = learner.get_params(deep=False)
        return {
            name: given[name] for name in given if repr(given[name]) != repr(known[name].default)
        }

    def _function(self, function: Any, name: str) -> Any:
        reference = super()._function(function, name)
        self._functions[reference["function"][1]] = function
        code = getattr(function, "__code__", None)
        if code is None:
            return reference
        constants = [each for each in code.co_consts if isinstance(each, int | float | str)]
        return [reference, code.co_code.hex(), code.co_names, repr(constants)]
