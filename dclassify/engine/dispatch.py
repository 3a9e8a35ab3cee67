"""Getting errands done by workers that come and go.

Each thread of a worker has one task at a time. A worker that lacks an errand's blocks is first sent
them from their source. If a worker is lost, an errand that was meant for it is dropped, for the
caller to plan again, and any other goes to whichever worker is free.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import cloudpickle
import dask
from dask.delayed import Delayed
from distributed import Future

from dclassify.engine.context import SITE, warn
from dclassify.engine.flights import MAX_DEATHS, Flight, Flights, workers_keep_dying
from dclassify.engine.outpost import Order, Outpost, Reply, carry_out, open_outpost, receipt
from dclassify.engine.protocol import Layout, unless_failed
from dclassify.engine.roster import Roster, Worker


@dataclass(eq=False)
class Errand:
    """`action(outpost, *inputs)` on a worker that holds `blocks`, and then `done(value)` here."""

    action: Callable[..., Any]
    done: Callable[[Any], None]
    blocks: Sequence[int] = ()
    worker: Worker | None = None
    inputs: Sequence[Future] = ()
    stays: bool = False  # the value stays on the worker, and `done` gets its future
    n_deaths: int = 0


@dataclass
class Traffic:
    """What a table's jobs have sent. Reading the table is counted in `deliveries` alone."""

    rounds: int = 0
    tasks: int = 0
    deliveries: int = 0
    bytes_to_workers: int = 0
    bytes_to_client: int = 0
    bytes_gathered: int = 0  # taken from blocks, to be brought together on a worker


class Dispatcher:
    def __init__(self, roster: Roster, parts: list[Any], layout: Layout, traffic: Traffic) -> None:
        self.roster = roster
        self.link = roster.link
        self.parts = parts
        self.layout = layout
        self.traffic = traffic
        self._waiting: list[Errand] = []
        self._flights = Flights(roster)

    def run(self, errands: Iterable[Errand]) -> None:
        """Do the errands. Each is drawn from `errands` only when a thread is free for it."""
        source = iter(errands)
        self.traffic.rounds += 1
        try:
            while True:
                for worker in self.roster.present():
                    while worker.n_busy < worker.threads and self._occupy(worker, source):
                        pass
                self._waiting = [
                    each for each in self._waiting if not each.worker or each.worker in self.roster
                ]
                if not (self._flights or self._waiting):
                    return
                self._flights.advance()
        except BaseException:
            self._waiting = []
            self._flights.close()
            self.roster.dismiss_all()  # releasing the leases stops the tasks that are running
            raise

    def _occupy(self, worker: Worker, source: Iterator[Errand]) -> bool:
        """Give the worker one task, if there is one that it can start."""
        errand = self._next_errand(worker, source)
        if errand is None or worker not in self.roster:
            return False
        if worker.lease is None:
            self._open(worker, errand)
        elif not worker.is_open:
            return False
        elif lacking := self._lacking(worker, errand.blocks):
            part = next((part for part in lacking if part not in worker.arriving), None)
            if part is None:
                return False
            self._deliver(worker, errand, part, lacking[part])
        else:
            self._start(worker, errand)
        return True

    def _next_errand(self, worker: Worker, source: Iterator[Errand]) -> Errand | None:
        for errand in self._waiting:
            if errand.worker in (worker, None):
                return errand
        for errand in source:
            self._waiting.append(errand)
            if errand.worker in (worker, None):
                return errand
        return None

    def _lacking(self, worker: Worker, blocks: Sequence[int]) -> dict[int, set[int]]:
        """For each part, the blocks whose piece of it the worker does not have."""
        lacking: dict[int, set[int]] = {}
        if blocks not in worker.stocked:
            for block in blocks:
                for part in self.layout.parts_of(block):
                    if block not in worker.blocks_by_part[part]:
                        lacking.setdefault(part, set()).add(block)
            if not lacking:
                worker.stocked.add(blocks)
        return lacking

    def _open(self, worker: Worker, errand: Errand) -> None:
        def landed(reply: Reply) -> None:
            worker.is_open = True

        arguments = (worker.token, worker.identity, cloudpickle.dumps(self.layout), worker.memory)
        worker.lease = self._submit(worker, open_outpost, *arguments)
        self._watch(worker.lease, worker, errand, landed, partial(self.roster.dismiss, worker))

    def _deliver(self, worker: Worker, errand: Errand, index: int, blocks: set[int]) -> None:
        def landed(reply: Reply) -> None:
            unless_failed(pickle.loads(reply.value))
            worker.arriving.discard(index)
            worker.blocks_by_part[index] |= blocks
            worker.n_deliveries += 1

        part = self.parts[index]
        if isinstance(part, Delayed):
            order = self._order(worker, partial(_cut_and_stock, index, blocks))
            task = dask.delayed(carry_out)(order, part, dask_key_name=self.link.new_key())
            with self.link.submitting() as client:
                future = client.compute(task, workers=[worker.address], allow_other_workers=True)
        else:
            parcel = _Parcel(self.layout.cut(index, part, blocks))
            future = self._submit(worker, carry_out, self._order(worker, _unpack), parcel)
        worker.arriving.add(index)
        self.traffic.deliveries += 1
        self._watch(future, worker, errand, landed, partial(worker.arriving.discard, index))

    def _start(self, worker: Worker, errand: Errand) -> None:
        sizes = {key: len(space) for key, space in SITE.get().workspaces.items()}

        def landed(reply: Reply) -> None:
            worker.mirrored = sizes
            self.traffic.bytes_to_client += len(reply.value)
            self.traffic.bytes_gathered += reply.n_kept
            for notice in reply.notices:
                warn(*notice)
            errand.done(result if errand.stays else pickle.loads(reply.value))

        self._waiting.remove(errand)
        order = self._order(worker, errand.action, sizes)
        result = self._submit(worker, carry_out, order, *errand.inputs)
        future = self._submit(worker, receipt, result) if errand.stays else result
        self.traffic.tasks += 1 + errand.stays
        self.traffic.bytes_to_workers += len(order)
        self._watch(future, worker, errand, landed, lambda: self._waiting.insert(0, errand))

    def _order(self, worker: Worker, action: Any, sizes: dict[str, int] | None = None) -> bytes:
        """With `sizes`, the order also brings the worker's workspaces to those lengths."""
        spaces, had = SITE.get().workspaces, worker.mirrored
        additions = {
            key: (had.get(key, 0), cloudpickle.dumps(spaces[key][had.get(key, 0) :]))
            for key, size in (sizes or {}).items()
            if had.get(key) != size
        }
        closed = [key for key in had if key not in spaces]
        header = (worker.token, worker.address, worker.n_deliveries)
        return pickle.dumps(Order(*header, additions, closed, cloudpickle.dumps(action)))

    def _submit(self, worker: Worker, function: Callable[..., Any], *arguments: Any) -> Future:
        placement = {"workers": [worker.address], "allow_other_workers": True}
        with self.link.submitting() as client:
            return client.submit(function, *arguments, key=self.link.new_key(), **placement)

    def _watch(
        self,
        future: Future,
        worker: Worker,
        errand: Errand,
        landed: Callable[[Reply], None],
        undo: Callable[[], None],
    ) -> None:
        """Follow a task that does an errand, or prepares for it."""

        def missed() -> None:
            # Of tasks that were out at the same time, one counts: a whole cluster may be replaced.
            if worker not in self.roster and errand.n_deaths == n_deaths_before:
                errand.n_deaths += 1
                if errand.n_deaths >= MAX_DEATHS:
                    raise workers_keep_dying()
            undo()

        n_deaths_before = errand.n_deaths
        self._flights.watch(Flight(future, landed, missed, worker))


class _Parcel:
    """Entries for a shelf. As a task's argument, their arrays reach the socket without a copy."""

    def __init__(self, entries: dict[Any, Any]) -> None:
        self.entries = entries


def _unpack(outpost: Outpost, parcel: _Parcel) -> None:
    outpost.stock(parcel.entries)


def _cut_and_stock(index: int, blocks: set[int], outpost: Outpost, part: Any) -> None:
    outpost.stock(outpost.machine.layout.cut(index, part, blocks))
