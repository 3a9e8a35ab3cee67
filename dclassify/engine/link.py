"""Talking to the scheduler without ever waiting for it for good.

Dask's blocking calls wait as long as a connection is open, even if the other end has frozen. So
calls run on the client's event loop, and the caller waits with a deadline.
"""

import asyncio
import concurrent.futures
import time
import uuid
import warnings
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

from distributed import Client, Future
from distributed.client import ClosedClientError

from dclassify.engine import settings
from dclassify.engine.protocol import ClusterError

POLL_SECONDS = 0.2
REMEDY = "Start the job again; with a checkpoint it resumes."
CANCELLATIONS = (concurrent.futures.CancelledError, asyncio.CancelledError)

Answer = concurrent.futures.Future[Any]


class Link:
    def __init__(self, client: Client) -> None:
        self.client = client
        self._patience = settings.scheduler_timeout()
        self._group = f"dclassify-{uuid.uuid4().hex}"
        self._numbers = count()

    def check(self) -> None:
        if self.client.status != "running":
            raise lost_scheduler()

    def new_key(self) -> tuple[str, int]:
        """All keys are of one group, because a scheduler never forgets a group."""
        return self._group, next(self._numbers)

    def start(self, call: Callable[[], Awaitable[Any]]) -> Answer:
        """Begin a call of the client's, which is asynchronous on its own loop."""

        async def run() -> Any:
            return await call()

        self.check()
        loop: Any = self.client.loop
        return asyncio.run_coroutine_threadsafe(run(), loop.asyncio_loop)

    def fetch(self, future: Future) -> Answer:
        return self.start(lambda: self.client.gather(future))

    def ask(self, call: Callable[[], Awaitable[Any]]) -> Any:
        """The result of a call that a sound scheduler answers at once."""
        answer, deadline = self.start(call), time.monotonic() + self._patience
        while not concurrent.futures.wait([answer], POLL_SECONDS).done:
            self.check()
            if time.monotonic() > deadline:
                raise ClusterError(
                    f"The Dask scheduler has not answered for {self._patience:g} s (the setting "
                    f"dclassify.scheduler-timeout). {REMEDY}"
                )
        try:
            return answer.result()
        except (OSError, *CANCELLATIONS) as error:
            raise lost_scheduler() from error

    @contextmanager
    def submitting(self) -> Iterator[Client]:
        self.check()
        with warnings.catch_warnings():
            # Dask advises scattering instead, but scattered data dies with its worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            try:
                yield self.client
            except ClosedClientError as error:
                raise lost_scheduler() from error


def lost_scheduler() -> ClusterError:
    return ClusterError(f"The connection to the Dask scheduler was lost. {REMEDY}")
