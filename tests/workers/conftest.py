import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import fsspec
import pytest
from distributed import Client
from moto.server import ThreadedMotoServer

import dclassify as dc
from scenarios.namespaces import LAUNCHER, s3_environment, start, tls_flags, write_certificate
from scenarios.processes import free_port


@pytest.fixture(scope="module")
def s3():
    """An S3 server on loopback, with the bucket `test`."""
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        for name, value in s3_environment(
            "http://{}:{}".format(*server.get_host_and_port())
        ).items():
            patch.setenv(name, value)
        system = fsspec.filesystem("s3")
        system.mkdir("test")
        yield system
        system.clear_instance_cache()
    server.stop()


@pytest.fixture(scope="module")
def launched(s3, tmp_path_factory):
    """A scheduler and a worker on loopback, started by the launcher with TLS."""
    tls = write_certificate(tmp_path_factory.mktemp("tls"))
    port = free_port()
    command = [sys.executable, LAUNCHER, "cluster", f"--port={port}", "--count=1", *tls_flags(tls)]
    with ExitStack() as stack:
        process = start(stack, command, stdout=subprocess.PIPE, text=True)
        address = stack.enter_context(process.stdout).readline().strip()
        with dc.connect(scheduler=address, set_as_default=False, timeout=120, **tls) as client:
            client.wait_for_workers(1, timeout=550)  # it may be the first to compile the kernels
        yield SimpleNamespace(address=address, tls=tls, process=process)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """Dask's own scheduler and three workers of 1.5 GB, which see dclassify, not the checkout."""
    folder, port = tmp_path_factory.mktemp("plain"), free_port()
    (folder / "dclassify").symlink_to(Path(dc.__file__).parent)
    address = f"tcp://127.0.0.1:{port}"
    paths = [str(folder), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    paths = [path for path in paths if path and not Path(path, "scenarios").exists()]
    outside = {"cwd": folder, "env": os.environ | {"PYTHONPATH": os.pathsep.join(paths)}}
    loopback = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    sizes = ["--nworkers=3", "--nthreads=1", "--memory-limit=1.5GB", "--name=w"]
    with ExitStack() as stack:
        for role in (["scheduler", f"--port={port}"], ["worker", address, *sizes]):
            command = [sys.executable, "-m", "dask", *role, *loopback]
            start(stack, command, stderr=subprocess.DEVNULL, **outside)
        client = stack.enter_context(Client(address, set_as_default=False, timeout=120))
        client.wait_for_workers(3, timeout=300)
        client.run(exec, "import dclassify.engine.cluster.engine, dclassify.data.table", {})
        yield SimpleNamespace(address=address, client=client, outside=outside)
