"""Small models of every kind that is made of trees, and rows that try them."""

import numpy as np
import pandas as pd

import dclassify as dc


def boosted(kind=dc.GradientBoostingClassifier, **options):
    return kind(n_estimators=6, learning_rate=0.3, max_depth=3, min_samples_leaf=5, **options)


def tree(**options):
    return dc.DecisionTreeClassifier(max_depth=4, **options)


def regression(**options):
    return boosted(dc.GradientBoostingRegressor, **options)


# By name: the model, and its target among the columns that `training_table` adds.
MODELS = {
    "tree": (tree(), "target"),
    "blending tree": (tree(missing="blend", max_branches=4), "target"),
    "tree that stops": (tree(missing="blend", unmatched="node"), "is_top"),
    "two targets": (dc.DecisionTreeRegressor(max_depth=4), ["amount", "count"]),
    "hard vote": (dc.BaggingClassifier(tree(missing="blend"), 5), "target"),
    "soft vote": (dc.BaggingClassifier(tree(), 5, voting="soft"), "target"),
    "bagged values": (dc.BaggingRegressor(n_estimators=3), "amount"),
    "adaboost": (dc.BoostingClassifier(n_estimators=5), "is_top"),
    "two classes": (boosted(), "is_top"),
    "three classes": (boosted(), "target"),
    "values": (regression(), "amount"),
    "counts": (regression(loss="poisson"), "count"),
    "quantiles": (regression(loss="quantile", quantile=[0.9, 0.1, 0.5]), "amount"),
    "sigmoid": (dc.CalibratedClassifier(boosted(), cv=2), "target"),
    "isotonic threshold": (
        dc.ThresholdClassifier(
            dc.CalibratedClassifier(tree(), method="isotonic", cv=2), scoring="f1", cv=2
        ),
        "is_top",
    ),
    "costs": (dc.ThresholdClassifier(boosted(), costs={"top": {"low": 4, "mid": 3}}), "target"),
}
FEATURES = ["size", "noise", "colour", "day", "shop"]


def training_table(messy):
    shops = np.random.default_rng(0).integers(0, 40, len(messy))
    return messy.assign(
        shop=[f"shop {number}" for number in shops],
        amount=messy["amount"] + 10 * (shops % 3 == 0) + 5 * (messy["day"].dt.day_of_week > 4),
        is_top=messy["target"] == "top",
        count=messy["amount"].abs().round(),
    )


def fitted(name, messy):
    model, target = MODELS[name]
    table = training_table(messy)
    return model._seeded(0).fit(table[FEATURES], table[target])


def new_rows(messy, n_rows=30):
    """With gaps in every column, unseen levels, and other spellings of known ones."""
    rows, random = training_table(messy)[FEATURES][:n_rows], np.random.default_rng(1)
    rows = rows.assign(day=rows["day"] + pd.to_timedelta(random.integers(-9, 9, n_rows), "D"))
    rows.loc[::5, "colour"], rows.loc[1::7, "colour"], rows.loc[::4, "shop"] = "pink", "RED", "new"
    return rows.mask(random.random(rows.shape) < 0.15)
