"""Keeping a worker's blocks within its memory, since Dask cannot see them or spill them."""

import ctypes
import math
from contextlib import suppress

import pyarrow
from distributed import Worker

from dclassify.engine.cluster import internals
from dclassify.engine.storage.blocks import BlockStore

LOW, HIGH = 0.65, 0.75  # of a worker's memory limit; Dask pauses it at 0.8


def keep_within(budget: float, store: BlockStore, others: list[BlockStore], worker: Worker) -> None:
    """All tables share one budget. Each may use an equal part, or else what the others leave."""

    def share_used() -> float:
        return internals.memory_used(worker) / (internals.memory_limit(worker) or math.inf)

    with suppress(OSError):  # a full disk is reported by the next pass that needs it
        store.resize(max(budget / (1 + len(others)), budget - sum(each.nbytes for each in others)))
        if (used := share_used()) > HIGH:
            return_freed()
            used = share_used()
        if used > HIGH or internals.is_paused(worker):
            store.shrink()
            return_freed()
        elif used < LOW:
            store.relax()


def return_freed() -> None:
    """Allocators keep what is freed, and a worker stays paused until the system has it back."""
    pyarrow.default_memory_pool().release_unused()
    with suppress(OSError, AttributeError):  # only glibc has it
        ctypes.CDLL("libc.so.6").malloc_trim(0)
