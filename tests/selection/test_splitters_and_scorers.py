import numpy as np
import pandas as pd
import pytest
from sklearn import metrics, model_selection
from sklearn.linear_model import LogisticRegression, PoissonRegressor

import dclassify as dc

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(120, 2))
Y = (X[:, 0] + RANDOM.normal(size=120) > 0).astype(int)
GROUPS = RANDOM.integers(12, size=120)


@pytest.mark.parametrize(
    "cv",
    [
        model_selection.StratifiedKFold(3, shuffle=True, random_state=1),
        model_selection.GroupKFold(3),
        model_selection.TimeSeriesSplit(3, gap=5),
        model_selection.ShuffleSplit(3, random_state=0),
        model_selection.PredefinedSplit(np.arange(120) % 3 - 1),
        [(np.arange(50), np.arange(60, 90)), (np.arange(120) > 30, np.arange(20))],
    ],
    ids=lambda cv: type(cv).__name__,
)
def test_splitters_and_scorers_give_scikit_learns_scores(cv, small_blocks):
    scoring = {
        "f2": metrics.make_scorer(metrics.fbeta_score, beta=2),
        "loss": metrics.make_scorer(
            metrics.log_loss, response_method="predict_proba", greater_is_better=False
        ),
        "jaccard": "jaccard",
    }
    groups = GROUPS if "Group" in repr(cv) else None
    ours = dc.cross_validate(LogisticRegression(), X, Y, cv, scoring, groups=groups)
    theirs = model_selection.cross_validate(
        LogisticRegression(), X, Y, cv=cv, scoring=scoring, groups=groups
    )
    for name in scoring:
        np.testing.assert_allclose(ours[name], theirs[f"test_{name}"], atol=1e-4)


def test_the_negated_names_of_regression():
    names = ["mean_absolute_percentage_error", "median_absolute_error", "mean_poisson_deviance"]
    y, scoring = np.exp(X[:, 0]) + Y, [f"neg_{name}" for name in names]
    ours = dc.cross_validate(PoissonRegressor(), X, y, dc.Folds(2), scoring)
    theirs = model_selection.cross_validate(
        PoissonRegressor(), X, y, cv=dc.Folds(2), scoring=scoring
    )
    for name in scoring:
        np.testing.assert_allclose(ours[name], theirs[f"test_{name}"], rtol=1e-4)


def test_pairs_name_the_rows_of_the_input_though_some_are_left_out():
    weights = (np.arange(120) >= 10) * 1.0
    pairs = [(range(60), range(100, 110))]
    found = dc.cross_val_predict(LogisticRegression(), X, Y, pairs, sample_weight=weights)
    assert np.flatnonzero(pd.notna(found)).tolist() == list(range(100, 110))
    assert (
        found[100:110].tolist()
        == LogisticRegression().fit(X[10:60], Y[10:60]).predict(X[100:110]).tolist()
    )


def test_a_gap_parts_training_from_test():
    days = pd.Series(pd.date_range("2024-01-01", periods=120))
    for train, test in dc.Folds(3, time=days, gap="7D").split(X, Y):
        assert train.tolist() == list(range(test[0] - 7))
    for train, test in dc.Folds(3, time=True, gap=4).split(X, Y):
        assert train.tolist() == list(range(test[0] - 4))


@pytest.mark.parametrize("groups", [GROUPS, np.arange(120) // 20], ids=["lasting", "passing"])
def test_groups_and_time_hold_together(groups):
    for train, test in dc.Folds(3, time=True, groups=groups).split(X, Y):
        assert train.max() < test.min()
        assert not set(groups[train]) & set(groups[test])


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        ([(range(50), range(100, 121))], "from 0 to 119"),
        ([([1, 1, 2], [3])], "names a row twice"),
        ([([1, 2], [])], "lacks training rows or test rows"),
        (dc.Folds(time=pd.date_range("2024", periods=120), gap=7), "must be a duration"),
        (dc.Folds(time=np.arange(120), gap="7D"), "holds numbers"),
        (dc.Folds(time=True, gap=50), "no rows to train on"),
    ],
)
def test_mistakes_are_named(cv, message):
    with pytest.raises(ValueError, match=message):
        dc.cross_validate(LogisticRegression(), X, Y, cv)
