"""Giving each worker its share of the blocks.

A block is copied from a worker that has it, and otherwise cut from the source again. Starting,
using a new worker and recovering from a lost one are all this one step. It goes on in the
background while the previous placement still holds.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, islice, pairwise
from typing import Any, NamedTuple

import cloudpickle
import dask
from dask.delayed import Delayed
from distributed import Future

from dclassify.engine import settings
from dclassify.engine.cluster import messages, peers
from dclassify.engine.cluster.internals import Answer
from dclassify.engine.cluster.messages import PeerLost, Placement, read_reply
from dclassify.engine.cluster.scheduler import Pending
from dclassify.engine.cluster.table import WorkerTable, run_task
from dclassify.engine.cluster.workers import Workers, WorkerState
from dclassify.engine.jobs.context import Capacity
from dclassify.engine.jobs.naming import log_plan
from dclassify.engine.jobs.requests import BlockLayout


class Transfer(NamedTuple):
    blocks: set[int]
    source: int | str  # the number of a part, or the address of a worker


class Loader:
    def __init__(self, workers: Workers, parts: list[Any], layout: BlockLayout) -> None:
        self._workers, self._connection = workers, workers.connection
        self._parts, self._layout = parts, layout
        self._strategy = settings.strategy()
        self._pending = Pending(workers.connection)
        self._under_way: set[tuple[WorkerState, int | str]] = set()
        self._n_deaths: Counter[int | str] = Counter()  # by the source that was being read
        self._planned = -1  # the number of the placement that is being loaded
        self._members: list[WorkerState] = []  # of the latest complete placement
        self._placement: Placement | None = None
        self.lead: WorkerState | None = None

    def placement(self) -> Placement:
        """The latest placement that holds, after waiting until there is one."""
        self._workers.wait(0)
        while True:
            if not self._workers.active:
                self._workers.wait_for(lambda worker: worker.is_open)
            if placement := self.advance():
                return placement
            self._workers.wait()

    def advance(self) -> Placement | None:
        """Follow changes among the workers. The result is None while blocks are missing."""
        workers = self._workers
        if self._planned != workers.n_changes:
            if not set(workers.reachable).issuperset(self._members):
                self._placement = None
            self._plan()
        is_loaded = workers.active and self._planned == workers.n_changes and not self._pending
        if is_loaded and (self._placement is None or self._placement.number != self._planned):
            self._publish()
        return self._placement

    def note_whole_table(self, worker: WorkerState) -> None:
        if len(worker.held) < self._layout.n_blocks:
            worker.held.update(range(self._layout.n_blocks))

    def close(self) -> None:
        self._pending.close()
        self._under_way.clear()

    def _plan(self) -> None:
        workers = self._workers
        died = {
            source
            for worker, source in self._under_way
            if worker not in workers.by_address.values()
        }
        self._n_deaths.update(died)
        self.close()
        if any(self._n_deaths[source] >= messages.MAX_DEATHS for source in died):
            raise messages.workers_keep_dying()
        self._planned = workers.n_changes
        for worker in set(workers.by_address.values()) - set(workers.active):
            worker.share = []
        deal(workers.active, self._layout.n_blocks)
        holders = {block: each.address for each in workers.reachable for block in each.held}
        for worker in workers.active:
            waiting = self._transfers(worker, holders)
            for _ in range(worker.threads + 1):
                self._send_next(worker, waiting)

    def _transfers(self, worker: WorkerState, holders: dict[int, str]) -> deque[Transfer]:
        by_source: defaultdict[int | str, set[int]] = defaultdict(set)
        for block in sorted(set(worker.share) - worker.held):
            parts = set(self._layout.parts_of(block)) - worker.parts_of[block]
            sources: Sequence[int | str] = [holders[block]] if block in holders else sorted(parts)
            for source in sources:
                by_source[source].add(block)
        return deque(Transfer(blocks, source) for source, blocks in by_source.items())

    def _send_next(self, worker: WorkerState, waiting: deque[Transfer]) -> None:
        if not waiting:
            return
        connection, number = self._connection, self._planned
        blocks, source = waiting.popleft()
        work: Any
        if isinstance(source, str):
            work = connection.call(
                worker.address, partial(peers.copy_blocks, {source: blocks}, number)
            )
        elif isinstance(self._parts[source], Delayed):
            action = cloudpickle.dumps(partial(_cut_part, source, blocks))
            arguments = (connection.token, None, action, self._parts[source])
            with connection.submitting([worker.address]) as client:
                key = connection.new_key("load")
                work = client.compute(dask.delayed(run_task)(*arguments, dask_key_name=key))
        else:
            entries = self._layout.cut(source, self._parts[source], blocks)
            work = connection.call(worker.address, partial(_add_part, source, entries))
        is_call = not isinstance(work, Future)

        def arrived(answer: Answer) -> None:
            try:
                if is_call:
                    connection.read(worker.address, answer)
                else:
                    read_reply(self._workers.result_of_task(answer))
            except PeerLost as lost:
                self._workers.suspect(lost.address, number)
                return
            self._under_way.discard((worker, source))
            self._record(worker, Transfer(blocks, source))
            self._send_next(worker, waiting)

        self._under_way.add((worker, source))
        self._pending.add(work, arrived)

    def _record(self, worker: WorkerState, transfer: Transfer) -> None:
        del self._n_deaths[transfer.source]
        for block in transfer.blocks:
            needed = self._layout.parts_of(block)
            worker.parts_of[block].update(
                needed if isinstance(transfer.source, str) else [transfer.source]
            )
            if worker.parts_of[block].issuperset(needed):
                worker.held.add(block)

    def _publish(self) -> None:
        """The lead stays the lead while it is well, because it keeps the results of `once`."""
        active = self._workers.active
        if self.lead not in active:
            self.lead = active[0]
        members = sorted(
            active, key=lambda each: (each is not self.lead, min(each.share, default=0))
        )
        threads = {each.address: each.threads for each in members}
        shares = {each.address: tuple(sorted(each.share)) for each in members if each.share}
        memory = min(each.memory for each in members)
        capacity = Capacity.of(self._layout.nbytes, threads.values(), memory, self._strategy)
        capacity = replace(capacity, remote=True, on_client=True)
        if set(members) != set(self._members):
            log_plan(self._connection.name, self._layout, capacity, memory, len(members))
        self._members = members
        self._placement = Placement(self._planned, shares, threads, capacity)


def deal(workers: list[WorkerState], n_blocks: int) -> None:
    """Give each worker a share in proportion to its threads, and move as few blocks as can be."""
    total = sum(worker.threads for worker in workers) or 1
    threads_before = accumulate((worker.threads for worker in workers), initial=0)
    ends = [-(-n_blocks * threads // total) for threads in threads_before]
    quotas = [stop - start for start, stop in pairwise(ends)]
    for worker, quota in zip(workers, quotas, strict=True):
        del worker.share[quota:]
    spare = iter(sorted(set(range(n_blocks)).difference(*(worker.share for worker in workers))))
    for worker, quota in zip(workers, quotas, strict=True):
        worker.share += islice(spare, quota - len(worker.share))


# On the workers.


def _add_part(index: int, entries: dict[Any, Any], table: WorkerTable) -> None:
    table.add_blocks(entries, index)


def _cut_part(index: int, blocks: set[int], table: WorkerTable, part: Any) -> None:
    table.add_blocks(table.layout.cut(index, part, blocks), index)
