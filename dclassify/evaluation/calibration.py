"""Probabilities from a model's scores, by a softmax whose scale and offsets fit held-out rows.

With two classes this is Platt's sigmoid. Without the offsets it is temperature scaling (Guo,
Pleiss, Sun and Weinberger, 2017). A score of NaN marks a class that the model cannot give.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from dclassify.data.types import Floats

_NEVER = -1e30  # a logit that gives a probability of 0, and still lets a row have no other


def fit_softmax(
    scores: Floats, actual: np.ndarray, weights: Floats, offsets: bool = True, restraint: float = 0
) -> Floats:
    """The positive scale, and then each class's offset, that give the least log loss.

    `restraint` holds the offsets near 0, about as firmly as so many rows of each class would.
    """
    n_classes = scores.shape[1]
    possible = ~np.isnan(scores[np.arange(len(actual)), actual])
    if not possible.any():
        return np.append(1.0, np.zeros(n_classes))
    scores, actual, shares = scores[possible], actual[possible], weights[possible]
    shares = shares / shares.sum()
    centred = scores - np.nanmean(scores, axis=1, keepdims=True)
    spread = float(np.nanstd(centred)) or 1.0
    standard, known = centred / spread, np.nan_to_num(centred / spread)
    truth = np.arange(len(actual)), actual
    # The 0.1 keeps the answer finite when the scores part the classes fully.
    ridge = (0.1 + np.append(0, np.full(n_classes, restraint))) / len(actual)

    def loss_and_slope(parameters: Floats) -> tuple[float, Floats]:
        logs = _log_probabilities(standard, parameters)
        excess = np.exp(logs) * shares[:, None]
        excess[truth] -= shares
        slope = np.append((excess * known).sum(), excess.sum(axis=0))
        penalty = ridge * parameters @ parameters / 2
        return penalty - shares @ logs[truth], slope + ridge * parameters

    bounds = [(1e-6, None)] + [(None, None) if offsets else (0, 0)] * n_classes
    start = np.append(1.0, np.zeros(n_classes))
    found = minimize(loss_and_slope, start, jac=True, bounds=bounds, tol=1e-12).x
    return np.append(found[0] / spread, found[1:])


def apply_softmax(scores: Floats, parameters: Floats) -> Floats:
    return np.exp(_log_probabilities(scores, parameters))


def _log_probabilities(scores: Floats, parameters: Floats) -> Floats:
    return log_softmax(np.nan_to_num(parameters[0] * scores + parameters[1:], nan=_NEVER), axis=1)
