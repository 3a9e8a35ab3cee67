"""Delta Lake: the files of a table's latest version, as the deltalake package finds them."""

from collections.abc import Collection, Mapping
from typing import Any
from urllib.parse import unquote

import fsspec
import pyarrow as pa
from dask.utils import natural_sort_key

from dclassify.io.files import without_secrets
from dclassify.io.readers.datasets import fragment_source
from dclassify.io.readers.sources import Source

_OPTION_NAMES = {"key": "access_key_id", "secret": "secret_access_key"}  # fsspec's, and its own


def delta_sources(
    filesystem: fsspec.AbstractFileSystem,
    folder: str,
    listed: Collection[str],
    storage_options: Mapping[str, Any] | None,
) -> list[Source]:
    """The live files in the order of their writing. Of a subfolder or glob, only those `listed`."""
    shown = without_secrets(folder)
    try:
        import deltalake
    except ImportError:
        raise ValueError(
            f"{shown} is a Delta Lake table. To read it: pip install 'dclassify[delta]'."
        ) from None
    settings = {_OPTION_NAMES.get(k, k): str(v) for k, v in (storage_options or {}).items()}
    address = folder if "file" in filesystem.protocol else filesystem.unstrip_protocol(folder)
    try:
        table = deltalake.DeltaTable(address, storage_options=settings or None)
        dataset = table.to_pyarrow_dataset()
        added = pa.table(table.get_add_actions()).select(["path", "modification_time"])
    except (deltalake.exceptions.DeltaError, OSError) as error:
        raise ValueError(f"Cannot read the Delta Lake table {shown}: {error}") from error
    written = {unquote(path): time for path, time in zip(*added.to_pydict().values(), strict=True)}
    fragments = sorted(
        dataset.get_fragments(),
        key=lambda each: (written.get(each.path, 0), natural_sort_key(each.path)),
    )
    # A live file that is missing from the disk must fail, and not pass for one left unlisted.
    return [
        fragment_source(filesystem, path, fragment, dataset.schema, "parquet")
        for fragment in fragments
        if (path := f"{folder}/{fragment.path}") in listed or not filesystem.exists(path)
    ]
