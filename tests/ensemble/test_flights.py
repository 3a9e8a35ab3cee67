"""One model on a real table with text and gaps, however it is cut and wherever it is trained."""

from itertools import product

import dask
import dask.dataframe as dd
import numpy as np
import pytest

import dclassify as dc


def probabilities(table, rows):
    tree = dc.DecisionTreeClassifier(max_depth=7)
    models = [dc.BaggingClassifier(tree, 2, voting="soft"), dc.BoostingClassifier(tree, 2)]
    return [m.set_params(random_state=0).fit(table, "target").predict_proba(rows) for m in models]


@pytest.mark.parametrize("workers", [None, 1, 2])
def test_flights_gives_identical_predictions(shared_table, workers):
    flights = shared_table("flights")
    expected = probabilities(flights, flights[::10])
    with dc.connect(workers):
        for n_partitions, strategy in product([1, 8, 13], ["replicate", "partition"]):
            with dask.config.set({"dclassify.strategy": strategy}):
                found = probabilities(dd.from_pandas(flights, n_partitions), flights[::10])
            assert np.array_equal(found, expected)
