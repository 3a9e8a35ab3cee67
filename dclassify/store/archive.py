"""The file format: a zip of `model.json` and `.npy` arrays, with no pickle."""

import json
import lzma
import math
import os
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import fsspec
import numpy as np
from packaging.version import Version

import dclassify
from dclassify.io.files import Address, hiding_secrets, replace_atomically, without_secrets
from dclassify.store.codec import Reader, UnknownEstimator, Writer, array_digest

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


class _Refusal(ValueError):
    """A file that we understand and cannot take."""


class DamagedFile(ValueError):
    """A file that is not a whole and sound one of our format."""


class Stored(NamedTuple):
    value: Any
    version: int
    mark: str | None  # of a checkpoint's piece


def write_archive(
    value: Any, path: Address, mark: str | None = None, **storage_options: Any
) -> None:
    writer = Writer()
    root = writer.encode(value)
    description = json.dumps(
        {
            "format": FORMAT,
            "version": FORMAT_VERSION,
            "written_by": dclassify.__version__,
            **({} if mark is None else {"mark": mark}),
            "root": root,
            "objects": writer.objects,
        }
    )
    nbytes = sum(array.nbytes for array in writer.arrays.values())
    _check_size(without_secrets(os.fspath(path)), len(description), nbytes)
    with (
        replace_atomically(path, **storage_options) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        with archive.open(DESCRIPTION, "w") as entry:
            entry.write(description.encode())
        for key, array in writer.arrays.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, np.asarray(array), (2, 0), allow_pickle=False)


def read_stored(
    path: Address, functions: Mapping[str, Callable[..., Any]], **storage_options: Any
) -> Stored:
    with hiding_secrets(os.fspath(path)):
        system, address = fsspec.core.url_to_fs(os.fspath(path), **storage_options)
        is_file = system.isfile(address)
    path = without_secrets(os.fspath(path))
    if not is_file:
        raise FileNotFoundError(f"There is no model file at {path}.")
    with system.open(address, "rb") as file:
        if file.read(2) != b"PK":
            raise DamagedFile(f"{path} is not a dclassify model file.")
        try:
            with zipfile.ZipFile(file) as archive:
                description = _read_description(archive, path)
                value = _decode(archive, description, functions, path)
                return Stored(value, description["version"], description.get("mark"))
        except (_Refusal, DamagedFile, UnknownEstimator):
            raise
        except _DAMAGE as error:
            raise DamagedFile(
                f"{path} is damaged or incomplete ({error}). Copy or save it again."
            ) from error


def _decode(
    archive: zipfile.ZipFile,
    description: dict[str, Any],
    functions: Mapping[str, Callable[..., Any]],
    path: Address,
) -> Any:
    try:
        read_array = partial(_read_array, archive)
        reader = Reader(description["objects"], read_array, functions, description["version"])
        return reader.decode(description["root"])
    except (KeyError, TypeError) as error:  # an unknown record, field or parameter
        if Version(description["written_by"]) <= Version(dclassify.__version__):
            raise
        raise _Refusal(
            f"{path} was written by dclassify {description['written_by']}, and holds something "
            f"that {dclassify.__version__} does not know ({error}). Upgrade dclassify."
        ) from error


def _read_description(archive: zipfile.ZipFile, path: Address) -> dict[str, Any]:
    if DESCRIPTION not in archive.namelist():
        raise DamagedFile(f"{path} is not a dclassify model file.")
    unpacked = sum(entry.file_size for entry in archive.infolist())
    size = archive.getinfo(DESCRIPTION).file_size
    _check_size(path, size, unpacked)
    with archive.open(DESCRIPTION) as file:
        description = json.loads(file.read(size))  # with no size, zipfile unpacks all there is
    if not isinstance(description, dict) or description.get("format") != FORMAT:
        raise DamagedFile(f"{path} is not a dclassify model file.")
    if description["version"] > FORMAT_VERSION:
        raise _Refusal(
            f"{path} has format version {description['version']}, and this dclassify reads up to "
            f"{FORMAT_VERSION}. Upgrade dclassify."
        )
    return description


def _check_size(path: Address, description: int, unpacked: int) -> None:
    if description > MAX_DESCRIPTION_BYTES or unpacked > MAX_UNPACKED_BYTES:
        raise _Refusal(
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
