"""The flags that say where work runs."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import click

from dclassify.cli.shared.groups import option_group


@dataclass(frozen=True)
class Cluster:
    """Local threads, a local cluster or a running one."""

    workers: int | None = None
    scheduler: str | None = None
    threads: int | None = None
    strategy: str | None = None
    tls_ca_file: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None
    progress: bool | None = None
    on_workers: tuple[str, ...] = ()
    resources: dict[str, float] | None = None
    priority: int | None = None

    def __post_init__(self) -> None:
        if self.workers and self.scheduler:
            raise click.UsageError(
                "--workers starts a cluster and --scheduler joins one. Give one."
            )
        has_tls = self.tls_ca_file or self.tls_cert or self.tls_key
        if has_tls and not (self.scheduler and self.tls_ca_file and self.tls_cert):
            raise click.UsageError("TLS needs --scheduler, --tls-ca-file and --tls-cert together.")
        if (self.on_workers or self.resources or self.priority) and not self.scheduler:
            raise click.UsageError("--on-worker, --resource and --priority need --scheduler.")

    @contextmanager
    def connect(self) -> Iterator[None]:
        """Run the block's work there."""
        import dask

        from dclassify.engine import connect

        settings = {
            "dclassify.threads": self.threads,
            "dclassify.strategy": self.strategy,
            "dclassify.progress": self.progress,
        }
        annotations = {
            "workers": list(self.on_workers),
            "resources": self.resources,
            "priority": self.priority,
        }
        # Dask says that its frames ignore annotations, but its client applies them to every task.
        warnings.filterwarnings("ignore", "Dask annotations .* detected")
        with (
            dask.annotate(**{key: value for key, value in annotations.items() if value}),
            dask.config.set({key: value for key, value in settings.items() if value is not None}),
            connect(
                self.workers,
                self.scheduler,
                threads=self.threads or 1,
                tls_ca_file=self.tls_ca_file,
                tls_cert=self.tls_cert,
                tls_key=self.tls_key,
            ),
        ):
            yield


def _tls_option(flag: str, purpose: str) -> Any:
    return click.option(flag, type=click.Path(exists=True, dir_okay=False), help=purpose)


def tls_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in (
        _tls_option("--tls-key", "Its private key, if not in the certificate file."),
        _tls_option("--tls-cert", "This client's certificate."),
        _tls_option("--tls-ca-file", "Certificate authority of a TLS cluster."),
    ):
        command = option(command)
    return command


def _parse_resources(context: Any, parameter: Any, given: tuple[str, ...]) -> dict[str, float]:
    resources = {}
    for text in given:
        name, has_amount, amount = text.partition("=")
        try:
            resources[name] = float(amount) if has_amount else 1.0
        except ValueError:
            resources[name] = math.nan
        if not name or not 0 < resources[name] < math.inf:
            raise click.BadParameter(f"{text!r} is not a name and an amount, such as GPU=1.")
    return resources


cluster_options = option_group(
    "cluster",
    Cluster,
    click.option("--workers", type=click.IntRange(1), metavar="N", help="Start a local cluster."),
    click.option("--scheduler", metavar="ADDRESS", help="Join a running Dask cluster."),
    click.option(
        "--threads", type=click.IntRange(1), metavar="N", help="Threads here, or per local worker."
    ),
    click.option(
        "--strategy",
        type=click.Choice(["auto", "replicate", "partition"]),
        help="Copy the table to every worker, or leave its blocks in place.",
    ),
    click.option(
        "--on-worker",
        "on_workers",
        multiple=True,
        metavar="NAME",
        help="Use only this worker: a name, address or host. Repeatable.",
    ),
    click.option(
        "--resource",
        "resources",
        multiple=True,
        metavar="NAME=N",
        callback=_parse_resources,
        help="Use only workers with this Dask resource. Repeatable.",
    ),
    click.option("--priority", type=int, metavar="N", help="Of the tasks; higher goes first."),
    tls_options,
    click.option(
        "--progress/--no-progress", default=None, help="Bars in a terminal, lines in a file."
    ),
)
