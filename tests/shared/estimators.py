"""Every public estimator, set up to fit quickly. A new one is found here with no edit."""

import inspect

import numpy as np
import pytest
from sklearn.base import is_classifier, is_regressor

import dclassify as dc
from dclassify.base.catalog import public_estimators

ESTIMATORS = public_estimators()

# By parameter, so that they apply to any estimator that has it.
QUICK = {"random_state": 0, "n_estimators": 4, "n_hidden": 8, "effort": "quick"}


def make(name, **parameters):
    kind = ESTIMATORS[name]
    known = inspect.signature(kind).parameters
    tree = dc.DecisionTreeRegressor if "Regressor" in name else dc.DecisionTreeClassifier
    members = {
        "estimators": [(f"depth{n}", tree(max_depth=n, random_state=0)) for n in (1, 6)],
        "candidates": [(tree(random_state=0), {"max_depth": [1, 6]})],
    }
    chosen = {key: value for key, value in (QUICK | members).items() if key in known}
    if name == "NuSVC":
        chosen["nu"] = 0.3  # still feasible under the class weights that the tests set
    if name.startswith("Gradient"):
        chosen["n_estimators"] = 12  # a round is a small step, where a member is a whole model
    if name.startswith("Auto"):
        chosen["cv"] = 2
    if kind.__module__.startswith("dclassify.decisions"):
        chosen |= {"estimator": tree(max_depth=4, random_state=0), "cv": 3}
    return kind(**chosen | parameters)


def names(condition):
    return pytest.mark.parametrize("name", [name for name in ESTIMATORS if condition(make(name))])


every_estimator = names(lambda model: True)
every_predictor = names(lambda model: is_classifier(model) or is_regressor(model))
every_classifier = names(is_classifier)


def task(name, messy):
    """The `messy` table with only the target that suits the estimator, as `target`."""
    if is_regressor(make(name)):
        return messy.drop(columns="target").rename(columns={"amount": "target"})
    return messy.drop(columns="amount")


def fit(name, table, sample_weight=None, **parameters):
    return make(name, **parameters).fit(table, "target", sample_weight=sample_weight)


def answers(model, table):
    """All that the model says of the table, as a DataFrame."""
    if hasattr(model, "predict_table"):
        return model.predict_table(table.drop(columns="target"))
    return model.balls_


def scores(model, table):
    return answers(model, table).select_dtypes("float").to_numpy(dtype=np.float64)
