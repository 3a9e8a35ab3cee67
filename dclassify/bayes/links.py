"""Scoring the link between every two columns (Friedman, Geiger and Goldszmidt, 1997).

A link gains N I(X;Y|class) in log-likelihood and costs p = K (r_x - 1)(r_y - 1) parameters. One
pass counts the pairs of values. On a wide table each pass takes a band of the columns, paired with
all later ones, so that a summary holds about `COUNTS_PER_PASS` integers.
"""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import xlogy

from dclassify.bayes.counting import count_pairs, pair_information
from dclassify.data.block import Block
from dclassify.data.types import Floats, Integers
from dclassify.discrete.coding import Coding, check_room
from dclassify.discrete.tally import Tally
from dclassify.engine import Job

CRITERIA = ("aic", "bic", "mic")
COUNTS_PER_PASS = 2**22
MAX_LINKED_COLUMNS = 2_000


def count_information(tally: Tally, coding: Coding, margins: Integers) -> Job[Floats]:
    """N and N I(X;Y|class), as 2 x pairs, in the order of `np.triu_indices`."""
    starts, n_classes = coding.slot_starts, margins.shape[1]
    totals = margins.sum(axis=1)
    commonest = np.array([low + totals[low:high].argmax() for low, high in pairwise(starts)])
    found = [np.empty((2, 0))]
    for first, stop in list(_bands(starts, n_classes)):
        shape = (n_classes, int(starts[stop] - starts[first]), int(starts[-1] - starts[first]))
        counts = yield from tally.count(shape, partial(_add_pairs, coding, commonest, first))
        found.append(pair_information(counts, margins, starts, commonest, first, stop))
    return tally.as_weight(np.hstack(found))


def link_table(names: list[str], sizes: Integers, n_classes: int, found: Floats) -> pd.DataFrame:
    """A row for each pair that `count_information` found, with its scores."""
    weight, gain = found
    first, second = np.triu_indices(len(names) if len(gain) else 0, 1)
    parameters = n_classes * (sizes[first] - 1) * (sizes[second] - 1)
    gain = np.where(parameters > 0, gain, 0.0)
    labels = pd.array(names, "str")
    return pd.DataFrame(
        {
            "first": labels[first],
            "second": labels[second],
            "weight": weight,
            "parameters": parameters,
            "aic": gain - parameters,
            "bic": gain - xlogy(parameters, np.maximum(weight, 1)) / 2,
            "mic": np.divide(gain, weight, out=np.zeros(len(gain)), where=weight > 0),
        }
    )


def check_width(n_columns: int) -> None:
    if n_columns > MAX_LINKED_COLUMNS:
        raise ValueError(
            f"Links are scored among at most {MAX_LINKED_COLUMNS:,} columns, and the table has "
            f"{n_columns:,}. Use links=None, or leave out some columns."
        )


def _bands(starts: Integers, n_classes: int) -> Iterator[tuple[int, int]]:
    first, n_columns = 0, len(starts) - 1
    while first < n_columns - 1:
        per_slot = n_classes * int(starts[-1] - starts[first])
        n_counts = per_slot * int(starts[first + 1] - starts[first])
        check_room(n_counts, "The links of one column need", "Lower max_levels, or use links=None.")
        fitting = np.searchsorted(starts, starts[first] + COUNTS_PER_PASS // per_slot, "right") - 1
        stop = int(np.clip(fitting, first + 1, n_columns - 1))
        yield first, stop
        first = stop


def _add_pairs(
    coding: Coding,
    commonest: Integers,
    first: int,
    block: Block,
    weights: Integers,
    counts: Integers,
) -> None:
    codes = coding.apply(block)
    count_pairs(codes, block.target, weights, coding.slot_starts, commonest, first, counts)
