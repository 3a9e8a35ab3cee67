"""The `dclassify.*` keys of Dask's configuration."""

import sys
from contextlib import suppress

import dask
import dask.system
import dask.utils

STRATEGIES = ("auto", "replicate", "partition")

# Shares of a machine's memory. The rest is left to the interpreter and to temporary arrays.
SHELF_SHARE = 0.3
GATHER_SHARE = 0.15


def threads() -> int:
    count = dask.config.get("dclassify.threads", None)
    if count is None:
        return dask.system.CPU_COUNT
    if not isinstance(count, int) or count < 1:
        raise ValueError(f"dclassify.threads must be a whole number of at least 1, not {count!r}.")
    return count


def strategy() -> str:
    name = dask.config.get("dclassify.strategy", "auto")
    if name not in STRATEGIES:
        raise ValueError(f"dclassify.strategy must be one of {STRATEGIES}, not {name!r}.")
    return name


def memory(worker_limit: int | None = None) -> int:
    """Bytes to plan with: the setting, else the worker's limit, else this machine's memory."""
    size = dask.config.get("dclassify.memory", None) or worker_limit or _own_limit()
    if size:
        return dask.utils.parse_bytes(size)
    import psutil

    return psutil.virtual_memory().total


def _own_limit() -> int | None:
    """The memory limit of the worker that this process is, if it is one."""
    if "distributed" in sys.modules:
        with suppress(ValueError):
            return sys.modules["distributed"].get_worker().memory_manager.memory_limit
    return None


def scheduler_timeout() -> float:
    """Seconds after which a scheduler that is connected but silent counts as lost."""
    return dask.utils.parse_timedelta(dask.config.get("dclassify.scheduler-timeout", "2 minutes"))


def progress() -> bool | None:
    """Whether to show progress bars; None shows them on a terminal only."""
    return dask.config.get("dclassify.progress", None)


def block_rows() -> int | None:
    return dask.config.get("dclassify.block-rows", None)


def spill_folder() -> str | None:
    return dask.config.get("temporary-directory", None)
