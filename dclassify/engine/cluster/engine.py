"""The engine that runs on a Dask cluster.

The root job advances on the client, which sees only merged results. A lead worker serves its passes
and gathers, and advances its stretches. Child jobs go whole to workers if the table fits one.
"""

import logging
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any, TypeVar

import dask
from dask.delayed import Delayed
from distributed import Client

from dclassify.engine.cluster import internals, messages
from dclassify.engine.cluster.children import WholeChildren
from dclassify.engine.cluster.internals import Answer
from dclassify.engine.cluster.listing import Listing
from dclassify.engine.cluster.loading import Loader
from dclassify.engine.cluster.messages import PeerLost
from dclassify.engine.cluster.scheduler import Connection, Pending
from dclassify.engine.cluster.stretches import Stretches
from dclassify.engine.cluster.workers import Workers
from dclassify.engine.jobs.context import TABLE, Capacity, using
from dclassify.engine.jobs.driver import Driver
from dclassify.engine.jobs.progress import progress
from dclassify.engine.jobs.requests import (
    BlockLayout,
    Child,
    Failure,
    Gather,
    Pass,
    Request,
    Stretch,
    attempt,
    unless_failed,
)
from dclassify.engine.local.engine import Engine

T = TypeVar("T")

# With fewer, a thread spends more of a quick pass on messages than on its blocks.
BLOCKS_PER_THREAD = 16
DEATHS_PER_TASK = 4  # Dask gives a task up after as many

logger = logging.getLogger("dclassify.traffic")


class ClusterEngine(Engine, Driver):
    def __init__(self, parts: list[Any], client: Client) -> None:
        super().__init__(parts)
        self.connection = Connection(client)
        state = self.state
        self.listing = Listing(self.connection, lambda: state.progress)
        self.workers = Workers(self.connection, self.listing)
        self.driver = self

    def survey(self, function: Callable[[Any], T]) -> list[T]:
        self.workers.wait_for(lambda worker: worker.is_checked)
        if not isinstance(self.parts[0], Delayed):
            return super().survey(function)
        with using(TABLE, self.state), progress(len(self.parts), "reading", "part") as bar:
            return self._map(function, self.parts, bar.update)

    def compute(self, value: Delayed) -> Any:
        return self._map(_itself, [value], lambda: None)[0]

    def load(self, layout: BlockLayout) -> None:
        """The workers get their blocks when the first job runs."""
        self.layout = layout
        self.loader = Loader(self.workers, self.parts, layout)
        self.stretches = Stretches(self.workers, self.loader)
        self.workers.demand.want(layout.n_blocks // BLOCKS_PER_THREAD)
        self.workers.open_table(layout)

    def close(self) -> None:
        if hasattr(self, "loader"):
            self.loader.close()
        self.workers.finish()
        self.listing.close()
        internals.forget_messages(self.connection.client)
        self.parts.clear()  # a persisted frame stays on the workers while its parts are held
        logger.debug("%s", self.connection.traffic)
        super().close()

    def serve_passes(self, passes: list[Pass]) -> list[Any]:
        return self.stretches.serve_round(passes)

    def serve_gathers(self, gathers: list[Gather]) -> list[Any]:
        return self.stretches.serve_round(gathers)

    def serve_stretches(self, stretches: list[Stretch]) -> list[Any]:
        return self.stretches.serve_stretches(stretches)

    def serve_children(self, children: list[Child]) -> list[Any]:
        if all(child.whole for child in children):
            return WholeChildren(self.workers, self.loader, self.stretches, children).run()
        return self.stretches.serve_children(children)

    def _serve(self, requests: list[Request]) -> list[Any]:
        try:
            return super()._serve(requests)
        except BaseException:  # such as Ctrl-C, while the workers are still busy
            self._stop_workers()
            raise

    def _capacity_source(self) -> Callable[[], Capacity]:
        def current() -> Capacity:
            try:
                return self.loader.placement().capacity
            except BaseException:
                self._stop_workers()
                raise

        return current

    def _stop_workers(self) -> None:
        self.loader.close()
        self.stretches.abandon()
        self.workers.release_all()

    def _map(
        self, function: Callable[[Any], T], parts: list[Delayed], advance: Callable[[], object]
    ) -> list[T]:
        """`function` of each part, as Dask tasks."""
        results: dict[int, T | Failure] = {}
        n_deaths: Counter[int] = Counter()

        def record(index: int, answer: Answer) -> None:
            try:
                results[index] = self.workers.result_of_task(answer)
                advance()
            except PeerLost:
                n_deaths[index] += DEATHS_PER_TASK
                if n_deaths[index] >= messages.MAX_DEATHS:
                    raise messages.workers_keep_dying() from None

        while left := {index: part for index, part in enumerate(parts) if index not in results}:
            self._submit(function, left, record)
        return [unless_failed(results[index]) for index in range(len(parts))]

    def _submit(
        self,
        function: Callable[[Any], Any],
        parts: dict[int, Delayed],
        record: Callable[[int, Answer], None],
    ) -> None:
        """It ends early if other workers are fit for the tasks than when it began."""
        self.workers.wait_for(lambda worker: worker.is_checked)
        allowed, connection = self.workers.fit_for_tasks(), self.connection
        with closing(Pending(connection)) as pending:
            with connection.submitting(allowed) as client:
                look = dask.delayed(partial(attempt, function), pure=False)
                tasks = [
                    look(part, dask_key_name=connection.new_key("survey"))
                    for part in parts.values()
                ]
                for index, future in zip(parts, client.compute(tasks), strict=True):
                    pending.add(future, partial(record, index))
            while pending and self.workers.fit_for_tasks() == allowed:
                self.workers.wait()


def _itself(value: T) -> T:
    return value
