"""Clusters that are larger, shared, confined or reached in another way."""

import asyncio
import operator
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import dask
import distributed
import numpy as np
import pytest

import dclassify as dc
from dclassify.data.table import Table
from dclassify.engine import capacity, on_lead, summarise
from dclassify.engine.cluster.table import Host
from scenarios.processes import wait_until


def holders():
    return summarise(lambda block: {distributed.get_worker().name}, operator.or_)


def test_eight_workers_give_the_same_model(trials, processes, client):
    for _ in range(8):
        processes.add_worker(wait=False)
    client.wait_for_workers(8)
    with client.as_current():
        model = trials.fit("boosting", "pandas", "partition")
    assert trials.is_as_expected("boosting", model)


@pytest.mark.usefixtures("two_workers")
def test_the_client_sends_a_table_once_and_gets_no_histograms(trials, client):
    bag = dc.BaggingClassifier(dc.DecisionTreeClassifier(max_depth=6), 8, random_state=0)
    with client.as_current(), dask.config.set(trials.settings):
        for strategy in ("replicate", "partition"):
            with (
                dask.config.set({"dclassify.strategy": strategy}),
                Table(trials.frame, "target", task="classification") as t,
            ):
                t.run(bag._train(t.rows))
                traffic = t._engine.connection.traffic
            # Once as blocks, and once as the rows that the history watches.
            assert traffic.bytes_to_workers < 4.5 * t.layout.nbytes
            assert traffic.bytes_to_client < 1_000_000  # one tree's histograms take 2 MB


def test_a_running_stretch_takes_in_a_new_worker(processes, client, small_blocks):
    def until_there_are_two():
        while len((yield from holders())) < 2:
            pass
        return capacity().slots

    processes.add_worker()
    with client.as_current(), Table(np.arange(256.0)[:, None]) as table:
        assert len(table.run(holders())) == 1
        threading.Timer(0.3, processes.add_worker).start()
        assert table.run(on_lead(until_there_are_two)) == 2


def test_a_fit_keeps_to_the_workers_that_have_its_resources(trials, processes, client):
    def has_worked(dask_worker):
        return bool(dask_worker.state.executed_count or "dclassify" in dask_worker.handlers)

    processes.add_worker(name="a")
    processes.add_worker(name="b", resources={"ours": 1})
    with client.as_current(), dask.annotate(resources={"ours": 1}):
        models = [trials.fit("bagging", form) for form in ("files", "pandas")]
    names = client.run(lambda dask_worker: dask_worker.name)
    assert [names[at] for at, worked in client.run(has_worked).items() if worked] == ["b"]
    assert all(trials.is_as_expected("bagging", model) for model in models)


def test_open_tables_share_a_workers_memory(processes, client, small_blocks):
    def in_memory(dask_worker):
        return sum(table.state.store.nbytes for table in Host.of(dask_worker).tables.values())

    processes.add_worker()
    values = np.arange(20_000.0).reshape(-1, 10)  # 160 kB, in a budget of 180 kB
    with (
        client.as_current(),
        dask.config.set({"dclassify.memory": "600kB"}),
        Table(values) as first,
        Table(values) as second,
    ):
        for table in (first, second):
            assert table.run(summarise(len, operator.add)) == 2000
        wait_until(lambda: 100_000 < max(client.run(in_memory).values()) <= 180_000)


@pytest.mark.usefixtures("two_workers")
def test_a_cancel_from_another_client_ends_the_fit(processes, client, small_blocks, tmp_path):
    def endless():
        while True:
            yield from summarise(lambda block: (tmp_path / "started").touch(), lambda *_: None)

    def cancel():
        wait_until((tmp_path / "started").exists)
        with distributed.Client(processes.address, set_as_default=False) as other:
            keys = [key for each in other.processing().values() for key in each]
            other.cancel([distributed.Future(key, other) for key in keys], force=True)

    with ThreadPoolExecutor() as pool, client.as_current(), Table(np.eye(3)) as table:
        cancelling = pool.submit(cancel)
        with pytest.raises(dc.ClusterError, match="was cancelled"):
            table.run(on_lead(endless))
        cancelling.result()


def test_an_asynchronous_client_is_refused_on_its_loop_and_works_from_a_thread(processes):
    def count_rows():
        with Table(np.eye(3)) as table:
            return table.run(summarise(lambda block: (len(block), os.getpid()), max))

    async def program():
        options = {"asynchronous": True, "set_as_default": False}
        async with distributed.Client(processes.address, **options) as client:
            with client.as_current():
                with pytest.raises(dc.ClusterError, match="to_thread"):
                    count_rows()
                return await asyncio.to_thread(count_rows)

    processes.add_worker()
    assert asyncio.run(program()) == (3, processes.workers[0].pid)


def test_a_refused_address_is_given_up_without_waiting_for_dask(monkeypatch):
    monkeypatch.setattr("dclassify.engine.connection.REFUSED_SECONDS", 0.1)
    monkeypatch.setattr("dclassify.engine.cluster.internals.new_client", None)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(dc.ClusterError, match="refused"), dc.connect(scheduler=address):
            pass
