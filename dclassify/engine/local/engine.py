"""The engine's interface, and the engine that runs on this machine's threads."""

from collections.abc import Callable
from typing import Any, TypeVar

from dask.delayed import Delayed
from dask.sizeof import sizeof

from dclassify.engine import settings
from dclassify.engine.jobs.context import TABLE, Capacity, TableState, deferring_warnings, using
from dclassify.engine.jobs.driver import Driver
from dclassify.engine.jobs.naming import NAME, log_plan
from dclassify.engine.jobs.progress import progress
from dclassify.engine.jobs.requests import BlockLayout, Job
from dclassify.engine.local.executor import BlockExecutor
from dclassify.engine.local.threads import on_threads, parallel_map
from dclassify.engine.storage.blocks import BlockStore

T = TypeVar("T")


class Engine:
    """Runs jobs over one table, made from `parts`: values in memory, or Dask `Delayed`s."""

    driver: Driver

    def __init__(self, parts: list[Any]) -> None:
        self.parts = parts
        self.memory = settings.memory()
        store = BlockStore(self.memory * settings.STORE_SHARE, settings.spill_folder())
        self.state = TableState(store)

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

        with progress(len(self.parts), "reading", "part") as bar:
            return parallel_map(visit, range(len(self.parts)))

    def compute(self, value: Delayed) -> Any:
        """A small value that is derived from a part, computed afresh where parts are read."""
        return value.compute(scheduler="synchronous")

    def load(self, layout: BlockLayout) -> None:
        """Turn the parts into blocks. This comes once, before any `run`."""
        self.layout = layout
        self.driver = BlockExecutor(layout, self.state.store)
        log_plan(NAME.get(), layout, self._capacity_source()(), self.memory, n_workers=0)
        blocks = set(range(layout.n_blocks))

        def store(index: int) -> None:
            for key, value in layout.cut(index, self._read(index), blocks).items():
                self.state.store.put(key, value)
            self.parts[index] = None

        parallel_map(store, range(len(self.parts)))

    def run(self, job: Job[T]) -> T:
        with on_threads(), using(TABLE, self.state), deferring_warnings():
            return self.driver.drive(job, self._capacity_source())

    def close(self) -> None:
        self.state.clear()

    def _capacity_source(self) -> Callable[[], Capacity]:
        fixed = Capacity.of(
            self.layout.nbytes, [settings.threads()], self.memory, settings.strategy()
        )
        return lambda: fixed

    def _read(self, index: int) -> Any:
        part = self.parts[index]
        return part.compute(scheduler="synchronous") if isinstance(part, Delayed) else part
