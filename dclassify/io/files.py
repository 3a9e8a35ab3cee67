"""Writing a file so that a failure leaves the earlier one whole."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import fsspec

Address = str | os.PathLike[str]


@contextmanager
def replace_atomically(path: Address, **storage_options: Any) -> Iterator[IO[bytes]]:
    """A binary file that takes the place of `path`, any fsspec address, once it is complete."""
    system, target = fsspec.core.url_to_fs(os.fspath(path), **storage_options)
    if system.isdir(target):
        raise IsADirectoryError(f"{path} is a folder. Give the name of a file.")
    draft = f"{target}.{uuid.uuid4().hex[:8]}.partial"
    try:
        file = system.open(draft, "wb")
    except FileNotFoundError:
        raise FileNotFoundError(f"The folder for {path} does not exist.") from None
    try:
        with file:
            yield file
        system.mv(draft, target)
    except BaseException:
        if system.exists(draft):
            system.rm_file(draft)
        raise
