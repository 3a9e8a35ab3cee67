"""Dask arrays and DataFrames: as parts of a table, and as the input and output of prediction."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.core import get_dependencies, istask
from dask.dataframe.dask_expr._expr import are_co_aligned  # private, and used only here
from dask.delayed import Delayed
from dask.optimization import cull

from dclassify.data.inputs import is_lazy, outline, take
from dclassify.data.pairing import in_order_of, order_is_ambiguous, require_same_length
from dclassify.engine import on_threads

persist = dask.persist


def absorb_aligned(table: Any, beside: dict[str, Any]) -> tuple[Any, dict[str, list[Any]]]:
    """Add the values that come from the same frame as last columns, so that rows stay paired.

    Returns the frame, and by role the names that those columns had.
    """
    absorbed = {}
    for role, values in beside.items():
        are_frames = isinstance(table, dd.DataFrame) and isinstance(
            values, dd.Series | dd.DataFrame
        )
        if are_frames and are_co_aligned(table.expr, values.expr):
            series = [values] if values.ndim == 1 else [values[name] for name in values.columns]
            table = table.assign(**{f"dclassify {role} {n}": each for n, each in enumerate(series)})
            absorbed[role] = [each.name for each in series]
    return table, absorbed


def is_best_persisted(frame: Any) -> bool:
    """Whether a frame has only one partition, or has partitions that share much of their work.

    Each partition is computed by itself, and may be again. After a shuffle or a join that would
    repeat the shared work for each of them, and give the rows in another order each time.
    """
    if not isinstance(frame, dd.DataFrame | dd.Series):
        return False
    uses: Counter[Any] = Counter()
    for piece in _partitions(frame):
        graph = dict(piece.dask)
        tasks = {key for key, value in graph.items() if istask(value)}
        uses.update(tasks)
        shared = [key for key in tasks if uses[key] > 1]
        # Two selections of one source, concatenated, only read each of its partitions twice.
        n_sources = sum(not tasks & get_dependencies(graph, key) for key in shared)
        if n_sources > 1 or any(uses[key] > 2 for key in shared):
            return True
    return frame.npartitions == 1


def split(table: Any, beside: dict[str, Any], make: Callable[..., Any]) -> list[Delayed]:
    """`make(rows, start, beside)` of each partition, with its share of the per-row values."""
    pieces = list(_partitions(table))
    shares: dict[str, list[Any]] = {}
    lengths = _known_lengths(table) or [0] * len(pieces)  # without them, rows count from 0 in each
    if beside:
        lengths, shares = _share_out(table, pieces, beside)
    shared, starts = dask.delayed(make, traverse=False, pure=False), [0, *accumulate(lengths)]
    return [
        shared(piece, starts[index], {name: cut[index] for name, cut in shares.items()})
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


def _partitions(table: Any) -> Iterator[Delayed]:
    if isinstance(table, da.Array):
        table = table.rechunk({1: -1}) if table.ndim == 2 else table
    pieces = list(table.to_delayed().ravel() if isinstance(table, da.Array) else table.to_delayed())
    graph = dict(pieces[0].dask)
    # Each keeps only the tasks that it needs, since each is sent to the cluster by itself.
    return (Delayed(piece.key, cull(graph, [piece.key])[0]) for piece in pieces)


def _known_lengths(table: Any) -> list[int] | None:
    is_known = isinstance(table, da.Array) and not np.isnan(table.shape[0])
    return list(table.chunks[0]) if is_known else None


def _each(function: Callable[[Any], Any], pieces: list[Delayed]) -> list[Any]:
    return list(dask.compute(*map(dask.delayed(function), pieces)))


def _share_out(
    table: Any, pieces: list[Delayed], beside: dict[str, Any]
) -> tuple[list[int], dict[str, list[Any]]]:
    """The lengths of the table's partitions, and each of the per-row values cut to match."""
    lengths, order = _measure(table, pieces)
    starts, shares = [0, *accumulate(lengths)], {}
    for name, values in beside.items():
        if not is_lazy(values):
            require_same_length(starts[-1], len(values), name)
            if _is_reordered(order, _measure_index(values)):
                first, *others = _each(lambda rows: rows.index, pieces)
                values = in_order_of(first.append(others), values, name)
            shares[name] = [take(values, slice(*starts[i : i + 2])) for i in range(len(pieces))]
            continue
        shares[name] = list(_partitions(values))
        own_lengths, own_order = _measure(values, shares[name])
        require_same_length(starts[-1], sum(own_lengths), name)
        if _is_reordered(order, own_order):
            raise order_is_ambiguous(name)
        if own_lengths != lengths:
            is_array = isinstance(values, da.Array)
            array = values.compute_chunk_sizes() if is_array else values.to_dask_array(lengths=True)
            shares[name] = list(_partitions(array.rechunk({0: tuple(lengths)})))
    return lengths, shares


def _measure(table: Any, pieces: list[Delayed]) -> tuple[list[int], np.ndarray]:
    """The partitions' lengths, and `_measure_index` of the whole."""
    if lengths := _known_lengths(table):
        return lengths, np.zeros(2, np.uint64)
    found = _each(lambda rows: (len(rows), _measure_index(rows)), pieces)
    lengths, sums = [length for length, _ in found], np.array([each for _, each in found])
    sums[:, 1] += sums[:, 0] * np.cumsum([0, *lengths[:-1]]).astype(np.uint64)
    return lengths, sums.sum(axis=0)


def _measure_index(rows: Any) -> np.ndarray:
    """The sum of the index's hashes, and the sum of each times its position. Zeros for an array."""
    if not isinstance(rows, pd.Series | pd.DataFrame):
        return np.zeros(2, np.uint64)
    hashes = pd.util.hash_pandas_object(rows.index).to_numpy()
    return np.array([hashes.sum(), hashes @ np.arange(len(hashes), dtype=np.uint64)])


def _is_reordered(one: np.ndarray, other: np.ndarray) -> bool:
    return bool(one[0] == other[0] and one[1] != other[1])
