"""Running child jobs whole, as ordinary Dask tasks.

Dask places them, lets idle workers steal them, and runs them again when a worker dies. A task first
copies the blocks that its worker lacks from the others. Those answer on threads of their own, so
tasks on single-threaded workers never wait for each other.
"""

import time
from collections import Counter, deque
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import cloudpickle

from dclassify.engine.cluster import messages, peers
from dclassify.engine.cluster.internals import Answer
from dclassify.engine.cluster.loading import Loader
from dclassify.engine.cluster.messages import Packed, PeerLost, Placement, Version, read_reply
from dclassify.engine.cluster.scheduler import Pending
from dclassify.engine.cluster.stretches import Stretches
from dclassify.engine.cluster.table import WorkerTable, run_task
from dclassify.engine.cluster.workers import REFRESH_SECONDS, Workers, WorkerState
from dclassify.engine.jobs.context import Capacity
from dclassify.engine.jobs.requests import Child
from dclassify.engine.local.threads import parallel_map

# Quick children travel in batches of about this much work, which hides the cost of a task.
BATCH_SECONDS = 0.5


@dataclass(frozen=True)
class _Task:
    key: Any
    children: list[Child]
    workers: list[WorkerState]  # that may run it
    placement: int


class WholeChildren:
    """One request for child jobs, from the first task to the last result."""

    def __init__(
        self, workers: Workers, loader: Loader, stretches: Stretches, children: list[Child]
    ) -> None:
        self._workers, self._loader, self._stretches = workers, loader, stretches
        self._connection = workers.connection
        self._children = children
        self._waiting = deque(children)
        self._pending = Pending(workers.connection)
        self._tasks: dict[Answer, _Task] = {}
        self._results: dict[int, Any] = {}
        self._n_losses: Counter[int] = Counter()  # by child
        self._per_second = 0.0
        self._checked = 0.0

    def run(self) -> list[Any]:
        self._workers.demand.want(len(self._children))
        self._stretches.serve_round([])  # tasks fetch the workspaces from the lead
        with closing(self._pending):
            while True:
                placement = self._loader.advance()
                if placement and self._loader.lead is not self._stretches.lead:
                    self._stretches.serve_round([])
                    continue
                while placement and self._has_room(placement) and (batch := self._batch(placement)):
                    self._submit(batch, placement)
                if not (self._tasks or self._waiting):
                    break
                if not self._workers.active:
                    self._loader.placement()
                self._workers.wait()
                self._recall_stranded()
        results = self._results
        return [results[id(c)] if id(c) in results else c.failures[0] for c in self._children]

    def _has_room(self, placement: Placement) -> bool:
        """A thread's next task waits at its worker, but the last ones go to whoever is free."""
        slots = placement.capacity.slots
        return len(self._tasks) < (2 * slots if len(self._waiting) > 2 * slots else slots)

    def _batch(self, placement: Placement) -> list[Child]:
        """Batches shrink towards the end, so that the workers finish together."""
        size = min(
            BATCH_SECONDS * self._per_second, len(self._waiting) / placement.capacity.slots / 4
        )
        batch: list[Child] = []
        while self._waiting and (not batch or size >= 1):
            child = self._waiting.popleft()
            size = size - 1 if child.batched else 0
            if not child.failures:
                batch.append(child)
        return batch

    def _submit(self, batch: list[Child], placement: Placement) -> None:
        connection, lead = self._connection, self._stretches.lead
        assert lead is not None
        share = placement.capacity.shared_by(len(self._children))
        slots = min(share.slots, *placement.threads.values())
        share = replace(share, slots=slots, siblings=1, remote=False, on_client=False)
        starts = Packed.of([child.start for child in batch])
        action = cloudpickle.dumps(partial(_run_whole, starts, lead.address, placement, share))
        workers = [each for each in self._workers.reachable if each.address in placement.threads]
        task = _Task(connection.new_key("train"), batch, workers, placement.number)
        with connection.submitting(placement.threads) as client:
            version = Version(self._stretches.restarts)
            future = client.submit(run_task, connection.token, version, action, key=task.key)
        self._tasks[self._pending.add(future, self._done)] = task

    def _done(self, answer: Answer) -> None:
        task = self._tasks.pop(answer)
        try:
            address, results, seconds = read_reply(self._workers.result_of_task(answer))
        except PeerLost as lost:
            self._workers.suspect(lost.address, task.placement)
            self._try_again(task, is_loss=True)
            return
        self._per_second = len(results) / max(seconds, 1e-4)
        for worker in task.workers:
            if worker.address == address:
                self._loader.note_whole_table(worker)
        for child, result in zip(task.children, results, strict=True):
            self._results[id(child)] = child.report(result)

    def _recall_stranded(self) -> None:
        """Dask leaves tasks with a frozen or paused worker, and waits for workers that are gone."""
        if time.monotonic() < self._checked + REFRESH_SECONDS:
            return
        self._checked, active = time.monotonic(), set(self._workers.active)
        doubtful = {
            at: task for at, task in self._tasks.items() if not active.issuperset(task.workers)
        }
        if not doubtful:
            return
        running = self._connection.ask(self._connection.client.processing)
        safe = {key for each in active for key in running.get(each.address, ())}
        present = set(self._workers.by_address.values())
        for answer, task in doubtful.items():
            if task.key not in safe and not answer.done():
                self._pending.cancel(answer)
                self._try_again(self._tasks.pop(answer), not present.issuperset(task.workers))

    def _try_again(self, task: _Task, is_loss: bool) -> None:
        self._n_losses[id(task.children[0])] += is_loss
        if self._n_losses[id(task.children[0])] >= messages.MAX_DEATHS:
            raise messages.workers_keep_dying()
        self._waiting.extendleft(reversed(task.children))


def _run_whole(
    starts: Packed, lead: str, placement: Placement, share: Capacity, table: WorkerTable
) -> tuple[str, list[Any], float]:
    # A task that was given up may still start, and must not close the workspaces of later work.
    jobs = peers.unpack(table, starts, lead, placement.number, closes=False)
    peers.copy_blocks(placement.shares, placement.number, table)
    began = time.perf_counter()
    results = parallel_map(lambda start: table.executor.run_whole(start, share), jobs)
    return table.worker.address, results, time.perf_counter() - began
