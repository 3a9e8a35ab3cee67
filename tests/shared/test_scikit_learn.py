import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_estimator,
    check_sample_weight_equivalence_on_dense_data,
    check_sample_weight_equivalence_on_sparse_data,
)

import dclassify as dc
from tests.shared.estimators import every_estimator, make
from tests.shared.weight_exceptions import NOT_LIKE_REPEATS

pytestmark = pytest.mark.filterwarnings("ignore")

EQUIVALENCE = "check_sample_weight_equivalence_on_dense_data"
CLASS_WEIGHT = "check_class_weight_classifiers"

# Checks that ask for something that the method does not promise.
INAPPLICABLE = {
    "NuSVC": {CLASS_WEIGHT: "its extreme class weights make nu infeasible"},
    "DecisionTreeClassifier": {EQUIVALENCE: "it sets cv to lists of rows; see test_weights"},
    "DecisionTreeRegressor": {EQUIVALENCE: "it sets cv to lists of rows; see test_weights"},
    "BoostingClassifier": {
        CLASS_WEIGHT: "boosting goes on to fit the lightest rows too",
        EQUIVALENCE: "calibration counts rows and holds some out; checked without it below",
    },
    "IntegrationClassifier": {CLASS_WEIGHT: "its members give the lightest rows pure leaves"},
}


@every_estimator
def test_estimator_checks(name):
    reason = NOT_LIKE_REPEATS.get(name)
    expected = INAPPLICABLE.get(name, {}) | ({EQUIVALENCE: reason} if reason else {})
    if EQUIVALENCE in expected:
        expected[EQUIVALENCE.replace("dense", "sparse")] = expected[EQUIVALENCE]
    results = check_estimator(make(name), expected_failed_checks=expected, on_fail=None)
    failed = {r["check_name"]: repr(r["exception"]) for r in results if r["status"] == "failed"}
    assert not failed
    assert len(results) > 30


def test_uncalibrated_boosting_takes_weights_as_repeated_rows():
    model = make("BoostingClassifier", calibration=None)
    check_sample_weight_equivalence_on_dense_data("BoostingClassifier", model)
    check_sample_weight_equivalence_on_sparse_data("BoostingClassifier", model)


def test_grid_search_over_a_pipeline(messy):
    pipeline = make_pipeline(StandardScaler(), dc.BaggingClassifier(n_estimators=5, random_state=0))
    # The default member draws half of the columns, which here is often the noise alone.
    pipeline.set_params(baggingclassifier__estimator__max_features=None)
    grid = {"baggingclassifier__estimator__max_depth": [1, 3]}
    search = GridSearchCV(pipeline, grid, cv=3).fit(messy[["amount", "noise"]], messy["target"])
    assert search.best_estimator_[-1].estimator.max_depth == 3
    assert search.best_score_ > 0.95
