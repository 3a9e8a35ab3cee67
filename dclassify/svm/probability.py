"""Probabilities from decision values.

A pair's sigmoid is Platt's (2000), with his softened targets. Pairs are coupled by the second
method of Wu, Lin and Weng (2004), solved exactly as one linear system per row.
"""

import numpy as np
from scipy.special import expit

_NEWTON_STEPS = 100
_LEAST_PROBABILITY = 1e-7


def fit_sigmoid(values: np.ndarray, signs: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The slope and offset of `expit(slope * value + offset)`, the chance of a positive sign."""
    positive, negative = weights[signs > 0].sum(), weights[signs < 0].sum()
    # Softening goes by rows where weights are small, so that shares of 1 do not flatten the curve.
    unit = min(1.0, weights.mean())
    targets = np.where(signs > 0, 1 - unit / (positive + 2 * unit), unit / (negative + 2 * unit))
    spread = float(np.abs(values).max()) or 1.0
    design = np.column_stack([values / spread, np.ones(len(values))])
    shares = weights / weights.sum()

    def loss(parameters: np.ndarray) -> float:
        logits = design @ parameters
        return float(shares @ (np.logaddexp(0, logits) - targets * logits))

    best = np.array([0.0, np.log((positive + unit) / (negative + unit))])
    for _ in range(_NEWTON_STEPS):
        fitted = expit(design @ best)
        gradient = design.T @ (shares * (fitted - targets))
        hessian = (design.T * (shares * fitted * (1 - fitted))) @ design + 1e-12 * np.eye(2)
        step, before = np.linalg.solve(hessian, gradient), loss(best)
        if gradient @ step < 1e-14:
            break
        while loss(best - step) > before:
            step /= 2
        best = best - step
    return float(best[0] / spread), float(best[1])


def couple(first_wins: np.ndarray, n_classes: int) -> np.ndarray:
    """Class probabilities that agree best with those of the pairs, which are in row-major order."""
    first_wins = np.clip(first_wins, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    firsts, seconds = np.triu_indices(n_classes, 1)
    wins = np.zeros((len(first_wins), n_classes, n_classes))
    wins[:, firsts, seconds], wins[:, seconds, firsts] = first_wins, 1 - first_wins
    # The minimum of p'Qp with sum(p) = 1 is a multiple of the solution of (Q + 11')p = 1.
    system = 1 - wins * wins.transpose(0, 2, 1)
    diagonal = np.arange(n_classes)
    system[:, diagonal, diagonal] += np.square(wins).sum(axis=1)
    solution = np.maximum(np.linalg.solve(system, np.ones(n_classes)), 0)
    return solution / solution.sum(axis=1, keepdims=True)
