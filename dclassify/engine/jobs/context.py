"""What running code can ask about its surroundings, on the client and on a worker alike."""

import threading
import warnings
from collections.abc import Collection, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from dclassify.engine import settings
from dclassify.engine.jobs.requests import Cancelled
from dclassify.engine.storage.blocks import BlockStore

T = TypeVar("T")
Notice = tuple[str, type[Warning]]


@dataclass
class TableState:
    """All that one process holds for one open table."""

    store: BlockStore
    shared: dict[Hashable, Any] = field(default_factory=dict)  # results of `once`
    workspaces: dict[str, Any] = field(default_factory=dict)
    progress: object = None  # the latest status of the outermost job

    def clear(self) -> None:
        self.store.clear()
        self.shared.clear()
        self.workspaces.clear()


@dataclass(frozen=True)
class Capacity:
    """What a job may count on. It may steer how a job works, never what the job returns."""

    slots: int  # threads, over all machines
    memory: int  # bytes that one gather may bring together
    partitioned: bool  # the table stays spread out: it fits no single place, or the user says so
    remote: bool = False  # a round crosses the network, and gathered pieces are copied
    on_client: bool = False  # of a cluster, so the job can hand work to the workers
    prefers_whole: bool = False  # the user wants every child job run whole
    siblings: int = 1  # jobs whose summaries are held at the same time, this one included
    nested: bool = False  # the job is part of another

    @classmethod
    def of(cls, nbytes: int, threads: Collection[int], memory: int, strategy: str) -> "Capacity":
        """For a table of `nbytes`, on machines with these numbers of threads and `memory` each."""
        # Derived forms and per-row caches need about as much memory again as the table.
        fits = 2 * nbytes <= memory * settings.STORE_SHARE
        return cls(
            slots=sum(threads),
            memory=int(memory * settings.GATHER_SHARE / max(threads)),
            partitioned=strategy == "partition" or (strategy == "auto" and not fits),
            prefers_whole=strategy == "replicate",
        )

    def shared_by(self, n_jobs: int) -> "Capacity":
        slots = max(1, self.slots // n_jobs)
        return replace(self, slots=slots, siblings=self.siblings * n_jobs, nested=True)


TABLE: ContextVar[TableState] = ContextVar("table")
CAPACITY: ContextVar[Capacity] = ContextVar("capacity")
CANCELLED: ContextVar[threading.Event] = ContextVar("cancelled")
NOTICES: ContextVar[dict[Notice, None]] = ContextVar("notices")


@contextmanager
def using(variable: ContextVar[T], value: T) -> Iterator[T]:
    token = variable.set(value)
    try:
        yield value
    finally:
        variable.reset(token)


def capacity() -> Capacity:
    """The running job's share of the machines."""
    return CAPACITY.get()


def stop_if_cancelled() -> None:
    """Call this about once a second in long work, so that Ctrl-C reaches threads and workers."""
    cancelled = CANCELLED.get(None)
    if cancelled is not None and cancelled.is_set():
        raise Cancelled


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn the user once, on the client, from wherever this code runs."""
    notices = NOTICES.get(None)
    if notices is None:
        warnings.warn(message, category, stacklevel=2)
    else:
        notices[message, category] = None


@contextmanager
def deferring_warnings() -> Iterator[None]:
    notices: dict[Notice, None] = {}
    with using(NOTICES, notices):
        yield
    for notice in notices:
        warn(*notice)
