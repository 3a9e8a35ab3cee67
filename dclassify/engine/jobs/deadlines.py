"""Abandoning a job when its time is up, wherever its parts are running.

The deadline travels with each of the job's requests. So threads and workers stop by themselves, at
their next `stop_if_cancelled`, and the other jobs of the same round go on.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from dclassify.engine.jobs.context import CANCELLED, stop_if_cancelled, using
from dclassify.engine.jobs.requests import Cancelled, Gather, Job, Pass, Request

T = TypeVar("T")


class DeadlinePassed(Exception):
    """A job was abandoned because its time was up."""


def before(deadline: float, start: Callable[[], Job[T]]) -> Job[T]:
    """The result of `start()`, or `DeadlinePassed` once `time.time()` is past `deadline`.

    The job is closed, and never sees the error. Its children that ended in time have been reported
    to their `finished`. Each machine goes by its own clock.
    """
    replies: Any = None
    with closing(start()) as job:
        while True:
            with _until(deadline):
                try:
                    requests = job.send(replies)
                except StopIteration as end:
                    return end.value
            replies = None  # summaries can be large: let go before making the next
            replies = yield [_with_deadline(deadline, request) for request in requests]


def _with_deadline(deadline: float, request: Request) -> Request:
    if isinstance(request, Pass):
        return replace(request, visit=partial(_call, deadline, request.visit))
    if isinstance(request, Gather):
        return replace(request, finish=partial(_call, deadline, request.finish))
    return replace(request, start=partial(before, deadline, request.start))


def _call(deadline: float, function: Callable[..., T], *arguments: Any) -> T:
    with _until(deadline):
        return function(*arguments)


@contextmanager
def _until(deadline: float) -> Iterator[None]:
    run = CANCELLED.get()
    try:
        with using(CANCELLED, _CancelledAt(deadline, run)):
            stop_if_cancelled()
            yield
    except Cancelled:
        if run.is_set():
            raise
        raise DeadlinePassed("The time limit has passed.") from None


class _CancelledAt(threading.Event):
    """Set at the deadline, or when the whole `run` is cancelled."""

    def __init__(self, deadline: float, run: threading.Event) -> None:
        self._deadline, self._run = deadline, run

    def is_set(self) -> bool:
        return time.time() >= self._deadline or self._run.is_set()

    def set(self) -> None:
        if not self.is_set():  # else a loop is only passing on the cancellation that it met
            self._run.set()
