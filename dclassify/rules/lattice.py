"""Premises of one length, and the candidates that are one condition longer (Apriori).

A premise can support a class only if each of its parts, the premises with one condition fewer,
does. Candidates are therefore joins of two premises that differ only in their last condition.
Conditions are numbered in the order of their columns, and premises are in lexicographic order.
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Level:
    """Premises of one length. `parts[p, i]` is premise p without its condition i, by its place in
    the level below. `classes[p, k]` says whether p may still lead to a rule for class k."""

    premises: np.ndarray
    parts: np.ndarray
    classes: np.ndarray

    def __len__(self) -> int:
        return len(self.premises)

    def narrowed(self, classes: np.ndarray) -> "Level":
        """The premises that keep at least one of `classes`."""
        kept = classes.any(axis=1)
        return Level(self.premises[kept], self.parts[kept], classes[kept])


def first_level(n_conditions: int, n_classes: int) -> Level:
    """Every condition alone. Its only part is the empty premise."""
    premises = np.arange(n_conditions, dtype=np.int32)[:, None]
    return Level(premises, np.zeros_like(premises), np.ones((n_conditions, n_classes), bool))


def partners(level: Level, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each premise, the first of those that it can be joined to, and their number.

    They are its later siblings that end in another column. `columns` is each condition's column.
    """
    stems = level.parts[:, -1].astype(np.int64)
    stem_and_column = stems * (columns.max() + 1) + columns[level.premises[:, -1]]
    firsts = np.searchsorted(stem_and_column, stem_and_column, side="right")
    return firsts, np.searchsorted(stems, stems, side="right") - firsts


def candidates(level: Level, columns: np.ndarray) -> Level:
    """The joins whose parts are all in `level`, with a class in common."""
    firsts, n_partners = partners(level, columns)
    left = np.repeat(np.arange(len(level), dtype=np.int32), n_partners)
    right = np.repeat(firsts - (np.cumsum(n_partners) - n_partners), n_partners)
    right += np.arange(len(right))
    length = level.premises.shape[1]
    parts = np.empty((len(left), length + 1), np.int32)
    parts[:, -1], parts[:, -2] = left, right
    endings = level.premises[right, -1]
    classes = level.classes[left] & level.classes[right]

    keys = level.parts[:, -1].astype(np.int64) * len(columns) + level.premises[:, -1]
    for dropped in range(length - 1):
        wanted = level.parts[left, dropped].astype(np.int64) * len(columns) + endings
        found = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        parts[:, dropped] = found
        classes &= level.classes[found] & (keys[found] == wanted)[:, None]
    return Level(np.column_stack([level.premises[left], endings]), parts, classes).narrowed(classes)
