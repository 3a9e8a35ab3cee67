"""Exact class likelihoods in a forest of columns, with missing values summed out.

Messages pass from children to parents (Pearl, 1988). Only a missing column with a known column
somewhere below it needs a sum: any other missing subtree has probability 1.

`tables` has one column per class. P(value | parent's value, class) of column j is in its row
`table_starts[j] + parent's value * sizes[j] + value`, and a root acts as if its parent had value 0.
"""

import numpy as np

from dclassify.jit import kernel


@kernel
def log_likelihoods(
    codes: np.ndarray,
    children_first: np.ndarray,
    parents: np.ndarray,
    sizes: np.ndarray,
    table_starts: np.ndarray,
    tables: np.ndarray,
    log_tables: np.ndarray,
) -> np.ndarray:
    """log P(known values | class), rows x classes. A negative code is a missing value."""
    n_classes = tables.shape[1]
    scores = np.zeros((len(codes), n_classes))
    # For each value of a missing column, the log probability of what is known below it.
    evidence = np.empty((sizes.sum(), n_classes))
    evidence_starts = np.cumsum(sizes) - sizes
    informed_in_row = np.full(len(sizes), -1)
    peaks, sums = np.empty(n_classes), np.empty(n_classes)
    for row in range(len(codes)):
        for column in children_first:
            value, parent, size = codes[row, column], parents[column], sizes[column]
            given = 0 if parent < 0 else codes[row, parent]
            if value >= 0 and given >= 0:
                entry = table_starts[column] + given * size + value
                for k in range(n_classes):
                    scores[row, k] += log_tables[entry, k]
                continue
            if value < 0 and informed_in_row[column] != row:
                continue
            if given >= 0:
                inbox, start = scores[row : row + 1], table_starts[column] + given * size
            else:
                inbox = evidence[evidence_starts[parent] : evidence_starts[parent] + sizes[parent]]
                start = table_starts[column]
                if informed_in_row[parent] != row:
                    informed_in_row[parent] = row
                    inbox[:] = 0.0
            if value >= 0:
                _send_known(log_tables, start + value, size, inbox)
            else:
                below = evidence[evidence_starts[column] : evidence_starts[column] + size]
                _send_sum(tables, start, below, inbox, peaks, sums)
    return scores


@kernel
def _send_known(log_tables: np.ndarray, entry: int, stride: int, inbox: np.ndarray) -> None:
    for given in range(len(inbox)):
        for k in range(inbox.shape[1]):
            inbox[given, k] += log_tables[entry + given * stride, k]


@kernel
def _send_sum(
    tables: np.ndarray,
    start: int,
    below: np.ndarray,
    inbox: np.ndarray,
    peaks: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add log sum over values of P(value | given) exp(below[value]). Overwrites `below`."""
    size, n_classes = below.shape
    for k in range(n_classes):
        peaks[k] = below[0, k]
        for value in range(1, size):
            peaks[k] = max(peaks[k], below[value, k])
        for value in range(size):
            below[value, k] = np.exp(below[value, k] - peaks[k])
    for given in range(len(inbox)):
        sums[:] = 0.0
        for value in range(size):
            for k in range(n_classes):
                sums[k] += tables[start + given * size + value, k] * below[value, k]
        for k in range(n_classes):
            inbox[given, k] += peaks[k] + np.log(sums[k])
