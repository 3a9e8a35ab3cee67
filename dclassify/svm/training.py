"""Bringing a machine's rows together, and training it where they meet.

A pair of classes is one task, which receives the encoded rows of those two classes and returns its
support vectors. Small classes are put in groups, and the pairs between two groups share a task, so
that a table of many classes is not sent hundreds of times. Tasks start largest first. Memory is a
few copies of one task's rows, which is checked before any of them starts.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dclassify.data.block import Block
from dclassify.data.encoding import Encoder
from dclassify.data.randomness import row_uniforms
from dclassify.data.table import Rows
from dclassify.data.types import Floats, Integers, Singles
from dclassify.engine import Job, capacity, gather, parallel_map, progress, together
from dclassify.svm.formulations import Formulation
from dclassify.svm.kernel import Kernel
from dclassify.svm.pairwise import Machine, Pair, class_pairs
from dclassify.svm.probability import fit_sigmoid

_GROUP_ROWS = 2000
_FOLDS = 5


class Sample(NamedTuple):
    """Encoded rows. `ids` are their numbers in the table, and `draws` their random numbers."""

    ids: Integers
    X: Singles
    target: np.ndarray
    weights: Floats
    draws: Floats

    @classmethod
    def joined(cls, pieces: list["Sample"]) -> "Sample":
        return cls(*map(np.concatenate, zip(*pieces, strict=True)))

    def only(self, mask: np.ndarray) -> "Sample":
        at = np.flatnonzero(mask)  # several times quicker than masking each array
        return self if len(at) == len(mask) else Sample._make(array.take(at, 0) for array in self)


class Trained(NamedTuple):
    machine: Machine
    objective: float
    steps: int


@dataclass(frozen=True)
class Trainer:
    """Trains machines on `rows`. With a `seed`, pairs also get their sigmoids."""

    rows: Rows
    encoder: Encoder
    kernel: Kernel
    formulation: Formulation
    seed: int | None = None

    def regression(self, n_rows: int) -> Job[Trained]:
        way_out = "Train on a sample of the rows, or use RBFNetworkRegressor"
        self._require_room(n_rows, "", way_out)
        take = partial(self._take, None)
        return gather(take, self._fit_all, self._bytes_needed(n_rows))

    def pairs(self, class_rows: Integers) -> Job[dict[Pair, Trained]]:
        """A machine for each pair of classes that have rows."""
        if np.count_nonzero(class_rows) < 2:
            return {}
        a, b = sorted(np.argsort(class_rows)[-2:])
        names = self.rows.schema.classes.tolist()
        subject = f" of classes {names[a]!r} and {names[b]!r}"
        way_out = "Use SupportBallMachine (--model sbm), which compresses the rows first"
        self._require_room(int(class_rows[a] + class_rows[b]), subject, way_out)
        group_rows = min(_GROUP_ROWS, capacity().memory // self._bytes_needed(2))
        batches = batch_pairs(class_rows, group_rows)
        trained: dict[Pair, Trained] = {}

        def run(batch: list[Pair]) -> Job[None]:
            classes = np.unique(batch)
            take, finish = partial(self._take, classes), partial(self._fit_pairs, batch)
            results = yield from gather(take, finish, self._bytes_needed(class_rows[classes].sum()))
            trained.update(zip(batch, results, strict=True))
            bar.update(len(batch))

        with progress(sum(map(len, batches)), "class pairs", "pair") as bar:
            yield from together(map(run, batches))
        return trained

    def _bytes_needed(self, n_rows: int) -> int:
        """Eight float32 copies of the rows (gathered, packed, shrunk), and the solver's arrays."""
        return int(n_rows) * (8 * 4 * self.encoder.width + 320)

    def _require_room(self, n_rows: int, subject: str, way_out: str) -> None:
        needed, room = self._bytes_needed(n_rows), capacity().memory
        if needed > room:
            raise ValueError(
                f"An exact SVM needs the {n_rows:,} rows{subject} in one place: about "
                f"{needed / 1e6:,.1f} MB, where a task may use {room / 1e6:,.1f} MB. "
                f"{way_out}, or give the workers more memory."
            )

    def _take(self, classes: Integers | None, block: Block) -> Sample:
        weights = self.rows.weights(block)
        wanted = weights > 0
        if classes is not None:
            wanted &= np.bincount(classes, minlength=self.rows.schema.n_classes)[block.target] > 0
        at = np.flatnonzero(wanted)
        draws = row_uniforms(self.seed or 0, block.start, len(block))[at]
        X = self.encoder.transform(block.values_of(at))
        return Sample(block.start + at, X, block.target[at], weights[at], draws)

    def _fit_all(self, pieces: list[Sample]) -> Trained:
        return self._fit(Sample.joined(pieces))

    def _fit_pairs(self, pairs: list[Pair], pieces: list[Sample]) -> list[Trained]:
        return parallel_map(partial(self._fit_pair, Sample.joined(pieces)), pairs)

    def _fit_pair(self, sample: Sample, pair: Pair) -> Trained:
        sample = sample.only((sample.target == pair[0]) | (sample.target == pair[1]))
        sample = sample._replace(target=np.where(sample.target == pair[0], 1.0, -1.0))
        machine, objective, steps = self._fit(sample)
        if self.seed is not None:
            values = self._held_out_values(sample, machine)
            machine = replace(machine, sigmoid=fit_sigmoid(values, sample.target, sample.weights))
        return Trained(machine, objective, steps)

    def _fit(self, sample: Sample) -> Trained:
        fit = self.formulation.fit(sample.X, sample.target, sample.weights)
        at = np.flatnonzero(fit.coefficients)
        machine = Machine(sample.ids[at], sample.X[at], fit.coefficients[at], fit.bias)
        return Trained(machine, fit.objective, fit.steps)

    def _held_out_values(self, sample: Sample, whole: Machine) -> Floats:
        """Each row's decision value from a machine that was trained without its fold."""
        if min(np.sum(sample.target > 0), np.sum(sample.target < 0)) < _FOLDS:
            # Holding out one of so few rows would teach the sigmoid to point the wrong way.
            return whole.values(self.kernel, sample.X)
        folds = np.argsort(np.lexsort((sample.draws, sample.target))) % _FOLDS
        values = np.empty(len(folds))

        def hold_out(fold: int) -> None:
            machine = self._fit(sample.only(folds != fold)).machine
            values[folds == fold] = machine.values(self.kernel, sample.X[folds == fold])

        parallel_map(hold_out, range(_FOLDS))
        return values


def batch_pairs(class_rows: Integers, group_rows: int) -> list[list[Pair]]:
    """The pairs of classes that have rows, in batches, the costliest first.

    Small classes form groups of at most `group_rows` rows, and a batch joins two groups or one to
    itself. A pair with a larger class is a batch of its own.
    """
    groups: dict[int, int] = {}
    group = filled = 0
    for code in np.argsort(class_rows, kind="stable").tolist():
        if filled + class_rows[code] > group_rows:
            group, filled = group + 1, 0
        groups[code], filled = group, filled + class_rows[code]
    batches: dict[Hashable, list[Pair]] = defaultdict(list)
    for a, b in class_pairs(len(class_rows)):
        if class_rows[a] and class_rows[b]:
            large = max(class_rows[a], class_rows[b]) > group_rows
            batches[(a, b) if large else frozenset((groups[a], groups[b]))].append((a, b))

    def cost(batch: list[Pair]) -> float:
        return sum(float(class_rows[a] + class_rows[b]) ** 2 for a, b in batch)

    return sorted(batches.values(), key=cost, reverse=True)
