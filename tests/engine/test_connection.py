import socket
import subprocess
import sys

import dask
import pytest

import dclassify as dc
from dclassify.engine.connection import current_client


def test_a_failed_connection_leaves_dask_working_locally():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(dc.ClusterError), dc.connect(scheduler=address, timeout=0.2):
            pass
    assert dask.delayed(sum)([1, 2]).compute() == 3


def test_a_program_can_start_workers_twice():
    program = """
import dclassify as dc

for _ in range(2):
    with dc.connect(workers=1) as client:
        print(len(client.nthreads()))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["1", "1"]


def test_a_client_that_failed_to_start_does_not_stay_the_default_one():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"tls://127.0.0.1:{listener.getsockname()[1]}"
        # The error's traceback keeps the client alive, as a notebook's last error would.
        with pytest.raises(ValueError, match="TLS") as _error, dc.connect(scheduler=address):
            pass
    assert current_client() is None
