"""One machine whose rows stay in their blocks, beside the solver that holds them all."""

import dask
import dask.dataframe as dd
import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss

import dclassify as dc
from dclassify.svm import distributed, training
from scenarios.synthetic import make_arrays, make_frame

X, y = make_arrays(1500, 4, seed=1)
AMOUNTS = 50 + 10 * np.sin(2 * X[:, 0], dtype=float) + 5 * X[:, 1] * X[:, 2]
WEIGHTS = np.random.default_rng(0).integers(0, 4, len(y))


@pytest.fixture
def spread(monkeypatch):
    """Calling it makes 1,000 rows a large machine, of several blocks and many working sets."""

    def apply():
        monkeypatch.setattr(training, "DISTRIBUTED_ROWS", 1000)
        monkeypatch.setattr(training, "WORKING_SET", 256)

    with dask.config.set({"dclassify.block-rows": 400}):
        yield apply


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize(
    ("machine", "target"), [(dc.SVC, y), (dc.SVR, AMOUNTS)], ids=["SVC", "SVR"]
)
def test_it_reaches_the_optimum_without_gathering_rows(
    machine, target, kernel, spread, monkeypatch
):
    whole = machine(kernel=kernel).fit(X, target, WEIGHTS)
    spread()
    monkeypatch.delattr(training, "gather")
    model = machine(kernel=kernel).fit(X, target, WEIGHTS)
    assert model.objective_ == pytest.approx(whole.objective_, rel=1e-4)
    values = "decision_function" if machine is dc.SVC else "predict"
    expected = getattr(whole, values)(X)
    assert np.abs(getattr(model, values)(X) - expected).mean() < 0.005 * expected.std()
    assert (np.diff(model.support_) > 0).all()
    assert np.isin(model.support_, whole.support_).mean() > 0.98


def test_a_target_far_from_zero_costs_no_precision(spread):
    spread()
    near, far = (dc.SVR().fit(X, AMOUNTS + shift).predict(X) - shift for shift in (0, 1e9))
    assert far == pytest.approx(near, abs=0.1)


def test_a_linear_machine_ignores_a_huge_offset(spread):
    spread()
    near, far = (dc.SVC(kernel="linear", scale=None).fit(X + np.float64(s), y) for s in (0, 1e9))
    assert far.objective_ == pytest.approx(near.objective_, rel=1e-3)


@pytest.mark.parametrize("strategy", ["replicate", "partition"])
def test_large_and_small_pairs_give_the_same_model_on_a_cluster(strategy, spread, on_cluster):
    table = make_frame(1500, 4).sort_values("target", ignore_index=True)
    table.loc[::30, "target"] = 2
    spread()
    local = dc.SVC().fit(table, "target")
    with on_cluster(), dask.config.set({"dclassify.strategy": strategy}):
        remote = dc.SVC().fit(dd.from_pandas(table, npartitions=3), "target")
    assert np.array_equal(remote.dual_coef_, local.dual_coef_)
    assert np.array_equal(remote.intercept_, local.intercept_)


def test_its_probabilities_are_as_good_as_a_whole_pairs(spread):
    T, t = make_arrays(3000, 4)
    model = dc.SVC(probability=True, random_state=0)
    whole = log_loss(t, model.fit(X, y).predict_proba(T))
    spread()
    assert log_loss(t, model.fit(X, y).predict_proba(T)) < 1.03 * whole


def test_stopping_short_warns(spread):
    spread()
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        dc.SVC(max_iter=100).fit(X, y)


def test_a_stopped_fit_goes_on_from_its_last_round(spread, monkeypatch, tmp_path):
    spread()
    rounds, limit, one_round = [], None, distributed.DistributedSolver._round

    def counted(self, updates, state):
        if len(updates) == limit:
            raise KeyboardInterrupt
        rounds.append(len(updates))
        return one_round(self, updates, state)

    monkeypatch.setattr(distributed.DistributedSolver, "_round", counted)
    expected, all_rounds = dc.SVC().fit(X, y), rounds.copy()
    model, limit = dc.SVC(checkpoint=tmp_path), 4
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    rounds, limit = [], None
    assert np.array_equal(model.fit(X, y).dual_coef_, expected.dual_coef_)
    assert rounds == all_rounds[4:]
