"""Writing a value to a file of our format, and building it again from one."""

import json
import os
import zipfile
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from packaging.version import Version

import dclassify
from dclassify.fileformat.container import (
    DESCRIPTION,
    FORMAT,
    FORMAT_VERSION,
    Contents,
    Refusal,
    check_size,
    open_contents,
)
from dclassify.io.files import Address, replace_atomically, without_secrets
from dclassify.store.codec import Reader, Writer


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
            "provenance": writer.provenance,
            "root": root,
            "objects": writer.objects,
        }
    )
    nbytes = sum(array.nbytes for array in writer.arrays.values())
    check_size(without_secrets(os.fspath(path)), len(description), nbytes)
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
    with open_contents(path, **storage_options) as contents:
        description = contents.description
        return Stored(decode(contents, functions), description["version"], description.get("mark"))


def decode(contents: Contents, functions: Mapping[str, Callable[..., Any]]) -> Any:
    name, description, read_array = contents
    try:
        version, provenance = description["version"], description.get("provenance", {})
        reader = Reader(description["objects"], read_array, functions, version, provenance)
        return reader.decode(description["root"])
    except (KeyError, TypeError) as error:  # an unknown record, field or parameter
        if Version(description["written_by"]) <= Version(dclassify.__version__):
            raise
        raise Refusal(
            f"{name} was written by dclassify {description['written_by']}, and holds something "
            f"that {dclassify.__version__} does not know ({error}). Upgrade dclassify."
        ) from error
