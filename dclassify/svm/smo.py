"""The compiled steps of the solver: find the violators, choose a working set, and optimise it.

Variables are signed: `beta = sign * alpha` lies between `low` and `high`, and its `score` is minus
the objective's derivative. Moving mass from a variable that can fall to one of its group that can
rise pays when the riser's score is higher. The greatest such difference is the `gap`, which is zero
at the optimum. Group g holds the variables from `groups[g]` to `groups[g + 1]`.

Pairs are chosen by the second-order rule of Fan, Chen and Lin (2005).
"""

import heapq
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from dclassify.jit import kernel, kernel_with

# A search packs a float32 and a position into one integer, because the maximum of integers compiles
# to vector instructions and a search for a position does not. Ties go to the later position.
MAX_WORKING_SET = 2048
_POSITION = MAX_WORKING_SET - 1
_NO_KEY = -(2**31)
_LEAST_CURVATURE = np.float32(1e-12)

_inlined = kernel_with(_nrt=False, forceinline=True)


@kernel
def signed(
    order: np.ndarray, signs: np.ndarray, slopes: np.ndarray, alpha: np.ndarray, upper: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The variables in `order`: their scores without the kernel's part, values and bounds.

    `slopes` are the linear term's coefficients times the signs.
    """
    n = len(order)
    score, beta, low, high = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    for t, variable in enumerate(order):
        bound = signs[variable] * upper[variable]
        score[t], beta[t] = -slopes[variable], signs[variable] * alpha[variable]
        low[t], high[t] = min(bound, 0.0), max(bound, 0.0)
    return score, beta, low, high


@kernel
def unsigned(
    order: np.ndarray, slopes: np.ndarray, score: np.ndarray, beta: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float, float]:
    """The way back: alpha, the kernel's part of each score, and the objective's two sums."""
    alpha, outputs = np.empty(len(order)), np.empty(len(order))
    squared_norm = linear_part = 0.0
    for t, variable in enumerate(order):
        alpha[variable], outputs[variable] = abs(beta[t]), -score[t] - slopes[variable]
        squared_norm += beta[t] * outputs[variable]
        linear_part += beta[t] * slopes[variable]
    return alpha, outputs, squared_norm, linear_part


@kernel
def extremes(
    score: np.ndarray, beta: np.ndarray, low: np.ndarray, high: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Per group the top score that can rise and the bottom score that can fall; and the gap."""
    tops, bottoms = np.empty(len(groups) - 1), np.empty(len(groups) - 1)
    gap = 0.0
    for group in range(len(tops)):
        top, bottom = -np.inf, np.inf
        for t in range(np.uint64(groups[group]), np.uint64(groups[group + 1])):
            top = max(top, score[t] if beta[t] < high[t] else -np.inf)
            bottom = min(bottom, score[t] if beta[t] > low[t] else np.inf)
        tops[group], bottoms[group] = top, bottom
        gap = max(gap, top - bottom)
    return tops, bottoms, gap


@kernel
def multipliers(state: tuple) -> tuple[float, float, float]:
    """Those of the first and last group, and the gap.

    A group's multiplier is its free variables' score, or else the middle of its range.
    """
    score, beta, low, high, groups = state
    tops, bottoms, gap = extremes(score, beta, low, high, groups)
    levels = np.empty(len(tops))
    for group in range(len(tops)):
        total, count = 0.0, 0
        for t in range(groups[group], groups[group + 1]):
            if low[t] < beta[t] < high[t]:
                total, count = total + score[t], count + 1
        if count == 0:
            for end in (tops[group], bottoms[group]):
                if np.isfinite(end):
                    total, count = total + end, count + 1
        levels[group] = total / count
    return levels[0], levels[-1], gap


@kernel
def find_unsettled(state: tuple, tops: np.ndarray, bottoms: np.ndarray) -> np.ndarray:
    """Which variables are inside their box, or part of a violating pair."""
    score, beta, low, high, groups = state
    unsettled = np.empty(len(score), np.bool_)
    for group in range(len(tops)):
        top, bottom = tops[group], bottoms[group]
        for t in range(np.uint64(groups[group]), np.uint64(groups[group + 1])):
            rises = (beta[t] < high[t]) & (score[t] >= bottom)
            unsettled[t] = rises | ((beta[t] > low[t]) & (score[t] <= top))
    return unsettled


@kernel
def choose_working_set(
    state: tuple, unsettled: np.ndarray, ages: np.ndarray, size: int
) -> np.ndarray:
    """Keep the youngest free variables of the last set, and fill up with the worst violators.

    `ages` counts the rounds that each variable has spent in the set, and is updated.
    """
    score, beta, low, high, groups = state
    youngest = [(-np.inf, -1)] * (size // 2)
    for t in range(len(score)):
        if ages[t] > 0 and low[t] < beta[t] < high[t] and -ages[t] > youngest[0][0]:
            heapq.heapreplace(youngest, (-float(ages[t]), t))
    chosen = np.zeros(len(score), np.bool_)
    room = size - _mark(chosen, youngest)
    n_ends = 2 * (len(groups) - 1)
    for end in range(n_ends):
        direction, bound = (1.0, high) if end % 2 else (-1.0, low)
        worst = [(-np.inf, -1)] * (room // (n_ends - end))
        least = -np.inf
        for t in range(groups[end // 2], groups[end // 2 + 1]):
            if (direction * score[t] > least) & unsettled[t] & (beta[t] != bound[t]) & ~chosen[t]:
                heapq.heapreplace(worst, (direction * score[t], t))
                least = worst[0][0]
        room -= _mark(chosen, worst)
    members = np.empty(size - room, np.int64)
    at = 0
    for t in range(len(score)):
        ages[t] = ages[t] + 1 if chosen[t] else 0
        if chosen[t]:
            members[at] = t
            at += 1
    return members


@kernel
def _mark(chosen: np.ndarray, heap: list[tuple[float, int]]) -> int:
    count = 0
    for _, t in heap:
        if t >= 0:
            chosen[t] = True
            count += 1
    return count


@intrinsic
def _call(typing: Any, address: Any, source: Any, j: Any, out: Any) -> Any:
    """Call compiled code by its address. Passing the function itself costs 0.4 ms of the GIL."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        shape = ir.FunctionType(context.get_value_type(types.void), [v.type for v in values[1:]])
        return builder.call(builder.inttoptr(values[0], shape.as_pointer()), values[1:])

    return types.void(types.int64, source, types.int64, out), generate


@kernel
def optimise(
    block: tuple, fill_row: int, state: tuple, members: np.ndarray, tol: float, max_steps: int
) -> tuple[np.ndarray, int]:
    """Run SMO on `members`; give their new values and the steps.

    `block` is their kernel matrix. Most never move, so the function at the address `fill_row`
    computes rows as they are needed.
    """
    all_scores, all_beta, all_low, all_high, all_groups = state
    size = block[0].shape[1]
    beta, low, high = np.zeros(size), np.zeros(size), np.zeros(size)
    filled, score = np.zeros(size, np.bool_), np.zeros(size, np.float32)
    groups = np.zeros(len(all_groups), np.int64)
    for t, member in enumerate(members):
        beta[t], low[t], high[t] = all_beta[member], all_low[member], all_high[member]
        for group in range(len(groups)):
            groups[group] += member < all_groups[group]
    levels = np.zeros(len(groups) - 1, np.float32)
    for group in range(len(levels)):
        # Scores are kept relative to the middle of the violation, where float32 is finest.
        top, bottom = -np.inf, np.inf
        for t in range(groups[group], groups[group + 1]):
            top = max(top, all_scores[members[t]] if beta[t] < high[t] else -np.inf)
            bottom = min(bottom, all_scores[members[t]] if beta[t] > low[t] else np.inf)
        for t in range(groups[group], groups[group + 1]):
            score[t] = all_scores[members[t]] - ((top + bottom) / 2 if top > bottom else 0.0)
    groups[-1] = size  # the padding has no room to move, and whole panels make quicker loops
    barriers = np.empty(size, np.float32), np.empty(size, np.float32)
    local = score, beta, low, high, groups
    steps = _iterate(block, fill_row, filled, local, barriers, levels, tol, max_steps)
    return beta[: len(members)], steps


@kernel_with(_nrt=False, fastmath={"contract"})
def _iterate(
    block: tuple,
    fill_row: int,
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
        i, j, best_gain, moved = -1, -1, -1, 0
        for group in range(len(levels)):
            span = np.uint64(groups[group]), np.uint64(groups[group + 1])
            riser = _best_riser(score, no_rise, levels[group], span)
            if span[0] == span[1] or no_rise[riser] < 0:
                continue
            if not filled[riser]:
                _call(fill_row, source, riser, matrix)  # type: ignore[call-arg]
                filled[riser], diagonal[riser] = True, matrix[riser, riser]
            gain, gap = _best_faller(matrix, diagonal, score, no_fall, riser, span)
            if gap > tol and gain > best_gain:
                i, j, best_gain, moved = riser, gain & _POSITION, gain, group
        if i < 0 or not (score[i] > score[j] and no_fall[j] == 0):
            return steps
        if not filled[j]:
            _call(fill_row, source, j, matrix)  # type: ignore[call-arg]
            filled[j], diagonal[j] = True, matrix[j, j]
        curvature = max(np.float64(diagonal[i]) + diagonal[j] - 2 * matrix[i, j], _LEAST_CURVATURE)
        headroom, footroom = high[i] - beta[i], beta[j] - low[j]
        step = min((score[i] - score[j]) / curvature, headroom, footroom)
        beta[i] = high[i] if step == headroom else min(beta[i] + step, high[i])
        beta[j] = low[j] if step == footroom else max(beta[j] - step, low[j])
        _set_barriers(state, barriers, i)
        _set_barriers(state, barriers, j)
        for t in range(len(score)):
            score[t] -= np.float32(step) * (matrix[i, t] - matrix[j, t])
        levels[moved] = score[i]
    return max_steps


@_inlined
def _set_barriers(state: tuple, barriers: tuple, t: int) -> None:
    _, beta, low, high, _ = state
    barriers[0][t] = 0.0 if beta[t] < high[t] else -np.inf
    barriers[1][t] = 0.0 if beta[t] > low[t] else -np.inf


@_inlined
def _bits(value: np.float32) -> np.int32:
    return np.float32(value).view(np.int32)


@_inlined
def _best_riser(score: np.ndarray, no_rise: np.ndarray, level: np.float32, span: tuple) -> int:
    """The top score that can rise. `level` is near it, which makes up for the key's lost digits."""
    best = np.int32(_NO_KEY)
    for t in range(span[0], span[1]):
        bits = _bits(score[t] - level + no_rise[t])
        ordered = bits ^ ((bits >> 31) & 0x7FFFFFFF)  # negative floats count backwards
        best = max(best, np.int32((ordered & ~_POSITION) | np.int32(t)))
    return int(best) & _POSITION


@_inlined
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
