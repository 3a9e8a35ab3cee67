"""Driving a job round by round, whoever serves its requests."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import accumulate, pairwise
from typing import Any, TypeVar

from dclassify.engine.context import CAPACITY, Capacity, stop_if_cancelled, using
from dclassify.engine.protocol import Child, Failure, Gather, Job, Pass, Request
from dclassify.engine.threads import CREW

T = TypeVar("T")
Sized = TypeVar("Sized", Pass, Gather)


class Server(ABC):
    """Serves the three kinds of request."""

    @abstractmethod
    def serve_passes(self, passes: list[Pass]) -> list[Any]: ...

    @abstractmethod
    def serve_gathers(self, gathers: list[Gather]) -> list[Any]: ...

    @abstractmethod
    def serve_children(self, children: list[Child]) -> list[Any]: ...

    def drive(self, job: Job[T], room: Capacity) -> T:
        replies: Any = None
        with using(CAPACITY, room), closing(job):
            while True:
                stop_if_cancelled()
                try:
                    requests = job.send(replies)
                except StopIteration as end:
                    return end.value
                replies = None  # summaries can be large: let go before making the next
                replies = self._serve(requests, room)

    def _serve(self, requests: list[Request], room: Capacity) -> list[Any]:
        if not requests:  # the job waits for one on another thread
            with CREW.get().resting():
                time.sleep(0.002)
        passes = [request for request in requests if isinstance(request, Pass)]
        gathers = [request for request in requests if isinstance(request, Gather)]
        children = [request for request in requests if isinstance(request, Child)]
        gathers.sort(key=lambda gather: -gather.nbytes)
        replies = [
            *(reply for wave in waves(passes, room.memory) for reply in self.serve_passes(wave)),
            *(self.serve_gathers(gathers) if gathers else ()),
            *(self.serve_children(children) if children else ()),
        ]
        reply_to = dict(zip(map(id, (*passes, *gathers, *children)), replies, strict=True))
        return [reply_to[id(request)] for request in requests]


def waves(requests: list[Sized], memory: int) -> Iterator[list[Sized]]:
    """Consecutive groups of requests that fit `memory` together."""
    wave: list[Sized] = []
    nbytes = 0
    for request in requests:
        if wave and nbytes + request.nbytes > memory:
            yield wave
            wave, nbytes = [], 0
        wave.append(request)
        nbytes += request.nbytes
    if wave:
        yield wave


def split(blocks: Sequence[int], sizes: Sequence[int]) -> list[Sequence[int]]:
    """Consecutive runs of `blocks`, with lengths in proportion to `sizes`. Some may be empty."""
    total = sum(sizes)
    ends = [-(-len(blocks) * so_far // total) for so_far in accumulate(sizes, initial=0)]
    return [blocks[start:stop] for start, stop in pairwise(ends)]


def settle(child: Child, result: Any) -> Any:
    """Tell a child's parent, or its siblings, how it ended."""
    if isinstance(result, Failure):
        child.failures.append(result)
    else:
        child.finished(result)
    return result
