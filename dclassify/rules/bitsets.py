"""Rows as bits, so that one AND tests a premise on 64 rows.

`bits[word, condition]` says which of the word's 64 rows meet the condition. A premise is a row of
condition numbers.
"""

from typing import Any

import numpy as np
from numba.extending import intrinsic

from dclassify.jit import kernel

WORD = 64
WORDS_IN_CACHE = 1 << 15
NO_ROW = NO_RULE = NO_CONDITION = -1


def _population_count(_context: Any, word: Any) -> Any:
    return word(word), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


_ones: Any = intrinsic(_population_count)


@kernel
def _lowest_bit(word: int) -> int:
    return _ones((word & -word) - 1)


def in_words(rows: np.ndarray) -> np.ndarray:
    """Row numbers as words x 64, with the last word filled up by `NO_ROW`."""
    return np.pad(rows, (0, -len(rows) % WORD), constant_values=NO_ROW).reshape(-1, WORD)


@kernel
def mark_rows(
    values: np.ndarray, rows: np.ndarray, columns: np.ndarray, lows: np.ndarray, highs: np.ndarray
) -> np.ndarray:
    """The bits of the conditions `low < values[:, column] <= high`. A missing value meets none."""
    bits = np.empty((len(rows), len(columns)), np.int64)
    cells = np.empty(WORD)
    for word in range(len(rows)):
        for condition, column in enumerate(columns):
            if condition == 0 or column != columns[condition - 1]:
                for bit in range(WORD):
                    row = rows[word, bit]
                    cells[bit] = np.nan if row == NO_ROW else values[row, column]
            low, high, met = lows[condition], highs[condition], np.int64(0)
            for bit in range(WORD):
                met |= np.int64((cells[bit] > low) & (cells[bit] <= high)) << bit
            bits[word, condition] = met
    return bits


@kernel
def _meeting(bits: np.ndarray, word: int, premises: np.ndarray, premise: int) -> int:
    met = -1
    for place in range(premises.shape[1]):
        if premises[premise, place] == NO_CONDITION:
            break
        met &= bits[word, premises[premise, place]]
    return met


@kernel
def count_extensions(
    bits: np.ndarray,
    word_classes: np.ndarray,
    weights: np.ndarray,
    stems: np.ndarray,
    stem_starts: np.ndarray,
    endings: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add to `counts[class, c]` the weight of the rows that meet candidate c.

    Candidates `stem_starts[s]:stem_starts[s + 1]` are the premise `stems[s]` and one condition
    more, their ending. A word holds rows of one class, and its `weights` ascend.
    """
    tile = max(WORD, WORDS_IN_CACHE // bits.shape[1])
    for first_word in range(0, len(bits), tile):
        for stem in range(len(stems)):
            start, stop = np.uint64(stem_starts[stem]), np.uint64(stem_starts[stem + 1])
            for word in range(first_word, min(first_word + tile, len(bits))):
                met = _meeting(bits, word, stems, stem)
                if met == 0:
                    continue
                k, weight = word_classes[word], weights[word, 0]
                if weight == weights[word, WORD - 1]:
                    for c in range(start, stop):
                        counts[k, c] += weight * _ones(met & bits[word, endings[c]])
                    continue
                while met:
                    bit = _lowest_bit(met)
                    weight = weights[word, bit]
                    for c in range(start, stop):
                        counts[k, c] += weight & -((bits[word, endings[c]] >> bit) & 1)
                    met &= met - 1


@kernel
def first_matches(bits: np.ndarray, premises: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each row among the bits of `wanted`, the first premise that it meets, or `NO_RULE`."""
    matches = np.full(len(bits) * WORD, NO_RULE, np.int64)
    for word in range(len(bits)):
        unmatched = wanted[word]
        for premise in range(len(premises)):
            if unmatched == 0:
                break
            met = unmatched & _meeting(bits, word, premises, premise)
            unmatched &= ~met
            while met:
                matches[word * WORD + _lowest_bit(met)] = premise
                met &= met - 1
    return matches


@kernel
def mean_matches(
    bits: np.ndarray, premises: np.ndarray, confidences: np.ndarray, supports: np.ndarray
) -> np.ndarray:
    """Per row, the support-weighted mean confidence of the premises that it meets, or 0."""
    means, total_supports = np.zeros(len(bits) * WORD), np.zeros(len(bits) * WORD)
    for word in range(len(bits)):
        for premise in range(len(premises)):
            met = _meeting(bits, word, premises, premise)
            while met:
                row = word * WORD + _lowest_bit(met)
                means[row] += supports[premise] * confidences[premise]
                total_supports[row] += supports[premise]
                met &= met - 1
    for row, total in enumerate(total_supports):
        if total > 0:
            means[row] /= total
    return means
