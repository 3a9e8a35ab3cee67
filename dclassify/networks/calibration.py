"""Probabilities from linear outputs, which estimate them only roughly and may be negative.

An output is clipped softly at zero and raised to a power, and the results are made to sum to 1.
That keeps the classes' order. The softness and the power are those with the least log loss on a
sample of leave-one-out outputs, which ridge regression gives without fitting again.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from dclassify.data.block import Block
from dclassify.data.inputs import slices
from dclassify.data.randomness import derive_seed, row_uniforms
from dclassify.data.types import Floats
from dclassify.engine import Job, gather
from dclassify.networks.closed_form import Fit, Layer
from dclassify.networks.objective import Source
from dclassify.records import stored_as

_SAMPLE_ROWS, _MOST_OUTPUTS, _MOST_INPUTS = 3000, 2**19, 2**22
_TILE_ROWS = 256
_SOFTNESSES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3)
_POWERS = (0.25, 16.0)


@stored_as("networks.Calibration")
class Calibration(NamedTuple):
    softness: float = 0.02
    power: float = 1.0

    def logits(self, outputs: Floats) -> Floats:
        clipped = np.logaddexp(0, outputs / self.softness)
        # Far below zero the clipped value underflows, and its logarithm is the argument itself.
        logs = np.log(clipped, out=outputs / self.softness, where=clipped > 1e-300)
        return self.power * logs


def calibrate(fit: Fit, hidden: Layer, source: Source) -> Job[Calibration]:
    """Each class has an equal part of the sample, so that a rare one is in it."""
    class_weights = source.totals.class_weights * (source.n_rows / source.totals.weight)
    seen = class_weights > 0
    width = source.coordinates.width
    size = min(_SAMPLE_ROWS, _MOST_OUTPUTS // len(seen), _MOST_INPUTS // width)
    rates = np.divide(size / seen.sum(), class_weights, np.zeros(len(seen)), where=seen)
    take = partial(_sample, source, rates)
    return gather(take, partial(_best, fit, hidden, seen), 8 * size * width)


def _sample(source: Source, rates: Floats, block: Block) -> tuple[np.ndarray, ...]:
    """Inputs, classes, weights in training, and the weights that the drawn rows stand for."""
    weights = source.weights(block)
    chances = np.minimum(weights * rates[block.target], 1)
    drawn = np.flatnonzero(
        row_uniforms(derive_seed(0, "calibration"), block.start, len(block)) < chances
    )
    inputs = source.coordinates.transform(block.values_of(drawn))
    return inputs, block.target[drawn], weights[drawn], weights[drawn] / chances[drawn]


def _best(
    fit: Fit, hidden: Layer, seen: np.ndarray, pieces: list[tuple[np.ndarray, ...]]
) -> Calibration:
    inputs, classes, weights, stands_for = map(np.concatenate, zip(*pieces, strict=True))
    if not len(classes):
        return Calibration()
    goals = classes[:, None] == np.arange(len(seen))
    tiles = slices(len(classes), _TILE_ROWS)
    by_tile = [fit.leave_one_out(hidden(inputs[at]), goals[at], weights[at]) for at in tiles]
    outputs = np.concatenate(by_tile)[:, seen]
    # As in Platt's method, the goals stop short of 0 and 1, or clean data would give certainty.
    doubt = 1 / (stands_for.sum() + 2)
    wanted = (goals[:, seen] * (1 - doubt) + doubt / seen.sum()) * stands_for[:, None]

    def best_power(softness: float) -> tuple[float, Calibration]:
        logits = Calibration(softness).logits(outputs)
        found = minimize_scalar(
            lambda power: -(wanted * log_softmax(power * logits, axis=1)).sum(),
            bounds=_POWERS,
            options={"xatol": 0.02},
        )
        return found.fun, Calibration(softness, float(found.x))

    return min(map(best_power, _SOFTNESSES))[1]
