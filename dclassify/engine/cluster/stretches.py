"""Handing a stretch of a job to the lead worker, and following it from the client.

While it runs, the client watches the workers, loads blocks for new ones, and passes each new
placement on. If the lead is lost, the stretch starts again on another.
"""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from dclassify.engine.cluster import lead, messages
from dclassify.engine.cluster.internals import Answer
from dclassify.engine.cluster.loading import Loader
from dclassify.engine.cluster.messages import Packed, PeerLost, Placement, Sizes, Version
from dclassify.engine.cluster.scheduler import Pending
from dclassify.engine.cluster.workers import Workers, WorkerState
from dclassify.engine.jobs.context import NOTICES, TABLE, Notice, warn
from dclassify.engine.jobs.operations import together
from dclassify.engine.jobs.progress import RelayedBars, Status
from dclassify.engine.jobs.requests import Child, Failure, Job, Stretch, unless_failed

Post = Callable[[Any], None]
Start = Callable[[], Job[Any]]


class Finished(NamedTuple):
    """News from the lead: a child job has ended."""

    place: int
    result: Any
    notices: list[Notice]


class Stretches:
    def __init__(self, workers: Workers, loader: Loader) -> None:
        self._workers, self._loader = workers, loader
        self.restarts = 0
        self._numbers = count()
        self.lead: WorkerState | None = None  # of the latest stretch
        self._lead_has: Sizes = {}

    def serve_round(self, requests: list[Any]) -> list[Any]:
        """With no requests, this only brings the lead's workspaces up to date."""
        return self._run(lambda: partial(lead.ask_once, requests))

    def serve_stretches(self, stretches: list[Stretch]) -> list[Any]:
        """Several advance together, and share their rounds."""
        first, starts = stretches[0], [each.start for each in stretches]
        quick = first.quick and len(stretches) == 1
        return self._run(lambda: partial(_advance_all, starts), quick=quick, nested=first.nested)

    def serve_children(self, children: list[Child]) -> list[Any]:
        """Each is reported as it ends, so a lost lead costs only those that are under way."""
        results: dict[int, Any] = {}
        families: dict[int, list[int]] = {}
        for place, child in enumerate(children):
            families.setdefault(id(child.failures), []).append(place)

        def unfinished() -> Any:
            left = [
                {at: children[at].start for at in each if at not in results}
                for each in families.values()
            ]
            return partial(_advance_families, left)

        def finished(news: Finished) -> None:
            for notice in news.notices:
                warn(*notice)
            results[news.place] = children[news.place].report(news.result)

        outcomes = dict(zip(families, self._run(unfinished, finished), strict=True))
        return [results.get(at, outcomes[id(child.failures)]) for at, child in enumerate(children)]

    def abandon(self) -> None:
        self.restarts += 1
        self.lead = None

    def _run(
        self,
        make_start: Callable[[], Callable[[Post], Job[Any]]],
        finished: Callable[[Finished], None] | None = None,
        quick: bool = False,
        nested: bool = True,
    ) -> Any:
        n_deaths = 0
        while n_deaths < messages.MAX_DEATHS:
            placement, worker = self._loader.placement(), self._loader.lead
            assert worker is not None
            start = Packed.of(make_start(), self._lead_has if worker is self.lead else {})
            number = next(self._numbers)
            work = lead.Assignment(number, start, self.restarts, placement, quick, nested)
            running = _Running(self._workers, self._loader, worker, work, finished)
            try:
                result, additions = running.follow()
            except PeerLost as lost:
                self.abandon()
                if worker in self._workers.reachable:
                    self._workers.suspect(lost.address, self._workers.n_changes)
                n_deaths = 1 + (0 if running.has_progressed else n_deaths)
                continue
            messages.append_items(additions)
            self.lead = worker
            self._lead_has = {key: len(TABLE.get().workspaces[key]) for key in start.sizes}
            return unless_failed(result)
        raise messages.workers_keep_dying()


class _Running:
    """One attempt at a stretch."""

    def __init__(
        self,
        workers: Workers,
        loader: Loader,
        worker: WorkerState,
        work: lead.Assignment,
        finished: Callable[[Finished], None] | None,
    ) -> None:
        self._workers, self._loader, self._worker = workers, loader, worker
        self._work, self._finished = work, finished
        self._pending = Pending(workers.connection)
        self._answers: list[tuple[Callable[[Any], None], Answer]] = []
        self._bars = RelayedBars()
        self._n_received = 0
        self._outcome: tuple[Any, messages.Additions] | None = None
        self.has_progressed = False

    def follow(self) -> tuple[Any, messages.Additions]:
        work, offered, is_polling = self._work, self._work.placement, False
        with closing(self._pending), closing(self._bars):
            self._call(partial(lead.run_stretch, work), self._end, Version(work.restarts))
            while True:
                self._workers.wait()
                while self._answers and self._outcome is None:
                    then, answer = self._answers.pop(0)
                    then(self._workers.connection.read(self._worker.address, answer))
                if self._outcome is not None:
                    return self._outcome
                if self._worker not in self._workers.reachable:
                    raise PeerLost(self._worker.address)
                if not is_polling:  # a short stretch ends before this
                    is_polling = True
                    self._poll({})
                placement = self._loader.advance()
                if placement is not None and placement is not offered:
                    self._offer(offered := placement)

    def _call(
        self, action: Any, then: Callable[[Any], None], version: Version | None = None
    ) -> None:
        call = self._workers.connection.call(self._worker.address, action, version)
        self._pending.add(call, lambda answer: self._answers.append((then, answer)))

    def _offer(self, placement: Placement) -> None:
        # The passes' tree starts at the first holder, so another there would be asked twice.
        if self._worker.address in placement.holders[1:]:
            raise PeerLost(None)
        self._call(partial(lead.offer, self._work.number, placement), lambda _: None)

    def _poll(self, news: dict[int, Any]) -> None:
        self._receive(news)
        self._call(partial(lead.poll, self._work.number, self._n_received), self._poll)

    def _end(self, reply: tuple[Any, messages.Additions, dict[int, Any]]) -> None:
        self._receive(reply[2])
        self._outcome = reply[:2]

    def _receive(self, news: dict[int, Any]) -> None:
        while self._n_received in news:
            item = news[self._n_received]
            self._n_received += 1
            if isinstance(item, lead.Unreachable):
                self._workers.suspect(*item)
            elif isinstance(item, Status):
                self._bars.follow(item)
            elif self._finished is not None:
                self.has_progressed = True
                self._finished(item)


# On the lead.


def _advance_all(starts: list[Start], post: Post) -> Job[list[Any]]:
    if len(starts) == 1:  # `together` would hide its progress bar
        return [(yield from _attempt(starts[0]))]
    return (yield from together(map(_attempt, starts)))


def _advance_families(families: list[dict[int, Start]], post: Post) -> Job[list[Any]]:
    """A child's failure ends its siblings, and is the result of their family."""

    def child(place: int, start: Start) -> Job[None]:
        result = yield from start()
        post(Finished(place, result, list(NOTICES.get())))

    def family(starts: dict[int, Start]) -> Job[Any]:
        return together(child(*each) for each in starts.items())

    return together(_attempt(partial(family, starts)) for starts in families)


def _attempt(start: Start) -> Job[Any]:
    try:
        return (yield from start())
    except Exception as error:
        return Failure(error)
