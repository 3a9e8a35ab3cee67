import re
import signal
import threading
import time

import dask
import dask.dataframe as dd
import numpy as np
import pytest
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris, make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss, r2_score

import dclassify as dc
from dclassify.svm import SVC, SVR, NuSVC, NuSVR, training
from dclassify.svm.pairwise import class_pairs


def blobs(n_rows=600, n_classes=4):
    return make_blobs(n_rows, 3, centers=n_classes, cluster_std=3.5, random_state=0)


def test_one_model_on_threads_in_blocks_and_on_workers(on_cluster, monkeypatch):
    X, y = blobs(900)

    def values():
        model = SVC(probability=True, random_state=0).fit(X, y)
        return np.hstack([model.decision_function(X), model.predict_proba(X)])

    with dask.config.set({"dclassify.block-rows": 128}):
        with dask.config.set({"dclassify.threads": 1}):
            alone = values()
        monkeypatch.setattr(training, "_GROUP_ROWS", 1)
        with dask.config.set({"dclassify.threads": 3}):
            assert np.array_equal(values(), alone)
        with on_cluster():
            assert np.array_equal(values(), alone)


@pytest.mark.parametrize("machine", [SVC, NuSVC, SVR, NuSVR])
def test_a_messy_table_is_learned_saved_and_scored_lazily(machine, messy, tmp_path):
    target, other = ("target", "amount") if machine in (SVC, NuSVC) else ("amount", "target")
    frame = messy.drop(columns=other)
    model = machine().fit(frame[:300], target)
    predicted, actual = model.predict(frame)[300:], frame[target][300:]
    score = np.mean(predicted == actual) if target == "target" else r2_score(actual, predicted)
    assert score > 0.7
    dc.save(model, tmp_path / "svm.dcm")
    lazy = dc.load(tmp_path / "svm.dcm").predict(dd.from_pandas(frame[300:], npartitions=3))
    assert np.array_equal(np.asarray(lazy.compute()), predicted)
    assert f"Support vectors: {len(model.support_)}" in model.describe()


@pytest.mark.parametrize("machine", [SVC, NuSVC, SVR, NuSVR])
def test_weights_in_any_unit_equal_repeated_rows_at_the_same_total_cost(machine):
    X, y = blobs(200, 3)
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    costs = ({}, {}) if machine is NuSVC else ({"C": counts[counts > 0].mean()}, {"C": 1})
    weighted = machine(tol=1e-6, **costs[0]).fit(X, y, counts / 1000)
    repeated = machine(tol=1e-6, **costs[1]).fit(X.repeat(counts, axis=0), y.repeat(counts))
    if machine in (SVC, NuSVC):
        np.testing.assert_allclose(weighted.intercept_, repeated.intercept_, atol=1e-4)
        np.testing.assert_allclose(weighted.objective_, repeated.objective_, rtol=1e-4)
    else:
        np.testing.assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-4)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_huge_offset_changes_nothing_even_unscaled(kernel):
    X, y = blobs(300, 2)
    near, far = (SVC(kernel=kernel, scale=None).fit(X + shift, y) for shift in (0, 1e9))
    np.testing.assert_allclose(far.decision_function(X + 1e9), near.decision_function(X), atol=0.01)


@pytest.mark.parametrize("unit", [1e-40, 1e-6, 1e6, 1e40])
@pytest.mark.parametrize("machine", [SVR, NuSVR])
def test_regression_defaults_follow_the_units_of_the_target(machine, unit):
    X, _ = blobs(300)
    y = np.sin(X[:, 0] / 3) + X[:, 1] / 5
    rescaled = machine().fit(X, (y + 1000) * unit).predict(X) / unit - 1000
    np.testing.assert_allclose(rescaled, machine().fit(X, y).predict(X), atol=0.01)


def test_a_target_whose_variance_overflows_is_refused():
    X, y = blobs(50, 3)
    with pytest.raises(ValueError, match="variance overflows"):
        SVR().fit(X, y * 1e200)


def test_a_tube_that_holds_every_row_predicts_a_constant():
    X, y = blobs(50, 3)
    model = SVR(epsilon=5).fit(X, y)
    assert len(model.support_) == 0
    assert model.predict(X) == pytest.approx(np.ones(50))


def test_probabilities_are_as_good_as_scikit_learns_and_choose_the_label():
    X, y = blobs(1200)
    model = SVC(scale=None, probability=True, random_state=0).fit(X[:600], y[:600])
    probabilities = model.predict_proba(X[600:])
    peer = CalibratedClassifierCV(svm.SVC(), ensemble=False).fit(X[:600], y[:600])
    assert log_loss(y[600:], probabilities) < 1.02 * log_loss(y[600:], peer.predict_proba(X[600:]))
    assert np.array_equal(model.predict(X[600:]), probabilities.argmax(axis=1))
    assert not hasattr(SVC(), "predict_proba")


def test_probabilities_of_tiny_classes_point_the_right_way():
    X, y = np.arange(5.0)[:, None], np.array([0, 0, 1, 1, 2])
    model = SVC(C=100, probability=True).fit(X, y)
    assert y[model.predict_proba(X).argmax(axis=0)].tolist() == [0, 1, 2]


@pytest.mark.parametrize("absent", [[1], [0, 1, 3]])
@pytest.mark.parametrize("machine", [SVC, NuSVC])
def test_absent_classes_keep_their_columns(machine, absent):
    X, y = blobs(300)
    model = machine(probability=True, class_weight=dict.fromkeys(absent, 0)).fit(X, y)
    probabilities, scores = model.predict_proba(X), model.decision_function(X)
    assert probabilities.shape == scores.shape == (300, 4)
    assert not probabilities[:, absent].any()
    assert not np.isin(scores.argmax(axis=1), absent).any()


def test_infeasible_nu_names_the_pair_and_a_nu_that_works(monkeypatch):
    X, _ = blobs(130)
    y = np.repeat(["common", "some", "rare"], [100, 23, 7])
    with monkeypatch.context() as patch:
        patch.delattr(training.Trainer, "pairs")  # the refusal must come before any training
        with pytest.raises(ValueError, match=r"'rare' and 'common'.* works is 0\.1308\.") as error:
            NuSVC().fit(X, y)
    nu = float(re.search(r"works is (\S+)\.", str(error.value))[1])
    assert np.isfinite(NuSVC(nu=nu, gamma=5).fit(X, y).decision_function(X)).all()


def test_nu_at_its_limit_makes_every_row_a_support_vector():
    X, y = blobs(100, 2)
    model = NuSVC(nu=1).fit(X, y)
    assert len(model.support_) == 100
    assert np.mean(model.predict(X) == y) > 0.65


def test_nu_that_leaves_no_margin_warns_and_is_raised():
    X, y = blobs(200, 2)
    with pytest.warns(ConvergenceWarning, match="no margin"):
        model = NuSVC(nu=0.1, kernel="linear").fit(X, y)
    best = np.mean(SVC(kernel="linear").fit(X, y).predict(X) == y)
    assert np.mean(model.predict(X) == y) > best - 0.02


def test_a_pair_that_cannot_fit_is_refused():
    X, y = blobs(6000, 3)
    with dask.config.set({"dclassify.memory": "4MB"}):
        with pytest.raises(ValueError, match=r"4,000 rows of classes.*SupportBallMachine"):
            SVC().fit(X, y)
        with pytest.raises(ValueError, match="6,000 rows in one place"):
            SVR().fit(X, y)


def test_a_kernel_that_overflows_is_refused():
    X, y = blobs(50)
    with pytest.raises(ValueError, match="poly kernel overflows"):
        SVC(kernel="poly", gamma=1e3, degree=20).fit(X, y)


@pytest.mark.parametrize(
    "model",
    [
        SVC(C=0),
        SVC(kernel="gauss"),
        SVC(gamma=-1),
        SVC(multiclass="all"),
        NuSVC(nu=1.5),
        SVR(epsilon=-1),
        NuSVR(degree=2.5),
    ],
    ids=repr,
)
def test_a_bad_parameter_is_named(model):
    name = re.search(r"\((\w+)=", repr(model))[1]
    with pytest.raises(ValueError, match=f"^{name} must be"):
        model.fit(*blobs(20))


@pytest.mark.parametrize("n_rows", [6000, 150_000])  # mostly in SMO, or mostly in kernel sums
def test_ctrl_c_stops_every_thread(n_rows):
    SVC().fit(*blobs(5000, 2))  # compiles
    random = np.random.default_rng(0)
    X, y = random.normal(size=(n_rows, 4)), random.integers(3, size=n_rows)
    threading.Timer(0.4, signal.raise_signal, [signal.SIGINT]).start()
    before = time.process_time()
    with pytest.raises(KeyboardInterrupt):
        SVC(C=1e5).fit(X, y)
    assert time.process_time() - before < 20  # the whole fit would take minutes


def test_large_pairs_go_first_and_alone_and_small_ones_together():
    class_rows = np.array([50, 9000, 0, 60, 5000, 70])
    batches = training.batch_pairs(class_rows, 2000)
    assert batches[0] == [(1, 4)]
    assert batches[-1] == [(0, 3), (0, 5), (3, 5)]
    expected = [pair for pair in class_pairs(6) if 2 not in pair]
    assert sorted(pair for batch in batches for pair in batch) == expected


@pytest.mark.parametrize("ensemble", [dc.BaggingClassifier, dc.BoostingClassifier])
def test_members_use_the_largest_feasible_nu(ensemble):
    X, y = load_iris(return_X_y=True)
    model = ensemble(NuSVC(), n_estimators=6, class_weight={0: 8}, random_state=0).fit(X, y)
    assert len(model.estimators_) > 1
    assert model.score(X, y) > 0.9


def test_a_parameter_that_the_kernel_lacks_is_named():
    with pytest.warns(UserWarning, match="degree has no effect with kernel='rbf'"):
        SVC(degree=2).fit(*blobs(40))


@pytest.mark.parametrize("machine", [SVC, NuSVC, dc.SupportBallMachine])
@pytest.mark.parametrize("wild", [999_999, 1e300])
def test_one_wild_value_does_not_hide_its_column(machine, wild):
    X = np.random.default_rng(0).normal(size=(900, 4))
    y = X[:, 0] > 0
    X[[5, 800], 0] = wild
    assert machine().fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.92
