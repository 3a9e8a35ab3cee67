"""The name under which work appears in the log, in Dask's tasks and in `dclassify jobs`."""

import logging
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import dask
from dask.utils import format_bytes

from dclassify.engine.jobs.context import Capacity, using
from dclassify.engine.jobs.progress import duration
from dclassify.engine.jobs.requests import BlockLayout

NAME: ContextVar[str] = ContextVar("name", default="table")

logger = logging.getLogger("dclassify")


@contextmanager
def named(name: str) -> Iterator[None]:
    """Tables that are opened inside go by this name, and the log says how the work ended."""
    if dask.get_annotations():
        # Dask says once that its frames ignore annotations, but the engine applies them itself.
        warnings.filterwarnings("ignore", "Dask annotations .* detected")
    began = time.monotonic()
    try:
        with using(NAME, name):
            yield
    except BaseException as error:
        seconds = duration(time.monotonic() - began)
        logger.info("%s: stopped after %s by %s", name, seconds, type(error).__name__)
        raise
    logger.info("%s: finished after %s", name, duration(time.monotonic() - began))


def log_plan(name: str, layout: BlockLayout, share: Capacity, memory: int, n_workers: int) -> None:
    table = f"{format_bytes(layout.nbytes)} in {_count(layout.n_blocks, 'block')}"
    place = f"on this machine, with {format_bytes(memory)} of memory"
    if n_workers:
        how = "partitioned over" if share.partitioned else "replicated as needed on"
        place = f"{how} {_count(n_workers, 'worker')} of {format_bytes(memory)}"
    logger.info("%s: %s, %s; %s", name, table, place, _count(share.slots, "thread"))


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
