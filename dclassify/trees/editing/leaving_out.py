"""Leaving columns out of a model that is being edited."""

from dataclasses import replace

import numpy as np

from dclassify.data.schema import Schema, split_calendar_name
from dclassify.data.types import Integers, Mask

Names = tuple[str, ...]


def leaving_with(column: str, schema: Schema) -> Names:
    """The column and, if it holds times, their month and other parts, which need it."""
    schema.position(column)
    names = tuple(name for name in schema.names if column in (name, _source(name, schema)))
    if len(names) == schema.n_columns:
        raise ValueError("A model needs at least one column.")
    return names


def still_left_out(column: str, left_out: Names, schema: Schema) -> Names:
    """What stays out when `column` is used again. A time and its parts come back together."""
    if column not in left_out:
        raise ValueError(f"Column {column!r} is not left out.")
    source = _source(column, schema)
    if source not in left_out:
        return tuple(name for name in left_out if name != column)
    return tuple(name for name in left_out if _source(name, schema) != source)


def narrowed(schema: Schema, left_out: Names) -> tuple[Schema, Mask, Integers]:
    """The schema without these columns; and by old position, which are kept and where they go."""
    is_kept = np.array([name not in left_out for name in schema.names])
    columns = tuple(column for column in schema.columns if column.name not in left_out)
    return replace(schema, columns=columns), is_kept, np.cumsum(is_kept) - 1


def _source(name: str, schema: Schema) -> str:
    return name if name in schema.inputs else split_calendar_name(name)[0]
