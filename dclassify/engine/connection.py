"""Choosing an engine, and starting or joining a cluster."""

import logging
import os
import re
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import dask

from dclassify.engine.jobs.requests import ClusterError
from dclassify.engine.local.engine import Engine

# Dask's default makes the allocator return every large array to the system at once, so that each
# temporary array is paid for in page faults. dclassify spills its own blocks, and needs no pause.
LOCAL_CLUSTER = {
    "distributed.worker.memory.pause": False,
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**26,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**25,
}
# Dask's web pages have no login, and show logs and call stacks.
NO_PAGES: dict[str, Any] = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}
# A terminal sends Ctrl-C to the workers too. It is the client's to handle, which then closes them.
IGNORE_CTRL_C = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"
LEAVING_SECONDS = 10
HALF_OF_TLS = "TLS needs scheduler, tls_ca_file and tls_cert together."
REFUSED_SECONDS = 2  # allows for a scheduler that was started a moment ago

Address = str | os.PathLike[str]


def open_engine(parts: list[Any]) -> Engine:
    """An engine on the current Dask client if there is one, else on local threads."""
    client = current_client()
    if client is None:
        return Engine(parts)
    from dclassify.engine.cluster.engine import ClusterEngine

    return ClusterEngine(parts, client)


def current_client() -> Any:
    if "distributed" not in sys.modules:
        return None
    import distributed

    from dclassify.engine.cluster import internals

    # A fit inside someone's task stays there: a task must not wait for other tasks.
    if internals.is_in_task():
        return None
    try:
        client = distributed.Client.current()
    except ValueError:
        return None
    return None if client in _INHERITED else client


def check_versions(client: Any = None) -> None:
    """Call this before giving Dask tasks of ours, which would crash a worker without dclassify."""
    if client := client or current_client():
        from dclassify.engine.cluster.scheduler import Connection
        from dclassify.engine.cluster.workers import Workers

        Workers(Connection(client)).check_versions()


def _disown_client() -> None:
    """A forked child has its parent's client without the thread that runs it."""
    if client := current_client():
        _INHERITED.append(client)


_INHERITED: list[Any] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_client)


@contextmanager
def connect(
    workers: int | None = None,
    scheduler: str | None = None,
    *,
    threads: int = 1,
    memory_limit: str = "auto",
    tls_ca_file: Address | None = None,
    tls_cert: Address | None = None,
    tls_key: Address | None = None,
    **client_options: Any,
) -> Iterator[Any]:
    """Start `workers` processes on this machine, or join `scheduler`, and yield the Dask client.

    With neither, this yields None and work runs on local threads.

    Parameters
    ----------
    workers : how many to start. They listen on loopback only, and admit only this process.
    scheduler : the address of a running cluster.
    threads : of each worker that is started.
    memory_limit : of each worker that is started, such as "4GB"; "auto" is an equal share.
    tls_ca_file : the authority's certificate, for joining a `tls://` scheduler.
    tls_cert : this client's certificate.
    tls_key : its private key, if that is not in the certificate's file.
    client_options : further arguments of Dask's `Client`.
    """
    if workers and scheduler:
        raise ValueError("Give either a number of workers or a scheduler's address, not both.")
    if (tls_ca_file or tls_cert or tls_key) and not scheduler:
        raise ValueError(HALF_OF_TLS)
    if not workers and not scheduler:
        yield None
        return
    with ExitStack() as stack:
        target = scheduler
        if workers:
            client_options.setdefault("direct_to_workers", True)
            target = stack.enter_context(_local_cluster(workers, threads, memory_limit))
        client = stack.enter_context(join(target, client_options, tls_ca_file, tls_cert, tls_key))
        check_versions(client)
        yield client


@contextmanager
def join(
    target: Any,
    options: dict[str, Any],
    tls_ca_file: Address | None = None,
    tls_cert: Address | None = None,
    tls_key: Address | None = None,
) -> Iterator[Any]:
    """A client of a cluster object or an address, without a look at the workers."""
    if tls_ca_file and tls_cert:
        target = target if "://" in target else f"tls://{target}"
        options = options | {"security": _security(target, tls_ca_file, tls_cert, tls_key)}
    elif tls_ca_file or tls_cert or tls_key:
        raise ValueError(HALF_OF_TLS)
    with ExitStack() as stack:
        if options.get("set_as_default", True):
            # A default client changes this setting, and leaves it changed if it cannot connect.
            stack.enter_context(dask.config.set(scheduler=dask.config.get("scheduler", None)))
        client = _open_client(target, options)
        stack.callback(_leave, client)
        yield client


@contextmanager
def _local_cluster(workers: int, threads: int, memory_limit: str) -> Iterator[Any]:
    # The import adds Dask's defaults. Made inside `config.set`, they would be undone with it.
    import distributed

    with (
        dask.config.set(LOCAL_CLUSTER | NO_PAGES),
        distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=threads,
            memory_limit=memory_limit,
            host="127.0.0.1",
            security=True,  # a key for this run alone, which keeps out the machine's other accounts
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
            preload=[IGNORE_CTRL_C, *dask.config.get("distributed.worker.preload")],
        ) as cluster,
    ):
        yield cluster


def _security(address: str, ca_file: Address, cert: Address, key: Address | None) -> Any:
    import distributed

    if not address.startswith(("tls://", "wss://")):
        raise ValueError(f"With TLS files, the address must begin with tls://, not {address}.")
    security = distributed.Security(
        tls_ca_file=os.fspath(ca_file),
        tls_client_cert=os.fspath(cert),
        tls_client_key=key and os.fspath(key),
        require_encryption=True,
    )
    try:
        security.get_connection_args("client")
    except OSError as error:
        raise ValueError(
            f"Cannot use the TLS files {ca_file}, {cert} and {key or 'no key file'}. They must be "
            f"an authority's certificate, a certificate and its key, all in PEM: {error}"
        ) from error
    return security


def _open_client(target: Any, options: dict[str, Any]) -> Any:
    from dclassify.engine.cluster import internals

    try:
        if isinstance(target, str) and "timeout" not in options:
            _require_listener(target)
        return internals.new_client(target, options)
    except OSError as error:
        cause = re.sub(r"in <.*?>: ", "", str(error.__cause__ or error))
        raise ClusterError(
            f"Cannot join a Dask scheduler at {target}: {cause}. Check the "
            "address, whether the scheduler uses TLS, and the certificates if it does."
        ) from error
    except TypeError as error:
        if not str(target).startswith("tls://") or "ssl" not in str(error).lower():
            raise
        raise ValueError(f"{target} needs a TLS authority, certificate and key.") from error


def _require_listener(address: str) -> None:
    """Dask would go on trying an address that refuses it, or has no such host, for 30 s."""
    where = re.fullmatch(r"(?:(?:tcp|tls)://)?\[?([^/]+?)\]?:(\d+)", address)
    deadline = time.monotonic() + REFUSED_SECONDS
    while where:
        try:
            socket.create_connection((where[1], int(where[2])), REFUSED_SECONDS).close()
            return
        except TimeoutError:  # a slow network is for Dask's own timeout to judge
            return
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def _leave(client: Any) -> None:
    """If the scheduler is lost or frozen, the error that says so is on its way up already."""
    from dclassify.engine.cluster import internals

    with suppress(TimeoutError), internals.quietly():
        client.close(timeout=LEAVING_SECONDS)
