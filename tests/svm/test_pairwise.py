import numpy as np
import pytest
from scipy.special import expit

from dclassify.svm.kernel import Kernel
from dclassify.svm.pairwise import Machine, OneVsOne, class_pairs
from dclassify.svm.probability import couple, fit_sigmoid

KERNEL = Kernel("rbf", 0.5)


def random_model(present):
    random = np.random.default_rng(0)
    vectors = random.normal(size=(30, 2)).astype(np.float32)
    machines = {}
    for a, b in class_pairs(len(present)):
        if present[a] and present[b]:
            ids = random.choice(30, 8, replace=False)
            machines[a, b] = Machine(ids, vectors[ids], random.normal(size=8), 0.1, (2.0, 0.0))
    X = random.normal(size=(300, 2)).astype(np.float32)
    return OneVsOne.assemble(KERNEL, np.array(present), machines), machines, X


def test_shared_vectors_give_each_machine_its_own_values():
    model, machines, X = random_model([True] * 5)
    assert len(model.vectors) <= 30
    for values, machine in zip(model.decision_values(X).T, machines.values(), strict=True):
        expected = KERNEL.paired(X[:, None], machine.vectors) @ machine.coefficients + 0.1
        np.testing.assert_allclose(values, expected, atol=1e-5)


@pytest.mark.parametrize("present", [[1, 1, 1, 1, 1], [0, 1, 1, 0, 1], [0, 0, 1]])
def test_dag_and_vote_follow_their_rules_and_never_pick_an_absent_class(present):
    model, machines, X = random_model(present)
    values = model.decision_values(X)
    for row, dag, vote in zip(values, model.dag(values), model.vote(values), strict=True):
        value = dict(zip(class_pairs(len(present)), row, strict=True))
        left = list(np.flatnonzero(present))
        winners = [pair[int(value[pair] < 0)] for pair in machines] or left
        assert vote == np.bincount(winners).argmax()
        while len(left) > 1:
            left.pop(-1 if value[left[0], left[-1]] >= 0 else 0)
        assert dag == left[0]
    assert np.array_equal(model.class_scores(values, "dag").argmax(axis=1), model.dag(values))
    assert np.array_equal(model.class_scores(values, "vote").argmax(axis=1), model.vote(values))
    probabilities = model.probabilities(values)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert not probabilities[:, ~model.present].any()


def test_coupling_recovers_consistent_probabilities():
    truth = np.random.default_rng(0).dirichlet(np.ones(4), size=20)
    pairs = np.column_stack([truth[:, a] / (truth[:, a] + truth[:, b]) for a, b in class_pairs(4)])
    np.testing.assert_allclose(couple(pairs, 4), truth, atol=1e-9)


@pytest.mark.parametrize("weight", [1.0, 1e-6])
def test_sigmoid_recovers_the_curve_that_drew_the_labels(weight):
    random = np.random.default_rng(0)
    values = random.normal(size=20_000)
    signs = np.where(random.random(len(values)) < expit(2 * values - 0.5), 1, -1)
    fitted = fit_sigmoid(values, signs, np.full(len(values), weight))
    assert fitted == pytest.approx((2, -0.5), abs=0.06)
