"""Which cell a row belongs to: the leaf of its class's CF tree, and then its side of some cuts.

Opening a cell cuts it by a plane. The rows below the plane keep the cell's number, and those above
get the next free one. So the partition is a rule for any row, not only for those that shaped it.
"""

from dataclasses import dataclass, replace

import numpy as np

from dclassify.balls.features import MEAN, Balls
from dclassify.balls.tree import Locator
from dclassify.data.types import Floats, Integers
from dclassify.kernels import kernel

NO_CUT = -1


@dataclass(frozen=True)
class Partition:
    locators: list[Locator]  # one per class
    classes: Integers  # of every cell: first the trees' leaves, then one cell per cut
    opened: Integers  # per cut, the cell that it divides
    normals: Floats  # a row is above cut c if row @ normals[c] > levels[c]
    levels: Floats

    @classmethod
    def around(cls, balls_by_class: list[Balls]) -> "Partition":
        locators = [Locator(balls) for balls in balls_by_class]
        classes = np.repeat(np.arange(len(locators)), [each.n_leaves for each in locators])
        no_normals = np.empty((0, balls_by_class[0].n_columns))
        return cls(locators, classes, np.empty(0, np.int64), no_normals, np.empty(0))

    def __len__(self) -> int:
        return len(self.classes)

    def locate(self, code: int, points: Balls) -> Integers:
        """The leaf of each of `points`, which are of the class `code`."""
        first_leaf = sum(locator.n_leaves for locator in self.locators[:code])
        return first_leaf + self.locators[code].locate(points)

    def follow_cuts(self, points: Balls, leaves: Integers) -> Integers:
        """The cell of each of `points`, from its leaf."""
        cuts = self.opened, self.normals, self.levels
        return _follow_cuts(points.features, leaves, len(self) - len(self.opened), *cuts)

    def cut(self, opened: Integers, normals: Floats, levels: Floats) -> "Partition":
        return replace(
            self,
            classes=np.concatenate([self.classes, self.classes[opened]]),
            opened=np.concatenate([self.opened, opened]),
            normals=np.concatenate([self.normals, normals]),
            levels=np.concatenate([self.levels, levels]),
        )


@kernel
def _follow_cuts(
    features: Floats,
    leaves: Integers,
    n_leaves: int,
    opened: Integers,
    normals: Floats,
    levels: Floats,
) -> Integers:
    first = np.full(n_leaves + len(opened), NO_CUT)  # a cell's earliest cut
    following = np.empty(len(opened), np.int64)  # the next cut of the same cell
    for cut in range(len(opened) - 1, -1, -1):
        following[cut], first[opened[cut]] = first[opened[cut]], cut
    arrived = leaves.copy()
    for i in range(len(leaves)):
        cut = first[leaves[i]]
        while cut != NO_CUT:
            height = 0.0
            for j in range(normals.shape[1]):
                height += features[i, MEAN + j] * normals[cut, j]
            if height > levels[cut]:
                arrived[i] = n_leaves + cut
                cut = first[n_leaves + cut]
            else:
                cut = following[cut]
    return arrived
