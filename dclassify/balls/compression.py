"""BIRCH over a table: every block is compressed on its own, and the summaries are merged.

Each class has its own tree, threshold and share of the balls, so that a rare class is not lost
among the others. When a tree has too many leaves, its threshold grows and it is rebuilt from them.
Merging two summaries is the same procedure, applied to their balls.

Only summaries cross the network. Memory is one block and one tree of at most `max_balls` leaves.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dclassify.balls.features import Balls
from dclassify.balls.tree import CFTree
from dclassify.data.block import Block
from dclassify.data.table import Rows
from dclassify.data.types import Integers
from dclassify.engine import Job, stop_if_cancelled, summarise
from dclassify.svm.metric import Coordinates

# A new threshold lets this share of the leaves join a sibling. Less means more rebuilding, and more
# leaves the tree further below its bound, which is no harm while most of the input is yet to come.
_FIRST_JOINING_SHARE, _LAST_JOINING_SHARE = 0.8, 0.03
_LEAST_GROWTH = 1.002
_GROWTH_WHEN_STUCK = 1.1


class Summary(NamedTuple):
    """One class's balls, and the threshold that their radii are within."""

    balls: Balls
    threshold: float


def compress(balls: Balls, max_balls: int, threshold: float, distance: str) -> Summary:
    """At most `max_balls` balls that hold all of `balls`."""
    # Sorted input would build a lopsided tree. The shuffle depends on the length alone.
    random = np.random.default_rng(0)
    waiting = balls[random.permutation(len(balls))]
    kept = waiting[:0]
    while True:
        stop_if_cancelled()
        tree = CFTree(balls.units, min(max_balls, len(balls)), distance)
        left_over = kept[tree.insert(kept, threshold) :]
        waiting = waiting[tree.insert(waiting, threshold) :]
        if not tree.overflows:
            return Summary(tree.leaves(), threshold)
        share = _FIRST_JOINING_SHARE * (len(waiting) / len(balls)) ** 2
        threshold = _grown(threshold, tree, max(share, _LAST_JOINING_SHARE))
        kept = Balls.concatenate([tree.leaves()[random.permutation(len(tree))], left_over])


def _grown(threshold: float, tree: CFTree, share: float) -> float:
    radii = tree.joining_radii()
    beyond = radii[radii > threshold]
    if not len(beyond):
        return threshold * _GROWTH_WHEN_STUCK
    rank = int(share * len(beyond))
    return max(float(np.partition(beyond, rank)[rank]), threshold * _LEAST_GROWTH)


def require_a_ball_per_class(max_balls: int, class_rows: Integers) -> None:
    if max_balls < (n_classes := np.count_nonzero(class_rows)):
        raise ValueError(
            f"max_balls={max_balls} is too few for {n_classes:,} classes, which never share a "
            f"ball. Raise it to at least {n_classes:,}."
        )


def rows_by_class(rows: Rows, coordinates: Coordinates, block: Block) -> list[Balls]:
    """A block's rows as balls, class by class. A table without classes has one.

    They keep float64, so that a far outlier costs the others no precision.
    """
    weights, units = rows.weights(block), coordinates.units
    present = np.flatnonzero(weights > 0)
    values = block.values if len(present) == len(block) else block.values_of(present)
    balls = Balls.of_rows(coordinates.transform(values, np.float64), weights[present], units)
    classes = range(rows.schema.n_classes)
    return [balls[np.flatnonzero(block.target[present] == code)] for code in classes] or [balls]


def join_classes(by_class: list[Balls]) -> tuple[Balls, Integers]:
    """All the balls, and the class of each."""
    sizes = [len(balls) for balls in by_class]
    return Balls.concatenate(by_class), np.repeat(np.arange(len(sizes)), sizes)


@dataclass(frozen=True)
class Compression:
    """Compresses `rows` into at most `quotas[k]` balls of class k."""

    rows: Rows
    coordinates: Coordinates
    quotas: Integers
    distance: str
    threshold: float = 0.0

    @property
    def key(self) -> tuple:
        """Equal for compressions of one table that give the same result."""
        settings = self.quotas.tobytes(), self.distance, self.threshold
        return "birch", self.rows.weighting, self.coordinates.key, settings

    def run(self) -> Job[list[Summary]]:
        nbytes = Balls.bytes_for(int(self.quotas.sum()), self.coordinates.width)
        return summarise(self._visit, self._merge, nbytes)

    def _visit(self, block: Block) -> list[Summary]:
        return [
            compress(balls, int(quota), self.threshold, self.distance)
            for balls, quota in zip(self._read(block), self.quotas, strict=True)
        ]

    def _read(self, block: Block) -> list[Balls]:
        return rows_by_class(self.rows, self.coordinates, block)

    def _merge(self, left: list[Summary], right: list[Summary]) -> list[Summary]:
        return [self._merge_class(*each) for each in zip(left, right, self.quotas, strict=True)]

    def _merge_class(self, left: Summary, right: Summary, quota: int) -> Summary:
        if not (len(left.balls) and len(right.balls)):
            return left if len(left.balls) else right
        balls = Balls.concatenate([left.balls, right.balls])
        return compress(balls, int(quota), max(left.threshold, right.threshold), self.distance)
