"""Between the rounds of training, which split bins, and the stored forest, which splits values."""

from itertools import pairwise

import numpy as np

from dclassify.data.types import Floats, Integers
from dclassify.ensemble.gradient.features import Features
from dclassify.ensemble.gradient.layout import GAP_LEVEL, NODE
from dclassify.ensemble.gradient.leaves import Round
from dclassify.trees.forest import LEAF, Forest


def to_forest(rounds: list[Round], features: Features, n_outputs: int) -> Forest:
    """The trees in the order of rounds, then members, then outputs."""
    nodes = np.concatenate([round.nodes for round in rounds], dtype=NODE)
    sizes = np.diff([round.roots for round in rounds]).ravel()
    columns, is_split = features.forest_columns, nodes["left"] > 0
    n_levels = np.zeros(len(features.bins.cuts) + len(features.derived), np.int64)
    n_levels[features.kept] = features.n_levels
    column = np.where(is_split, columns[nodes["column"]], LEAF).astype(np.int32)
    counts = np.append(n_levels, 0)[column]
    bits = np.unpackbits(
        nodes["levels"][counts > 0].astype("<i8").view(np.uint8), bitorder="little"
    )
    threshold = features.cuts[nodes["column"], nodes["cut"]]
    return Forest(
        roots=np.append(0, np.cumsum(sizes)),
        column=column,
        left=nodes["left"].astype(np.int32),
        threshold=np.where(is_split & (counts == 0), threshold, np.nan),
        gap_right=nodes["gap_right"] & is_split,
        output=(np.arange(len(sizes), dtype=np.int32) % n_outputs).repeat(sizes),  # type: ignore[arg-type]
        value=nodes["value"].astype(np.float64)[:, None],
        cover=nodes["cover"].copy(),
        n_levels=n_levels,
        sides=bits.reshape(-1, GAP_LEVEL + 1)[_has_level(counts)],
        lookups=tuple(each.lookup for each in features.derived),
    )


def to_rounds(forest: Forest, features: Features, trees_per_round: int) -> list[Round]:
    """The rounds that made the forest, without their gains."""
    nodes, counts = np.zeros(len(forest.column), NODE), forest.side_counts
    splits, sizes = np.flatnonzero(forest.column != LEAF), np.diff(forest.roots)
    nodes["value"], nodes["cover"] = forest.value[:, 0], forest.cover
    nodes["gap_right"], nodes["left"][splits] = forest.gap_right, forest.left[splits]
    roots = forest.roots[:-1].repeat(sizes)[splits]
    for side in range(2):
        nodes["parent"][roots + forest.left[splits] + side] = splits - roots
    nodes["column"][splits] = np.searchsorted(features.forest_columns, forest.column[splits])
    for column, cuts in enumerate(features.cuts):
        own = splits[nodes["column"][splits] == column]
        nodes["cut"][own] = np.searchsorted(cuts, forest.threshold[own]).clip(max=255)
    bits = np.zeros((np.count_nonzero(counts), GAP_LEVEL + 1), np.uint8)
    bits[_has_level(counts)], bits[:, GAP_LEVEL] = forest.sides, forest.gap_right[counts > 0]
    nodes["levels"][counts > 0] = np.packbits(bits, bitorder="little").view("<i8")
    ends = pairwise(range(0, len(forest) + 1, trees_per_round))
    each = (forest.roots[first : stop + 1] for first, stop in ends)
    return [Round(nodes[own[0] : own[-1]], own - own[0]) for own in each]


def gains_by_column(rounds: list[Round], features: Features) -> Floats:
    """The gains of all splits, by the schema's columns."""
    gains = np.zeros(len(features.bins.cuts))
    if rounds:
        nodes = np.concatenate([round.nodes for round in rounds], dtype=NODE)
        splits = nodes[nodes["left"] > 0]
        gains += np.bincount(features.sources[splits["column"]], splits["gain"], len(gains))
    return gains


def _has_level(side_counts: Integers) -> np.ndarray:
    """Categorical splits by the bits of a set of levels."""
    return np.arange(GAP_LEVEL + 1) < side_counts[side_counts > 0, None]
