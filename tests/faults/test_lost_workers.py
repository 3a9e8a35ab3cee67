"""Workers that die, arrive or leave cost time, and never change the model."""

import operator
import os
import random
import threading
import time
from functools import partial

import dask
import distributed
import numpy as np
import pytest

import dclassify as dc
from dclassify.data.table import Table
from dclassify.engine import gather, iterate, summarise, workspace
from dclassify.engine.cluster import messages, workers
from dclassify.engine.cluster.scheduler import Connection
from dclassify.engine.cluster.table import Host
from scenarios.faults import disturb
from scenarios.processes import wait_until


@pytest.mark.usefixtures("two_workers")
@pytest.mark.parametrize(
    ("job", "form", "strategy", "moment"),
    [
        ("bagging", "files", "replicate", 19),
        ("boosting", "pandas", "partition", 13),
        ("boosting", "pandas", "replicate", 12),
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
        line = disturb(job, "killed", trials, processes, client, draw)
        assert line["identical"], line


@pytest.mark.usefixtures("two_workers")
def test_all_workers_are_replaced_after_a_while(trials, processes, client):
    def fault():
        processes.kill_worker()
        processes.kill_worker()
        threading.Timer(1.5, processes.add_worker).start()

    client.plan(19, fault)
    with client.as_current():
        model = trials.fit("boosting", "dask", "partition")
    assert client.has_struck
    assert trials.is_as_expected("boosting", model)


def test_a_part_that_waited_for_a_lost_worker_is_read_on_another(processes, client):
    def load_on(worker):
        with connection.submitting([worker]):
            return client.compute(dask.delayed(str, pure=False)(part))

    processes.add_worker(name="a")
    connection, part = Connection(client), dask.delayed(int, pure=False)(1)
    stranded = load_on("lost")
    wait_until(lambda: client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))
    client.loop.add_callback(time.sleep, 0.2)  # so that the release is late
    stranded.release()
    assert load_on("a").result(timeout=60) == "1"


def test_a_late_worker_takes_over_blocks_and_no_others_move(processes, client, small_blocks):
    def holders():
        where = summarise(lambda block: [distributed.get_worker().name], operator.add)
        return "".join(table.run(where))

    def after(change):
        change()
        table._engine.workers.refresh(now=True)
        wait_until(lambda: len(set(holders())) == len(processes.workers))
        return holders()

    processes.add_worker(name="a")
    with client.as_current(), Table(np.arange(64.0 * 6)[:, None]) as table:
        assert holders() == "aaaaaa"
        assert after(partial(processes.add_worker, name="b")) == "aaabbb"
        assert after(partial(processes.add_worker, name="c")) == "aacbbc"
        assert after(processes.kill_worker) == "bccbbc"
        numbers = table.run(gather(lambda block: block.values, np.concatenate, 0))
    assert numbers[:, 0].tolist() == list(range(64 * 6))


def test_an_adaptive_cluster_that_is_joined_by_address_starts_empty_and_grows(trials):
    cluster = distributed.LocalCluster(
        n_workers=0,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    with cluster, distributed.Client(cluster.scheduler_address, set_as_default=False) as client:
        adaptive = cluster.adapt(minimum=0, maximum=2, interval="50ms", wait_count=100)
        with client.as_current():
            model = trials.fit("bagging", "files")
        assert max(change.get("n", 0) for _, change in adaptive.log) == 2
    assert trials.is_as_expected("bagging", model)


def test_work_that_kills_every_worker_is_given_up(processes, client, monkeypatch):
    monkeypatch.setattr(messages, "MAX_DEATHS", 2)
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
        (table,) = Host.of(dask_worker).tables.values()
        return sum(sum(region.sizes) for region in table.state.store._on_disk.values())

    spilled = []
    client.plan(20, lambda: spilled.extend(client.run(bytes_on_disk).values()))
    with client.as_current(), dask.config.set({"dclassify.memory": "30kB"}):
        model = trials.fit("boosting", "files")
    assert min(spilled) > 5000
    assert trials.is_as_expected("boosting", model)


def counting_loop(between_stretches):
    """Six steps, each of which needs all that the earlier ones appended."""

    def step(space, n_steps):
        space.append((yield from summarise(lambda block: sum(space.items), operator.add)))
        return n_steps + 1

    with workspace() as space:
        space.append(1)
        yield from iterate(partial(step, space), 0, lambda n: n == 6, between_stretches)
        return space.items


COUNTED = [1, 4, 20, 100, 500, 2500, 12500]


@pytest.fixture
def four_blocks(client, small_blocks):
    settings = {"dclassify.stretch": "0s", "dclassify.worker-timeout": "2s"}
    with client.as_current(), dask.config.set(settings), Table(np.arange(256.0)[:, None]) as table:
        yield table


def test_the_lead_is_killed_five_times(two_workers, four_blocks, processes, client):
    def kill_the_lead_in_the_next_stretch(n_steps):
        if n_steps <= 5:
            lead = four_blocks._engine.loader.lead.name
            processes.add_worker()
            client.plan(1, partial(processes.kill_worker, processes.place_of(lead)))
            leads.append(lead)

    leads = []
    assert four_blocks.run(counting_loop(kill_the_lead_in_the_next_stretch)) == COUNTED
    assert len(set(leads)) >= 3  # a kill may come just after a stretch has ended
    assert len(processes.workers) == 2


@pytest.mark.parametrize("place", [0, 1], ids=["lead", "peer"])
def test_a_frozen_worker_is_left_behind_and_does_no_harm_when_it_thaws(
    two_workers, four_blocks, processes, caplog, place
):
    def freeze_and_thaw(n_steps):
        if n_steps == 1:
            processes.freeze_worker(place)
        elif n_steps == 3:
            processes.thaw_worker(place)
            four_blocks._engine.workers.wait_for(lambda _: "Heard from" in caplog.text)

    assert four_blocks.run(counting_loop(freeze_and_thaw)) == COUNTED
    assert f"No heartbeat from worker {'ab'[place]}" in caplog.text


@pytest.mark.usefixtures("two_workers")
def test_members_are_taken_back_from_a_frozen_worker(trials, processes, client):
    client.plan(13, partial(processes.freeze_worker, 1))
    with client.as_current(), dask.config.set({"dclassify.worker-timeout": "2s"}):
        model = trials.fit("bagging", "pandas", "replicate")
    assert client.has_struck
    assert trials.is_as_expected("bagging", model)


@pytest.mark.usefixtures("two_workers")
def test_the_work_of_a_paused_worker_goes_to_the_other(trials, processes, client):
    client.plan(7, partial(processes.pause_worker, client, 0))
    with client.as_current():
        model = trials.fit("bagging", "pandas", "replicate")
    assert client.has_struck
    assert trials.is_as_expected("bagging", model)


def test_a_paused_lead_gives_up_its_blocks_and_the_log_says_so(
    two_workers, four_blocks, processes, client, caplog, monkeypatch
):
    def holders():
        return four_blocks.run(summarise(lambda _: {distributed.get_worker().name}, operator.or_))

    monkeypatch.setattr(workers, "PAUSE_SECONDS", 0)
    wait_until(lambda: holders() == {"a", "b"})
    processes.pause_worker(client, 0)
    wait_until(lambda: holders() == {"b"})
    assert "Dask has paused worker a" in caplog.text


def test_a_paused_worker_makes_room_and_goes_on(processes, client):
    def pause_until_the_blocks_are_on_disk(dask_worker):
        (table,) = Host.of(dask_worker).tables.values()
        store, limit = table.state.store, dask_worker.memory_manager.memory_limit
        dask_worker.monitor.get_process_memory = lambda: 0.9 * limit * (store.nbytes > 0)
        dask_worker.status = distributed.core.Status.paused

    processes.add_worker(memory_limit="2GB")
    with client.as_current(), Table(np.eye(3)) as table:
        assert table.run(summarise(len, operator.add)) == 3
        client.run(pause_until_the_blocks_are_on_disk)
        assert client.submit(int).result(timeout=60) == 0
        assert table.run(summarise(lambda block: block.values.sum(), operator.add)) == 3
