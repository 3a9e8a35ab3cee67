"""A table in the format that its path names.

In CSV, a text that opens like a formula gets an apostrophe before it, which the reader removes.
"""

import gzip
from itertools import chain
from pathlib import PurePosixPath
from typing import IO, Any, cast

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from dclassify.io.files import Address, replace_atomically, without_secrets
from dclassify.io.frames import as_frame
from dclassify.io.values.stored_types import is_compound
from dclassify.io.values.text import OPENS_FORMULA
from dclassify.io.writers.partitions import partitions
from dclassify.io.writers.workbook import write_sheets

TABLE_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".xlsx")

_SIGN_OR_NUMBER = r"^[+-](\d+\.?\d*|\.\d+)?$"


def write_table(table: Any, path: Address) -> None:
    """Write a table, without its index, in the format that `path` ends with."""
    table, suffix = as_frame(table), table_suffix(path)
    if suffix == ".xlsx":
        write_sheets({"result": table}, path)
        return
    with replace_atomically(path) as file:
        if suffix == ".parquet":
            _write_parquet(table, file)
        else:
            sep = "\t" if suffix.startswith(".tsv") else ","
            _write_text(table, file, sep, compress=suffix.endswith(".gz"))


def table_suffix(path: Address) -> str:
    """The ending of `path` that decides its format. Lets a command refuse before it works."""
    path = without_secrets(str(path))
    for suffix in TABLE_SUFFIXES:
        if path.lower().endswith(suffix):
            return suffix
    raise ValueError(
        f"Cannot tell a table format from the name {PurePosixPath(path).name!r}. "
        f"End it with one of {', '.join(TABLE_SUFFIXES)}."
    )


def write_csv(table: Any, file: IO[bytes], sep: str = ",") -> None:
    """Write a pandas or Dask DataFrame as UTF-8 text to an open binary file."""
    for number, frame in enumerate(partitions(table)):
        names = _defuse(pa.array(map(str, frame.columns), pa.string())).to_pylist()
        columns = [_for_csv(column) for column in _to_arrow(frame).columns]
        options = pa.csv.WriteOptions(include_header=number == 0, delimiter=sep)
        pa.csv.write_csv(pa.table(columns, names=names), file, options)


def _write_text(table: Any, file: IO[bytes], sep: str, compress: bool) -> None:
    if compress:
        with gzip.open(file, "wb", compresslevel=6) as packed:
            write_csv(table, cast(IO[bytes], packed), sep)
    else:
        write_csv(table, file, sep)


def _write_parquet(table: Any, file: IO[bytes]) -> None:
    parts = map(_to_arrow, partitions(table))
    first = next(parts)
    if first.num_rows == 0:  # an empty partition may not know its column types
        first = next((part for part in parts if part.num_rows), first)
    with pa.parquet.ParquetWriter(file, first.schema, compression="zstd") as writer:
        for part in chain([first], parts):
            writer.write_table(part.cast(first.schema))


def _to_arrow(frame: pd.DataFrame) -> pa.Table:
    columns = [_arrow_column(column) for _, column in frame.items()]
    return pa.table(columns, names=[str(name) for name in frame.columns])


def _arrow_column(column: pd.Series) -> pa.Array:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return pa.array(column).dictionary_decode()
    if column.dtype == object and pd.api.types.infer_dtype(column).startswith(("mixed", "empty")):
        column = column.astype("str")
    return pa.array(column)


def _for_csv(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_duration(column.type):
        return pa.chunked_array([_spell_durations(column)])
    if pa.types.is_timestamp(column.type):
        return pc.replace_substring_regex(column.cast(pa.string()), r"( 00:00:00)?\.0+$", "")
    if is_compound(column.type):
        is_pandas = getattr(column.type, "extension_name", "").startswith("pandas.")
        values = column.to_pandas() if is_pandas else column.to_pylist()
        column = pa.chunked_array([list(map(_spell_compound, values))], pa.string())
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        return _defuse(column.cast(pa.string()))
    return column


def _spell_compound(value: Any) -> str | None:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return None if pd.isna(value) is True else str(value)


def _spell_durations(column: pa.ChunkedArray) -> pa.Array:
    return pa.array(column.to_pandas().astype("str").str.removeprefix("0 days "), pa.string())


def _defuse(texts: Any) -> Any:
    dangerous = pc.and_not(
        pc.match_substring_regex(texts, f"^{OPENS_FORMULA}"),
        pc.match_substring_regex(texts, _SIGN_OR_NUMBER),
    )
    return pc.if_else(dangerous, pc.binary_join_element_wise("'", texts, ""), texts)
