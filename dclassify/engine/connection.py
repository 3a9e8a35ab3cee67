"""Choosing an engine, and starting or joining a cluster."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dask

from dclassify.engine.local import Engine
from dclassify.engine.protocol import ClusterError

# Dask's default makes the allocator return every large array to the system at once, so that each
# temporary array is paid for in page faults.
WORKER_ENVIRONMENT = {
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**26,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**25,
}


def open_engine(parts: list[Any]) -> Engine:
    """An engine on the current Dask client if there is one, else on local threads."""
    client = current_client()
    if client is None:
        return Engine(parts)
    from dclassify.engine.cluster import ClusterEngine

    return ClusterEngine(parts, client)


def current_client() -> Any:
    if "distributed" not in sys.modules:
        return None
    import distributed

    # A fit inside someone's task stays there: a task must not wait for other tasks.
    if getattr(distributed.worker.thread_state, "key", None) is not None:
        return None
    try:
        return distributed.Client.current()
    except ValueError:
        return None


@contextmanager
def connect(
    workers: int | None = None,
    scheduler: str | None = None,
    *,
    threads: int = 1,
    memory_limit: str = "auto",
    tls_ca_file: str | None = None,
    tls_cert: str | None = None,
    tls_key: str | None = None,
    **client_options: Any,
) -> Iterator[Any]:
    """Start `workers` processes on this machine, or join `scheduler`, and yield the Dask client.

    The workers have `threads` and `memory_limit` each, and listen on loopback only. The TLS files
    are for joining a `tls://` scheduler. Further options go to `Client`. With neither `workers`
    nor `scheduler`, this yields None and work runs on local threads.
    """
    if workers and scheduler:
        raise ValueError("Give either a number of workers or a scheduler's address, not both.")
    if not workers and not scheduler:
        yield None
        return
    import distributed

    with ExitStack() as stack:
        security = None
        if workers:
            client_options.setdefault("direct_to_workers", True)
            stack.enter_context(dask.config.set(WORKER_ENVIRONMENT))
            scheduler = stack.enter_context(
                distributed.LocalCluster(
                    n_workers=workers,
                    threads_per_worker=threads,
                    memory_limit=memory_limit,
                    host="127.0.0.1",
                    protocol="tcp",
                    dashboard_address=None,
                    scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                    silence_logs=logging.CRITICAL,
                )
            )
        elif tls_ca_file or tls_cert:
            security = distributed.Security(
                tls_ca_file=tls_ca_file,
                tls_client_cert=tls_cert,
                tls_client_key=tls_key,
                require_encryption=True,
            )
        try:
            client = distributed.Client(scheduler, security=security, **client_options)
        except OSError as error:
            raise ClusterError(f"No Dask scheduler answers at {scheduler}: {error}") from error
        yield stack.enter_context(client)
