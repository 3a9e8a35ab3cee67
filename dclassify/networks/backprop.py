"""Loss and gradient of a network with one hidden layer, and Adam's steps down that gradient.

Backpropagation is that of Rumelhart, Hinton and Williams (1986), Adam that of Kingma and Ba (2015).
A batch is held as units x rows, so every elementwise loop runs along a long, contiguous axis.
The hidden layer is either sigmoid and trained, or Gaussian and fixed; both are a matrix product
followed by a function, which is why the two kinds of network share all of this file.

Sigmoid units are trained less 1/2. That only moves the output biases, and it removes the direction
in which all hidden units agree, which would otherwise limit the step size.
"""

import math
from typing import NamedTuple

import numpy as np

from dclassify.jit import kernel, kernel_with

LINEAR, SIGMOID, SOFTMAX = range(3)
TILE_ROWS = 256
SQUARE_RATE = 0.002  # how fast Adam forgets the squares of past gradients

# A loop runs with or without vectors, depending on how close together its arrays lie in memory.
# Both ways must round alike, so sums are not reordered, and no quotient or root is estimated.
_FAST_MATH = {"contract", "nnan", "ninf", "nsz"}
_vectorised = kernel_with(fastmath=_FAST_MATH)
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
_EXP_LIMIT = np.float32(30)  # keeps values and their products clear of the slow subnormal numbers
_LOG2_E, _LN_2 = np.float32(math.log2(math.e)), np.float32(math.log(2))
_TAYLOR = tuple(np.float32(1 / math.factorial(power)) for power in range(6, -1, -1))
_MEAN_RATE, _TINY = np.float32(0.1), np.float32(1e-18)


class Architecture(NamedTuple):
    """All but the trained parameters.

    Those are one flat array: the hidden layer (unless it is fixed), then the output layer, each
    with a row per unit that ends in its bias.
    """

    n_inputs: int
    n_hidden: int
    n_outputs: int
    output: int
    cross_entropy: bool
    classifies: bool
    gaussians: np.ndarray  # per unit, the factors of [x, 1, |x|^2] in its exponent; or no rows


class Examples(NamedTuple):
    """Rows as float32 arrays. `target` has a column per target, or one column of class codes."""

    inputs: np.ndarray
    target: np.ndarray
    weight: np.ndarray


@kernel_with(fastmath=_FAST_MATH, forceinline=True)
def _exp(x: np.float32) -> np.float32:
    """`exp` to float32 precision, in a form that compiles to vector instructions."""
    x = min(max(x, -_EXP_LIMIT), _EXP_LIMIT)
    twos = np.floor(x * _LOG2_E + _HALF)
    rest = x - twos * _LN_2
    series = _ZERO
    for factor in _TAYLOR:
        series = series * rest + factor
    return series * np.int32((np.int32(twos) + 127) << 23).view(np.float32)


@_vectorised
def _batch_inputs(inputs: np.ndarray, rows: np.ndarray, with_norm: bool) -> np.ndarray:
    width = inputs.shape[1]
    batch = np.empty((len(rows), width + 1 + with_norm), np.float32)
    for i in range(len(rows)):
        row, norm = np.uint64(rows[i]), _ZERO
        for column in range(width):
            batch[i, column] = inputs[row, column]
            norm += inputs[row, column] * inputs[row, column]
        batch[i, -1] = norm
        batch[i, width] = 1
    return batch


@_vectorised
def _hidden_values(layer: np.ndarray, batch: np.ndarray, gaussian: bool) -> np.ndarray:
    values = np.empty((len(layer) + 1, len(batch)), np.float32)
    np.dot(layer, batch.T, values[:-1])
    flat, size = values.reshape(-1), len(layer) * len(batch)
    if gaussian:
        for i in range(size):
            flat[i] = _exp(min(flat[i], _ZERO))
    else:
        for i in range(size):
            flat[i] = _ONE / (_ONE + _exp(-flat[i])) - _HALF
    for i in range(len(batch)):
        values[-1, i] = 1
    return values


@kernel
def _goals(net: Architecture, target: np.ndarray, rows: np.ndarray) -> np.ndarray:
    goals = np.zeros((net.n_outputs, len(rows)), np.float32)
    for i in range(len(rows)):
        if net.classifies:
            goals[int(target[rows[i], 0]), i] = 1
        else:
            for k in range(net.n_outputs):
                goals[k, i] = target[rows[i], k]
    return goals


@_vectorised
def _softmax_errors(sums: np.ndarray, goals: np.ndarray, entropy: bool, losses: np.ndarray) -> None:
    """Replace `sums` by the loss's derivatives with respect to them, and add each row's loss."""
    n_outputs, n = sums.shape
    largest, total, shared = sums[0].copy(), np.zeros(n, np.float32), np.zeros(n, np.float32)
    for k in range(n_outputs):
        for i in range(n):
            largest[i] = max(largest[i], sums[k, i])
    for k in range(n_outputs):
        for i in range(n):
            shared[i] += goals[k, i] * (largest[i] - sums[k, i])
            sums[k, i] = _exp(sums[k, i] - largest[i])
            total[i] += sums[k, i]
    if entropy:
        for i in range(n):
            losses[i] += shared[i] + np.log(total[i])
        for k in range(n_outputs):
            for i in range(n):
                sums[k, i] = sums[k, i] / total[i] - goals[k, i]
        return
    shared.fill(0)
    for k in range(n_outputs):
        for i in range(n):
            sums[k, i] /= total[i]
            error = sums[k, i] - goals[k, i]
            losses[i] += _HALF * error * error
            shared[i] += error * sums[k, i]
    for k in range(n_outputs):
        for i in range(n):
            sums[k, i] *= sums[k, i] - goals[k, i] - shared[i]


@_vectorised
def _separate_errors(
    sums: np.ndarray, goals: np.ndarray, sigmoid: bool, entropy: bool, losses: np.ndarray
) -> None:
    """Like `_softmax_errors`, for linear or sigmoid outputs."""
    for k in range(len(sums)):
        for i in range(sums.shape[1]):
            z = sums[k, i]
            value = _ONE / (_ONE + _exp(-z)) if sigmoid else z
            error = value - goals[k, i]
            if entropy:
                losses[i] += max(z, _ZERO) - goals[k, i] * z - np.log(max(value, _ONE - value))
            else:
                losses[i] += _HALF * error * error
            sums[k, i] = error * value * (_ONE - value) if sigmoid and not entropy else error


@_vectorised
def _backpropagate(
    net: Architecture, parameters: np.ndarray, data: Examples, rows: np.ndarray, out: np.ndarray
) -> float:
    """The weighted loss of `rows`. Its gradient is written to `out`, unless that is empty."""
    gaussian = len(net.gaussians) > 0
    split = len(parameters) - net.n_outputs * (net.n_hidden + 1)
    first = net.gaussians if gaussian else parameters[:split].reshape(net.n_hidden, -1)
    second = parameters[split:].reshape(net.n_outputs, -1)
    batch = _batch_inputs(data.inputs, rows, gaussian)
    hidden = _hidden_values(first, batch, gaussian)
    errors = np.empty((net.n_outputs, len(rows)), np.float32)
    np.dot(second, hidden, errors)
    goals, losses = _goals(net, data.target, rows), np.zeros(len(rows), np.float32)
    if net.output == SOFTMAX:
        _softmax_errors(errors, goals, net.cross_entropy, losses)
    else:
        _separate_errors(errors, goals, net.output == SIGMOID, net.cross_entropy, losses)
    loss, weight = 0.0, np.empty(len(rows), np.float32)
    for i in range(len(rows)):
        weight[i] = data.weight[rows[i]]
        loss += np.float64(losses[i]) * weight[i]
    if len(out) == 0:
        return loss
    for k in range(net.n_outputs):
        for i in range(len(rows)):
            errors[k, i] *= weight[i]
    np.dot(errors, hidden.T, out[split:].reshape(second.shape))
    if not gaussian:
        back = np.empty_like(hidden)
        np.dot(second.T, errors, back)
        slopes, values = back.reshape(-1), hidden.reshape(-1)
        for i in range(len(slopes)):
            slopes[i] *= _HALF * _HALF - values[i] * values[i]
        np.dot(back[:-1], batch, out[:split].reshape(first.shape))
    return loss


@kernel
def summed_loss(
    net: Architecture, parameters: np.ndarray, data: Examples, gradient: np.ndarray
) -> float:
    """The weighted loss of all rows. Its gradient is added to `gradient`, unless that is empty."""
    loss, part = 0.0, np.empty(len(gradient), np.float32)
    for start in range(0, len(data.weight), TILE_ROWS):
        rows = np.arange(start, min(start + TILE_ROWS, len(data.weight)))
        loss += _backpropagate(net, parameters, data, rows, part)
        for j in range(len(gradient)):
            gradient[j] += part[j]
    return loss


@_vectorised
def adam_steps(
    net: Architecture,
    state: tuple,
    data: Examples,
    order: np.ndarray,
    rates: np.ndarray,
    decay: np.ndarray,
    anchor: tuple,
) -> float:
    """Take a step at each of `rates`, on equal runs of `order`; return the loss met on the way.

    `state` is the parameters and the running means of the gradient and of its square. `anchor` is
    a point and the whole table's gradient there, or two empty arrays. With an anchor, a batch only
    tells how the gradient has changed since that point.
    """
    parameters, mean, square = state
    point, table_gradient = anchor
    gradient, before = np.empty_like(parameters), np.empty_like(parameters)
    per_row = np.float32(len(rates) / len(order))
    # Anchored gradients have little noise, so scaling by their size would enlarge every step.
    square_rate = _ZERO if len(point) else np.float32(SQUARE_RATE)
    loss = 0.0
    for step in range(len(rates)):
        rows = order[step * len(order) // len(rates) : (step + 1) * len(order) // len(rates)]
        loss += _backpropagate(net, parameters, data, rows, gradient)
        if len(point):
            _backpropagate(net, point, data, rows, before)
            for j in range(len(parameters)):
                gradient[j] += table_gradient[j] / per_row - before[j]
        for j in range(len(parameters)):
            slope = gradient[j] * per_row + decay[j] * parameters[j]
            mean[j] += _MEAN_RATE * (slope - mean[j])
            square[j] += square_rate * (slope * slope + _TINY - square[j])
            parameters[j] -= rates[step] * mean[j] / np.sqrt(square[j] + _TINY)
    return loss
