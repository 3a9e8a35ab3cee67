"""Dask arrays and DataFrames: as parts of a table, and as the input and output of prediction."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.dask_expr._expr import Blockwise, Elemwise, Filter, Partitions, are_co_aligned
from dask.dataframe.dask_expr.io import IO
from dask.delayed import Delayed
from dask.optimization import cull

from dclassify.data.inputs import is_lazy, outline, take
from dclassify.data.parts import Roles, make_part
from dclassify.engine import on_threads


def lazy_parts(table: Any, roles: Roles, apart: dict[str, Any]) -> list[Delayed]:
    """One `Delayed` part per partition. `apart` holds the per-row values given beside the table."""
    if isinstance(table, dd.DataFrame):
        table, roles, apart = _absorb_aligned(table, roles, apart)
        table = pinned(table)
    pieces = _partitions(table)
    make = dask.delayed(partial(make_part, roles=roles))
    if not apart:
        return list(map(make, pieces))
    lengths = _lengths(table)
    cut = {name: _cut_like(values, lengths, name) for name, values in apart.items()}
    return [
        make(piece, **{name: cut[name][index] for name in cut})
        for index, piece in enumerate(pieces)
    ]


def map_rows(table: Any, function: Callable[[Any], Any], as_frame: bool = False) -> Any:
    """`function` of each partition, lazily: an array for an array, else a Series or DataFrame."""
    example = function(outline(table))
    shared = dask.delayed(partial(_on_one_thread, function), traverse=False, pure=False)
    if isinstance(table, da.Array) and as_frame:
        table = dd.from_dask_array(table.rechunk({1: -1}))
    if isinstance(table, dd.DataFrame):
        meta = _indexed(example, table._meta.index)
        return table.map_partitions(_call_on_frame, shared, meta=meta, enforce_metadata=False)
    axes = "ik"[: example.ndim]
    new_axes = {"k": example.shape[1]} if example.ndim == 2 else None
    return da.blockwise(
        _call, axes, table, "ij", shared, None, concatenate=True, new_axes=new_axes, meta=example
    )


def map_parts(
    table: Any, parts: list[Delayed], starts: list[int], function: Any, example: np.ndarray
) -> Any:
    """`function(part, start)` of each of a table's parts, in the form that `map_rows` gives."""
    shared = dask.delayed(partial(_on_one_thread, function), traverse=False, pure=False)
    results = list(map(shared, parts, starts))
    if isinstance(table, da.Array):
        shapes = [(length, *example.shape[1:]) for length in table.chunks[0]]
        return da.concatenate(list(map(partial(da.from_delayed, meta=example), results, shapes)))
    indexes = (part.features.index for part in parts)
    pieces = list(map(dask.delayed(_indexed), results, indexes))
    meta = _indexed(example, table._meta.index)
    return dd.from_delayed(pieces, meta, divisions=table.divisions, verify_meta=False)


def _on_one_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    with on_threads(1):  # Dask runs one such task on each of its own threads
        return function(*arguments)


def _call(rows: Any, function: Callable[[Any], Any]) -> Any:
    return function(rows)


def _call_on_frame(rows: pd.DataFrame, function: Callable[[Any], Any]) -> Any:
    return _indexed(function(rows), rows.index)


def _indexed(result: Any, index: pd.Index) -> Any:
    if isinstance(result, pd.DataFrame):
        return result.set_axis(index)
    return (
        pd.Series(result, index, name="predicted")
        if result.ndim == 1
        else pd.DataFrame(result, index)
    )


def _absorb_aligned(
    table: dd.DataFrame, roles: Roles, apart: dict[str, Any]
) -> tuple[dd.DataFrame, Roles, dict[str, Any]]:
    """Make columns of the series that come from the same frame, so that their rows stay paired."""
    target, sides, rest = roles.target, dict(roles.sides), {}
    for role, values in apart.items():
        if not (isinstance(values, dd.Series) and are_co_aligned(table.expr, values.expr)):
            rest[role] = values
            continue
        name = values.name if isinstance(values.name, str) else role
        while name in table.columns:
            name += "_"
        table = table.assign(**{name: values})
        if role == "target":
            target = (name,)
        else:
            sides[role] = name
    return table, Roles(target, sides), rest


def pinned(frame: Any) -> Any:
    """Persist a frame unless computing it again is sure to give the same rows in the same order."""
    repeatable = (IO, Elemwise, Filter, Partitions)
    if all(isinstance(step, repeatable) or _is_plain(step) for step in frame.expr.walk()):
        return frame
    return frame.persist()


def _is_plain(step: Any) -> bool:
    """A step within each partition that runs none of the user's code and draws nothing."""
    runs_anything = {"MapPartitions", "Sample", "Split", "Apply"}
    return isinstance(step, Blockwise) and type(step).__name__ not in runs_anything


def _partitions(table: Any) -> list[Delayed]:
    if isinstance(table, da.Array):
        table = table.rechunk({1: -1}) if table.ndim == 2 else table
    pieces = list(table.to_delayed().ravel() if isinstance(table, da.Array) else table.to_delayed())
    graph = dict(pieces[0].dask)
    # Each keeps only the tasks that it needs, since each is sent to the cluster by itself.
    return [Delayed(piece.key, cull(graph, [piece.key])[0]) for piece in pieces]


def _lengths(table: Any) -> tuple[int, ...]:
    if not isinstance(table, da.Array):
        return tuple(table.map_partitions(len).compute())
    if np.isnan(table.shape[0]):
        return dask.compute(*map(dask.delayed(len), _partitions(table)))
    return table.chunks[0]


def _cut_like(values: Any, lengths: tuple[int, ...], name: str) -> list[Any]:
    if is_lazy(values) and not isinstance(values, da.Array):
        values = pinned(values)
    own_lengths = _lengths(values) if is_lazy(values) else (len(values),)
    if sum(own_lengths) != sum(lengths):
        raise ValueError(
            f"The table and its {name} have inconsistent numbers of samples: "
            f"{sum(lengths)} and {sum(own_lengths)}."
        )
    if not is_lazy(values):
        starts = np.cumsum([0, *lengths])
        return [take(values, slice(*starts[i : i + 2])) for i in range(len(lengths))]
    if own_lengths == lengths:
        return _partitions(values)
    if isinstance(values, da.Array):
        return _partitions(values.compute_chunk_sizes().rechunk({0: lengths}))
    return _partitions(values.to_dask_array(lengths=own_lengths).rechunk({0: lengths}))
