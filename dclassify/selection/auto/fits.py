"""One candidate fitted on one fold, and what it says of the fold's held-out rows."""

import operator
import time
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from dclassify.base import train
from dclassify.data.block import Block
from dclassify.data.inputs import slices
from dclassify.data.table import Rows
from dclassify.data.types import Floats
from dclassify.engine import Job, once, stop_if_cancelled, summarise
from dclassify.ensemble.gradient.base import GradientBoosting
from dclassify.ensemble.gradient.plan import AUTO, RATE
from dclassify.records import stored_as
from dclassify.selection.trials import reason_of
from dclassify.store import fingerprint
from dclassify.svm.base import PairwiseClassifier

# Boosting stops on a fold of this many rows. On fewer, that would flatter its held-out score.
LEAST_ROWS_TO_STOP_ON = 400
LEAST_PROBABILITY = 1e-7


@stored_as("selection.FoldFit")
class FoldFit(NamedTuple):
    model: Any = None
    outputs: Any = None  # see `outputs_of`; for the held-out rows, in the table's order
    seconds: float = 0.0
    error: str | None = None


def fit_fold(learner: Any, training: Rows, held_out: Rows, all_folds: Rows) -> Job[FoldFit]:
    """A failure is part of the result, so that the other candidates go on."""
    started = time.perf_counter()
    try:
        n_held_out = (yield from held_out.totals()).n_rows
        if not isinstance(learner, GradientBoosting):
            model = yield from train(learner, training)
        elif n_held_out >= LEAST_ROWS_TO_STOP_ON:
            relative = yield from training.relative()
            model = yield from clone(learner)._train_stopping_on(relative, held_out)
        else:
            key: Any = "rounds", fingerprint(learner), all_folds.weighting
            settled = yield from once(key, partial(_with_its_rounds, learner, all_folds))
            model = yield from train(settled, training)
        pieces = yield from summarise(partial(_held_out_outputs, model, held_out), operator.add)
        outputs = np.concatenate(pieces)
        if not np.isfinite(outputs).all():
            raise ValueError("It gives no answer for some rows.")
    except Exception as error:
        return FoldFit(error=reason_of(error))
    return FoldFit(model, outputs, time.perf_counter() - started)


def _with_its_rounds(learner: Any, rows: Rows) -> Job[Any]:
    """Boosting with the rounds at which it stops, so that a fold need hold out no more rows."""
    rate = RATE if learner.learning_rate == AUTO else learner.learning_rate
    steady = clone(learner).set_params(learning_rate=rate)
    return steady.set_params(n_estimators=(yield from train(steady, rows)).n_estimators_)


def fit_whole(learner: Any, rows: Rows) -> Job[FoldFit]:
    """As `fit_fold`, with no rows held out."""
    started = time.perf_counter()
    try:
        model = yield from train(learner, rows)
    except Exception as error:
        return FoldFit(error=reason_of(error))
    return FoldFit(model, seconds=time.perf_counter() - started)


def outputs_of(model: Any, block: Block) -> Floats:
    """A regressor's values, or for each class a score that a softmax makes a probability."""
    if not model.schema_.n_classes:
        return model._predict(block)
    if isinstance(model, PairwiseClassifier) and not model.probability:
        return model._from_values(partial(_least_margins, model.schema_.n_classes), block)
    return np.log(np.maximum(model._probabilities(block), LEAST_PROBABILITY))


def _least_margins(n_classes: int, values: Floats) -> Floats:
    """Each class's decision value against its strongest rival, from those of the pairs."""
    firsts, seconds = np.triu_indices(n_classes, 1)
    margins = np.full((len(values), n_classes, n_classes), np.inf)
    margins[:, firsts, seconds], margins[:, seconds, firsts] = values, -values
    return margins.min(axis=2)


def _held_out_outputs(model: Any, held_out: Rows, block: Block) -> list[Floats]:
    pieces, present = [], np.flatnonzero(held_out.weights(block))
    for batch in slices(len(present), held_out.schema.prediction_rows) if len(present) else ():
        stop_if_cancelled()
        pieces.append(outputs_of(model, block.take(present[batch])))
    return pieces
