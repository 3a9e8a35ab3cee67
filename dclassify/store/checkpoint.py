"""Checkpoints: a folder with one file, in the model file's format, per finished piece of work.

`job.dcm` says whose work it is. Every piece carries a mark made from that job and its own name, so
a piece that is damaged, renamed or another job's is done again.
"""

import copy
import os
from collections.abc import Callable, Collection
from typing import Any, NoReturn

import fsspec

from dclassify.base.learner import Learner
from dclassify.data.schema import Schema, listing
from dclassify.data.table import Rows, Table
from dclassify.engine import Job, capacity
from dclassify.fileformat.container import DamagedFile
from dclassify.io.files import hiding_secrets, without_secrets
from dclassify.store import format_1
from dclassify.store.archive import Stored, read_stored, write_archive
from dclassify.store.codec import function_name
from dclassify.store.defaults import (
    learners_in,
    possible_changes,
    record_defaults,
    values_in,
    with_earlier_defaults,
    with_earlier_members,
)
from dclassify.store.fingerprint import fingerprint

_JOB = "job"
_SUFFIX = ".dcm"


class Checkpoint:
    """Finished work by name. Without a folder it remembers nothing."""

    def __init__(self, folder: str | None, seed: int) -> None:
        self.folder = folder
        self.seed = seed  # that of the first attempt, so an unseeded job resumes too
        self.is_format_1 = False
        self._functions: dict[str, Callable[..., Any]] = {}
        self._job_digest = ""
        self._names: set[str] = set()  # of the files that may be sound pieces
        self._loaded: dict[str, Any] = {}  # read to answer `in`, and kept until `load`

    def __contains__(self, name: str) -> bool:
        if name in self._names and name not in self._loaded:
            self._read(name)
        return name in self._loaded

    def load(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        return self._loaded.pop(name)

    def save(self, name: str, value: Any) -> None:
        """`name` becomes a file's name; `value` is anything that a model file can hold."""
        if self.folder is not None:
            if name in self:  # this also refuses to replace a file of the user's
                self.load(name)
            write_archive(value, _path(self.folder, name), mark=self._mark(name))
            self._names.add(name)

    def _mark(self, name: str) -> str:
        return fingerprint([self._job_digest, name])

    def _read(self, name: str) -> None:
        stored = _read_if_sound(self.folder, name, self._functions)
        if stored is None:
            self._names.discard(name)
        elif stored.mark == self._mark(name) or (stored.version == 1 and self.is_format_1):
            self._loaded[name] = stored.value
        elif stored.mark is None and isinstance(stored.value, Learner):
            self._refuse(f"holds {name}{_SUFFIX}, a model that it did not write. Move that file.")
        else:
            self._names.discard(name)

    def _open(
        self, learner: Learner, job: Learner, free: Collection[str], rows: Rows, data: str
    ) -> None:
        """`job` is `learner` with its stand-ins, and `data` the fingerprint of `rows`."""
        files = _files_in(self.folder)
        self._names = {file.removesuffix(_SUFFIX) for file in files if file.endswith(_SUFFIX)}
        self._functions = {function_name(each): each for each in values_in(job) if callable(each)}
        stored = _read_if_sound(self.folder, _JOB) if _JOB in self._names else None
        record: dict[str, Any]
        if stored is None:
            self._refuse_other_files(files)
            record = {"parameters": fingerprint(job, free), "data": data, "seed": self.seed}
            record |= {"defaults": record_defaults(job), "revision": rows.schema.revision}
            system, folder = fsspec.core.url_to_fs(self.folder)
            system.makedirs(folder, exist_ok=True)
            self._names.discard(_JOB)
            self.save(_JOB, record)
        elif isinstance(record := stored.value, dict):
            self.is_format_1 = stored.version == 1
            self._adopt_defaults(learner, job, free, record)
            if record["data"] != data:
                self._refuse_other("data")
        else:
            self._refuse_other_files(files)
        self.seed = record["seed"]
        self._job_digest = fingerprint([record["parameters"], data, self.seed])

    def _adopt_defaults(
        self, learner: Learner, job: Learner, free: Collection[str], record: dict[str, Any]
    ) -> None:
        """Give `learner` the defaults under which it is the recorded job, or refuse it."""
        digest = format_1.fingerprint if self.is_format_1 else fingerprint
        recorded = format_1.defaults() if self.is_format_1 else record["defaults"]
        for changes in possible_changes(job, recorded):
            if digest(with_earlier_defaults(job, changes), free) == record["parameters"]:
                earlier = with_earlier_members(with_earlier_defaults(learner, changes), recorded)
                if changes:
                    learner.__dict__.update(earlier.get_params(deep=False))
                return
        self._refuse_other("parameters")

    def _refuse_other_files(self, files: list[str]) -> None:
        """Pieces may stay: their job's file was lost, and their marks show if they are of use."""
        for file in files:
            name = file.removesuffix(_SUFFIX)
            stored = _read_if_sound(self.folder, name) if name != file else None
            is_lost_job = name == _JOB and stored is None
            if not is_lost_job and (stored is None or stored.mark is None):
                self._refuse(
                    f"holds other files ({listing(files, 3)}). Choose a new or an empty folder."
                )

    def _refuse_other(self, what: str) -> NoReturn:
        self._refuse(
            f"belongs to a job with other {what}. "
            "Choose another folder, or delete this one to start afresh."
        )

    def _refuse(self, reason: str) -> NoReturn:
        raise ValueError(f"The checkpoint {without_secrets(str(self.folder))} {reason}")


def open_checkpoint(
    learner: Any, rows: Rows, seed: int, free: Collection[str], **stand_ins: Any
) -> Job[Checkpoint]:
    """The checkpoint at `learner.checkpoint`. One of other rows or parameters is refused.

    The `free` parameters may differ, and `stand_ins` are compared in place of those they name.
    If the defaults have changed since the job began, `learner` is given the earlier ones, so read
    its parameters after this. A job inside another, such as an ensemble in a fold, keeps no
    checkpoint: the outermost job does.
    """
    if learner.checkpoint is None or capacity().nested:
        return Checkpoint(None, seed)
    checkpoint = Checkpoint(_folder_of(learner), seed)
    job = copy.copy(learner)
    vars(job).update(stand_ins)
    checkpoint._open(learner, job, free, rows, (yield from rows.fingerprint()))
    return checkpoint


class Checkpointed(Learner):
    """A learner with a `checkpoint`. It reads the table by the rules that its job began with."""

    checkpoint: Any

    def _open_table(self, data: Any, target: Any, sample_weight: Any, **options: Any) -> Table:
        if (stored := _stored_job(self)) and not self._continues():
            options["revision"] = stored.value.get("revision", 1)
            if stored.version == 1:  # columns were told apart by other rules too
                options["schema"] = _schema_of_a_piece(_folder_of(self))
        return super()._open_table(data, target, sample_weight, **options)


def is_of_format_1(learner: Any) -> bool:
    """Whether the learner's checkpoint was begun in format 1."""
    stored = _stored_job(learner)
    return stored is not None and stored.version == 1


def _stored_job(learner: Any) -> Stored | None:
    if learner.checkpoint is None or _JOB + _SUFFIX not in _files_in(_folder_of(learner)):
        return None
    stored = _read_if_sound(_folder_of(learner), _JOB)
    return stored if stored is not None and isinstance(stored.value, dict) else None


def _schema_of_a_piece(folder: str) -> Schema | None:
    for file in _files_in(folder):
        if file.startswith(("member-", "model-")) and file.endswith(_SUFFIX):
            stored = _read_if_sound(folder, file.removesuffix(_SUFFIX))
            if stored is not None and stored.version == 1:
                return next(learners_in(stored.value)).schema_
    return None


def count_finished(folder: Any) -> int:
    """How many pieces of work a checkpoint holds. There may be no folder yet."""
    files = [file for file in _files_in(folder) if file.endswith(_SUFFIX)]
    return len(files) - 1 if _JOB + _SUFFIX in files else 0


def _folder_of(learner: Any) -> str:
    if not isinstance(learner.checkpoint, str | os.PathLike):
        raise ValueError(
            f"checkpoint must be the path of a folder or None, not {learner.checkpoint!r}."
        )
    return os.fspath(learner.checkpoint).rstrip("/")


def _path(folder: str | None, name: str) -> str:
    return f"{folder}/{name}{_SUFFIX}"


def _read_if_sound(folder: str | None, name: str, functions: Any = None) -> Stored | None:
    try:
        return read_stored(_path(folder, name), functions or {})
    except DamagedFile:
        return None


def _files_in(address: Any) -> list[str]:
    """Without hidden files and unfinished writes. There may be no folder yet."""
    with hiding_secrets(address):
        system, folder = fsspec.core.url_to_fs(address)
        system.invalidate_cache(folder)
        if system.isfile(folder):
            raise ValueError(f"A checkpoint is a folder, but {without_secrets(address)} is a file.")
        names = [path.rpartition("/")[2] for path in system.find(folder, maxdepth=1)]
    return [name for name in names if name[:1] not in ("", ".") and not name.endswith(".partial")]
