"""The steps of the solver: find the violators, choose a working set, and optimise it.

Variables are signed: `beta = sign * alpha` lies between `low` and `high`, and its `score` is minus
the objective's derivative. Moving mass from a variable that can fall to one of its group that can
rise pays when the riser's score is higher. The greatest such difference is the `gap`, which is zero
at the optimum. Group g holds the variables from `groups[g]` to `groups[g + 1]`.

Pairs are chosen by the second-order rule of Fan, Chen and Lin (2005).
"""

from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from dclassify.jit import inlined, kernel_with, nonallocating_kernel
from dclassify.svm.simd import fill_row

# A search packs a float32 and a position into one integer, because the maximum of integers compiles
# to vector instructions and a search for a position does not. Ties go to the later position.
MAX_WORKING_SET = 2048
_POSITION = MAX_WORKING_SET - 1
_NO_KEY = -(2**31)
_LEAST_CURVATURE = np.float32(1e-12)


class Variables(NamedTuple):
    score: np.ndarray
    beta: np.ndarray
    low: np.ndarray
    high: np.ndarray
    groups: np.ndarray

    @classmethod
    def of(
        cls, score: np.ndarray, beta: np.ndarray, bounds: np.ndarray, groups: Any = None
    ) -> "Variables":
        """Each variable lies between zero and its bound. By default they form one group."""
        groups = np.array([0, len(score)]) if groups is None else groups
        return cls(score, beta, np.minimum(bounds, 0), np.maximum(bounds, 0), groups)

    @property
    def spans(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise(self.groups.tolist())]

    @property
    def is_free(self) -> np.ndarray:
        return (self.low < self.beta) & (self.beta < self.high)

    def only(self, places: np.ndarray) -> "Variables":
        """A copy of the variables at the ascending `places`."""
        score, beta, low, high = (array[places] for array in self[:-1])
        return Variables(score, beta, low, high, np.searchsorted(places, self.groups))


class Violation(NamedTuple):
    tops: np.ndarray  # per group, the highest score that can rise
    bottoms: np.ndarray  # and the lowest that can fall
    gap: float
    is_unsettled: np.ndarray  # a variable is inside its box, or part of a violating pair


def find_violation(variables: Variables) -> Violation:
    ends = np.empty((2, len(variables.groups) - 1))
    is_unsettled = np.empty(len(variables.score), bool)
    gap = _find_violation(tuple(variables), ends, is_unsettled)
    return Violation(ends[0], ends[1], gap, is_unsettled)


@nonallocating_kernel
def _find_violation(state: tuple, ends: np.ndarray, is_unsettled: np.ndarray) -> float:
    score, beta, low, high, groups = state
    gap = 0.0
    for group in range(len(groups) - 1):
        first, stop = np.uint64(groups[group]), np.uint64(groups[group + 1])
        top, bottom = -np.inf, np.inf
        for t in range(first, stop):
            top = max(top, score[t] if beta[t] < high[t] else -np.inf)
            bottom = min(bottom, score[t] if beta[t] > low[t] else np.inf)
        for t in range(first, stop):
            rises = (beta[t] < high[t]) & (score[t] >= bottom)
            is_unsettled[t] = rises | ((beta[t] > low[t]) & (score[t] <= top))
        ends[0, group], ends[1, group] = top, bottom
        gap = max(gap, top - bottom)
    return gap


def multipliers(variables: Variables, violation: Violation) -> list[float]:
    """Per group, the mean score of its free variables, or else the middle of its range."""
    is_free, found = variables.is_free, []
    for span, *ends in zip(variables.spans, violation.tops, violation.bottoms, strict=True):
        scores = variables.score[span][is_free[span]]
        scores = scores if len(scores) else np.extract(np.isfinite(ends), ends)
        found.append(float(scores.sum()) / len(scores))
    return found


def choose_working_set(
    variables: Variables,
    is_candidate: np.ndarray,
    ages: np.ndarray,
    size: int,
    levels: list[float],
    draws: np.ndarray,
) -> np.ndarray:
    """Keep the youngest free variables of the last set, and fill up with violators.

    The very worst violators lie close together, so moving a few of them settles the rest. Instead
    they are drawn in proportion to how far their scores lie beyond their group's level, by uniform
    `draws`. The worst is always taken. `ages` counts each variable's rounds in the set.
    """
    score, beta, low, high, _ = variables
    last = np.flatnonzero((ages > 0) & variables.is_free)
    chosen = [last[_least(ages[last], size // 2)]]
    is_open = is_candidate.copy()
    ends = list(product(zip(variables.spans, levels, strict=True), ((1, low), (-1, high))))
    for done, ((span, level), (sign, bound)) in enumerate(ends):
        is_open[chosen[-1]] = False
        places = span.start + np.flatnonzero(is_open[span] & (beta[span] != bound[span]))
        count = (size - sum(map(len, chosen))) // (len(ends) - done)
        slack = sign * (score[places] - level)
        keys = np.minimum(slack, slack / (1 - draws[places]))
        if len(places):
            keys[slack.argmin()] = -np.inf
        chosen.append(places[_least(keys, count)])
    return np.sort(np.concatenate(chosen))


def _least(values: np.ndarray, count: int) -> np.ndarray:
    """The places of the `count` least values; among equal ones, the first."""
    if len(values) <= count:
        return np.arange(len(values))
    limit = np.partition(values, count)[count]
    return np.concatenate([np.flatnonzero(values < limit), np.flatnonzero(values == limit)])[:count]


def optimise(
    block: tuple, members: Variables, tol: float, max_steps: int
) -> tuple[np.ndarray, int]:
    """Run SMO on a working set; give its new values and the steps.

    `block` is its kernel matrix. Most variables never move, so rows are computed when needed.
    """
    n, size = block[0].shape
    score, (beta, low, high) = np.zeros(size, np.float32), np.zeros((3, size))
    beta[:n], low[:n], high[:n] = members.beta, members.low, members.high
    tops, bottoms, *_ = find_violation(members)
    for span, top, bottom in zip(members.spans, tops, bottoms, strict=True):
        # Scores are kept relative to the middle of the violation, where float32 is finest.
        score[span] = members.score[span] - ((top + bottom) / 2 if top > bottom else 0.0)
    # The padding has no room to move, and whole panels make quicker loops.
    groups = np.append(members.groups[:-1], size)
    barriers = np.empty(size, np.float32), np.empty(size, np.float32)
    filled, levels = np.zeros(size, bool), np.zeros(len(tops), np.float32)
    state = score, beta, low, high, groups
    steps = _iterate(block, filled, state, barriers, levels, float(tol), int(max_steps))
    return beta[:n], steps


@kernel_with(allocates=False, fastmath={"contract"})
def _iterate(
    block: tuple,
    filled: np.ndarray,
    state: tuple,
    barriers: tuple,
    levels: np.ndarray,
    tol: float,
    max_steps: int,
) -> int:
    score, beta, low, high, groups = state
    matrix, diagonal, source = block
    no_rise, no_fall = barriers  # minus infinity where a variable is at that bound, else zero
    for t in range(len(beta)):
        _set_barriers(state, barriers, t)
    for steps in range(max_steps):
        i = j = best_gain = moved = np.int64(-1)  # a literal would compile the steps twice
        for group in range(len(levels)):
            span = np.uint64(groups[group]), np.uint64(groups[group + 1])
            riser = _best_riser(score, no_rise, levels[group], span)
            if span[0] == span[1] or no_rise[riser] < 0:
                continue
            if not filled[riser]:
                fill_row(source, riser, matrix)
                filled[riser], diagonal[riser] = True, matrix[riser, riser]
            gain, gap = _best_faller(matrix, diagonal, score, no_fall, riser, span)
            if gap > tol and gain > best_gain:
                i, j, best_gain, moved = riser, gain & _POSITION, gain, group  # type: ignore[assignment]
        if i < 0 or not (score[i] > score[j] and no_fall[j] == 0):
            return steps
        if not filled[j]:
            fill_row(source, j, matrix)  # type: ignore[arg-type]
            filled[j], diagonal[j] = True, matrix[j, j]
        curvature = max(np.float64(diagonal[i]) + diagonal[j] - 2 * matrix[i, j], _LEAST_CURVATURE)
        headroom, footroom = high[i] - beta[i], beta[j] - low[j]
        step = min((score[i] - score[j]) / curvature, headroom, footroom)
        beta[i] = high[i] if step == headroom else min(beta[i] + step, high[i])
        beta[j] = low[j] if step == footroom else max(beta[j] - step, low[j])
        _set_barriers(state, barriers, i)  # type: ignore[arg-type]
        _set_barriers(state, barriers, j)  # type: ignore[arg-type]
        for t in range(len(score)):
            score[t] -= np.float32(step) * (matrix[i, t] - matrix[j, t])
        levels[moved] = score[i]
    return max_steps


@inlined
def _set_barriers(state: tuple, barriers: tuple, t: int) -> None:
    _, beta, low, high, _ = state
    barriers[0][t] = 0.0 if beta[t] < high[t] else -np.inf
    barriers[1][t] = 0.0 if beta[t] > low[t] else -np.inf


@inlined
def _bits(value: np.float32) -> np.int32:
    return np.float32(value).view(np.int32)


@inlined
def _best_riser(score: np.ndarray, no_rise: np.ndarray, level: np.float32, span: tuple) -> int:
    """The top score that can rise. `level` is near it, which makes up for the key's lost digits."""
    best = np.int32(_NO_KEY)
    for t in range(span[0], span[1]):
        bits = _bits(score[t] - level + no_rise[t])
        ordered = bits ^ ((bits >> 31) & 0x7FFFFFFF)  # negative floats count backwards
        best = max(best, np.int32((ordered & ~_POSITION) | np.int32(t)))
    return int(best) & _POSITION


@inlined
def _best_faller(
    matrix: np.ndarray,
    diagonal: np.ndarray,
    score: np.ndarray,
    no_fall: np.ndarray,
    i: int,
    span: tuple,
) -> tuple[int, float]:
    """The key of the partner with which `i` gains most, and its largest difference in score."""
    best, widest = np.int32(0), np.int32(0)
    for t in range(span[0], span[1]):
        difference = score[i] - score[t] + no_fall[t]
        curvature = diagonal[i] + diagonal[t] - np.float32(2) * matrix[i, t]
        curvature = curvature if curvature > _LEAST_CURVATURE else _LEAST_CURVATURE
        gain = _bits(difference * abs(difference) / curvature)
        best = max(best, np.int32((gain & ~_POSITION) | np.int32(t)))
        widest = max(widest, _bits(difference))
    return int(best), float(np.int32(widest).view(np.float32))
