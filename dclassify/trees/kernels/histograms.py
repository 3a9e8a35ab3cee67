"""Count entries into node totals and histograms.

Indices are unsigned in the hot loops, which avoids Numba's test for a negative index. Those loops
also read ahead of their writes: a processor that does not speculate past stores, as in many virtual
machines, holds every load back until it knows where all earlier stores go.
"""

from typing import Any

import numpy as np

from dclassify.jit import inlined, nonallocating_kernel, subroutine
from dclassify.jit.intrinsics import add_at, copy_into, eight_bytes, prefetch
from dclassify.trees.kernels.layout import STRIDE, TOTAL_BITS, BinnedRows, Plan, Record

LOOKAHEAD = 24  # entries between asking for a row and reading it


@nonallocating_kernel
def measure_weights(weights: np.ndarray, labels: np.ndarray, lightest: np.ndarray) -> int:
    """Lower `lightest` to the least positive weight of each label, and count the positive."""
    n = 0
    for row in range(len(weights)):
        weight, label = weights[row], np.uintp(labels[row] if len(labels) else 0)
        n += weight > 0
        if (weight if weight > 0 else np.inf) < lightest[label]:
            lightest[label] = weight
    return n


@nonallocating_kernel
def make_entries(
    weights: np.ndarray,
    labels: np.ndarray,
    fractions: np.ndarray,
    scale: float,
    whole: int,
    entries: np.ndarray,
) -> int:
    """List the rows that have weight. Empty `labels` are all 0, and empty `fractions` all 1."""
    n = 0
    for row in range(len(weights)):
        entry = entries[np.uintp(n)]
        fraction = np.int64(fractions[row] * whole + 0.5) if len(fractions) else whole
        entry["weight"] = max(np.int64(np.rint(weights[row] * scale)), 1)
        entry["row"] = row
        entry["label"] = labels[row] if len(labels) else 0
        entry["fraction"] = fraction
        n += (weights[row] > 0) & (fraction > 0)
    return n


@nonallocating_kernel
def copy_rows(
    codes: np.ndarray,
    targets: np.ndarray,
    entries: np.ndarray,
    out_codes: np.ndarray,
    out_targets: np.ndarray,
    out_entries: np.ndarray,
    start: int,
) -> None:
    """Copy entries and their rows to the places from `start` on."""
    for i in range(len(entries)):
        if i + LOOKAHEAD < len(entries):
            prefetch(codes, entries[i + LOOKAHEAD]["row"], 0)
        row, place = entries[i]["row"], np.uintp(start + i)
        copy_into(out_codes[place], codes[row])
        for target in range(targets.shape[1]):
            out_targets[place, target] = targets[row, target]
        out_entries[place] = entries[i]
        out_entries[place]["row"] = place


@inlined
def _amount(grid: float, entry: Record, value: float) -> int:
    """Weight times value. The grid makes a whole-number weight equal a repeated row exactly."""
    on_grid = np.rint(value * grid) * (1 / grid)
    return np.int64(np.rint(on_grid * entry["weight"])) * entry["fraction"]


@subroutine
def add_totals(
    plan: Plan,
    targets: np.ndarray,
    zoom: np.ndarray,
    entries: np.ndarray,
    sums: np.ndarray,
    extremes: np.ndarray,
) -> None:
    rows = 0
    if plan.n_labels <= 2:  # sums in registers do not wait for each other's stores
        both, second = 0, 0
        for i in range(len(entries)):
            weight = entries[i]["weight"] * entries[i]["fraction"]
            both, second = both + weight, second + (weight & -np.int64(entries[i]["label"]))
            rows += entries[i]["fraction"]
        sums[0] += both - second
        sums[1] += second
    else:
        for i in range(len(entries)):
            sums[entries[i]["label"]] += entries[i]["weight"] * entries[i]["fraction"]
            rows += entries[i]["fraction"]
    squared_weight = 0
    for i in range(len(entries) if plan.level_penalty else 0):
        weight = entries[i]["weight"] * entries[i]["fraction"]
        squared_weight += np.int64(weight * 0.5**TOTAL_BITS * weight)  # type: ignore[assignment]
    sums[plan.n_labels + plan.n_targets] += rows
    sums[len(sums) - 1] += squared_weight
    for target in range(plan.n_targets):
        total, squares = 0, 0
        high, low = extremes[target], -extremes[plan.n_targets + target]
        for i in range(len(entries)):
            value = targets[entries[i]["row"], target]
            high, low = value if value > high else high, value if value < low else low
            value *= zoom[target]
            total += _amount(plan.grid, entries[i], value)
            squares += _amount(plan.grid, entries[i], value * value)
        sums[plan.n_labels + target] += total
        sums[plan.n_labels + plan.n_targets + 1 + target] += squares
        extremes[target], extremes[plan.n_targets + target] = high, -low


@subroutine
def _add_other_channels(
    plan: Plan,
    binned: BinnedRows,
    zoom: np.ndarray,
    entries: np.ndarray,
    columns: np.ndarray,
    histogram: np.ndarray,
) -> None:
    for channel in range(plan.n_labels, plan.n_channels):
        target, cells = channel - plan.n_labels, histogram[channel]
        for i in range(len(entries)):
            entry = entries[i]
            amount: Any = np.int64(entry["fraction"])
            if target < plan.n_targets:
                amount = _amount(
                    plan.grid, entry, binned.targets[entry["row"], target] * zoom[target]
                )
            codes = binned.codes[entry["row"]]
            for j in range(len(columns)):
                cells[np.uintp(columns[j]["offset"]) + codes[columns[j]["source"]]] += amount


@inlined
def _unpack(entries: np.ndarray, i: int) -> tuple[int, int, int]:
    """An entry's row, label and weight. Past the end, it is the last entry with no weight."""
    entry = entries[np.uintp(i if i < len(entries) else len(entries) - 1)]
    return entry["row"], entry["label"], entry["weight"] * entry["fraction"] * (i < len(entries))


@inlined
def _prefetch_row(codes: np.ndarray, entries: np.ndarray, i: int) -> None:
    if i + LOOKAHEAD < len(entries):
        row = entries[np.uintp(i + LOOKAHEAD)]["row"]
        prefetch(codes, row, 0)
        prefetch(codes, row, codes.shape[1] - 1)


@inlined
def _add_weights(
    codes: np.ndarray,
    entries: np.ndarray,
    columns: np.ndarray,
    histogram: np.ndarray,
    marks: np.ndarray | None,
) -> None:
    """The hottest loop. Four rows at a time share the loads that describe a column."""
    for i in range(0, len(entries) if len(columns) else 0, 4):
        for k in range(4):
            _prefetch_row(codes, entries, i + k)
        row_a, label_a, weight_a = _unpack(entries, i)
        row_b, label_b, weight_b = _unpack(entries, i + 1)
        row_c, label_c, weight_c = _unpack(entries, i + 2)
        row_d, label_d, weight_d = _unpack(entries, i + 3)
        source = columns[0]["source"]
        for j in range(len(columns)):
            a, b = codes[row_a, source], codes[row_b, source]
            c, d = codes[row_c, source], codes[row_d, source]
            offset = np.uintp(columns[j]["offset"])
            source = columns[np.uintp(j + (j + 1 < len(columns)))]["source"]
            histogram[label_a, offset + a] += weight_a
            histogram[label_b, offset + b] += weight_b
            histogram[label_c, offset + c] += weight_c
            histogram[label_d, offset + d] += weight_d
            if marks is not None:
                marks[j, a] = marks[j, b] = marks[j, c] = marks[j, d] = True


@inlined
def _add_weights_by_stride(codes: np.ndarray, entries: np.ndarray, histogram: np.ndarray) -> None:
    """The same for every column of a regular histogram that has at least eight.

    Eight columns are counted at a time, because their cells fit the fastest cache.
    """
    n_columns = codes.shape[1]
    for first in range(0, n_columns - 7, 8):
        _add_columns(codes, entries, histogram, first, np.int64(8))  # type: ignore[arg-type]
    if n_columns % 8:
        _add_columns(codes, entries, histogram, n_columns // 8 * 8, n_columns % 8)


@inlined
def _add_columns(
    codes: np.ndarray, entries: np.ndarray, histogram: np.ndarray, first: int, count: int
) -> None:
    start, shift = first + count - 8, 8 * (8 - count)
    row, label, weight = _unpack(entries, np.int64(0))  # type: ignore[arg-type]
    word = eight_bytes(codes[row], start) >> shift
    for i in range(len(entries)):
        if first == 0:
            _prefetch_row(codes, entries, i)
        row, next_label, next_weight = _unpack(entries, i + 1)
        next_word = eight_bytes(codes[row], start) >> shift
        for j in range(8):  # a fixed length, so that it is unrolled
            if j < count:
                add_at(histogram[label], (first + j) * STRIDE, word >> 8 * j & 255, weight)
        label, weight, word = next_label, next_weight, next_word


@subroutine
def add_histogram(
    plan: Plan,
    binned: BinnedRows,
    zoom: np.ndarray,
    entries: np.ndarray,
    columns: np.ndarray,
    histogram: np.ndarray,
    others_too: bool | np.bool_,
) -> None:
    """Count `columns`. With `others_too`, the rest may be counted as well if that is quicker."""
    by_stride = others_too and plan.is_regular and 4 * len(columns) >= 3 * binned.codes.shape[1]
    for start in range(0, len(entries), 4096):  # so that later channels find the rows in cache
        run = entries[start : start + 4096]
        if by_stride:
            _add_weights_by_stride(binned.codes, run, histogram)
        else:
            _add_weights(binned.codes, run, columns, histogram, None)
        if plan.n_channels > plan.n_labels:
            _add_other_channels(plan, binned, zoom, run, columns, histogram)


@inlined
def add_marked_histogram(
    plan: Plan,
    binned: BinnedRows,
    zoom: np.ndarray,
    entries: np.ndarray,
    columns: np.ndarray,
    histogram: np.ndarray,
    marks: np.ndarray,
) -> None:
    """Also mark each occupied bin, so that a small node need not scan the empty ones."""
    _add_weights(binned.codes, entries, columns, histogram, marks)
    if plan.n_channels > plan.n_labels:
        _add_other_channels(plan, binned, zoom, entries, columns, histogram)
