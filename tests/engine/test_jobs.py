import operator
import os
import time
import warnings
from functools import partial

import dask
import numpy as np
import pytest

from dclassify.data.table import Table
from dclassify.engine import (
    DeadlinePassed,
    accumulate,
    before,
    gather,
    iterate,
    on_lead,
    once,
    parallel_map,
    progress,
    spawn,
    stop_if_cancelled,
    summarise,
    together,
    warn,
    workspace,
)

VALUES = np.random.default_rng(0).normal(size=(1000, 2)) * 1e6


@pytest.fixture(params=["threads", "workers"])
def place(request):
    if request.param == "workers":
        request.getfixturevalue("cluster")


@pytest.fixture(params=["replicate", "partition"])
def table(request, place, small_blocks):
    with dask.config.set({"dclassify.strategy": request.param}), Table(VALUES) as table:
        yield table


def column_sum(column):
    return summarise(lambda block: block.values[:, column].sum(), operator.add)


def test_floating_point_sums_do_not_depend_on_the_place(table):
    sums = [VALUES[start : start + 64, 0].sum() for start in range(0, 1000, 64)]
    while len(sums) > 1:
        sums = [left + right for left, right in zip(sums[::2], sums[1::2], strict=True)]
    assert table.run(column_sum(0)) == sums[0]


def test_accumulate_and_gather_see_every_row_once(table):
    def add(counts, block):
        counts[block.start : block.start + len(block)] += 1

    assert (table.run(accumulate(partial(np.zeros, 1000), add, operator.add)) == 1).all()
    gathered = table.run(gather(lambda block: block.values, np.concatenate, VALUES.nbytes))
    assert np.array_equal(gathered, VALUES)


def test_children_nest_and_share(table):
    def total():
        return summarise(len, operator.add)

    def child(number):
        grandchildren = yield from spawn([partial(once, "rows", total)] * 3)
        warn("said once")
        return number * sum(grandchildren)

    with pytest.warns(UserWarning, match="said once") as caught:
        assert table.run(spawn([partial(child, n) for n in range(4)])) == [0, 3000, 6000, 9000]
    assert len(caught) == 1


def test_a_failure_reaches_only_the_job_that_asked(table):
    def careful(divisor):
        try:
            return (yield from summarise(lambda block: len(block) // divisor, operator.add))
        except ZeroDivisionError:
            return "caught"

    assert table.run(together([careful(1), careful(0), careful(1)])) == [1000, "caught", 1000]


def test_a_workspace_is_seen_by_blocks_as_it_grows(table):
    def job():
        seen = []
        with workspace() as space:
            for item in (1, 10, 100):
                space.append(item)
                seen.append((yield from summarise(lambda block: sum(space.items), max)))
        return seen

    assert table.run(job()) == [1, 11, 111]


@pytest.mark.parametrize("stretch", ["0s", "1 hour"])
def test_a_loop_brings_its_state_and_its_workspace_back(table, stretch):
    def step(space, total):
        space.append((yield from summarise(lambda block: sum(space.items), max)) + 1)
        return total + space[-1]

    def job():
        with workspace() as space:
            space.append(1)
            total = yield from iterate(partial(step, space), 0, lambda n: n > 20, reached.append)
            space.append(100)
            return total, space.items, (yield from summarise(lambda block: sum(space.items), max))

    reached = []
    with dask.config.set({"dclassify.stretch": stretch}):
        assert table.run(job()) == (30, [1, 2, 4, 8, 16, 100], 131)
    assert reached == [2, 6, 14, 30] or (stretch, reached) == ("1 hour", [30])


@pytest.mark.parametrize("quick", [False, True])
def test_a_stretch_runs_on_the_lead_with_its_bar_and_its_warnings(
    cluster, small_blocks, capsys, quick
):
    def visit(block):
        warnings.warn("from a user's function", RuntimeWarning, stacklevel=1)
        return {os.getpid()}

    def job():
        with progress(1, "counting") as bar:
            bar.update()
            return os.getpid(), (yield from summarise(visit, operator.or_))

    with dask.config.set({"dclassify.progress": True}), Table(VALUES) as table:
        table._engine.workers.wait_for(lambda _: len(table._engine.workers.active) == 2)
        with pytest.warns(RuntimeWarning, match="a user's function"):
            lead, visitors = table.run(on_lead(job, quick))
    assert visitors == ({lead} if quick else set(cluster.run(os.getpid).values()))
    assert lead in visitors
    assert "counting: step 1 of 1 after" in capsys.readouterr().err


def test_a_failed_child_fails_its_parent_and_no_other(table):
    def child(divisor):
        return (yield from summarise(len, operator.add)) // divisor

    def parent(divisors):
        try:
            return (yield from spawn([partial(child, divisor) for divisor in divisors]))
        except ZeroDivisionError:
            return "caught"

    assert table.run(together([parent([1, 0, 2]), parent([4, 5])])) == ["caught", [250, 200]]


def test_a_deadline_ends_every_kind_of_work_and_no_other_job(table):
    def spin(*_):
        while True:
            stop_if_cancelled()
            time.sleep(0.005)

    def endless_passes():
        while True:
            yield from summarise(len, max)

    def swallowing():
        try:
            yield from gather(len, partial(parallel_map, spin), 0)
        except Exception:
            return "went on"

    def limited(start, seconds=0.2):
        try:
            return (yield from before(time.time() + seconds, start))
        except DeadlinePassed:
            return "abandoned"

    count = partial(summarise, len, operator.add)
    for endless in (
        partial(summarise, spin, max),
        partial(on_lead, endless_passes),
        partial(spawn, [swallowing, endless_passes] * 3),
        swallowing,
    ):
        assert table.run(together([limited(endless), limited(count, 600)])) == ["abandoned", 1000]
