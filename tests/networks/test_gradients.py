"""The float32 kernels against the loss written out in float64, and its finite differences."""

import numpy as np
import pytest
from scipy.special import expit, softmax

from dclassify.data.encoding import find_encoder
from dclassify.data.table import Table
from dclassify.networks import objective
from dclassify.networks.backprop import LINEAR, SIGMOID, SOFTMAX, Architecture
from dclassify.networks.gaussians import exponent_factors
from dclassify.networks.objective import Objective, Source, TargetScale
from dclassify.svm.metric import Coordinates

N_ROWS, N_INPUTS, N_HIDDEN, N_OUTPUTS = 700, 4, 6, 3
DECAY = 20.0


def plain_loss(parameters, X, goals, weight, output, entropy, units):
    first, second = np.split(parameters, [len(parameters) - N_OUTPUTS * (N_HIDDEN + 1)])
    first, second = first.reshape(-1, N_INPUTS + 1), second.reshape(N_OUTPUTS, -1)
    if units is None:
        hidden = expit(X @ first[:, :-1].T + first[:, -1]) - 0.5
    else:
        centres, variances = units
        hidden = np.exp(-((X[:, None] - centres) ** 2).sum(axis=2) / (2 * variances))
    sums = hidden @ second[:, :-1].T + second[:, -1]
    values = {LINEAR: sums, SIGMOID: expit(sums), SOFTMAX: softmax(sums, axis=1)}[output]
    if not entropy:
        losses = (values - goals) ** 2 / 2
    elif output == SOFTMAX:
        losses = -goals * np.log(values)
    else:
        losses = -goals * np.log(values) - (1 - goals) * np.log(1 - values)
    penalty = DECAY / 2 * ((first[:, :-1] ** 2).sum() + (second[:, :-1] ** 2).sum())
    return (weight @ losses.sum(axis=1) + penalty) / weight.sum()


@pytest.mark.parametrize("gaussian", [False, True])
@pytest.mark.parametrize(
    ("task", "output", "entropy"),
    [
        ("classification", SOFTMAX, True),
        ("classification", SOFTMAX, False),
        ("classification", SIGMOID, True),
        ("classification", SIGMOID, False),
        ("classification", LINEAR, False),
        ("regression", SIGMOID, True),
        ("regression", SIGMOID, False),
        ("regression", LINEAR, False),
    ],
)
def test_the_gradient_matches_finite_differences(monkeypatch, task, output, entropy, gaussian):
    monkeypatch.setattr(objective, "MAX_RUN_CELLS", 300 * N_INPUTS)
    random = np.random.default_rng(0)
    X, weight = random.normal(size=(N_ROWS, N_INPUTS)), random.uniform(0.5, 3, N_ROWS)
    if task == "classification":
        y = random.integers(0, N_OUTPUTS, N_ROWS)
        goals = np.eye(N_OUTPUTS)[y]
    else:
        y = goals = random.random((N_ROWS, N_OUTPUTS))
    units = (X[:N_HIDDEN], random.uniform(1, 3, N_HIDDEN)) if gaussian else None
    factors = exponent_factors(*units) if gaussian else np.empty((0, 0))
    shape = (N_INPUTS, N_HIDDEN, N_OUTPUTS)
    net = Architecture(*shape, output, entropy, task == "classification", np.float32(factors))
    size = N_OUTPUTS * (N_HIDDEN + 1) + (not gaussian) * N_HIDDEN * (N_INPUTS + 1)
    parameters = random.normal(size=size)

    with Table(X, y, weight, task=task) as table:
        encoder = table.run(find_encoder(table.rows, scale=None, centre=False))
        totals = table.run(table.rows.totals())
        source = Source(table.rows.weighting, totals, Coordinates(encoder), 1.0, TargetScale())
        point = table.run(Objective(net, source, None, DECAY).at(parameters))

    def loss(at):
        return plain_loss(at, X, goals, weight, output, entropy, units)

    slopes = [(loss(parameters + h) - loss(parameters - h)) / 2e-6 for h in 1e-6 * np.eye(size)]
    assert point.loss == pytest.approx(loss(parameters), rel=1e-6)
    np.testing.assert_allclose(point.gradient, slopes, atol=2e-6)
