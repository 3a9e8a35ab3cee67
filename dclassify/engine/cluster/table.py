"""What a worker holds for one open table, and how it answers calls.

A table is open on a worker while the task `hold_table` runs there. That task has seceded, so it
takes none of the worker's threads. It keeps an adaptive cluster from retiring the worker, and it
ends when the client finishes, releases it or is lost. The worker then drops all that it holds.
"""

import asyncio
import copy
import pickle
import threading
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import cloudpickle
from distributed import Worker, get_worker, secede

from dclassify.engine import settings
from dclassify.engine.cluster import internals, memory
from dclassify.engine.cluster.messages import PeerLost, Placement, Reply, Sizes, Version
from dclassify.engine.jobs.context import (
    CANCELLED,
    NOTICES,
    TABLE,
    Notice,
    TableState,
    stop_if_cancelled,
    using,
)
from dclassify.engine.jobs.requests import BlockLayout, Cancelled, Failure, attempt
from dclassify.engine.local.executor import BlockExecutor
from dclassify.engine.local.threads import Cores, start_thread
from dclassify.engine.storage.blocks import BlockStore

CHECK_SECONDS = 0.1


class WorkerTable:
    def __init__(self, host: "Host", token: str, layout: BlockLayout, budget: float) -> None:
        self.worker, self.cores, self.token, self.layout = host.worker, host.cores, token, layout
        self.hold_key = host.worker.get_current_task()
        self.budget = budget
        self.state = TableState(BlockStore(budget, host.worker.local_directory))
        self.executor = BlockExecutor(layout, self.state.store)

        self.keys_of: defaultdict[int, set[Any]] = defaultdict(set)  # each block's, in the store
        self.held: set[int] = set()  # the blocks that are complete
        self._parts_of: defaultdict[int, set[int]] = defaultdict(set)
        self.copying = threading.Lock()

        self.mirrored: set[str] = set()  # the workspaces that were opened elsewhere
        self.mirroring = threading.Lock()
        self.lost_at: dict[str, int] = {}  # by address, the first placement without that worker
        self.announced: Placement | None = None  # of the latest pass
        self.passed_on: Sizes = {}  # what the latest pass that was led here gave to every worker
        self.channels: dict[int, Any] = {}  # to the client, by the number of the stretch

        self._running: dict[threading.Event, tuple[Version | None, Any]] = {}
        self._restarts = self._placement = self._mirrored_at = 0
        self.is_finished = threading.Event()
        self._is_closed = False
        self._changed = threading.Condition()

    def add_blocks(self, entries: dict[Any, Any], part: int | None = None) -> None:
        """Store what `part` contributes to some blocks or, without one, whole blocks."""
        for key, value in entries.items():
            # A view would keep a whole part or message in memory, and may be unaligned.
            self.state.store.put(key, copy.deepcopy(value))
        with self._changed:
            for key in entries:
                self.keys_of[key[1][0]].add(key)
            for block in {key[1][0] for key in entries}:
                needed = self.layout.parts_of(block)
                self._parts_of[block].update(needed if part is None else [part])
                if self._parts_of[block].issuperset(needed):
                    self.held.add(block)

    def require(self, blocks: Iterable[int]) -> None:
        """A new process may have come up at the address of one that held the blocks."""
        if not self.held.issuperset(blocks):
            raise PeerLost(self.worker.address)

    def drop_workspaces(self, keys: Iterable[str]) -> None:
        for key in list(keys):
            self.mirrored.discard(key)
            self.state.workspaces.pop(key, None)
            self.state.store.forget(key)

    def respond(
        self, action: Callable[[], Any], version: Version | None, task: Any = None
    ) -> bytes:
        """The pickled reply. If the action belongs to a Dask `task`, it stops when that does."""
        notices: dict[Notice, None] = {}
        with self.cores.working(), using(TABLE, self.state), using(NOTICES, notices):
            try:
                with self.serving(version, task):
                    return cloudpickle.dumps(Reply(attempt(action), list(notices)))
            except Cancelled:
                return _failed(PeerLost(None))
            except BaseException as error:  # such as a value that cannot be pickled
                return _failed(error if isinstance(error, Exception) else RuntimeError(repr(error)))

    @contextmanager
    def serving(self, version: Version | None, task: Any = None) -> Iterator[None]:
        """Run work that can be cancelled, after any older work has stopped.

        So a worker that thaws does no harm, and no block is in two passes of one job at once.
        """
        cancelled = threading.Event()
        with self._changed:
            if self._is_closed or self._is_stale(version):
                raise Cancelled
            self._running[cancelled] = (version, task)
        try:
            with using(CANCELLED, cancelled):
                if version is not None:
                    self._supersede(version)
                yield
        finally:
            with self._changed:
                del self._running[cancelled]
                self._changed.notify_all()

    def is_in_a_round(self) -> bool:
        """Whether it is working for a lead, or as one. Dask does not see that work."""
        with self._changed:
            return any(at is not None and task is None for at, task in self._running.values())

    def cancel_released_tasks(self) -> None:
        with self._changed:
            for cancelled, (_, task) in self._running.items():
                if task is not None and not internals.is_wanted(self.worker, task):
                    cancelled.set()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            for cancelled in self._running:
                cancelled.set()
            self._changed.wait_for(lambda: not self._running)
        self.state.clear()

    def _supersede(self, version: Version) -> None:
        with self._changed:
            self._restarts = max(self._restarts, version.restarts)
            self._placement = max(self._placement, version.placement or 0)
            while stale := [each for each, (at, _) in self._running.items() if self._is_stale(at)]:
                for cancelled in stale:
                    cancelled.set()
                stop_if_cancelled()
                self._changed.wait(CHECK_SECONDS)
            if self._mirrored_at < self._restarts:  # they may hold items of the lost stretch
                self.drop_workspaces(self.mirrored)
                self._mirrored_at, self.passed_on, self.announced = self._restarts, {}, None

    def _is_stale(self, version: Version | None) -> bool:
        return version is not None and (
            version.restarts < self._restarts
            or (version.placement is not None and version.placement < self._placement)
        )


class Host:
    """The tables that are open on one worker. They share its cores and its memory."""

    _creating = threading.Lock()

    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self.tables: dict[str, WorkerTable] = {}
        self.cores = Cores(internals.n_threads(worker))
        internals.add_handler(worker, self._handle)

    @classmethod
    def of(cls, worker: Worker) -> "Host":
        known = internals.extensions(worker)
        with cls._creating:
            if internals.NAME not in known:
                known[internals.NAME] = cls(worker)
        return known[internals.NAME]

    def report_rounds(self, table: WorkerTable, seconds: float) -> None:
        """Show a sample of the table's work on Dask's dashboard. Busy tables count equally."""
        busy = [each for each in list(self.tables.values()) if each.is_in_a_round()]
        n_cores = min(self.cores.size, self.cores.size - self.cores.idle)
        if table in busy and n_cores > 0:
            used = seconds * n_cores / len(busy)
            internals.report_seconds(self.worker, table.hold_key, "rounds", used)

    async def _handle(self, body: bytes, token: str, version: Any) -> bytes:
        """Calls run on threads of our own, so they never wait for the worker's tasks."""
        table = self.tables.get(token)
        if table is None:
            return _failed(PeerLost(self.worker.address))
        loop, replies = asyncio.get_running_loop(), []
        finished = asyncio.Event()

        def work() -> None:
            with internals.as_task(self.worker, table.hold_key):
                reply = table.respond(
                    lambda: pickle.loads(body)(table), version and Version(*version)
                )
            replies.append(reply)

        def then() -> None:
            if not loop.is_closed():
                loop.call_soon_threadsafe(finished.set)

        start_thread(work, then)
        await finished.wait()
        return replies.pop()


def hold_table(token: str, layout: bytes, planned_memory: int) -> None:
    host = Host.of(get_worker())
    table = WorkerTable(host, token, pickle.loads(layout), planned_memory * settings.STORE_SHARE)
    _forward_warnings()
    secede()
    host.tables[token] = table
    try:
        while internals.is_wanted(host.worker, table.hold_key) and not table.is_finished.is_set():
            table.cancel_released_tasks()
            others = [each.state.store for each in list(host.tables.values()) if each is not table]
            memory.keep_within(table.budget, table.state.store, others, host.worker)
            table.is_finished.wait(CHECK_SECONDS)
            host.report_rounds(table, CHECK_SECONDS)
    finally:
        if host.tables.get(token) is table:  # else the table has been opened here again
            del host.tables[token]
        table.close()
        if not host.tables:
            memory.return_freed()


def finish(table: WorkerTable) -> None:
    table.is_finished.set()


async def is_held(token: str, hold_key: Any, dask_worker: Worker) -> bool:
    """Whether that task has opened the table, after waiting a few seconds for it."""
    tables = Host.of(dask_worker).tables
    for n_looks in range(100):
        if token in tables and tables[token].hold_key == hold_key:
            return True
        await asyncio.sleep(0.001 * n_looks)
    return False


def run_task(token: str, version: Version | None, action: bytes, *inputs: Any) -> bytes:
    """A Dask task that runs `action(table, *inputs)`, and answers as a call does."""
    worker = get_worker()
    table = Host.of(worker).tables.get(token)
    if table is None:
        return _failed(PeerLost(worker.address))
    return table.respond(
        lambda: pickle.loads(action)(table, *inputs), version, worker.get_current_task()
    )


def _failed(error: Exception) -> bytes:
    return cloudpickle.dumps(Reply(Failure(error), []))


class _ShowOnClient:
    """Stands in for `warnings.showwarning`, so that a user's function can warn its user."""

    def __init__(self, show_here: Callable[..., None]) -> None:
        self._show_here = show_here

    def __call__(self, message: Any, category: type[Warning], *where: Any, **more: Any) -> None:
        if (notices := NOTICES.get(None)) is None:
            self._show_here(message, category, *where, **more)
        else:
            notices[str(message), category] = None


def _forward_warnings() -> None:
    if not isinstance(warnings.showwarning, _ShowOnClient):
        warnings.showwarning = _ShowOnClient(warnings.showwarning)
    # Touching the filters makes Python forget which warnings it has shown in earlier fits.
    warnings.simplefilter("default", UserWarning, append=True)
