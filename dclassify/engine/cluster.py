"""The engine that runs on a Dask cluster. Jobs advance on the client, and workers serve them.

A pass is one task per worker, over its share of the blocks. Child jobs go whole to workers that
hold the whole table. A gather's pieces go from worker to worker, never through the client.
"""

import logging
import pickle
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence, Set
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import dask
from dask.delayed import Delayed
from distributed import Client, Future

from dclassify.engine import merging
from dclassify.engine.bars import reading_bar
from dclassify.engine.context import Capacity, capacity
from dclassify.engine.dispatch import Dispatcher, Errand, Traffic
from dclassify.engine.flights import MAX_DEATHS, Flight, Flights, workers_keep_dying
from dclassify.engine.interrupts import repeating_dropped_interrupts
from dclassify.engine.link import Link
from dclassify.engine.local import Engine, plan
from dclassify.engine.machine import finish
from dclassify.engine.outpost import Miss, Outpost, Reply
from dclassify.engine.protocol import (
    Child,
    Failure,
    Gather,
    Job,
    Layout,
    Pass,
    attempt,
    unless_failed,
)
from dclassify.engine.roster import Roster, Worker
from dclassify.engine.rounds import Server, settle, waves
from dclassify.engine.threads import parallel_map

T = TypeVar("T")

# Small child jobs travel in batches of about this much work, which hides the round trip.
BATCH_SECONDS = 0.5
# With fewer, a thread spends more of a pass on the round trip than on its blocks.
BLOCKS_PER_THREAD = 16

logger = logging.getLogger("dclassify.traffic")


class ClusterEngine(Engine, Server):
    def __init__(self, parts: list[Any], client: Client) -> None:
        super().__init__(parts)
        self.roster = Roster(Link(client))
        self.traffic = Traffic()
        self.server = self

    def survey(self, function: Callable[[Any], T]) -> list[T]:
        self.roster.present()
        if not isinstance(self.parts[0], Delayed):
            return super().survey(function)
        results: dict[int, T | Failure] = {}
        link, flights = self.roster.link, Flights(self.roster)
        look = dask.delayed(partial(attempt, function), pure=False)

        def record(index: int, result: T | Failure) -> None:
            results[index] = result
            bar.update()

        with reading_bar(len(self.parts)) as bar, closing(flights), repeating_dropped_interrupts():
            for left in _until_done(range(len(self.parts)), results):
                tasks = [look(self.parts[index], dask_key_name=link.new_key()) for index in left]
                with link.submitting() as client:
                    for index, future in zip(left, client.compute(tasks), strict=True):
                        flights.watch(Flight(future, partial(record, index), missed=lambda: None))
                while flights:
                    flights.advance()
        return [unless_failed(results[index]) for index in range(len(self.parts))]

    def load(self, layout: Layout) -> None:
        """Blocks are delivered later, to the workers that turn out to need them."""
        self.layout = layout
        self.blocks = range(layout.n_blocks)
        self.dispatcher = Dispatcher(self.roster, self.parts, layout, self.traffic)
        self.roster.want(layout.n_blocks // BLOCKS_PER_THREAD)

    def close(self) -> None:
        self.roster.dismiss_all()
        self.parts.clear()  # a persisted frame stays on the workers while its parts are held
        logger.debug("%s", self.traffic)
        super().close()

    def serve_passes(self, passes: list[Pass]) -> list[Any]:
        spans: list[list[merging.Span]] = [[] for _ in passes]
        visited: set[int] = set()

        def record(blocks: Sequence[int], folded: list[list[merging.Span]] | Failure) -> None:
            visited.update(blocks)
            for place, more in enumerate(unless_failed(folded)):
                spans[place] = merging.join(passes[place], [spans[place], more])

        for _ in _until_done(self.blocks, visited):
            self.dispatcher.run(
                Errand(partial(_fold, passes, blocks), partial(record, blocks), blocks, worker)
                for worker, blocks in self._shares(without=visited)
            )
        return [merging.total(*pair) for pair in zip(passes, spans, strict=True)]

    def serve_gathers(self, gathers: list[Gather]) -> list[Any]:
        replies: dict[int, Any] = {}
        room = capacity()
        if not room.partitioned and self._worth_a_copy(gathers):
            self.dispatcher.run(
                Errand(
                    partial(_gather_here, each), partial(replies.__setitem__, id(each)), self.blocks
                )
                for each in gathers
            )
        by_id = {id(each): each for each in gathers}
        for left in _until_done(list(by_id), replies):
            batches = list(waves([by_id[key] for key in left], room.memory))[: room.slots]
            if len(batches) < room.slots:
                chosen = [each for batch in batches for each in batch]
                batches = [chosen[first :: room.slots] for first in range(room.slots)]
            self._gather_across([batch for batch in batches if batch], replies)
        return [replies[key] for key in by_id]

    def serve_children(self, children: list[Child]) -> list[Any]:
        threads = min(worker.threads for worker in self.roster.present())
        room = capacity().shared_by(len(children))
        room = replace(room, slots=min(room.slots, threads), siblings=1, remote=False)
        batches = _Batches(children, capacity().slots)
        self.roster.want(len(children))
        self.dispatcher.run(
            Errand(
                partial(_run_whole, [child.start for child in batch], room),
                partial(batches.settle, batch),
                self.blocks,
            )
            for batch in batches
        )
        return [batches.reply_to(child) for child in children]

    def _capacity(self) -> Capacity:
        workers = self.roster.present()
        slots = sum(worker.threads for worker in workers)
        memory = min(worker.memory for worker in workers)
        threads = max(worker.threads for worker in workers)
        return plan(self.layout, slots, memory, threads, remote=True)

    def _shares(self, without: Set[int] = frozenset()) -> list[tuple[Worker, Sequence[int]]]:
        workers = self.roster.deal(self.blocks)
        shares = [(worker, tuple(sorted(set(worker.share) - without))) for worker in workers]
        return [(worker, blocks) for worker, blocks in shares if blocks]

    def _worth_a_copy(self, gathers: list[Gather]) -> bool:
        """Whether to gather on workers that hold the whole table. A mere sample is not worth it."""
        is_copied = all(self.blocks in worker.stocked for worker in self.roster.present())
        return is_copied or 4 * sum(each.nbytes for each in gathers) >= self.layout.nbytes

    def _gather_across(self, batches: list[list[Gather]], replies: dict[int, Any]) -> None:
        """A batch stays unanswered if some of its pieces are lost with their worker."""
        shares = self._shares()
        pieces: list[list[Future]] = [[] for _ in batches]

        def record(batch: list[Gather], results: list[Any] | None) -> None:
            if results is not None:
                replies.update(zip(map(id, batch), unless_failed(results), strict=True))

        try:
            self.dispatcher.run(
                Errand(
                    partial(_take, [each.take for each in batch], blocks),
                    taken.append,
                    blocks,
                    worker,
                    stays=True,
                )
                for batch, taken in zip(batches, pieces, strict=True)
                for worker, blocks in shares
            )
            self.dispatcher.run(
                Errand(
                    partial(_finish, [each.finish for each in batch]),
                    partial(record, batch),
                    inputs=taken,
                )
                for batch, taken in zip(batches, pieces, strict=True)
                if len(taken) == len(shares)
            )
        finally:
            for future in chain.from_iterable(pieces):
                future.release()


def _until_done(keys: Sequence[int], done: Collection[int]) -> Iterator[list[int]]:
    """The keys that are not done yet, again and again, since work is lost with its worker."""
    n_fruitless = 0
    while left := [key for key in keys if key not in done]:
        if n_fruitless == MAX_DEATHS:
            raise workers_keep_dying()
        n_done = len(done)
        yield left
        n_fruitless = n_fruitless + 1 if len(done) == n_done else 0


class _Batches:
    """Deals out children in batches, sized by how long the finished ones took."""

    def __init__(self, children: list[Child], slots: int) -> None:
        self._waiting = deque(children)
        self._slots = slots
        self._per_second = 0.0
        self._replies: dict[int, Any] = {}

    def __iter__(self) -> Iterator[list[Child]]:
        while self._waiting:
            # Batches shrink towards the end, so that the workers finish together.
            room = min(BATCH_SECONDS * self._per_second, len(self._waiting) / self._slots / 2)
            batch: list[Child] = []
            while self._waiting and (not batch or room >= 1):
                child = self._waiting.popleft()
                room = room - 1 if child.batched else 0
                if not child.failures:
                    batch.append(child)
            if batch:
                yield batch

    def settle(self, batch: list[Child], outcome: tuple[list[Any], float] | Failure) -> None:
        results, seconds = unless_failed(outcome)
        self._per_second = len(batch) / max(seconds, 1e-4)
        for child, result in zip(batch, results, strict=True):
            self._replies[id(child)] = settle(child, result)

    def reply_to(self, child: Child) -> Any:
        return self._replies[id(child)] if id(child) in self._replies else child.failures[0]


# The rest runs on the workers.


def _fold(passes: list[Pass], blocks: Sequence[int], outpost: Outpost) -> list[list[merging.Span]]:
    return outpost.machine.fold(passes, blocks)


def _gather_here(gather: Gather, outpost: Outpost) -> Any:
    return outpost.machine.gather_here(gather)


def _take(
    takes: list[Callable[[Any], Any]], blocks: Sequence[int], outpost: Outpost
) -> dict[int, list[Any]]:
    return dict(zip(blocks, outpost.machine.take(takes, blocks), strict=True))


def _finish(
    finishes: list[Callable[[list[Any]], Any]], outpost: Outpost, *taken: Reply | Miss
) -> list[Any] | None:
    replies = [reply for reply in taken if isinstance(reply, Reply)]
    if len(replies) < len(taken):
        return None
    found: dict[int, list[Any]] = {}
    for reply in replies:
        found |= unless_failed(pickle.loads(reply.value))
    by_block = [found[block] for block in sorted(found)]
    return parallel_map(
        lambda place: finish(finishes[place], [pieces[place] for pieces in by_block]),
        range(len(finishes)),
    )


def _run_whole(
    starts: list[Callable[[], Job[Any]]], room: Capacity, outpost: Outpost
) -> tuple[list[Any], float]:
    began = time.perf_counter()
    results = parallel_map(lambda start: outpost.machine.run_whole(start, room), starts)
    return results, time.perf_counter() - began
