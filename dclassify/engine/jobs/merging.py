"""Merging summaries so that the result does not depend on who held which blocks.

Floating-point sums depend on their order. So summaries merge along one fixed binary tree over the
block numbers. Whoever holds a run of blocks merges the whole subtrees within it, and passes on a
number of spans that is logarithmic in the run's length.
"""

import threading
from typing import Any, NamedTuple

from dclassify.engine.jobs.requests import Pass, attempt


class Span(NamedTuple):
    """The summary of a subtree: `size` blocks from `start` on. Both are 0 for an exact summary."""

    start: int
    size: int
    summary: Any


class MergeTree:
    """The summaries of one pass. Spans may be added in any order, and from several threads."""

    def __init__(self, request: Pass) -> None:
        self._merge = request.merge
        self._unpaired: dict[tuple[int, int], Span] = {}
        self._lock = threading.Lock()

    def add(self, span: Span) -> None:
        """Merge a span with its sibling, and so on upwards. Any exact summaries are siblings."""
        while True:
            with self._lock:
                sibling = self._unpaired.pop((span.start ^ span.size, span.size), None)
                if sibling is None:
                    self._unpaired[span.start, span.size] = span
                    return
            left, right = (span, sibling) if span.start < sibling.start else (sibling, span)
            span = Span(
                left.start, 2 * left.size, attempt(self._merge, left.summary, right.summary)
            )

    def spans(self) -> list[Span]:
        return [self._unpaired[key] for key in sorted(self._unpaired)]

    def total(self) -> Any:
        """The summary of the table, once every block has been added."""
        *earlier, last = self.spans()
        summary = last.summary
        for span in reversed(earlier):
            summary = attempt(self._merge, span.summary, summary)
        return summary
