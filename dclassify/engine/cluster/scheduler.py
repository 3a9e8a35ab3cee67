"""Talking to the cluster without ever waiting for it for good.

Dask's blocking calls wait as long as a connection is open, even if the other end has frozen. So
calls run on the client's event loop, and their answers are handled on the caller's thread.
"""

import asyncio
import concurrent.futures
import queue
import re
import secrets
import time
import warnings
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

import cloudpickle
import dask
from distributed import Client, Future, span

from dclassify.engine import settings
from dclassify.engine.cluster import internals
from dclassify.engine.cluster.internals import Answer
from dclassify.engine.cluster.messages import PeerLost, Version, read_reply
from dclassify.engine.jobs.naming import NAME
from dclassify.engine.jobs.requests import ClusterError

POLL_SECONDS = 0.2
REMEDY = "Start the job again; with a checkpoint it resumes."
CANCELLATIONS = (concurrent.futures.CancelledError, asyncio.CancelledError)


@dataclass
class Traffic:
    """What has passed between the client and the workers for one table, outside tasks."""

    calls: int = 0
    bytes_to_workers: int = 0
    bytes_to_client: int = 0


class Connection:
    """The client's connection to the cluster, for one table."""

    def __init__(self, client: Client) -> None:
        if internals.is_on_loop(client):
            raise ClusterError(
                "This call would block the event loop of the asynchronous Dask client. Run it on "
                "a thread, as in `await asyncio.to_thread(model.fit, X, y)`."
            )
        self.client = client
        self.name = NAME.get()
        # With a digit first, Dask never takes it for a word of a task's name.
        self.token = f"{secrets.randbelow(10)}{secrets.token_hex(6)[1:]}"
        with span("dclassify", self.name):
            self._annotations = dask.get_annotations()  # the user's too
        self.traffic = Traffic()
        self.events: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._patience = settings.scheduler_timeout()
        self._numbers = count()

    def check(self) -> None:
        if self.client.status != "running":
            raise lost_scheduler()

    def new_key(self, phase: str) -> tuple[str, int]:
        """A phase's keys are of one group, because a scheduler never forgets a group."""
        word = re.sub(r"[\W\d_]", "", self.name)
        return f"dclassify-{word}-{phase}-{self.token}", next(self._numbers)

    def start(self, call: Callable[[], Awaitable[Any]]) -> Answer:
        """Begin a call of the client's, which is asynchronous on its own loop."""

        async def run() -> Any:
            return await call()

        self.check()
        return internals.run_on_loop(self.client, run())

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

    def call(self, address: str, action: Any, version: Version | None = None) -> Answer:
        """Begin `action(table)` on a worker. `read` gives the answer's value."""
        body = cloudpickle.dumps(action)
        self.traffic.calls += 1
        self.traffic.bytes_to_workers += len(body)
        header = {"token": self.token, "version": version and tuple(version)}
        return self.start(lambda: internals.call_from_client(self.client, address, body, **header))

    def read(self, address: str, answer: Answer) -> Any:
        if answer.cancelled() or answer.exception() is not None or answer.result() is None:
            raise PeerLost(address)
        self.traffic.bytes_to_client += len(answer.result())
        return read_reply(answer.result())

    @contextmanager
    def submitting(self, workers: Collection[str] | None, **annotations: Any) -> Iterator[Client]:
        """Tasks made and submitted inside run on those workers only, or with None on any."""
        # Let earlier releases reach the scheduler first. Else a task that reads a part, and waits
        # for a lost worker, would be taken into the new graph and go on waiting.
        self.ask(lambda: asyncio.sleep(0))
        annotations = self._annotations | annotations
        if workers is not None:
            annotations |= {"workers": list(workers), "allow_other_workers": False}
        with warnings.catch_warnings(), dask.annotate(**annotations):
            # Dask advises scattering instead, but scattered data dies with its worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            try:
                yield self.client
            except internals.ClosedClientError as error:
                raise lost_scheduler() from error

    def handle_events(self, seconds: float = POLL_SECONDS) -> None:
        """Wait a moment for an answer, and handle all that have come."""
        with suppress(queue.Empty):
            event = self.events.get(timeout=seconds)
            event()
        while not self.events.empty():
            self.events.get()()


class Pending:
    """Calls and tasks that are under way. Each one's `done(answer)` runs in `handle_events`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._futures: dict[Answer, Future | None] = {}

    def __len__(self) -> int:
        return len(self._futures)

    def add(self, work: Answer | Future, done: Callable[[Answer], None]) -> Answer:
        connection = self._connection
        if isinstance(work, Future):
            answer = connection.start(lambda: connection.client.gather(work))
        else:
            answer = work
        self._futures[answer] = work if isinstance(work, Future) else None

        def handle() -> None:
            if answer in self._futures:
                self.cancel(answer)
                done(answer)

        answer.add_done_callback(lambda _: connection.events.put(handle))
        return answer

    def cancel(self, answer: Answer) -> None:
        if (future := self._futures.pop(answer, None)) is None:
            answer.cancel()
        else:
            future.release()  # which also ends the wait for it

    def close(self) -> None:
        for answer in list(self._futures):
            self.cancel(answer)


def lost_scheduler() -> ClusterError:
    return ClusterError(f"The connection to the Dask scheduler was lost. {REMEDY}")
