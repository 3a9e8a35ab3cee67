"""What a job can ask for. Each function is used with `yield from`.

The functions that a job hands over may run in another process, and again after a worker is lost.
They must be picklable, give the same answer each time, and hold no more than they need.
"""

import time
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextvars import copy_context
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from dclassify.engine import settings
from dclassify.engine.jobs.context import CAPACITY, TABLE, Capacity, capacity
from dclassify.engine.jobs.requests import Child, Failure, Gather, Job, Pass, Request, Stretch

T = TypeVar("T")
P = TypeVar("P")
S = TypeVar("S")

# Jobs advanced together share their rounds, but each holds summaries and per-row caches.
JOBS_PER_ROUND = 32


def summarise(visit: Callable[[Any], T], merge: Callable[[T, T], T], nbytes: int = 0) -> Job[T]:
    """`visit(block)` of every block, merged in a fixed binary tree, earlier blocks on the left.

    `nbytes` is the size of a summary, if it is large. `merge` may reuse its arguments.
    """
    return (yield from _ask([Pass(visit, merge, None, nbytes)]))[0]


def accumulate(
    start: Callable[[], T],
    add: Callable[[T, Any], object],
    merge: Callable[[T, T], T],
    nbytes: int = 0,
) -> Job[T]:
    """A summary that is exact in any order: each thread does `add(summary, block)` in place."""
    return (yield from _ask([Pass(add, merge, start, nbytes)]))[0]


def gather(take: Callable[[Any], P], finish: Callable[[list[P]], T], nbytes: int) -> Job[T]:
    """`finish([take(block) for every block])`, in one place. The pieces total about `nbytes`."""
    return (yield from _ask([Gather(take, finish, nbytes)]))[0]


def spawn(
    starts: Sequence[Callable[[], Job[T]]],
    finished: Callable[[int, T], object] | None = None,
    batched: bool = True,
) -> Job[list[T]]:
    """Run child jobs, starting them in the order given, and return their results in that order.

    They run whole on threads or workers if there are enough of them and the table fits, and
    otherwise advance `together`. `finished(index, result)` is called here, as each one ends. Quick
    children go to workers in batches, unless `batched` is False because their costs differ widely.
    """
    report = finished or (lambda index, result: None)
    share = capacity()
    whole = not share.partitioned and (share.prefers_whole or len(starts) >= share.slots)
    # A few children of a table that fits stay on the client, where their own children can go whole.
    if (whole or share.partitioned) if share.on_client else (whole and not share.remote):
        failures: list[Failure] = []
        children: list[Request] = [
            Child(start, partial(report, index), failures, batched, whole)
            for index, start in enumerate(starts)
        ]
        return (yield from _ask(children)) if children else []

    def child(index: int) -> Job[T]:
        result = yield from starts[index]()
        report(index, result)
        return result

    return (yield from together(map(child, range(len(starts)))))


def on_lead(start: Callable[[], Job[T]], quick: bool = False) -> Job[T]:
    """The result of `start()`. On a cluster the lead worker advances it, without the client.

    The job must return what it learns, or append it to a workspace. It starts again if the lead is
    lost. `quick` says that its passes cost little more than reading the rows, so that a small table
    is better kept on one worker.
    """
    share = capacity()
    if not share.on_client:
        return (yield from start())
    return (yield from _ask([Stretch(start, quick, share.nested)]))[0]


def in_few_rounds(start: Callable[[], Job[T]]) -> Job[T]:
    """Run a child job of many quick passes on the lead worker."""
    return (yield from on_lead(lambda: together([start()]), quick=True))[0]


def iterate(
    step: Callable[[S], Job[S]],
    state: S,
    until: Callable[[S], bool],
    reached: Callable[[S], object] | None = None,
    quick: bool = False,
) -> Job[S]:
    """`while not until(state): state = yield from step(state)`, in stretches on the lead worker.

    `reached(state)` is called here after each stretch of one or more steps, for progress and
    checkpoints. It must not affect the result, since where stretches end depends on the clock.
    """
    seconds = settings.stretch_seconds() if capacity().on_client else 0.0
    while not until(state):
        state = yield from on_lead(partial(_step_for, seconds, step, state, until), quick)
        if reached is not None:
            reached(state)
    return state


def _step_for(
    seconds: float, step: Callable[[S], Job[S]], state: S, until: Callable[[S], bool]
) -> Job[S]:
    deadline = time.monotonic() + seconds
    while True:
        state = yield from step(state)
        if time.monotonic() >= deadline or until(state):
            return state


def together(jobs: Iterable[Job[T]]) -> Job[list[T]]:
    """Advance several jobs here, joining their requests into shared rounds."""
    waiting = enumerate(jobs)
    running: list[_Running] = []
    results: dict[int, T] = {}
    try:
        while True:
            whole = capacity()
            n_more = max(whole.slots, JOBS_PER_ROUND // whole.siblings) - len(running)
            running += [_Running(*entry) for entry in islice(waiting, max(0, n_more))]
            if not running:
                return [results[index] for index in range(len(results))]
            share = whole.shared_by(len(running))
            running = [job for job in running if job.advance(share, results)]
            if running:
                requests = [request for job in running for request in job.requests]
                replies = iter((yield requests))
                for job in running:
                    job.replies = list(islice(replies, len(job.requests)))
    finally:
        for job in running:
            job.context.run(job.generator.close)


def once(key: Hashable, start: Callable[[], Job[T]]) -> Job[T]:
    """The result of `start()`, computed at most once per process while the table is open."""
    shared = TABLE.get().shared
    claim: list[T] = []
    while (entry := shared.setdefault(key, claim)) is not claim:
        if entry:
            return entry[0]
        yield []  # another job is computing it
    try:
        claim.append((yield from start()))
    finally:
        if not claim:
            shared.pop(key, None)
    return claim[0]


class _Running:
    """One of several jobs that advance together."""

    def __init__(self, index: int, job: Job[Any]) -> None:
        self.index = index
        self.generator = job
        self.context = copy_context()
        self.requests: list[Request] = []
        self.replies: Any = None

    def advance(self, share: Capacity, results: dict[int, Any]) -> bool:
        """Run to the next requests; False if the job has ended instead."""
        self.context.run(CAPACITY.set, share)
        replies, self.replies = self.replies, None
        try:
            self.requests = self.context.run(self.generator.send, replies)
        except StopIteration as end:
            results[self.index] = end.value
            return False
        return True


def _ask(requests: list[Request]) -> Job[list[Any]]:
    replies = yield requests
    for reply in replies:
        if isinstance(reply, Failure):
            raise reply.error
    return replies
