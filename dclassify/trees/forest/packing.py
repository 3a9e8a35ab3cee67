"""A forest in the form that the kernels read, in which every split looks at one byte.

The thresholds of a column become the cuts of a *feature*, or of several if there are more than 254.
Each feature is encoded twice, once with a gap above all bins and once with a gap below them, so a
split needs no test for gaps. A categorical split looks its byte up in a table of sides.
"""

from typing import Any

import numpy as np
import pandas as pd

from dclassify.data import binning
from dclassify.data.bins import MAX_BINS
from dclassify.data.block import Block
from dclassify.data.types import Bytes, Codes, Floats, Integers
from dclassify.trees.forest import kernels
from dclassify.trees.forest.kernels import STEP, STEP_SIDES, TILE

MAX_CUTS = MAX_BINS - 1
CACHED_NODES = 2**16  # a larger forest takes many rows through a tree before it turns to the next
TILES_AT_A_TIME = (4, 64)


class PackedForest:
    def __init__(self, forest: Any) -> None:
        counts = forest.side_counts
        numeric = np.flatnonzero((forest.column >= 0) & (counts == 0))
        categorical = np.flatnonzero(counts)
        columns, cuts, features, bins = _numeric_features(
            forest.column[numeric], forest.threshold[numeric]
        )
        categories, places = np.unique(forest.column[categorical], return_inverse=True)
        levels = np.arange(MAX_BINS + 1) + 0.5
        level_cuts = np.where(levels < forest.n_levels[categories, None] - 1, levels, np.inf)
        self._use_features(forest, np.append(columns, categories), np.vstack([cuts, level_cuts]))

        steps = np.zeros(len(counts), STEP)
        gap_left = ~forest.gap_right[numeric]
        steps["codes"][numeric] = (2 * features + gap_left) * TILE
        steps["sides"][numeric] = 255 - (bins + gap_left)
        # A table of sides starts with that of a gap, so it reads the codes with gaps below.
        starts = np.cumsum(counts[categorical]) - counts[categorical]
        tables = np.insert(forest.sides, starts, forest.gap_right[categorical])
        steps["codes"][categorical] = (2 * (len(columns) + places) + 1) * TILE
        steps["sides"][categorical] = len(STEP_SIDES) + starts + np.arange(len(starts))
        sizes = np.diff(forest.roots)
        own = np.arange(len(counts)) - np.repeat(forest.roots[:-1], sizes)
        steps["left"] = np.where(forest.column >= 0, forest.left, own)

        roots, depths = forest.roots.astype(np.int64), np.zeros((len(sizes), 2))
        cover = forest.cover.astype(np.float64)
        kernels.survey(roots, steps, cover, np.zeros(sizes.max(), np.int64), depths)
        self._trees = kernels.Trees(
            roots,
            steps,
            np.concatenate([STEP_SIDES, tables], dtype=np.uint8),
            depths,
            np.require(forest.output, np.int32, ["C", "A", "W"]),
            np.require(forest.value, np.float64, ["C", "A", "W"]),
        )
        self._n_outputs = int(forest.output.max()) + forest.value.shape[1]

    def encode(self, block: Block) -> Bytes:
        """The block's codes: tiles by features by rows."""
        tiles = np.empty((-(-len(block) // TILE), max(1, 2 * len(self._cuts)) * TILE), np.uint8)
        for rows, strip in block.strips():
            if self._lookups:
                strip = np.vstack(
                    [strip, *(each.apply(strip[each.column]) for each in self._lookups)]
                )
            scratch = np.empty(strip.shape[1], np.uint32), np.empty((strip.shape[1], 1), np.uint8)
            features = self._columns, self._cuts, self._zones
            kernels.fill_tiles(strip, rows.start, *features, *scratch, tiles)
        return tiles

    def add(self, tiles: Bytes, totals: Floats, trees: range | None = None) -> None:
        if totals.shape[1] < self._n_outputs or -(-len(totals) // TILE) != len(tiles):
            raise ValueError("totals must have a row for each row, and a column for each output.")
        self._run(tiles, len(totals), trees, totals, np.empty((0, 0), np.int32))

    def leaves(self, tiles: Bytes, n_rows: int) -> Codes:
        leaves = np.empty((len(self._trees.depths), n_rows), np.int32)
        self._run(tiles, n_rows, None, np.empty((0, 0)), leaves)
        return leaves.T

    def _run(
        self, tiles: Bytes, n_rows: int, trees: range | None, totals: Floats, leaves: Codes
    ) -> None:
        chosen = slice(None) if trees is None else slice(trees.start, trees.stop)
        first, stop, _ = chosen.indices(len(self._trees.depths))
        at_a_time = TILES_AT_A_TIME[len(self._trees.steps) > CACHED_NODES]
        scratch = np.empty((2, TILE), np.uint32), np.empty(TILE, np.uint8)
        kernels.predict(
            self._trees, first, stop, tiles, n_rows, at_a_time, *scratch, totals, leaves
        )

    def _use_features(self, forest: Any, columns: Integers, cuts: Floats) -> None:
        self._columns, self._cuts, self._lookups = columns.astype(np.int64), cuts, forest.lookups
        n = len(columns)
        first_bin = np.empty((n, binning.ZONES), np.uint8)
        self._zones = binning.Zones(np.empty(n), first_bin, np.empty(n, np.int64))
        binning.find_zones(cuts, 1 + (cuts < np.inf).sum(axis=1), self._zones)


def _numeric_features(
    column: Codes, threshold: Floats
) -> tuple[Integers, Floats, Integers, Integers]:
    """Each feature's column and cuts, and each split's feature and last bin on the left."""
    # Hashing first leaves only the few distinct pairs to be sorted.
    numbers, thresholds = pd.factorize(threshold, sort=True)
    n = max(1, len(thresholds))
    pair_of_split, pairs = pd.factorize(column.astype(np.int64) * n + numbers, sort=True)
    columns = pairs // n
    bins = (np.arange(len(pairs)) - np.searchsorted(columns, columns)) % MAX_CUTS
    features = np.cumsum(bins == 0) - 1
    cuts = np.full((np.count_nonzero(bins == 0), MAX_BINS + 1), np.inf)
    cuts[features, bins] = thresholds[pairs % n]
    return columns[bins == 0], cuts, features[pair_of_split], bins[pair_of_split]
