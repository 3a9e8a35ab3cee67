"""Rehearse a real deployment on one Linux machine: separate hosts, TLS, and data on S3.

    sudo .venv/bin/python -m scenarios.namespaces --workers 4 --rows 200000

The scheduler, each worker, an S3 server (moto) and the client get a network namespace each, joined
by a bridge in one more. The machine's own network is neither changed nor reachable from them. The
launcher starts the cluster. It needs root, iproute2 and the development dependencies.
"""

import argparse
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import distributed
import fsspec

import dclassify as dc
from scenarios.synthetic import make_frame

LAUNCHER = Path(__file__).parents[1] / "workers" / "launch.py"
CLIENT, STORE, SCHEDULER, *WORKERS = (f"10.86.0.{number}" for number in range(1, 255))
S3_PORT = 9000
N_FILES = 8


def s3_environment(endpoint):
    """Keeps every S3 client to the server at `endpoint`, and away from real credentials."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_ACCESS_KEY_ID": "rehearsal",
        "AWS_SECRET_ACCESS_KEY": "rehearsal",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "*",
    }


def write_certificate(folder):
    """A self-signed certificate for all members, as the options of `dc.connect`."""
    security = distributed.Security.temporary()
    cert, key = Path(folder, "cert.pem"), Path(folder, "key.pem")
    cert.write_text(security.tls_client_cert)
    key.write_text(security.tls_client_key)
    return {"tls_ca_file": cert, "tls_cert": cert, "tls_key": key}


def tls_flags(files):
    return [f"--{name.replace('_', '-')}={path}" for name, path in files.items()]


def start(stack, command, **options):
    process = subprocess.Popen(command, **options)
    stack.callback(process.wait)
    stack.callback(process.terminate)
    return process


def build_network(stack, prefix, hosts):
    def ip(words):
        subprocess.run(["ip", *words.split()], check=True)

    hub = f"{prefix}-hub"
    for name in (hub, *(f"{prefix}-{host}" for host in hosts)):
        ip(f"netns add {name}")
        stack.callback(ip, f"netns delete {name}")
        ip(f"-n {name} link set lo up")
    ip(f"-n {hub} link add switch up type bridge")
    for number, host in enumerate(hosts):
        name = f"{prefix}-{host}"
        ip(f"-n {hub} link add port{number} type veth peer name eth0 netns {name}")
        ip(f"-n {hub} link set port{number} up master switch")
        ip(f"-n {name} address add {host}/24 dev eth0")
        ip(f"-n {name} link set eth0 up")


def wait_for_port(host, port, seconds=120):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex((host, port)) == 0:
                return
        time.sleep(0.2)
    raise TimeoutError(f"Nothing listens at {host}:{port}.")


def rehearse(prefix, n_workers, n_rows):
    """The client's part, inside its namespace."""
    with ExitStack() as stack:
        tls = write_certificate(stack.enter_context(tempfile.TemporaryDirectory()))
        server = [sys.executable, "-m", "moto.server", "--host", STORE, "--port", str(S3_PORT)]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        start(stack, ["ip", "netns", "exec", f"{prefix}-{STORE}", *server], **quiet)
        launch = [sys.executable, LAUNCHER, "cluster", "--scheduler-host", SCHEDULER, "--count=1"]
        launch += [f"--worker-host={host}" for host in WORKERS[:n_workers]]
        launch += ["--shell", f"ip netns exec {prefix}-{{host}} sh -c", *tls_flags(tls)]
        start(stack, launch, env=os.environ | {"DASK_LOGGING__DISTRIBUTED": "error"})

        wait_for_port(STORE, S3_PORT)
        fsspec.filesystem("s3").mkdir("rehearsal")
        for number in range(N_FILES):
            part = make_frame(n_rows // N_FILES, seed=number + 1)
            dc.write_table(part, f"s3://rehearsal/table/{number}.parquet")
        address = f"tls://{SCHEDULER}:8786"
        with dc.connect(scheduler=address, **tls) as client:
            client.wait_for_workers(n_workers, timeout=900)
            print("Workers:", *sorted(client.nthreads()), flush=True)
        return all(train_both_ways(kind, address, tls) for kind in ("bagging", "boosting"))


def train_both_ways(kind, address, tls):
    """With the command on the cluster, and from Python on local threads."""
    table, out = "s3://rehearsal/table/", f"s3://rehearsal/{kind}.dcm"
    flags = f"--target target --task classification --model {kind} --base tree --seed 0 --out {out}"
    flags += " --set n_estimators=8 --set estimator__max_depth=5"
    flags += f" --checkpoint s3://rehearsal/{kind}-checkpoint --scheduler {address}"
    command = [sys.executable, "-m", "dclassify", "train", table, *flags.split(), *tls_flags(tls)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    fsspec.filesystem("s3").invalidate_cache()
    remote, test = dc.load(out), make_frame(10_000)
    local = dc.load(out).set_params(checkpoint=None).fit(table, "target")
    is_same = remote.predict_table(test).equals(local.predict_table(test))
    print(f"{kind}: accuracy {remote.score(test, 'target'):.4f}, as on one machine: {is_same}")
    return is_same


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--inside", help=argparse.SUPPRESS)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that everything is taken down
    if options.inside:
        return not rehearse(options.inside, options.workers, options.rows)
    prefix = f"dclassify-{os.getpid()}"
    with ExitStack() as stack:
        build_network(stack, prefix, [CLIENT, STORE, SCHEDULER, *WORKERS[: options.workers]])
        again = [sys.executable, "-m", "scenarios.namespaces", *sys.argv[1:], "--inside", prefix]
        command = ["ip", "netns", "exec", f"{prefix}-{CLIENT}", *again]
        environment = os.environ | s3_environment(f"http://{STORE}:{S3_PORT}")
        return start(stack, command, env=environment).wait()


if __name__ == "__main__":
    raise SystemExit(main())
