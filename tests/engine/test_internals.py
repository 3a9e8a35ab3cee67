"""What `engine/cluster/internals.py` assumes of `distributed`. An upgrade may change any of it."""

import asyncio

import distributed
import pytest

from dclassify.engine.cluster import internals
from scenarios.processes import wait_until


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    options |= {"scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}, "memory_limit": "4GB"}
    with (
        distributed.LocalCluster(
            n_workers=1, threads_per_worker=2, processes=False, **options
        ) as at,
        distributed.Client(at, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def worker(client):
    return client.cluster.workers[0]


def test_the_client_knows_its_loop_its_cluster_and_the_workers(client, worker):
    async def look():
        return internals.is_on_loop(client), await internals.list_workers(client)

    on_loop, listed = internals.run_on_loop(client, look()).result()
    assert on_loop
    assert not internals.is_on_loop(client)
    assert internals.cannot_grow(client)
    internals.forget_messages(client)
    wanted = {"name", "host", "nthreads", "memory_limit", "resources", "status", "last_seen"}
    assert wanted <= listed[worker.address].keys()


@pytest.mark.parametrize("size", [3, 2 * internals.LARGE_BYTES])
@pytest.mark.parametrize("route", ["scheduler", "direct", "worker"])
def test_a_handler_answers_calls(client, worker, monkeypatch, route, size):
    async def reverse(body, token):
        await asyncio.sleep(0)
        return bytes(body)[::-1] + token.encode()

    internals.add_handler(worker, reverse)
    monkeypatch.setattr(client, "direct_to_workers", route == "direct")
    caller = worker if route == "worker" else client
    call = internals.call_from_worker if route == "worker" else internals.call_from_client
    answer = internals.run_on_loop(caller, call(caller, worker.address, b"ab" * size, token="!"))
    assert bytes(answer.result()) == b"ba" * size + b"!"


def test_a_seceded_task_sees_that_it_was_released(client, tmp_path):
    def wait_for_release():
        here = distributed.get_worker()
        distributed.secede()
        assert internals.is_in_task()
        assert internals.is_wanted(here, here.get_current_task())
        (tmp_path / "started").touch()
        wait_until(lambda: not internals.is_wanted(here, here.get_current_task()))
        (tmp_path / "ended").touch()

    task = client.submit(wait_for_release)
    wait_until((tmp_path / "started").exists, 60)
    task.release()
    wait_until((tmp_path / "ended").exists, 60)


def test_the_scheduler_tells_of_events_tasks_and_metrics(client, worker):
    def work():
        here = distributed.get_worker()
        internals.report_seconds(here, here.get_current_task(), "rounds", 3.0)

    scheduler = client.cluster.scheduler
    client.log_event(client.id, {"ours": 5})
    assert internals.events_of_clients("ours", scheduler) == [5]
    task = client.submit(work, key=("work-1a", 0))
    task.result()
    assert internals.keys_of_tasks("-1a", scheduler) == [task.key]
    name = ("execute", "work", "rounds", "seconds")
    wait_until(lambda: scheduler.cumulative_worker_metrics.get(name) == 3, 60)


def test_a_worker_tells_of_itself(worker):
    assert not internals.is_in_task()
    with internals.as_task(worker, "key"):
        assert distributed.get_worker() is worker
    assert (internals.n_threads(worker), internals.memory_limit(worker)) == (2, 4e9)
    assert internals.memory_used(worker) > 0
    assert not internals.is_paused(worker)
    assert isinstance(internals.extensions(worker), dict)
