import socket
import subprocess
import sys

import dask
import pytest

import dclassify as dc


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
