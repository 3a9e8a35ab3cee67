"""All four machines beside scikit-learn's LIBSVM."""

import numpy as np
import pytest
from sklearn import svm
from sklearn.metrics.pairwise import pairwise_kernels

from dclassify.svm import SVC, SVR, NuSVC, NuSVR

# The sigmoid kernel's gamma is small enough for its problem to be convex on these rows.
KERNELS = {
    "linear": {},
    "poly": {"gamma": 0.2, "degree": 3, "coef0": 1.0},
    "rbf": {"gamma": 0.3},
    "sigmoid": {"gamma": 0.01, "coef0": -1.0},
}
MACHINES = {
    SVC: {"C": 3.0},
    NuSVC: {"nu": 0.55},
    SVR: {"C": 3.0, "epsilon": 0.2},
    NuSVR: {"C": 3.0, "nu": 0.4},
}


def table(n_rows, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(0.3, 1, size=(n_rows, 5))
    y = X[:, 0] + np.sin(2 * X[:, 1]) + 0.5 * X[:, 2] * X[:, 3] + random.normal(0, 0.2, n_rows)
    weights = random.uniform(0.2, 3, n_rows)
    return X, y, weights / weights.mean()  # LIBSVM's weights are not relative


def dual_objective(model, X, y):
    """From the public attributes alone. A nu machine's linear term is constant."""
    beta, rows = model.dual_coef_[0], model.support_
    settings = KERNELS[model.kernel]
    objective = beta @ pairwise_kernels(X[rows], metric=model.kernel, **settings) @ beta / 2
    name = type(model).__name__
    if name == "NuSVC":
        return objective / np.abs(beta).sum() ** 2  # undoes the division by the margin
    if name == "SVC":
        return objective - np.abs(beta).sum()
    return objective - beta @ y[rows] + (model.epsilon * np.abs(beta).sum() if name == "SVR" else 0)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("machine", MACHINES)
def test_dual_objective_and_values(machine, kernel, weighted):
    X, y, weights = table(600)
    y = y > 0.4 if machine in (SVC, NuSVC) else y
    weights = weights if weighted else None
    settings = {"kernel": kernel, **KERNELS[kernel], **MACHINES[machine]}
    ours = machine(scale=None, **settings).fit(X, y, weights)
    theirs = getattr(svm, machine.__name__)(tol=1e-5, **settings).fit(X, y, weights)
    assert dual_objective(ours, X, y) == pytest.approx(dual_objective(theirs, X, y), rel=1e-3)
    if machine is not NuSVC:
        assert ours.objective_[0] == pytest.approx(dual_objective(ours, X, y), rel=1e-4)
    method = "decision_function" if machine in (SVC, NuSVC) else "predict"
    np.testing.assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=0.05)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("machine", [SVC, NuSVC])
def test_voted_labels(machine, kernel, weighted):
    X, y, weights = table(600)
    y, weights = np.digitize(y, [-0.5, 0.4, 1.3]), weights if weighted else None
    settings = {"kernel": kernel, **KERNELS[kernel], **({"nu": 0.8} if machine is NuSVC else {})}
    ours = machine(scale=None, multiclass="vote", **settings).fit(X, y, weights)
    theirs = getattr(svm, machine.__name__)(tol=1e-5, **settings).fit(X, y, weights)
    unseen = table(2000, seed=1)[0]
    assert np.mean(ours.predict(unseen) == theirs.predict(unseen)) >= 0.995


@pytest.mark.parametrize("settings", [{}, {"gamma": "auto", "class_weight": {0: 4, 2: 0.5}}])
def test_named_gammas_class_weights_and_pair_values(settings):
    X, y, _ = table(400)
    X, y = X * [1, 2, 3, 1, 1] + [0, 5, 0, 0, 1], np.digitize(y, [0, 1])
    settings = {**settings, "decision_function_shape": "ovo"}
    # Our class weights keep the total weight, and LIBSVM's do not.
    C = np.mean([settings.get("class_weight", {}).get(label, 1) for label in y])
    ours, theirs = SVC(C=C, scale=None, **settings).fit(X, y), svm.SVC(**settings).fit(X, y)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=0.01)


@pytest.mark.parametrize(
    ("name", "n_train", "C", "gamma", "accuracy"),
    [
        ("satimage", 4435, 16, 1, 91.30),
        ("letter_statlog", 15000, 16, 4, 97.96),
        ("shuttle", 43500, 2048, 8, 99.92),
    ],
)
def test_settings_of_hsu_and_lin(shared_table, name, n_train, C, gamma, accuracy):
    X = shared_table(name).copy()
    y, X = X.pop("target").to_numpy(), X.to_numpy(float)
    X = 2 * (X - X[:n_train].min(axis=0)) / np.ptp(X[:n_train], axis=0) - 1
    model = SVC(C=C, gamma=gamma, scale=None).fit(X[:n_train], y[:n_train])
    assert 100 * np.mean(model.predict(X[n_train:]) == y[n_train:]) == pytest.approx(
        accuracy, abs=0.2
    )
