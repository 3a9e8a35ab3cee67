"""Letting other clients see the jobs on a cluster, and cancel them.

A job publishes its status as Dask events, and watches a `distributed.Event` that asks it to stop.
"""

import getpass
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from distributed import Client, Event, Future

from dclassify.engine.cluster import internals
from dclassify.engine.cluster.scheduler import Connection
from dclassify.engine.jobs.requests import ClusterError

TOPIC = "dclassify"
REPORT_SECONDS = 1.0  # a shorter job is never listed

Record = dict[str, Any]


class Listing:
    """One job's entry."""

    def __init__(self, connection: Connection, progress: Callable[[], object]) -> None:
        self._connection, self._progress = connection, progress
        self._began = self._reported = time.monotonic()
        self._is_cancelled = False

    def update(self, workers: list[str]) -> None:
        """Publish the status if that is due. It raises once the job has been cancelled."""
        connection = self._connection
        if not self._is_cancelled and time.monotonic() > self._reported + REPORT_SECONDS:
            self._reported = time.monotonic()
            status = self._progress() or ("working" if workers else "waiting for a worker")
            record = self._record(workers=workers, status=str(status))
            connection.ask(lambda: self._publish(record))
            self._is_cancelled = connection.ask(_flag(connection.client, connection.token).is_set)
        if self._is_cancelled:
            raise ClusterError("The job was cancelled from another client.")

    def close(self) -> None:
        connection = self._connection

        async def withdraw() -> None:
            await self._publish(self._record(ended=True))
            await _flag(connection.client, connection.token).clear()

        if self._reported > self._began:
            with suppress(ClusterError):  # a lost scheduler has no list
                connection.start(withdraw)

    def _record(self, **fields: Any) -> Record:
        connection, seconds = self._connection, time.monotonic() - self._began
        record = {"id": connection.token, "name": connection.name, "owner": _owner()}
        return record | {"seconds": round(seconds, 1), **fields}

    def _publish(self, record: Record) -> Any:
        """Under the client's own topic too, where other clients' events cannot displace it."""
        client = self._connection.client
        return client.log_event([TOPIC, client.id], {TOPIC: record})


def list_jobs(client: Client) -> list[Record]:
    """The latest status of each job whose client is connected, the oldest job first."""
    events = client.run_on_scheduler(internals.events_of_clients, TOPIC)
    latest = {record["id"]: record for record in events}
    running = [record for record in latest.values() if "ended" not in record]
    return sorted(running, key=lambda record: -record["seconds"])


def cancel_job(client: Client, job_id: str) -> None:
    """Its tasks are cancelled too, which frees the workers even if its client is suspended."""
    known = [record["id"] for record in list_jobs(client)]
    if job_id not in known:
        there = f"These are: {', '.join(known)}." if known else "It has no jobs."
        raise ValueError(f"No job {job_id!r} is running on the cluster. {there}")
    _flag(client, job_id).set()
    keys = client.run_on_scheduler(internals.keys_of_tasks, f"-{job_id}")
    client.cancel([Future(key, client) for key in keys], force=True)


def _flag(client: Client, job_id: str) -> Event:
    return Event(f"dclassify-cancel-{job_id}", client)


def _owner() -> str:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return f"{getpass.getuser()}@{socket.gethostname()}"
    return socket.gethostname()
