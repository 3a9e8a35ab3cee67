"""Random numbers that are functions of a seed and a row number, never of the order of calls.

The mixing function is SplitMix64's (Steele, Lea and Flood, 2014).
"""

import hashlib
import math

import numpy as np

from dclassify.data.types import Floats, Integers
from dclassify.jit import kernel

COMMON_COUNTS = 6  # a Poisson count under this is found without a branch


def derive_seed(seed: int, *path: int | str) -> int:
    """An independent seed under 2**63 for each path, such as ("member", 7)."""
    text = "/".join(str(step) for step in (seed, *path))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) >> 1


@kernel
def _uniform(seed: int, row: int) -> float:
    state = np.uint64(seed) + np.uint64(row + 1) * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((state ^ (state >> np.uint64(31))) >> np.uint64(11))) * 2.0**-53


@kernel
def row_uniforms(seed: int, start: int, n_rows: int) -> Floats:
    """A number in [0, 1) for each of the rows from `start` on. Use a seed from `derive_seed`."""
    uniforms = np.empty(n_rows)
    for row in range(n_rows):
        uniforms[row] = _uniform(seed, start + row)
    return uniforms


@kernel
def _poisson(seed: int, row: int, mean: float) -> float:
    uniform = _uniform(seed, row)
    if mean > 500:  # exp(-mean) nears underflow, and the normal curve is close
        angle = 2 * math.pi * _uniform(seed + 1, row)
        normal = math.sqrt(-2 * math.log(1 - uniform)) * math.cos(angle)
        return np.rint(mean + math.sqrt(mean) * normal)
    count = 0
    below = term = math.exp(-mean)
    for k in range(1, COMMON_COUNTS + 1):  # no branches: their outcome is random
        count += uniform >= below
        term *= mean * (1 / k)
        below += term
    while uniform >= below and term > 0:
        count += 1
        term *= mean / count
        below += term
    return float(count)


@kernel
def row_poissons(seed: int, numbers: Integers, means: Floats) -> Floats:
    """A Poisson count for each of the rows with these numbers.

    Most tables give every row one mean, or none. So all rows are drawn with a mean seen early on,
    in a loop that is vectorised, and those that this does not serve are drawn again.
    """
    counts, usual = np.empty(len(means)), 0.0
    for mean in means[:64]:
        usual = max(usual, mean if mean <= COMMON_COUNTS else 0.0)
    none = math.exp(-usual)
    for row in range(len(means)):
        uniform, count = _uniform(seed, numbers[row]), 0.0
        below = term = none
        for k in range(1, COMMON_COUNTS + 1):
            count += uniform >= below
            term *= usual * (1 / k)
            below += term
        is_served = (means[row] == usual) & (count < COMMON_COUNTS)
        counts[row] = (count if is_served else -1.0) if means[row] > 0 else 0.0
    for row in range(len(means)):
        if counts[row] < 0:
            counts[row] = _poisson(seed, numbers[row], means[row])
    return counts
