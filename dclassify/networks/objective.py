"""What training minimises: the weighted mean loss plus weight decay, summed over blocks.

One evaluation is one pass. The parameters go out, and a loss and a gradient of their size come
back. A block is encoded for the length of its visit.
"""

import operator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from dclassify.data.block import Block
from dclassify.data.encoding import Encoder
from dclassify.data.types import Floats
from dclassify.data.weightings import Weighting
from dclassify.engine import Job, summarise
from dclassify.networks.backprop import Architecture, Examples, summed_loss

_LEAST_WEIGHT = 1e-12  # a lighter row changes nothing, and would bring slow subnormal numbers
_LARGEST_DECAY = 1e6  # leaves nothing of the weights, and is still safe to square in float32


@dataclass(frozen=True)
class Source:
    """Turns blocks into examples, with weights that average 1 over its `n_rows` rows."""

    weighting: Weighting
    n_rows: int
    total_weight: float
    encoder: Encoder
    spread: float  # about how far an encoded row lies from the mean row
    target_shift: Floats
    target_spread: Floats

    def weights(self, block: Block) -> Floats:
        return self.weighting.weights(block) / (self.total_weight / self.n_rows)

    def examples(self, block: Block, weights: Floats | None = None) -> Examples:
        """The rows of positive weight."""
        weights = self.weights(block) if weights is None else weights
        used = slice(None) if weights.all() else np.flatnonzero(weights)
        offsets = block.target.reshape(len(block), -1)[used] - self.target_shift
        target = offsets / np.where(self.target_spread > 0, self.target_spread, 1)
        return Examples(
            self.encoder.transform(block.values[used]),
            np.ascontiguousarray(target, np.float32),
            np.maximum(weights[used], _LEAST_WEIGHT).astype(np.float32),
        )

    @property
    def evidence(self) -> float:
        """The weight that decay is set against: small weights do not make a table smaller."""
        return max(self.total_weight, self.n_rows)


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
        sums[0] = summed_loss(self.net, parameters, self.training.examples(block), sums[2:])
        sums /= self.training.n_rows
        sums[1] = np.nan
        if self.validation is not None:
            loss = summed_loss(self.net, parameters, self.validation.examples(block), np.empty(0))
            sums[1] = loss / self.validation.n_rows
        return sums
