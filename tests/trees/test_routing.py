"""Where rows go in a fitted tree, and what they get if they match no branch."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dclassify as dc
from dclassify.data.bins import find_bins
from dclassify.data.block import Block
from dclassify.data.parts import encode_features
from dclassify.data.table import Table
from dclassify.trees.kernels.layout import NO_BRANCH
from dclassify.trees.routing import UNMATCHED
from tests.trees.plain import branches

CLASSIFIER, REGRESSOR = dc.DecisionTreeClassifier, dc.DecisionTreeRegressor


def plain_answer(tree, row, unmatched, node=0):
    if tree.is_leaf[node]:
        return tree.value[node]
    children = tree.children(node)
    branch = branches(tree, node, row[[tree.column[node]]])[0]
    if branch != NO_BRANCH:
        return plain_answer(tree, row, unmatched, children[branch])
    if unmatched == "children":
        answers = [plain_answer(tree, row, unmatched, child) for child in children]
        return np.average(answers, axis=0, weights=tree.weight[children])
    return tree.value[node] * (1 if unmatched == "node" else np.nan)


def bins_of(data, target):
    with Table(data, target, task="classification") as table:
        return table.run(find_bins(table.rows))


def block_of(model, frame):
    return Block.of(encode_features(frame, model.schema_))


@pytest.mark.parametrize("unmatched", UNMATCHED)
@pytest.mark.parametrize("max_branches", [2, 4])
@pytest.mark.parametrize("missing", ["learn", "blend"])
def test_values_and_bins_lead_where_a_plain_walk_does(messy, unmatched, max_branches, missing):
    penalty = 0.2 if max_branches > 2 else 1.0
    member = CLASSIFIER(max_branches=max_branches, branch_penalty=penalty, missing=missing)
    bag = dc.BaggingClassifier(member, 4, random_state=0)
    bag.fit(messy[:200].drop(columns="amount"), "target")
    trees = [member.tree_ for member in bag.estimators_]
    by_values, by_bins = block_of(bag, messy), block_of(bag, messy)
    bins_of(messy[:200].drop(columns="amount"), "target").of(by_bins)
    for tree in trees[:2]:
        expected = np.array([plain_answer(tree, row, unmatched) for row in by_values.values])
        for block in (by_values, by_bins):
            labels, values = tree.router.labels_and_values(block, unmatched)
            np.testing.assert_allclose(values, expected)
            likeliest = np.where(np.isnan(values[:, 0]), -1, values.argmax(axis=1))
            np.testing.assert_array_equal(labels, likeliest)
            np.testing.assert_array_equal(tree.router.labels(block, unmatched), likeliest)
        np.testing.assert_array_equal(tree.router.stops(by_bins), tree.router.stops(by_values))
    assert "values" not in vars(by_bins)


@pytest.mark.parametrize("unmatched", UNMATCHED)
@pytest.mark.parametrize(
    "member",
    [CLASSIFIER(), CLASSIFIER(missing="blend"), CLASSIFIER(max_branches=3), REGRESSOR()],
    ids=repr,
)
def test_trees_together_give_the_sum_of_their_answers(messy, member, unmatched, monkeypatch):
    monkeypatch.setattr("dclassify.trees.committee.STOPS_AT_A_TIME", 1)
    has_classes = isinstance(member, CLASSIFIER)
    kind = dc.BaggingClassifier if has_classes else dc.BaggingRegressor
    bag = kind(member._unfitted().set_params(unmatched=unmatched), 3, random_state=0)
    target = messy["target"] if has_classes else messy["amount"].round()
    bag.fit(messy.drop(columns=["target", "amount"])[:200], target[:200])
    block = block_of(bag, messy.assign(noise=messy["noise"].mask(messy.index % 9 == 0)))
    first, trees = bag.estimators_[0], [each.tree_ for each in bag.estimators_]
    values = np.array([tree.router.values(block, unmatched) for tree in trees])
    totals, n_deciding = first._total_answers(bag.estimators_, block, None)
    np.testing.assert_allclose(totals, np.nansum(values, axis=0), atol=1e-12)
    np.testing.assert_array_equal(n_deciding, (~np.isnan(values[:, :, 0])).sum(axis=0))
    if has_classes:
        labels = np.array([tree.router.labels(block, unmatched) for tree in trees])
        votes = np.tensordot([1, 2, 4], labels[:, :, None] == np.arange(3), 1)
        totals, _ = first._total_answers(bag.estimators_, block, [1.0, 2.0, 4.0])
        np.testing.assert_array_equal(totals, votes)


def test_rows_go_by_values_if_their_bins_lack_a_threshold():
    random = np.random.default_rng(0)
    model = REGRESSOR().fit(random.random((200, 1)), random.random(200))
    values = random.random((1000, 1))
    block = Block.of(values)
    bins_of(values, values[:, 0] > 0.5).of(block)
    np.testing.assert_array_equal(model._predict(block), model.predict(values))


@pytest.mark.parametrize("colour", [None, "never seen", "green"], ids=str)
def test_unmatched_can_be_changed_after_training(colour):
    rows = [(0, "red", 0, 10.0)] * 6 + [(0, "blue", 0, 20.0), (0, "blue", 1, 24.0)]
    rows += [(1, name, 0, 500.0) for name in ("red", "blue", "green")]
    frame = pd.DataFrame(rows, columns=["side", "colour", "flag", "target"])
    model = REGRESSOR(random_state=0)
    model.fit(frame, "target")
    query = pd.DataFrame({"side": [0], "colour": [colour], "flag": [1]})
    assert model.predict(query)[0] == pytest.approx(0.75 * 10 + 0.25 * 24)
    assert model.set_params(unmatched="node").predict(query)[0] == pytest.approx(13)
    assert np.isnan(model.set_params(unmatched="undecided").predict(query)[0])
    assert not model.tree_.is_leaf[model.apply(query)[0]]
    with pytest.raises(ValueError, match="unmatched"):
        model.set_params(unmatched="guess").predict(query)


def test_an_undecided_row_has_no_label_and_is_never_right():
    model = CLASSIFIER(unmatched="undecided").fit([[0.0], [1.0]], ["a", "b"])
    assert model.predict([[0.0], [np.nan]]).tolist() == ["a", None]
    assert np.isnan(model.predict_proba([[np.nan]])).all()
    assert model.score([[0.0], [np.nan]], ["a", "a"]) == 0.5


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=40))
def test_thresholds_tell_any_two_training_values_apart(numbers):
    numbers = np.array(numbers)
    values = np.unique(np.append(numbers, np.nextafter(numbers, 0)))[:, None]
    target = np.arange(len(values)) % 2
    np.testing.assert_array_equal(CLASSIFIER().fit(values, target).predict(values), target)


@pytest.mark.parametrize("max_bins", [2, 16, 255])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_training_rows_reach_the_leaves_that_counted_them(max_bins, dtype):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.lognormal(0, [0.001, 1, 8], (3000, 3)).astype(dtype))
    frame = frame.add_prefix("x").assign(name=random.integers(0, 400, 3000).astype(str))
    model = CLASSIFIER(max_bins=max_bins, max_branches=3, max_depth=9, random_state=0)
    tree = model.fit(frame, random.integers(0, 3, 3000)).tree_
    arrived = np.bincount(model.apply(frame), minlength=len(tree))
    np.testing.assert_array_equal(arrived, tree.rows * tree.is_leaf)


def test_a_tree_without_splits_answers_with_the_base_rates():
    model = dc.BaggingClassifier(CLASSIFIER(max_depth=0), 4, voting="soft", random_state=0)
    model.fit(np.arange(1000.0)[:, None], np.arange(1000) % 4 == 0)
    shares = model.predict_proba(np.full((600, 1), np.nan))
    np.testing.assert_allclose(shares, np.tile([0.75, 0.25], (600, 1)), atol=0.03)
