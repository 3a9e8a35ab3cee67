import numpy as np
import pulp
import pytest
from scipy import sparse
from scipy.optimize import linprog

from dclassify.ensemble.integration import (
    IntegrationClassifier,
    IntegrationRegressor,
    SolverError,
    highs,
    solver,
)
from tests.ensemble.integration.given import given, noisy_labels, noisy_values


def plain_margin(said, y, weights, nu):
    """The unmerged program in SciPy, over the members' weights, rho and the slacks."""
    n, m = said.shape
    right = np.where(said == y[:, None], 1.0, -1.0)
    costs = np.r_[np.zeros(m), -1, weights / weights.sum() / nu]
    rows = sparse.hstack([-right, np.ones((n, 1)), -sparse.eye(n)])
    bounds = [(0, None)] * m + [(None, None)] + [(0, None)] * n
    total = [np.r_[np.ones(m), np.zeros(n + 1)]]
    return -linprog(costs, rows, np.zeros(n), total, [1], bounds).fun


def plain_cost(said, y, weights, over, under):
    n, m = said.shape
    shares = weights / weights.sum()
    rows = sparse.hstack([said - y[:, None], -sparse.eye(n), sparse.eye(n)])
    equal = sparse.vstack([rows, np.r_[np.ones(m), np.zeros(2 * n)][None]])
    costs = np.r_[np.zeros(m), over * shares, under * shares]
    return linprog(costs, A_eq=equal, b_eq=np.r_[np.zeros(n), 1]).fun


@pytest.fixture(params=["exact", "planes"])
def route(request, monkeypatch):
    if request.param == "planes":
        monkeypatch.setattr(solver, "MAX_EXACT_ROWS", 0)


@pytest.mark.parametrize("nu", [0.02, 0.15, 0.3, 1.0])
@pytest.mark.parametrize("n_members", [3, 12])
def test_the_margin_is_that_of_the_plain_program(route, small_blocks, n_members, nu):
    said, y = noisy_labels(300, n_members)
    weights = np.random.default_rng(1).uniform(0.1, 3, len(y))
    model = IntegrationClassifier(
        given(n_members, 3), cv="prefit", nu=nu, tol=1e-7, class_weight={0: 4}
    ).fit(said, y, weights)
    weights = weights * np.where(y == 0, 4, 1)
    assert model.objective_ == pytest.approx(plain_margin(said, y, weights, nu), abs=1e-6)
    margins = np.where(said == y[:, None], 1, -1) @ model.weights_
    slacks = np.maximum(margins[:, None] - margins, 0) @ weights / weights.sum()
    assert (margins - slacks / nu).max() == pytest.approx(model.objective_, abs=1e-6)


@pytest.mark.parametrize(("over", "under"), [(1, 1), (5, 0.5), (0, 1)])
@pytest.mark.parametrize("unit", [1e-9, 1, 1e12])
def test_the_cost_is_that_of_the_plain_program(route, small_blocks, over, under, unit):
    said, y = noisy_values(300, 12)
    weights = np.random.default_rng(1).uniform(0.1, 3, len(y))
    model = IntegrationRegressor(
        given(12), cv="prefit", over_weight=over, under_weight=under, tol=1e-7
    ).fit(said * unit, y * unit, weights)
    expected = plain_cost(said, y, weights, over, under)
    assert model.objective_ / unit == pytest.approx(expected, rel=1e-6)
    errors = model.predict(said) - y
    reached = np.average(np.maximum(over * errors, -under * errors), weights=weights)
    assert reached == pytest.approx(expected, rel=1e-6)


def test_the_reported_gap_bounds_the_distance_to_the_optimum():
    said, y = noisy_values(1500, 8)
    model = IntegrationRegressor(given(8), cv="prefit", tol=0.02).fit(said, y)
    least = plain_cost(said, y, np.ones(len(y)), 1, 1)
    assert 0 < model.gap_ <= 0.02
    assert model.objective_ * (1 - model.gap_) <= least <= model.objective_


def test_more_members_than_bits_in_a_word_merge_too():
    said, y = noisy_labels(60, 70)
    model = IntegrationClassifier(given(70, 3), cv="prefit", nu=0.3)
    model.fit(np.tile(said, (2, 1)), np.tile(y, 2))
    assert model.objective_ == pytest.approx(plain_margin(said, y, np.ones(60), 0.3), abs=1e-6)


def test_a_member_that_diverged_gets_no_say(route):
    said, y = noisy_values(300, 4)
    expected = plain_cost(said[:, :3], y, np.ones(300), 1, 1)
    said[:, 3] = 1e30 * np.sign(said[:, 3])
    model = IntegrationRegressor(given(4), cv="prefit").fit(said, y)
    assert model.weights_[3] < 1e-29
    assert np.abs(model.predict(said) - y).mean() <= expected * (1 + 2e-4)


def test_a_perfect_member_gets_all_the_weight(route):
    for kind, n_classes, (said, y) in [
        (IntegrationClassifier, 3, noisy_labels(100, 3)),
        (IntegrationRegressor, 0, noisy_values(100, 3)),
    ]:
        said[:, 1] = y
        assert kind(given(3, n_classes), cv="prefit").fit(said, y).weights_.tolist() == [0, 1, 0]


def test_a_solver_that_stops_short_leaves_no_model(route, monkeypatch):
    hasty = pulp.HiGHS(msg=False, simplex_iteration_limit=1, presolve="off")
    monkeypatch.setattr(highs, "_solver", lambda: hasty)
    model = IntegrationRegressor(given(8), cv="prefit")
    with pytest.raises(SolverError, match="Iteration limit"):
        model.fit(*noisy_values(200, 8))
    assert not hasattr(model, "weights_")


def test_pulp_still_hands_over_the_model_with_its_columns_in_order():
    problem = pulp.LpProblem("order", pulp.LpMinimize)
    a, b = problem.add_variable("a", 1), problem.add_variable("b", 0)
    problem += 3 * b + a
    model = highs.HighsModel(problem)
    model.constrain(np.array([[-2.0, 1.0]]))  # b >= 2 a
    values, objective = model.optimum()
    assert [*values, objective] == pytest.approx([1, 2, 7])


def test_too_few_passes_are_an_error(monkeypatch):
    monkeypatch.setattr(solver, "MAX_PASSES", 2)
    with pytest.raises(SolverError, match="Raise tol"):
        IntegrationRegressor(given(8), cv="prefit").fit(*noisy_values(2000, 8))
