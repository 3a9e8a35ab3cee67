"""Kernels that count pairs of values, in the slots of `discrete.counting`.

Pairs are counted without the commonest slot of each column, and its counts are found afterwards by
subtraction, so a table of indicator columns costs little.
"""

import numpy as np

from dclassify.jit import kernel


@kernel
def count_links(
    codes: np.ndarray,
    classes: np.ndarray,
    weights: np.ndarray,
    parents: np.ndarray,
    sizes: np.ndarray,
    table_starts: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add the rows where a column and its parent are both known, in the layout of `inference`."""
    for row, weight in enumerate(weights):
        if weight:
            for column, parent in enumerate(parents):
                if parent >= 0 and codes[row, column] >= 0 and codes[row, parent] >= 0:
                    entry = codes[row, parent] * sizes[column] + codes[row, column]
                    counts[table_starts[column] + entry, classes[row]] += weight


@kernel
def count_pairs(
    codes: np.ndarray,
    classes: np.ndarray,
    weights: np.ndarray,
    slot_starts: np.ndarray,
    commonest: np.ndarray,
    first_column: int,
    counts: np.ndarray,
) -> None:
    """Add to `counts[class, slot, later slot]`, with slots numbered from `first_column` on."""
    slots = np.empty(codes.shape[1], np.uint32)
    for row, weight in enumerate(weights):
        if weight == 0:
            continue
        n_slots = 0
        for column in range(first_column, codes.shape[1]):
            slot = slot_starts[column] + codes[row, column] + 1
            slots[n_slots] = slot - slot_starts[first_column]
            n_slots += slot != commonest[column]
        k = np.uint64(classes[row])
        for first in range(n_slots):
            slot = slots[first]
            if slot >= counts.shape[1]:
                break
            for second in range(np.uint64(first + 1), np.uint64(n_slots)):
                counts[k, slot, slots[second]] += weight


@kernel
def pair_information(
    counts: np.ndarray,
    margins: np.ndarray,
    slot_starts: np.ndarray,
    commonest: np.ndarray,
    first_column: int,
    stop_column: int,
) -> np.ndarray:
    """N and N I(X;Y|class) for each pair that `count_pairs` counted, as a 2 x pairs array."""
    n_columns, origin = len(commonest), slot_starts[first_column]
    n_pairs = (n_columns - 1 - np.arange(first_column, stop_column)).sum()
    results = np.zeros((2, n_pairs))
    widest = (slot_starts[1:] - slot_starts[:-1]).max()
    sums = np.empty((2, widest), np.int64)
    pair = 0
    for x in range(first_column, stop_column):
        x0, x1 = slot_starts[x], slot_starts[x + 1]
        for y in range(x + 1, n_columns):
            y0, y1 = slot_starts[y], slot_starts[y + 1]
            for k in range(len(counts)):
                table = counts[k, x0 - origin : x1 - origin, y0 - origin : y1 - origin].copy()
                _restore(
                    table,
                    margins[x0:x1, k],
                    margins[y0:y1, k],
                    commonest[x] - x0,
                    commonest[y] - y0,
                )
                known, gain = _likelihood_gain(table, sums)
                results[0, pair] += known
                results[1, pair] += gain
            pair += 1
    return results


@kernel
def _restore(
    table: np.ndarray, x_totals: np.ndarray, y_totals: np.ndarray, x_empty: int, y_empty: int
) -> None:
    """Fill in the one row and the one column that were not counted."""
    for x in range(len(x_totals)):
        if x != x_empty:
            table[x, y_empty] = x_totals[x] - table[x].sum()
    for y in range(len(y_totals)):
        table[x_empty, y] = y_totals[y] - table[:, y].sum()


@kernel
def _likelihood_gain(table: np.ndarray, sums: np.ndarray) -> tuple[float, float]:
    """N and N I(X;Y) over the cells where both values are known."""
    sums[:] = 0
    known = 0
    for x in range(1, table.shape[0]):
        for y in range(1, table.shape[1]):
            sums[0, x] += table[x, y]
            sums[1, y] += table[x, y]
            known += table[x, y]
    gain = 0.0
    for x in range(1, table.shape[0]):
        for y in range(1, table.shape[1]):
            if table[x, y]:
                count = float(table[x, y])
                gain += count * np.log(count * known / (float(sums[0, x]) * sums[1, y]))
    return float(known), max(gain, 0.0)
