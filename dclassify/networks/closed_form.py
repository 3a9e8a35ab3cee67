"""Linear outputs under squared error on fixed hidden units: ridge regression, in one pass.

Each block gives the weighted products of [hidden values, 1, goals] with themselves, a square matrix
whose side is the number of units and outputs. Its eigenvalues then give the fit for any decay, so
generalised cross-validation (Golub, Heath and Wahba, 1979) can choose one at no further cost.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from dclassify.data.block import Block
from dclassify.data.inputs import slices
from dclassify.data.types import Floats
from dclassify.engine import Job, stop_if_cancelled, summarise
from dclassify.networks.backprop import Architecture
from dclassify.networks.objective import Source

Layer = Callable[[np.ndarray], Floats]  # from encoded rows to the values of its units

_TILE_ROWS = 512
_RIDGES = np.logspace(0, -11, 45)  # per row; below these, rounding decides the fit
_CAUTION = 1.2  # counting each degree of freedom more than once guards against rare overfits


class Fit(NamedTuple):
    layer: Floats  # a row per output, which ends in its bias
    loss: float
    weight_decay: float
    estimated_error: float  # the squared error to expect on new rows
    n_rows: int
    mean: Floats  # of the hidden values
    whitening: Floats  # times its transpose, the inverse of their covariance plus the ridge

    def leave_one_out(self, hidden: Floats, goals: np.ndarray, weights: Floats) -> Floats:
        """The outputs of training rows, each as if the layer had been fitted without that row."""
        distances = (((hidden - self.mean) @ self.whitening) ** 2).sum(axis=1)
        leverages = np.minimum(weights * (1 + distances) / self.n_rows, 1 - 1e-9)[:, None]
        outputs = hidden @ self.layer[:, :-1].T + self.layer[:, -1]
        return (outputs - leverages * goals) / (1 - leverages)


def least_squares(
    net: Architecture, hidden: Layer, source: Source, decay: float | None
) -> Job[Fit]:
    """The best output layer. If `decay` is None, it is chosen here."""
    m, n = net.n_hidden, source.n_rows
    visit = partial(_block_products, net, hidden, source)
    products = yield from summarise(visit, operator.add, 8 * (m + 1 + net.n_outputs) ** 2)
    means = products[m] / products[m, m]
    covariance = products / products[m, m] - np.outer(means, means)
    spectrum, axes = np.linalg.eigh(covariance[:m, :m])
    spectrum, loadings = np.maximum(spectrum, 0), axes.T @ covariance[:m, m + 1 :]
    variance, strengths = np.trace(covariance[m + 1 :, m + 1 :]), (loadings**2).sum(axis=1)

    def estimated_error(ridge: float) -> float:
        residual = variance - strengths @ ((spectrum + 2 * ridge) / (spectrum + ridge) ** 2)
        left = 1 - _CAUTION * (1 + (spectrum / (spectrum + ridge)).sum()) / n
        return max(residual, 0) / left**2 if left > 0 else np.inf

    ridge = min(_RIDGES, key=estimated_error) if decay is None else decay / source.evidence
    ridge = max(ridge, _RIDGES[-1])
    weights = (axes @ (loadings / (spectrum + ridge)[:, None])).T
    layer = np.column_stack([weights, means[m + 1 :] - weights @ means[:m]])
    loss = max(variance - strengths @ (1 / (spectrum + ridge)), 0) / 2
    whitening = axes / np.sqrt(spectrum + ridge)
    figures = (float(loss), float(ridge * source.evidence), float(estimated_error(ridge)))
    return Fit(layer, *figures, n, means[:m], whitening)


def _block_products(net: Architecture, hidden: Layer, source: Source, block: Block) -> Floats:
    products = np.zeros((net.n_hidden + 1 + net.n_outputs,) * 2)
    for inputs, target, weight in source.runs(block):
        for tile in slices(len(weight), _TILE_ROWS):
            stop_if_cancelled()
            goals = target[tile] == np.arange(net.n_outputs) if net.classifies else target[tile]
            columns = np.hstack([hidden(inputs[tile]), np.ones((len(goals), 1)), goals])
            columns *= np.sqrt(weight[tile, None], dtype=np.float64)
            products += columns.T @ columns
    return products
