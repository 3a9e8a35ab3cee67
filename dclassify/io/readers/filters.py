"""Conditions on rows, in the form that pyarrow, pandas and Dask take for Parquet.

A filter is a list of alternatives, each a list of conditions that must all hold. A missing value
meets no condition.
"""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

COMPARISONS: dict[str, Callable[[pd.Series, list[Any]], pd.Series]] = {
    "in": lambda column, values: column.isin(values),
    "not in": lambda column, values: ~column.isin(values),
    "<": lambda column, values: operator.lt(column, *values),
    "<=": lambda column, values: operator.le(column, *values),
    ">": lambda column, values: operator.gt(column, *values),
    ">=": lambda column, values: operator.ge(column, *values),
}
_SYNONYMS = {"=": "in", "==": "in", "!=": "not in"}


class Condition(NamedTuple):
    column: str
    comparison: str
    values: tuple[Any, ...]

    def values_as(self, dtype: Any) -> list[Any]:
        """The values in a column's type, since the command line gives all of them as text."""
        try:
            return [_converted(value, dtype) for value in self.values]
        except (TypeError, ValueError):
            raise self._mismatch(dtype) from None

    def holds(self, column: pd.Series) -> np.ndarray:
        values = self.values_as(column.dtype)
        if column.dtype == "str" and all(map(pd.api.types.is_number, values)):
            column = pd.to_numeric(column, errors="coerce")  # as in a folder named month=01
        try:
            held = COMPARISONS[self.comparison](column, values) & column.notna()
        except TypeError:
            raise self._mismatch(column.dtype) from None
        return held.to_numpy(bool, na_value=False)

    def _mismatch(self, dtype: Any) -> ValueError:
        return ValueError(
            f"--filter: column {self.column!r} ({dtype}) cannot be compared with "
            f"{', '.join(map(repr, self.values[:3]))}."
        )


Filter = Sequence[Sequence[Condition]]


def parse_filters(filters: Any) -> Filter:
    """From [("year", ">=", 2024), ...], a list of such lists, or texts such as "year>=2024"."""
    filters = [filters] if isinstance(filters, str) else () if filters is None else filters
    try:
        is_flat = all(isinstance(each, str) or isinstance(each[0], str) for each in filters)
        alternatives = [filters] if is_flat else filters
        return [list(map(_condition, each)) for each in alternatives if each]
    except (IndexError, KeyError, TypeError, ValueError):
        raise ValueError(
            "--filter takes conditions such as 'year>=2024' or, in Python, "
            f"[('year', '>=', 2024)], with ==, !=, <, <=, >, >=, in or not in. Not {filters!r}."
        ) from None


def matching_rows(filters: Filter, columns: Mapping[str, pd.Series], n_rows: int) -> np.ndarray:
    """Which rows can meet the filter. A condition on a column that is not given rules out none."""
    matching = np.zeros(n_rows, bool)
    for conditions in filters:
        held = [each.holds(columns[each.column]) for each in conditions if each.column in columns]
        matching |= np.all(held, axis=0)
    return matching


def _condition(given: Any) -> Condition:
    if isinstance(given, str):
        given = re.split(r"\s*([<>!=]=|[<>=])\s*", given.strip(), maxsplit=1)
    column, comparison, value = given
    is_set = comparison in ("in", "not in") and not isinstance(value, str)
    comparison = _SYNONYMS.get(comparison, comparison)
    if comparison not in COMPARISONS:
        raise KeyError(comparison)
    return Condition(column, comparison, tuple(value) if is_set else (value,))


def _converted(value: Any, dtype: Any) -> Any:
    if dtype.kind == "M":
        moment, zone = pd.Timestamp(value), getattr(dtype, "tz", None)
        return moment.tz_convert(zone) if moment.tz else moment.tz_localize(zone)
    if dtype.kind == "m":
        return pd.Timedelta(value)
    if isinstance(value, str) and dtype.kind == "b":
        return bool(["false", "true"].index(value.lower()))
    return pd.to_numeric(value) if isinstance(value, str) and dtype.kind in "iuf" else value
