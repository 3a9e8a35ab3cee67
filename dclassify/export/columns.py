"""A schema's encoding of the raw columns, as part of an ONNX graph."""

from contextlib import suppress
from typing import Any

import numpy as np

from dclassify.data.schema import Column, Schema, split_calendar_name

# An ONNX string cannot be missing. These are what a runtime makes of Python's missing values.
GAP_TEXTS = ("", "nan", "None", "<NA>")


def input_types(schema: Schema) -> dict[str, type]:
    """The columns that the model reads, in the order of training."""
    kinds = {_source(column, schema)[0]: column.kind for column in schema.columns}
    used = (name for name in schema.inputs if name in kinds)
    return {name: object if kinds[name] == "category" else np.float64 for name in used}


def encode_columns(graph: Any, inputs: dict[str, Any], schema: Schema) -> Any:
    """Rows by the schema's columns, as in `Block.values`."""
    marks, encoded = (schema.reading and schema.reading.missing) or (), []
    for column in schema.columns:
        name, part = _source(column, schema)
        values = inputs[name]
        if part is not None:
            values = _calendar_part(values, part)
        elif column.kind == "category":
            values = _codes(graph, values, column, schema.revision, marks)
        elif column.kind == "number":
            has_commas = schema.reading and (name, ",") in schema.reading.spellings
            for mark in marks:
                with suppress(ValueError):
                    number = float(mark.replace(",", ".") if has_commas else mark)
                    values = graph.where(values.equals(number), np.nan, values)
        encoded.append(values.reshape(-1, 1))
    return graph.hstack(encoded)


def _source(column: Column, schema: Schema) -> tuple[str, str | None]:
    return (column.name, None) if column.name in schema.inputs else split_calendar_name(column.name)


def _codes(graph: Any, texts: Any, column: Column, revision: int, marks: tuple[str, ...]) -> Any:
    """ONNX cannot normalise text as the model does, so the usual other spellings are listed."""
    codes = dict.fromkeys([*GAP_TEXTS, *marks], -1)
    if revision >= 2 or column.has_other:
        for level in column.levels:
            bare = level.strip()
            others = bare.lower(), bare.upper(), bare.title(), bare.lstrip("0"), f" {bare}"
            for text in {bare, *others, f"{bare} "} - {*GAP_TEXTS, *marks}:
                codes[text] = column.code_of_new(text)
    codes |= {level: code for code, level in enumerate(column.levels) if level not in marks}
    keys, values = zip(*sorted(codes.items()), strict=True)
    found = graph.add(
        "LabelEncoder",
        texts,
        dtype=np.int64,
        domain="ai.onnx.ml",
        keys_strings=keys,
        values_int64s=values,
        default_int64=len(column.levels) - 1 if column.has_other else -1,
    )
    return graph.where(found < 0, np.nan, graph.cast(found, np.float64))


def _calendar_part(seconds: Any, part: str) -> Any:
    if part == "hour":
        return seconds // 3600 % 24
    days = seconds // 86_400
    if part == "weekday":
        return (days + 3) % 7  # 1 January 1970 was a Thursday
    # Days are counted from a 1 March in the calendar's cycle of 400 years, so leap days come last.
    day = (days + 719_468) % 146_097
    year = (day - day // 1460 + day // 36_524 - day // 146_096) // 365
    day_of_year = day - (year * 365 + year // 4 - year // 100)
    return ((day_of_year * 5 + 2) // 153 + 2) % 12 + 1
