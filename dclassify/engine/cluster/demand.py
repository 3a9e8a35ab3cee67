"""Telling an adaptive cluster how many threads a job could keep busy.

Such a cluster goes by the scheduler's waiting tasks, and rounds between workers are not tasks. So
for each thread that is wanted there is one task that no worker can run.
"""

import time
from itertools import count

import dask
from distributed import Future

from dclassify.engine.cluster import internals
from dclassify.engine.cluster.scheduler import Connection

MOST_THREADS = 256
DELAY_SECONDS = 1.0  # a shorter job would end before a new worker had started


class Demand:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._wanted = 1
        self._numbers = count()
        self._since = time.monotonic()
        self._tasks: list[Future] = []

    def want(self, threads: int) -> None:
        self._wanted = max(self._wanted, min(threads, MOST_THREADS))

    def signal(self, threads_present: int) -> None:
        connection = self._connection
        is_early = threads_present and time.monotonic() < self._since + DELAY_SECONDS
        is_met = self._wanted <= max(threads_present, len(self._tasks))
        if is_early or is_met or internals.cannot_grow(connection.client):
            return
        connection.ask(lambda: connection.client.run_on_scheduler(_count_each_task_as_a_thread))
        name = f"dclassify-demand-{connection.token}"
        keys = [(name, next(self._numbers)) for _ in range(self._wanted - len(self._tasks))]
        with connection.submitting(None, resources={connection.token: 1}) as client:
            self._tasks += client.map(int, range(len(keys)), key=keys)

    def withdraw(self) -> None:
        while self._tasks:
            self._tasks.pop().release()


def _count_each_task_as_a_thread() -> None:
    """The scheduler wants a thread for each `target-duration` of the work that it expects."""
    key = "distributed.scheduler.default-task-durations"
    duration = dask.config.get("distributed.adaptive.target-duration")
    dask.config.set({key: {**dask.config.get(key), "dclassify-demand": duration}})
