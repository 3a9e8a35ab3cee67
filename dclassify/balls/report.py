"""Balls as the table that users read, in the units of their own columns."""

from typing import Any

import numpy as np
import pandas as pd

from dclassify.balls.features import Balls
from dclassify.base.state import require
from dclassify.data.table import Rows
from dclassify.data.types import Integers
from dclassify.svm.metric import Coordinates


def balls_table(
    balls: Balls, targets: np.ndarray, coordinates: Coordinates, rows: Rows
) -> pd.DataFrame:
    """A row per ball. `targets` are their class codes, or their means of a numeric target.

    A category has a column per level, with the level's share of the weight.
    """
    schema, encoder = rows.schema, coordinates.encoder
    columns: dict[str, Any] = {}
    if schema.n_classes:
        columns["class"] = schema.classes[targets]
    elif schema.target is not None:
        columns["mean target"] = targets
    columns["count"] = balls.count.astype(np.int64)
    columns["weight"] = balls.weight * (rows.weight_unit or 1.0)
    columns["radius"] = balls.raw_radius
    centres = coordinates.in_table_units(balls.centre).T
    described = encoder.names(schema), encoder.sources, encoder.is_number, centres
    for name, source, is_number, centre in zip(*described, strict=True):
        if schema.columns[source].levels == ("",):  # the stand-in of a table where nothing varies
            continue
        while name in columns:
            name += " (input)"
        is_date = is_number and schema.columns[source].kind == "time"
        columns[name] = np.rint(centre * 1e6).astype("datetime64[us]") if is_date else centre
    return pd.DataFrame(columns)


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
