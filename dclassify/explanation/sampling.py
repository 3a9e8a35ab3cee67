"""An estimate of the Shapley contributions of any model, from its answers alone.

A background row is turned into the explained row one input at a time, and each change of the score
is credited to that input (Strumbelj and Kononenko, 2010). Each background row takes one random
order and its reverse, which is exact for interactions of two inputs. All rows use the same orders,
so a row's estimate does not depend on the rows that are explained with it.
"""

from typing import Any

import numpy as np
import pandas as pd

from dclassify.data.block import Block
from dclassify.data.inputs import slices
from dclassify.data.types import Floats
from dclassify.engine import parallel_map
from dclassify.explanation.scores import input_of_columns, scores

POOL_ROWS = 2_000  # from which the background rows are chosen
N_BINS = 16  # of a number, in choosing them
MIXED_ROWS = 4_096  # that are predicted at a time


class SamplingExplainer:
    def __init__(self, model: Any, pool: Floats, n_samples: int, seed: int) -> None:
        self._model, self._n_inputs = model, len(model.schema_.inputs)
        self._background = _representatives(model, pool, n_samples).repeat(2, axis=0)
        self._start = scores(model, self._background)
        self._inputs, self._owners = np.unique(input_of_columns(model.schema_), return_inverse=True)
        turns = np.tile(np.arange(len(self._inputs)), (len(self._background), 1))
        self._turns = np.random.default_rng(seed).permuted(turns, axis=1)  # when each input changes
        self._turns[1::2] = len(self._inputs) - 1 - self._turns[::2]

    def contributions(self, block: Block, output: int) -> Floats:
        """Rows by the inputs, and then the baseline."""
        rows, size = block.values, max(1, MIXED_ROWS // len(self._background))
        found = np.zeros((len(rows), self._n_inputs + 1))
        found[:, self._inputs] = np.concatenate(
            parallel_map(lambda some: self._estimate(rows[some], output), slices(len(rows), size))
        )
        found[:, -1] = self._start[:, output].mean()
        return found

    def _estimate(self, rows: Floats, output: int) -> Floats:
        n_orders, n_turns = self._turns.shape
        steps = np.empty((len(rows), n_orders, n_turns + 1))
        steps[..., 0] = self._start[:, output]
        steps[..., -1] = scores(self._model, rows)[:, [output]]
        for turn in range(1, n_turns):
            mixed = np.where(self._turns[:, self._owners] < turn, rows[:, None], self._background)
            found = scores(self._model, mixed.reshape(-1, rows.shape[1]))[:, output]
            found = found.reshape(len(rows), n_orders)
            steps[..., turn] = np.where(np.isnan(found), steps[..., turn - 1], found)
        return np.take_along_axis(np.diff(steps), self._turns[None], axis=2).mean(axis=1)


def _representatives(model: Any, pool: Floats, size: int) -> Floats:
    """Rows among which each column's values, and the model's scores, are spread as in the pool.

    Each next row is the one whose bins are most short of their share so far (kernel herding).
    """
    found = scores(model, pool)
    is_decided = ~np.isnan(found).any(axis=1)
    if not is_decided.any():
        raise ValueError("The model is undecided on every row of the background.")
    pool, found = pool[is_decided], found[is_decided]
    table = pd.DataFrame(np.column_stack([pool, found.argmax(axis=1), found.max(axis=1)]))
    numeric = np.flatnonzero(~np.append(model.schema_.is_category, [True, False]))
    table[numeric] = np.ceil(table[numeric].rank(pct=True) * N_BINS)
    bins = np.column_stack([pd.factorize(table[name], use_na_sentinel=False)[0] for name in table])
    bins += len(pool) * np.arange(bins.shape[1])  # so that no two columns share a bin
    shares = np.bincount(bins.ravel()) / len(pool)
    shortfall, chosen = np.zeros(len(shares)), np.zeros(len(pool), np.bool_)
    for _ in range(min(size, len(pool))):
        shortfall += shares
        best = np.where(chosen, -np.inf, shortfall[bins].sum(axis=1)).argmax()
        shortfall[bins[best]] -= 1
        chosen[best] = True
    return pool[chosen]
