"""The engine's interface, and the engine that runs on this machine's threads."""

from collections.abc import Callable
from typing import Any, TypeVar

from dask.delayed import Delayed
from dask.sizeof import sizeof

from dclassify.engine import settings
from dclassify.engine.bars import reading_bar
from dclassify.engine.context import SITE, Capacity, Site, deferring_warnings, using
from dclassify.engine.machine import Machine
from dclassify.engine.protocol import Job, Layout
from dclassify.engine.rounds import Server
from dclassify.engine.shelf import Shelf
from dclassify.engine.threads import on_threads, parallel_map

T = TypeVar("T")

# A thread passes over about this much of a table while a cluster makes one empty round.
BYTES_PER_ROUND_TRIP = 2**28


class Engine:
    """Runs jobs over one table, made from `parts`: values in memory, or Dask `Delayed`s."""

    def __init__(self, parts: list[Any]) -> None:
        self.parts = parts
        self.memory = settings.memory()
        self.site = Site(Shelf(self.memory * settings.SHELF_SHARE, settings.spill_folder()))
        self.server: Server

    def survey(self, function: Callable[[Any], T]) -> list[T]:
        """`function` of each part."""
        # A small table is kept as read, which saves reading it again for its blocks.
        allowance = self.memory * settings.GATHER_SHARE / 4 / len(self.parts)

        def visit(index: int) -> T:
            part = self._read(index)
            if part is not self.parts[index] and sizeof(list(part)) < allowance:
                self.parts[index] = part
            bar.update()
            return function(part)

        with reading_bar(len(self.parts)) as bar:
            return parallel_map(visit, range(len(self.parts)))

    def load(self, layout: Layout) -> None:
        """Turn the parts into blocks. This comes once, before any `run`."""
        self.layout = layout
        self.server = Machine(layout, self.site.shelf)
        blocks = set(range(layout.n_blocks))

        def shelve(index: int) -> None:
            for key, value in layout.cut(index, self._read(index), blocks).items():
                self.site.shelf.put(key, value)
            self.parts[index] = None

        parallel_map(shelve, range(len(self.parts)))

    def run(self, job: Job[T]) -> T:
        with on_threads(), using(SITE, self.site), deferring_warnings():
            return self.server.drive(job, self._capacity())

    def close(self) -> None:
        self.site.clear()

    def _capacity(self) -> Capacity:
        return plan(self.layout, settings.threads(), self.memory, settings.threads())

    def _read(self, index: int) -> Any:
        part = self.parts[index]
        return part.compute(scheduler="synchronous") if isinstance(part, Delayed) else part


def plan(layout: Layout, slots: int, memory: int, threads: int, remote: bool = False) -> Capacity:
    """The capacity of `slots` threads on machines that each have `memory` and `threads`."""
    strategy = settings.strategy()
    # Derived forms and per-row caches need about as much room again as the table.
    fits = 2 * layout.nbytes <= memory * settings.SHELF_SHARE
    partitioned = strategy == "partition" or (strategy == "auto" and not fits)
    saved_by_sharing = layout.nbytes / threads - layout.nbytes / slots
    return Capacity(
        slots=slots,
        memory=int(memory * settings.GATHER_SHARE / threads),
        partitioned=partitioned,
        remote=remote,
        compact=not partitioned and saved_by_sharing <= BYTES_PER_ROUND_TRIP,
        prefers_whole=strategy == "replicate",
    )
