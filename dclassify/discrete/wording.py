"""Intervals and levels in the table's own terms."""

import math
from itertools import pairwise

import numpy as np
import pandas as pd

from dclassify.data.schema import Column
from dclassify.discrete.coding import Coding

POOLED = "(other levels)"


def value_labels(coding: Coding, position: int, column: Column) -> list[str]:
    """A label for each value of a column."""
    entries = coding.of_column(position)
    if column.kind != "category":
        return [interval_text(*ends, column) for ends in pairwise([-np.inf, *entries, np.inf])]
    labels: dict[float, str] = {}
    for value, level in zip(entries.tolist(), column.levels, strict=True):
        labels[value] = POOLED if value in labels else level
    return [labels.get(value, POOLED) for value in range(coding.sizes[position])]


def interval_text(low: float, high: float, column: Column) -> str:
    """Such as "<= 3", "in (3, 7.5]", "> 7.5" or "= true"."""
    if column.is_boolean and (low < 0 <= high) != (is_true := low < 1 <= high):
        return "= true" if is_true else "= false"
    if math.isinf(low):
        return "is known" if math.isinf(high) else f"<= {_bound_text(high, column)}"
    if math.isinf(high):
        return f"> {_bound_text(low, column)}"
    return f"in ({_bound_text(low, column)}, {_bound_text(high, column)}]"


def time_text(seconds: float) -> str:
    """The last microsecond that is not after `seconds`, since times are held to the microsecond."""
    ticks = round(seconds * 1e6)
    ticks -= int(ticks / 1e6 > seconds)
    return str(pd.Timestamp(np.datetime64(ticks, "us"))).removesuffix(" 00:00:00")


def _bound_text(bound: float, column: Column) -> str:
    return time_text(bound) if column.kind == "time" else f"{bound:.15g}"
