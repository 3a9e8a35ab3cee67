"""Rounds run on the lead worker, in stretches that need nothing of the client."""

import dask
import numpy as np
import pytest

import dclassify as dc
from dclassify.engine.jobs import operations


def boost(n_estimators):
    member = dc.DecisionTreeClassifier(max_depth=2)
    return dc.BoostingClassifier(member, n_estimators, random_state=0, calibration=None)


@pytest.mark.parametrize("strategy", ["auto", "replicate", "partition"])
@pytest.mark.parametrize(("seconds", "extra"), [(0, 1), (600, 0)])
def test_what_a_round_costs_on_a_cluster(
    messy, small_blocks, on_cluster, monkeypatch, strategy, seconds, extra
):
    """A round costs the client one request if it ends a stretch, and otherwise none."""
    table = messy.drop(columns="amount")
    expected, short, long = boost(6).fit(table, "target"), boost(5), boost(6)
    requests, ask = [], operations._ask
    monkeypatch.setattr(operations, "_ask", lambda asked: requests.append(asked) or ask(asked))

    def cost(model):
        requests.clear()
        model.fit(table, "target")
        return len(requests)

    settings = {"dclassify.strategy": strategy, "dclassify.stretch": seconds}
    with on_cluster(), dask.config.set(settings):
        less, more = cost(short), cost(long)
    assert less > 0
    assert more - less == extra
    assert np.array_equal(long.estimator_weights_, expected.estimator_weights_)
    assert np.array_equal(long.predict_proba(table), expected.predict_proba(table))
