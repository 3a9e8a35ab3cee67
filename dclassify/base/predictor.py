"""Applying a fitted model to any input, block by block, with the output in the caller's form."""

import copy
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from dclassify.base.learner import Learner
from dclassify.data.block import Block
from dclassify.data.cells import spell, without_marks
from dclassify.data.few_rows import encode_few_rows, is_one_row
from dclassify.data.inputs import as_table, column_names, is_lazy, outline, slices, take
from dclassify.data.labels import NO_LABEL
from dclassify.data.parts import (
    MAX_JOINED_CELLS,
    as_features,
    as_trained,
    encode_features,
    locate,
    row_names_of,
)
from dclassify.data.schema import Schema, require_columns
from dclassify.data.table import Table
from dclassify.engine import on_threads, parallel_map, settings, summarise

MIN_PREDICTION_ROWS = 512
ENCODED_ROWS = 2**16  # at a time, because pandas has a high cost per column


class Predictor(Learner):
    """A learner that predicts a target."""

    # Holding BLAS to one thread takes longer than sending one row through a forest.
    _predicts_with_blas: bool = True

    def predict_table(self, X: Any, keep: Sequence[str] | str | bool = ()) -> Any:
        """The result table: a DataFrame with the index of `X`, lazy if `X` is.

        It has the columns of `X` named in `keep` (all, with True), the prediction and its scores,
        and the actual value beside it if `X` has the target's column.
        """
        table = self._input(X)
        if keep is True and not hasattr(table, "columns"):
            raise ValueError("keep=True takes a table with column names, not an array.")
        if isinstance(keep, bool):
            keep = list(table.columns) if keep else []
        kept = [keep] if isinstance(keep, str) else list(keep)
        require_columns(kept, getattr(table, "columns", ()))
        result = partial(self._result_table, kept)
        if not is_lazy(table):
            return result(table)
        from dclassify.data.lazy import map_rows

        return map_rows(table, _frozen(self, result), as_frame=True)

    def _total_answers(
        self, members: Sequence[Any], block: Block, votes: Sequence[float] | None
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Override this if many `members` of this kind can answer faster together than in turn.

        It returns the sums, rows by outputs, of the members' `votes` for their labels, or without
        `votes` of their probabilities or values; and how many members decided each row.
        """
        return None

    def _result_columns(self, block: Block) -> dict[str, Any]:
        """The model's own columns of the result table, which a subclass may add to."""
        raise NotImplementedError

    def _compare(self, actual: pd.DataFrame, result: pd.DataFrame) -> pd.DataFrame:
        """`result` with the actual values, and how the predictions differ from them."""
        raise NotImplementedError

    def _result_table(self, keep: list[str], rows: Any) -> pd.DataFrame:
        result = over_blocks(self.schema_, self._result_frame, rows)
        if not isinstance(rows, pd.DataFrame):
            return result
        result, named = result.set_axis(rows.index), rows.set_axis(column_names(rows), axis=1)
        targets = list(self.schema_.target_names)
        if set(targets) <= set(named.columns) - set(self.schema_.inputs):
            actual = as_trained(named[targets], self.schema_)
            if self.schema_.revision >= 2:
                marks = NO_LABEL - set(map(spell, self.schema_.classes.tolist()))
                actual = actual.apply(without_marks, marks=marks)
            result = self._compare(actual, result)
        for position, name in enumerate(keep):
            result.insert(position, f"{name} (input)" if name in result else name, rows[name].array)
        return result

    def _result_frame(self, block: Block) -> pd.DataFrame:
        return pd.DataFrame(self._result_columns(block))

    def _scoring_table(self, data: Any, target: Any, sample_weight: Any) -> Table:
        """A labelled table, read by the model's schema. The target defaults to that of training."""
        check_is_fitted(self)
        names = self.schema_.target_names
        if not isinstance(target, str | None):  # the table is features alone, as for `predict`
            data = self._input(data)
        table = Table(data, _in_order(target, names), sample_weight, schema=self.schema_)
        if len(given := table.schema.target_names) != len(names):
            table.close()
            raise ValueError(f"The model predicts {len(names)} target(s), not {len(given)}.")
        return table

    def _summarise_scoring(self, X: Any, y: Any, sample_weight: Any, visit: Any, merge: Any) -> Any:
        """`visit(model, block)` of every block of a labelled table, merged."""
        with self._scoring_table(X, y, sample_weight) as table:
            return table.run(summarise(partial(visit, self), merge))

    def _input(self, X: Any) -> Any:
        return scoring_input(self, X)

    def _apply(self, X: Any, function: Callable[[Block], Any]) -> Any:
        return apply(self, X, function)


def _in_order(target: Any, names: Sequence[str]) -> Any:
    """The target, with its columns in the model's order if they have the model's names."""
    if target is None:
        return list(names) if names[1:] else names[0]
    columns = target if isinstance(target, list | tuple) else getattr(target, "columns", ())
    if len(columns) != len(names) or set(map(str, columns)) != set(names):
        return target
    ordered = sorted(columns, key=lambda column: names.index(str(column)))
    return ordered if columns is target else target[ordered]


def in_batches(schema: Schema, function: Callable[[Block], Any], block: Block) -> np.ndarray:
    """`function` of a table's block, on as many rows at a time as fit in memory."""
    batches = slices(len(block), schema.prediction_rows)
    return np.concatenate([function(block.take(rows)) for rows in batches])


def scoring_input(model: Learner, X: Any) -> Any:
    check_is_fitted(model)
    table = as_table([X.to_dict()] if is_one_row(X, model.schema_) else X, model.schema_)
    locate(outline(table), model.schema_, type(model).__name__)
    return table


def apply(model: Learner, X: Any, function: Callable[[Block], Any]) -> Any:
    """`function` of each block of `X`, joined: at once for input in memory, else lazily."""
    schema = getattr(model, "schema_", None)
    values = None if schema is None else encode_few_rows(X, schema)
    if values is not None and (len(values) == 1 or len(values) <= model.schema_.prediction_rows):
        with on_threads() if getattr(model, "_predicts_with_blas", True) else nullcontext():
            return function(Block.of(values))
    table = scoring_input(model, X)
    if is_lazy(table):
        from dclassify.data.lazy import map_rows

        return map_rows(table, partial(over_blocks, model.schema_, _frozen(model, function)))
    if not len(table):
        raise ValueError("The table has no rows.")
    return over_blocks(model.schema_, function, table)


def _frozen(model: Learner, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`function` bound to the model as it is now, which may be refitted before Dask calls it."""
    return copy.deepcopy(function, {id(model): copy.copy(model)})


def over_blocks(schema: Schema, function: Callable[[Block], Any], rows: Any) -> Any:
    if not len(rows):  # models need not cope with empty blocks: one blank row gives the types
        with on_threads():
            return function(Block.of(np.full((1, schema.n_columns), np.nan)))[:0]
    per_thread = max(MIN_PREDICTION_ROWS, -(-len(rows) // settings.threads()))
    batch_rows = min(per_thread, schema.prediction_rows)
    features, row_names = as_features(as_trained(rows, schema)), row_names_of(rows, 0)

    def visit(some: slice) -> list[Any]:
        panels = encode_features(take(features, some), schema, row_names[some])

        def answer(batch: slice) -> Any:
            own = [panel[batch] for panel in panels]
            return function(Block.of(own, start=some.start + batch.start))

        return parallel_map(answer, slices(len(panels[0]), batch_rows))

    encoded_rows = min(ENCODED_ROWS, MAX_JOINED_CELLS // features.shape[1])
    shares = slices(len(rows), max(batch_rows, encoded_rows))
    results = [result for share in parallel_map(visit, shares) for result in share]
    if isinstance(results[0], pd.DataFrame):
        return pd.concat(results, ignore_index=True)
    return np.concatenate(results)
