"""The caller's table, target and sides, with their roles settled, ready to be cut into parts."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from numbers import Real
from typing import Any

import pandas as pd
import scipy.sparse

from dclassify.data.inputs import as_array, column_names, has_names, is_lazy, outline, slices, take
from dclassify.data.pairing import in_order_of, require_same_length
from dclassify.data.parts import TARGET, Roles, make_part
from dclassify.data.schema import Schema, require_columns
from dclassify.data.sparse import SparseRows

PART_CELLS = 2**22


@dataclass(frozen=True)
class Source:
    table: Any
    roles: Roles
    beside: dict[str, Any]  # the target and the sides that are not columns of the table
    inputs: tuple[str, ...]  # the features' names
    target_names: Collection[str]  # of a target that is given beside the table

    @classmethod
    def of(
        cls, table: Any, target: Any, sides: Mapping[str, Any], known: Schema | None, revision: int
    ) -> "Source":
        """The target and each side are a column's name (several, for the target), or values."""
        names = column_names(table)
        columns = {key: str(side) for key, side in sides.items() if _is_name(side, names)}
        roles = Roles(_target_columns(target, names), columns, known)
        if roles.columns and not names:
            raise ValueError(
                f"{roles.columns[0]!r} names a column, but an array has no column names."
            )
        require_columns(roles.columns, names)
        if outline(table).shape[1] == len(roles.columns):
            shape = "" if is_lazy(table) else f" (shape={(len(table), 0)})"
            raise ValueError(f"The table has 0 feature(s){shape} while a minimum of 1 is required.")
        roles = replace(roles, named=bool(roles.columns) or has_names(table, revision))
        beside = {key: _per_row(side, key) for key, side in sides.items() if key not in columns}
        if target is not None and not roles.target:
            beside[TARGET] = _per_row(target, "the target", max_ndim=2)
        inputs = tuple(name for name in names if name not in roles.columns)
        if not roles.named:
            inputs = tuple(f"x{position}" for position in range(outline(table).shape[1]))
        own_names = [target.name] if hasattr(target, "to_frame") else getattr(target, "columns", ())
        target_names = [name for name in own_names if roles.named and isinstance(name, str)]
        if is_lazy(table):
            from dclassify.data import lazy  # Dask is slow to import

            table, absorbed = lazy.absorb_aligned(table, beside)
            beside = {key: values for key, values in beside.items() if key not in absorbed}
            source = cls(table, replace(roles, absorbed=absorbed), beside, inputs, target_names)
            is_costly = any(map(lazy.is_best_persisted, [table, *beside.values()]))
            return source.persisted() if is_costly else source
        if isinstance(table, SparseRows):
            table.check_size()
        for key, values in beside.items():
            values = values.compute() if is_lazy(values) else values
            require_same_length(len(table), len(values), key)
            beside[key] = in_order_of(table.index, values, key) if names else values
        return cls(table, roles, beside, inputs, target_names)

    def parts(self) -> list[Any]:
        """`Part`s, or Dask `Delayed`s of them."""
        table, make = self.table, partial(make_part, self.roles)
        if is_lazy(table):
            from dclassify.data import lazy

            return lazy.split(table, self.beside, make)
        width = table.shape[1]
        if isinstance(table, SparseRows):
            width = 1 + table.matrix.nnz // max(1, len(table))
        return [
            make(take(table, rows), rows.start, {k: take(v, rows) for k, v in self.beside.items()})
            for rows in slices(len(table), max(1, PART_CELLS // width))
        ]

    def persisted(self) -> "Source":
        """A Dask source computed once and kept, so that it gives the same rows every time."""
        from dclassify.data import lazy

        table, *values = lazy.persist(self.table, *self.beside.values())
        return replace(self, table=table, beside=dict(zip(self.beside, values, strict=True)))


def _is_name(value: Any, names: list[str]) -> bool:
    """Whether it names a column, as text or as the number or tuple that the frame has."""
    could_name = isinstance(value, Real | date | tuple) and str(value) in names
    return could_name or isinstance(value, str)


def _target_columns(target: Any, names: list[str]) -> tuple[str, ...]:
    if _is_name(target, names):
        return (str(target),)
    if isinstance(target, list | tuple) and 0 < len(target) < len(names):
        are_names = all(isinstance(name, str) for name in target) and target[0] in names
        if are_names and len(set(target)) == len(target):
            return tuple(target)
    return ()


def _per_row(values: Any, name: str, max_ndim: int = 1) -> Any:
    if scipy.sparse.issparse(values):
        raise TypeError(f"A sparse matrix is not supported as {name}.")
    if not is_lazy(values) and not isinstance(values, pd.Series | pd.DataFrame):
        values = as_array(values)
    if not 1 <= values.ndim <= max_ndim:
        raise ValueError(
            f"Expected one value per row for {name}, or a column's name, "
            f"but it has {values.ndim} dimension(s)."
        )
    return values
