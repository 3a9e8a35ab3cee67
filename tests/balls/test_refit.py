import dask
import dask.dataframe as dd
import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel

import dclassify as dc
from dclassify.balls.refit import passes
from scenarios.generators import labelled
from scenarios.synthetic import make_arrays, make_frame


@pytest.fixture
def small_sample(monkeypatch):
    """Makes a small table large: the passes then see many rows that the first solution did not."""
    monkeypatch.setattr(passes, "SAMPLE_ROWS", 1500)
    monkeypatch.setattr(passes, "EARLY_CLASS_ROWS", 2500)


def amounts(n_rows, seed):
    X, _ = make_arrays(n_rows, 8, seed=seed)
    noise = np.random.default_rng(seed + 9).normal(0, 0.3, n_rows)
    return X, 100 + 20 * (np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + noise)


def test_the_coefficients_minimise_the_loss_of_every_row(small_sample):
    X, y = make_arrays(8000, 4)
    model = dc.SupportBallMachine(max_balls=80, scale="robust").fit(X, y)
    machines, signs = model.machines_, 1.0 - 2 * y
    centres, gamma = machines.vectors.astype(float), machines.kernel.gamma
    values = rbf_kernel(model._coordinates.transform(X.astype(float), float), centres, gamma)
    penalty = rbf_kernel(centres, gamma=gamma) / model.refit_C_[0]

    def objective(point):
        margins, pull = signs * (values @ point[:-1] + point[-1]), penalty @ point[:-1]
        slopes = -signs / (1 + np.exp(margins))
        gradient = np.append(slopes @ values + pull, slopes.sum())
        return np.logaddexp(0, -margins).sum() + point[:-1] @ pull / 2, gradient

    ours = np.append(machines.factors, machines.biases)
    assert objective(ours)[0] < 1.003 * minimize(objective, ours, jac=True, method="BFGS").fun


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_defaults_beat_the_ball_problem_and_the_exact_machine(n_classes):
    (X, y), test = make_arrays(7000, 16, n_classes, seed=1), make_arrays(5000, 16, n_classes)
    model = dc.SupportBallMachine(max_balls=600).fit(X, y)
    balls = dc.SupportBallMachine(max_balls=600, refit=False).fit(X, y)
    assert model.score(*test) > max(balls.score(*test), dc.SVC().fit(X, y).score(*test) + 0.02)
    assert balls.refit_C_ is None
    assert set(model.support_) <= set(balls.support_)


@pytest.mark.parametrize(("class_weight", "max_balls"), [(None, "auto"), ("balanced", 500)])
def test_a_rare_class_is_ranked_well(class_weight, max_balls):
    train, _ = labelled("curved", 15_000, share=0.015, seed=1)
    test, chances = labelled("curved", 40_000, share=0.015)
    model = dc.SupportBallMachine(max_balls=max_balls, class_weight=class_weight)
    values = model.fit(train, "target").decision_function(test)
    assert roc_auc_score(test["target"], values) > roc_auc_score(test["target"], chances) - 0.06
    assert (values > 0).mean() > 0.1 if class_weight else (values > 0).mean() < 0.01


def test_the_probabilities_of_a_rare_class_keep_its_share(small_sample):
    train, _ = labelled("islands", 20_000, share=0.02, seed=1)
    model = dc.SupportBallMachine(max_balls=300, scale="robust", probability=True)
    chances = model.fit(train, "target").predict_proba(train)[:, 1]
    assert chances.mean() == pytest.approx(train["target"].mean(), rel=0.15)


@pytest.mark.parametrize("kernel", ["linear", "poly"])
@pytest.mark.parametrize("machine", [dc.SupportBallMachine, dc.SupportBallRegressor])
def test_other_kernels_are_refitted(machine, kernel):
    X, _ = make_arrays(2000, 4)
    y = X[:, 0] - X[:, 1]
    y = y > 0 if machine is dc.SupportBallMachine else y
    settings = {"kernel": kernel, "scale": "robust"} | ({"coef0": 1} if kernel == "poly" else {})
    assert machine(max_balls=100, **settings).fit(X, y).score(X, y) > 0.95


def test_a_kernel_that_is_not_positive_definite_keeps_the_ball_problem():
    X, _ = make_arrays(2000, 4)
    y, model = X[:, 0] > X[:, 1], dc.SupportBallMachine(kernel="sigmoid", gamma=0.05, max_balls=100)
    assert model.fit(X, y).score(X, y) > 0.95
    with pytest.raises(ValueError, match="positive definite"):
        model.set_params(refit=True).fit(X, y)


@pytest.mark.parametrize("machine", [dc.SupportBallMachine, dc.SupportBallRegressor])
@pytest.mark.parametrize("strategy", ["replicate", "partition"])
def test_the_same_model_on_a_cluster(machine, strategy, on_cluster):
    table, model = make_frame(3000, 6, 3), machine(max_balls=120)
    with dask.config.set({"dclassify.block-rows": 700, "dclassify.strategy": strategy}):
        local = model.fit(table, "target").predict_table(table)
        with on_cluster():
            model.fit(dd.from_pandas(table, npartitions=5), "target")
    assert model.predict_table(table).equals(local)


def test_the_regressor_comes_near_the_noise_and_beats_the_exact_machine(small_sample, tmp_path):
    (X, y), test = amounts(7000, 1), amounts(3000, 0)
    model = dc.SupportBallRegressor(max_balls=500).fit(X, y)
    assert model.score(*test) > max(0.92, dc.SVR().fit(X, y).score(*test))  # 0.943 is possible
    balls = model.balls_
    assert balls["count"].sum() == len(y)
    assert np.average(balls["mean target"], weights=balls["weight"]) == pytest.approx(y.mean())
    dc.save(model, tmp_path / "m.dcm")
    assert np.array_equal(dc.load(tmp_path / "m.dcm").predict(X), model.predict(X))


def test_the_regressor_of_a_small_table_is_the_exact_machine():
    X, y = amounts(400, 0)
    exact = dc.SVR(scale="learned").fit(X, y).predict(X)
    assert dc.SupportBallRegressor().fit(X, y).predict(X) == pytest.approx(exact, abs=0.2)


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_the_regressor_follows_the_units_of_the_target(unit):
    X, y = amounts(400, 0)
    model = dc.SupportBallRegressor(max_balls=100)
    plain, scaled = (model.fit(X, each).score(X, each) for each in (y, y * unit))
    assert scaled == pytest.approx(plain, abs=0.02)


def test_a_constant_target_is_predicted():
    X, _ = amounts(400, 0)
    model = dc.SupportBallRegressor(max_balls=20).fit(X, np.full(400, 7.0))
    assert model.predict(X) == pytest.approx(7)
