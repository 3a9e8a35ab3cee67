"""Merging summaries so that the result does not depend on who held which blocks.

Floating-point sums depend on their order. So summaries merge along one fixed binary tree over the
block numbers. Whoever holds a run of blocks merges the whole subtrees within it, and passes on a
number of spans that is logarithmic in the run's length.
"""

from collections.abc import Iterable
from itertools import chain
from typing import Any, NamedTuple

from dclassify.engine.protocol import Pass, attempt


class Span(NamedTuple):
    """The summary of blocks `start` to `stop - 1`."""

    start: int
    stop: int
    summary: Any


def visit(request: Pass, spans: list[Span], index: int, block: Any) -> None:
    """Extend `spans` by the next block of their run."""
    if request.start is None:
        push(request, spans, Span(index, index + 1, attempt(request.visit, block)))
        return

    def add(summary: Any) -> Any:
        request.visit(summary, block)
        return summary

    start, _, summary = spans.pop() if spans else (index, index, attempt(request.start))
    spans.append(Span(start, index + 1, attempt(add, summary)))


def push(request: Pass, spans: list[Span], right: Span) -> None:
    while spans and (request.start is not None or _are_siblings(spans[-1], right)):
        left = spans.pop()
        right = Span(left.start, right.stop, attempt(request.merge, left.summary, right.summary))
    spans.append(right)


def join(request: Pass, runs: Iterable[list[Span]]) -> list[Span]:
    """The spans of runs that share no block, as those of one run. It may have gaps."""
    spans: list[Span] = []
    for span in sorted(chain.from_iterable(runs), key=lambda span: span.start):
        push(request, spans, span)
    return spans


def total(request: Pass, spans: list[Span]) -> Any:
    """The summary of the table, from the spans of a run of all its blocks."""
    summary = spans[-1].summary
    for span in reversed(spans[:-1]):
        summary = attempt(request.merge, span.summary, summary)
    return summary


def _are_siblings(left: Span, right: Span) -> bool:
    size = left.stop - left.start
    return (right.start, right.stop) == (left.stop, left.stop + size) and not left.start % (
        2 * size
    )
