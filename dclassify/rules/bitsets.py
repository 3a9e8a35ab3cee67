"""Rows as bits, so that one AND tests a premise on 64 rows.

`bits[word, condition]` says which of the word's 64 rows meet the condition. A premise is a row of
condition numbers.
"""

import numpy as np

from dclassify.jit import kernel
from dclassify.jit.intrinsics import count_bits, lowest_bit

WORD = 64
WORDS_IN_CACHE = 1 << 15
NO_ROW = NO_RULE = NO_CONDITION = -1

GAP = np.inf  # as the low and the high of a condition, it stands for being missing


def in_words(rows: np.ndarray) -> np.ndarray:
    """Row numbers as words x 64, with the last word filled up by `NO_ROW`."""
    return np.pad(rows, (0, -len(rows) % WORD), constant_values=NO_ROW).reshape(-1, WORD)


@kernel
def mark_rows(
    values: np.ndarray, rows: np.ndarray, columns: np.ndarray, lows: np.ndarray, highs: np.ndarray
) -> np.ndarray:
    """The bits of the conditions `low < values[:, column] <= high`. NaN meets only `GAP`."""
    bits = np.empty((len(rows), len(columns)), np.int64)
    cells = np.empty(WORD)
    for word in range(len(rows)):
        for condition, column in enumerate(columns):
            if condition == 0 or column != columns[condition - 1]:
                for bit in range(WORD):
                    row = rows[word, bit]
                    cells[bit] = np.nan if row == NO_ROW else values[row, column]
            low, high, met = lows[condition], highs[condition], np.int64(0)
            if low == GAP:
                for bit in range(WORD):
                    met |= np.int64(np.isnan(cells[bit]) & (rows[word, bit] != NO_ROW)) << bit
            else:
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
                        counts[k, c] += weight * count_bits(met & bits[word, endings[c]])
                    continue
                while met:
                    bit = lowest_bit(met)
                    weight = weights[word, bit]
                    for c in range(start, stop):
                        counts[k, c] += weight & -((bits[word, endings[c]] >> bit) & 1)
                    met &= met - 1


@kernel
def count_values(
    bits: np.ndarray,
    rows: np.ndarray,
    premises: np.ndarray,
    conclusions: np.ndarray,
    slots: np.ndarray,
    classes: np.ndarray,
    unmatched: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add the rows that meet a premise to `counts[premise, slot, whether of its conclusion]`.

    Of the conclusion's own rows, only the `unmatched` count. `rows` is words x 64.
    """
    for premise in range(len(premises)):
        for word in range(len(bits)):
            met = _meeting(bits, word, premises, premise)
            while met:
                row = rows[word, lowest_bit(met)]
                is_own = classes[row] == conclusions[premise]
                if unmatched[row] or not is_own:
                    for column in range(slots.shape[1]):
                        counts[premise, slots[row, column], int(is_own)] += weights[row]
                met &= met - 1


@kernel
def first_matches(bits: np.ndarray, premises: np.ndarray) -> np.ndarray:
    """For each row, the first premise that it meets, or `NO_RULE`."""
    matches = np.full(len(bits) * WORD, NO_RULE, np.int64)
    for word in range(len(bits)):
        unmatched = -1  # every bit
        for premise in range(len(premises)):
            if unmatched == 0:
                break
            met = unmatched & _meeting(bits, word, premises, premise)
            unmatched &= ~met
            while met:
                matches[word * WORD + lowest_bit(met)] = premise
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
                row = word * WORD + lowest_bit(met)
                means[row] += supports[premise] * confidences[premise]
                total_supports[row] += supports[premise]
                met &= met - 1
    for row, total in enumerate(total_supports):
        if total > 0:
            means[row] /= total
    return means
