import tracemalloc

import numpy as np
import pytest

from dclassify.engine import on_threads
from dclassify.svm.kernel import Kernel
from dclassify.svm.solver import solve

RBF = Kernel("rbf", 0.5)


def noisy_rule(n_rows, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 4)).astype(np.float32)
    return X, np.where(X[:, 0] * X[:, 1] + 0.3 * random.normal(size=n_rows) > 0, 1.0, -1.0)


def assert_optimal(kernel, X, signs, linear, upper, solution):
    """The optimality conditions, on outputs that are computed afresh."""
    alpha = solution.alpha
    assert solution.converged
    assert np.all((alpha >= 0) & (alpha <= upper))
    assert abs(signs @ alpha) <= 1e-9 * alpha.sum()
    outputs = kernel.expand(X, X, signs * alpha)
    np.testing.assert_allclose(solution.outputs, outputs, atol=1e-4)
    slack = signs * (outputs + solution.bias) + linear
    assert slack[alpha < upper].min() > -1.2e-3
    assert slack[alpha > 0].max() < 1.2e-3


@pytest.mark.parametrize("kernel", [RBF, Kernel("linear")], ids=["rbf", "linear"])
def test_a_problem_large_enough_to_shrink_ends_optimal(kernel):
    X, signs = noisy_rule(7000)
    X += 5
    random = np.random.default_rng(1)
    linear, upper = -random.uniform(1, 2, len(X)), random.uniform(0.1, 5, len(X))
    assert_optimal(kernel, X, signs, linear, upper, solve(kernel, X, signs, linear, upper))


def test_boxes_of_very_different_sizes():
    X, signs = noisy_rule(3000)
    upper = 10 ** np.random.default_rng(2).uniform(-30, 3, len(X))
    assert_optimal(RBF, X, signs, -1.0, upper, solve(RBF, X, signs, -1.0, upper))


def test_equal_rows_with_opposite_signs():
    X, signs = noisy_rule(2000)
    X, upper = X.round(), np.full(len(X), 3.0)
    assert_optimal(RBF, X, signs, -1.0, upper, solve(RBF, X, signs, -1.0, upper))


def test_a_start_outside_the_box_is_repaired_and_an_optimal_one_is_kept():
    X, signs = noisy_rule(800)
    upper = np.ones(len(X))
    start = np.random.default_rng(3).uniform(-1, 3, len(X)) + signs
    solution = solve(RBF, X, signs, -1.0, upper, start)
    assert_optimal(RBF, X, signs, -1.0, upper, solution)
    again = solve(RBF, X, signs, -1.0, upper, solution.alpha, tol=2e-3)
    assert np.array_equal(again.alpha, solution.alpha)


def test_wide_rows_end_optimal_with_a_smaller_working_set():
    X, signs = noisy_rule(700)
    X = X @ np.random.default_rng(4).normal(size=(4, 2500)).astype(np.float32) / 50
    upper = np.ones(len(X))
    assert_optimal(RBF, X, signs, -1.0, upper, solve(RBF, X, signs, -1.0, upper))


def test_memory_is_a_working_set_and_a_few_copies_of_the_rows():
    X, signs = noisy_rule(20_000)
    solve(RBF, X[:3000], signs[:3000], -1.0, np.ones(3000))  # loads the kernels
    tracemalloc.start()
    solve(RBF, X, signs, -1.0, np.ones(len(X)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**24 + 500 * len(X)  # the kernel matrix would take 80,000 bytes a row


def test_threads_do_not_change_a_bit():
    X, signs = noisy_rule(7000)
    solutions = []
    for count in (1, 3):
        with on_threads(count):
            solutions.append(solve(RBF, X, signs, -1.0, np.ones(len(X))))
    assert np.array_equal(solutions[0].alpha, solutions[1].alpha)
    assert solutions[0].bias == solutions[1].bias
