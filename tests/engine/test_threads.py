import multiprocessing
import threading

import dask
import distributed.system
import numpy as np
import pytest
import threadpoolctl

from dclassify.data.table import Table
from dclassify.engine import on_threads, parallel_map, settings, summarise, thread_shares


def test_a_loop_uses_every_idle_core_and_gives_them_back():
    with on_threads(5):
        for _ in range(3):
            all_there = threading.Barrier(5, timeout=60)
            assert sorted(parallel_map(lambda barrier: barrier.wait(), [all_there] * 5)) == [
                *range(5)
            ]
            parallel_map(abs, range(9))  # it ends before its helpers wake
            assert len(thread_shares(100)) == 5


def test_an_error_on_any_thread_reaches_the_caller():
    with on_threads(3), pytest.raises(ZeroDivisionError):
        parallel_map(lambda number: parallel_map(lambda other: other / number, [1, 2]), [2, 1, 0])


def test_blocks_share_the_threads_that_outnumber_them(small_blocks):
    def cuts(block):
        return [[(each.start, each.stop) for each in thread_shares(len(block), at_least=10)]]

    with dask.config.set({"dclassify.threads": 8}), Table(np.arange(84.0)[:, None]) as table:
        first, second = table.run(summarise(cuts, list.__add__))
    assert first == [(0, 16), (16, 32), (32, 48), (48, 64)]
    assert second == [(0, 10), (10, 20)]


def meet_on_two_threads():
    with on_threads(2):
        parallel_map(lambda barrier: barrier.wait(), [threading.Barrier(2, timeout=60)] * 2)
    with Table(np.eye(3)) as table:
        assert table.run(summarise(len, max)) == 3


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_threads_of_its_own_and_no_client(cluster):
    meet_on_two_threads()
    child = multiprocessing.get_context("fork").Process(target=meet_on_two_threads, daemon=True)
    child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0


def test_blas_has_one_thread_in_a_fit_on_any_thread_and_its_own_again_afterwards():
    def counts(_=None):
        found = threadpoolctl.threadpool_info()
        return {each["num_threads"] for each in found if each["user_api"] == "blas"}

    def fit():
        with on_threads(2):
            seen.extend(parallel_map(counts, range(2)))

    seen = []
    fit()
    with threadpoolctl.threadpool_limits(2, user_api="blas"):
        before = counts()
        fit()
        second = threading.Thread(target=fit)
        second.start()
        second.join()
        assert counts() == before
    assert seen == [{1}] * 6


def test_memory_is_planned_within_a_container(monkeypatch):
    monkeypatch.setattr(distributed.system, "MEMORY_LIMIT", 123_000_000)
    assert settings.memory() == 123_000_000
