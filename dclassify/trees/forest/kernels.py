"""Send tiles of rows through trees, with no branch that depends on the data.

A small tree is *swept*: each split in turn moves the rows that are at it, 32 or more to an
instruction. A large tree is *walked*: all rows of a tile take each step together, so that the
processor overlaps their loads. Both ways reach the same leaves.
"""

from typing import NamedTuple

import numpy as np

from dclassify.data.binning import Zones, assign
from dclassify.data.types import Bytes, Codes, Floats, Integers
from dclassify.jit import inlined, nonallocating_kernel

TILE = 256

# A row goes to node `left + sides[step.sides + code]`. A leaf's step leads back to the leaf.
STEP = np.dtype([("left", "u4"), ("codes", "u4"), ("sides", "u4")])
# Read from place 255 - b, this says whether a code is above b.
STEP_SIDES = np.repeat(np.array([0, 1], np.uint8), 256)

# The time that a row takes, in that of sweeping one numeric split.
CATEGORICAL_SWEEP_COST = 14.0
WALKING_STEP_COST = 32.0
MIN_SWEPT_ROWS = 128


class Trees(NamedTuple):
    roots: Integers
    steps: np.ndarray
    sides: Bytes
    depths: Floats  # per tree: the mean depth of a row's leaf, and the cost of a sweep
    output: Codes
    value: Floats


@nonallocating_kernel
def survey(
    roots: Integers, steps: np.ndarray, cover: Floats, depth: Integers, depths: Floats
) -> None:
    for tree in range(len(depths)):
        root, size = roots[tree], roots[tree + 1] - roots[tree]
        total = weighted = 0.0
        cost, depth[0] = (0.0 if size <= 256 else np.inf), 0
        for node in range(size):
            step = steps[root + node]
            if step["left"] == node:
                weight = cover[root + node] if 0 < cover[root + node] < np.inf else 1e-9
                total, weighted = total + weight, weighted + weight * depth[node]
            else:
                depth[step["left"]] = depth[step["left"] + 1] = depth[node] + 1
                cost += 1.0 if step["sides"] < 256 else CATEGORICAL_SWEEP_COST
        depths[tree, 0], depths[tree, 1] = weighted / total, cost


@nonallocating_kernel
def fill_tiles(
    strip: Floats,
    first_row: int,
    columns: Integers,
    cuts: Floats,
    zones: Zones,
    found: np.ndarray,
    bins: Bytes,
    tiles: Bytes,
) -> None:
    """Encode a strip of rows. `found` and `bins` are working memory for one feature."""
    for feature in range(len(columns)):
        own, column = slice(feature, feature + 1), columns[feature]
        own_zones = Zones(zones.scale[own], zones.first_bin[own], zones.most_cuts[own])
        assign(strip[column : column + 1], cuts[own], own_zones, found, bins)
        done = 0
        while done < len(bins):
            index, place = divmod(first_row + done, TILE)
            codes = bins[done : done + TILE - place]
            above = tiles[index, 2 * feature * TILE + place :]
            for row in range(len(codes)):
                above[row] = codes[row, 0]
            below = above[TILE:]
            for row in range(len(codes)):
                below[row] = above[row] + 1  # this moves the code of a gap from 255 to 0
            done += len(codes)


@inlined
def _sweep(steps: np.ndarray, sides: Bytes, tile: Bytes, n_rows: int, at: Bytes) -> None:
    for row in range(TILE):
        at[row] = 0
    for node in range(len(steps)):
        step = steps[node]
        left, here, first = np.uint8(step["left"]), np.uint8(node), np.uintp(step["codes"])
        if left == here:
            continue
        if step["sides"] < 256:
            last_left = np.uint8(255 - step["sides"])
            for row in range(TILE):  # a fixed length unrolls; the rows past the end do no harm
                child = np.uint8(left + (tile[first + np.uintp(row)] > last_left))
                at[row] = max(at[row], child if at[row] == here else np.uint8(0))
        else:
            table = np.uintp(step["sides"])
            for row in range(n_rows):
                child = np.uint8(left + sides[table + tile[first + np.uintp(row)]])
                at[row] = max(at[row], np.uint8(child * (at[row] == here)))


@inlined
def _step(step: np.void, sides: Bytes, tile: Bytes, row: np.uintp) -> np.uint32:
    return np.uint32(step["left"] + sides[step["sides"] + tile[step["codes"] + row]])


@inlined
def _walk(
    steps: np.ndarray, sides: Bytes, tile: Bytes, n_rows: int, depth: float, scratch: np.ndarray
) -> None:
    """Take all rows as deep as most go, and then only those that have not reached a leaf."""
    at, moving = scratch[0], scratch[1]
    for row in range(n_rows):
        at[row] = _step(steps[0], sides, tile, np.uintp(row))
    for _ in range(1, int(depth + 0.5)):
        for row in range(n_rows):
            at[row] = _step(steps[at[row]], sides, tile, np.uintp(row))
    n_moving = np.uintp(0)
    for row in range(n_rows):
        moving[n_moving] = row
        n_moving += np.uintp(steps[at[row]]["left"] != at[row])
    while n_moving:
        kept = np.uintp(0)
        for place in range(n_moving):
            moving[kept] = walker = moving[place]
            at[walker] = node = _step(steps[at[walker]], sides, tile, np.uintp(walker))
            kept += np.uintp(steps[node]["left"] != node)
        n_moving = kept


@inlined
def _add_leaves(at: np.ndarray, output: Codes, value: Floats, totals: Floats) -> None:
    if value.shape[1] == 1:
        for row in range(len(totals)):
            totals[row, np.uint32(output[at[row]])] += value[at[row], 0]
        return
    for row in range(len(totals)):
        leaf, sums = value[at[row]], totals[row, output[at[row]] :]
        for place in range(len(leaf)):
            sums[place] += leaf[place]


@nonallocating_kernel
def predict(
    trees: Trees,
    first: int,
    stop: int,
    tiles: Bytes,
    n_rows: int,
    at_a_time: int,
    scratch: np.ndarray,
    small_nodes: Bytes,
    totals: Floats,
    leaves: Codes,
) -> None:
    """Add the leaves of the trees `first` to `stop - 1` to `totals`, or write them to `leaves`."""
    at = scratch[0]
    for first_tile in range(0, len(tiles), at_a_time):
        for tree in range(first, stop):
            nodes = slice(trees.roots[tree], trees.roots[tree + 1])
            steps, depth = trees.steps[nodes], trees.depths[tree, 0]
            is_small = trees.depths[tree, 1] < (depth + 1) * WALKING_STEP_COST
            for index in range(first_tile, min(first_tile + at_a_time, len(tiles))):
                start = index * TILE
                n = min(TILE, n_rows - start)
                if is_small and n >= MIN_SWEPT_ROWS:
                    _sweep(steps, trees.sides, tiles[index], n, small_nodes)
                    for row in range(n):
                        at[row] = small_nodes[row]
                else:
                    _walk(steps, trees.sides, tiles[index], n, depth, scratch)
                if len(leaves):
                    found = leaves[tree, start:]
                    for row in range(n):
                        found[row] = at[row]
                else:
                    sums = totals[start : start + n]
                    _add_leaves(at, trees.output[nodes], trees.value[nodes], sums)
