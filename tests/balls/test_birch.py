import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import Birch as PeerBirch
from sklearn.metrics import pairwise_distances_argmin_min

import dclassify as dc
from dclassify.balls import tree
from dclassify.balls.features import Balls
from dclassify.svm.sampling import share_out


def blobs(n_rows=3000, seed=0):
    random = np.random.default_rng(seed)
    centres = random.uniform(0, 40, (12, 3))
    return centres[random.integers(12, size=n_rows)] + random.normal(size=(n_rows, 3))


def centres_of(birch):
    return birch.balls_.filter(regex=r"^x\d").to_numpy()


def squares(X, centres):
    origin = X.mean(axis=0)
    return np.square(pairwise_distances_argmin_min(X - origin, centres - origin)[1]).sum()


def as_ball(points):
    rows = Balls.of_rows(points, np.ones(len(points)), np.ones(points.shape[1]))
    return rows.pooled(np.zeros(len(points), int), 1).features[0]


def pair_squares(first, second):
    return np.square(first[:, None] - second).sum(axis=2)


def scatter(points):
    return np.square(points - points.mean(axis=0)).sum()


FROM_THE_ROWS = {  # squared, where the distance is a root
    "euclidean": lambda a, b: np.square(a.mean(axis=0) - b.mean(axis=0)).sum(),
    "manhattan": lambda a, b: np.abs(a.mean(axis=0) - b.mean(axis=0)).sum(),
    "inter_cluster": lambda a, b: pair_squares(a, b).mean(),
    "intra_cluster": lambda a, b: (
        pair_squares(both := np.vstack([a, b]), both).sum() / len(both) / (len(both) - 1)
    ),
    "variance_increase": lambda a, b: scatter(np.vstack([a, b])) - scatter(a) - scatter(b),
}


@pytest.mark.parametrize("name", tree.DISTANCES)
def test_distances_of_features_are_those_of_their_rows(name):
    random = np.random.default_rng(0)
    a, b = random.normal(size=(7, 6)), random.normal(2, 3, size=(4, 6))
    node = np.zeros((len(as_ball(a)), tree.BRANCHES))
    node[:, 0] = as_ball(a)
    out = np.empty(tree.BRANCHES)
    tree.distances(node, 1, as_ball(b), tree.DISTANCES.index(name), out)
    assert out[0] == pytest.approx(FROM_THE_ROWS[name](a, b))


@pytest.mark.parametrize("distance", tree.DISTANCES)
@pytest.mark.parametrize("scale", [None, "minmax", "standard"])
def test_balls_keep_count_weight_mean_and_variance_in_original_units(distance, scale, small_blocks):
    X = blobs(1500) * [1, 100, 0.01]
    weights = np.random.default_rng(1).uniform(0.1, 3, len(X))
    birch = dc.Birch(max_balls=60, distance=distance, scale=scale).fit(X, sample_weight=weights)
    balls, centres, mean = birch.balls_, centres_of(birch), np.average(X, 0, weights)
    assert 30 <= len(balls) <= 60
    assert balls["count"].sum() == len(X)
    assert np.average(centres, 0, balls["weight"]) == pytest.approx(mean)
    spread = balls["weight"] @ (balls["radius"] ** 2 + np.square(centres - mean).sum(axis=1))
    assert spread == pytest.approx(weights @ np.square(X - mean).sum(axis=1))


def test_the_threshold_bounds_radii_and_grows_only_for_max_balls():
    X = blobs()
    roomy = dc.Birch(threshold=1.0).fit(X)
    assert roomy.threshold_ == 1.0
    assert 0.9 < roomy.balls_["radius"].max() <= 1.0
    tight = dc.Birch(threshold=1.0, max_balls=20).fit(X)
    assert 1.0 < tight.balls_["radius"].max() <= tight.threshold_ * (1 + 1e-12)


def test_scaling_makes_units_irrelevant():
    X = blobs()
    plain, stretched = (
        dc.Birch(max_balls=40, scale="minmax").fit(X * by) for by in (1, [1, 1024, 1])
    )
    assert centres_of(stretched) == pytest.approx(centres_of(plain) * [1, 1024, 1])


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("in_order", [False, True])
def test_clusters_are_as_tight_as_scikit_learns(offset, in_order):
    X = blobs()
    peer = PeerBirch(threshold=1.0, n_clusters=None).fit(X).subcluster_centers_
    rows = X[np.argsort(X[:, 0])] if in_order else X
    centres = centres_of(dc.Birch(max_balls=len(peer)).fit(rows + offset)) - offset
    assert squares(X, centres) <= 1.1 * squares(X, peer)


def test_a_far_outlier_costs_the_other_rows_no_precision():
    X = np.array([[0.1], [0.2], [0.3], [1e9]])
    assert np.sort(centres_of(dc.Birch().fit(X)), axis=0) == pytest.approx(X, abs=1e-6)


def test_classes_never_share_a_ball_and_a_rare_one_survives(small_blocks):
    X = blobs()
    y = np.where(np.arange(len(X)) % 1000 == 7, "rare", "common")
    balls = dc.Birch(max_balls=10).fit(X, y).balls_
    assert balls.groupby("class")["count"].sum().to_dict() == {"common": 2997, "rare": 3}


@pytest.mark.parametrize("max_balls", [1, 2, 3])
def test_the_smallest_bounds_hold(max_balls, small_blocks):
    balls = dc.Birch(max_balls=max_balls).fit(blobs(500)).balls_
    assert len(balls) <= max_balls
    assert balls["count"].sum() == 500


def test_copies_of_a_row_are_one_ball():
    balls = dc.Birch().fit(np.tile([[1.0, 2.0], [3.0, 5.0]], (500, 1))).balls_
    assert balls[["count", "radius"]].to_numpy().tolist() == [[500, 0], [500, 0]]


def test_shares_fill_the_total_and_leave_no_class_out():
    assert share_out(100, np.array([10_000, 0, 2, 400])).tolist() == [83, 0, 1, 16]
    assert share_out(100, np.array([5, 7])).tolist() == [5, 7]


def test_the_table_speaks_in_the_users_terms():
    table = pd.DataFrame(
        {
            "count": [1.0, 3.0, np.nan, 2.0],
            "colour": ["red", "red", "red", "blue"],
            "day": pd.to_datetime(["2024-01-01", "2024-01-03", "2024-01-05", "2024-01-07"]),
        }
    )
    (ball,) = dc.Birch(max_balls=1, scale="minmax").fit(table).balls_.to_dict("records")
    assert (ball["count"], ball["count (input)"]) == (4, pytest.approx(2))
    assert (ball["colour=red"], ball["colour=blue"]) == pytest.approx((0.75, 0.25))
    assert ball["day"] == pd.Timestamp("2024-01-04")


@pytest.mark.parametrize("threshold", [0, 0.1])
def test_a_date_or_a_wild_value_does_not_swamp_the_other_columns(threshold):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.choice([0.0, 1.0], 2000) + random.normal(0, 0.05, 2000)})
    table["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(2000), "D")
    table.loc[7, "x"] = 999_999
    balls = dc.Birch(max_balls=200, threshold=threshold).fit(table).balls_
    assert balls["count"][balls["x"].between(0.25, 0.75)].sum() < 200
    assert balls["x"].max() == pytest.approx(999_999)


def test_columns_of_very_different_spreads_are_scaled_by_default():
    X = blobs()[:, :2]
    default, scaled = (dc.Birch(max_balls=20, scale=s) for s in ("auto", "standard"))
    assert (default.fit_predict(X * [1, 1000]) == scaled.fit_predict(X * [1, 1000])).all()


def test_values_whose_squares_overflow_are_refused():
    X = blobs()
    X[0, 0] = 1e200
    with pytest.raises(ValueError, match="overflow"):
        dc.Birch(max_balls=1, scale="robust").fit(X)


def test_a_table_where_nothing_varies_is_one_ball():
    balls = dc.Birch().fit(pd.DataFrame({"x": [2.0, 2.0]})).balls_
    assert balls.to_dict("records") == [{"count": 2, "weight": 2, "radius": 0}]


def test_predict_gives_the_nearest_ball():
    X = blobs()
    birch = dc.Birch(max_balls=30).fit(X)
    assert (birch.predict(X) == pairwise_distances_argmin_min(X, centres_of(birch))[0]).all()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"max_balls": 2}, "too few for 3 classes"),
        ({"max_balls": 0}, "max_balls"),
        ({"threshold": -1}, "threshold"),
        ({"distance": "euclidian"}, "Did you mean 'euclidean'"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        dc.Birch(**parameters).fit(blobs(30), np.arange(30) % 3)


def test_fit_predict_gives_each_rows_nearest_ball():
    X, birch = blobs(500), dc.Birch(max_balls=12)
    nearest = birch.fit_predict(X)
    assert (nearest == pairwise_distances_argmin_min(X, centres_of(birch))[0]).all()
