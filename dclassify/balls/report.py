"""Balls as the table that users read, in the units of their own columns."""

from typing import Any

import numpy as np
import pandas as pd

from dclassify.balls.features import Balls
from dclassify.base.state import require
from dclassify.data.encoding import Encoder
from dclassify.data.schema import Schema
from dclassify.data.types import Integers


def balls_table(balls: Balls, classes: Integers, encoder: Encoder, schema: Schema) -> pd.DataFrame:
    """A row per ball. A category has a column per level, with the level's share of the weight."""
    columns: dict[str, Any] = {"class": schema.classes[classes]} if schema.n_classes else {}
    columns["count"] = balls.count.astype(np.int64)
    columns["weight"] = balls.weight
    columns["radius"] = balls.raw_radius
    sources = np.repeat(np.arange(schema.n_columns), np.diff(encoder.starts)).tolist()
    centres = (balls.centre * balls.units).T
    for name, source, centre in zip(encoder.names(schema), sources, centres, strict=True):
        if schema.columns[source].levels == ("",):  # the stand-in of a table where nothing varies
            continue
        while name in columns:
            name += " (input)"
        columns[name] = _decoded(centre, encoder, source, schema.columns[source].kind)
    return pd.DataFrame(columns)


def _decoded(centre: np.ndarray, encoder: Encoder, source: int, kind: str) -> Any:
    if kind == "category":
        return centre
    numbers = centre + (encoder.shift if encoder.factor[source] else encoder.fill)[source]
    return np.rint(numbers * 1e6).astype("datetime64[us]") if kind == "time" else numbers


def check_balls(table: Any) -> None:
    is_table = isinstance(table, pd.DataFrame) and len(table) > 0
    require(is_table and {"count", "weight", "radius"} <= set(table.columns), "balls_")


def with_support(table: pd.DataFrame, support: Integers) -> pd.DataFrame:
    """The table of balls, with a first column that says which are support balls."""
    marked = table.rename(columns={"support": "support (input)"})
    marked.insert(0, "support", np.isin(np.arange(len(table)), support))
    return marked


def describe_balls(table: pd.DataFrame) -> str:
    counts = table["count"]
    return (
        f"Balls: {len(table):,} for {counts.sum():,} rows "
        f"(median {counts.median():,.0f} rows, largest {counts.max():,})"
    )
