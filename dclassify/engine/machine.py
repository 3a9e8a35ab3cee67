"""Serving requests from the blocks on one machine's shelf: the client's, or a worker's."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from dclassify.engine import merging
from dclassify.engine.context import Capacity, capacity, stop_if_cancelled
from dclassify.engine.merging import Span
from dclassify.engine.protocol import Child, Failure, Gather, Job, Layout, Pass, attempt
from dclassify.engine.rounds import Server, settle, split
from dclassify.engine.shelf import Shelf
from dclassify.engine.threads import CREW, parallel_map


class Machine(Server):
    def __init__(self, layout: Layout, shelf: Shelf) -> None:
        self.layout = layout
        self.shelf = shelf
        self.blocks = range(layout.n_blocks)

    def serve_passes(self, passes: list[Pass]) -> list[Any]:
        spans = self.fold(passes, self.blocks)
        return [merging.total(*pair) for pair in zip(passes, spans, strict=True)]

    def serve_gathers(self, gathers: list[Gather]) -> list[Any]:
        return parallel_map(self.gather_here, gathers)

    def serve_children(self, children: list[Child]) -> list[Any]:
        room = replace(capacity().shared_by(len(children)), siblings=1)
        reporting = threading.Lock()

        def run(child: Child) -> Any:
            if child.failures:
                return child.failures[0]
            result = self.run_whole(child.start, room)
            with reporting:
                return settle(child, result)

        return parallel_map(run, children)

    def fold(self, passes: list[Pass], blocks: Sequence[int]) -> list[list[Span]]:
        """Each pass's spans over ascending blocks. A block is opened once for all the passes."""

        def fold_run(run: Sequence[int]) -> list[list[Span]]:
            spans: list[list[Span]] = [[] for _ in passes]
            for index in run:
                block = self.layout.open(index, self.shelf)
                for request, so_far in zip(passes, spans, strict=True):
                    stop_if_cancelled()
                    merging.visit(request, so_far, index, block)
            return spans

        n_runs = min(len(blocks), 1 + max(0, CREW.get().idle))
        runs = parallel_map(fold_run, split(blocks, [1] * n_runs))
        return [
            merging.join(request, (run[position] for run in runs))
            for position, request in enumerate(passes)
        ]

    def take(self, takes: Sequence[Callable[[Any], Any]], blocks: Sequence[int]) -> list[list[Any]]:
        """For each block, the piece that each function takes of it."""

        def take_all(index: int) -> list[Any]:
            block = self.layout.open(index, self.shelf)
            return [attempt(take, block) for take in takes]

        return parallel_map(take_all, blocks)

    def gather_here(self, gather: Gather) -> Any:
        return finish(gather.finish, [piece for (piece,) in self.take([gather.take], self.blocks)])

    def run_whole(self, start: Callable[[], Job[Any]], room: Capacity) -> Any:
        return attempt(lambda: self.drive(start(), room))


def finish(function: Callable[[list[Any]], Any], pieces: list[Any]) -> Any:
    failures = [piece for piece in pieces if isinstance(piece, Failure)]
    return failures[0] if failures else attempt(function, pieces)
