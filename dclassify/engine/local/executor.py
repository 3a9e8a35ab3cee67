"""Serving requests from the blocks that one machine holds: the client's, or a worker's."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from dclassify.engine.jobs.context import Capacity, capacity, stop_if_cancelled, using
from dclassify.engine.jobs.driver import Driver
from dclassify.engine.jobs.merging import MergeTree, Span
from dclassify.engine.jobs.requests import BlockLayout, Child, Failure, Gather, Job, Pass, attempt
from dclassify.engine.local.threads import CORES, THREADS_PER_BLOCK, drain, parallel_map
from dclassify.engine.storage.blocks import BlockStore


class BlockExecutor(Driver):
    def __init__(self, layout: BlockLayout, store: BlockStore) -> None:
        self.layout = layout
        self.store = store
        self.blocks = range(layout.n_blocks)

    def serve_passes(self, passes: list[Pass]) -> list[Any]:
        return [tree.total() for tree in self.visit(passes, self.blocks)]

    def serve_gathers(self, gathers: list[Gather]) -> list[Any]:
        return parallel_map(self.gather, gathers)

    def serve_children(self, children: list[Child]) -> list[Any]:
        share = replace(capacity().shared_by(len(children)), siblings=1, remote=False)
        reporting = threading.Lock()

        def run(child: Child) -> Any:
            if child.failures:
                return child.failures[0]
            result = self.run_whole(child.start, share)
            with reporting:
                return child.report(result)

        return parallel_map(run, children)

    def pause(self) -> None:
        with CORES.get().resting():
            super().pause()

    def visit(self, passes: list[Pass], blocks: Sequence[int]) -> list[MergeTree]:
        """Each pass's summaries of some blocks. A block is opened once for all the passes."""
        trees = [MergeTree(request) for request in passes]
        waiting = deque(blocks)

        def work(_: int) -> None:
            exact: dict[int, Any] = {}  # this thread's sums, by the pass's place
            for index in drain(waiting):
                block = self.layout.open(index, self.store)
                for place, request in enumerate(passes):
                    stop_if_cancelled()
                    if request.start is None:
                        trees[place].add(Span(index, 1, attempt(request.visit, block)))
                        continue
                    if place not in exact:
                        exact[place] = attempt(request.start)
                    if isinstance(outcome := attempt(request.visit, exact[place], block), Failure):
                        exact[place] = outcome
            while exact:
                place, summary = exact.popitem()
                trees[place].add(Span(0, 0, summary))

        n_threads = 1 + max(0, CORES.get().idle)
        with using(THREADS_PER_BLOCK, max(1, n_threads // max(1, len(blocks)))):
            parallel_map(work, range(min(len(blocks), n_threads)))
        return trees

    def take(self, takes: Sequence[Callable[[Any], Any]], blocks: Sequence[int]) -> list[list[Any]]:
        """For each block, the piece that each function takes of it."""

        def take_all(index: int) -> list[Any]:
            block = self.layout.open(index, self.store)
            return [attempt(take, block) for take in takes]

        return parallel_map(take_all, blocks)

    def gather(self, request: Gather) -> Any:
        return request.finished([piece for (piece,) in self.take([request.take], self.blocks)])

    def run_whole(self, start: Callable[[], Job[Any]], share: Capacity) -> Any:
        return attempt(lambda: self.drive(start(), lambda: share))
