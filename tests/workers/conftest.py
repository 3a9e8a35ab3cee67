import socket
import subprocess
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import fsspec
import pytest
from moto.server import ThreadedMotoServer

import dclassify as dc
from scenarios.namespaces import LAUNCHER, s3_environment, start, tls_flags, write_certificate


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
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    command = [sys.executable, LAUNCHER, "cluster", f"--port={port}", "--count=1", *tls_flags(tls)]
    with ExitStack() as stack:
        process = start(stack, command, stdout=subprocess.PIPE, text=True)
        address = stack.enter_context(process.stdout).readline().strip()
        with dc.connect(scheduler=address, set_as_default=False, timeout=120, **tls) as client:
            client.wait_for_workers(1, timeout=550)  # it may be the first to compile the kernels
        yield SimpleNamespace(address=address, tls=tls, process=process)
