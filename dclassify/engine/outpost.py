"""The worker's side: what it holds for one open table, and the tasks that it runs.

A task names the worker that it is meant for, and carries no dependency on the blocks. If that
worker dies, Dask runs the task elsewhere. There it reports a miss, and the client plans again.
"""

import copy
import ctypes
import math
import pickle
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import cloudpickle
import pyarrow
from distributed import get_worker

from dclassify.engine import settings
from dclassify.engine.context import CANCELLED, NOTICES, SITE, Notice, Site, using
from dclassify.engine.machine import Machine
from dclassify.engine.protocol import Cancelled, attempt
from dclassify.engine.shelf import Shelf
from dclassify.engine.threads import Crew
from dclassify.engine.workspaces import Workspace

LEASE_CHECK_SECONDS = 0.2
ROOMY, CROWDED = 0.65, 0.75  # of a worker's memory limit; Dask pauses it at 0.8


@dataclass(frozen=True)
class Order:
    """`action(outpost, *inputs)`, after the workspaces have been brought up to date."""

    token: str  # of the outpost
    address: str
    n_deliveries: int  # that the outpost must have had
    additions: dict[str, tuple[int, bytes]]  # per workspace: items from a position on
    closed: list[str]
    action: bytes


@dataclass(frozen=True)
class Reply:
    value: bytes = b""
    notices: list[Notice] = field(default_factory=list)
    n_kept: int = 0  # bytes of a value that stayed on the worker

    def __sizeof__(self) -> int:
        return len(self.value)


@dataclass(frozen=True)
class Miss:
    lost: bool  # the right worker, without what it should hold


class Outpost:
    def __init__(self, layout: Any, memory: int, worker: Any) -> None:
        self.site = Site(Shelf(memory * settings.SHELF_SHARE, worker.local_directory))
        self.machine = Machine(layout, self.site.shelf)
        self.crew = Crew(worker.state.nthreads)
        self.cancelled = threading.Event()
        self.n_deliveries = 0
        self._lock = threading.Lock()

    def mirror(self, order: Order) -> None:
        spaces = self.site.workspaces
        with self._lock:
            for key in order.closed:
                spaces.pop(key, None)
                self.site.shelf.forget(key)
            for key in order.additions:  # all of them first: an item may mention another
                spaces.setdefault(key, Workspace(key))
            for key, (start, items) in order.additions.items():
                spaces[key].items += pickle.loads(items)[len(spaces[key]) - start :]

    def stock(self, entries: dict[Any, Any]) -> None:
        # Copies, as a view would keep a whole part or message in memory, and may be unaligned.
        for key, value in entries.items():
            self.site.shelf.put(key, copy.deepcopy(value))
        with self._lock:
            self.n_deliveries += 1


OUTPOSTS: dict[str, Outpost] = {}


def open_outpost(token: str, identity: str, layout: bytes, memory: int) -> Reply | Miss:
    """This task's result is a lease: the outpost lives as long as the client holds on to it.

    So the worker lets go of everything when a fit ends, is interrupted or loses its client.
    """
    worker = get_worker()
    if worker.id != identity:
        return Miss(lost=False)
    lease = worker.get_current_task()
    outpost = OUTPOSTS[token] = Outpost(pickle.loads(layout), memory, worker)

    def close_when_released() -> None:
        while getattr(worker.state.tasks.get(lease), "state", "") in ("executing", "memory"):
            _make_room(worker, outpost.site.shelf)
            time.sleep(LEASE_CHECK_SECONDS)
        outpost.cancelled.set()
        OUTPOSTS.pop(token, None)
        while outpost.crew.idle < outpost.crew.size:
            time.sleep(LEASE_CHECK_SECONDS)
        outpost.site.clear()

    threading.Thread(target=close_when_released, name="dclassify-lease", daemon=True).start()
    return Reply()


def _return_freed_memory() -> None:
    """Allocators keep what is freed, and a worker stays paused until the system has it back."""
    pyarrow.default_memory_pool().release_unused()
    with suppress(OSError, AttributeError):  # only glibc has it
        ctypes.CDLL("libc.so.6").malloc_trim(0)


def _make_room(worker: Any, shelf: Shelf) -> None:
    """Dask cannot spill our shelf, so a worker near its limit would be paused or killed."""

    def share_used() -> float:
        return worker.monitor.get_process_memory() / (
            worker.memory_manager.memory_limit or math.inf
        )

    if share_used() > CROWDED:
        _return_freed_memory()
    if share_used() > CROWDED or worker.status.name == "paused":
        with suppress(OSError):  # a full disk is reported by the next task that needs it
            shelf.shrink()
        _return_freed_memory()
    elif share_used() < ROOMY:
        shelf.relax()


def carry_out(pickled_order: bytes, *inputs: Any) -> Reply | Miss:
    order: Order = pickle.loads(pickled_order)
    if get_worker().address != order.address:
        return Miss(lost=False)
    outpost = OUTPOSTS.get(order.token)
    if outpost is None or outpost.n_deliveries < order.n_deliveries:
        return Miss(lost=True)
    notices: dict[Notice, None] = {}
    with (
        outpost.crew.working(),
        using(SITE, outpost.site),
        using(CANCELLED, outpost.cancelled),
        using(NOTICES, notices),
    ):
        try:
            outpost.mirror(order)
            value = attempt(pickle.loads(order.action), outpost, *inputs)
        except Cancelled:
            return Miss(lost=True)
    # Our own pickle keeps arrays aligned and writable, which Dask's transfer does not.
    return Reply(cloudpickle.dumps(value), list(notices))


def receipt(reply: Reply | Miss) -> Reply | Miss:
    """A reply without its value, which stays on the worker."""
    return replace(reply, value=b"", n_kept=len(reply.value)) if isinstance(reply, Reply) else reply
