"""Parquet, Arrow (Feather) and ORC files, whose columns have types already.

The client reads the footers, and joins row groups into runs. Workers then measure the text of
each run, since a few stored bytes can unfold to many. A run that is too large becomes several
pieces.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from dclassify.io.readers.filters import Filter
from dclassify.io.readers.names import distinct_names, folded
from dclassify.io.readers.options import ReadOptions
from dclassify.io.readers.pieces import PARTITION_BYTES, Cells, FileCut, in_parallel
from dclassify.io.readers.sources import Source
from dclassify.io.values.stored_types import pandas_dtype, simplified, simplified_type

BATCH_ROWS = 8192


class _Parquet:
    def __init__(self, file: IO[bytes]) -> None:
        self.raw = file
        # In nanoseconds, Spark's INT96 times would wrap round after the year 2262.
        self.file = pq.ParquetFile(
            file, buffer_size=1 << 16, pre_buffer=False, coerce_int96_timestamp_unit="us"
        )
        self.schema, footer = self.file.schema_arrow, self.file.metadata
        self.groups = list(map(footer.row_group, range(footer.num_row_groups)))

    def sizes(self, source: Source, filters: Filter) -> dict[int, int]:
        """The least bytes in memory of each row group whose statistics admit the filter."""
        numbers: Sequence[int] = range(len(self.groups))
        with suppress(pa.ArrowException):  # then the rows are only filtered once they are read
            if (condition := self._expression(filters)) is not None:
                fragment = ds.ParquetFileFormat().make_fragment(self.raw).subset(condition)
                numbers = [group.id for group in fragment.row_groups]
        return {at: 8 * self.groups[at].num_rows * len(self.schema) for at in numbers}

    def complete_columns(self) -> set[str]:
        """The columns whose statistics rule out nulls."""
        complete = set(self.schema.names)
        for group in self.groups:
            for column in map(group.column, range(group.num_columns if group.num_rows else 0)):
                if column.statistics is None or column.statistics.null_count != 0:
                    complete.discard(column.path_in_schema)
        return complete

    def batches(self, groups: Sequence[int], names: list[str] | None) -> Iterator[pa.RecordBatch]:
        return self.file.iter_batches(BATCH_ROWS, groups, names, use_threads=False)

    def _expression(self, filters: Filter) -> ds.Expression | None:
        dtypes = {
            field.name: pandas_dtype(field.type, nullable=False)
            for field in self.schema
            if pa.types.is_primitive(field.type) or field.type in (pa.string(), pa.large_string())
        }
        alternatives = []
        for conditions in filters:
            known = [each for each in conditions if each.column in dtypes]
            terms: list[tuple[str, str, Any]] = []
            for each in known:
                values = each.values_as(dtypes[each.column])
                if each.comparison == "in" and values:  # statistics are compared with ranges
                    terms += [(each.column, ">=", min(values)), (each.column, "<=", max(values))]
                elif each.comparison[0] in "<>":
                    terms.append((each.column, each.comparison, values[0]))
            alternatives.append(terms)
        return pq.filters_to_expression(alternatives) if filters and all(alternatives) else None


class _Arrow:
    """An Arrow file, whose groups are its batches, or a stream, which is one group."""

    def __init__(self, file: IO[bytes]) -> None:
        is_stream = file.read(4) == b"\xff" * 4
        file.seek(0)
        self.file = pa.ipc.open_stream(file) if is_stream else pa.ipc.open_file(file)
        self.schema, self.n_groups = self.file.schema, getattr(self.file, "num_record_batches", 1)

    def sizes(self, source: Source, filters: Filter) -> dict[int, int]:
        return dict.fromkeys(range(self.n_groups), 2 * (source.size or 0) // max(self.n_groups, 1))

    def complete_columns(self) -> set[str]:
        return set()

    def batches(self, groups: Sequence[int], names: list[str] | None) -> Iterator[pa.RecordBatch]:
        for whole in self._read(groups):
            batch = whole if names is None else whole.select(names)
            yield from (batch.slice(at, BATCH_ROWS) for at in range(0, len(batch), BATCH_ROWS))

    def _read(self, groups: Sequence[int]) -> Iterator[pa.RecordBatch]:
        is_stream = isinstance(self.file, pa.RecordBatchReader)
        return iter(self.file) if is_stream else map(self.file.get_batch, groups)


class _Orc(_Arrow):
    def __init__(self, file: IO[bytes]) -> None:
        from pyarrow import orc  # not in every build of pyarrow

        self.file = orc.ORCFile(file)
        self.schema, self.n_groups = self.file.schema, self.file.nstripes

    def _read(self, groups: Sequence[int]) -> Iterator[pa.RecordBatch]:
        return map(self.file.read_stripe, groups)


_FILES = {"parquet": _Parquet, "arrow": _Arrow, "orc": _Orc}


@dataclass(frozen=True)
class ColumnarPiece:
    """`n_rows` rows of some row groups, after their first `skip`."""

    source: Source
    names: tuple[str, ...]
    groups: tuple[int, ...]
    skip: int = 0
    n_rows: int = 0
    first_row: int = 0

    def read(self, names: Collection[str]) -> Cells:
        parts, position = [], -self.skip
        for batch in self.batches(names) if set(names).intersection(self.names) else ():
            if position + len(batch) > 0:
                parts.append(batch[max(-position, 0) : self.n_rows - position])
            if (position := position + len(batch)) >= self.n_rows:
                break
        columns = {
            name: pa.concat_arrays([simplified(part[name]) for part in parts])
            for name in (parts[0].schema.names if parts else ())
        }
        return Cells(columns, np.arange(sum(map(len, parts)) if parts else self.n_rows))

    def locate(self, record: int) -> str:
        return f"{self.source.name}, row {self.first_row + record + 1}"

    def batches(self, names: Collection[str]) -> Iterator[pa.RecordBatch]:
        with _open(self.source) as file:
            is_renamed = list(self.names) != file.schema.names
            wanted = None if is_renamed else list(filter(set(names).__contains__, self.names))
            for batch in file.batches(self.groups, wanted):
                yield batch.rename_columns(list(self.names)) if is_renamed else batch


def cut_columnar(sources: Sequence[Source], options: ReadOptions) -> list[FileCut]:
    """Cut each file into pieces of about `PARTITION_BYTES` in memory."""
    cuts, runs = zip(*(_read_footer(source, options) for source in sources), strict=True)
    measured = iter(in_parallel(_measure, [run for each in runs for run in each]))
    for cut, own_runs in zip(cuts, runs, strict=True):
        pieces: list[ColumnarPiece] = []
        first_row = 0
        for (run, _, _), (lengths, with_nulls) in zip(own_runs, measured, strict=False):
            cut.nullable |= with_nulls
            for skip, n_rows in zip(np.cumsum([0, *lengths]).tolist(), lengths, strict=False):
                pieces.append(replace(run, skip=skip, n_rows=n_rows, first_row=first_row))
                first_row += n_rows
        cut.pieces, cut.lengths = pieces, [piece.n_rows for piece in pieces]
    return list(cuts)


_Run = tuple[ColumnarPiece, list[str], int]  # with the columns to measure, and its most bytes


def _read_footer(source: Source, options: ReadOptions) -> tuple[FileCut, list[_Run]]:
    with _open(source) as file:
        stored, complete = file.schema, file.complete_columns()
        sizes = file.sizes(source, options.filters)
    names = stored.names if len(set(stored.names)) == len(stored) else distinct_names(stored.names)
    table = source.schema or pa.schema(zip(names, stored.types, strict=True))
    types = {
        field.name: simplified_type(field.type)
        for field in table
        if not field.name.startswith("__index_level_") and field.name != "__null_dask_index__"
    }
    index = (stored.pandas_metadata or {}).get("index_columns", ())
    chosen = {folded(name) for wish in options.columns for name in (wish, *wish.split(","))}
    measured = [
        name
        for name in types.keys() & set(names)
        if (not chosen or folded(name) in chosen)
        and _needs_measuring(types[name], name in complete)
    ]
    constant = {key for key, value in source.keys if value is not None}
    cut = FileCut(
        source,
        list(types),
        pieces=[],
        row_labels=frozenset(name for name in index if isinstance(name, str)),
        kinds={field.name: "category" for field in table if pa.types.is_dictionary(field.type)},
        types=types,
        nullable=frozenset(types.keys() - complete - constant - set(measured)),
    )
    runs: list[list[int]] = []
    n_bytes = PARTITION_BYTES
    for group, size in sizes.items():
        if (n_bytes := n_bytes + size) >= PARTITION_BYTES:
            runs.append([])
            n_bytes = size
        runs[-1].append(group)
    pieces = (ColumnarPiece(source, tuple(names), tuple(groups)) for groups in runs)
    return cut, [(piece, measured, PARTITION_BYTES) for piece in pieces]


def _needs_measuring(kind: pa.DataType, is_complete: bool) -> bool:
    """Text has no fixed size, and pandas has another type for whole numbers with gaps."""
    is_whole = pa.types.is_integer(kind) or pa.types.is_boolean(kind)
    return not pa.types.is_primitive(kind) or (is_whole and not is_complete)


def _measure(run: _Run) -> tuple[list[int], set[str]]:
    """The lengths of a run's pieces, and the measured columns that have nulls."""
    piece, names, most_bytes = run
    lengths, with_nulls, n_bytes = [0], set(), 0.0
    for batch in piece.batches(names):
        row_bytes = 8.0 * len(piece.names)
        for name in names:
            column = batch[name]
            with_nulls |= {name} if column.null_count else set()
            if not pa.types.is_primitive(column.type):
                row_bytes += simplified(column).nbytes / len(batch)
        n_left = len(batch)
        while (n_fitting := max(int((most_bytes - n_bytes) / row_bytes), not lengths[-1])) < n_left:
            lengths[-1:] = [lengths[-1] + n_fitting, 0]
            n_left, n_bytes = n_left - n_fitting, 0
        lengths[-1] += n_left
        n_bytes += n_left * row_bytes
    return lengths, with_nulls


@contextmanager
def _open(source: Source) -> Iterator[Any]:
    with source.open() as file:
        try:
            yield _FILES[source.format](file)
        except (pa.ArrowException, OSError) as error:
            raise ValueError(
                f"{source.name} is damaged or is no {source.format.capitalize()} file: {error}"
            ) from error
