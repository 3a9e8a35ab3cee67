"""Random numbers that are functions of a seed and a row number, never of the order of calls.

The mixing function is SplitMix64's (Steele, Lea and Flood, 2014).
"""

import hashlib
import math

import numpy as np

from dclassify.data.types import Floats, Integers
from dclassify.kernels import kernel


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
def row_poissons(seed: int, numbers: Integers, means: Floats) -> Floats:
    """A Poisson count for each of the rows with these numbers."""
    counts = np.empty(len(means))
    steps = np.empty(4)  # the start of the distribution function, while the mean stays the same
    mean = last_term = -1.0
    for row in range(len(means)):
        uniform = _uniform(seed, numbers[row])
        if means[row] > 500:  # exp(-mean) nears underflow, and the normal curve is close
            angle = 2 * math.pi * _uniform(seed + 1, numbers[row])
            normal = math.sqrt(-2 * math.log(1 - uniform)) * math.cos(angle)
            counts[row] = np.rint(means[row] + math.sqrt(means[row]) * normal)
            continue
        if means[row] != mean:
            mean = means[row]
            last_term = steps[0] = math.exp(-mean)
            for k in range(1, 4):
                last_term *= mean / k
                steps[k] = steps[k - 1] + last_term
        count = 0
        for k in range(4):  # no branches: their outcome is random
            count += uniform >= steps[k]
        if count == 4:
            term = last_term * mean / 4
            below = steps[3] + term
            while uniform >= below and term > 0:
                count += 1
                term *= mean / count
                below += term
        counts[row] = count
    return counts
