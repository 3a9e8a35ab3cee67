"""One machine per pair of classes, joined into a model of all the classes.

A vector that supports several machines is stored once, and its kernel value with a row is computed
once. The decision DAG is that of Platt, Cristianini and Shawe-Taylor (2000).
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from dclassify.base.state import require, require_array, require_indices
from dclassify.records import stored_as
from dclassify.svm.kernel import Kernel
from dclassify.svm.probability import couple

_UNFITTED_SIGMOID = (1.0, 0.0)

Pair = tuple[int, int]


def class_pairs(n_classes: int) -> list[Pair]:
    """The order of a model's pairs: (0, 1), (0, 2), ..., (1, 2), ..."""
    return list(combinations(range(n_classes), 2))


@stored_as("svm.Machine")
@dataclass(frozen=True)
class Machine:
    """`sum_j coefficients[j] k(x, vectors[j]) + bias`; in a pair, positive for its first class."""

    ids: np.ndarray  # equal where machines share a vector
    vectors: np.ndarray
    coefficients: np.ndarray
    bias: float
    sigmoid: tuple[float, float] | None = None

    def values(self, kernel: Kernel, X: np.ndarray) -> np.ndarray:
        return kernel.expand(X, self.vectors, self.coefficients) + self.bias

    def check(self, width: int) -> None:
        _check_vectors(self.ids, self.vectors, width)
        require_array("the coefficients", self.coefficients, np.float64, [len(self.ids)])
        require(np.isfinite(self.coefficients).all() and np.isfinite(self.bias), "a coefficient")


class Trained(NamedTuple):
    machine: Machine
    objective: float
    steps: int


@stored_as("svm.OneVsOne")
@dataclass(frozen=True)
class OneVsOne:
    """The machines of all pairs. A class that is not `present` loses to every class that is."""

    kernel: Kernel
    present: np.ndarray
    ids: np.ndarray  # ascending
    vectors: np.ndarray
    starts: np.ndarray  # with the next two, the vectors x pairs coefficients in CSR form
    pairs: np.ndarray
    factors: np.ndarray
    biases: np.ndarray
    sigmoids: np.ndarray  # pairs x (slope, offset)

    @classmethod
    def assemble(
        cls, kernel: Kernel, present: np.ndarray, machines: Mapping[Pair, Machine]
    ) -> "OneVsOne":
        """Join `machines`, one for each pair of present classes."""
        present = np.asarray(present, bool)
        pairs = class_pairs(len(present))
        fitted = {at: machines[pair] for at, pair in enumerate(pairs) if pair in machines}
        ids = np.unique(np.concatenate([np.empty(0, int), *(m.ids for m in fitted.values())]))
        width = max((machine.vectors.shape[1] for machine in fitted.values()), default=0)
        vectors = np.empty((len(ids), width), np.float32)
        biases = np.array([float(present[a]) - float(present[b]) for a, b in pairs])
        sigmoids = np.tile(_UNFITTED_SIGMOID, (len(pairs), 1))
        entries = [np.empty((3, 0))]
        for at, machine in fitted.items():
            places = np.searchsorted(ids, machine.ids)
            vectors[places], biases[at] = machine.vectors, machine.bias
            sigmoids[at] = machine.sigmoid or sigmoids[at]
            entries.append(np.stack([machine.coefficients, places, np.full(len(places), at)]))
        factors, *where = np.concatenate(entries, axis=1)
        table = sparse.csr_array((factors, np.array(where, int)), shape=(len(ids), len(pairs)))
        arrays = table.indptr, table.indices, table.data
        return cls(kernel, present, ids, vectors, *arrays, biases, sigmoids)

    def check(self, n_classes: int, width: int) -> None:
        n_pairs = n_classes * (n_classes - 1) // 2
        self.kernel.check()
        require_array("the present classes", self.present, np.bool_, [n_classes])
        require(self.present.any(), "the present classes")
        _check_vectors(self.ids, self.vectors, width)
        require_array("the coefficients", self.factors, np.float64, [None])
        require_indices("the pairs", self.pairs, [len(self.factors)], n_pairs)
        require_indices("the starts", self.starts, [len(self.ids) + 1], len(self.factors) + 1)
        covers_all = (self.starts[0], self.starts[-1]) == (0, len(self.factors))
        require(covers_all and (np.diff(self.starts) >= 0).all(), "the starts")
        require_array("the biases", self.biases, np.float64, [n_pairs])
        require_array("the sigmoids", self.sigmoids, np.float64, [n_pairs, 2])
        numbers = self.factors, self.biases, self.sigmoids
        require(all(np.isfinite(each).all() for each in numbers), "a coefficient")

    @property
    def coefficients(self) -> sparse.csr_array:
        """Vectors x pairs."""
        shape = len(self.vectors), len(self.biases)
        return sparse.csr_array((self.factors, self.pairs, self.starts), shape=shape)

    def decision_values(self, X: np.ndarray) -> np.ndarray:
        """Rows x pairs; positive, or zero, where the pair's first class wins."""
        if len(self.vectors) == 0:
            return np.tile(self.biases, (len(X), 1))
        return self.kernel.expand(X, self.vectors, self.coefficients) + self.biases

    def dag(self, values: np.ndarray) -> np.ndarray:
        """Test the first against the last remaining class and drop the loser, until one is left."""
        classes, n_classes = np.flatnonzero(self.present), len(self.present)
        place = np.zeros((n_classes, n_classes), int)
        place[np.triu_indices(n_classes, 1)] = np.arange(len(self.biases))
        rows, first = np.arange(len(values)), np.zeros(len(values), int)
        for distance in range(len(classes) - 1, 0, -1):
            first += values[rows, place[classes[first], classes[first + distance]]] < 0
        return classes[first]

    def vote(self, values: np.ndarray) -> np.ndarray:
        """The class with most wins; of several, the first."""
        return self._wins(values).argmax(axis=1)

    def class_scores(self, values: np.ndarray, multiclass: str) -> np.ndarray:
        """Rows x classes: wins, plus a summed decision value squeezed to within 1/3.

        The class that `multiclass` chooses is raised to the top where another would be there.
        """
        sums = values @ self._incidence()
        scores = self._wins(values) + sums / (3 * (np.abs(sums) + 1))
        chosen = self.dag(values) if multiclass == "dag" else self.vote(values)
        behind = np.flatnonzero(scores.argmax(axis=1) != chosen)
        scores[behind, chosen[behind]] = scores[behind].max(axis=1) + 1e-3
        return scores

    @property
    def lacks_sigmoids(self) -> bool:
        """Whether there are pairs, and none of them has a fitted sigmoid."""
        return bool(self.present.sum() > 1 and (self.sigmoids == _UNFITTED_SIGMOID).all())

    def probabilities(self, values: np.ndarray) -> np.ndarray:
        """Rows x classes, from the pairs' sigmoids."""
        firsts, seconds = np.triu_indices(len(self.present), 1)
        fitted = self.present[firsts] & self.present[seconds]
        slopes, offsets = self.sigmoids[fitted].T
        first_wins = expit(values[:, fitted] * slopes + offsets)
        probabilities = np.zeros((len(values), len(self.present)))
        probabilities[:, self.present] = couple(first_wins, int(self.present.sum()))
        return probabilities

    def _incidence(self) -> sparse.csr_array:
        """Pairs x classes: 1 at a pair's first class and -1 at its second."""
        classes = sparse.eye_array(len(self.present), format="csr")
        firsts, seconds = np.triu_indices(len(self.present), 1)
        return classes[firsts] - classes[seconds]

    def _wins(self, values: np.ndarray) -> np.ndarray:
        # Class c is second in c pairs, and wins those of them that the first class does not.
        return (values >= 0) @ self._incidence() + np.arange(len(self.present))


def _check_vectors(ids: np.ndarray, vectors: np.ndarray, width: int) -> None:
    require_indices("the support", ids, [None], np.inf)
    shape = len(ids), width if len(ids) else None
    require_array("the support vectors", vectors, np.float32, shape)
    require(np.isfinite(vectors).all(), "a support vector")
