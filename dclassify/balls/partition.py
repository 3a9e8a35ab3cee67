"""Which cell a row belongs to: its class, and then its side of some planes.

Each class starts as one cell. A cut divides a cell by a plane: the rows below it keep the cell's
number, and those above get the next free one. So the partition is a rule for any row, not only for
those that shaped it, and applying it costs one product per level.
"""

from dataclasses import dataclass

import numpy as np

from dclassify.balls.features import MEAN, Balls
from dclassify.data.types import Floats, Integers
from dclassify.jit import kernel, kernel_with

NO_CUT = -1
_TWO_MEANS_STEPS = 5


@dataclass(frozen=True)
class Partition:
    classes: Integers  # of every cell: first one cell per class, then one per cut
    opened: Integers  # per cut, the cell that it divides
    normals: Floats  # a row is above cut c if row @ normals[c] > levels[c]
    levels: Floats

    @classmethod
    def around(cls, balls: Balls, classes: Integers, quotas: Integers) -> "Partition":
        """Up to `quotas[k]` cells of class k, which hold about equal numbers of its balls."""
        no_cuts = np.empty(0, np.int64), np.empty((0, balls.n_columns)), np.empty(0)
        partition = cls(np.arange(len(quotas)), *no_cuts)
        for code in np.flatnonzero(quotas > 1):
            opened, normals, levels = _bisect(balls.centre[classes == code], int(quotas[code]))
            numbers = np.append(code, len(partition) + np.arange(len(opened)))
            classes_now = np.append(partition.classes, np.full(len(opened), code))
            partition = partition._extended(classes_now, numbers[opened], normals, levels)
        return partition

    def __len__(self) -> int:
        return len(self.classes)

    def cut(self, opened: Integers, normals: Floats, levels: Floats) -> "Partition":
        return self._extended(
            np.append(self.classes, self.classes[opened]), opened, normals, levels
        )

    def locate(self, points: Balls, earlier: Integers, n_earlier: int) -> Integers:
        """The cell of each point, from its cell when there were only `n_earlier` of them."""
        since = n_earlier - len(self) + len(self.opened)
        cuts = self.opened[since:], self.normals[since:], self.levels[since:]
        return _follow_cuts(points.features, earlier, n_earlier, *cuts)

    def _extended(self, classes: Integers, *cuts: np.ndarray) -> "Partition":
        so_far = self.opened, self.normals, self.levels
        joined: list[np.ndarray] = [np.concatenate(each) for each in zip(so_far, cuts, strict=True)]
        return Partition(classes, *joined)


@kernel_with(fastmath={"reassoc", "contract"})  # lets the products use vector registers
def _follow_cuts(
    features: Floats,
    earlier: Integers,
    n_earlier: int,
    opened: Integers,
    normals: Floats,
    levels: Floats,
) -> Integers:
    first = np.full(n_earlier + len(opened), NO_CUT)  # a cell's earliest cut
    following = np.empty(len(opened), np.int64)  # the next cut of the same cell
    for cut in range(len(opened) - 1, -1, -1):
        following[cut], first[opened[cut]] = first[opened[cut]], cut
    arrived = earlier.copy()
    for i in range(len(earlier)):
        cut, point = first[earlier[i]], features[i, MEAN:]
        while cut != NO_CUT:
            height = 0.0
            for j in range(len(point)):
                height += point[j] * normals[cut, j]
            if height > levels[cut]:
                arrived[i] = n_earlier + cut
                cut = first[n_earlier + cut]
            else:
                cut = following[cut]
    return arrived


def _bisect(points: Floats, quota: int) -> tuple[Integers, Floats, Floats]:
    """Cuts that divide cell 0, which holds `points`, into at most `quota` cells."""
    points = np.ascontiguousarray(points)
    opened = np.empty(quota, np.int64)
    normals, levels = np.empty((quota, points.shape[1])), np.empty(quota)
    n_cuts, waiting = 0, [(0, points, quota)]
    while waiting:
        cell, inside, share = waiting.pop()
        if share > 1:
            n_below, levels[n_cuts] = _two_means(inside, normals[n_cuts])
            if 0 < n_below < len(inside):
                opened[n_cuts] = cell
                n_cuts += 1
                lower = min(max(round(share * n_below / len(inside)), 1), share - 1)
                waiting += [
                    (cell, inside[:n_below], lower),
                    (n_cuts, inside[n_below:], share - lower),
                ]
    return opened[:n_cuts], normals[:n_cuts], levels[:n_cuts]


@kernel
def _two_means(points: Floats, normal: Floats) -> tuple[int, float]:
    """Find a plane and move the points below it to the front. Give their number and its level."""
    n, width = points.shape
    means, furthest, largest = np.zeros((2, width)), 0, 0.0
    for i in range(n):
        squared = 0.0
        for j in range(width):
            squared += (points[i, j] - points[0, j]) ** 2
        if squared > largest:
            furthest, largest = i, squared
    for j in range(width):
        means[0, j], means[1, j] = points[0, j], points[furthest, j]
    n_below, level = n, 0.0
    for _ in range(_TWO_MEANS_STEPS):
        level = 0.0
        for j in range(width):
            normal[j] = means[1, j] - means[0, j]
            level += normal[j] * (means[0, j] + means[1, j]) / 2
            means[0, j] = means[1, j] = 0.0
        n_below = 0
        for i in range(n):
            height = 0.0
            for j in range(width):
                height += points[i, j] * normal[j]
            side = int(height > level)
            for j in range(width):
                means[side, j] += points[i, j]
            if side == 0:
                for j in range(width):
                    points[n_below, j], points[i, j] = points[i, j], points[n_below, j]
                n_below += 1
        if n_below == 0 or n_below == n:
            break
        for j in range(width):
            means[0, j] /= n_below
            means[1, j] /= n - n_below
    return n_below, level
