"""The `dclassify.*` keys of Dask's configuration."""

from contextlib import suppress

import dask
import dask.system
import dask.utils

STRATEGIES = ("auto", "replicate", "partition")

# Shares of a machine's memory. The rest is left to the interpreter and to temporary arrays.
STORE_SHARE = 0.3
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
    """Bytes to plan with: the setting, else the worker's limit, else the container's or host's."""
    size = dask.config.get("dclassify.memory", None) or worker_limit or _own_limit()
    return dask.utils.parse_bytes(size)


def _own_limit() -> int:
    import distributed.system

    from dclassify.engine.cluster import internals

    with suppress(ValueError):  # this process is not a worker
        if limit := internals.memory_limit(distributed.get_worker()):
            return limit
    return distributed.system.MEMORY_LIMIT


def scheduler_timeout() -> float:
    """Seconds after which a scheduler that is connected but silent counts as lost."""
    return _seconds("scheduler-timeout", "2 minutes")


def worker_timeout() -> float:
    """Seconds without a heartbeat after which a worker's blocks go to the others."""
    return _seconds("worker-timeout", "15 seconds")


def stretch_seconds() -> float:
    """How long a lead worker runs a loop before it reports to the client."""
    return _seconds("stretch", "2 seconds")


def _seconds(key: str, default: str) -> float:
    return dask.utils.parse_timedelta(dask.config.get(f"dclassify.{key}", default))


def progress() -> bool | None:
    """Whether to show progress; None shows them in a terminal, a notebook or a file."""
    return dask.config.get("dclassify.progress", None)


def block_rows() -> int | None:
    return dask.config.get("dclassify.block-rows", None)


def spill_folder() -> str | None:
    return dask.config.get("temporary-directory", None)
