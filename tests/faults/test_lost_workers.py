"""Workers that die, arrive or leave cost time, and never change the model."""

import operator
import os
import random
import threading
from functools import partial
from pathlib import Path

import dask
import distributed
import numpy as np
import pytest

import dclassify as dc
from dclassify.data.table import Table
from dclassify.engine import flights, gather, summarise
from scenarios.faults import kill_during


@pytest.mark.usefixtures("two_workers")
@pytest.mark.parametrize(
    ("job", "form", "strategy", "moment"),
    [
        ("bagging", "files", "replicate", 17),
        ("boosting", "pandas", "partition", 40),
        ("boosting", "pandas", "replicate", 11),
    ],
)
def test_a_worker_is_killed(trials, processes, client, job, form, strategy, moment):
    client.plan(moment, processes.kill_worker, delay=0.005)
    with client.as_current():
        model = trials.fit(job, form, strategy)
    assert client.has_struck
    assert trials.is_as_expected(job, model)


@pytest.mark.usefixtures("two_workers")
def test_seeded_kills(trials, processes, client):
    draw = random.Random(1)
    for job in ("sweep", "integration", "svm"):
        line = kill_during(job, trials, processes, client, draw)
        assert line["identical"], line


@pytest.mark.usefixtures("two_workers")
def test_all_workers_are_replaced_after_a_while(trials, processes, client):
    def fault():
        processes.kill_worker()
        processes.kill_worker()
        threading.Timer(1.5, processes.add_worker).start()

    client.plan(50, fault)
    with client.as_current():
        model = trials.fit("boosting", "dask", "partition")
    assert client.has_struck
    assert trials.is_as_expected("boosting", model)


def test_a_late_worker_takes_over_blocks_and_no_others_move(processes, client, small_blocks):
    def holders():
        where = summarise(lambda block: [distributed.get_worker().name], operator.add)
        return "".join(table.run(where))

    def after(change):
        change()
        table._engine.roster.refresh(now=True)
        return holders()

    processes.add_worker(name="a")
    with client.as_current(), Table(np.arange(64.0 * 6)[:, None]) as table:
        assert holders() == "aaaaaa"
        assert after(partial(processes.add_worker, name="b")) == "aaabbb"
        assert after(partial(processes.add_worker, name="c")) == "aacbbc"
        assert after(processes.kill_worker) == "bccbbc"
        numbers = table.run(gather(lambda block: block.values, np.concatenate, 0))
    assert numbers[:, 0].tolist() == list(range(64 * 6))


def test_an_adaptive_cluster_starts_empty_and_grows(trials):
    cluster = distributed.LocalCluster(
        n_workers=0,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        adaptive = cluster.adapt(minimum=0, maximum=2, interval="50ms", wait_count=100)
        with client.as_current():
            model = trials.fit("bagging", "files")
        assert max(change.get("n", 0) for _, change in adaptive.log) == 2
    assert trials.is_as_expected("bagging", model)


def test_work_that_kills_every_worker_is_given_up(processes, client, monkeypatch):
    monkeypatch.setattr("dclassify.engine.cluster.MAX_DEATHS", 2)
    monkeypatch.setattr(flights, "MAX_DEATHS", 2)
    for _ in range(3):
        processes.add_worker()
    with (
        client.as_current(),
        Table(np.eye(3)) as table,
        pytest.raises(dc.ClusterError, match="keep dying"),
    ):
        table.run(summarise(lambda block: os._exit(1), max))


@pytest.mark.usefixtures("two_workers")
def test_a_table_beyond_the_workers_memory_goes_to_disk(trials, client):
    def bytes_on_disk(dask_worker):
        files = Path(dask_worker.local_directory).glob("dclassify-*/*")
        return sum(file.stat().st_size for file in files)

    spilled = []
    client.plan(40, lambda: spilled.extend(client.run(bytes_on_disk).values()))
    with client.as_current(), dask.config.set({"dclassify.memory": "30kB"}):
        model = trials.fit("boosting", "files")
    assert min(spilled) > 5000
    assert trials.is_as_expected("boosting", model)


def test_a_paused_worker_makes_room_and_goes_on(processes, client):
    def pause_until_the_shelf_is_smaller(dask_worker):
        (outpost,) = __import__("dclassify").engine.outpost.OUTPOSTS.values()
        shelf, manager = outpost.site.shelf, dask_worker.memory_manager
        dask_worker.monitor.get_process_memory = lambda: manager.memory_limit * (shelf._nbytes > 0)
        dask_worker.status = distributed.core.Status.paused

    processes.add_worker(memory_limit="2GB")
    with client.as_current(), Table(np.eye(3)) as table:
        assert table.run(summarise(len, operator.add)) == 3
        client.run(pause_until_the_shelf_is_smaller)
        assert table.run(summarise(lambda block: block.values.sum(), operator.add)) == 3
