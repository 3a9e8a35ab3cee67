from itertools import combinations

import dask
import numpy as np
import pandas as pd
import pytest
from scipy.spatial import distance as formulas
from sklearn import tree as peer

import dclassify as dc
from dclassify.trees.dispersion import growth, search


def chebyshev(targets, means):
    return np.abs(targets - means).max(axis=-1)


def euclidean(targets, means):
    return np.sqrt(((targets - means) ** 2).sum(axis=1))


ORACLES = {
    "euclidean": "euclidean",
    "manhattan": "cityblock",
    "cosine": "cosine",
    chebyshev: "chebyshev",
    lambda a, b: abs(a[0] - b[0]) + abs(a[1] - b[1]) + abs(a[2] - b[2]): "cityblock",
}


def mass(metric, targets, weights):
    mean = np.average(targets, axis=0, weights=weights)
    return weights @ formulas.cdist(targets, [mean], metric)[:, 0] ** 2


def two_targets(messy):
    return messy[["size", "noise", "colour"]], messy[["amount"]].assign(other=messy["noise"] ** 2)


def every_split(X):
    for name, column in X.items():
        values = sorted(column.dropna().unique())
        if name == "kind":
            lefts = (left for n in range(1, len(values)) for left in combinations(values, n))
        else:
            lefts = (values[:n] for n in range(1, len(values)))
        yield from ((name, column.isin(left).to_numpy()) for left in lefts)


@pytest.mark.parametrize("distance", ORACLES)
@pytest.mark.parametrize("seed", range(4))
def test_the_root_split_is_that_of_an_exhaustive_search(distance, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(60, 3)), columns=list("abc"))
    X["b"] = X["b"].mask(random.random(60) < 0.2)
    if distance != "euclidean":  # its groups follow one order of the levels
        X["kind"] = random.choice(list("pqrstu"), 60)
    Y, weights = random.standard_t(3, (60, 3)) + 1, random.random(60) + 1
    emphasis = np.array([1, 4, 0.5])

    def gain(split):
        known = X[split[0]].notna().to_numpy()
        sides = (known, split[1], known & ~split[1])
        whole, *parts = (mass(ORACLES[distance], Y[s] * emphasis**0.5, weights[s]) for s in sides)
        return whole - sum(parts)

    name, left = max(every_split(X), key=gain)
    model = dc.DecisionTreeRegressor(max_depth=1, distance=distance, target_weights=emphasis)
    tree = model.set_params(missing="blend").fit(X, Y, weights).tree_
    assert model.schema_.names[tree.column[0]] == name
    stops = model.apply(X)
    np.testing.assert_array_equal(stops == stops[left][0], left)
    expected = mass(ORACLES[distance], Y * emphasis**0.5, weights) / weights.sum()
    assert tree.impurity[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    "limits",
    [
        {"max_depth": 4},
        {"max_leaf_nodes": 9},
        {"min_impurity_decrease": 0.5},
        {"ccp_alpha": 0.5},
        {"min_weight_fraction_leaf": 0.06},
    ],
    ids=str,
)
def test_a_function_for_the_euclidean_distance_grows_the_euclidean_tree(limits, messy):
    X, Y = two_targets(messy)
    X = X[["size", "noise"]]
    ours, expected = (
        dc.DecisionTreeRegressor(distance=distance, min_samples_leaf=8, **limits).fit(X, Y).tree_
        for distance in (euclidean, "euclidean")
    )
    assert expected.n_leaves > 4
    for name, array in expected.arrays().items():
        np.testing.assert_allclose(getattr(ours, name), array, rtol=2e-3, atol=2e-3, err_msg=name)


def test_more_branches_are_added_while_they_pay():
    step = np.arange(120) // 30
    X = pd.DataFrame({"x": np.arange(120.0), "level": [f"l{i // 10}" for i in range(120)]})
    Y = np.array([[0, 0], [9, 4], [14, 13], [20, 25]])[step] + 1e9
    for name in X:
        model = dc.DecisionTreeRegressor(distance="manhattan", max_branches=6).fit(X[[name]], Y)
        assert (model.get_depth(), model.get_n_leaves()) == (1, 4)
        np.testing.assert_array_equal(model.predict(X), Y)


def test_cosine_sees_directions_and_not_lengths(monkeypatch):
    monkeypatch.setattr(search, "PAIRS_PER_LEVEL", 0)  # the short list must find it too
    X = np.random.default_rng(0).integers(0, 200, (900, 3))
    Y = np.where(X[:, [0]] < 77, [1.0, 1.1], [1.1, 1.0]) * (1 + X[:, [1]] ** 2)
    tree = dc.DecisionTreeRegressor(distance="cosine").fit(X, Y).tree_
    assert (tree.n_leaves, tree.column[0], tree.upper[1]) == (2, 0, 76.5)


@pytest.mark.parametrize("limits", [{"max_depth": 5}, {"max_leaf_nodes": 12}], ids=str)
def test_passes_grow_the_tree_that_one_place_does(limits, messy, small_blocks, monkeypatch):
    model = dc.DecisionTreeRegressor(distance="manhattan", max_branches=3, random_state=0, **limits)
    expected = model.fit(*two_targets(messy)).tree_
    monkeypatch.setattr(growth, "SMALL_NODE", 50)
    for name, array in model.fit(*two_targets(messy)).tree_.arrays().items():
        np.testing.assert_allclose(array, getattr(expected, name), atol=1e-9, err_msg=name)


def test_a_cluster_grows_the_same_tree(messy, small_blocks, on_cluster, patch_everywhere):
    patch_everywhere(growth, "SMALL_NODE", 150)
    model = dc.DecisionTreeRegressor(
        distance=lambda a, b: abs(a - b).max(axis=1), max_depth=4, random_state=0
    )
    expected = model.fit(*two_targets(messy)).tree_
    with on_cluster(), dask.config.set({"dclassify.strategy": "partition"}):
        np.testing.assert_equal(model.fit(*two_targets(messy)).tree_.arrays(), expected.arrays())


def test_a_saved_tree_predicts_without_its_function(messy, tmp_path):
    X, Y = two_targets(messy)
    model = dc.DecisionTreeRegressor(distance=chebyshev, max_depth=4, pruning="reduced_error")
    dc.save(model.fit(X, Y), tmp_path / "tree.dcm")
    np.testing.assert_array_equal(dc.load(tmp_path / "tree.dcm").predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("distance", "message"),
    [("manhatan", "'manhattan'"), (lambda a, b: a - b, "one finite"), (lambda a, b: -1, "least 0")],
)
def test_a_bad_distance_is_refused(distance, message, messy):
    with pytest.raises(ValueError, match=message):
        dc.DecisionTreeRegressor(distance=distance).fit(*two_targets(messy))


def test_energy_efficiency_is_predicted_as_well_as_by_scikit_learn(shared_table):
    table = shared_table("energy_efficiency").sample(frac=1, random_state=0)
    X, Y = table.iloc[:, :-2], table.iloc[:, -2:].to_numpy()
    errors = np.zeros(2)
    for fold in range(5):
        test = np.arange(len(Y)) % 5 == fold
        for index, library in enumerate((dc, peer)):
            model = library.DecisionTreeRegressor(random_state=0).fit(X[~test], Y[~test])
            errors[index] += ((model.predict(X[test]) - Y[test]) ** 2).sum()
    assert errors[0] <= 1.1 * errors[1]
