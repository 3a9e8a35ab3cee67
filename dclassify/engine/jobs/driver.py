"""Driving a job round by round, whoever serves its requests."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, TypeVar

from dclassify.engine.jobs.context import CAPACITY, Capacity, capacity, stop_if_cancelled, using
from dclassify.engine.jobs.requests import Child, Gather, Job, Pass, Request, Stretch

T = TypeVar("T")
Sized = TypeVar("Sized", Pass, Gather)


class Driver(ABC):
    """Each `serve_` method returns a reply for each request, in order."""

    @abstractmethod
    def serve_passes(self, passes: list[Pass]) -> list[Any]: ...

    @abstractmethod
    def serve_gathers(self, gathers: list[Gather]) -> list[Any]: ...

    @abstractmethod
    def serve_children(self, children: list[Child]) -> list[Any]: ...

    def serve_stretches(self, stretches: list[Stretch]) -> list[Any]:
        raise NotImplementedError("Only a job on a cluster's client asks for stretches.")

    def pause(self) -> None:
        """The job has asked for nothing, because it waits for a job on another thread."""
        time.sleep(0.002)

    def drive(self, job: Job[T], current_capacity: Callable[[], Capacity]) -> T:
        replies: Any = None
        with using(CAPACITY, current_capacity()), closing(job):
            while True:
                stop_if_cancelled()
                try:
                    requests = job.send(replies)
                except StopIteration as end:
                    return end.value
                replies = None  # summaries can be large: let go before making the next
                replies = self._serve(requests)
                CAPACITY.set(current_capacity())

    def _serve(self, requests: list[Request]) -> list[Any]:
        if not requests:
            self.pause()
        passes = [request for request in requests if isinstance(request, Pass)]
        gathers = [request for request in requests if isinstance(request, Gather)]
        gathers.sort(key=lambda gather: -gather.nbytes)
        groups: list[tuple[Callable[[Any], list[Any]], list[Any]]] = [
            *((self.serve_passes, batch) for batch in within_memory(passes, capacity().memory)),
            (self.serve_gathers, gathers),
            (self.serve_stretches, [each for each in requests if isinstance(each, Stretch)]),
            (self.serve_children, [each for each in requests if isinstance(each, Child)]),
        ]
        reply_to: dict[int, Any] = {}
        for serve, group in groups:
            if group:
                reply_to.update(zip(map(id, group), serve(group), strict=True))
        return [reply_to[id(request)] for request in requests]


def within_memory(requests: list[Sized], memory: int) -> Iterator[list[Sized]]:
    """Consecutive batches of requests that fit `memory` together."""
    batch: list[Sized] = []
    nbytes = 0
    for request in requests:
        if batch and nbytes + request.nbytes > memory:
            yield batch
            batch, nbytes = [], 0
        batch.append(request)
        nbytes += request.nbytes
    if batch:
        yield batch
