"""Distances between a row's targets and a node's mean, and the losses of a tree's answers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from dclassify.base import check_choice
from dclassify.data.types import Floats

Formula = Callable[[Floats, Floats], Floats]  # of two matrices, row by row


class Loss(Protocol):
    def losses(self, actual: np.ndarray, values: Floats) -> Floats:
        """What it costs to answer each row with its row of node values."""


class Misclassification:
    def losses(self, actual: np.ndarray, values: Floats) -> Floats:
        return (values.argmax(axis=1) != actual).astype(np.float64)


def _lengths(vectors: Floats) -> Floats:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


def directions(vectors: Floats) -> Floats:
    """Unit vectors, or zero where there is no direction."""
    return vectors / np.maximum(_lengths(vectors), np.finfo(np.float64).tiny)[:, None]


def euclidean(targets: Floats, means: Floats) -> Floats:
    return _lengths(targets - means)


def manhattan(targets: Floats, means: Floats) -> Floats:
    return np.einsum("ij->i", np.abs(targets - means))


def cosine(targets: Floats, means: Floats) -> Floats:
    """1 less the cosine of the angle. A zero vector is at right angles to all others."""
    chords = euclidean(directions(targets), directions(means))  # precise for small angles too
    is_one_zero = (_lengths(targets) == 0) != (_lengths(means) == 0)
    return np.where(is_one_zero, 1.0, (chords > 1e-14) * chords**2 / 2)


FORMULAS: dict[str, Formula] = {"euclidean": euclidean, "manhattan": manhattan, "cosine": cosine}


@dataclass(frozen=True)
class Distance:
    """A formula, applied after each target is multiplied by the square root of its weight."""

    formula: Formula
    target_weights: Floats | None
    is_slow: bool = False  # a user's function that takes one pair of vectors at a time

    @classmethod
    def of(cls, given: Any, n_targets: int, target_weights: Floats | None) -> "Distance":
        if not callable(given):
            return cls(FORMULAS[given], target_weights)
        is_slow = not _takes_matrices(given, n_targets)
        return cls(partial(_call, given, is_slow), target_weights, is_slow)

    def scaled(self, targets: Floats) -> Floats:
        return targets if self.target_weights is None else targets * np.sqrt(self.target_weights)

    def losses(self, actual: np.ndarray, values: Floats) -> Floats:
        return self.formula(self.scaled(actual.reshape(values.shape)), self.scaled(values)) ** 2


def check_distance(given: Any) -> None:
    if not callable(given):
        check_choice("distance, unless it is a function,", given, FORMULAS)


def _takes_matrices(function: Callable[..., Any], n_targets: int) -> bool:
    trial = np.linspace(1, 2, (n_targets + 1) * n_targets).reshape(n_targets + 1, n_targets)
    try:
        return np.shape(function(trial, trial[::-1])) == (len(trial),)
    except (ValueError, TypeError, IndexError):  # a real fault shows again on the first pair
        return False


def _call(function: Callable[..., Any], by_pair: bool, targets: Floats, means: Floats) -> Floats:
    answers = list(map(function, targets, means)) if by_pair else function(targets, means)
    distances = np.asarray(answers, dtype=np.float64)
    if distances.size != len(targets) or not (np.isfinite(distances) & (distances >= 0)).all():
        raise ValueError(
            "The distance function must return one finite number, at least 0, for a row's "
            "targets and a mean."
        )
    return distances.reshape(-1)
