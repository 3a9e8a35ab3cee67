"""Where each exact machine is trained.

A small pair of classes is one task, which receives the encoded rows of those two classes and
returns its support vectors. Small classes are put in groups, and the pairs between two groups share
a task, so that a table of many classes is not sent hundreds of times. Tasks start largest first.
Memory is a few copies of one task's rows, which is checked before any of them starts.

A large machine goes to `distributed`, and its rows stay in their blocks. Only its shape decides
that, so the model does not depend on the cluster.
"""

import math
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dclassify.data.block import Block
from dclassify.data.inputs import slices
from dclassify.data.table import Rows
from dclassify.data.types import Floats, Integers
from dclassify.engine import Job, capacity, gather, parallel_map, progress, summarise, together
from dclassify.store import Checkpoint
from dclassify.svm.distributed import DistributedSolver
from dclassify.svm.formulations import CostFormulation, Formulation
from dclassify.svm.kernel import Kernel
from dclassify.svm.metric import Coordinates
from dclassify.svm.pairwise import Machine, Pair, Trained, class_pairs
from dclassify.svm.probability import fit_sigmoid
from dclassify.svm.sampling import ClassSample, EncodedRows, Without, encode_rows

# A machine of this many rows, or of this many encoded cells, is solved by all the workers.
DISTRIBUTED_ROWS, _DISTRIBUTED_CELLS = 2**17, 2**23
WORKING_SET = 8192  # of such a machine
_GROUP_ROWS = 2000
_FOLDS = 5
_ENOUGH_HELD_OUT = 2000  # rows of the smaller class; a large pair reaches them with fewer folds


@dataclass(frozen=True)
class Trainer:
    """Trains machines on `rows`. With a `seed`, pairs also get their sigmoids."""

    rows: Rows
    coordinates: Coordinates
    kernel: Kernel
    formulation: Formulation
    seed: int | None = None

    def regression(self, n_rows: int, checkpoint: Checkpoint) -> Job[Trained]:
        if "machine" in checkpoint:
            return Trained(*checkpoint.load("machine"))
        if self._is_distributed(n_rows):
            trained = yield from self._distributed(self.rows, None, checkpoint, "machine")
        else:
            self._require_memory(n_rows, "", "SupportBallRegressor")
            trained = yield from gather(self._take(None), self._fit_all, self._bytes_needed(n_rows))
        checkpoint.save("machine", tuple(trained))
        return trained

    def pairs(self, class_rows: Integers, checkpoint: Checkpoint) -> Job[dict[Pair, Trained]]:
        """A machine for each pair of classes that have rows."""
        sizes = {
            (a, b): int(class_rows[a] + class_rows[b])
            for a, b in class_pairs(len(class_rows))
            if class_rows[a] and class_rows[b]
        }
        finished = _FinishedPairs(checkpoint)
        waiting = [pair for pair in sizes if pair not in finished.trained]
        large = [pair for pair in waiting if self._is_distributed(sizes[pair])]
        small = set(waiting).difference(large)
        if small:
            largest = max(sorted(small), key=sizes.__getitem__)
            first, second = self.rows.schema.classes[list(largest)].tolist()
            subject = f" of classes {first!r} and {second!r}"
            self._require_memory(sizes[largest], subject, "SupportBallMachine")
        group_rows = min(_GROUP_ROWS, capacity().memory // self._bytes_needed(2))
        planned = (list(filter(small.__contains__, b)) for b in batch_pairs(class_rows, group_rows))
        batches = list(filter(None, planned))
        # Tasks that start together are saved when the last one ends, so a checkpoint needs waves.
        wave_size = len(batches) if checkpoint.folder is None else 2 * capacity().slots

        def run(batch: list[Pair]) -> Job[None]:
            classes = np.unique(batch)
            nbytes = self._bytes_needed(class_rows[classes].sum())
            results = yield from gather(
                self._take(classes), partial(self._fit_pairs, batch), nbytes
            )
            finished.add(dict(zip(batch, results, strict=True)))
            bar.update(len(batch))

        with progress(len(waiting), "class pairs", "pair") as bar:
            for wave in slices(len(batches), wave_size) if batches else ():
                yield from together(map(run, batches[wave]))
            for pair in large:
                finished.add({pair: (yield from self._large_pair(pair, class_rows, checkpoint))})
                bar.update()
        return finished.trained

    def _is_distributed(self, n_rows: int) -> bool:
        is_wide = n_rows * self.coordinates.width >= _DISTRIBUTED_CELLS and n_rows > 4 * WORKING_SET
        is_large = is_wide or n_rows >= DISTRIBUTED_ROWS
        return is_large and isinstance(self.formulation, CostFormulation)

    def _distributed(
        self, rows: Rows, pair: Pair | None, checkpoint: Checkpoint, name: str
    ) -> Job[Trained]:
        assert isinstance(self.formulation, CostFormulation)
        solver = DistributedSolver(rows, self.coordinates, self.formulation, pair, WORKING_SET)
        return solver.train(checkpoint, name)

    def _large_pair(self, pair: Pair, class_rows: Integers, checkpoint: Checkpoint) -> Job[Trained]:
        name = "pair-{}-{}".format(*pair)
        trained = yield from self._distributed(self.rows, pair, checkpoint, name)
        if self.seed is None:
            return trained
        fewest, scored = class_rows[list(pair)].min(), []
        if fewest < _FOLDS**2:  # random folds might hold all of so small a class, or none
            scored.append((yield from self._score(self.rows, pair, trained.machine)))
        else:
            for fold in range(min(_FOLDS, math.ceil(_FOLDS * _ENOUGH_HELD_OUT / fewest))):
                rates = (1 / _FOLDS,) * len(class_rows)
                held_out = ClassSample(self.rows.weighting, self.seed, rates, fold)
                rest = self.rows.weighted(Without(held_out))
                other = yield from self._distributed(rest, pair, checkpoint, f"{name}-fold-{fold}")
                scores = yield from self._score(self.rows.weighted(held_out), pair, other.machine)
                scored.append(scores / [[1], [1], [_FOLDS]])
        sigmoid = fit_sigmoid(*np.hstack(scored))
        return trained._replace(machine=replace(trained.machine, sigmoid=sigmoid))

    def _score(self, rows: Rows, pair: Pair, machine: Machine) -> Job[Floats]:
        """The decision values, signs and weights of the pair's rows."""
        visit = partial(replace(self, rows=rows)._score_block, pair, machine)
        return np.hstack((yield from summarise(visit, list.__add__)))

    def _score_block(self, pair: Pair, machine: Machine, block: Block) -> list[Floats]:
        rows = self._take(np.array(pair))(block).signed(pair)
        return [np.stack([machine.values(self.kernel, rows.X), rows.target, rows.weights])]

    def _bytes_needed(self, n_rows: int) -> int:
        """Eight float32 copies of the rows (gathered, packed, shrunk), and the solver's arrays."""
        return int(n_rows) * (8 * 4 * self.coordinates.width + 320)

    def _require_memory(self, n_rows: int, subject: str, alternative: str) -> None:
        needed, available = self._bytes_needed(n_rows), capacity().memory
        if needed > available:
            raise ValueError(
                f"An exact SVM needs the {n_rows:,} rows{subject} in one place: about "
                f"{needed / 1e6:,.1f} MB, where a task may use {available / 1e6:,.1f} MB. "
                f"Use {alternative} (--model sbm), which compresses the rows first, "
                "or give the workers more memory."
            )

    def _take(self, classes: Integers | None) -> partial[EncodedRows]:
        return partial(encode_rows, self.rows, self.coordinates, self.seed or 0, classes)

    def _fit_all(self, pieces: list[EncodedRows]) -> Trained:
        return fit_machine(self.formulation, EncodedRows.joined(pieces))

    def _fit_pairs(self, pairs: list[Pair], pieces: list[EncodedRows]) -> list[Trained]:
        return parallel_map(partial(self._fit_pair, EncodedRows.joined(pieces)), pairs)

    def _fit_pair(self, rows: EncodedRows, pair: Pair) -> Trained:
        rows = rows.signed(pair)
        machine, objective, steps = fit_machine(self.formulation, rows)
        if self.seed is not None:
            values = self._held_out_values(rows, machine)
            machine = replace(machine, sigmoid=fit_sigmoid(values, rows.target, rows.weights))
        return Trained(machine, objective, steps)

    def _held_out_values(self, rows: EncodedRows, whole: Machine) -> Floats:
        """Each row's decision value from a machine that was trained without its fold."""
        if min(np.sum(rows.target > 0), np.sum(rows.target < 0)) < _FOLDS:
            # Holding out one of so few rows would teach the sigmoid to point the wrong way.
            return whole.values(self.kernel, rows.X)
        folds = np.argsort(np.lexsort((rows.draws, rows.target))) % _FOLDS
        values = np.empty(len(folds))

        def hold_out(fold: int) -> None:
            machine = fit_machine(self.formulation, rows.only(folds != fold)).machine
            values[folds == fold] = machine.values(self.kernel, rows.X[folds == fold])

        parallel_map(hold_out, range(_FOLDS))
        return values


def fit_machine(formulation: Formulation, rows: EncodedRows) -> Trained:
    fit = formulation.fit(rows.X, rows.target, rows.weights)
    at = np.flatnonzero(fit.coefficients)
    machine = Machine(rows.ids[at], rows.X[at], fit.coefficients[at], fit.bias)
    return Trained(machine, fit.objective, fit.steps)


class _FinishedPairs:
    """The machines so far. Each batch of them is a numbered piece of the checkpoint."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.trained: dict[Pair, Trained] = {}
        self._checkpoint, self._n_pieces = checkpoint, 0
        while (name := f"pairs-{self._n_pieces}") in checkpoint:
            self.trained |= {(a, b): Trained(*each) for a, b, *each in checkpoint.load(name)}
            self._n_pieces += 1

    def add(self, batch: dict[Pair, Trained]) -> None:
        piece = [(*pair, *each) for pair, each in batch.items()]
        self._checkpoint.save(f"pairs-{self._n_pieces}", piece)
        self.trained |= batch
        self._n_pieces += 1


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
