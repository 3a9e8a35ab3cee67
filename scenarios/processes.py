"""A Dask cluster of separate processes on loopback, any of which can be killed, frozen or paused.

The processes are forked from a server that has loaded our modules and the trees' kernels, so each
starts in a moment.
"""

import asyncio
import logging
import multiprocessing
import os
import signal
import socket
import tempfile
import time
from contextlib import ExitStack
from itertools import count
from unittest import mock

import dask
import distributed

from dclassify.engine.cluster.scheduler import Connection

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["scenarios.preloaded"])
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "dashboard": False}


class Processes(ExitStack):
    """A scheduler and `n_workers` workers. Leaving the `with` kills all that were started."""

    def __init__(self, n_workers=2):
        super().__init__()
        self.folder = self.enter_context(tempfile.TemporaryDirectory(prefix="dclassify-"))
        self.workers = []  # oldest first, which is also the order of their default names
        self._numbers = count()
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
        name = f"w{next(self._numbers):03}"
        options = {"name": name, "nthreads": 1, "local_directory": self.folder, **options}
        process, _ = self._serve(distributed.Worker, wait, scheduler_ip=self.address, **options)
        process.name = options["name"]
        self.workers.append(process)

    def place_of(self, name):
        return [process.name for process in self.workers].index(name)

    def freeze_worker(self, place):
        os.kill(self.workers[place].pid, signal.SIGSTOP)

    def thaw_worker(self, place):
        os.kill(self.workers[place].pid, signal.SIGCONT)

    def pause_worker(self, client, place, paused=True):
        """Make the worker seem short of memory, so that Dask pauses it; or end that."""
        client.run(_feign_full_memory, self.workers[place].name, paused)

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
    dask.config.set({"distributed.worker.profile.enabled": False})
    asyncio.run(serve())


def _feign_full_memory(name, is_full, dask_worker):
    if dask_worker.name == name:
        used = 0.85 * dask_worker.memory_manager.memory_limit * is_full
        dask_worker.monitor.get_process_memory = lambda: int(used)
        dask_worker.status = distributed.Status.paused if is_full else distributed.Status.running


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return spare.getsockname()[1]


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Saboteur(distributed.Client):
    """A client that counts its tasks and its calls to workers, and can cause a fault at one."""

    n_handed_out = 0
    _plan = None

    def __enter__(self):
        call = Connection.call

        def counted_call(connection, *arguments):
            answer = call(connection, *arguments)
            return self._count(answer) if connection.client is self else answer

        self._patch = mock.patch.object(Connection, "call", counted_call)
        self._patch.start()
        return super().__enter__()

    def __exit__(self, *exception):
        self._patch.stop()
        return super().__exit__(*exception)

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
