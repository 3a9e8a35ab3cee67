import numpy as np
import pytest
from scipy.optimize import approx_fprime

import dclassify as dc
from dclassify.svm.kernel import Kernel
from dclassify.svm.metric import Metric
from dclassify.svm.ridge import RidgeMachine
from dclassify.svm.sampling import EncodedRows
from scenarios.generators import labelled


def two_of_twelve(n_rows, seed):
    X = np.random.default_rng(seed).normal(size=(n_rows, 12))
    return X, np.sin(2 * X[:, 3]) + X[:, 7] ** 2 - 1


@pytest.mark.parametrize("machine", [dc.SVC, dc.NuSVC, dc.SVR, dc.NuSVR])
def test_the_columns_that_matter_are_stretched(machine, tmp_path):
    (X, y), (T, t) = two_of_twelve(1200, 0), two_of_twelve(2000, 1)
    if machine in (dc.SVC, dc.NuSVC):
        y, t = y > 0, t > 0
    model = machine(scale="learned").fit(X, y)
    assert set(np.argsort(model.metric_.stretches)[-2:]) == {3, 7}
    assert model.score(T, t) > machine().fit(X, y).score(T, t) + 0.04
    assert "Learned" in model.describe()
    dc.save(model, tmp_path / "m.dcm")
    assert np.array_equal(dc.load(tmp_path / "m.dcm").predict(T), model.predict(T))


def test_a_rule_askew_to_the_columns_gets_a_linear_map():
    train, test = (labelled("oblique", 4000, sharpness=3, seed=seed)[0] for seed in (1, 0))
    model = dc.SVC(scale="learned").fit(train, "target")
    assert len(model.metric_.mixed) == 12
    assert model.score(test, "target") > dc.SVC().fit(train, "target").score(test, "target") + 0.03
    values = model.decision_function(test)
    assert model.decision_function(test[7:8]) == values[7]


@pytest.mark.parametrize("seed", range(3))
def test_no_metric_is_kept_for_random_labels(seed):
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(500, 8)), random.integers(2, size=500)
    model = dc.SVC(scale="learned").fit(X, y)
    assert model.metric_ is None
    assert np.array_equal(model.dual_coef_, dc.SVC().fit(X, y).dual_coef_)


def test_a_metric_can_be_undone():
    random = np.random.default_rng(0)
    metric = Metric(random.uniform(1, 2, 5), np.array([0, 2, 3]), random.normal(size=(3, 3)))
    X = random.normal(size=(20, 5))
    assert metric.undo(metric.apply(X)) == pytest.approx(X)
    assert metric.stretches == pytest.approx(np.linalg.norm(metric.apply(np.eye(5)), axis=1))


def test_the_gradient_of_the_marginal_likelihood_matches_its_differences():
    X, y = two_of_twelve(150, 0)
    X, ones = X[:, [3, 7, 0]].astype(np.float32), np.ones(150)
    machine = RidgeMachine(EncodedRows(np.arange(150), X, y, ones, ones))

    def evidence(logs):
        stretched = X * np.exp(logs[:-1]).astype(np.float32)
        return machine.evidence(Kernel("rbf", 0.5), stretched, np.exp(logs[-1]))

    differences = approx_fprime(np.zeros(4), lambda logs: evidence(logs)[0], 0.003)
    assert evidence(np.zeros(4))[1] == pytest.approx(differences, abs=0.005)
