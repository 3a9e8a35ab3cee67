"""A table's partitions, computed a few at a time, which bounds the memory that writing needs."""

from collections.abc import Iterable
from typing import Any

import dask
import pandas as pd

PARTITIONS_AT_ONCE = 8


def partitions(table: Any) -> Iterable[pd.DataFrame]:
    if isinstance(table, pd.DataFrame):
        yield table
        return
    parts = table.to_delayed()
    for start in range(0, len(parts), PARTITIONS_AT_ONCE):
        yield from dask.compute(*parts[start : start + PARTITIONS_AT_ONCE])
