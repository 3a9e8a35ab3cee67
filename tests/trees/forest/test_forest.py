"""The packed predictor against a plain walk, on random forests."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from dclassify.data.block import Block
from dclassify.trees.forest import LEAF, Forest, Lookup

SCHEMA_LEVELS = np.array([0, 0, 5, 300])
N_LEVELS = np.array([0, 0, 5, 255, 0])


def random_forest(split_counts, width):
    random = np.random.default_rng(0)
    columns, lefts = [], []
    for n_splits in split_counts:
        column, left = np.full((2, 2 * n_splits + 1), LEAF)
        for pair in range(n_splits):
            parent = random.choice(np.flatnonzero(column[: 2 * pair + 1] == LEAF))
            column[parent] = random.choice(5, p=[0.6, 0.2, 0.05, 0.05, 0.1])
            left[parent] = 2 * pair + 1
        columns.append(column)
        lefts.append(left)
    column = np.concatenate(columns, dtype=np.int32)
    n = len(column)
    return Forest(
        roots=np.cumsum([0, *map(len, columns)]),
        column=column,
        left=np.concatenate(lefts, dtype=np.int32),
        threshold=np.where(random.random(n) < 0.05, np.inf, random.normal(size=n).round(3)),
        gap_right=random.random(n) < 0.5,
        output=random.integers(0, 4 - width, n, np.int32),
        value=random.normal(size=(n, width)),
        cover=np.ones(n, np.float32),
        n_levels=N_LEVELS,
        sides=random.integers(0, 2, np.append(N_LEVELS, 0)[column].sum(), np.uint8),
        lookups=(Lookup(3, random.normal(size=290)),),
    )


def random_rows(n):
    random = np.random.default_rng(1)
    numbers, levels = random.normal(size=(n, 2)).round(3), random.integers(0, [5, 300], (n, 2))
    return np.where(random.random((n, 4)) < 0.1, np.nan, np.hstack([numbers, levels]))


def plain_leaves(forest, values):
    values = np.column_stack([values, forest.lookups[0].apply(values[:, 3])])
    first_side = np.cumsum(forest.side_counts) - forest.side_counts

    def leaf(row, root):
        node = root
        while (column := forest.column[node]) != LEAF:
            if np.isnan(x := row[column]):
                right = forest.gap_right[node]
            elif n_levels := forest.n_levels[column]:
                right = forest.sides[first_side[node] + min(int(x), n_levels - 1)]
            else:
                right = x > forest.threshold[node]
            node = root + forest.left[node] + int(right)
        return node

    return np.array([[leaf(row, root) for root in forest.roots[:-1]] for row in values])


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("n_rows", [1, 300, 1200])
@pytest.mark.parametrize("split_counts", [[0], [3, 0, 20, 127, 128, 900]])
def test_it_reaches_the_leaves_of_a_plain_walk(split_counts, n_rows, width):
    forest, values = random_forest(split_counts, width), random_rows(n_rows)
    forest.check(SCHEMA_LEVELS, 3)
    leaves = plain_leaves(forest, values)
    assert np.array_equal(forest.leaves(Block.of(values)) + forest.roots[:-1], leaves)
    expected, totals = np.zeros((2, n_rows, 3))
    for nodes in leaves.T:
        outputs = forest.output[nodes, None] + np.arange(width)
        expected[np.arange(n_rows)[:, None], outputs] += forest.value[nodes]
    pickle.loads(pickle.dumps(forest)).add(Block.of(values), totals)
    assert np.array_equal(totals, expected)


def test_a_range_of_trees_is_a_shorter_forest():
    forest, block = random_forest([30, 30, 30], 1), Block.of(random_rows(200))
    ranged, shorter = np.zeros((2, 200, 3))
    forest.add(block, ranged, range(2))
    forest.first(2).check(SCHEMA_LEVELS, 3)
    forest.first(2).add(block, shorter)
    assert np.array_equal(ranged, shorter)


@pytest.mark.parametrize(
    ("name", "wrong"), [("left", 0), ("left", 60), ("column", 5), ("output", 3), ("sides", 2)]
)
def test_damaged_arrays_are_refused(name, wrong):
    forest = random_forest([30, 30], 1)
    array = getattr(forest, name).copy()
    array[0] = wrong
    with pytest.raises(ValueError, match=name):
        replace(forest, **{name: array}).check(SCHEMA_LEVELS, 3)
