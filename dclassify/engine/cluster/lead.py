"""The lead worker: it advances a stretch of a job, and calls its peers for each round.

If a peer is lost, the lead tells the client, waits for a placement without it, and does the round
again. It learns of new workers in the same way.
"""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

from dclassify.engine.cluster import messages, peers
from dclassify.engine.cluster.messages import Additions, Packed, PeerLost, Placement, Version
from dclassify.engine.cluster.table import CHECK_SECONDS, WorkerTable
from dclassify.engine.jobs.context import Capacity, capacity, stop_if_cancelled, using
from dclassify.engine.jobs.driver import Driver, within_memory
from dclassify.engine.jobs.progress import RELAY
from dclassify.engine.jobs.requests import Child, Gather, Job, Pass, attempt

T = TypeVar("T")

POLL_SECONDS = 0.5  # the longest that the client's question for news stays open
# Sharing a quick pass must take this much of the table off the lead to pay for the calls.
BYTES_PER_CALL = 2**24


class Unreachable(NamedTuple):
    """News for the client: a round failed."""

    address: str | None
    placement: int


class Channel:
    """Between the client and a running stretch. News goes out, and placements come in.

    News is `Unreachable`, the status of a progress bar, or whatever the job posts.
    """

    def __init__(self) -> None:
        self.placement: Placement | None = None
        self._news: dict[int, Any] = {}  # by number, until the client has it
        self._n_posted = 0
        self._changed = threading.Condition()

    def post(self, news: Any) -> None:
        with self._changed:
            self._news[self._n_posted] = news
            self._n_posted += 1
            self._changed.notify_all()

    def news(self, n_received: int = 0, seconds: float = 0) -> dict[int, Any]:
        with self._changed:
            self._news = {number: new for number, new in self._news.items() if number >= n_received}
            self._changed.wait_for(lambda: self._news, seconds)
            return dict(self._news)

    def offer(self, placement: Placement) -> None:
        with self._changed:
            if self.placement is None or self.placement.number < placement.number:
                self.placement = placement
                self._changed.notify_all()

    def placement_after(self, number: int) -> Placement:
        with self._changed:
            while self.placement is None or self.placement.number <= number:
                stop_if_cancelled()
                self._changed.wait(CHECK_SECONDS)
            return self.placement


@dataclass(frozen=True)
class Assignment:
    """A stretch as the lead gets it. `start(post)` is its job, which may post news."""

    number: int
    start: Packed
    restarts: int
    placement: Placement
    quick: bool
    nested: bool


def run_stretch(work: Assignment, table: WorkerTable) -> tuple[Any, Additions, dict[int, Any]]:
    """The job's result, what it appended to the client's workspaces, and the latest news."""
    channel = _channel(work.number, table)
    table.channels = {work.number: channel}
    channel.offer(work.placement)
    start = peers.unpack(table, work.start, table.worker.address, work.placement.number)
    lead = Lead(table, work, channel)
    with using(RELAY, channel.post):
        result = attempt(lambda: lead.drive(start(channel.post), lead.capacity))
    sizes = {key: len(table.state.workspaces[key]) for key in work.start.sizes}
    return result, messages.items_between(work.start.sizes, sizes), channel.news()


def poll(stretch: int, n_received: int, table: WorkerTable) -> dict[int, Any]:
    with table.cores.resting():
        return _channel(stretch, table).news(n_received, POLL_SECONDS)


def offer(stretch: int, placement: Placement, table: WorkerTable) -> None:
    _channel(stretch, table).offer(placement)


def _channel(stretch: int, table: WorkerTable) -> Channel:
    return table.channels.setdefault(stretch, Channel())


class Lead(Driver):
    def __init__(self, table: WorkerTable, work: Assignment, channel: Channel) -> None:
        self._table, self._work, self._channel = table, work, channel
        self._address = table.worker.address
        self._n_gathered = 0
        self._adopt(work.placement)

    def capacity(self) -> Capacity:
        if self._is_outdated():
            self._adopt(self._channel.placement_after(self._placement.number))
        return self._capacity

    def serve_passes(self, passes: list[Pass]) -> list[Any]:
        return self._despite_losses(partial(self._reduce, passes))

    def serve_gathers(self, gathers: list[Gather]) -> list[Any]:
        replies: dict[int, Any] = {}
        while len(replies) < len(gathers):
            self._despite_losses(partial(self._gather, gathers, replies))
        return [replies[id(each)] for each in gathers]

    def serve_children(self, children: list[Child]) -> list[Any]:
        """A job asks for these only while the lead works alone."""
        self._despite_losses(lambda version: self._copy_table())
        return self._table.executor.serve_children(children)

    def _is_outdated(self) -> bool:
        return self._channel.placement is not self._placement

    def _adopt(self, placement: Placement) -> None:
        shared, threads = placement.capacity, self._table.cores.size
        saved = self._table.layout.nbytes * (1 / threads - 1 / shared.slots)
        is_small = self._work.quick and not shared.partitioned and saved < BYTES_PER_CALL
        self._is_alone = is_small or list(placement.threads) == [self._address]
        self._placement = placement
        self._capacity = replace(
            shared,
            slots=threads if self._is_alone else shared.slots,
            remote=not self._is_alone,
            on_client=False,
            nested=self._work.nested,
        )

    def _despite_losses(self, serve: Callable[[Version], T]) -> T:
        n_failures, n_gathered = 0, self._n_gathered
        while n_failures < messages.MAX_DEATHS:
            self.capacity()
            version = Version(self._work.restarts, self._placement.number)
            try:
                with self._table.serving(version):
                    return serve(version)
            except PeerLost as lost:
                self._channel.post(Unreachable(lost.address, self._placement.number))
            with self._table.cores.resting():
                self._channel.placement_after(self._placement.number)
            n_failures = 1 + (n_failures if n_gathered == self._n_gathered else 0)
            n_gathered = self._n_gathered
        raise messages.workers_keep_dying()

    def _copy_table(self) -> None:
        peers.copy_blocks(self._placement.shares, self._placement.number, self._table)

    def _reduce(self, passes: list[Pass], version: Version) -> list[Any]:
        table, placement = self._table, self._placement
        if self._is_alone:
            self._copy_table()
            return table.executor.serve_passes(passes)
        # The lead comes first among the holders, unless it is paused and has no share.
        others = range(placement.holders[0] == self._address, len(placement.holders))
        is_new = table.announced is None or table.announced.number != placement.number
        packed = Packed.of(passes, table.passed_on)
        trees = peers.reduce_passes(table, passes, packed, version, placement, is_new, others)
        table.announced, table.passed_on = placement, packed.sizes
        return [tree.total() for tree in trees]

    def _gather(self, gathers: list[Gather], replies: dict[int, Any], version: Version) -> None:
        """Give each free thread of the cluster a batch, until all are done or new workers come."""
        left = [each for each in gathers if id(each) not in replies]
        if self._is_alone:
            self._copy_table()
            replies.update(
                zip(map(id, left), self._table.executor.serve_gathers(left), strict=True)
            )
            return
        finish, batches = self._plan_gathers(left)
        threads = self._placement.threads
        slots = [at for i in range(max(threads.values())) for at in threads if i < threads[at]]

        def hand_out(address: str) -> None:
            if batches and not self._is_outdated():
                batch = batches.popleft()
                action = partial(finish, Packed.of(batch), self._address, version, self._placement)
                calls.start(address, action, label=(address, batch))

        with closing(peers.Calls(self._table, self._placement.number, version)) as calls:
            for address in slots:
                hand_out(address)
            for (address, batch), results in calls:
                replies.update(zip(map(id, batch), results, strict=True))
                self._n_gathered += 1
                hand_out(address)

    def _plan_gathers(self, gathers: list[Gather]) -> tuple[Any, deque[list[Gather]]]:
        share, layout = capacity(), self._table.layout
        is_copied = len(self._table.held) == layout.n_blocks > 1
        # A mere sample of the rows is not worth a copy of the table.
        is_worth_a_copy = 4 * sum(each.nbytes for each in gathers) >= layout.nbytes
        if not share.partitioned and (is_copied or is_worth_a_copy):
            return peers.gather_from_copy, deque([each] for each in gathers)
        batches = list(within_memory(gathers, share.memory))
        if len(batches) < share.slots:
            batches = [gathers[first :: share.slots] for first in range(share.slots)]
        return peers.gather_from_peers, deque(filter(None, batches))


def ask_once(requests: list[Any], post: Callable[[Any], None]) -> Job[list[Any]]:
    """A stretch of one round, for a job that stays on the client."""
    return (yield requests) if requests else []
