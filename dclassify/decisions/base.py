"""A model around one other, which learns from that one's outputs on rows that it has not seen.

The other model is fitted on each fold and on the whole table, all in parallel, unless it is fitted
already. One pass then collects its outputs for at most `SAMPLE_CELLS` rows times classes. Each
class is sampled at its own rate, so a rare one is seen whole.
"""

import operator
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import clone

from dclassify.base import Predictor, as_learner, check_choice
from dclassify.data.block import Block
from dclassify.data.folds import as_folds
from dclassify.data.inputs import slices
from dclassify.data.table import Rows, Table
from dclassify.data.types import Floats
from dclassify.data.weightings import Weighting
from dclassify.engine import Job, summarise
from dclassify.ensemble.integration import members
from dclassify.evaluation.passes import sample_by_class

SAMPLE_CELLS = 2_000_000


class HeldOutRows(NamedTuple):
    outputs: Floats
    actual: np.ndarray
    weights: Floats


class Wrapper(Predictor):
    estimator: Any
    cv: Any

    estimator_: Any

    def __sklearn_clone__(self) -> Self:
        parameters = self.get_params(deep=False)
        kept = {"estimator": parameters.pop("estimator")} if self._is_prefit() else {}
        return type(self)(**{k: clone(v, safe=False) for k, v in parameters.items()}, **kept)

    # What a subclass writes.

    def _default_member(self) -> Any:
        raise NotImplementedError

    @staticmethod
    def _outputs(model: Any, schema: Any, block: Block) -> Floats:
        """What is learned from, as rows by columns."""
        return members.scores(model, schema, block)

    def _needs_held_out_rows(self, rows: Rows) -> bool:
        return True

    def _learn_from(self, held_out: HeldOutRows | None, rows: Rows) -> Job[None]:
        raise NotImplementedError

    # What they share.

    @property
    def _predicts_with_blas(self) -> bool:  # type: ignore[override]
        return bool(self.estimator_._predicts_with_blas)

    def _is_prefit(self) -> bool:
        return isinstance(self.cv, str) and self.cv == members.PREFIT

    def _given(self) -> Any:
        return self._default_member() if self.estimator is None else self.estimator

    def _member(self) -> Any:
        if self._is_prefit():
            return members.as_fitted("estimator", self._given())
        return as_learner(self._given())

    def _check_parameters(self) -> None:
        member = self._member()
        if member._task != self._task or not hasattr(member, "_predict"):
            raise ValueError(f"The estimator of a {type(self).__name__} must do {self._task}.")
        if isinstance(self.cv, str):
            check_choice("A text as cv", self.cv, [members.PREFIT])
        else:
            as_folds(self.cv)
            member._check_parameters()

    def _check_state(self) -> None:
        members.check_fits(self.estimator_, self.schema_)

    def _sides(self) -> dict[str, Any]:
        return {} if self._is_prefit() else self._member()._sides() | as_folds(self.cv)._sides()

    def _open_table(self, data: Any, target: Any, sample_weight: Any, **options: Any) -> Table:
        if self._is_prefit():
            options["schema"] = self._member().schema_
        return super()._open_table(data, target, sample_weight, **options)

    def _learn(self, rows: Rows) -> Job[None]:
        needed, seed = self._needs_held_out_rows(rows), self._seed()
        if self._is_prefit():
            self.estimator_ = self._member()
            judged = [(self.estimator_, rows.weighting)]
            if needed and (yield from rows.trained(self.estimator_.schema_)):
                raise ValueError(
                    "This is the model's training table, on which it looks surer than it is. "
                    "Give rows that it has not seen, or an unfitted model and cv=5."
                )
        else:
            folds = (yield from as_folds(self.cv)._plan(rows, seed)) if needed else []
            weightings = [rows.weighting, *(fold.train for fold in folds)]
            fitted = yield from members.fit_each([self._member()], rows, weightings, seed)
            (self.estimator_,), *of_folds = fitted
            judged = [(model, fold.test) for (model,), fold in zip(of_folds, folds, strict=True)]
        held_out = (yield from self._collect(judged, rows)) if needed else None
        yield from self._learn_from(held_out, rows)

    def _collect(self, judged: list[tuple[Any, Weighting]], rows: Rows) -> Job[HeldOutRows]:
        most_rows = SAMPLE_CELLS // max(2, rows.schema.n_classes)
        sample = yield from sample_by_class(rows, most_rows)
        visit = partial(_held_out, self._outputs, judged, sample)
        pieces = yield from summarise(visit, operator.add)
        if not pieces:
            raise ValueError("The model is undecided on every row that it has not seen.")
        return HeldOutRows(*map(np.concatenate, zip(*pieces, strict=True)))

    def _describe(self) -> list[str]:
        return [f"  {line}" for line in self.estimator_._describe()]

    def _tables(self) -> dict[str, Any]:
        return self.estimator_._tables()


def _held_out(
    outputs_of: Any, judged: list[tuple[Any, Weighting]], sample: Rows, block: Block
) -> list[HeldOutRows]:
    pieces, weights = [], sample.weights(block)
    for model, test in judged:
        tested = np.flatnonzero((test.weights(block) > 0) & (weights > 0))
        for batch in slices(len(tested), sample.schema.prediction_rows) if len(tested) else ():
            outputs = outputs_of(model, sample.schema, block.take(tested[batch]))
            decided = ~np.isnan(outputs).all(axis=1)
            if len(rows := tested[batch][decided]):
                pieces.append(HeldOutRows(outputs[decided], block.target[rows], weights[rows]))
    return pieces
