import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn import neighbors

import dclassify as dc
from dclassify.neighbors import learned_space, voting
from dclassify.svm.metric import Metric

NUMBERS = ["size", "noise"]
FEATURES = [*NUMBERS, "colour"]


def brute_force(train, queries, weight, target, model):
    """Each training row's share in each query's answer, straight from the definitions."""
    power = 2 if model.metric == "euclidean" else 1
    distances = np.zeros((len(queries), len(train)))
    for name in NUMBERS:
        known = train[name].notna()
        mean = np.average(train[name][known], weights=weight[known])
        deviation = np.average((train[name][known] - mean) ** 2, weights=weight[known]) ** 0.5
        spread = {"standard": deviation, "minmax": np.ptp(train[name][known]), None: 1}
        gaps = np.subtract.outer(*(part[name].fillna(mean).to_numpy() for part in (queries, train)))
        distances += np.abs(gaps / spread[model.scale]) ** power
    asked, held = (part["colour"].fillna("?").to_numpy() for part in (queries, train))
    if target == "target":
        shares = pd.crosstab(
            held, train[target].to_numpy(), weight, aggfunc="sum", normalize="index"
        )
        gaps = shares.loc[asked].to_numpy()[:, None] - shares.loc[held].to_numpy()
        distances += (np.abs(gaps) ** power).sum(axis=2)
    else:
        distances += asked[:, None] != held
    distances **= 1 / power
    reach = np.sort(distances, axis=1)[:, [model.n_neighbors - 1]]
    votes = (distances <= reach * (1 + 1e-10)) * weight
    if model.weights == "distance":
        exact = distances == 0
        votes *= np.where(exact.any(axis=1, keepdims=True), exact, 1 / (distances + exact))
    return votes / votes.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize(("scale", "k"), [("standard", 1), ("minmax", 7), (None, 4)])
def test_equals_brute_force(messy, small_blocks, monkeypatch, metric, weights, scale, k):
    monkeypatch.setattr(voting, "MAX_SEGMENT_CELLS", 1000)
    monkeypatch.setattr(voting, "MAX_ANSWER_CELLS", 1000)
    train, queries = messy[:300], messy[280:]
    weight = np.random.default_rng(0).uniform(0.5, 2, 300)
    options = {"metric": metric, "weights": weights, "scale": scale}

    model = dc.KNeighborsClassifier(k, **options).fit(train[FEATURES], train["target"], weight)
    shares = brute_force(train, queries, weight, "target", model)
    expected = shares @ pd.get_dummies(train["target"]).to_numpy()
    np.testing.assert_allclose(model.predict_proba(queries), expected, atol=1e-12)

    model = dc.KNeighborsRegressor(k, **options).fit(train[FEATURES], train["amount"], weight)
    expected = brute_force(train, queries, weight, "amount", model) @ train["amount"].to_numpy()
    np.testing.assert_allclose(model.predict(queries), expected, atol=1e-10)


@pytest.mark.parametrize("n_columns", [3, 30])
def test_several_targets_equal_scikit_learn(n_columns):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(1500, n_columns)), random.normal(size=(1500, 2))
    ours = dc.KNeighborsRegressor(weights="distance", scale=None).fit(X[200:], y[200:])
    theirs = neighbors.KNeighborsRegressor(weights="distance").fit(X[200:], y[200:])
    np.testing.assert_allclose(ours.predict(X[:200]), theirs.predict(X[:200]), atol=1e-9)


def test_distances_that_differ_only_by_rounding_are_tied():
    model = dc.KNeighborsClassifier(1, scale=None).fit([[0.1], [0.3], [0.9]], ["a", "b", "b"])
    assert model.predict_proba([[0.2]]).tolist() == [[0.5, 0.5]]


def test_more_neighbours_than_rows_means_all_rows():
    model = dc.KNeighborsRegressor(50).fit([[0.0], [1.0], [5.0]], [1.0, 2.0, 6.0])
    assert model.predict([[0.0]]) == pytest.approx([3.0])


def test_parameters_can_change_after_fitting(messy):
    X, y = messy[FEATURES], messy["target"]
    changed = dc.KNeighborsClassifier().fit(X, y)
    changed.predict(X)
    options = {"n_neighbors": 9, "metric": "manhattan", "weights": "distance"}
    fresh = dc.KNeighborsClassifier(**options).fit(X, y)
    queries = X.assign(size=X["size"] + 0.03)
    expected = fresh.predict_proba(queries)
    np.testing.assert_array_equal(changed.set_params(**options).predict_proba(queries), expected)


def test_changing_the_input_later_leaves_the_model_alone():
    X = np.arange(20.0).reshape(10, 2)
    model = dc.KNeighborsRegressor(1).fit(X, np.arange(10.0))
    X[:] = 0
    assert model.predict([[4.0, 5.0]]) == pytest.approx([2.0])


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_a_distance_that_overflows_still_gives_an_answer(weights):
    X = np.random.default_rng(0).normal(size=(200, 30))
    model = dc.KNeighborsClassifier(weights=weights).fit(X, X[:, 0] > 0)
    np.testing.assert_allclose(model.predict_proba(X * 1e200).sum(axis=1), 1)


def test_one_neighbour_on_letter(shared_table):
    table = shared_table("letter")
    model = dc.KNeighborsClassifier(1).fit(table[:16000], "target")
    assert (model.predict(table[16000:]) != table["target"][16000:]).mean() <= 0.046


@pytest.mark.parametrize(
    "bad", [{"n_neighbors": 0}, {"metric": "cosine"}, {"weights": 1}, {"scale": "z"}, {"path": 3}]
)
def test_a_bad_parameter_is_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        dc.KNeighborsClassifier(**bad).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_the_search_for_many_classes_gives_the_same_votes(messy, monkeypatch, metric):
    X = messy[FEATURES].assign(shade=(messy["noise"] * 3).round().astype(str) + "th")
    model = dc.KNeighborsClassifier(7, metric=metric, weights="distance")
    expected = model.fit(X[:300], messy["target"][:300]).predict_proba(X[280:])
    monkeypatch.setattr(voting, "MANY_CLASSES", 2)
    found = model.fit(X[:300], messy["target"][:300]).predict_proba(X[280:])
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_many_classes_and_levels_take_little_memory():
    random = np.random.default_rng(0)
    codes = random.integers(0, 5000, 50_000)
    X = pd.DataFrame({"code": [f"c{code}" for code in codes], "x": random.normal(size=len(codes))})
    model = dc.KNeighborsClassifier().fit(X, codes % 1000)
    model.predict(X[:2])  # loads the kernels
    model.set_params(metric="manhattan")  # so that the index is built again
    tracemalloc.start()
    predicted = model.predict(X[:1000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    is_common = np.bincount(codes)[codes[:1000]] > 7  # the 800 rarest levels are pooled
    assert (predicted == codes[:1000] % 1000)[is_common].all()
    assert peak < 150e6  # the rows' class shares alone would take 400 MB


@pytest.mark.parametrize("kind", [dc.KNeighborsClassifier, dc.KNeighborsRegressor])
def test_a_gap_is_evidence(kind):
    X, y = np.random.default_rng(0).normal(size=(600, 3)), np.arange(600) % 2
    X[y == 1, 0] = np.nan
    assert kind().fit(X[:400], y[:400]).score(X[400:], y[400:]) == 1


def test_one_wild_value_does_not_hide_its_column():
    X = np.random.default_rng(0).normal(size=(1500, 4))
    y = X[:, 0] > 0
    X[5, 0] = 999_999
    assert dc.KNeighborsClassifier().fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.92


@pytest.mark.parametrize("kind", [dc.KNeighborsClassifier, dc.KNeighborsRegressor])
def test_learned_scales_shrink_the_columns_that_do_not_matter(
    kind, small_blocks, on_cluster, tmp_path
):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(1200, 12))).add_prefix("x")
    y = (X["x0"] * X["x1"] > 0).astype(int)
    X = X.assign(kind=random.choice(list("abc"), len(X)), x2=X["x2"].mask(X["x3"] > 1))
    plain = kind().fit(X[:900], y[:900])
    model = kind(scale="learned").fit(X[:900], y[:900])
    assert model.score(X[900:], y[900:]) > plain.score(X[900:], y[900:]) + 0.15
    with on_cluster():
        dc.save(kind(scale="learned").fit(X[:900], y[:900]), tmp_path / "m.dcm")
    np.testing.assert_array_equal(dc.load(tmp_path / "m.dcm").predict(X), model.predict(X))


def test_learned_scales_that_find_worse_neighbours_are_dropped(monkeypatch):
    def misleading(rows, encoder):
        yield from ()
        return Metric.of_scales(np.array([0.01, 1, 1])), 1.0

    monkeypatch.setattr(learned_space, "learn_metric", misleading)
    X = np.random.default_rng(0).normal(size=(400, 3))
    model = dc.KNeighborsClassifier(scale="learned").fit(X, X[:, 0] > 0)
    assert "none were clearly better" in model.describe()
