"""BIRCH over a table: every block is compressed on its own, and the summaries are merged.

Each class has its own tree, threshold and share of the balls, so that a rare class is not lost
among the others. When a tree has too many leaves, its threshold grows and it is rebuilt from them.
Merging two summaries is the same procedure, applied to their balls.

Only summaries cross the network. Memory is one block and one tree of at most `max_balls` leaves.
"""

from dataclasses import astuple, dataclass
from typing import NamedTuple

import numpy as np

from dclassify.balls.features import Balls
from dclassify.balls.tree import CFTree
from dclassify.data.block import Block
from dclassify.data.encoding import Encoder
from dclassify.data.table import Rows
from dclassify.data.types import Floats, Integers
from dclassify.engine import Job, stop_if_cancelled, summarise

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


def share_out(total: int, class_rows: Integers) -> Integers:
    """Divide `total` by the root of the classes' sizes. Each gets from one to all of its rows."""
    shares = np.zeros_like(class_rows)
    roots = np.sqrt(class_rows)
    smallest_first = [code for code in np.argsort(class_rows, kind="stable") if class_rows[code]]
    for place, code in enumerate(smallest_first):
        fair = int((total - shares.sum()) * (roots[code] / roots[smallest_first[place:]].sum()))
        shares[code] = np.clip(fair, 1, class_rows[code])
    return shares


def require_a_ball_per_class(max_balls: int, class_rows: Integers) -> None:
    if max_balls < (n_classes := np.count_nonzero(class_rows)):
        raise ValueError(
            f"max_balls={max_balls} is too few for {n_classes:,} classes, which never share a "
            f"ball. Raise it to at least {n_classes:,}."
        )


def as_balls(encoder: Encoder, values: Floats, weights: Floats) -> Balls:
    """Rows, encoded. Numbers keep float64, so that a far outlier costs the others no precision."""
    return Balls.of_rows(encoder.transform(values, np.float64), weights, encoder.units)


def rows_by_class(rows: Rows, encoder: Encoder, block: Block) -> list[Balls]:
    """A block's encoded rows as balls, class by class. A table without classes has one."""
    weights = rows.weights(block)
    present = weights > 0
    classes = range(rows.schema.n_classes)
    masks = [present & (block.target == code) for code in classes] or [present]
    return [
        as_balls(encoder, block.values.take(at, axis=0), weights[at])
        for at in map(np.flatnonzero, masks)
    ]


def join_classes(by_class: list[Balls]) -> tuple[Balls, Integers]:
    """All the balls, and the class of each."""
    sizes = [len(balls) for balls in by_class]
    return Balls.concatenate(by_class), np.repeat(np.arange(len(sizes)), sizes)


@dataclass(frozen=True)
class Compression:
    """Compresses `rows` into at most `quotas[k]` balls of class k."""

    rows: Rows
    encoder: Encoder
    quotas: Integers
    distance: str
    threshold: float = 0.0

    @property
    def key(self) -> tuple:
        """Equal for compressions of one table that give the same result."""
        encoding = tuple(array.tobytes() for array in astuple(self.encoder))
        settings = self.quotas.tobytes(), self.distance, self.threshold
        return "birch", self.rows.weighting, encoding, settings

    def run(self) -> Job[list[Summary]]:
        nbytes = Balls.bytes_for(int(self.quotas.sum()), self.encoder.width)
        return summarise(self._visit, self._merge, nbytes)

    def _visit(self, block: Block) -> list[Summary]:
        classes = rows_by_class(self.rows, self.encoder, block)
        return [
            compress(balls, int(quota), self.threshold, self.distance)
            for balls, quota in zip(classes, self.quotas, strict=True)
        ]

    def _merge(self, left: list[Summary], right: list[Summary]) -> list[Summary]:
        return [self._merge_class(*each) for each in zip(left, right, self.quotas, strict=True)]

    def _merge_class(self, left: Summary, right: Summary, quota: int) -> Summary:
        if not (len(left.balls) and len(right.balls)):
            return left if len(left.balls) else right
        balls = Balls.concatenate([left.balls, right.balls])
        return compress(balls, int(quota), max(left.threshold, right.threshold), self.distance)
