"""Bounded samples that hold enough of every class, and rows in the form that machines train on."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dclassify.data.block import Block
from dclassify.data.randomness import row_uniforms
from dclassify.data.table import Rows
from dclassify.data.types import Floats, Integers, Singles
from dclassify.data.weightings import Weighting
from dclassify.svm.metric import Coordinates


def share_out(total: int, class_rows: Integers) -> Integers:
    """Divide `total` by the root of the classes' sizes. Each gets from one to all of its rows."""
    shares = np.zeros_like(class_rows)
    roots = np.sqrt(class_rows)
    smallest_first = [code for code in np.argsort(class_rows, kind="stable") if class_rows[code]]
    for place, code in enumerate(smallest_first):
        fair = int((total - shares.sum()) * (roots[code] / roots[smallest_first[place:]].sum()))
        shares[code] = np.clip(fair, 1, class_rows[code])
    return shares


def class_codes(target: np.ndarray) -> np.ndarray:
    """Rows with a numeric target count as one class."""
    return target if target.dtype.kind == "i" else np.zeros(len(target), np.int32)


@dataclass(frozen=True)
class ClassSample:
    """A share `rates[k]` of class k, weighted to stand for it. Other `fold`s draw other rows."""

    parent: Weighting
    seed: int
    rates: tuple[float, ...]
    fold: int = 0

    @classmethod
    def of_size(cls, size: int, rows: Rows, class_rows: Integers, seed: int) -> "ClassSample":
        """About `size` rows, or all if there are no more. A rare class is taken whole."""
        least = size if size >= class_rows.sum() else size // (4 * len(class_rows))
        shares = np.maximum(share_out(size, class_rows), max(least, 1))
        rates = np.minimum(shares / np.maximum(class_rows, 1), 1)
        return cls(rows.weighting, seed, tuple(rates.tolist()))

    def weights(self, block: Block) -> Floats:
        rates = np.array(self.rates)[class_codes(block.target)]
        folds = row_uniforms(self.seed, block.start, len(block)) // rates
        return self.parent.weights(block) * (folds == self.fold) / rates


@dataclass(frozen=True)
class Without:
    """The rows that a sample leaves."""

    sample: ClassSample

    def weights(self, block: Block) -> Floats:
        return self.sample.parent.weights(block) * (self.sample.weights(block) == 0)


class EncodedRows(NamedTuple):
    """`ids` are the rows' numbers in the table, and `draws` their random numbers."""

    ids: Integers
    X: Singles
    target: np.ndarray
    weights: Floats
    draws: Floats

    @classmethod
    def joined(cls, pieces: list["EncodedRows"]) -> "EncodedRows":
        return cls(*map(np.concatenate, zip(*pieces, strict=True)))

    def take(self, places: Integers) -> "EncodedRows":
        return EncodedRows._make(array.take(places, 0) for array in self)

    def only(self, mask: np.ndarray) -> "EncodedRows":
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def signed(self, pair: tuple[int, int]) -> "EncodedRows":
        """The rows of two classes, with the target +1 for the first and -1 for the second."""
        own = self.only((self.target == pair[0]) | (self.target == pair[1]))
        return own._replace(target=np.where(own.target == pair[0], 1.0, -1.0))


def encode_rows(
    rows: Rows, coordinates: Coordinates, seed: int, classes: Integers | None, block: Block
) -> EncodedRows:
    """A block's rows that have a weight and, if `classes` are given, are of one of them."""
    weights = rows.weights(block)
    is_wanted = weights > 0
    if classes is not None:
        is_wanted &= np.isin(class_codes(block.target), classes)
    at = np.flatnonzero(is_wanted)
    draws = row_uniforms(seed, block.start, len(block))[at]
    X = coordinates.transform(block.values if len(at) == len(block) else block.values_of(at))
    return EncodedRows(block.start + at, X, block.target[at], weights[at], draws)
