"""Getting errands done by workers that come and go.

Each thread of a worker has one task at a time. A worker that lacks an errand's blocks is first sent
them from their source. An errand whose worker is lost goes to whichever is free.
"""

import pickle
import queue
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import cloudpickle
import dask
from dask.delayed import Delayed
from distributed import Future, KilledWorker
from distributed.comm import CommClosedError

from dclassify.engine.context import SITE, warn
from dclassify.engine.outpost import Miss, Order, Outpost, Reply, carry_out, open_outpost, receipt
from dclassify.engine.protocol import ClusterError, Failure, Layout
from dclassify.engine.roster import Roster, Worker, lost_scheduler

MAX_DEATHS = 8  # of workers during one errand, before the errand is blamed


@dataclass(eq=False)
class Errand:
    """`action(outpost, *inputs)` on a worker that holds `blocks`, and then `done(value)` here."""

    action: Callable[..., Any]
    done: Callable[[Any], None]
    blocks: range = range(0)
    worker: Worker | None = None
    inputs: Sequence[Future] = ()
    stays: bool = False  # the value stays on the worker, and `done` gets its future
    n_deaths: int = 0


@dataclass
class _Flight:
    worker: Worker
    errand: Errand  # the one that this task does, or prepares for
    landed: Callable[[Reply], None]
    missed: Callable[[], None]


class Dispatcher:
    def __init__(self, roster: Roster, parts: list[Any], layout: Layout) -> None:
        self.roster = roster
        self.client = roster.client
        self.parts = parts
        self.layout = layout
        self._waiting: list[Errand] = []
        self._flights: dict[Future, _Flight] = {}
        self._ended: queue.SimpleQueue[Future] = queue.SimpleQueue()

    def run(self, errands: Iterable[Errand]) -> None:
        """Do all the errands. Each is drawn from `errands` only when a thread is free for it."""
        source = iter(errands)
        ended: list[Future] = []
        with self._abandoning_on_error(), translating_errors():
            while True:
                # Handing out comes first, so that workers do not idle while results are fetched.
                for worker in self.roster.present():
                    while worker.n_busy < worker.threads and self._occupy(worker, source):
                        worker.n_busy += 1
                if ended:
                    self._land(ended)
                    ended = []
                elif self._flights or self._waiting:
                    ended = self._wait()
                else:
                    return

    def _occupy(self, worker: Worker, source: Iterator[Errand]) -> bool:
        """Give the worker one task, if there is one that it can start."""
        errand = self._next_errand(worker, source)
        if errand is None:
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
        own = [errand for errand in self._waiting if errand.worker is worker]
        free = [errand for errand in self._waiting if errand.worker not in self.roster]
        if own or free:
            return (own or free)[0]
        for errand in source:
            self._waiting.append(errand)
            if errand.worker is worker or errand.worker not in self.roster:
                return errand
        return None

    def _lacking(self, worker: Worker, blocks: range) -> dict[int, set[int]]:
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

        arguments = (worker.token, worker.address, cloudpickle.dumps(self.layout), worker.memory)
        worker.lease = self._submit(worker, open_outpost, *arguments)
        missed = partial(self.roster.dismiss, worker)
        self._watch(worker.lease, _Flight(worker, errand, landed, missed))

    def _deliver(self, worker: Worker, errand: Errand, index: int, blocks: set[int]) -> None:
        def landed(reply: Reply) -> None:
            if isinstance(outcome := pickle.loads(reply.value), Failure):
                raise outcome.error
            worker.arriving.discard(index)
            worker.blocks_by_part[index] |= blocks
            worker.n_deliveries += 1

        part = self.parts[index]
        if isinstance(part, Delayed):
            order = self._order(worker, partial(_cut_and_stock, index, blocks))
            task = dask.delayed(carry_out, pure=False)(order, part)
            future = self.client.compute(task, workers=[worker.address], allow_other_workers=True)
        else:
            entries = self.layout.cut(index, part, blocks)
            order = self._order(worker, partial(Outpost.stock, entries=entries))
            future = self._submit(worker, carry_out, order)
        worker.arriving.add(index)
        missed = partial(worker.arriving.discard, index)
        self._watch(future, _Flight(worker, errand, landed, missed))

    def _start(self, worker: Worker, errand: Errand) -> None:
        sizes = {key: len(space) for key, space in SITE.get().workspaces.items()}

        def landed(reply: Reply) -> None:
            worker.mirrored = sizes
            for notice in reply.notices:
                warn(*notice)
            errand.done(result if errand.stays else pickle.loads(reply.value))

        self._waiting.remove(errand)
        order = self._order(worker, errand.action, sizes)
        result = self._submit(worker, carry_out, order, *errand.inputs)
        future = self._submit(worker, receipt, result) if errand.stays else result
        missed = partial(self._waiting.insert, 0, errand)
        self._watch(future, _Flight(worker, errand, landed, missed))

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
        with warnings.catch_warnings():
            # Dask advises scattering instead, but scattered data dies with its worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            placement = {"workers": [worker.address], "allow_other_workers": True}
            return self.client.submit(function, *arguments, pure=False, **placement)

    def _watch(self, future: Future, flight: _Flight) -> None:
        self._flights[future] = flight
        future.add_done_callback(self._ended.put)

    def _wait(self) -> list[Future]:
        try:
            ended = [self._ended.get(timeout=0.5)]
        except queue.Empty:
            return []
        ended += [self._ended.get() for _ in range(self._ended.qsize())]
        for future in ended:
            self._flights[future].worker.n_busy -= 1
        return ended

    def _land(self, ended: list[Future]) -> None:
        # A dismissed worker's lease has been released, and cannot be fetched.
        wanted = [future for future in ended if self._flights[future].worker in self.roster]
        replies = dict(zip(wanted, self.client.gather(wanted), strict=True))
        for future in ended:
            flight = self._flights.pop(future)
            reply = replies.get(future, Miss(lost=False))
            if isinstance(reply, Reply):
                flight.landed(reply)
            else:
                self._recover(flight, reply)

    def _recover(self, flight: _Flight, miss: Miss) -> None:
        self.roster.refresh(now=True)
        if miss.lost:
            self.roster.dismiss(flight.worker)
        if flight.worker in self.roster:
            time.sleep(0.1)  # it is paused, or busy with someone else's work
        else:
            flight.errand.n_deaths += 1
            if flight.errand.n_deaths >= MAX_DEATHS * flight.worker.threads:
                raise workers_keep_dying()
        flight.missed()

    @contextmanager
    def _abandoning_on_error(self) -> Iterator[None]:
        """Releasing the leases also stops the tasks that are running."""
        try:
            yield
        except BaseException:
            for future in self._flights:
                future.release()
            self.roster.dismiss_all()
            self._waiting, self._flights, self._ended = [], {}, queue.SimpleQueue()
            raise


@contextmanager
def translating_errors() -> Iterator[None]:
    try:
        yield
    except KilledWorker as error:
        raise workers_keep_dying() from error
    except (CancelledError, ConnectionError, CommClosedError) as error:
        raise lost_scheduler() from error


def workers_keep_dying() -> ClusterError:
    return ClusterError(
        "Workers keep dying during the same task, most likely for lack of memory. "
        "Give them more, or give the table smaller partitions."
    )


def _cut_and_stock(index: int, blocks: set[int], outpost: Outpost, part: Any) -> None:
    entries = outpost.machine.layout.cut(index, part, blocks)
    # A view would keep the whole part in memory, whatever the shelf has moved to disk.
    outpost.stock(pickle.loads(pickle.dumps(entries, protocol=5)))
