"""The threads of one machine, shared by nested parallel loops.

The caller of a loop always works on it, and other threads join only while a core is idle. So loops
nest without deadlock or oversubscription, and the last job of many inherits the whole machine.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

from dclassify.engine import settings
from dclassify.engine.jobs.context import CANCELLED, stop_if_cancelled, using
from dclassify.engine.jobs.requests import revealing_interrupts
from dclassify.engine.local import blas

T = TypeVar("T")
R = TypeVar("R")


class Cores:
    """Counts the idle cores."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.idle = size
        self._lock = threading.Lock()

    def take_idle(self) -> bool:
        with self._lock:
            taken = self.idle > 0
            self.idle -= taken
            return taken

    def release(self, cores: int = 1) -> None:
        with self._lock:
            self.idle += cores

    @contextmanager
    def working(self) -> Iterator[None]:
        """Count the calling thread in."""
        self.release(-1)
        try:
            with using(CORES, self), blas.single_threaded():
                yield
        finally:
            self.release()

    @contextmanager
    def resting(self) -> Iterator[None]:
        """Lend the calling thread's core to others while it waits."""
        self.release()
        try:
            yield
        finally:
            self.release(-1)


CORES: ContextVar[Cores] = ContextVar("cores")
THREADS_PER_BLOCK: ContextVar[int] = ContextVar("threads per block")  # set during a pass


@contextmanager
def on_threads(count: int | None = None) -> Iterator[None]:
    """Give the code inside `count` threads (by default `dclassify.threads`), unless it has some."""
    if CORES.get(None) is not None:
        yield
        return
    cores = Cores(count or settings.threads())
    with cores.working(), using(CANCELLED, threading.Event()), revealing_interrupts():
        yield


def parallel_map(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`function` of each item, started in order, on this thread and on any that are idle."""
    cores = CORES.get(None)
    if cores is None:
        with on_threads():
            return parallel_map(function, items)
    items = list(items)
    if len(items) == 1:
        stop_if_cancelled()
        return [function(items[0])]
    return _Loop(function, items, cores).run()


def thread_shares(length: int, at_least: int = 1) -> list[slice]:
    """Cut `range(length)` into a slice for each thread that this code can count on.

    In a pass, those are the block's part of the machine. The count must not affect a result.
    """
    cores = CORES.get(None)
    n_threads = THREADS_PER_BLOCK.get(1 + cores.idle if cores else 1)
    n_shares = max(1, min(n_threads, length // at_least))
    return [slice(*ends) for ends in pairwise(length * i // n_shares for i in range(n_shares + 1))]


def drain(waiting: deque[T]) -> Iterator[T]:
    """Take items from a queue that other threads take from too."""
    while True:
        try:
            item = waiting.popleft()
        except IndexError:
            return
        yield item


class _Loop:
    """One call of `parallel_map`."""

    def __init__(self, function: Callable[[Any], Any], items: list[Any], cores: Cores) -> None:
        self._function, self._cores = function, cores
        self._waiting = deque(enumerate(items))
        self._results: list[Any] = [None] * len(items)
        self._errors: list[BaseException] = []
        self._helpers: list[tuple[threading.Lock, threading.Lock]] = []

    def run(self) -> list[Any]:
        try:
            with _cancelling_on_interrupt():
                self._work()
        finally:
            with _cancelling_on_interrupt():
                self._join()
        if self._errors:
            raise self._errors[0]
        return self._results

    def _work(self) -> None:
        try:
            for index, item in drain(self._waiting):
                self._call_helpers()
                stop_if_cancelled()
                self._results[index] = self._function(item)
        except BaseException:
            self._waiting.clear()
            raise

    def _call_helpers(self) -> None:
        """Each thread wakes two more, so that many cores start in a few steps."""
        for _ in range(min(2, len(self._waiting), len(self._results) - 1 - len(self._helpers))):
            if not self._cores.take_idle():
                return
            started, running = threading.Lock(), threading.Lock()
            running.acquire()
            self._helpers.append((started, running))
            start_thread(partial(copy_context().run, self._help, started), running.release)

    def _help(self, started: threading.Lock) -> None:
        if started.acquire(blocking=False):
            try:
                self._work()
            except BaseException as error:
                self._errors.append(error)
            finally:
                self._cores.release()

    def _join(self) -> None:
        for started, running in self._helpers:  # the list may grow meanwhile
            if started.acquire(blocking=False):  # it has not woken yet, and now need not
                self._cores.release()
            elif not running.acquire(blocking=False):
                with self._cores.resting():
                    running.acquire()


@contextmanager
def _cancelling_on_interrupt() -> Iterator[None]:
    try:
        with revealing_interrupts():
            yield
    except Exception:
        raise
    except BaseException:  # Ctrl-C, or a signal's handler that exits
        CANCELLED.get().set()
        raise


class _PoolThread(threading.Thread):
    """It sleeps on a bare lock, which wakes several times faster than an executor's queue."""

    def __init__(self) -> None:
        super().__init__(name="dclassify", daemon=True)
        self.calls: list[Callable[[], object]] = []
        self.asleep = threading.Lock()
        self.asleep.acquire()
        self.start()

    def run(self) -> None:
        blas.limit_this_thread()
        while self.asleep.acquire():
            self.calls.pop()()
            then = self.calls.pop()
            _SLEEPING.append(self)
            then()
            del then


_SLEEPING: list[_PoolThread] = []
if hasattr(os, "register_at_fork"):  # a forked child has none of its parent's threads
    os.register_at_fork(after_in_child=_SLEEPING.clear)


def start_thread(work: Callable[[], object], then: Callable[[], object]) -> None:
    """Call `work` on another thread, and `then` once that thread is free. Neither may raise."""
    try:
        thread = _SLEEPING.pop()
    except IndexError:
        thread = _PoolThread()
    thread.calls += [then, work]
    thread.asleep.release()
