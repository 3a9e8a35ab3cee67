"""A Dask cluster of separate processes on loopback, any of which can be killed or replaced.

The processes are forked from a server that has done the imports, so each starts in a moment.
"""

import asyncio
import logging
import multiprocessing
import tempfile
import time
from contextlib import ExitStack

import distributed

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    [
        "distributed",
        "dclassify.engine.cluster",
        "dclassify.data.lazy",
        "dclassify.io.readers",
        "dclassify.selection",
        "dclassify.ensemble.bagging",
        "dclassify.ensemble.boosting",
    ]
)
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


class Processes(ExitStack):
    """A scheduler and `n_workers` workers. Leaving the `with` kills all that were started."""

    def __init__(self, n_workers=2):
        super().__init__()
        self.folder = self.enter_context(tempfile.TemporaryDirectory(prefix="dclassify-"))
        self.workers = []
        self.scheduler, self.address = self._serve(distributed.Scheduler, port=0)
        for _ in range(n_workers):
            self.add_worker()

    def fork(self, function, *arguments):
        process = FORKS.Process(target=function, args=arguments, daemon=True)
        process.start()
        self.callback(process.join)
        self.callback(process.kill)
        return process

    def add_worker(self, wait=True, **options):
        options = {"nthreads": 1, "local_directory": self.folder, **options}
        process, _ = self._serve(distributed.Worker, wait, scheduler_ip=self.address, **options)
        self.workers.append(process)

    def kill_worker(self, place=0):
        process = self.workers.pop(place)
        process.kill()
        process.join()

    def replace_workers(self, places):
        """Kill those workers, and start as many new ones without waiting for them."""
        for place in sorted(places, reverse=True):
            self.kill_worker(place)
        for _ in places:
            self.add_worker(wait=False)

    def _serve(self, kind, wait=True, **options):
        ours, theirs = FORKS.Pipe()
        self.callback(ours.close)
        process = self.fork(_serve, kind, options, theirs)
        theirs.close()
        return process, ours.recv() if wait else None


def _serve(kind, options, pipe):
    async def serve():
        async with kind(**LOOPBACK, **options) as server:
            pipe.send(server.address)
            await server.finished()

    logging.disable(logging.CRITICAL)
    asyncio.run(serve())


class Saboteur(distributed.Client):
    """A client that counts the times it hands out work, and can cause a fault at one of them."""

    n_handed_out = 0
    _plan = None

    def plan(self, moment, fault, delay=0.0):
        """Call `fault()` `delay` seconds after work is handed out for the `moment`-th time."""
        self.n_handed_out, self._plan = 0, (moment, fault, delay)

    @property
    def has_struck(self):
        return self._plan is None

    def submit(self, *arguments, **options):
        return self._count(super().submit(*arguments, **options))

    def compute(self, *arguments, **options):
        return self._count(super().compute(*arguments, **options))

    def _count(self, futures):
        self.n_handed_out += 1
        if self._plan and self.n_handed_out >= self._plan[0]:
            (_, fault, delay), self._plan = self._plan, None
            time.sleep(delay)
            fault()
        return futures
