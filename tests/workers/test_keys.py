"""A cluster that dclassify starts admits only those who have the key of its run."""

import getpass
import os
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest

import dclassify as dc
from scenarios.namespaces import LAUNCHER, start, wait_for_port, write_certificate
from scenarios.processes import free_port, wait_until

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")


def assert_refuses_strangers(address, folder):
    for at, files in ((address, write_certificate(folder)), (address.replace("tls", "tcp"), {})):
        with pytest.raises(dc.ClusterError), dc.connect(scheduler=at, timeout=1, **files):
            pass


def test_a_local_cluster_refuses_a_client_without_its_key(cluster, tmp_path):
    assert all(address.startswith("tls://127.0.0.1:") for address in cluster.nthreads())
    assert_refuses_strangers(cluster.scheduler.address, tmp_path)


@pytest.fixture
def ssh(tmp_path):
    """The command that logs in to a server of the test's own, on loopback and with new keys."""
    if not (SSHD and shutil.which("ssh")):
        pytest.skip("needs OpenSSH's client and server")
    key, port = tmp_path / "key", free_port()
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    known = tmp_path / "known_hosts"
    known.write_text(f"[127.0.0.1]:{port} {key.with_suffix('.pub').read_text()}")
    settings = [f"ListenAddress=127.0.0.1:{port}", f"HostKey={key}", "PidFile=none"]
    settings += [f"AuthorizedKeysFile={key}.pub", "AuthenticationMethods=publickey"]
    settings += ["StrictModes=no", "UsePAM=no"]
    server = [SSHD, "-f", os.devnull, *(f"-o{each}" for each in settings)]
    check = subprocess.run([*server, "-t"], capture_output=True, text=True, check=False)
    if check.returncode:
        pytest.skip(f"sshd cannot run here: {check.stderr}")
    with ExitStack() as stack:
        start(stack, [*server, "-D"])
        wait_for_port("127.0.0.1", port)
        client = ["ssh", "-F", os.devnull, "-p", str(port), "-i", str(key), "-l", getpass.getuser()]
        yield [*client, "-oBatchMode=yes", "-oIdentitiesOnly=yes", f"-oUserKnownHostsFile={known}"]


def test_the_launcher_works_through_ssh_with_a_key_of_its_own_and_leaves_nothing(ssh, tmp_path):
    def is_gone(pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    dashboard, source = free_port(), Path(dc.__file__).parents[1]
    shell = shlex.join([*ssh, "{host}", "env", shlex.quote(f"PYTHONPATH={source}")])
    command = [sys.executable, LAUNCHER, "cluster", "--shell", shell, "--count=1", "--no-preload"]
    command += [f"--port={free_port()}", f"--dashboard-port={dashboard}"]
    with ExitStack() as stack:
        launcher = start(stack, command, stderr=subprocess.PIPE, text=True)
        line = next(line for line in stack.enter_context(launcher.stderr) if "Join it" in line)
        flags = [flag[2:].split("=") for flag in shlex.split(line)[3:]]
        options = {name.replace("-", "_"): value for name, value in flags}
        with dc.connect(**options, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=120)
            assert client.submit(os.getenv, "SSH_CONNECTION").result().startswith("127.0.0.1 ")
            pids = [client.run_on_scheduler(os.getpid), *client.run(os.getpid).values()]
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{dashboard}/health") as page:
            assert page.read() == b"ok"
        assert_refuses_strangers(options["scheduler"], tmp_path)
        launcher.terminate()
        launcher.wait()
        wait_until(lambda: all(map(is_gone, pids)), 60)
    assert not Path(options["tls_cert"]).exists()
