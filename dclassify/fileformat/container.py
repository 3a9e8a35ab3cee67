"""The container of a model file: a zip of `model.json` and `.npy` arrays, with no pickle."""

import hashlib
import json
import lzma
import math
import os
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import fsspec
import numpy as np

from dclassify.io.files import Address, hiding_secrets, without_secrets

FORMAT = "dclassify"
FORMAT_VERSION = 2
DESCRIPTION = "model.json"
MAX_UNPACKED_BYTES = 16 * 2**30
MAX_DESCRIPTION_BYTES = 2**29

# What reading a broken zip, description or array can raise.
_DAMAGE = (
    lzma.LZMAError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)


class Refusal(ValueError):
    """A file that we understand and cannot take."""


class DamagedFile(ValueError):
    """A file that is not a whole and sound one of our format."""


class Contents(NamedTuple):
    name: str  # the file's address, without secrets
    description: dict[str, Any]
    read_array: Callable[[str], np.ndarray]


@contextmanager
def open_contents(path: Address, **storage_options: Any) -> Iterator[Contents]:
    with hiding_secrets(os.fspath(path)):
        system, address = fsspec.core.url_to_fs(os.fspath(path), **storage_options)
        is_file = system.isfile(address)
    name = without_secrets(os.fspath(path))
    if not is_file:
        raise FileNotFoundError(f"There is no model file at {name}.")
    with system.open(address, "rb") as file:
        if file.read(2) != b"PK":
            raise DamagedFile(f"{name} is not a dclassify model file.")
        with reporting_damage(name), zipfile.ZipFile(file) as archive:
            yield Contents(name, _read_description(archive, name), partial(_read_array, archive))


@contextmanager
def reporting_damage(name: str) -> Iterator[None]:
    try:
        yield
    except (Refusal, DamagedFile):
        raise
    except _DAMAGE as error:
        raise DamagedFile(
            f"{name} is damaged or incomplete ({error}). Copy or save it again."
        ) from error


def array_digest(array: np.ndarray) -> str:
    digest = hashlib.sha256(f"{array.dtype}{array.shape}".encode())
    digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()[:32]


def _read_description(archive: zipfile.ZipFile, path: Address) -> dict[str, Any]:
    if DESCRIPTION not in archive.namelist():
        raise DamagedFile(f"{path} is not a dclassify model file.")
    unpacked = sum(entry.file_size for entry in archive.infolist())
    size = archive.getinfo(DESCRIPTION).file_size
    check_size(path, size, unpacked)
    with archive.open(DESCRIPTION) as file:
        description = json.loads(file.read(size))  # with no size, zipfile unpacks all there is
    if not isinstance(description, dict) or description.get("format") != FORMAT:
        raise DamagedFile(f"{path} is not a dclassify model file.")
    if description["version"] > FORMAT_VERSION:
        raise Refusal(
            f"{path} has format version {description['version']}, and this dclassify reads up to "
            f"{FORMAT_VERSION}. Upgrade dclassify."
        )
    return description


def check_size(path: Address, description: int, unpacked: int) -> None:
    if description > MAX_DESCRIPTION_BYTES or unpacked > MAX_UNPACKED_BYTES:
        raise Refusal(
            f"{path} unpacks to more than a model file may: {MAX_UNPACKED_BYTES >> 30} GiB in all, "
            f"and {MAX_DESCRIPTION_BYTES >> 20} MiB of description."
        )


def _read_array(archive: zipfile.ZipFile, key: str) -> np.ndarray:
    entry = archive.getinfo(f"{key}.npy")
    with archive.open(entry) as file:
        np.lib.format.read_magic(file)
        shape, _, dtype = np.lib.format.read_array_header_2_0(file)
        # NumPy would allocate whatever the header claims before it notices.
        if math.prod(shape) * dtype.itemsize != entry.file_size - file.tell():
            raise ValueError("an array has the wrong size")
        file.seek(0)
        array = np.lib.format.read_array(file, allow_pickle=False)
    if array_digest(array) != key:
        raise ValueError("an array differs from its digest")
    return array
