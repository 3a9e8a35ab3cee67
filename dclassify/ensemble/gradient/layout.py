"""The arrays and records that the kernels pass to each other."""

from typing import NamedTuple

import numpy as np

from dclassify.data.types import Bytes, Floats, Integers, Mask, Singles

MAX_LEAVES = 2**15  # so that a node's number has 16 bits
GAP_LEVEL = 63  # the last six bits of a gap's code; the levels of a category lie below it

# The root is node 0, and each split appends its two children.
NODE = np.dtype(
    [
        ("levels", "i8"),  # a bit for each level of a category that goes right
        ("column", "i4"),
        ("parent", "u2"),
        ("left", "u2"),  # 0 in a leaf
        ("cut", "u1"),  # the last bin that goes left; 255 for a category
        ("gap_right", "?"),
        ("value", "f4"),
        ("cover", "f4"),
        ("gain", "f4"),
    ],
    align=True,
)

# What differs from tree to tree.
RECIPE = np.dtype(
    [
        ("seed", "i8"),
        ("member", "i8"),
        ("gradient_scale", "f8"),  # integer units per unit
        ("curvature_scale", "f8"),
        ("noise", "f8"),  # the gain that one split on a useless column is expected to have
        ("l2", "f8"),
        ("subsample", "f8"),
        ("max_features", "f8"),
        ("max_depth", "i8"),
        ("random_cuts", "?"),
    ],
    align=True,
)


class Rules(NamedTuple):
    """What all trees of a fit have in common. Arrays are by column of the binned matrix."""

    offsets: Integers  # of the column's bins in a histogram, and then the number of all bins
    is_category: Mask
    monotone: Floats  # 1, -1 or 0
    is_usable: Mask
    sources: Integers  # the input that the column comes from
    groups: Mask  # groups by columns: a path stays within one group, if there are any
    max_interacting: int  # inputs on one path; 0 for any number
    min_leaf: int
    max_leaves: int
    best_first: bool
    splits_per_step: int


class Gradients(NamedTuple):
    """Some rows, and what a round's trees are fitted to."""

    bins: Bytes  # rows by columns
    first_row: int  # keys the rows' random numbers
    weights: Singles  # members by rows; negative where the member holds the row out
    gradient: Singles  # trees by rows, pointing downhill
    curvature: Singles
    leaves: np.ndarray  # trees by rows: where the row ended


class Placement(NamedTuple):
    """Which of those rows are at which node of the tree that is growing."""

    words: Integers  # each row's rounded gradient and curvature
    order: np.ndarray  # row numbers, twice over: a split moves its rows to the other half
    ranges: Integers  # nodes by (sampled, other) by (start, stop) in `order`
