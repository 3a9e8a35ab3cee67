"""The data that the tree kernels share.

Every statistic is a vector of 64-bit integers, so sums are exact in any order:

    [ weight of each label | weighted sum of each target | rows | weighted squares of each target ]

It ends with the sum of the squared weights over 2^62, if a column pays for its levels.
Classification has a label per class and no targets; regression has one label. A histogram holds
the leading *channels* of that vector for every *cell*, a cell being one bin of one column. It
includes the rows channel only when a size limit needs it.

Targets are scaled into [-1, 1]. A node whose targets are all far smaller multiplies them by its
*zoom* before rounding, so that one huge target elsewhere does not round them all to zero.
"""

from typing import Any, NamedTuple

import numpy as np

Record = Any  # one element of a structured array

MISSING = 255  # the bin of a missing value
NO_BRANCH = 255  # where a split sends a gap or a level for which it has no branch
LEAF = -1  # the column of a node that is not split
STRIDE = 264  # a little over 256 cells, so that columns spread over the cache
TOTAL_BITS = 62  # the whole weight is scaled to just under 2 to this power
SHARE_BITS = 15  # the precision of the fractions into which a row is divided
SMALLEST_DIVISIBLE = 1 / 64  # a smaller fragment of a row goes whole to the heaviest child
HISTOGRAM_BYTES = 2**24  # a node counts a larger histogram a few columns at a time
BATCH_BYTES = 2**22

SQUARES, ENTROPY, GAIN_RATIO = range(3)  # Gini is the variance of class indicators: both SQUARES


def _record(**fields: Any) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


# A row, or a fraction of one, in a node. It weighs `weight * fraction`.
ENTRY = _record(weight="i8", row="u4", label="u2", fraction="u2")

# A column that can be split. A code's cell is `offset + code`, and `missing` is that of `MISSING`.
# A category of many levels pays `level_price` for each, and has a row of `Plan.levels_per_bin`.
COLUMN = _record(
    source="u4",
    offset="u4",
    missing="u4",
    index="u4",
    level_price="f4",
    level_row="u4",
    n_bins="u2",
    is_category="?",
    has_missing="?",
)

# The best split of one column: branch b takes the bins `order[ends[b]:ends[b + 1]]`.
CANDIDATE = _record(
    gain="f8", merit="f8", n_occupied="i8", n_branches="i8", order="256u1", ends="256u2"
)

# What is needed to move a node's rows. `route` maps a bin to a branch. A row whose gap has no
# branch is divided by `share`.
SPLIT = _record(
    gain="f8",
    source="i8",
    n_branches="i8",
    n_levels="i8",  # 0 for a numeric column
    heaviest="i8",
    route="256u1",
    last_bin="256u1",
    share="256u2",
    weight="256i8",  # of the rows that take each branch
)

# Children are consecutive. `last_bin` ends the interval that leads to a child of a numeric split.
NODE = _record(
    seed="u8",
    gain="f8",
    group_start="i8",
    column="i4",
    first_child="i4",
    depth="i4",
    n_children="u1",
    n_levels="u1",
    last_bin="u1",
    missing_branch="u1",
)


class Plan(NamedTuple):
    """A tree's settings in the kernels' units."""

    columns: np.ndarray  # COLUMN
    n_cells: int
    is_regular: bool  # the cells of source column j start at `j * STRIDE`
    n_labels: int
    n_targets: int
    n_channels: int
    channel_weights: np.ndarray  # how much each label's and target's squares count in the impurity
    grid: float  # targets are rounded to multiples of 1 / grid
    whole: int  # the fraction of an undivided row
    unit_weight: float  # the fixed-point form of a weight of 1
    criterion: int
    max_depth: int
    max_features: int
    max_branches: int
    branch_penalty: float
    learns_missing: bool  # whether a gap counts as one more bin, or its row is divided
    level_penalty: float
    levels_per_bin: np.ndarray
    least_weight: int  # of a branch
    least_rows: int  # of a branch, or 0 if histograms do not count rows
    least_rows_to_split: int
    least_decrease: float  # of weight times impurity

    @property
    def n_sums(self) -> int:
        return self.n_labels + 2 * self.n_targets + 2

    def writable(self) -> "Plan":
        """Arrays can arrive read-only, and Numba would compile every kernel again for those."""
        arrays = ("columns", "channel_weights", "levels_per_bin")
        frozen = [name for name in arrays if not getattr(self, name).flags.carray]
        return self._replace(**{name: getattr(self, name).copy() for name in frozen})


class BinnedRows(NamedTuple):
    """The rows that entries point to."""

    codes: np.ndarray  # rows x columns, uint8 bins
    targets: np.ndarray  # rows x targets, scaled into [-1, 1]


class GrowingTree(NamedTuple):
    """A tree that is still growing."""

    nodes: np.ndarray  # NODE
    sums: np.ndarray  # nodes x statistic
    extremes: np.ndarray  # nodes x (the largest of each target, then the largest of its negative)
    groups: np.ndarray  # the routes of the categorical splits, end to end
    used: np.ndarray  # how many nodes, and how much of `groups`

    @classmethod
    def empty(cls, plan: Plan, n_nodes: int) -> "GrowingTree":
        return cls(
            np.empty(n_nodes, NODE),
            np.empty((n_nodes, plan.n_sums), np.int64),
            np.empty((n_nodes, 2 * plan.n_targets)),
            np.empty(4 * n_nodes + 256, np.uint8),
            np.zeros(2, np.int64),
        )

    def reserve(self, n_nodes: int, n_levels: int) -> "GrowingTree":
        """The same tree, with space for that many more nodes and routed levels."""
        nodes, levels = self.used
        by_node = (lengthened(array, nodes + n_nodes) for array in self[:3])
        return GrowingTree._make([*by_node, lengthened(self.groups, levels + n_levels), self.used])

    def trimmed(self) -> "GrowingTree":
        nodes, levels = self.used
        by_node = (array[:nodes] for array in self[:3])
        return GrowingTree._make([*by_node, self.groups[:levels], self.used])

    def leaf_copy(self, leaf: int) -> "GrowingTree":
        """A copy of a leaf, to be grown elsewhere."""
        by_node = (array[leaf : leaf + 1].copy() for array in self[:3])
        return GrowingTree._make([*by_node, np.empty(0, np.uint8), np.array([1, 0])])

    def with_subtree(self, leaf: int, subtree: "GrowingTree") -> "GrowingTree":
        """The tree with a subtree in the place of a leaf. It reuses this tree's arrays."""
        if self.used[0] == 1:
            return GrowingTree._make(np.require(array, None, ["C", "W"]) for array in subtree)
        tree = self.reserve(*subtree.used)
        (start, group_start), (n_nodes, n_levels) = tree.used, subtree.used
        nodes = subtree.nodes.copy()
        nodes["first_child"] += start - 1
        nodes["group_start"] += group_start
        for array, added in zip(tree[:3], (nodes, subtree.sums, subtree.extremes), strict=True):
            array[leaf], array[start : start + n_nodes - 1] = added[0], added[1:]
        tree.groups[group_start : group_start + n_levels] = subtree.groups
        tree.used[:] += n_nodes - 1, n_levels
        return tree


class CutScratch(NamedTuple):
    """Working memory for the search of one column."""

    counts: np.ndarray  # 2 x channels, integers: first the totals of the bins that are cut
    terms: np.ndarray  # 4 x channels, floats: first the channels' weights at the node's zoom
    bin_counts: np.ndarray  # 2 x 256, integers
    bin_terms: np.ndarray  # 2 x 256, floats
    lefts: np.ndarray  # channels x 256: the sums up to each cut


class Scratch(NamedTuple):
    """Working memory for the search of one node."""

    spare: np.ndarray  # a histogram, or the cells of a few columns; all zero between nodes
    marks: np.ndarray  # columns x 256: which bins are occupied, all false between nodes
    shuffled: np.ndarray  # the columns' indices
    drawn: np.ndarray  # COLUMN
    candidates: np.ndarray  # CANDIDATE, one per drawn column
    channels: np.ndarray  # the labels present in the node, then the targets
    zoom: np.ndarray  # of each target
    cuts: CutScratch

    @classmethod
    def empty(cls, plan: Plan) -> "Scratch":
        n_columns, n_channels, n_cells = len(plan.columns), plan.n_channels, plan.n_cells
        if 8 * n_channels * n_cells > HISTOGRAM_BYTES:
            n_cells = min(n_cells, STRIDE * max(1, BATCH_BYTES // (8 * n_channels * STRIDE)))
        return cls(
            np.zeros((n_channels, n_cells), np.int64),
            np.zeros((n_columns, 256), np.bool_),
            np.empty(n_columns, np.uint32),
            np.empty(n_columns, COLUMN),
            np.empty(n_columns, CANDIDATE),
            np.empty(n_channels, np.uint32),
            np.ones(plan.n_targets),
            CutScratch(
                np.empty((2, n_channels), np.int64),
                np.empty((4, n_channels)),
                np.empty((2, 256), np.int64),
                np.empty((2, 256)),
                np.empty((n_channels, STRIDE), np.int64),
            ),
        )


def lengthened(array: np.ndarray, length: int) -> np.ndarray:
    """`array` if it has `length` rows, or else a copy with twice that many."""
    if len(array) >= length:
        return array
    longer = np.empty((2 * length, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer
