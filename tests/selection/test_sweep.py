from functools import partial

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from tqdm import tqdm

import dclassify as dc
from dclassify.selection import Sweep, integration, search, trials

TREES = (dc.DecisionTreeClassifier(), {"max_depth": [1, 3, None]})
SIZES = {"n_estimators": [2, 5, 3], "estimator__max_depth": [1, 2]}


@pytest.fixture
def frame(messy):
    return messy.drop(columns="amount")


@pytest.fixture
def fits(monkeypatch):
    """The learners that the sweep has trained, the baseline among them."""
    trained = []

    def train(learner, rows):
        trained.append(learner)
        return dc.base.train(learner, rows)

    monkeypatch.setattr(trials, "train", train)
    monkeypatch.setattr(search, "train", train)
    return trained


def timeless(sweep):
    return sweep.results_.drop(columns="fit_seconds")


@pytest.mark.parametrize("kind", [dc.BaggingClassifier, dc.BoostingClassifier])
def test_one_fit_scores_every_size_as_its_own_cross_validation_would(frame, fits, kind):
    model, weights = kind(random_state=3), np.linspace(1, 3, len(frame))
    sweep = Sweep([(model, SIZES)], cv=2, refit=False).fit(frame, "target", weights)
    assert [each.n_estimators for each in fits if isinstance(each, kind)] == [5] * 4
    for _, row in sweep.results_.dropna(subset="param_n_estimators").iterrows():
        alone = clone(model).set_params(**{name: row[f"param_{name}"] for name in SIZES})
        folds = dc.cross_validate(alone, frame, "target", 2, sample_weight=weights)
        assert row[["fold_1", "fold_2"]].tolist() == folds["accuracy"].tolist()
        assert row[["std", "f1"]].tolist() == pytest.approx(
            [folds["accuracy"].std(), folds["f1"].mean()]
        )


def test_the_best_is_refitted_and_the_baseline_is_ranked(frame, tmp_path):
    sweep = Sweep([TREES, (dc.NaiveBayesClassifier(), {"links": [None]})]).fit(frame, "target")
    results = sweep.results_
    assert results["score"].is_monotonic_decreasing
    assert results["candidate"].iloc[-1] == "baseline (majority class)"
    # Two classes all but tie, so a fold's majority may be the other one.
    majority = frame["target"].value_counts(normalize=True).max()
    assert results["score"].iloc[-1] == pytest.approx(majority, abs=0.005)
    assert sweep.best_score_ == results.loc[1, "score"]
    assert sweep.best_params_.items() <= sweep.best_estimator_.get_params().items()
    expected = clone(sweep.best_estimator_).fit(frame, "target").predict_proba(frame)
    dc.save(sweep, tmp_path / "sweep.dcm")
    loaded = dc.load(tmp_path / "sweep.dcm")
    np.testing.assert_array_equal(loaded.predict_proba(frame), expected)
    pd.testing.assert_frame_equal(loaded.results_, results)
    assert dc.evaluate(loaded, frame).measures["accuracy"] == sweep.score(frame, "target")


def test_an_error_measure_ranks_the_lowest_first(messy):
    def absolute_error(actual, predicted):
        return np.abs(actual - predicted).mean()

    table, trees = messy.drop(columns="target"), (dc.DecisionTreeRegressor(), TREES[1])
    sweep = Sweep([trees], scoring=[absolute_error, "mae"], integrate=2).fit(table, "amount")
    assert sweep.results_["score"].is_monotonic_increasing
    np.testing.assert_allclose(sweep.results_["score"], sweep.results_["mae"])
    assert sweep.results_["candidate"].iloc[-1] == "baseline (mean)"
    assert sweep.integration_.objective_ <= sweep.best_score_


@pytest.mark.parametrize(
    "scoring",
    [
        lambda actual, predicted: (actual != predicted).mean(),
        {"cost": lambda evaluation: 1 - evaluation.measures["accuracy"]},
    ],
)
def test_a_function_to_be_made_small_picks_the_same_winner(frame, scoring):
    sweep = Sweep([TREES], cv=2, scoring=scoring).fit(frame, "target")
    assert sweep.best_params_ == Sweep([TREES], cv=2).fit(frame, "target").best_params_
    assert "Leaderboard" in sweep._repr_mimebundle_()["text/html"]


def test_failures_are_recorded_and_the_rest_go_on(frame):
    candidates = [
        (dc.DecisionTreeClassifier(), {"max_depth": [-1, 2]}),
        (dc.BaggingClassifier(), {"n_estimators": ["many", 2]}),
        (LogisticRegression(), {"C": [-1.0]}),
    ]
    with pytest.warns(UserWarning, match="3 of 5 candidates failed"):
        sweep = Sweep(candidates, cv=2).fit(frame, "target")
    assert sweep.results_["score"].notna().tolist() == [True] * 3 + [False] * 3
    for error, cause in zip(
        sweep.results_["error"][3:], ["max_depth", "'many'", "'C'"], strict=True
    ):
        assert cause in error
    assert "These candidates could not be fitted" in sweep.to_html()
    with pytest.raises(ValueError, match=r"No candidate could be scored.*'C'"):
        Sweep(candidates[2:]).fit(frame, "target")


def test_a_model_that_only_ties_with_the_baseline_is_pointed_out(frame):
    with pytest.warns(UserWarning, match="No candidate beats the baseline"):
        sweep = Sweep([dc.DecisionTreeClassifier(min_samples_split=999)]).fit(frame, "target")
    assert isinstance(sweep.best_estimator_, dc.DecisionTreeClassifier)


def test_a_random_search_draws_different_settings_from_every_kind(frame):
    wide = (dc.DecisionTreeClassifier(max_depth=4), {"min_samples_leaf": stats.randint(1, 30)})

    def drawn(seed):
        sweep = Sweep([TREES, wide], cv=2, search="random", n_iter=9, random_state=seed)
        return sweep.fit(frame, "target").results_

    results = drawn(0)
    assert results["candidate"].nunique() == 10
    assert results[["param_max_depth", "param_min_samples_leaf"]].count().tolist() == [3, 6]
    assert drawn(0)["candidate"].equals(results["candidate"])
    assert set(drawn(1)["candidate"]) != set(results["candidate"])


def test_halving_gives_more_rows_to_fewer_candidates(frame):
    large = pd.concat([frame] * 9, ignore_index=True)
    trees = (dc.DecisionTreeClassifier(), {"max_depth": range(1, 13)})
    results = Sweep([trees], cv=3, search="halving").fit(large, "target").results_
    assert results["row_share"].tolist() == pytest.approx([1] * 3 + [1 / 3] * 2 + [1 / 9] * 8)
    assert results.loc[1, "param_max_depth"] >= 9
    assert results["score"][3:].max() < results.loc[1, "score"]


@pytest.mark.parametrize("folds", [3, dc.Folds(2, repeats=2), dc.Folds(3, time="day")])
def test_the_integration_needs_no_fit_on_a_fold_and_equals_a_fresh_one(frame, fits, folds):
    sweep = Sweep([TREES, dc.NaiveBayesClassifier()], cv=folds, integrate=3).fit(frame, "target")
    n_folds = sweep.results_.filter(like="fold_").shape[1]
    assert len(fits) == 5 * n_folds + 3
    fresh = clone(sweep.integration_).fit(frame, "target")
    pd.testing.assert_frame_equal(sweep.integration_.members_, fresh.members_)
    assert sweep.integration_.predict(frame).tolist() == fresh.predict(frame).tolist()
    assert "rank_3" in sweep.to_html()


def test_a_large_table_keeps_a_sample_of_the_answers(frame, monkeypatch, tmp_path):
    monkeypatch.setattr(integration, "KEPT_ANSWERS", 100)
    Sweep([TREES], cv=2, integrate=2, checkpoint=tmp_path).fit(frame, "target")
    for path in tmp_path.glob("trial-*"):
        assert 25 < len(dc.store.archive.read_stored(path, {}).value.said) < 75


@pytest.mark.parametrize("strategy", ["replicate", "partition"])
def test_a_cluster_gives_the_same_leaderboard(frame, small_blocks, on_cluster, strategy):
    broken = (dc.DecisionTreeClassifier(), {"class_weight": {"none such": 2}})
    sweep = Sweep([TREES, broken], cv=dc.Folds(2, groups="day"), integrate=2)
    with pytest.warns(UserWarning, match="not a class"):
        expected = clone(sweep).fit(frame, "target")
    with (
        on_cluster(),
        dask.config.set({"dclassify.strategy": strategy}),
        pytest.warns(UserWarning, match="not a class"),
    ):
        sweep.fit(dd.from_pandas(frame, 3), "target")
    pd.testing.assert_frame_equal(timeless(sweep), timeless(expected))
    pd.testing.assert_frame_equal(sweep.integration_.members_, expected.integration_.members_)


def test_an_interrupted_sweep_repeats_no_finished_fit(frame, fits, tmp_path, monkeypatch):
    def train(learner, rows, counted=trials.train):
        if len(fits) == limit:
            raise KeyboardInterrupt
        return counted(learner, rows)

    monkeypatch.setattr(trials, "train", train)
    wide = (dc.DecisionTreeClassifier(), {"min_samples_leaf": stats.randint(1, 30)})
    options = {"search": "random", "n_iter": 3, "integrate": 2, "random_state": None}
    sweep = Sweep([wide], cv=3, checkpoint=tmp_path, **options)
    limit = 8
    with dask.config.set({"dclassify.threads": 1}), pytest.raises(KeyboardInterrupt):
        sweep.fit(frame, "target")
    limit = None
    first = timeless(sweep.fit(frame, "target"))
    assert len(fits) == 4 * 3 + 2  # the trials, and the refits
    pd.testing.assert_frame_equal(timeless(sweep.fit(frame, "target")), first)
    assert len(fits) == 14
    with pytest.raises(ValueError, match="other data"):
        sweep.fit(frame[1:], "target")


def test_a_later_sweep_runs_only_what_is_new_and_equals_a_fresh_one(frame, fits, tmp_path):
    def n_fits(depths, **options):
        candidates = [(TREES[0], {"max_depth": depths}), LogisticRegression()]
        sweep = Sweep(candidates, **{"cv": 2, "refit": False} | options)
        expected = timeless(sweep.fit(frame, "target"))
        fits.clear()
        found = timeless(sweep.set_params(checkpoint=tmp_path).fit(frame, "target"))
        pd.testing.assert_frame_equal(found, expected)
        return len(fits)

    assert n_fits([2, 3]) == 8
    assert n_fits([1, 2, 3]) == 2
    assert n_fits([3], scoring="f1") == 0
    assert n_fits([3], scoring="f1", pos_label="mid") == 6
    assert n_fits([3], cv=3) == 9
    assert n_fits([3], scoring=partial(metrics.fbeta_score, beta=2, average="macro")) == 6
    assert n_fits([3], scoring=partial(metrics.fbeta_score, beta=9, average="macro")) == 6
    assert n_fits([3], integrate=2) == 6 + 2
    assert n_fits([3], integrate=2) == 1  # a file cannot hold the other library's refit


@pytest.mark.parametrize("scoring", ["roc_auc", "neg_log_loss", "f1"])
def test_an_integration_is_as_good_as_the_winner_by_the_sweeps_measure(scoring):
    random = np.random.default_rng(0)
    X = random.normal(size=(6000, 4))
    y = (X[:, 0] + X[:, 1] + 2 * random.normal(size=6000) > 2).astype(int)
    grid = {"max_depth": [3, 4], "class_weight": [None, "balanced"]}
    sweep = Sweep([(TREES[0], grid)], cv=3, scoring=scoring, integrate=4).fit(X[:2000], y[:2000])
    scorer = partial(metrics.get_scorer(scoring), X=X[2000:], y_true=y[2000:])
    assert scorer(sweep.integration_) > scorer(sweep.best_estimator_) - 0.01


def test_the_winner_and_the_integration_do_without_the_folds_column(frame):
    sweep = Sweep([TREES], cv=dc.Folds(2, groups="noise"), integrate=2).fit(frame, "target")
    for model in (sweep.best_estimator_, sweep.integration_, *sweep.integration_.estimators_):
        assert "noise" not in model.schema_.names


@pytest.mark.parametrize("depths", [[1, 2, 2, 3], stats.randint(1, 4)])
def test_a_random_search_ends_when_its_grid_is_used_up(frame, depths):
    n_iter = 10**12 if isinstance(depths, list) else 100_000
    sweep = Sweep([(TREES[0], {"max_depth": depths})], cv=2, search="random", n_iter=n_iter)
    assert sorted(sweep.fit(frame, "target").results_["param_max_depth"].dropna()) == [1, 2, 3]


def test_a_sweep_can_be_cross_validated_itself(frame):
    scores = dc.cross_validate(Sweep([TREES], cv=2), frame, "target", 2, ["accuracy", "roc_auc"])
    assert (scores > 0.7).all(axis=None)


def test_progress_names_the_best_so_far(frame, capsys, monkeypatch):
    monkeypatch.setattr(trials, "progress", lambda total, label, unit, done: tqdm(total=total))
    sweep = Sweep([TREES]).fit(frame, "target")
    assert (
        f"best {sweep.best_score_:.4g}: {sweep.results_.loc[1, 'candidate']}"
        in capsys.readouterr().err
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"candidates": []}, "list of pairs"),
        ({"candidates": [(TREES[0], {"max_dept": [1]})]}, "Did you mean 'max_depth'"),
        ({"candidates": [(TREES[0], {"max_depth": []})]}, "from 1 to"),
        ({"candidates": [(TREES[0], {"ccp_alpha": stats.uniform()})]}, "search='random'"),
        ({"candidates": [(TREES[0], dict.fromkeys(["cv", "max_bins"], range(999)))]}, "at most"),
        ({"candidates": [TREES, dc.DecisionTreeRegressor()]}, "all classifiers or all"),
        ({"search": "halfing"}, "Did you mean 'halving'"),
        ({"scoring": "rmse"}, "not a measure of classification"),
        ({"candidates": [(TREES[0], {"max_depth": range(1, 200)})], "cv": 9999}, "times folds"),
        ({"integrate": 1}, "at least 2"),
    ],
)
def test_mistakes_are_named(frame, options, message):
    with pytest.raises(ValueError, match=message):
        Sweep(**{"candidates": [TREES]} | options).fit(frame, "target")
