import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn import tree as peer

import dclassify as dc
from dclassify.data.block import Block
from dclassify.data.parts import as_features, encode_features
from dclassify.data.randomness import derive_seed, row_uniforms

FEATURES = ["size", "noise", "colour", "day"]


@pytest.fixture
def numbers():
    random = np.random.default_rng(0)
    X = random.integers(0, 40, (500, 4)).astype(float)
    return X, np.sin(X[:, 0] / 5) + X[:, 1] / 20 + random.normal(size=500), random.random(500) + 1


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "DecisionTreeRegressor"])
def test_the_path_and_its_trees_are_scikit_learns(name, numbers):
    X, y, weights = numbers
    y = np.digitize(y, [0.3, 1.5]) if "Classifier" in name else y
    ours, theirs = (getattr(library, name)(min_samples_leaf=12) for library in (dc, peer))
    path = ours.cost_complexity_pruning_path(X, y, weights)
    expected = theirs.cost_complexity_pruning_path(X, y, weights)
    assert len(path.ccp_alphas) > 15
    np.testing.assert_allclose(path.ccp_alphas, expected.ccp_alphas, atol=1e-9)
    np.testing.assert_allclose(path.impurities, expected.impurities, atol=1e-9)
    for alpha, n_leaves in list(zip(path.ccp_alphas, path.n_leaves, strict=True))[1::3]:
        ours.set_params(ccp_alpha=alpha).fit(X, y, weights)
        theirs.set_params(ccp_alpha=alpha + 1e-9).fit(X, y, weights)
        assert ours.get_n_leaves() == n_leaves == theirs.get_n_leaves()
        np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-7)


@pytest.mark.parametrize("alpha", [0.0005, 0.003, 0.02, 1.0])
def test_a_multiway_tree_with_gaps_is_pruned_to_its_least_cost(alpha, messy):
    model = dc.DecisionTreeClassifier(max_branches=4, branch_penalty=0.1, random_state=0)
    full = model.fit(messy[FEATURES], messy["target"]).tree_

    def least(node):
        alone = full.weight[node] / full.weight[0] * full.impurity[node] + alpha
        return alone if full.is_leaf[node] else min(alone, sum(map(least, full.children(node))))

    tree = model.set_params(ccp_alpha=alpha).fit(messy[FEATURES], messy["target"]).tree_
    cost = (tree.weight / tree.weight[0] * tree.impurity + alpha)[tree.is_leaf].sum()
    assert cost == pytest.approx(least(0))
    assert model.cost_complexity_pruning_path().n_leaves[0] == tree.n_leaves


def test_visits_count_rows_as_growth_did(messy):
    model = dc.DecisionTreeClassifier(max_depth=5, max_branches=3, random_state=0)
    tree = model.fit(messy[FEATURES], messy["target"]).tree_
    block = Block.of(encode_features(as_features(messy), model.schema_))
    (seen,) = tree.router.visits(block.values, np.arange(len(messy)))
    np.testing.assert_allclose(np.bincount(seen.nodes, seen.fractions), tree.rows, atol=0.01)


def test_reduced_error_pruning_leaves_the_smallest_tree_of_least_error(numbers):
    X, y, _ = numbers
    y = y > 1
    held = row_uniforms(derive_seed(4, "held out"), 0, len(y)) < 0.3
    full = dc.DecisionTreeClassifier(random_state=4).fit(X, y, ~held).tree_

    def best(node, rows):
        alone = (int((y[rows] != full.value[node].argmax()).sum()), 1)
        if full.is_leaf[node]:
            return alone
        left, right = full.children(node)
        goes_left = X[rows, full.column[node]] <= full.upper[left]
        below = np.add(best(left, rows[goes_left]), best(right, rows[~goes_left]))
        return min(alone, tuple(below))

    model = dc.DecisionTreeClassifier(
        pruning="reduced_error", validation_fraction=0.3, random_state=4
    ).fit(X, y)
    errors = (model.predict(X[held]) != y[held]).sum()
    assert (errors, model.get_n_leaves()) == best(0, np.flatnonzero(held))
    assert 1 < model.get_n_leaves() < full.n_leaves / 2


def test_one_row_cannot_be_held_out():
    with pytest.warns(UserWarning, match="too few rows"):
        model = dc.DecisionTreeRegressor(pruning="reduced_error").fit([[1.0]], [2.5])
    assert model.predict([[0.0]]) == [2.5]


def test_the_tree_of_least_error_on_its_fold_is_kept(messy, tmp_path):
    X, y = messy[FEATURES], messy["target"]
    model = dc.DecisionTreeClassifier(cv=3, cv_repeats=2, random_state=1).fit(X, y)
    errors, trees = [], []
    for train, test in dc.Folds(3, repeats=2, random_state=1).split(X, y):
        weights = np.isin(np.arange(len(y)), train)
        trees.append(dc.DecisionTreeClassifier(random_state=1).fit(X, y, weights))
        errors.append((trees[-1].predict(X.iloc[test]) != y.iloc[test]).mean())
    results = model.cv_results_
    np.testing.assert_allclose(results["error"], errors)
    assert results.loc[results["kept"], "error"].tolist() == [pytest.approx(min(errors))]
    assert model.tree_.rows[0] == trees[results["kept"].argmax()].tree_.rows[0]
    dc.save(model, tmp_path / "tree.dcm")
    pd.testing.assert_frame_equal(dc.load(tmp_path / "tree.dcm").cv_results_, results)


def test_folds_can_keep_groups_together(messy):
    model = dc.DecisionTreeRegressor(cv=dc.Folds(3, groups="day"), random_state=0)
    model.fit(messy[[*FEATURES, "amount"]], "amount")
    assert "day" not in model.schema_.names
    assert len(model.cv_results_) == 3


@pytest.mark.parametrize("strategy", ["partition", "replicate"])
def test_a_cluster_prunes_and_chooses_the_same_tree(strategy, messy, on_cluster, small_blocks):
    table = messy[[*FEATURES, "target"]]
    model = dc.DecisionTreeClassifier(
        cv=2, cv_repeats=2, pruning="reduced_error", ccp_alpha=1e-3, random_state=0
    )
    expected = model.fit(table, "target").tree_
    with on_cluster(), dask.config.set({"dclassify.strategy": strategy}):
        tree = model.fit(dd.from_pandas(table, npartitions=3), "target").tree_
    np.testing.assert_equal(tree.arrays(), expected.arrays())


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"ccp_alpha": -1}, "ccp_alpha"),
        ({"pruning": "reduced-error"}, "Did you mean 'reduced_error'"),
        ({"validation_fraction": 1}, "validation_fraction"),
        ({"cv": 1}, "number of folds"),
        ({"cv": 1000}, "Use fewer folds"),
        ({"cv_repeats": 2}, "Set cv too"),
    ],
)
def test_bad_parameters_are_named(parameters, message, messy):
    with pytest.raises(ValueError, match=message):
        dc.DecisionTreeClassifier(**parameters).fit(messy, "target")


def test_pruning_adult(shared_table):
    adult = shared_table("adult")
    train, test = adult[:32_561], adult[32_561:]
    full = dc.DecisionTreeClassifier(random_state=0).fit(train, "target")
    model = dc.DecisionTreeClassifier(ccp_alpha=1e-4, random_state=0).fit(train, "target")
    assert model.get_n_leaves() < full.get_n_leaves() / 10
    assert (model.predict(test) != test["target"]).mean() <= 0.148
