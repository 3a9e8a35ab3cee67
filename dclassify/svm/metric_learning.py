"""`scale="learned"`: a metric that stretches the directions in which the target changes.

A small Gaussian machine is fitted to a sample. The mean outer product of its gradients says which
columns and directions matter, a power of it becomes the metric, and the machine is fitted again
in that metric (after Radhakrishnan and others, recursive feature machines, 2024). Column scales, a
narrower kernel and a full linear map are tried in turn; the map also from whitened columns, since
a difference between correlated ones is too faint to show otherwise. Slopes miss a column whose
effect is too quick for the kernel, so the marginal likelihood then tunes the length of every axis.

Each step is kept only if it is clearly better on held-out rows. Only the sample crosses the
network, to one worker.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from dclassify.data.encoding import Encoder
from dclassify.data.randomness import derive_seed
from dclassify.data.table import Rows
from dclassify.data.types import Floats, Integers
from dclassify.engine import Job, gather, once
from dclassify.svm.kernel import Kernel
from dclassify.svm.metric import Coordinates, Metric
from dclassify.svm.ridge import MOST_OUTPUTS, RidgeFit, RidgeMachine
from dclassify.svm.sampling import ClassSample, EncodedRows, encode_rows

_MOST_ROWS, _LEAST_ROWS, _MOST_CELLS = 24_000, 100, 2**23
_ROUNDS = 6
_POWER = 0.4  # 0.5 would make a scale the root mean squared slope, which overshoots
_LEAST_SCALE = 0.01  # of the largest, so that the metric stays invertible
_MOST_MIXED = 128
# As shares of the mean variance: a direction that calls for whitening, and one that is only noise.
_FAINT_VARIANCE, _LEAST_VARIANCE = 0.1, 1e-3
_NARROWING_STEP, _MOST_NARROWING = 3, 81
_LIKELIHOOD_STEPS, _ROWS_FOR_LIKELIHOOD = 10, 8000  # on fewer rows it is rarely worth its time
_LOG_STRETCHES, _LOG_RIDGES = (-2.5, 2.0), (-7.0, 7.0)
# A step is kept if it lowers the held-out loss by this share, and by some standard errors: more of
# them on a small table, where a wrong metric costs more.
_LEAST_GAIN = 0.005
_ERRORS_IF_FEW, _ERRORS_IF_MANY, _MANY_ROWS = 3.0, 1.0, 4000


class Learned(NamedTuple):
    metric: Metric | None  # it keeps the columns' summed variance
    narrowing: float  # the factor for a gamma of 1 over that variance


def learn_metric(rows: Rows, encoder: Encoder) -> Job[Learned]:
    """A metric for the encoded rows. Jobs with the same rows and encoder share it."""
    key = "metric", rows.weighting, Coordinates(encoder).key
    return once(key, partial(_learn_from_sample, rows, encoder))  # type: ignore[arg-type]


def _learn_from_sample(rows: Rows, encoder: Encoder) -> Job[Learned]:
    class_rows = (yield from rows.totals()).class_rows
    size = min(
        _MOST_ROWS, max(_MOST_CELLS // encoder.width, _MOST_ROWS // 10), int(class_rows.sum())
    )
    if size < _LEAST_ROWS:
        return Learned(None, 1.0)
    sample = rows.weighted(ClassSample.of_size(size, rows, class_rows, derive_seed(0, "metric")))
    take = partial(encode_rows, sample, Coordinates(encoder), derive_seed(0, "order"), None)
    finish = partial(_search, encoder.units)
    return (yield from gather(take, finish, 32 * size * (encoder.width + MOST_OUTPUTS)))


class _Trial(NamedTuple):
    """The small machine under one metric."""

    metric: Metric
    narrowing: float
    fit: RidgeFit
    whitening: Floats | None = None  # of the mixed columns, if the metric was derived after it

    @property
    def loss(self) -> float:
        return float(self.fit.losses.mean())

    def or_else(self, other: "_Trial") -> "_Trial":
        """This trial if it is clearly better than the other."""
        gains = other.fit.losses - self.fit.losses
        n_errors = _ERRORS_IF_FEW if len(gains) < _MANY_ROWS else _ERRORS_IF_MANY
        noise = n_errors * gains.std() / np.sqrt(len(gains))
        return self if gains.mean() > max(noise, _LEAST_GAIN * other.loss) else other


def _search(units: Floats, pieces: list[EncodedRows]) -> Learned:
    sample = EncodedRows.joined(pieces)
    X, unchanged = sample.X, Metric.of_scales(np.ones(len(units)))
    if not _spread(X) > 0:
        return Learned(None, 1.0)
    search = _Search(sample.take(np.argsort(sample.draws)))
    best = search.trial(unchanged, 1.0)
    best = search.along_slopes(best, unchanged.mixed).or_else(best)
    best = search.narrowed(best)
    # Columns of two values stay apart, because kernels skip their zeros.
    mixed = np.flatnonzero(((X.min(axis=0) < X) & (X.max(axis=0) > X)).any(axis=0))
    mixed = np.sort(mixed[np.argsort(-best.metric.scales[mixed], kind="stable")[:_MOST_MIXED]])
    if len(mixed) > 1:
        best = search.along_slopes(best, mixed).or_else(best)
        if whitened := search.whitened(mixed):
            whitened = search.along_slopes(whitened, mixed)
            best = whitened.or_else(best)
        if len(best.metric.mixed):
            best = search.narrowed(best)
    tuned = search.most_likely(best).or_else(best) if len(X) >= _ROWS_FOR_LIKELIHOOD else best
    if tuned.metric is unchanged:
        return Learned(None, tuned.narrowing)
    metric = search.from_all_rows(best) if tuned is best else tuned.metric
    return Learned(_with_square_axes(metric, units), max(tuned.narrowing, 1.0))


class _Search:
    def __init__(self, sample: EncodedRows) -> None:
        self.X, self.machine, self.spread = sample.X, RidgeMachine(sample), _spread(sample.X)

    def trial(self, metric: Metric, narrowing: float, whitening: Floats | None = None) -> _Trial:
        fit = self.machine.fit(Kernel("rbf", narrowing / self.spread), metric.apply(self.X))
        return _Trial(metric, narrowing, fit, whitening)

    def whitened(self, mixed: Integers) -> _Trial | None:
        """The trial in which the `mixed` columns are uncorrelated, unless they nearly are so."""
        variances, directions = np.linalg.eigh(np.cov(self.X[:, mixed].T))
        shares = variances / variances.mean()
        if shares.min() > _FAINT_VARIANCE:
            return None
        whitening = directions / np.sqrt(np.maximum(shares, _LEAST_VARIANCE))
        metric, _ = self._normalised(Metric(np.ones(self.X.shape[1]), mixed, whitening))
        return self.trial(metric, 1.0, whitening)

    def along_slopes(self, start: _Trial, mixed: Integers) -> _Trial:
        best = trial = start
        for number in range(_ROUNDS):
            if not trial.fit.slopes.any():
                break
            metric = _metric_from(trial.fit.slopes, trial.metric, mixed, start.whitening)
            trial = self.trial(self._normalised(metric)[0], start.narrowing, start.whitening)
            if trial.loss < best.loss * (1 - _LEAST_GAIN / 2):
                best = trial
            elif number:  # the first round may only prepare the second
                break
        return best

    def from_all_rows(self, best: _Trial) -> Metric:
        """Once the held-out rows have agreed, they sharpen the estimate in two more rounds."""
        kernel, metric = Kernel("rbf", best.narrowing / self.spread), best.metric
        for _ in range(2):
            slopes = self.machine.slopes_from_all(kernel, metric.apply(self.X), best.fit.ridge)
            metric, _ = self._normalised(_metric_from(slopes, metric, metric.mixed, best.whitening))
        return metric

    def narrowed(self, best: _Trial) -> _Trial:
        while best.narrowing < _MOST_NARROWING:
            narrower = self.trial(best.metric, _NARROWING_STEP * best.narrowing, best.whitening)
            if narrower.or_else(best) is best:
                break
            best = narrower
        return best

    def most_likely(self, start: _Trial) -> _Trial:
        """Stretch each axis of the metric as far as raises the marginal likelihood."""
        kernel, X = Kernel("rbf", start.narrowing / self.spread), start.metric.apply(self.X)

        def objective(logs: Floats) -> tuple[float, Floats]:
            stretched = X * np.exp(logs[:-1]).astype(np.float32)
            value, gradient = self.machine.evidence(kernel, stretched, np.exp(logs[-1]))
            return 100 * value, 100 * gradient  # the first step is as long as the gradient

        logs = minimize(
            objective,
            np.append(np.zeros(X.shape[1]), np.log(start.fit.ridge)),
            jac=True,
            bounds=[*[_LOG_STRETCHES] * X.shape[1], _LOG_RIDGES],
            options={"maxfun": _LIKELIHOOD_STEPS, "maxls": 4, "ftol": 1e-6},
        ).x
        metric, growth = self._normalised(start.metric.stretched(np.exp(logs[:-1])))
        return self.trial(metric, start.narrowing * growth)

    def _normalised(self, metric: Metric) -> tuple[Metric, float]:
        """The multiple of a metric that keeps the summed variance, and its own factor on that."""
        growth = _spread(metric.apply(self.X)) / self.spread or 1.0
        return replace(metric, scales=metric.scales / growth**0.5), growth


def _metric_from(
    slopes: Floats, earlier: Metric, mixed: Integers, whitening: Floats | None
) -> Metric:
    slopes = slopes.copy()
    slopes[:, earlier.mixed] = slopes[:, earlier.mixed] @ earlier.matrix.T
    slopes *= earlier.scales  # now with respect to the encoded columns
    whitening = np.eye(len(mixed)) if whitening is None else whitening
    slopes[:, mixed] = slopes[:, mixed] @ np.linalg.inv(whitening).T
    squares = np.square(slopes).sum(axis=0)
    values, directions = np.linalg.eigh(slopes[:, mixed].T @ slopes[:, mixed])
    scales, lengths = (
        np.maximum((each.clip(0) / squares.max()) ** _POWER, _LEAST_SCALE)
        for each in (squares, values)
    )
    scales[mixed] = 1
    return Metric(scales, mixed, whitening @ directions * lengths)


def _with_square_axes(metric: Metric, units: Floats) -> Metric:
    """The same distances, on axes that are also at right angles in the table's own units.

    A ball's radius in those units then follows from a length for each axis.
    """
    back = np.linalg.inv(metric.matrix) * (units / metric.scales)[metric.mixed]
    return replace(metric, matrix=metric.matrix @ np.linalg.svd(back)[0])


def _spread(X: np.ndarray) -> float:
    return float(X.var(axis=0, dtype=np.float64).sum())
