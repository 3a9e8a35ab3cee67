"""What is fitted on a bounded sample of rows after the balls are solved: biases and sigmoids.

Balls would not do for either. Centres lie nearer the middle of the table than rows do, and are
easier to classify.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dclassify.balls.guide import Guide, Scores, join_scores
from dclassify.data.table import Rows
from dclassify.data.types import Floats, Integers
from dclassify.engine import Job, together, workspace
from dclassify.svm.metric import Coordinates
from dclassify.svm.pairwise import OneVsOne, class_pairs
from dclassify.svm.probability import fit_sigmoid
from dclassify.svm.sampling import ClassSample, Without

_FOLDS = 5
_ENOUGH_ROWS = 20_000  # held out; a large table reaches them with fewer folds
_MOST_ROWS = 100_000  # of one fold
_ROWS_TO_PLACE_A_BIAS = 100


def with_biases(machines: OneVsOne, scores: Scores) -> OneVsOne:
    """Move each pair's bias as little as it takes to minimise the hinge loss of the rows."""
    biases = machines.biases.copy()
    for place, (a, b) in enumerate(class_pairs(len(scores))):
        if not (len(scores[a]) and len(scores[b])):
            continue
        values, signs, weights = _of_pair(scores, a, b)
        totals = weights[signs > 0].sum(), weights[signs < 0].sum()
        # A sampled row of a huge class may outweigh the whole of a rare one.
        if min(totals) >= _ROWS_TO_PLACE_A_BIAS * max(scores[k][:, 0].mean() for k in (a, b)):
            order = np.argsort(signs - values, kind="stable")
            kinks, slopes = (signs - values)[order], np.cumsum(weights[order]) - totals[0]
            flat = np.searchsorted(slopes, np.array([-1e-9, 1e-9]) * min(totals))
            biases[place] += np.clip(0, *kinks[flat])
    return replace(machines, biases=biases)


def with_sigmoids(
    machines: OneVsOne,
    rows: Rows,
    class_rows: Integers,
    coordinates: Coordinates,
    train: Callable[[Rows], Job[OneVsOne]],
    seed: int,
) -> Job[OneVsOne]:
    """Fit them on rows that `train`, which makes such machines, neither compressed nor saw."""
    rates = np.minimum(1 / _FOLDS, _MOST_ROWS / len(class_rows) / np.maximum(class_rows, 1))
    n_folds = min(_FOLDS, int(np.ceil(_FOLDS * _ENOUGH_ROWS / class_rows.sum())))
    folds = [ClassSample(rows.weighting, seed, tuple(rates.tolist()), n) for n in range(n_folds)]

    def scored(fold: ClassSample, model: OneVsOne | None = None) -> Job[Scores]:
        model = model or (yield from _trained_without(fold, rows, train))
        if model is None:
            return [np.empty((0, 1 + len(class_rows)))] * len(class_rows)
        with workspace() as space:
            return (yield from Guide(rows.weighted(fold), coordinates, space).score(model))

    held_out = join_scores(*(yield from together(map(scored, folds))))
    # Holding out one of very few rows would teach a sigmoid to point the wrong way.
    scarce = np.array([len(each) < _FOLDS for each in held_out]) | (class_rows < 2 * _FOLDS)
    seen = held_out
    if (scarce & machines.present).any():
        seen = yield from scored(replace(folds[0], rates=tuple(_FOLDS * rates)), machines)
    sigmoids = machines.sigmoids.copy()
    for place, (a, b) in enumerate(class_pairs(len(class_rows))):
        if class_rows[a] and class_rows[b]:
            in_sample = scarce[a] or scarce[b]
            scores, n_draws = (seen, 1) if in_sample else (held_out, n_folds)
            values, signs, weights = _of_pair(scores, a, b)
            sigmoids[place] = fit_sigmoid(values, signs, weights / n_draws)
    return replace(machines, sigmoids=sigmoids)


def _trained_without(
    fold: ClassSample, rows: Rows, train: Callable[[Rows], Job[OneVsOne]]
) -> Job[OneVsOne | None]:
    rest = rows.weighted(Without(fold))
    return (yield from train(rest)) if (yield from rest.totals()).n_rows else None


def _of_pair(scores: Scores, a: int, b: int) -> tuple[Floats, Floats, Floats]:
    """The decision values, signs and weights of two classes' rows."""
    values = np.concatenate([scores[a][:, 1 + b], -scores[b][:, 1 + a]])
    signs = np.repeat([1.0, -1.0], [len(scores[a]), len(scores[b])])
    return values, signs, np.concatenate([scores[a][:, 0], scores[b][:, 0]])
