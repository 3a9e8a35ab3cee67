"""The threads of one machine, shared by nested parallel loops.

The caller of a loop always works on it, and other threads join only while a core is idle. So loops
nest without deadlock or oversubscription, and the last job of many inherits the whole machine.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

from dclassify.engine import settings
from dclassify.engine.context import CANCELLED, stop_if_cancelled, using
from dclassify.engine.interrupts import repeating_dropped_interrupts, revealing_interrupts

T = TypeVar("T")
R = TypeVar("R")

# Threads start on demand; a crew bounds how many of them run.
_POOL = ThreadPoolExecutor(max_workers=1024, thread_name_prefix="dclassify")


class Crew:
    """Counts the idle cores."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.idle = size
        self._lock = threading.Lock()

    def hire(self) -> bool:
        with self._lock:
            hired = self.idle > 0
            self.idle -= hired
            return hired

    def release(self, cores: int = 1) -> None:
        with self._lock:
            self.idle += cores

    @contextmanager
    def working(self) -> Iterator[None]:
        """Count the calling thread in."""
        self.release(-1)
        try:
            with using(CREW, self), _single_threaded_blas():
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


CREW: ContextVar[Crew] = ContextVar("crew")


@contextmanager
def on_threads(count: int | None = None) -> Iterator[None]:
    """Give the code inside `count` threads (by default `dclassify.threads`), unless it has some."""
    if CREW.get(None) is not None:
        yield
        return
    crew = Crew(count or settings.threads())
    with (
        crew.working(),
        using(CANCELLED, threading.Event()),
        revealing_interrupts(),
        repeating_dropped_interrupts(),
    ):
        yield


def parallel_map(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`function` of each item, started in order, on this thread and on any that are idle."""
    crew = CREW.get(None)
    if crew is None:
        with on_threads():
            return parallel_map(function, items)
    waiting = deque(enumerate(items))
    if len(waiting) == 1:
        stop_if_cancelled()
        return [function(waiting[0][1])]
    results: list[Any] = [None] * len(waiting)
    helpers: list[Future[None]] = []

    def work() -> None:
        while (entry := _next(waiting)) is not None:
            if waiting and crew.hire():
                helpers.append(_POOL.submit(copy_context().run, assist))
            try:
                stop_if_cancelled()
                results[entry[0]] = function(entry[1])
            except BaseException:
                waiting.clear()
                raise

    def assist() -> None:
        try:
            work()
        finally:
            crew.release()

    try:
        with _cancelling_on_interrupt():
            work()
    finally:
        with _cancelling_on_interrupt():
            _join(helpers, crew)
    for helper in helpers:
        helper.result()
    return results


def thread_shares(length: int, at_least: int = 1) -> list[slice]:
    """Cut `range(length)` into a slice for each thread that this code can count on."""
    crew = CREW.get(None)
    n_shares = max(1, min(1 + (crew.idle if crew else 0), length // at_least))
    return [slice(*ends) for ends in pairwise(length * i // n_shares for i in range(n_shares + 1))]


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


def _next(waiting: deque[T]) -> T | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None


def _join(helpers: list[Future[None]], crew: Crew) -> None:
    # A helper may hire another, so the list can grow meanwhile.
    while not all(helper.done() for helper in helpers):
        with crew.resting():
            wait(list(helpers))


class _BlasLimit:
    """BLAS rounds differently on different numbers of threads, so ours always has one."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.limit: Any = None


_BLAS = _BlasLimit()


@cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  (kernels call SciPy's BLAS, which must be loaded to be seen)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def _single_threaded_blas() -> Iterator[None]:
    with _BLAS.lock:
        if _BLAS.users == 0:
            _BLAS.limit = _thread_pools().limit(limits=1, user_api="blas")
        _BLAS.users += 1
    try:
        yield
    finally:
        with _BLAS.lock:
            _BLAS.users -= 1
            if _BLAS.users == 0:
                _BLAS.limit.restore_original_limits()
