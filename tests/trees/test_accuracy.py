"""Test errors on the published splits."""

from pathlib import Path

import pandas as pd
import pytest

import dclassify as dc

TABLES = Path(__file__).parents[2] / "scenarios" / "data"
TRAINING_ROWS = {"letter": 16_000, "adult": 32_561}
TREE = dc.DecisionTreeClassifier


@pytest.mark.parametrize(
    ("name", "model", "most"),
    [
        ("letter", TREE(), 13.0),
        ("letter", dc.BaggingClassifier(TREE(), 100), 5.5),
        ("letter", dc.BaggingClassifier(TREE(max_features="sqrt"), 100), 4.2),
        ("letter", dc.BoostingClassifier(TREE(max_depth=14), 200), 3.0),
        ("adult", dc.BaggingClassifier(TREE(max_depth=12), 50), 14.0),
    ],
    ids=["tree", "bagging", "forest", "boosting", "messy"],
)
def test_percent_error(name, model, most):
    table, n_rows = pd.read_parquet(TABLES / f"{name}.parquet"), TRAINING_ROWS[name]
    model.set_params(random_state=0).fit(table[:n_rows], "target")
    assert 100 * (1 - model.score(table[n_rows:], "target")) <= most + 1e-9
