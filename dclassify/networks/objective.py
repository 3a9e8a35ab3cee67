"""What training minimises: the weighted mean loss plus weight decay, summed over blocks.

One evaluation is one pass. The parameters go out, and a loss and a gradient of their size come
back. A block is encoded a run of rows at a time, since categories can make it far wider.
"""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from dclassify.data.block import Block
from dclassify.data.inputs import slices
from dclassify.data.table import Totals
from dclassify.data.types import Floats, Integers
from dclassify.data.weightings import Weighting
from dclassify.engine import Job, stop_if_cancelled, summarise
from dclassify.networks.backprop import TILE_ROWS, Architecture, Examples, summed_loss
from dclassify.records import stored_as
from dclassify.svm.metric import Coordinates

MAX_RUN_CELLS = 2**20

_LEAST_WEIGHT = 1e-12  # a lighter row changes nothing, and would bring slow subnormal numbers
_LARGEST_DECAY = 1e6  # leaves nothing of the weights, and is still safe to square in float32


class TargetScale(NamedTuple):
    """A target is clipped to `bounds`, and becomes (target - shift) / spread. Classes stay."""

    shift: Floats = np.zeros(1)
    spread: Floats = np.ones(1)
    bounds: Floats = np.array([-np.inf, np.inf])

    def apply(self, target: np.ndarray) -> Floats:
        return (target.clip(*self.bounds) - self.shift) / np.where(self.spread > 0, self.spread, 1)


@dataclass(frozen=True)
class Source:
    """Turns blocks into examples, with weights that average 1 over its `n_rows` rows."""

    weighting: Weighting
    totals: Totals
    coordinates: Coordinates
    spread: float  # about how far an encoded row lies from the mean row
    target_scale: TargetScale

    @property
    def n_rows(self) -> int:
        return self.totals.n_rows

    def weights(self, block: Block) -> Floats:
        return self.weighting.weights(block) / (self.totals.weight / self.n_rows)

    def runs(self, block: Block) -> Iterator[Examples]:
        """The rows of positive weight, in order, a bounded number at a time."""
        weights = self.weights(block)
        used = None if weights.all() else np.flatnonzero(weights)
        size = max(TILE_ROWS, MAX_RUN_CELLS // self.coordinates.width)
        for some in slices(int(np.count_nonzero(weights)), size):
            stop_if_cancelled()
            rows = some if used is None else used[some]
            yield self.examples(block, rows, weights[rows])

    def examples(self, block: Block, rows: Integers | slice, weights: Floats) -> Examples:
        """Some rows of the block, with the given weights."""
        target = self.target_scale.apply(block.target.reshape(len(block), -1)[rows])
        return Examples(
            self.coordinates.transform(block.values[rows]),
            np.ascontiguousarray(target, np.float32),
            np.maximum(weights, _LEAST_WEIGHT).astype(np.float32),
        )

    @property
    def evidence(self) -> float:
        """The weight that decay is set against: small weights do not make a table smaller."""
        return max(self.totals.weight, self.n_rows)


@stored_as("networks.Point")
class Point(NamedTuple):
    """Parameters, with the objective there. `validation_loss` is NaN if no rows are held out."""

    parameters: Floats
    loss: float
    gradient: Floats
    validation_loss: float


@dataclass(frozen=True)
class Objective:
    net: Architecture
    training: Source
    validation: Source | None
    weight_decay: float

    @property
    def decay(self) -> Floats:
        """Each parameter's factor in the penalty. Biases go free."""
        net = self.net
        layers = [(net.n_hidden, net.n_inputs), (net.n_outputs, net.n_hidden)]
        trained = layers[1:] if len(net.gaussians) else layers
        penalised = [np.tile(np.arange(fan_in + 1) < fan_in, units) for units, fan_in in trained]
        factor = min(self.weight_decay / self.training.evidence, _LARGEST_DECAY)
        return np.concatenate(penalised, dtype=np.float64) * factor

    def at(self, parameters: Floats, with_gradient: bool = True) -> Job[Point]:
        visit = partial(self._block_sums, parameters.astype(np.float32), with_gradient)
        sums = yield from summarise(visit, operator.add, parameters.nbytes)
        pull = self.decay * parameters
        loss = float(sums[0] + pull @ parameters / 2)
        gradient = sums[2:] + pull if with_gradient else sums[2:]
        return Point(parameters, loss, gradient, float(sums[1]))

    def _block_sums(self, parameters: np.ndarray, with_gradient: bool, block: Block) -> Floats:
        """The block's share of the loss, of the validation loss and of the gradient."""
        sums = np.zeros(2 + len(parameters) * with_gradient)
        for run in self.training.runs(block):
            sums[0] += summed_loss(self.net, parameters, run, sums[2:])
        sums /= self.training.n_rows
        sums[1] = np.nan
        if self.validation is not None:
            runs = self.validation.runs(block)
            loss = sum(summed_loss(self.net, parameters, run, np.empty(0)) for run in runs)
            sums[1] = loss / self.validation.n_rows
        return sums
