"""Start a Dask scheduler and workers for dclassify on plain hosts.

    python workers/launch.py cluster                           # all on this machine's loopback
    python workers/launch.py cluster --scheduler-host a --worker-host b --worker-host c TLS-FLAGS

`scheduler` and `workers` each start one host's part, as a service manager or a container would.
Whoever can reach a Dask port can run code there, other accounts on the same host included. So ports
open only with TLS, or with --no-tls. A cluster that is all on loopback makes a key for its run.
Dask's web pages, which have no login, stay on loopback.
"""

import errno
import ipaddress
import os
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

import click

HERE = Path(__file__).resolve().parent
LOOPBACK = "127.0.0.1"
SSH = "ssh -o BatchMode=yes {host}"
STOP_SECONDS = 10


def options(*decorators):
    def apply(command):
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def check_memory(context, parameter, size):
    from dask.utils import parse_bytes

    try:
        if size != "auto":
            parse_bytes(size)
    except ValueError as error:
        raise click.BadParameter(f"{size!r} is not a size such as 4GB.") from error
    return size


security_options = options(
    click.option("--tls-ca-file", metavar="PATH", help="The authority that signed all members."),
    click.option("--tls-cert", metavar="PATH", help="This host's certificate."),
    click.option("--tls-key", metavar="PATH", help="Its key, if not in the certificate file."),
    click.option("--no-tls", is_flag=True, help="Trust everyone who can reach the hosts."),
)
worker_options = options(
    click.option("--count", type=click.IntRange(1), help="Workers per host [cores / threads]."),
    click.option("--threads", type=click.IntRange(1), default=1, help="Per worker [1]."),
    click.option(
        "--memory",
        default="auto",
        callback=check_memory,
        help="Per worker, such as 4GB [an equal share].",
    ),
    click.option("--scratch", metavar="PATH", help="A local disk for blocks beyond memory."),
    click.option("--no-preload", is_flag=True, help="Compile kernels when they are first used."),
)
port_options = options(
    click.option("--port", type=click.IntRange(1, 65535), default=8786, show_default=True),
    click.option(
        "--dashboard-port",
        type=click.IntRange(1, 65535),
        help="Of Dask's dashboard, on the scheduler's loopback [any free one].",
    ),
)
# Killing ssh does not end the remote command, but it does close that command's input.
tether_option = click.option("--tethered", is_flag=True, hidden=True)


@click.group(help=__doc__.splitlines()[0])
def main():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())


@main.command()
@click.option("--host", default=LOOPBACK, show_default=True, help="The address to listen on.")
@port_options
@security_options
@tether_option
def scheduler(host, port, dashboard_port, tethered, **security):
    """Run the scheduler on this host."""
    check_exposure([host], **security)
    check_ports(host, port, dashboard_port)
    flags = as_flags(host=host, port=port, protocol=protocol(security))
    run_dask("scheduler", flags, security, tethered, dashboard_port)


@main.command()
@click.argument("address")
@click.option("--host", help="The address to listen on [the one that faces the scheduler].")
@worker_options
@security_options
@tether_option
def workers(address, host, count, threads, memory, scratch, no_preload, tethered, **security):
    """Run workers on this host for the scheduler at ADDRESS."""
    from dask.system import CPU_COUNT
    from distributed.system import MEMORY_LIMIT
    from distributed.utils import get_ip

    address = address if "://" in address else f"{protocol(security)}://{address}"
    check_exposure([host, urlsplit(address).hostname], **security)
    if urlsplit(address).scheme != protocol(security):
        raise click.UsageError("An address begins with tls:// with the TLS flags, else tcp://.")
    count = count or max(1, CPU_COUNT // threads)
    flags = as_flags(
        # Left to itself, a TLS worker listens on every interface.
        host=host or get_ip(urlsplit(address).hostname),
        nworkers=count,
        nthreads=threads,
        memory_limit=MEMORY_LIMIT // count if memory == "auto" else memory,
        local_directory=scratch,
        preload=None if no_preload else HERE / "preload.py",
    )
    run_dask("worker", [address, *flags], security, tethered)


@main.command()
@click.option("--scheduler-host", default=LOOPBACK, show_default=True, metavar="HOST")
@click.option("--worker-host", "worker_hosts", multiple=True, metavar="HOST", help="Repeatable.")
@click.option(
    "--shell",
    help=f"Runs a command line, its last argument, on a host [{SSH}; none for loopback].",
)
@port_options
@worker_options
@security_options
def cluster(scheduler_host, worker_hosts, shell, port, dashboard_port, **settings):
    """Run a scheduler and workers on several hosts, until Ctrl-C.

    Python, this file and the TLS files must be at the same paths on every host.
    """
    security = {name: value for name, value in settings.items() if "tls" in name}
    worker_hosts = worker_hosts or [scheduler_host]
    if not any(security.values()) and all(map(is_loopback, [scheduler_host, *worker_hosts])):
        folder = click.get_current_context().with_resource(tempfile.TemporaryDirectory())
        security |= write_key(folder)
    check_exposure([scheduler_host, *worker_hosts], **security)
    if is_loopback(scheduler_host) and not all(map(is_loopback, worker_hosts)):
        raise click.UsageError("Give a --scheduler-host that the other hosts can reach.")
    if is_loopback(scheduler_host):  # on another host, its own launcher checks
        check_ports(scheduler_host, port, dashboard_port)
    for name in ("tls_ca_file", "tls_cert", "tls_key"):  # a remote shell starts in another folder
        settings[name] = security[name] = security[name] and Path(security[name]).absolute()
    name = f"[{scheduler_host}]" if ":" in scheduler_host else scheduler_host
    address = f"{protocol(security)}://{name}:{port}"
    with ExitStack() as stack:

        def start(host, *arguments):
            command = on_host(host, shell, [sys.executable, HERE / "launch.py", *arguments])
            process = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
            stack.callback(stop, process, process.stdin.close)
            return process

        flags = as_flags(host=scheduler_host, port=port, dashboard_port=dashboard_port, **security)
        head = start(scheduler_host, "scheduler", "--tethered", *flags)
        flags = as_flags(tethered=True, **settings)
        running = {start(host, "workers", address, *flags): host for host in worker_hosts}
        click.echo(address)
        flags = as_flags(scheduler=address, **security | {"no_tls": False})
        click.echo(f"Join it with {shlex.join(flags)}", err=True)
        while running and head.poll() is None:
            time.sleep(0.5)
            for process in [process for process in running if process.poll() is not None]:
                click.echo(f"The workers on {running.pop(process)} have ended.", err=True)
        raise click.ClickException("The scheduler has ended." if running else "No worker is left.")


def write_key(folder):
    """One file serves as authority, certificate and key. Only its owner can open the folder."""
    from distributed import Security

    made, path = Security.temporary(), Path(folder, "dclassify.pem")
    path.write_text(made.tls_client_cert + made.tls_client_key)
    return {"tls_ca_file": path, "tls_cert": path}


def check_exposure(hosts, tls_ca_file, tls_cert, tls_key, no_tls):
    has_tls = tls_ca_file or tls_cert or tls_key
    if has_tls and (no_tls or not (tls_ca_file and tls_cert)):
        raise click.UsageError("TLS needs --tls-ca-file and --tls-cert, and excludes --no-tls.")
    for host in hosts:
        if host is None:
            continue
        if not host or host.startswith("-"):
            raise click.UsageError(f"{host!r} is not a host.")
        if not (has_tls or no_tls):
            raise click.UsageError(
                f"Without TLS, anyone who can reach {host} could run code on the cluster. Give "
                "--tls-ca-file, --tls-cert and --tls-key, or --no-tls on a private network."
            )


def check_ports(host, port, dashboard_port):
    check_port(host, port, "--port")
    if dashboard_port:  # Dask would take another in silence
        check_port(LOOPBACK, dashboard_port, "--dashboard-port")


def check_port(host, port, flag):
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((host, port))
        except OSError as error:
            is_taken = error.errno == errno.EADDRINUSE
            advice = f"Give another {flag}." if is_taken else "Check the host."
            raise click.ClickException(
                f"Cannot listen on {host}, port {port}: {error.strerror}. {advice}"
            ) from error


def is_loopback(host):
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def protocol(security):
    return "tls" if security["tls_cert"] else "tcp"


def as_flags(**values):
    flags = []
    for name, value in values.items():
        if value is not None and value is not False:
            flags.append("--" + name.replace("_", "-") + ("" if value is True else f"={value}"))
    return flags


def on_host(host, shell, arguments):
    command = list(map(str, arguments))
    if shell is None and is_loopback(host):
        return command
    words = shlex.split(shell or SSH)
    return [*(word.replace("{host}", host) for word in words), shlex.join(command)]


def run_dask(role, flags, security, tethered, dashboard_port=None):
    files = {name: path for name, path in security.items() if name != "no_tls"}
    flags = [*flags, *as_flags(dashboard_address=f"{LOOPBACK}:{dashboard_port or 0}", **files)]
    # The user's own file is read too, and has the last word.
    variable = "DASK_ROOT_CONFIG" if "DASK_CONFIG" in os.environ else "DASK_CONFIG"
    environment = {**os.environ, variable: str(HERE / "dask.yaml")}
    command = [sys.executable, "-m", "dask", role, *flags]
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, env=environment)

    def stop_at_end_of_input():
        while os.read(sys.stdin.fileno(), 1024):
            pass
        stop(process, process.terminate, STOP_SECONDS / 2)

    if tethered:
        threading.Thread(target=stop_at_end_of_input, daemon=True).start()
    try:
        sys.exit(process.wait())
    finally:
        stop(process, process.terminate, STOP_SECONDS / 2)


def stop(process, ask, seconds=STOP_SECONDS):
    ask()
    try:
        process.wait(seconds)
    except subprocess.TimeoutExpired:
        process.kill()


if __name__ == "__main__":
    main()
