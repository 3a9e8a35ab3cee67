"""The engine that runs on a Dask cluster. Jobs advance on the client, and workers serve them.

A pass is one task per worker, over its run of blocks. Child jobs go whole to workers that hold the
whole table. A gather's pieces go from worker to worker, never through the client.
"""

import pickle
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import dask
from dask.delayed import Delayed
from distributed import Client, Future, as_completed

from dclassify.engine import merging
from dclassify.engine.bars import reading_bar
from dclassify.engine.context import Capacity, capacity
from dclassify.engine.dispatch import Dispatcher, Errand, translating_errors
from dclassify.engine.local import Engine, plan
from dclassify.engine.machine import finish
from dclassify.engine.outpost import Miss, Outpost, Reply
from dclassify.engine.protocol import Child, Failure, Gather, Job, Layout, Pass, attempt
from dclassify.engine.roster import Roster, Worker
from dclassify.engine.rounds import Server, settle, split, waves
from dclassify.engine.threads import parallel_map

T = TypeVar("T")

# Small child jobs travel in batches of about this much work, which hides the round trip.
BATCH_SECONDS = 0.5


class ClusterEngine(Engine, Server):
    def __init__(self, parts: list[Any], client: Client) -> None:
        super().__init__(parts)
        self.roster = Roster(client)
        self.server = self

    def survey(self, function: Callable[[Any], T]) -> list[T]:
        self.roster.present()
        if not isinstance(self.parts[0], Delayed):
            return super().survey(function)
        look = dask.delayed(partial(attempt, function), pure=False)
        futures = self.roster.client.compute([look(part) for part in self.parts])
        with translating_errors(), reading_bar(len(futures)) as bar:
            for _ in as_completed(futures, loop=self.roster.client.loop):
                bar.update()
            return [_unless_failed(result) for result in self.roster.client.gather(futures)]

    def load(self, layout: Layout) -> None:
        """Blocks are delivered later, to the workers that turn out to need them."""
        self.layout = layout
        self.blocks = range(layout.n_blocks)
        self.dispatcher = Dispatcher(self.roster, self.parts, layout)

    def close(self) -> None:
        self.roster.dismiss_all()
        super().close()

    def serve_passes(self, passes: list[Pass]) -> list[Any]:
        runs: dict[int, list[list[merging.Span]]] = {}
        self.dispatcher.run(
            Errand(partial(_fold, passes, run), partial(runs.__setitem__, run.start), run, worker)
            for worker, run in self._shares()
        )
        return [
            merging.total(request, merging.join(request, (runs[at][place] for at in sorted(runs))))
            for place, request in enumerate(passes)
        ]

    def serve_gathers(self, gathers: list[Gather]) -> list[Any]:
        replies: dict[int, Any] = {}
        room = capacity()
        if not room.partitioned:
            self.dispatcher.run(
                Errand(
                    partial(_gather_here, each), partial(replies.__setitem__, id(each)), self.blocks
                )
                for each in gathers
            )
        # Pieces can be lost with their worker before they are used, so go on until all are done.
        while unanswered := [each for each in gathers if id(each) not in replies]:
            batches = list(waves(unanswered, room.memory))[: room.slots]
            if len(batches) < room.slots:
                chosen = [each for batch in batches for each in batch]
                batches = [chosen[first :: room.slots] for first in range(room.slots)]
            self._gather_across([batch for batch in batches if batch], replies)
        return [replies[id(each)] for each in gathers]

    def serve_children(self, children: list[Child]) -> list[Any]:
        threads = min(worker.threads for worker in self.roster.present())
        room = capacity().shared_by(len(children))
        room = replace(room, slots=min(room.slots, threads), siblings=1, remote=False)
        batches = _Batches(children, capacity().slots)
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

    def _shares(self) -> list[tuple[Worker, range]]:
        workers = self.roster.present()
        runs = split(self.blocks, [worker.threads for worker in workers])
        return [(worker, run) for worker, run in zip(workers, runs, strict=True) if run]

    def _gather_across(self, batches: list[list[Gather]], replies: dict[int, Any]) -> None:
        shares = self._shares()
        pieces: list[dict[int, Future]] = [{} for _ in batches]
        self.dispatcher.run(
            Errand(
                partial(_take, [each.take for each in batch], run),
                partial(taken.__setitem__, run.start),
                run,
                worker,
                stays=True,
            )
            for batch, taken in zip(batches, pieces, strict=True)
            for worker, run in shares
        )

        def record(batch: list[Gather], results: list[Any] | None) -> None:
            if results is not None:
                replies.update(zip(map(id, batch), _unless_failed(results), strict=True))

        self.dispatcher.run(
            Errand(
                partial(_finish, [each.finish for each in batch]),
                partial(record, batch),
                inputs=[taken[at] for at in sorted(taken)],
            )
            for batch, taken in zip(batches, pieces, strict=True)
        )


class _Batches:
    """Deals out children in batches, sized by how long the finished ones took."""

    def __init__(self, children: list[Child], slots: int) -> None:
        self._waiting = deque(children)
        self._slots = slots
        self._cost_left = sum(child.cost for child in children)
        self._cost_per_second = 0.0
        self._replies: dict[int, Any] = {}

    def __iter__(self) -> Iterator[list[Child]]:
        while self._waiting:
            # Batches shrink towards the end, so that the workers finish together.
            budget = min(BATCH_SECONDS * self._cost_per_second, self._cost_left / self._slots / 2)
            batch: list[Child] = []
            while self._waiting and (not batch or self._waiting[0].cost <= budget):
                child = self._waiting.popleft()
                budget = budget - child.cost if child.batched else -1.0
                self._cost_left -= child.cost
                if not child.failures:
                    batch.append(child)
            if batch:
                yield batch

    def settle(self, batch: list[Child], outcome: tuple[list[Any], float] | Failure) -> None:
        results, seconds = _unless_failed(outcome)
        self._cost_per_second = sum(child.cost for child in batch) / max(seconds, 1e-4)
        for child, result in zip(batch, results, strict=True):
            self._replies[id(child)] = settle(child, result)

    def reply_to(self, child: Child) -> Any:
        return self._replies[id(child)] if id(child) in self._replies else child.failures[0]


def _unless_failed(result: T | Failure) -> T:
    if isinstance(result, Failure):
        raise result.error
    return result


# The rest runs on the workers.


def _fold(passes: list[Pass], blocks: range, outpost: Outpost) -> list[list[merging.Span]]:
    return outpost.machine.fold(passes, blocks)


def _gather_here(gather: Gather, outpost: Outpost) -> Any:
    return outpost.machine.gather_here(gather)


def _take(takes: list[Callable[[Any], Any]], blocks: range, outpost: Outpost) -> list[list[Any]]:
    return outpost.machine.take(takes, blocks)


def _finish(
    finishes: list[Callable[[list[Any]], Any]], outpost: Outpost, *taken: Reply | Miss
) -> list[Any] | None:
    replies = [reply for reply in taken if isinstance(reply, Reply)]
    if len(replies) < len(taken):
        return None
    by_block = [pieces for reply in replies for pieces in _unless_failed(pickle.loads(reply.value))]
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
