"""What a job can ask for. Each function is used with `yield from`.

The functions that a job hands over may run in another process, and again after a worker is lost.
They must be picklable, give the same answer each time, and hold no more than they need.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from contextvars import copy_context
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from dclassify.engine.context import CAPACITY, SITE, Capacity, capacity
from dclassify.engine.protocol import Child, Failure, Gather, Job, Pass, Request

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

    They run whole on threads or workers if there are enough of them and the table fits, and are
    otherwise advanced here. `finished(index, result)` is called here, as each one ends. Quick
    children go to workers in batches, unless `batched` is False because their costs differ widely.
    """
    report = finished or (lambda index, result: None)
    room = capacity()
    if not room.partitioned and (room.prefers_whole or len(starts) >= room.slots):
        failures: list[Failure] = []
        children = [
            Child(start, partial(report, index), failures, batched)
            for index, start in enumerate(starts)
        ]
        return (yield from _ask(list(children))) if children else []

    def child(index: int) -> Job[T]:
        result = yield from starts[index]()
        report(index, result)
        return result

    return (yield from together(map(child, range(len(starts)))))


def in_few_rounds(start: Callable[[], Job[T]]) -> Job[T]:
    """Run a child job of many quick passes: whole on one worker, if sharing them would not pay."""
    room = capacity()
    if room.remote and room.compact:
        return (yield from _ask([Child(start, lambda result: None, [], batched=False)]))[0]
    return (yield from together([start()]))[0]


def on_lead(start: Callable[[], Job[T]], quick: bool = False) -> Job[T]:
    """The result of `start()`. On a cluster a worker advances it, so its summaries stay there."""
    return (yield from start())


def iterate(
    step: Callable[[S], Job[S]],
    state: S,
    until: Callable[[S], bool],
    reached: Callable[[S], object] | None = None,
    quick: bool = False,
) -> Job[S]:
    """`while not until(state): state = yield from step(state)`, in stretches on a lead worker."""
    while not until(state):
        state = yield from step(state)
        if reached is not None:
            reached(state)
    return state


def together(jobs: Iterable[Job[T]]) -> Job[list[T]]:
    """Advance several jobs here, joining their requests into shared rounds."""
    room = capacity()
    width = max(room.slots, JOBS_PER_ROUND // room.siblings)
    waiting = enumerate(jobs)
    running: list[_Strand] = []
    results: dict[int, T] = {}
    try:
        while True:
            running += [_Strand(*entry) for entry in islice(waiting, width - len(running))]
            if not running:
                return [results[index] for index in range(len(results))]
            share = room.shared_by(len(running))
            running = [strand for strand in running if strand.advance(share, results)]
            if running:
                requests = [request for strand in running for request in strand.requests]
                replies = iter((yield requests))
                for strand in running:
                    strand.replies = list(islice(replies, len(strand.requests)))
    finally:
        for strand in running:
            strand.context.run(strand.job.close)


def once(key: Hashable, start: Callable[[], Job[T]]) -> Job[T]:
    """The result of `start()`, computed at most once per process while the table is open."""
    shared = SITE.get().shared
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


class _Strand:
    """One of several jobs that advance together."""

    def __init__(self, index: int, job: Job[Any]) -> None:
        self.index = index
        self.job = job
        self.context = copy_context()
        self.requests: list[Request] = []
        self.replies: Any = None

    def advance(self, share: Capacity, results: dict[int, Any]) -> bool:
        """Run to the next requests; False if the job has ended instead."""
        self.context.run(CAPACITY.set, share)
        replies, self.replies = self.replies, None
        try:
            self.requests = self.context.run(self.job.send, replies)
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
