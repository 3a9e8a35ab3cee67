"""The refit of all of a model's machines, in shared passes over the table.

A pass carries the centres and coefficients to the blocks, and brings back a loss and a gradient
for each machine. Only the sample is gathered. The Hessians stay on the lead worker. The first
passes see only a share of a huge class, after which one pass over every row is usually enough.

A class's weights are scaled to a mean of 1, and the ratio of the means returns as a shift of the
log-odds. That is the same boundary, without the overfitting that heavy weights on few rows cause.
"""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from dclassify.balls.refit.descent import Descent, Penalty, descend
from dclassify.balls.refit.losses import Logistic, Loss, Output, measure
from dclassify.balls.refit.start import Examples, Search, hessian_rows
from dclassify.data.block import Block
from dclassify.data.table import Rows, Totals
from dclassify.data.types import Floats, Integers, Singles
from dclassify.engine import Job, capacity, gather, parallel_map, progress, summarise, together
from dclassify.svm.kernel import Kernel, Tiles
from dclassify.svm.metric import Coordinates
from dclassify.svm.pairwise import Machine
from dclassify.svm.probability import fit_sigmoid
from dclassify.svm.sampling import ClassSample, EncodedRows, class_codes, encode_rows

T = TypeVar("T")

SAMPLE_ROWS = 100_000
EARLY_CLASS_ROWS = 1_000_000
_SAMPLE_CELLS = 2**23
_HELD_OUT_SHARE = 0.2  # of the sample
ROWS_TO_HOLD_OUT = 25  # a smaller class needs all of its rows
_MOST_CENTRES, _LEAST_CENTRE_LIMIT = 4096, 64  # of one machine
_HESSIAN_CELLS = 2**25  # of all machines
_TOLERANCE = 2e-3
_MOST_STEPS = 12
_SIGMOID_EVIDENCE = 3.0  # the gain in log-likelihood that two parameters reach by chance 1 in 20


class Refitted(NamedTuple):
    machine: Machine
    C: float


class _Start(NamedTuple):
    ids: Integers
    penalty: Penalty
    point: Floats
    factor: Floats


class _Sums(NamedTuple):
    """One machine on rows. The first axis has the fitted rows, and then the held-out ones."""

    loss: Floats
    gradient: Floats
    held_out: Floats  # the held-out rows' values, targets and weights, if probabilities need them

    def plus(self, other: "_Sums") -> "_Sums":
        held_out = np.hstack([self.held_out, other.held_out])
        return _Sums(self.loss + other.loss, self.gradient + other.gradient, held_out)


_Points = dict[Output, tuple[Integers, Floats]]  # the machines' centres and coefficients


@dataclass(frozen=True)
class Refit:
    """Refits machines whose centres are among `centres`. A `C` of None is chosen for each."""

    rows: Rows
    totals: Totals
    coordinates: Coordinates
    kernel: Kernel
    centres: Singles
    loss: Loss
    C: float | None
    seed: int
    wants_sigmoids: bool = False

    def run(self, candidates: dict[Output, Integers]) -> Job[dict[Output, Refitted]]:
        """`candidates` are each machine's support balls."""
        starts = yield from self._starts(candidates)
        rates = np.minimum(EARLY_CLASS_ROWS / np.maximum(self.totals.class_rows, 1), 1)
        with progress(None, "refitting", "pass") as bar:
            in_passes = partial(self._in_passes, starts, bar.update)
            first = {output: _first_steps(start) for output, start in starts.items()}
            reached = yield from in_passes(first, rates)
            last = {
                output: self._last_steps(output, starts[output], each, bool((rates < 1).any()))
                for output, each in reached.items()
            }
            return (yield from in_passes(last, np.ones(len(rates))))

    def _in_passes(
        self,
        starts: dict[Output, _Start],
        pass_done: Callable[[], object],
        descents: dict[Output, Generator[Floats, Any, T]],
        rates: Floats,
    ) -> Job[dict[Output, T]]:
        """Measure the points that all the descents ask for, on a share of each class's rows."""
        results: dict[Output, T] = {}
        found: dict[Output, Any] = dict.fromkeys(descents)
        while True:
            points: _Points = {}
            for output in sorted(found):
                try:
                    points[output] = starts[output].ids, descents[output].send(found[output])
                except StopIteration as end:
                    results[output] = end.value
            if not points:
                return results
            found = yield from summarise(partial(self._visit, points, rates), _merge)
            pass_done()

    @cached_property
    def _sample(self) -> ClassSample:
        size = min(SAMPLE_ROWS, max(_SAMPLE_CELLS // self.coordinates.width, SAMPLE_ROWS // 10))
        return ClassSample.of_size(size, self.rows, self.totals.class_rows, self.seed)

    @property
    def _rates(self) -> Floats:
        return np.array(self._sample.rates)

    @property
    def _mean_weights(self) -> Floats:
        return self.totals.class_weights / np.maximum(self.totals.class_rows, 1)

    @property
    def _held_out_rates(self) -> Floats:
        can_spare = self._rates * self.totals.class_rows >= ROWS_TO_HOLD_OUT
        return _HELD_OUT_SHARE * self._rates * can_spare

    def _is_held_out(self, rows: EncodedRows) -> np.ndarray:
        return rows.draws < self._held_out_rates[class_codes(rows.target)]

    def _starts(self, candidates: dict[Output, Integers]) -> Job[dict[Output, _Start]]:
        # Machines share the memory for Hessians by the rows of their smaller class.
        sizes = {output: self.totals.class_rows[list(output)].min() for output in candidates}
        cells_per_row = _HESSIAN_CELLS / sum(sizes.values())
        tasks = [
            (output, candidates[output], math.isqrt(int(cells_per_row * sizes[output])))
            for output in sorted(candidates, key=lambda output: -sizes[output])
        ]
        n_batches = min(capacity().slots if capacity().remote else 1, len(tasks))
        sample = self.rows.weighted(self._sample)
        nbytes = int(self._rates @ self.totals.class_rows) * (16 * self.coordinates.width + 100)

        def run(batch: list[tuple[Output, Integers, int]]) -> Job[dict[Output, _Start]]:
            classes = np.unique([output for output, *_ in batch])
            take = partial(encode_rows, sample, self.coordinates, self.seed, classes)
            return gather(take, partial(self._start_batch, batch), nbytes)

        batches = yield from together(run(tasks[at::n_batches]) for at in range(n_batches))
        return {output: start for batch in batches for output, start in batch.items()}

    def _start_batch(self, batch: list[tuple], pieces: list[EncodedRows]) -> dict[Output, _Start]:
        sample = EncodedRows.joined(pieces)
        return dict(parallel_map(lambda task: (task[0], self._start(sample, *task)), batch))

    def _start(self, sample: EncodedRows, output: Output, ids: Integers, limit: int) -> _Start:
        """The sample is fitted as it was drawn; its excess of rare classes only moves the bias."""
        sample = sample.only(np.isin(class_codes(sample.target), output))
        classes, is_held_out = class_codes(sample.target), self._is_held_out(sample)
        rates, targets = self._rates[classes], self.loss.targets(sample.target, output)
        weights = sample.weights * rates / self._mean_weights[classes]
        fitted, held_out = (
            Examples(self.kernel, self.loss, sample.X[mask], targets[mask], weights[mask])
            for mask in (~is_held_out, is_held_out)
        )
        can_judge = len(np.unique(classes[is_held_out])) == len(output)
        search = Search(self.kernel, self.centres[ids], fitted, held_out if can_judge else None)
        limit = min(max(limit, _LEAST_CENTRE_LIMIT), _MOST_CENTRES)
        chosen, penalty, point, values, _, factor = search.run(self.C, limit)
        if (rates == 1).all():  # the sample is the whole table
            return _Start(ids[chosen], penalty, point, factor)

        held = self._held_out_rates
        shift = _log_ratio((self._rates - held) / (1 - held), output)
        point[-1] -= shift
        in_sample = self.loss.curvatures(values) @ fitted.weights
        in_table = self.loss.curvatures(values - shift) * fitted.weights / rates[~is_held_out]
        # The table has curvature where the sample has none. Without damping, steps overshoot there.
        damping = max(1.0, in_table.sum() / (in_sample or 1.0))
        factor = penalty.factor(fitted.X, in_table, 2 * hessian_rows(len(point)), damping)
        return _Start(ids[chosen], penalty, point, factor)

    def _last_steps(
        self, output: Output, start: _Start, reached: Descent[_Sums], saw_a_share: bool
    ) -> Generator[Floats, _Sums, Refitted]:
        """Judge the probabilities on the held-out rows, and then converge on every row."""
        point, sums, _ = reached
        sigmoid = self._sigmoid(output, *sums.held_out) if self.wants_sigmoids else None
        if saw_a_share:
            sums = yield point
        point, _, step = yield from _descend(start, point, sums, slice(2))
        point = point if step is None else point + step
        bias = float(point[-1]) + _log_ratio(self._mean_weights, output)
        machine = Machine(start.ids, start.penalty.centres, point[:-1], bias, sigmoid)
        return Refitted(machine, start.penalty.C)

    def _sigmoid(
        self, output: Output, values: Floats, signs: Floats, weights: Floats
    ) -> tuple[float, float]:
        """The values are log-odds already, and are corrected only if held-out rows disagree."""
        values = values + _log_ratio(self._rates / (1 - self._held_out_rates), output)
        if len(np.unique(signs)) == 2:
            slope, offset = fit_sigmoid(values, signs, weights)
            before = Logistic().with_slopes(values, signs)[0]
            after = Logistic().with_slopes(slope * values + offset, signs)[0]
            if (before - after) @ weights > _SIGMOID_EVIDENCE and slope > 0:
                shift = _log_ratio(self._rates, output) - _log_ratio(self._mean_weights, output)
                return slope, offset + (slope - 1) * shift
        return 1.0, 0.0

    def _visit(self, points: _Points, rates: Floats, block: Block) -> dict[Output, _Sums]:
        # With the seed of the first sample, any larger share includes the held-out rows.
        share = ClassSample(self.rows.weighting, self.seed, tuple(rates.tolist()))
        source = self.rows.weighted(share) if (rates < 1).any() else self.rows
        rows = encode_rows(source, self.coordinates, self.seed, None, block)
        classes, is_held_out = class_codes(rows.target), self._is_held_out(rows)
        found: dict[Output, _Sums] = {}
        for code in np.unique(classes).tolist():
            if own := {output: each for output, each in points.items() if code in output}:
                parts = [
                    rows.only((classes == code) & mask) for mask in (~is_held_out, is_held_out)
                ]
                # The held-out rows are all there, so they stand for no others.
                parts[1] = parts[1]._replace(weights=parts[1].weights * rates[code])
                _merge(found, self._measure_class(code, parts, own))
        return found

    def _measure_class(
        self, code: int, parts: list[EncodedRows], points: _Points
    ) -> dict[Output, _Sums]:
        """All the machines of one class on its rows. They share the values of shared centres."""
        used = np.unique(np.concatenate([ids for ids, _ in points.values()]))
        places = [np.append(np.searchsorted(used, ids), len(used)) for ids, _ in points.values()]
        matrix = np.zeros((len(points), len(used) + 1))
        for row, own, (_, point) in zip(matrix, places, points.values(), strict=True):
            row[own] = point
        measured = []
        for part in parts:
            targets = np.stack([self.loss.targets(part.target, output) for output in points])
            tiles, weights = Tiles(self.kernel, part.X), part.weights / self._mean_weights[code]
            measured.append(measure(self.loss, tiles, targets, weights, self.centres[used], matrix))
        losses = np.stack([each.loss for each in measured], axis=1)
        gradients = np.stack([each.gradient for each in measured], axis=1)
        held_out = np.stack(np.broadcast_arrays(measured[-1].values, targets, weights), axis=1)
        held_out = held_out if self.wants_sigmoids else held_out[..., :0].copy()
        return {
            output: _Sums(losses[at], gradients[at][:, places[at]], held_out[at])
            for at, output in enumerate(points)
        }


def _first_steps(start: _Start) -> Generator[Floats, _Sums, Descent[_Sums]]:
    """Converge without the held-out rows."""
    sums = yield start.point
    return (yield from _descend(start, start.point, sums, slice(1)))


def _descend(
    start: _Start, point: Floats, sums: _Sums, parts: slice
) -> Generator[Floats, _Sums, Descent[_Sums]]:
    def objective(at: Floats, found: _Sums) -> tuple[float, Floats]:
        return start.penalty.add_to(at, found.loss[parts].sum(), found.gradient[parts].sum(0))

    return descend(point, sums, objective, start.factor, _TOLERANCE, _MOST_STEPS)


def _merge(left: dict[Output, _Sums], right: dict[Output, _Sums]) -> dict[Output, _Sums]:
    for output, sums in right.items():
        left[output] = left[output].plus(sums) if output in left else sums
    return left


def _log_ratio(by_class: Floats, output: Output) -> float:
    """Of a pair's first class to its second; 0 for numbers."""
    return math.log(by_class[output[0]] / by_class[output[-1]])
