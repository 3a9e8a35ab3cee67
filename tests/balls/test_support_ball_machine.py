from contextlib import contextmanager

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from sklearn.metrics import log_loss

import dclassify as dc
from dclassify.balls import refinement
from dclassify.balls.compression import Compression
from scenarios.synthetic import make_arrays, make_frame


def checkerboard(n_rows, seed):
    X = np.random.default_rng(seed).uniform(0, 4, (n_rows, 2))
    return X, X.astype(int).sum(axis=1) % 2


def ball_problem(**settings):
    return dc.SupportBallMachine(scale="robust", refit=False, **settings)


@pytest.fixture
def sampled_guide(monkeypatch):
    """Makes a small table large: refinement then sees a sample, and a last pass sees every row."""
    small = {"GUIDE_ROWS_PER_BALL": 10, "_BIAS_ROWS": 1000}
    usual = {name: getattr(refinement, name) for name in small}
    for name, value in small.items():
        monkeypatch.setattr(refinement, name, value)

    @contextmanager
    def on_the_workers_too():
        Client.current().run(lambda: vars(refinement).update(small))
        try:
            yield
        finally:
            Client.current().run(lambda: vars(refinement).update(usual))

    return on_the_workers_too


def test_refinement_beats_plain_balls_and_a_sample():
    (X, y), test = checkerboard(30_000, 0), checkerboard(10_000, 1)
    settings = {"C": 10, "gamma": 4}
    refined = ball_problem(max_balls=600, **settings).fit(X, y)
    plain = ball_problem(max_balls=600, refinements=0, **settings).fit(X, y)
    sample = dc.SVC(**settings).fit(X[:600], y[:600])
    assert len(refined.balls_) <= 600
    assert refined.score(*test) > max(0.985, plain.score(*test), sample.score(*test))


@pytest.mark.parametrize("n_classes", [2, 4])
def test_it_beats_a_larger_sample_where_balls_are_wide(n_classes):
    (X, y), test = make_arrays(40_000, 16, n_classes, seed=1), make_arrays(10_000, 16, n_classes)
    balls = ball_problem(max_balls=1500).fit(X, y)
    assert balls.score(*test) > dc.SVC().fit(X[:3000], y[:3000]).score(*test)


def test_the_balls_hold_every_row_though_a_sample_guided_them(sampled_guide):
    table = make_frame(20_000, 4, 3).assign(weight=np.arange(20_000) % 3 + 1.0)
    balls = dc.SupportBallMachine(max_balls=200).fit(table, "target", "weight").balls_
    assert 150 < len(balls) <= 200
    for label, rows in table.groupby("target"):
        own = balls[balls["class"] == label]
        assert own["count"].sum() == len(rows)
        assert own["weight"] @ own["x1"] == pytest.approx(rows["weight"] @ rows["x1"].astype(float))


def test_a_rare_class_is_still_predicted(sampled_guide):
    X, y = make_arrays(60_000, 4)
    rare = np.random.default_rng(0).normal([3, 3, 0, 0], 0.15, (60, 4))
    model = dc.SupportBallMachine(max_balls=300).fit(np.vstack([X, rare[:20]]), [*y, *[2] * 20])
    assert (model.predict(rare[20:]) == 2).mean() > 0.9
    assert (model.predict(X[:10_000]) == 2).mean() < 0.001
    assert model.effective_C_[0] < 0.5 < model.effective_C_[1]


@pytest.mark.parametrize(("refit", "least_shift"), [(False, 0.1), (True, 0.08)])
def test_class_weights_move_the_boundary(refit, least_shift):
    """The rule of least weighted error moves by 0.09 of the rows. A hinge loss moves further."""
    X, y = make_arrays(5000, 4)
    model = dc.SupportBallMachine(max_balls=200, scale="robust", refit=refit)
    even = model.fit(X, y).predict(X).mean()
    assert model.set_params(class_weight={1: 6}).fit(X, y).predict(X).mean() > even + least_shift


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("refit", [False, True])
def test_probabilities_are_calibrated_on_rows(n_classes, refit):
    (X, y), (T, t) = make_arrays(6000, 4, n_classes, seed=1), make_arrays(6000, 4, n_classes)
    model = dc.SupportBallMachine(max_balls=300, probability=True, random_state=0, refit=refit)
    model.fit(X, y)
    probabilities = model.predict_proba(T)
    assert probabilities.max(axis=1).mean() == pytest.approx(model.score(T, t), abs=0.03)
    assert log_loss(t, probabilities) < 0.5 * np.log(n_classes)


def test_probabilities_point_the_right_way_for_a_class_of_two_rows():
    X = np.r_[np.linspace(0, 1, 40), 5, 5.1][:, None]
    model = dc.SupportBallMachine(probability=True, random_state=0).fit(X, X[:, 0] > 2)
    assert model.predict([[0.5], [5.0]]).tolist() == [False, True]


@pytest.mark.parametrize("max_balls", [3, 4, 7, 20])
@pytest.mark.parametrize("refinements", [0, 1, 6])
def test_the_smallest_bounds_hold(max_balls, refinements, messy):
    model = dc.SupportBallMachine(max_balls=max_balls, refinements=refinements).fit(messy, "target")
    assert len(model.balls_) <= max_balls
    assert model.balls_["count"].sum() == len(messy)
    assert set(model.balls_["class"]) == {"low", "mid", "top"}


@pytest.mark.parametrize("absent", [["mid"], ["low", "mid"]])
def test_a_class_without_weight_keeps_its_column(absent, messy):
    model = dc.SupportBallMachine(max_balls=40, probability=True, random_state=0)
    model.fit(messy, "target", sample_weight=~messy["target"].isin(absent) * 1.0)
    assert model.predict_proba(messy).shape == (400, 3)
    assert not set(model.predict(messy)) & set(absent)


def test_a_table_of_few_distinct_rows_is_solved_exactly():
    X = np.random.default_rng(0).integers(0, 3, (4000, 2)).astype(float)
    y = X.sum(axis=1) + np.random.default_rng(1).normal(size=4000) > 2
    balls, exact = ball_problem(max_balls=200).fit(X, y), dc.SVC().fit(X, y)
    assert balls.decision_function(X) == pytest.approx(exact.decision_function(X), abs=0.01)


@pytest.mark.parametrize("strategy", ["replicate", "partition"])
def test_refinement_gives_the_same_model_on_a_cluster(strategy, sampled_guide, on_cluster):
    table = make_frame(6000, 4, 3).sort_values("target", ignore_index=True)
    model = dc.SupportBallMachine(max_balls=120, refinements=4)
    with dask.config.set({"dclassify.block-rows": 700, "dclassify.strategy": strategy}):
        balls, values = model.fit(table, "target").balls_, model.decision_function(table)
        with on_cluster(), sampled_guide():
            model.fit(dd.from_pandas(table, npartitions=5), "target")
    pd.testing.assert_frame_equal(model.balls_, balls, check_exact=True)
    assert (model.decision_function(table) == values).all()


@pytest.mark.parametrize("ensemble", ["BaggingClassifier", "BoostingClassifier"])
def test_it_is_a_member_of_ensembles(ensemble, tmp_path):
    (X, y), test = make_arrays(4000, 4, seed=1), make_arrays(2000, 4)
    member = dc.SupportBallMachine(max_balls=200, refinements=4)
    dc.save(getattr(dc, ensemble)(member, n_estimators=3, random_state=0).fit(X, y), tmp_path / "m")
    assert dc.load(tmp_path / "m").score(*test) > member.fit(X, y).score(*test) - 0.02


def test_a_sweep_compresses_each_fold_once(monkeypatch):
    runs, run = [], Compression.run
    monkeypatch.setattr(Compression, "run", lambda self: runs.append(self) or run(self))
    member = dc.SupportBallMachine(max_balls=100, refinements=3)
    sweep = dc.Sweep([(member, {"C": [0.5, 2], "gamma": [0.1, 0.4]})], cv=3)
    assert (
        sweep.fit(make_frame(2000, 4), "target").score(make_frame(500, 4, seed=1), "target") > 0.8
    )
    assert len(runs) == 3 + 1  # and the whole table, for the winner


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"max_balls": 2}, "too few for 3 classes"),
        ({"radius_scale": -1}, "radius_scale"),
        ({"refinements": 1.5}, "refinements"),
        ({"C": 0}, "C must"),
    ],
)
def test_bad_parameters_are_named(parameters, message, messy):
    with pytest.raises(ValueError, match=message):
        dc.SupportBallMachine(**parameters).fit(messy, "target")


def test_too_many_classes_are_refused():
    with pytest.raises(ValueError, match="at most 200 classes, not 300"):
        dc.SupportBallMachine().fit(np.arange(900.0)[:, None], np.arange(900) % 300)


@pytest.mark.parametrize("probability", [False, True])
def test_a_compressed_table_of_one_class_predicts_it(probability):
    X = np.random.default_rng(0).normal(size=(100, 2))
    model = dc.SupportBallMachine(max_balls=10, probability=probability).fit(X, ["a"] * 100)
    assert model.predict(X[:2]).tolist() == ["a", "a"]
    assert model.balls_["count"].sum() == 100
