"""Class pairs on two worker processes of one thread each."""

import os
import signal
import sys
import threading
import time
import traceback

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning

import dclassify as dc
from dclassify.data.encoding import find_encoder
from dclassify.data.table import Table
from dclassify.store import Checkpoint
from dclassify.svm import training
from dclassify.svm.metric import Coordinates

X, y = make_blobs(400, 3, centers=4, cluster_std=3.5, random_state=0)


@pytest.fixture(params=["replicate", "partition"])
def strategy(request, monkeypatch):
    """Either strategy, with several blocks, and every pair a task of its own."""
    monkeypatch.setattr(training, "_GROUP_ROWS", 1)
    with dask.config.set({"dclassify.strategy": request.param, "dclassify.block-rows": 128}):
        yield


def test_a_pairs_task_gets_its_two_classes_alone_and_both_workers_get_pairs(cluster, strategy):
    class Reporter(training.Trainer):
        def _fit_pairs(self, pairs, pieces):
            time.sleep(0.1)  # or one worker could finish them all while the other starts
            return [(os.getpid(), np.concatenate([piece.ids for piece in pieces]))] * len(pairs)

    with Table(X, y, task="classification") as table:
        encoder = table.run(find_encoder(table.rows, None))
        reporter = Reporter(table.rows, Coordinates(encoder), None, None)
        reports = table.run(reporter.pairs(np.bincount(y), Checkpoint(None, 0)))
    assert len(reports) == 6
    for pair, (_, ids) in reports.items():
        assert np.array_equal(ids, np.flatnonzero(np.isin(y, pair)))
    assert {pid for pid, _ in reports.values()} == set(cluster.run(os.getpid).values())


def bagged():
    return dc.BaggingClassifier(dc.SVC(), n_estimators=3, random_state=0).fit(X, y).predict_proba(X)


def boosted():
    model = dc.BoostingClassifier(dc.SVC(C=10), n_estimators=3, random_state=0).fit(X, y)
    assert len(model.estimators_) > 1
    return model.predict_proba(X)


def folds_of_bags():
    model = dc.BaggingClassifier(dc.NuSVC(), n_estimators=2, random_state=0)
    return np.asarray(dc.cross_val_predict(model, X, y, cv=2))


@pytest.mark.parametrize("run", [bagged, boosted, folds_of_bags])
def test_nested_pairs_give_the_local_result(run, on_cluster, strategy):
    local = run()
    with on_cluster():
        assert np.array_equal(run(), local)


def test_a_partitioned_frame_is_learned_and_scored_on_the_workers(cluster, strategy):
    frame = pd.DataFrame(X, columns=list("abc")).assign(target=X[:, 0] * X[:, 1])
    lazy = dd.from_pandas(frame, npartitions=3)
    model = dc.SVR(C=100).fit(lazy, "target")
    assert np.array_equal(np.asarray(model.predict(lazy).compute()), model.predict(frame))
    assert model.score(lazy, "target") > 0.95


def test_a_solver_that_stops_short_warns_on_the_client(cluster):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        dc.SVC(max_iter=5).fit(X, y)


@pytest.mark.parametrize("model", [dc.SVC(), dc.BaggingClassifier(dc.SVC(), n_estimators=2)])
def test_a_pair_too_large_for_a_worker_is_refused(cluster, model):
    with (
        dask.config.set({"dclassify.memory": "200kB"}),
        pytest.raises(ValueError, match=r"rows of classes.*SupportBallMachine"),
    ):
        model.fit(X, y)


def test_ctrl_c_frees_the_workers(cluster):
    def solving():
        stacks = map(traceback.extract_stack, sys._current_frames().values())
        return any(entry.name == "minimise" for stack in stacks for entry in stack)

    def wait_until(condition):
        deadline = time.monotonic() + 60  # the whole fit would take many minutes
        while not condition(cluster.run(solving).values()) and time.monotonic() < deadline:
            time.sleep(0.1)

    def interrupt():
        wait_until(all)
        signal.raise_signal(signal.SIGINT)

    random = np.random.default_rng(0)
    noise, labels = random.normal(size=(150_000, 4)), random.integers(3, size=150_000)
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        dc.SVC(C=1000).fit(noise, labels)
    wait_until(lambda busy: not any(busy))
    assert not any(cluster.run(solving).values())
    assert dc.SVC().fit(X, y).score(X, y) > 0.5
