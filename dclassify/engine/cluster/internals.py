"""Every use of the parts of `distributed` that it does not promise to keep.

tests/engine/test_internals.py says plainly which of them an upgrade has changed.
"""

import asyncio
import concurrent.futures
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from dask.utils import key_split
from distributed import Client, Scheduler, Worker
from distributed.client import ClosedClientError as ClosedClientError
from distributed.client import _del_global_client
from distributed.protocol import to_serialize
from distributed.utils import set_thread_state, silence_logging_cmgr, thread_state
from distributed.worker import _worker_cvar

Answer = concurrent.futures.Future[Any]

NAME = "dclassify"  # of our handler and our extension on a worker
LARGE_BYTES = 2**16  # more than this travels as a frame of its own, without being copied


def run_on_loop(owner: Client | Worker, coroutine: Coroutine[Any, Any, Any]) -> Answer:
    loop: Any = owner.loop
    return asyncio.run_coroutine_threadsafe(coroutine, loop.asyncio_loop)


def quietly() -> AbstractContextManager[Any]:
    return silence_logging_cmgr(logging.CRITICAL)


# On the client.


def new_client(target: Any, options: dict[str, Any]) -> Client:
    """A client that fails to start would stay the default one, and later work would wait for it."""
    client = Client.__new__(Client)
    try:
        Client.__init__(client, target, **options)
    except BaseException:
        _del_global_client(client)
        raise
    return client


def is_on_loop(client: Client) -> bool:
    """Whether the calling thread runs the client's event loop."""
    loop: Any = client.loop
    try:
        return asyncio.get_running_loop() is loop.asyncio_loop
    except RuntimeError:
        return False


def cannot_grow(client: Client) -> bool:
    """Whether the cluster is known not to be adaptive. One joined by address may be."""
    return client.cluster is not None and getattr(client.cluster, "_adaptive", None) is None


def forget_messages(client: Client) -> None:
    """The client keeps its last thousand messages for debugging, with any rows in their tasks."""
    if client.scheduler_comm is not None:
        client.scheduler_comm.recent_message_log.clear()


async def list_workers(client: Client) -> dict[str, dict[str, Any]]:
    """Unlike `scheduler_info`, this is never out of date."""
    return (await client.scheduler.identity(n_workers=-1))["workers"]


async def call_from_client(client: Client, address: str, body: bytes, **header: Any) -> Any:
    if client.direct_to_workers:
        return await getattr(client.rpc(address), NAME)(body=_frame(body), **header)
    message = {"op": NAME, "body": _frame(body), **header}
    return await client.scheduler.proxy(msg=message, worker=address)


# On the scheduler.


def events_of_clients(field: str, dask_scheduler: Scheduler) -> list[Any]:
    """That field of the events that connected clients have logged under their own ids."""
    logs = dask_scheduler.get_events()
    events = (event for client in dask_scheduler.clients for _, event in logs.get(client, ()))
    return [event[field] for event in events if isinstance(event, dict) and field in event]


def keys_of_tasks(group_suffix: str, dask_scheduler: Scheduler) -> list[Any]:
    tasks = dask_scheduler.tasks.values()
    return [task.key for task in tasks if task.group.name.endswith(group_suffix)]


# On a worker.


async def call_from_worker(worker: Worker, address: str, body: bytes, **header: Any) -> Any:
    return await getattr(worker.rpc(address), NAME)(body=_frame(body), **header)


def add_handler(worker: Worker, handle: Callable[..., Awaitable[bytes]]) -> None:
    """Answer the two kinds of call above with `handle(body, **header)`, on the event loop."""

    async def handler(body: bytes, **header: Any) -> Any:
        return _frame(await handle(body, **header))

    worker.handlers[NAME] = handler


def extensions(worker: Worker) -> dict[str, Any]:
    return worker.extensions


def is_wanted(worker: Worker, key: Any) -> bool:
    """Whether a running task's result is still wanted. Dask itself cannot stop such a task."""
    task = worker.state.tasks.get(key)
    is_running = task is not None and task.state in ("executing", "long-running")
    return is_running and worker.status.name not in ("closing", "closed", "failed")


@contextmanager
def as_task(worker: Worker, key: Any) -> Iterator[None]:
    """Make `get_worker` and `is_in_task` work on a thread of our own."""
    token = _worker_cvar.set(worker)
    try:
        with set_thread_state(key=key):
            yield
    finally:
        _worker_cvar.reset(token)


def report_seconds(worker: Worker, key: Any, activity: str, seconds: float) -> None:
    """Add to a running task's fine performance metrics. Dask's own arrive only when it ends."""
    if (task := worker.state.tasks.get(key)) is not None:
        name = ("execute", task.span_id, key_split(key), activity, "seconds")
        worker.loop.add_callback(worker.digest_metric, name, seconds)


def is_in_task() -> bool:
    return getattr(thread_state, "key", None) is not None


def n_threads(worker: Worker) -> int:
    return worker.state.nthreads


def is_paused(worker: Worker) -> bool:
    return worker.status.name == "paused"


def memory_limit(worker: Worker) -> int | None:
    return worker.memory_manager.memory_limit


def memory_used(worker: Worker) -> int:
    return worker.monitor.get_process_memory()


def _frame(body: bytes) -> Any:
    return to_serialize(body) if len(body) > LARGE_BYTES else body
