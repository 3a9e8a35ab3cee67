"""Every split is the one that a plain search of the node's rows finds."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import sklearn.tree

import dclassify as dc
from tests.trees.plain import branches

CLASSIFIER, REGRESSOR = dc.DecisionTreeClassifier, dc.DecisionTreeRegressor


def impurity(criterion, outputs, weights):
    """`outputs` are class indicators or targets, a row each."""
    mean = np.average(outputs, axis=0, weights=weights)
    if criterion in ("gini", "squared_error"):
        return np.average((outputs - mean) ** 2, axis=0, weights=weights).sum()
    return entropy(mean)


def entropy(sizes):
    shares = np.array([size for size in sizes if size > 0]) / np.sum(sizes)
    return -(shares * np.log2(shares)).sum()


def gain_and_ratio(criterion, outputs, weights, sides):
    """The gain among the rows in some branch, scaled by their share of the weight."""
    known = np.any(sides, axis=0)
    before, *after = (
        weights[rows].sum() * impurity(criterion, outputs[rows], weights[rows])
        for rows in (known, *sides)
    )
    gain = (before - sum(after)) / weights.sum()
    return gain, gain / entropy([weights[rows].sum() for rows in sides])


def two_way_splits(x, is_category, missing="blend"):
    gaps = np.isnan(x)
    values = np.unique(x[~gaps])
    for size in range(1, len(values)):
        for chosen in combinations(values, size) if is_category else [values[:size]]:
            left, right = np.isin(x, chosen), ~np.isin(x, chosen) & ~gaps
            learned = [[left | gaps, right], [left, right | gaps]]
            yield from learned if missing == "learn" else [[left, right]]
    if missing == "learn":
        yield [~gaps, gaps]


def encoded(model, frame):
    return np.column_stack(
        [
            pd.Index(column.levels).get_indexer(frame[column.name])
            + frame[column.name].isna().map({True: np.nan, False: 0})
            if column.levels
            else frame[column.name]
            for column in model.schema_.columns
        ]
    )


def fractions_by_node(tree, values, weights):
    """How much of each row reaches each node, by the method's words."""
    fractions = {0: np.ones(len(values))}
    for node in np.flatnonzero(~tree.is_leaf):
        x, arrived = values[:, tree.column[node]], fractions[node]
        taken = branches(tree, node, x)
        sizes = np.bincount(taken, arrived * weights, 256)[: tree.n_children[node]]
        for branch, child in enumerate(tree.children(node)):
            share = np.where(
                arrived < 1 / 64, branch == sizes.argmax(), sizes[branch] / sizes.sum()
            )
            fractions[child] = arrived * np.where(taken == 255, share, taken == branch)
    return fractions


def make_table(n_classes, n_rows=300, gaps=0.15, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(n_rows, 3)).round(1), columns=["a", "b", "c"])
    level = random.integers(0, 5, n_rows)
    signal = frame["a"] + frame["b"].abs() + (level % 2) + random.normal(size=n_rows)
    frame["kind"] = pd.Series(level).map("level {}".format)
    frame = frame.mask(random.random(frame.shape) < [gaps, 0, gaps, gaps])
    target = pd.qcut(signal, n_classes, labels=False) if n_classes else signal
    return frame, target.to_numpy(), random.uniform(1, 3, n_rows)


def outputs_of(target):
    return target[:, None] if target.dtype.kind == "f" else np.eye(target.max() + 1)[target]


@pytest.mark.parametrize("missing", ["blend", "learn"])
@pytest.mark.parametrize(
    ("criterion", "n_classes"),
    [
        ("gini", 2),
        ("gini", 4),
        ("entropy", 2),
        ("entropy", 3),
        ("gain_ratio", 2),
        ("squared_error", 0),
    ],
)
def test_each_node_takes_the_best_split_of_its_weighted_fractions(criterion, n_classes, missing):
    frame, target, row_weights = make_table(n_classes)
    if n_classes > 2:  # the grouping of levels is then a heuristic
        frame = frame.drop(columns="kind")
    kind = CLASSIFIER if n_classes else REGRESSOR
    model = kind(criterion=criterion, max_depth=3, missing=missing, random_state=0)
    model.fit(frame, target, row_weights)
    tree, all_values = model.tree_, encoded(model, frame)
    assert tree.n_leaves >= 6
    for node, fractions in fractions_by_node(tree, all_values, row_weights).items():
        rows = fractions > 0
        values, outputs = all_values[rows], outputs_of(target)[rows]
        weights = (fractions * row_weights)[rows]
        assert tree.rows[node] == pytest.approx(fractions.sum(), rel=1e-3)
        assert tree.weight[node] == pytest.approx(weights.sum(), rel=1e-3)
        assert tree.value[node] == pytest.approx(np.average(outputs, 0, weights), abs=1e-3)
        assert tree.impurity[node] == pytest.approx(impurity(criterion, outputs, weights), abs=1e-3)
        if tree.is_leaf[node]:
            continue
        best = [
            max(
                (
                    gain_and_ratio(criterion, outputs, weights, sides)
                    for sides in two_way_splits(x, is_category, missing)
                    if min(weights[side].sum() for side in sides) >= 1
                ),
                default=None,
            )
            for x, is_category in zip(values.T, model.schema_.is_category, strict=True)
        ]
        best = [pair for pair in best if pair]
        taken = branches(tree, node, values[:, tree.column[node]])
        gain, ratio = gain_and_ratio(criterion, outputs, weights, [taken == 0, taken == 1])
        if criterion == "gain_ratio":
            average = np.mean([each for each, _ in best]) - 1e-9
            assert ratio == pytest.approx(max(r for each, r in best if each >= average), rel=1e-3)
        else:
            assert gain == pytest.approx(max(best)[0], rel=1e-3)


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "DecisionTreeRegressor"])
@pytest.mark.parametrize(
    "limit",
    [
        {"max_depth": 3},
        {"min_samples_leaf": 40},
        {"min_samples_leaf": 0.1},
        {"min_samples_split": 150},
        {"min_weight_fraction_leaf": 0.08},
        {"min_impurity_decrease": 0.01},
        {"max_leaf_nodes": 9},
    ],
    ids=str,
)
def test_limits_mean_what_they_do_in_scikit_learn(name, limit):
    frame, target, weights = make_table(3 if "Classifier" in name else 0, 600, gaps=0)
    numbers = frame.drop(columns="kind")
    ours = getattr(dc, name)(**limit, random_state=0).fit(numbers, target, weights)
    theirs = getattr(sklearn.tree, name)(**limit, random_state=0).fit(numbers, target, weights)
    assert ours.get_n_leaves() == theirs.get_n_leaves() > 3
    assert ours.get_depth() == theirs.get_depth()
    np.testing.assert_allclose(ours.predict(numbers), theirs.predict(numbers), atol=1e-9)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)


def test_gain_ratio_passes_over_a_lopsided_split_of_less_than_average_gain():
    target = np.repeat([0, 1], 50)
    frame = pd.DataFrame({"rare": np.arange(100) < 8, "even": target.copy()})
    frame.loc[35:64, "even"] = 1 - target[35:65]
    outputs, weights = outputs_of(target), np.ones(100)
    rare, even = (
        gain_and_ratio("entropy", outputs, weights, [x == 0, x == 1]) for x in frame.to_numpy(int).T
    )
    assert rare[0] < even[0]
    assert rare[1] > even[1]
    assert CLASSIFIER(criterion="gain_ratio").fit(frame, target).tree_.column[0] == 1


def test_levels_of_several_classes_are_grouped_along_their_first_component():
    random = np.random.default_rng(0)
    shares = random.dirichlet(np.ones(4), 12)
    levels = random.integers(0, 12, 3000)
    target = (random.random(3000)[:, None] > shares.cumsum(axis=1)[levels]).sum(axis=1)
    frame = pd.DataFrame({"kind": [f"level {level}" for level in levels]})
    outputs, weights = outputs_of(target), np.ones(3000)
    by_row = pd.DataFrame(outputs).groupby(levels).transform("mean").to_numpy()
    along = by_row @ np.linalg.eigh(np.cov(by_row.T))[1][:, -1]
    best = max(gain_and_ratio("gini", outputs, weights, s) for s in two_way_splits(along, False))
    stops = CLASSIFIER(max_depth=1).fit(frame, target).apply(frame)
    assert gain_and_ratio("gini", outputs, weights, [stops == 1, stops == 2]) == pytest.approx(best)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "gain_ratio"])
@pytest.mark.parametrize("as_text", [False, True])
def test_a_multiway_split_has_a_branch_for_each_real_difference(criterion, as_text):
    x = np.tile(np.arange(12), 20)
    frame = pd.DataFrame({"x": x.astype(str) if as_text else x})
    model = CLASSIFIER(criterion=criterion, max_branches=10).fit(frame, x // 3)
    assert model.tree_.n_children.tolist() == [4, 0, 0, 0, 0]
    np.testing.assert_array_equal(model.predict(frame), x // 3)
    assert model.set_params(max_branches=3).fit(frame, x // 3).tree_.n_children[0] == 3


def test_a_category_can_get_a_branch_per_level():
    x = np.tile(np.arange(30), 40)
    frame = pd.DataFrame({"x": x.astype(str)})
    model = REGRESSOR(max_branches=100, branch_penalty=0, max_depth=1).fit(frame, x * 7.0 % 30)
    assert model.get_n_leaves() == 30
    np.testing.assert_array_equal(model.predict(frame), x * 7.0 % 30)


def test_a_branch_is_added_only_if_its_gain_beats_the_penalty():
    x = np.repeat([0, 1, 2], 100)
    target = np.array([0.0, 1.0, 10.0])[x]
    removed_share = 200 * 0.25 / (300 * target.var())
    enough = removed_share / (np.log(300) / 300)
    for factor, n_leaves in ((0.99, 3), (1.01, 2)):
        model = REGRESSOR(max_depth=1, max_branches=3, branch_penalty=factor * enough)
        assert model.fit(x[:, None], target).get_n_leaves() == n_leaves


@pytest.mark.parametrize("max_branches", [2, 4])
def test_fragments_keep_their_rows_whole_and_do_not_multiply_without_end(max_branches):
    random = np.random.default_rng(0)
    values = np.where(random.random((500, 12)) < 0.7, np.nan, random.normal(size=(500, 12)))
    wide = {"max_branches": max_branches, "branch_penalty": 0} if max_branches > 2 else {}
    model = CLASSIFIER(**wide, missing="blend", random_state=0)
    tree = model.fit(values, random.integers(0, 2, 500)).tree_
    assert tree.rows[tree.is_leaf].sum() == 500
    assert tree.rows.min() >= 1
    assert tree.depth[-1] > 3


def test_size_limits_count_fractions_of_rows():
    frame, target, weights = make_table(2, gaps=0.4)
    tree = (
        CLASSIFIER(min_samples_leaf=7, missing="blend", random_state=0)
        .fit(frame, target, weights)
        .tree_
    )
    assert 7 <= tree.rows.min() < 9
    assert (tree.rows % 1 > 0).any()


def test_columns_that_are_constant_in_a_node_do_not_use_up_the_draw():
    one_hot = np.tile(np.eye(40), (3, 1))
    target = np.tile(np.arange(40) % 2, 3)
    model = CLASSIFIER(max_features=1, random_state=0).fit(one_hot, target)
    np.testing.assert_array_equal(model.predict(one_hot), target)


@pytest.mark.parametrize(("max_features", "n_drawn"), [(1, 1), ("sqrt", 3), (0.7, 7), (None, 10)])
def test_the_best_column_is_drawn_as_often_as_max_features_says(max_features, n_drawn):
    values = np.random.default_rng(0).normal(size=(100, 10))
    stump = CLASSIFIER(max_depth=1, max_features=max_features)
    bag = dc.BaggingClassifier(stump, 300, random_state=0).fit(values, values[:, 4] > 0)
    share = np.mean([member.tree_.column[0] == 4 for member in bag.estimators_])
    assert share == pytest.approx(n_drawn / 10, abs=0.07)


def test_a_split_that_gains_nothing_is_made_for_the_sake_of_the_next():
    values = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    assert CLASSIFIER().fit(values, [0, 1, 1, 0]).predict(values).tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize("scale", [1e-200, 1e-9, 0.3, 1e12, 1e200])
@pytest.mark.parametrize("n_classes", [0, 3])
def test_the_scale_of_the_weights_does_not_matter(scale, n_classes):
    frame, target, weights = make_table(n_classes, gaps=0)
    frame = frame.drop(columns="kind")
    model = (CLASSIFIER if n_classes else REGRESSOR)(max_depth=3, random_state=0)
    expected = model.fit(frame, target, weights).predict(frame)
    np.testing.assert_allclose(model.fit(frame, target, weights * scale).predict(frame), expected)


def test_a_tiny_weight_is_not_rounded_away():
    values, target = np.arange(4.0)[:, None], [0, 0, 0, 1]
    assert CLASSIFIER().fit(values, target, [1, 1, 1, 1e-30]).predict(values).tolist() == target


@pytest.mark.parametrize(("offset", "scale"), [(1e12, 1), (-1e9, 1), (0, 1e-150), (0, 1e150)])
def test_targets_may_lie_anywhere(offset, scale):
    frame, target, _ = make_table(0)
    target = target.round(2)
    model = REGRESSOR(max_depth=3, random_state=0)
    expected = model.fit(frame, target).predict(frame)
    moved = model.fit(frame, target * scale + offset).predict(frame)
    np.testing.assert_allclose((moved - offset) / scale, expected, atol=1e-3)


def test_a_tree_may_be_hundreds_of_levels_deep():
    values, target = np.eye(600), np.arange(600) % 2
    model = CLASSIFIER(random_state=0).fit(values, target)
    assert model.get_depth() == 300
    np.testing.assert_array_equal(model.predict(values), target)
