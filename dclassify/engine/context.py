"""What running code can ask about its surroundings, on the client and on a worker alike."""

import threading
import warnings
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from dclassify.engine.protocol import Cancelled
from dclassify.engine.shelf import Shelf

T = TypeVar("T")
Notice = tuple[str, type[Warning]]


@dataclass
class Site:
    """All that one process holds for one open table."""

    shelf: Shelf
    shared: dict[Hashable, Any] = field(default_factory=dict)  # results of `once`
    workspaces: dict[str, Any] = field(default_factory=dict)

    def clear(self) -> None:
        self.shelf.clear()
        self.shared.clear()
        self.workspaces.clear()


@dataclass(frozen=True)
class Capacity:
    """What a job may count on. It may steer how a job works, never what the job returns."""

    slots: int  # threads, over all machines
    memory: int  # bytes that one gather may bring together
    partitioned: bool  # the table stays spread out: it fits no single place, or the user says so
    remote: bool = False  # a round crosses the network, and costs tens of milliseconds
    compact: bool = False  # sharing a quick pass among machines saves less than a round trip
    prefers_whole: bool = False  # the user wants every child job run whole
    siblings: int = 1  # jobs whose summaries are held at the same time, this one included
    nested: bool = False  # the job is part of another

    def shared_by(self, n_jobs: int) -> "Capacity":
        slots = max(1, self.slots // n_jobs)
        return replace(self, slots=slots, siblings=self.siblings * n_jobs, nested=True)


SITE: ContextVar[Site] = ContextVar("site")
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
