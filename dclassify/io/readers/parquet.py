"""Parquet files, whose columns have types already. Only footers are read on the client.

A piece is a run of row groups, or a slice of a group that is too large by itself. Folders named
`key=value` between the root and a file give it a constant column.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dclassify.io.readers.names import distinct_names
from dclassify.io.readers.pieces import PARTITION_BYTES, Cells, FileCut
from dclassify.io.readers.sources import Source

BATCH_ROWS = 8192
NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class ParquetPiece:
    """`n_rows` rows of some row groups, after their first `skip`."""

    source: Source
    groups: tuple[int, ...]
    skip: int
    n_rows: int
    first_row: int
    names: tuple[str, ...]
    constants: tuple[tuple[str, str | None], ...]

    def read(self) -> Cells:
        batches, position = [], -self.skip
        with _open(self.source) as file:
            for batch in file.iter_batches(BATCH_ROWS, self.groups, use_threads=False):
                if position + len(batch) > 0:
                    batches.append(batch[max(-position, 0) : self.n_rows - position])
                position += len(batch)
                if position >= self.n_rows:
                    break
        table = pa.Table.from_batches(batches)
        columns = {
            name: _simplified(column).combine_chunks()
            for name, column in zip(self.names, table.columns, strict=True)
        }
        for name, value in self.constants:
            columns[name] = pa.repeat(pa.scalar(value, pa.string()), len(table))
        return Cells(columns, np.arange(len(table)))

    def locate(self, record: int) -> str:
        return f"{self.source.name}, row {self.first_row + record + 1}"


def cut_parquet(source: Source, root: str) -> FileCut:
    """Cut a file into pieces of about `PARTITION_BYTES` in memory."""
    with _open(source) as file:
        schema, metadata = file.schema_arrow, file.metadata
    names = schema.names if len(set(schema.names)) == len(schema) else distinct_names(schema.names)
    constants = tuple(pair for pair in _folder_keys(source, root) if pair[0] not in names)
    pieces, first_row = [], 0
    for groups, skip, n_rows in _runs(metadata):
        pieces.append(
            ParquetPiece(source, groups, skip, n_rows, first_row, tuple(names), constants)
        )
        first_row += n_rows
    types = {
        name: _simplified(pa.nulls(0, stored)).type
        for name, stored in zip(names, schema.types, strict=True)
        if not name.startswith("__index_level_") and name != "__null_dask_index__"
    }
    complete = _complete_columns(metadata)
    return FileCut(
        source.name,
        [*types, *dict(constants)],
        pieces,
        facts={},
        types=types,
        nullable=frozenset(types.keys() - complete),
        lengths=[piece.n_rows for piece in pieces],
    )


@contextmanager
def _open(source: Source) -> Iterator[pq.ParquetFile]:
    with source.filesystem.open(source.path, "rb") as file:
        try:
            yield pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{source.name} is damaged or is no Parquet file: {error}") from error


def _runs(metadata: pq.FileMetaData) -> Iterator[tuple[tuple[int, ...], int, int]]:
    """The row groups, rows to skip and rows to take of each piece."""
    groups: list[int] = []
    n_rows = n_bytes = 0
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        size = max(group.total_byte_size, 8 * group.num_rows * group.num_columns)
        if n_rows and n_bytes + size > PARTITION_BYTES:
            yield tuple(groups), 0, n_rows
            groups, n_rows, n_bytes = [], 0, 0
        if size > PARTITION_BYTES:
            step = max(1, group.num_rows * PARTITION_BYTES // size)
            for skip in range(0, group.num_rows, step):
                yield (number,), skip, min(step, group.num_rows - skip)
        else:
            groups.append(number)
            n_rows, n_bytes = n_rows + group.num_rows, n_bytes + size
    if n_rows:
        yield tuple(groups), 0, n_rows


def _complete_columns(metadata: pq.FileMetaData) -> set[str]:
    """The columns whose statistics rule out nulls."""
    complete = {metadata.schema.column(at).path for at in range(metadata.num_columns)}
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for column in map(group.column, range(group.num_columns if group.num_rows else 0)):
            if column.statistics is None or column.statistics.null_count != 0:
                complete.discard(column.path_in_schema)
    return complete


def _folder_keys(source: Source, root: str) -> Iterator[tuple[str, str | None]]:
    for folder in source.path.removeprefix(root).split("/")[:-1]:
        key, is_key, value = folder.partition("=")
        if is_key:
            yield unquote(key), None if value == NULL_FOLDER else unquote(value)


def _simplified(column: pa.Array) -> pa.Array:
    """The column in a type that pandas holds without Python objects."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return column.cast(kind.value_type).cast(pa.string())
    if pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        return column.cast(pa.string())
    if pa.types.is_decimal(kind):
        return column.cast(pa.string()).cast(pa.float64())
    if pa.types.is_date(kind):
        return column.cast(pa.timestamp("us"))
    if pa.types.is_time(kind):
        return column.cast(pa.time64("us"), safe=False).cast(pa.int64()).cast(pa.duration("us"))
    return column
