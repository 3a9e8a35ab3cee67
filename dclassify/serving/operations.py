"""The array operations in which a plain model is written, carried out by NumPy.

`export.graph.Graph` has the same methods, and records them as an ONNX graph. So code that takes
them as `ops` may use only these, arithmetic, comparisons and `reshape`. A table is rows by columns.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

State = tuple[Any, ...]


class Operations:
    exp, log, isnan, minimum = np.exp, np.log, np.isnan, np.minimum
    where, interp = staticmethod(np.where), staticmethod(np.interp)

    # Along each row of a table.
    hstack = staticmethod(partial(np.concatenate, axis=1))
    sort = staticmethod(partial(np.sort, axis=1))

    def sum(self, table: Any) -> Any:
        return table.sum(axis=1, keepdims=True)

    def max(self, table: Any) -> Any:
        return table.max(axis=1, keepdims=True)

    def argmax(self, table: Any) -> Any:
        return table.argmax(axis=1)

    def sum_in_order(self, array: Any) -> Any:
        """The sum over the second axis, rounded as if the terms were added one by one."""
        return array.cumsum(axis=1)[:, -1]

    def columns(self, table: Any, places: Any) -> Any:
        return table.take(places, axis=1)

    def take(self, array: Any, places: Any) -> Any:
        return array[places]

    def put(self, vector: Any, places: Any, values: Any) -> Any:
        changed = vector.copy()
        changed[places] = values
        return changed

    def sum_by(self, places: Any, table: Any, like: Any) -> Any:
        """A table as long as `like`, to which each row of `table` is added in turn at its place."""
        sums = np.zeros((len(like), table.shape[1]))
        np.add.at(sums, places, table)
        return sums

    def positions(self, array: Any) -> Any:
        return np.arange(len(array))

    def nonzero(self, mask: Any) -> Any:
        return np.flatnonzero(mask)

    def cast(self, array: Any, dtype: type) -> Any:
        return array.astype(dtype)

    def repeat(self, step: Callable[..., tuple[Any, State]], most: int, state: State) -> State:
        """Apply `step` to the state, at most so often, until the mask that it gives is all false.

        A step that gives None for a mask is applied `most` times.
        """
        for _ in range(most):
            unfinished, state = step(*state)
            if unfinished is not None and not unfinished.any():
                break
        return state


NUMPY = Operations()
