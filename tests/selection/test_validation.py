import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics, model_selection
from sklearn.linear_model import LogisticRegression

import dclassify as dc
from dclassify.selection import cross_val_predict, cross_validate

TREE = dc.DecisionTreeClassifier(max_depth=3, random_state=0)


@pytest.fixture
def frame(messy):
    return messy.drop(columns="amount")


def test_scores_and_predictions_equal_those_of_fitting_each_fold_apart(frame):
    X, y = frame[["size", "noise"]].fillna(0), frame["target"]
    model, folds = LogisticRegression(), dc.Folds(4)
    scores = cross_validate(model, X, y, folds, ["accuracy", "neg_log_loss"])
    assert scores.index.tolist() == [1, 2, 3, 4]
    for name in scores:
        expected = model_selection.cross_val_score(model, X, y, cv=folds, scoring=name)
        np.testing.assert_allclose(scores[name], expected, atol=1e-4)
    np.testing.assert_allclose(
        cross_val_predict(model, X, y, folds, "predict_proba"),
        model_selection.cross_val_predict(model, X, y, cv=folds, method="predict_proba"),
        atol=1e-3,
    )


def test_weights_count_in_scores_by_name_and_by_function(frame):
    weights = np.random.default_rng(0).uniform(0.1, 3, len(frame))
    scoring = {
        "name": "accuracy",
        "rows": metrics.accuracy_score,
        "evaluation": lambda evaluation: evaluation.measures["accuracy"],
    }
    scores = cross_validate(TREE, frame, "target", 3, scoring, sample_weight=weights)
    right = cross_val_predict(TREE, frame, "target", 3, sample_weight=weights) == frame["target"]
    tests = [test for _, test in dc.Folds(3).split(frame, "target")]
    for name in scoring:
        expected = [np.average(right[test], weights=weights[test]) for test in tests]
        np.testing.assert_allclose(scores[name], expected)


def test_no_label_leaks_into_its_own_prediction(frame):
    frame["target"] = np.random.default_rng(0).integers(0, 2, len(frame))
    assert cross_validate(dc.DecisionTreeClassifier(), frame, "target")["accuracy"].mean() < 0.6


@pytest.mark.parametrize("strategy", ["replicate", "partition"])
def test_a_cluster_gives_the_same_scores(frame, small_blocks, on_cluster, strategy):
    expected = cross_validate(TREE, frame, "target", dc.Folds(2, repeats=2))
    with on_cluster(), dask.config.set({"dclassify.strategy": strategy}):
        scores = cross_validate(TREE, dd.from_pandas(frame, 3), "target", dc.Folds(2, repeats=2))
    pd.testing.assert_frame_equal(scores, expected)


@pytest.mark.filterwarnings("ignore:.*label")
@pytest.mark.parametrize("folds", [3, dc.Folds(3, groups="day"), dc.Folds(3, time="day")])
@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_lazy_predictions_line_up_with_the_rows(frame, small_blocks, folds, method):
    frame.index += 1000
    frame.loc[1050:1199, "target"] = None  # a whole partition, and half of another
    expected = cross_val_predict(TREE, frame, "target", folds, method)
    lazy = cross_val_predict(TREE, dd.from_pandas(frame, 4), "target", folds, method)
    result = lazy.compute()
    assert result.index.equals(frame.index)
    missing = pd.isna(expected)
    assert missing[50:200].all()
    assert missing[200:].any() == (getattr(folds, "time", None) is not None)
    np.testing.assert_array_equal(result.isna(), missing)
    np.testing.assert_array_equal(result.to_numpy()[~missing], expected[~missing])


def test_a_dask_array_gives_a_dask_array_of_values(messy, cluster):
    X, y = messy[["size", "noise"]].to_numpy(), messy["amount"].to_numpy()
    tree = dc.DecisionTreeRegressor(max_depth=3, random_state=0)
    lazy = cross_val_predict(tree, da.from_array(X, (150, 2)), y)
    assert lazy.shape == y.shape
    np.testing.assert_array_equal(lazy.compute(), cross_val_predict(tree, X, y))


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (cross_validate, {"cv": 1}, "at least 2"),
        (cross_validate, {"scoring": "acuracy"}, "Did you mean 'accuracy'"),
        (cross_validate, {"scoring": []}, "scoring is empty"),
        (cross_validate, {"scoring": metrics.roc_auc_score}, "needs scores"),
        (cross_validate, {"groups": "shop"}, "no column 'shop'"),
        (cross_val_predict, {"method": "decision_function"}, "has no decision_function"),
        (cross_val_predict, {"cv": dc.Folds(repeats=2)}, "repeats must be 1"),
    ],
)
def test_mistakes_are_named(frame, function, options, message):
    with pytest.raises(ValueError, match=message):
        function(TREE, frame, "target", **options)


def test_the_classes_are_refused_as_groups():
    table = pd.DataFrame({"x": range(20), "y": ["a", "b"] * 10})
    with pytest.raises(ValueError, match="groups is the target 'y'"):
        dc.cross_validate(dc.DecisionTreeClassifier(), table, "y", cv=2, groups="y")
