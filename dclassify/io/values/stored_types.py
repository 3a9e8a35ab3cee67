"""The types that Parquet, Arrow and JSON store, as the few that pandas holds well."""

import math
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

# pandas tells Arrow of its periods and intervals only when it first converts one.
pa.array(pd.PeriodIndex([], freq="D").array)


def simplified(column: pa.Array) -> pa.Array:
    """The column in a type that pandas holds without Python objects, where there is one."""
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        if kind.extension_name == "arrow.uuid":
            return pa.array([each and str(each) for each in column.to_pylist()], pa.string())
        return column if kind.extension_name.startswith("pandas.") else simplified(column.storage)
    if types.is_dictionary(kind):
        levels = simplified(column.dictionary)
        return (levels if is_compound(levels.type) else as_text(levels)).take(column.indices)
    if types.is_large_string(kind):
        return column.cast(pa.string())
    if "_view" in str(kind):
        return column.cast(_without_views(kind))
    if types.is_float16(kind):
        return column.cast(pa.float32())
    if types.is_decimal(kind):
        return column.cast(pa.string()).cast(pa.float64())
    if types.is_date(kind):
        return column.cast(pa.timestamp("us"))
    if types.is_time(kind):
        return column.cast(pa.time64("us"), safe=False).cast(pa.int64()).cast(pa.duration("us"))
    if types.is_interval(kind):  # DuckDB's durations, whose month is 30 days
        spans = [
            span and pd.Timedelta(days=30 * span.months + span.days, nanoseconds=span.nanoseconds)
            for span in column.to_pylist()
        ]
        return pa.array(spans, pa.duration("us"))
    return column


def _without_views(kind: pa.DataType) -> pa.DataType:
    """Polars writes text as views, which pandas cannot take from within a list or a struct."""
    if types.is_struct(kind):
        return pa.struct([field.with_type(_without_views(field.type)) for field in kind])
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return pa.large_list(_without_views(kind.value_type))
    return {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}.get(kind, kind)


def simplified_type(kind: pa.DataType) -> pa.DataType:
    return simplified(pa.nulls(0, kind)).type


def is_compound(kind: pa.DataType) -> bool:
    """Whether its values (lists, structs, bytes, periods, intervals) have no plain spelling."""
    is_bytes = kind in (pa.binary(), pa.large_binary()) or types.is_fixed_size_binary(kind)
    return is_bytes or types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType)


def as_text(cells: pa.Array) -> pa.Array:
    """Values spelled as a model spells levels: whole numbers without a point."""
    if types.is_boolean(cells.type):
        return pc.if_else(cells, "True", "False")
    if types.is_floating(cells.type):
        coded = cells.dictionary_encode()
        spelled = [
            None if math.isnan(number) else str(int(number) if number.is_integer() else number)
            for number in coded.dictionary.to_pylist()
        ]
        return pa.array(spelled, pa.string()).take(coded.indices)
    return cells.cast(pa.string())


def common_type(kinds: set[pa.DataType]) -> pa.DataType | None:
    """The type that holds the values of all, or None if there is none."""
    kinds = kinds - {pa.null()} or kinds
    if len(kinds) == 1 or all(map(types.is_nested, kinds)):
        return min(kinds, key=str)
    if pa.uint64() in kinds and all(map(types.is_integer, kinds)):
        return pa.uint64()  # Arrow would choose the signed type
    try:
        schemas = [pa.schema({"column": kind}) for kind in kinds]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return None


def pandas_dtype(stored: pa.DataType, nullable: bool) -> Any:
    if types.is_null(stored):
        return "float64"
    if nullable and types.is_boolean(stored):
        return pd.BooleanDtype()
    if nullable and types.is_integer(stored):
        return pd.UInt64Dtype() if stored == pa.uint64() else pd.Int64Dtype()
    return pa.nulls(0, stored).to_pandas().dtype
