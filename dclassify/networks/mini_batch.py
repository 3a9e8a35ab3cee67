"""Adam on shuffled mini-batches, for a table of any size in a fixed number of rounds.

Mini-batch steps follow one another, so they run in one place, on a sample of bounded size. A table
within that bound is its own sample, and takes one round. For a larger one the sample is drawn
afresh a few times, and then the whole table corrects the result: a pass gives its exact gradient,
and further steps use the sample only for how the gradient changes (SVRG, Johnson and Zhang, 2013).
Those steps head for the minimum of the whole table, not of a sample.

Steps inside each block, averaged, would need no sample, but blocks of a sorted table pull apart.
"""

import copy
import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dclassify.data.randomness import derive_seed
from dclassify.data.types import Singles
from dclassify.engine import Job, Workspace, stop_if_cancelled
from dclassify.networks.backprop import SQUARE_RATE, Examples, adam_steps, summed_loss
from dclassify.networks.history import History
from dclassify.networks.objective import Objective, Point
from dclassify.networks.sampling import Drawn, Samples, sample_rows
from dclassify.records import stored_as

MAX_SAMPLES = 6
CORRECTIONS = 2

_ROW_VISITS = 12_000_000  # the default effort, unless that takes more than `_MAX_EPOCHS`
_MAX_EPOCHS = 100
_WORK_PER_STEP = 2e10  # rows times weights, a few seconds' worth, if steps must be short
_CORRECTION_RATE = 0.1  # of the learning rate
_NO_ANCHOR = (np.empty(0, np.float32), np.empty(0, np.float32))


@stored_as("networks.AdamMoments")
class _Moments(NamedTuple):
    parameters: Singles
    mean: Singles
    square: Singles


@stored_as("networks.AdamState")
@dataclass
class _State:
    history: History
    moments: _Moments
    correction_rate: float
    n_epochs: int = 0
    n_corrections: int = 0
    point: Point | None = None  # the best on the whole table, once corrections have begun


@dataclass(frozen=True)
class Adam:
    """The learning rate falls in a straight line to zero over the epochs."""

    objective: Objective
    learning_rate: float
    max_iter: int | None
    batch_size: int | None
    seed: int
    scope: Workspace
    short_steps: bool  # so that a checkpoint can be saved between them. The model is the same.

    def start(self, history: History) -> _State:
        start = history.parameters.astype(np.float32)
        moments = _Moments(start, np.zeros_like(start), np.zeros_like(start))
        return _State(history, moments, self.learning_rate * _CORRECTION_RATE)

    def is_done(self, state: _State) -> bool:
        if self._sample_rows == self.objective.training.n_rows:
            return not self._has_epochs_left(state)
        return state.n_corrections == CORRECTIONS

    def step(self, state: _State) -> Job[_State]:
        """The epochs of one sample, or some of them, or else a correction."""
        samples = Samples(self.objective, self._n_samples + CORRECTIONS, self.seed, self.scope)
        if not self._has_epochs_left(state):
            return (yield from self._correct(state, samples))
        ends = np.cumsum(list(map(len, np.array_split(np.empty(self._epochs), self._n_samples))))
        number = int(np.searchsorted(ends, state.n_epochs, "right"))
        epochs = range(state.n_epochs, ends[number])
        if self.short_steps:
            work = self._sample_rows * len(state.moments.parameters)
            epochs = epochs[: math.ceil(_WORK_PER_STEP / work)]
        return (yield from samples.use(number, partial(self._run_epochs, state, epochs)))

    def _has_epochs_left(self, state: _State) -> bool:
        return state.point is None and state.n_epochs < self._epochs and not state.history.exhausted

    def _correct(self, state: _State, samples: Samples) -> Job[_State]:
        """Steps anchored on the whole table's gradient. They are kept if its loss falls."""
        history, point, rate = state.history, state.point, state.correction_rate
        if point is None:
            point = yield from self.objective.at(history.parameters)
            history.forget_least()
            history.add(point.parameters, point.loss, point.validation_loss)
        number, count = self._n_samples + state.n_corrections, state.n_corrections + 1
        work = partial(self._run_anchored, point, state.moments.square, rate, number)
        parameters = yield from samples.use(number, work)
        trial = yield from self.objective.at(parameters, with_gradient=count < CORRECTIONS)
        if not trial.loss < point.loss:
            return replace(state, n_corrections=count, point=point, correction_rate=rate / 8)
        history.add(trial.parameters, trial.loss, trial.validation_loss)
        return replace(state, n_corrections=count, point=trial)

    @property
    def _n_samples(self) -> int:
        excess = self.objective.training.n_rows / self._sample_rows
        return 1 if excess == 1 else min(MAX_SAMPLES, self._epochs, math.ceil(2 * excess))

    @property
    def _sample_rows(self) -> int:
        return sample_rows(self.objective)

    @property
    def _epochs(self) -> int:
        return self.max_iter or min(_MAX_EPOCHS, math.ceil(_ROW_VISITS / self._sample_rows))

    @property
    def _steps_per_epoch(self) -> int:
        batch_size = self.batch_size or min(256, math.isqrt(self._sample_rows))
        return math.ceil(self._sample_rows / batch_size)

    def _run_epochs(self, state: _State, epochs: range, drawn: Drawn) -> _State:
        state = copy.deepcopy(state)  # a lost worker's task runs again
        moments, history = state.moments, state.history
        sample, held_out = drawn
        decay, n_steps = self.objective.decay, self._steps_per_epoch
        for epoch in epochs:
            taken = epoch * n_steps + np.arange(n_steps)
            # The second factor makes up for the mean square's start at zero.
            rates = (1 - taken / (self._epochs * n_steps)) * np.sqrt(
                1 - (1 - SQUARE_RATE) ** (taken + 1)
            )
            seed = derive_seed(self.seed, "epoch", epoch)
            loss = self._run_epoch(moments, sample, rates * self.learning_rate, seed, _NO_ANCHOR)
            penalty = float(decay * moments.parameters @ moments.parameters) / 2
            history.add(moments.parameters, loss + penalty, self._mean_loss(moments, held_out))
            state.n_epochs += 1
            if history.exhausted:
                break
        return state

    def _run_anchored(
        self, point: Point, square: Singles, rate: float, number: int, drawn: Drawn
    ) -> np.ndarray:
        start = point.parameters.astype(np.float32)
        gradient = point.gradient - self.objective.decay * point.parameters
        moments = _Moments(start.copy(), np.zeros_like(start), square.copy())
        rates = np.linspace(rate, 0, self._steps_per_epoch, endpoint=False)
        seed = derive_seed(self.seed, "correction", number)
        self._run_epoch(moments, drawn.training, rates, seed, (start, gradient.astype(np.float32)))
        return moments.parameters.astype(np.float64)

    def _run_epoch(
        self, moments: _Moments, sample: Examples, rates: np.ndarray, seed: int, anchor: tuple
    ) -> float:
        """One shuffled run through the sample; returns the mean loss on the way."""
        stop_if_cancelled()
        order = np.random.default_rng(seed).permutation(len(sample.weight))
        steps = rates[: len(order)].astype(np.float32)
        decay = self.objective.decay.astype(np.float32)
        loss = adam_steps(self.objective.net, tuple(moments), sample, order, steps, decay, anchor)
        return loss / len(order)

    def _mean_loss(self, moments: _Moments, examples: Examples | None) -> float:
        if examples is None or not len(examples.weight):
            return math.nan
        loss = summed_loss(self.objective.net, moments.parameters, examples, np.empty(0))
        return loss / len(examples.weight)
