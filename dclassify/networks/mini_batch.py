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
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from dclassify.data.randomness import derive_seed
from dclassify.data.types import Singles
from dclassify.engine import Job, stop_if_cancelled, workspace
from dclassify.networks.backprop import SQUARE_RATE, Examples, adam_steps, summed_loss
from dclassify.networks.history import History
from dclassify.networks.objective import Objective, Point
from dclassify.networks.sampling import Drawn, Samples, sample_rows

MAX_SAMPLES = 6
CORRECTIONS = 2

_ROW_VISITS = 12_000_000  # the default effort, unless that takes more than `_MAX_EPOCHS`
_MAX_EPOCHS = 100
_CORRECTION_RATE = 0.1  # of the learning rate
_NO_ANCHOR = (np.empty(0, np.float32), np.empty(0, np.float32))


class _State(NamedTuple):
    parameters: Singles
    mean: Singles
    square: Singles


@dataclass(frozen=True)
class Adam:
    """The learning rate falls in a straight line to zero over the epochs."""

    objective: Objective
    learning_rate: float
    max_iter: int | None
    batch_size: int | None
    seed: int

    def minimise(self, history: History) -> Job[History]:
        start = history.parameters.astype(np.float32)
        state = _State(start, np.zeros_like(start), np.zeros_like(start))
        excess = self.objective.training.n_rows / self._sample_rows
        n_samples = 1 if excess == 1 else min(MAX_SAMPLES, self._epochs, math.ceil(2 * excess))
        with workspace() as scope:
            samples = Samples(self.objective, n_samples + CORRECTIONS, self.seed, scope)
            for number, epochs in enumerate(np.array_split(np.arange(self._epochs), n_samples)):
                work = partial(self._run_epochs, state, history, epochs.tolist())
                state, history = yield from samples.use(number, work)
                if history.exhausted:
                    break
            if excess > 1:
                yield from self._correct(history, state.square, samples)
        return history

    def _correct(self, history: History, square: Singles, samples: Samples) -> Job[None]:
        """Steps anchored on the whole table's gradient. They are kept if its loss falls."""
        point = yield from self.objective.at(history.parameters)
        history.forget_least()
        history.add(point.parameters, point.loss, point.validation_loss)
        rate = self.learning_rate * _CORRECTION_RATE
        for number in range(samples.count - CORRECTIONS, samples.count):
            work = partial(self._run_anchored, point, square, rate, number)
            parameters = yield from samples.use(number, work)
            is_last = number == samples.count - 1
            trial = yield from self.objective.at(parameters, with_gradient=not is_last)
            if trial.loss < point.loss:
                point = trial
                history.add(point.parameters, point.loss, point.validation_loss)
            else:
                rate /= 8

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

    def _run_epochs(
        self, state: _State, history: History, epochs: list[int], drawn: Drawn
    ) -> tuple[_State, History]:
        state, history = copy.deepcopy((state, history))  # a lost worker's task runs again
        sample, held_out = drawn
        decay, n_steps = self.objective.decay, self._steps_per_epoch
        for epoch in epochs:
            taken = epoch * n_steps + np.arange(n_steps)
            # The second factor makes up for the mean square's start at zero.
            rates = (1 - taken / (self._epochs * n_steps)) * np.sqrt(
                1 - (1 - SQUARE_RATE) ** (taken + 1)
            )
            seed = derive_seed(self.seed, "epoch", epoch)
            loss = self._sweep(state, sample, rates * self.learning_rate, seed, _NO_ANCHOR)
            penalty = float(decay * state.parameters @ state.parameters) / 2
            history.add(state.parameters, loss + penalty, self._mean_loss(state, held_out))
            if history.exhausted:
                break
        return state, history

    def _run_anchored(
        self, point: Point, square: Singles, rate: float, number: int, drawn: Drawn
    ) -> np.ndarray:
        start = point.parameters.astype(np.float32)
        gradient = point.gradient - self.objective.decay * point.parameters
        state = _State(start.copy(), np.zeros_like(start), square.copy())
        rates = np.linspace(rate, 0, self._steps_per_epoch, endpoint=False)
        seed = derive_seed(self.seed, "correction", number)
        self._sweep(state, drawn.training, rates, seed, (start, gradient.astype(np.float32)))
        return state.parameters.astype(np.float64)

    def _sweep(
        self, state: _State, sample: Examples, rates: np.ndarray, seed: int, anchor: tuple
    ) -> float:
        """One shuffled run through the sample; returns the mean loss on the way."""
        stop_if_cancelled()
        order = np.random.default_rng(seed).permutation(len(sample.weight))
        steps = rates[: len(order)].astype(np.float32)
        decay = self.objective.decay.astype(np.float32)
        loss = adam_steps(self.objective.net, tuple(state), sample, order, steps, decay, anchor)
        return loss / len(order)

    def _mean_loss(self, state: _State, examples: Examples | None) -> float:
        if examples is None or not len(examples.weight):
            return math.nan
        loss = summed_loss(self.objective.net, state.parameters, examples, np.empty(0))
        return loss / len(examples.weight)
