import operator
from functools import partial

import dask
import numpy as np
import pytest

from dclassify.data.table import Table
from dclassify.engine import accumulate, gather, once, spawn, summarise, together, warn, workspace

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
