"""The two summaries of a node's rows: sums by bin, and then dispersions under trial splits."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dclassify.data.bins import MISSING
from dclassify.data.types import Bytes, Floats, Integers
from dclassify.jit import kernel
from dclassify.trees.dispersion.node_rows import Batch
from dclassify.trees.distances import Distance, cosine, directions

ROWS, WEIGHT, TARGETS = range(3)  # the first channels; targets and then proxies follow
PAIRS_PER_CALL = 2**15


@dataclass(frozen=True)
class Histogram:
    """Beside the targets it sums proxies: coordinates whose variance stands in for dispersion."""

    sums: Floats  # columns x 256 bins x channels
    low: Floats  # of each target
    high: Floats

    @staticmethod  # cloudpickle would send a class method's whole code with every pass
    def of(distance: Distance, origin: Floats, batch: Batch) -> "Histogram":
        """Targets are summed from `origin`, which keeps their precision far from zero."""
        offsets = batch.targets - origin
        is_angle = distance.formula is cosine
        proxies = (
            directions(distance.scaled(batch.targets)) if is_angle else distance.scaled(offsets)
        )
        return Histogram(*_add_rows(*batch, offsets, proxies))

    def __add__(self, other: "Histogram") -> "Histogram":
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Histogram(self.sums + other.sums, low, high)


class TrialSplits(NamedTuple):
    """Divisions of a column's bins in two sides, each with the mean of its rows."""

    columns: Integers
    sides: Bytes  # trials x 256: 0, 1, or more for a bin that takes no part
    means: Floats  # trials x 2 x targets


def dispersions(distance: Distance, trials: TrialSplits, batch: Batch) -> Floats:
    """For each trial, the weighted squared distances of the rows from their side's mean."""
    totals = np.zeros(len(trials.columns))
    trials = TrialSplits._make(np.require(array, None, ["C", "W"]) for array in trials)
    step = max(1, PAIRS_PER_CALL // len(totals))
    for start in range(0, len(batch.weights), step):
        some = Batch._make(array[start : start + step] for array in batch)
        trial, weights, targets, means = _pair_up(trials.columns, trials.sides, trials.means, *some)
        if len(trial):
            totals += np.bincount(trial, weights * distance.losses(targets, means), len(totals))
    return totals


@kernel
def _add_rows(
    codes: Bytes,
    targets: Floats,
    weights: Floats,
    fractions: Floats,
    offsets: Floats,
    proxies: Floats,
) -> tuple[Floats, Floats, Floats]:
    n_targets = targets.shape[1]
    sums = np.zeros((codes.shape[1], MISSING + 1, TARGETS + 2 * n_targets))
    low, high = np.full(n_targets, np.inf), np.full(n_targets, -np.inf)
    amounts = np.empty(sums.shape[2])
    for row in range(len(codes)):
        weight = weights[row] * fractions[row]
        amounts[ROWS], amounts[WEIGHT] = fractions[row], weight
        for target in range(n_targets):
            low[target] = min(low[target], targets[row, target])
            high[target] = max(high[target], targets[row, target])
            amounts[TARGETS + target] = weight * offsets[row, target]
            amounts[TARGETS + n_targets + target] = weight * proxies[row, target]
        for column in range(codes.shape[1]):
            for channel in range(len(amounts)):
                sums[column, codes[row, column], channel] += amounts[channel]
    return sums, low, high


@kernel
def _pair_up(
    columns: Integers,
    sides: Bytes,
    means: Floats,
    codes: Bytes,
    targets: Floats,
    weights: Floats,
    fractions: Floats,
) -> tuple[Integers, Floats, Floats, Floats]:
    """For each row in each trial: the trial, the row's weight and targets, and its side's mean."""
    size, n_targets = len(columns) * len(codes), targets.shape[1]
    trials, masses = np.empty(size, np.int64), np.empty(size)
    points, centres = np.empty((size, n_targets)), np.empty((size, n_targets))
    n = 0
    for trial, column in enumerate(columns):
        for row in range(len(codes)):
            side = sides[trial, codes[row, column]]
            if side < 2:
                trials[n], masses[n] = trial, weights[row] * fractions[row]
                for target in range(n_targets):
                    points[n, target] = targets[row, target]
                    centres[n, target] = means[trial, side, target]
                n += 1
    return trials[:n], masses[:n], points[:n], centres[:n]
