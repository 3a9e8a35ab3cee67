"""The ball problem beside SciPy's general solver, posed from `balls_` alone."""

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.metrics.pairwise import pairwise_kernels

import dclassify as dc

KERNELS = {
    "linear": {},
    "rbf": {"gamma": 0.2},
    "poly": {"gamma": 0.3, "degree": 2, "coef0": 1.0},
}


def two_clouds(n_rows=600, gap=3.0, seed=0):
    random = np.random.default_rng(seed)
    y = np.arange(n_rows) % 2
    return random.normal(size=(n_rows, 2)) + gap * y[:, None] * [1, 0.5], y


def primal_optimum(model, radius_scale):
    """Over w, b, the slacks and t >= |w|, in coordinates for the span of the centres."""
    balls = model.balls_
    centres, signs = balls[["x0", "x1"]].to_numpy(), 1 - 2 * balls["class"].to_numpy()

    def k(A, B):
        return pairwise_kernels(A, B, metric=model.kernel, **KERNELS[model.kernel])

    edges = centres * (1 + balls["radius"].to_numpy() / np.linalg.norm(centres, axis=1))[:, None]
    squared = np.diag(k(centres, centres) - 2 * k(centres, edges) + k(edges, edges))
    radii = radius_scale * np.sqrt(squared.clip(0))
    values, vectors = np.linalg.eigh(k(centres, centres))
    points = (vectors * np.sqrt(values.clip(0)))[:, values > 1e-9]
    costs, d = model.effective_C_[0] * balls["weight"].to_numpy(), points.shape[1]

    def clearance(z):
        return signs * (points @ z[:d] + z[d]) - radii * np.linalg.norm(z[:d]) - 1 + z[d + 1 :]

    found = minimize(
        lambda z: (z[:d] @ z[:d] / 2 + costs @ z[d + 1 :]) / costs.sum(),
        np.r_[np.full(d, 0.1), 0, np.full(len(balls), 5.0)],
        method="SLSQP",
        bounds=[(None, None)] * (d + 1) + [(0, None)] * len(balls),
        constraints={"type": "ineq", "fun": clearance},
        options={"maxiter": 1000, "ftol": 1e-12},
    )
    assert clearance(found.x).min() > -1e-6
    return found.fun * costs.sum()


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("C", "radius_scale", "refinements", "gap"),
    [(1, 1, 0, 3), (0.05, 1, 2, 3), (10, 1, 0, 5), (1, 0.3, 2, 2)],
)
def test_the_objective_is_the_optimum(kernel, C, radius_scale, refinements, gap):
    settings = {"radius_scale": radius_scale, "refinements": refinements, "scale": None}
    model = dc.SupportBallMachine(kernel=kernel, C=C, max_balls=30, **settings, **KERNELS[kernel])
    model.fit(*two_clouds(gap=gap))
    assert model.balls_["radius"].max() > 0.2
    assert model.objective_[0] == pytest.approx(primal_optimum(model, radius_scale), rel=1e-3)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "sigmoid"])
@pytest.mark.parametrize("radius_scale", ["auto", 1])
def test_with_a_ball_per_row_it_is_the_svm(kernel, radius_scale):
    X, y = two_clouds(300)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X))
    settings = {"kernel": kernel, "C": 2, "tol": 1e-5, "scale": "learned"}
    settings |= {} if kernel == "linear" else {"gamma": 0.1}
    balls = dc.SupportBallMachine(radius_scale=radius_scale, **settings).fit(X, y, weights)
    exact = dc.SVC(**settings).fit(X, y, weights)
    assert balls.effective_C_ == [2]
    assert balls.decision_function(X) == pytest.approx(exact.decision_function(X), abs=2e-3)
    assert balls.objective_ == pytest.approx(-exact.objective_, rel=1e-3)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_collapse_is_reported_and_its_objective_is_right(kernel):
    settings = {"max_balls": 12, "refinements": 0, "scale": None, **KERNELS[kernel]}
    model = dc.SupportBallMachine(kernel=kernel, radius_scale=3, **settings)
    with pytest.warns(UserWarning, match="classes 0 and 1 .* collapsed.*'auto'"):
        model.fit(*two_clouds(gap=0.5))
    all_at_zero = model.effective_C_[0] * model.balls_["weight"].sum()
    assert model.objective_[0] == pytest.approx(all_at_zero, rel=1e-3)
