"""However a tree is grown, it is the same tree."""

from functools import partial

import dask
import numpy as np
import pytest

import dclassify as dc
from dclassify.data.block import Block
from dclassify.data.table import Table
from dclassify.trees import blockwise, growth, subtrees
from dclassify.trees.growth import best_splits, grow
from dclassify.trees.kernels import layout
from dclassify.trees.schedule import Schedule
from dclassify.trees.settings import Settings
from tests.trees.plain import branches

CLASSIFIER, REGRESSOR = dc.DecisionTreeClassifier, dc.DecisionTreeRegressor
MODELS = [
    CLASSIFIER(),
    CLASSIFIER(criterion="entropy", max_depth=4, min_samples_leaf=3),
    CLASSIFIER(criterion="gain_ratio", max_branches=4, branch_penalty=0.2),
    CLASSIFIER(max_features=2, max_leaf_nodes=20, class_weight="balanced"),
    CLASSIFIER(missing="blend", max_branches=3, max_bins=3),
    REGRESSOR(max_features=1),
    REGRESSOR(missing="blend", max_bins=3),
    REGRESSOR(max_branches=3, min_samples_leaf=2, max_leaf_nodes=30),
]


def fitted(model, table):
    model = model._seeded(3)
    target = table["target" if isinstance(model, CLASSIFIER) else "amount"]
    weights = np.random.default_rng(1).lognormal(size=len(table))
    return model.fit(table.drop(columns=["target", "amount"]), target, weights).tree_


def assert_same(tree, other):
    for name, array in tree.arrays().items():
        np.testing.assert_array_equal(array, getattr(other, name), err_msg=name)


def hand_over_at(monkeypatch, n_rows):
    monkeypatch.setattr(
        Schedule, "of", lambda context, *_: Schedule(context.plan.max_depth, n_rows)
    )


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("n_rows", [0, 60])
def test_passes_and_depth_first_growth_agree(model, n_rows, messy, small_blocks, monkeypatch):
    expected = fitted(model, messy)
    hand_over_at(monkeypatch, n_rows)
    assert expected.n_leaves > 8
    assert_same(fitted(model, messy), expected)


def test_a_limit_may_be_a_narrow_integer(messy):
    assert_same(*(fitted(CLASSIFIER(max_leaf_nodes=n), messy) for n in (np.int8(100), 100)))


@pytest.mark.parametrize("model", MODELS[:3], ids=repr)
@pytest.mark.parametrize("pool_size", [0, 3])
def test_histogram_subtraction_changes_nothing(model, pool_size, messy, monkeypatch):
    expected = fitted(model, messy)
    monkeypatch.setattr(subtrees, "POOL_SIZE", pool_size)
    assert_same(fitted(model, messy), expected)


@pytest.mark.parametrize("model", MODELS[::2], ids=repr)
def test_threads_that_share_one_block_grow_the_same_tree(model, messy, monkeypatch):
    expected = fitted(model, messy)
    hand_over_at(monkeypatch, 60)
    monkeypatch.setattr(blockwise, "ROWS_PER_THREAD", 10)
    monkeypatch.setattr(growth, "BYTES_PER_THREAD", 0)
    with dask.config.set({"dclassify.threads": 3}):
        assert_same(fitted(model, messy), expected)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_large_histogram_counted_in_batches_gives_the_same_tree(model, messy, monkeypatch):
    expected = fitted(model, messy)
    monkeypatch.setattr(subtrees, "POOL_SIZE", 0)
    monkeypatch.setattr(layout, "HISTOGRAM_BYTES", 0)
    monkeypatch.setattr(layout, "BATCH_BYTES", 0)
    assert_same(fitted(model, messy), expected)


@pytest.mark.parametrize("n_rows", [0, 60])
def test_both_ways_of_growing_zoom_in_on_small_targets_alike(n_rows, messy, monkeypatch):
    messy["amount"] *= np.where(messy["noise"] > 1, 1e12, np.where(messy["noise"] < -1, 1e-9, 1))
    expected = fitted(REGRESSOR(), messy)
    hand_over_at(monkeypatch, n_rows)
    assert_same(fitted(REGRESSOR(), messy), expected)


def test_blocks_that_lose_their_entries_rebuild_them(messy, small_blocks, monkeypatch):
    expected = fitted(MODELS[2], messy)
    hand_over_at(monkeypatch, 30)
    recall = Block.recall
    monkeypatch.setattr(Block, "recall", lambda b, *key: recall(b, *key) if b.index % 2 else None)
    assert_same(fitted(MODELS[2], messy), expected)


def test_a_pass_can_be_repeated(messy, small_blocks, monkeypatch):
    def add_after_a_failed_try(space, n_levels, wanted, zooms, counts, block):
        lost = blockwise.Counts(*(array.copy() for array in vars(counts).values()))
        blockwise.add_block(space, n_levels, wanted, zooms, lost, block)
        blockwise.add_block(space, n_levels, wanted, zooms, counts, block)

    expected = fitted(MODELS[1], messy)
    hand_over_at(monkeypatch, 0)
    monkeypatch.setattr("dclassify.trees.growth.add_block", add_after_a_failed_try)
    assert_same(fitted(MODELS[1], messy), expected)


def test_a_shallow_tree_of_a_partitioned_table_gathers_no_rows(messy, small_blocks, monkeypatch):
    expected = fitted(MODELS[1], messy)
    monkeypatch.delattr("dclassify.trees.growth.gather")
    with dask.config.set({"dclassify.strategy": "partition"}):
        assert_same(fitted(MODELS[1], messy), expected)


def takes_second_branch(tree, block):
    return branches(tree, 0, block.values[:, tree.column[0]]) == 1


@pytest.mark.parametrize("strategy", ["partition", "replicate"])
def test_workers_grow_the_trees_that_threads_do(strategy, messy, small_blocks, on_cluster):
    for model in MODELS:
        with dask.config.set({"dclassify.threads": 1}):
            expected = fitted(model, messy)
        with dask.config.set({"dclassify.strategy": strategy, "dclassify.threads": 3}):
            assert_same(fitted(model, messy), expected)
            with on_cluster():
                assert_same(fitted(model, messy), expected)


def test_a_subtree_grown_within_a_node_is_the_one_that_was_there(messy):
    features = messy[["size", "noise", "colour"]].fillna({"size": 0, "colour": "red"})
    with Table(features, messy["amount"], task="regression") as table:
        tree = table.run(grow(table.rows, Settings("squared_error", max_depth=2), 0))
        stump = Settings("squared_error", max_depth=1)
        subtree = table.run(grow(table.rows, stump, 0, within=partial(takes_second_branch, tree)))
    nodes = [2, *tree.children(2)]
    np.testing.assert_array_equal(subtree.rows, tree.rows[nodes])
    np.testing.assert_allclose(subtree.value, tree.value[nodes])


def test_best_splits_are_those_of_each_column_alone(messy):
    features = messy[["size", "noise", "colour"]]
    with Table(features, messy["target"], task="classification") as table:
        splits = table.run(best_splits(table.rows, Settings()))
    assert list(splits) == [0, 1, 2]
    for column, (_, stump) in splits.items():
        alone = CLASSIFIER(max_depth=1).fit(features.iloc[:, [column]], messy["target"]).tree_
        np.testing.assert_array_equal(stump.value, alone.value)
    gain, stump = splits[1]  # no value is missing, so the gain is the whole fall in impurity
    after = stump.weight[1:] @ stump.impurity[1:] / stump.weight[0]
    assert gain == pytest.approx(stump.impurity[0] - after)
