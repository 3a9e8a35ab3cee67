"""Weightings: small recipes that give a block's row weights.

A replicate, a fold and a class pair are weightings of one shared table, never copies of it. A row
of weight zero is absent. Recipes are hashable, so they can name what `once` shares.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from dclassify.data.block import Block
from dclassify.data.randomness import row_poissons, row_uniforms
from dclassify.data.types import Floats, Integers


class Weighting(Protocol):
    def weights(self, block: Block) -> Floats:
        """One per row. The caller must not change them."""


@dataclass(frozen=True)
class UserWeights:
    def weights(self, block: Block) -> Floats:
        return block.weight


@dataclass(frozen=True)
class Divided:
    """Each row's weight divided by `unit`."""

    parent: Weighting
    unit: float

    def weights(self, block: Block) -> Floats:
        return self.parent.weights(block) / self.unit


@dataclass(frozen=True)
class ByClass:
    """Each row's weight times its class's factor."""

    parent: Weighting
    factors: tuple[float, ...]

    def weights(self, block: Block) -> Floats:
        return self.parent.weights(block) * np.array(self.factors)[block.target]


@dataclass(frozen=True)
class Bootstrap:
    """Each row a Poisson number of times, with `rate` times its weight as the mean."""

    parent: Weighting
    seed: int
    rate: float

    def weights(self, block: Block) -> Floats:
        numbers = np.arange(block.start, block.start + len(block))
        return self.counts(numbers, self.parent.weights(block))

    def counts(self, numbers: Integers, parent_weights: Floats) -> Floats:
        """How often each of the table's rows with these numbers is drawn."""
        return row_poissons(self.seed, numbers, parent_weights * self.rate)


@dataclass(frozen=True)
class Sample:
    """The rows whose random number is in [low, high). With one seed, ranges apart share no row."""

    parent: Weighting
    seed: int
    low: float
    high: float

    def weights(self, block: Block) -> Floats:
        draws = row_uniforms(self.seed, block.start, len(block))
        return self.parent.weights(block) * ((draws >= self.low) & (draws < self.high))
