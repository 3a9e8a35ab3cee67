"""Addresses that are safe to show, and writing a file so that a failure keeps the earlier one."""

import errno
import os
import re
import stat
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import IO, Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

if sys.platform != "win32":
    import fcntl

Address = str | os.PathLike[str]

DRAFTS = "*." + "[0-9a-f]" * 8 + ".partial"
ABANDONED_AFTER = timedelta(days=1)

# A password may hold "/" or "@". In Azure's addresses, the name before "@" is a container.
_CREDENTIALS = re.compile(
    r"(?<=://)(?:[^/:\[\s]*:(?!\d+(?:[/?]|$))(?:(?!::\w+://)[^?])*@|[^/\s]*:[^/]*@"
    r"|(?<!abfs://)(?<!abfss://)(?<!wasb://)(?<!wasbs://)(?<!az://)[^/?\s]+@)"
)
_QUERY = re.compile(r"(https?://[^?#]*)[?#].*|(\w://[^?]*)\?[^/]*=.*", re.IGNORECASE)


def is_address(data: Any) -> bool:
    """Whether it is a path, folder or glob, or a list of them."""
    paths = data if isinstance(data, list | tuple) and data else [data]
    return all(isinstance(path, str | os.PathLike) for path in paths)


def without_secrets(address: str) -> str:
    """An fsspec address, chained or not, without its passwords, tokens and query strings."""
    links = re.split(r"::(?=\w+://)", address)
    return "::".join(_QUERY.sub(r"\1\2", _CREDENTIALS.sub("", link)) for link in links)


@contextmanager
def hiding_secrets(address: str) -> Iterator[None]:
    """File systems quote the address in their errors. Pass those on without its secrets."""
    try:
        yield
    except Exception as error:
        if (shown := without_secrets(address)) == address:
            raise
        words = re.sub(r"\w+://[^\s'\"]+", lambda url: without_secrets(url[0]), str(error))
        if words == str(error):
            raise
        kind = type(error) if isinstance(error, FileNotFoundError | PermissionError) else OSError
        raise kind(f"Cannot use {shown}: {type(error).__name__}: {words}") from None


@contextmanager
def replace_atomically(path: Address, **storage_options: Any) -> Iterator[IO[bytes]]:
    """A binary file that takes the place of `path`, any fsspec address, once it is complete.

    Until then it is a hidden draft beside `path`. Drafts that killed processes left are removed.
    """
    address = os.fspath(path)
    shown = without_secrets(address)
    with hiding_secrets(address):
        system, target = fsspec.core.url_to_fs(address, **storage_options)
        if system.isdir(target):
            raise IsADirectoryError(f"{shown} is a folder. Give the name of a file.")
        is_local = isinstance(system, LocalFileSystem)
        try:
            with _local_file(Path(target)) if is_local else _remote_file(system, target) as file:
                yield file
        except OSError as error:
            if str(error.filename).endswith(".partial") and error.errno == errno.ENOENT:
                raise FileNotFoundError(f"The folder for {shown} does not exist.") from None
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            if str(error.filename).endswith(".partial") or (is_full and not error.filename):
                raise OSError(error.errno, error.strerror, shown) from None
            raise


@contextmanager
def _local_file(target: Path) -> Iterator[IO[bytes]]:
    earlier = target.stat() if target.exists() else None
    if earlier and not stat.S_ISREG(earlier.st_mode):  # a pipe or a device
        with target.open("wb") as stream:
            yield stream
        return
    target = target.resolve()  # a link stays, and the file behind it is replaced
    for old in filter(Path.is_file, target.parent.glob(DRAFTS)):
        with suppress(OSError), old.open("r+b") as unused:
            _lock(unused, wait=False)
            old.unlink()
    draft, file = _new_draft(target, 0o600 if earlier else 0o666)
    try:
        with file:
            # A second descriptor, so that the lock outlasts a writer that closes its file.
            with os.fdopen(os.dup(file.fileno()), "wb") as content:
                yield content
            if earlier:
                for owner in (-1, earlier.st_uid):  # only root may keep another user's ownership
                    with suppress(OSError, AttributeError):
                        os.chown(draft, owner, earlier.st_gid)
                draft.chmod(stat.S_IMODE(earlier.st_mode))
            if sys.platform == "win32":
                file.close()
            draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _new_draft(target: Path, mode: int) -> tuple[Path, IO[bytes]]:
    while True:  # another writer may remove a draft in the instant before it is locked
        draft = target.with_name(_draft_name(target.name))
        file = open(draft, "xb", opener=partial(os.open, mode=mode))  # noqa: SIM115
        with suppress(OSError):  # some network disks have no locks
            _lock(file, wait=True)
        if draft.exists():
            return draft, file
        file.close()


def _lock(file: IO[bytes], wait: bool) -> None:
    """A draft is locked while its writer lives. Windows lets nobody remove an open file."""
    if sys.platform != "win32":
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    elif not wait:
        file.close()


@contextmanager
def _remote_file(system: fsspec.AbstractFileSystem, target: str) -> Iterator[IO[bytes]]:
    folder, slash, name = target.rpartition("/")
    # Remote file systems have no locks, so only its age tells that a draft is abandoned.
    with suppress(OSError, NotImplementedError):
        for old in system.glob(f"{folder}{slash}.{DRAFTS}"):
            if datetime.now(UTC) - system.modified(old).astimezone(UTC) > ABANDONED_AFTER:
                system.rm_file(old)
    draft = folder + slash + _draft_name(name)
    try:
        with system.open(draft, "wb") as file:
            yield file
        system.mv(draft, target)
    except BaseException:
        if system.exists(draft):
            system.rm_file(draft)
        raise


def _draft_name(name: str) -> str:
    return f".{name[:50]}.{uuid.uuid4().hex[:8]}.partial"
