"""Other libraries' tables as files: an Arrow dataset's own, or temporary ones for a stream.

A query (Polars, DuckDB) or an Arrow stream runs once, on the client, a batch at a time. Run again,
it might give its rows in another order, so the rows are kept in Arrow files.
"""

import getpass
import os
import tempfile
import uuid
import weakref
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import dask
import fsspec
import pyarrow as pa
import pyarrow.dataset as ds
from fsspec.implementations.arrow import ArrowFSWrapper

from dclassify.io.files import replace_atomically
from dclassify.io.readers.pieces import PARTITION_BYTES
from dclassify.io.readers.sources import Source, make_source

IN_MEMORY_BYTES = 4 << 20
_FORMATS = {ds.ParquetFileFormat: "parquet", ds.IpcFileFormat: "arrow"}
_LOCAL = fsspec.filesystem("file")


def sources_of(table: Any) -> list[Source]:
    """The files of an Arrow dataset, or of anything that gives a stream of Arrow batches."""
    if isinstance(table, ds.FileSystemDataset) and (kind := _FORMATS.get(type(table.format))):
        is_local = isinstance(table.filesystem, pa.fs.LocalFileSystem)
        system = _LOCAL if is_local else ArrowFSWrapper(table.filesystem, skip_instance_cache=True)
        locate = os.path.abspath if is_local else os.fspath
        with suppress(ValueError):  # a filtered dataset does not give its fragments
            fragments = list(table.get_fragments())
            if fragments and len(set(table.files)) == len(fragments):
                return [
                    fragment_source(system, locate(each.path), each, table.schema, kind)
                    for each in fragments
                ]
    return _keep(_as_stream(table))


def fragment_source(
    filesystem: fsspec.AbstractFileSystem, path: str, fragment: Any, schema: pa.Schema, kind: str
) -> Source:
    keys = tuple(ds.get_partition_keys(fragment.partition_expression).items())
    return make_source(filesystem, path, Path(path).name, format=kind, keys=keys, schema=schema)


def _as_stream(table: Any) -> pa.RecordBatchReader:
    if isinstance(table, ds.Dataset):
        table = table.scanner()
    if isinstance(table, ds.Scanner):
        return table.to_reader()
    if hasattr(table, "collect_batches"):  # a Polars lazy frame
        table = table.collect_batches()
    if not hasattr(table, "__arrow_c_stream__"):
        raise TypeError(
            "Expected a path, folder or glob, a list of them, or a table of Arrow, Polars or "
            f"DuckDB, not {type(table).__name__}."
        )
    return (
        table
        if isinstance(table, pa.RecordBatchReader)
        else pa.RecordBatchReader.from_stream(table)
    )


def _keep(stream: pa.RecordBatchReader) -> list[Source]:
    contents = _packed(stream)
    head = list(islice(contents, 2))
    if not head:
        raise ValueError("The table has no rows. (An Arrow stream can be read only once.)")
    if len(head) == 1 and len(head[0]) <= IN_MEMORY_BYTES:
        return [_in_memory(head[0])]
    contents = chain(head, contents)
    from distributed import Client  # slow to import
    from distributed.diskutils import WorkSpace

    scratch = dask.config.get("temporary-directory", None) or tempfile.gettempdir()
    # A work space removes the folders of killed processes.
    folder = WorkSpace(str(Path(scratch, f"dclassify-streams-{getpass.getuser()}"))).new_work_dir(
        prefix="rows-"
    )
    client = None
    with suppress(ValueError):
        client = Client.current()
    if client and set(client.run(os.path.isdir, folder.dir_path).values()) != {True}:
        return list(map(_in_memory, contents))
    sources = []
    for number, content in enumerate(contents):
        with replace_atomically(path := Path(folder.dir_path, f"{number}.arrows")) as file:
            file.write(content)
        sources.append(make_source(_LOCAL, str(path), "the stream", format="arrow"))
    # The folder lasts as long as its users. Workers may read it after the frame is forgotten.
    for user in [*sources, client] if client else sources:
        weakref.finalize(user, id, folder)
    return sources


def _packed(stream: pa.RecordBatchReader) -> Iterator[bytes]:
    """The content of a file for each run of batches."""
    batches = (batch for batch in stream if batch.num_rows)
    for first in batches:
        sink, size = pa.BufferOutputStream(), 0
        options = pa.ipc.IpcWriteOptions(compression="lz4")
        with pa.ipc.new_stream(sink, first.schema, options=options) as writer:
            for batch in chain([first], batches):
                writer.write_batch(batch)
                if (size := size + batch.nbytes) > PARTITION_BYTES // 2:
                    break
        yield sink.getvalue().to_pybytes()


def _in_memory(content: bytes) -> Source:
    version = uuid.uuid4().hex
    return Source(_LOCAL, "", "the stream", len(content), version, "", "arrow", content=content)
