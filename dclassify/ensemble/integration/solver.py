"""Solving the integration program on a table of any size.

Equal rows of errors merge into one with their summed weight. If few rows remain, and the loss is
piecewise linear, they make the exact program. Otherwise the rows stay where they are, and cutting
planes (Kelley, 1960) stand for them: each pass measures the loss and its slope at a few points,
which bounds the optimum from above, and the program over all planes so far bounds it from below.
The points lie between the best one so far and the program's own answer (in-out separation;
Ben-Ameur and Neto, 2007), because that answer alone jumps from corner to corner and needs several
times the passes.

A pass sends back a few numbers per member. Each block keeps its merged errors.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dclassify.data.block import Block
from dclassify.data.types import Floats, Mask
from dclassify.engine import Job, progress, summarise, together
from dclassify.ensemble.integration.highs import SolverError
from dclassify.ensemble.integration.losses import AbsoluteLoss, LogLoss, Loss
from dclassify.ensemble.integration.program import PlaneProgram, RowProgram

MAX_EXACT_ROWS = 1_000
MAX_PASSES = 1_000
STEPS = np.array([[0.03], [0.1], [0.3], [1.0]])  # from the best point to the program's answer

ErrorRows = tuple[np.ndarray, Floats]  # errors (rows x members), and each row's weight
Errors = Callable[[Block], ErrorRows]
# What all rows add to the planes at some points, and their weight.
Sums = Callable[[Loss, Floats | None], Job[tuple[Floats, float]]]


class Solution(NamedTuple):
    """`objective` is reached by these weights, and is within `gap` of the least possible.

    The gap is a share of the objective but for a margin, which is already on a scale of 1.
    """

    weights: Floats
    objective: float
    gap: float = 0.0


def merge_misses(missed: Mask, weights: Floats) -> ErrorRows:
    """The distinct rows as errors of -1 (right) and +1 (wrong), with their summed weights."""
    n_members = missed.shape[1]
    if n_members <= 64:  # as integers, rows sort many times faster
        keys = missed @ (np.uint64(1) << np.arange(n_members, dtype=np.uint64))
    else:
        packed = np.ascontiguousarray(np.packbits(missed, axis=1))
        keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    errors = np.where(missed[first], np.int8(1), np.int8(-1))
    return errors, np.bincount(inverse, weights).astype(np.float64, copy=False)


def solve(errors: Errors, losses: Sequence[Loss], tolerance: float) -> Job[list[Solution]]:
    """The optimum of each loss on the same rows. All the losses are of one kind."""
    linear = [loss for loss in losses if isinstance(loss, AbsoluteLoss)]
    merge = partial(_join_few, losses[0].has_margin)
    if linear and (few := (yield from summarise(partial(_few_rows, errors), merge))):
        return [_solve_exactly(loss, few[0], few[1] / few[1].sum()) for loss in linear]
    sums = partial(_summed_over_blocks, errors)
    return (yield from together(_solve_by_planes(sums, loss, tolerance) for loss in losses))


def solve_in_memory(rows: ErrorRows, loss: Loss, tolerance: float) -> Job[Solution]:
    """The optimum on rows that the caller holds, without a pass over the table."""

    def sums(loss: Loss, points: Floats | None) -> Job[tuple[Floats, float]]:
        yield from ()
        return _plane_sums(loss, points, rows)

    return _solve_by_planes(sums, loss, tolerance)


def _few_rows(errors: Errors, block: Block) -> ErrorRows | None:
    return _if_few(errors(block))


def _join_few(
    are_misses: bool, left: ErrorRows | None, right: ErrorRows | None
) -> ErrorRows | None:
    if left is None or right is None:
        return None
    errors, weights = np.concatenate([left[0], right[0]]), np.concatenate([left[1], right[1]])
    return _if_few(merge_misses(errors > 0, weights) if are_misses else (errors, weights))


def _if_few(rows: ErrorRows) -> ErrorRows | None:
    return rows if len(rows[1]) <= MAX_EXACT_ROWS else None


def _solve_exactly(loss: AbsoluteLoss, errors: np.ndarray, shares: Floats) -> Solution:
    if perfect := _perfect_member(loss, loss.of_each_member(errors, shares)):
        return perfect
    point, objective = RowProgram(loss, errors, shares).optimum()
    return Solution(point[:-1], objective)


def _perfect_member(loss: Loss, costs: Floats) -> Solution | None:
    if costs.min() > 0:
        return None
    return Solution(np.eye(len(costs))[costs.argmin()], -1.0 if loss.has_margin else 0.0)


def _solve_by_planes(sums: Sums, loss: Loss, tolerance: float) -> Job[Solution]:
    points, planes = yield from _planes_at(sums, loss, None)
    costs = planes.diagonal()
    if isinstance(loss, LogLoss):
        costs = costs.round(9)  # it has no unit, and so small a loss is only rounding
    if perfect := _perfect_member(loss, costs):
        return perfect
    program = PlaneProgram(loss, costs)
    best, upper = points[0], np.inf
    with progress(None, "cutting planes", "pass") as bar:
        for _ in range(MAX_PASSES):
            objectives = (planes * points).sum(axis=1) - points[:, -1]
            if objectives.min() < upper:
                best, upper = points[objectives.argmin()], float(objectives.min())
            program.add(planes)
            answer, lower = program.optimum()
            # Errors that all but cancel leave no objective to take a share of.
            scale = 1.0 if loss.has_margin else max(upper, 0.01 * program.unit)
            gap = loss.power * max(0.0, upper - lower) / scale
            if gap <= tolerance:
                return Solution(best[:-1], upper**loss.power, gap)
            bar.set_postfix_str(f"gap {gap:.1e}", refresh=False)
            bar.update()
            points, planes = yield from _planes_at(sums, loss, best + STEPS * (answer - best))
    raise SolverError(
        f"After {MAX_PASSES:,} passes the weights are still {gap:.1e} from the optimum, "
        f"and tol is {tolerance:g}. Raise tol, or integrate fewer members."
    )


def _planes_at(sums: Sums, loss: Loss, points: Floats | None) -> Job[tuple[Floats, Floats]]:
    """The points and their planes. Without points, each member alone is one."""
    totals, weight = yield from sums(loss, points)
    points = np.eye(*totals.shape) if points is None else points
    return points, loss.planes(totals / weight, points)


def _summed_over_blocks(
    errors: Errors, loss: Loss, points: Floats | None
) -> Job[tuple[Floats, float]]:
    return summarise(lambda block: _plane_sums(loss, points, errors(block)), _add_pairs)


def _plane_sums(loss: Loss, points: Floats | None, rows: ErrorRows) -> tuple[Floats, float]:
    errors, weights = rows
    points = np.eye(errors.shape[1], errors.shape[1] + 1) if points is None else points
    return loss.sums(errors, weights, points), weights.sum()


def _add_pairs(left: tuple[Floats, float], right: tuple[Floats, float]) -> tuple[Floats, float]:
    return left[0] + right[0], left[1] + right[1]
