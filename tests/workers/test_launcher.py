"""The launcher's decisions. Nothing is started here."""

import shlex
import socket

import click
import pytest
from click.testing import CliRunner

from scenarios.processes import free_port
from workers.launch import check_exposure, cluster, on_host

NO_FLAGS = {"tls_ca_file": None, "tls_cert": None, "tls_key": None, "no_tls": False}


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0", "::", "192.0.2.1", "node.example"])
def test_no_port_is_opened_without_a_key_unasked(host):
    check_exposure([host], **NO_FLAGS | {"no_tls": True})
    check_exposure([host], **NO_FLAGS | {"tls_ca_file": "ca.pem", "tls_cert": "cert.pem"})
    with pytest.raises(click.UsageError, match="Without TLS"):
        check_exposure([host], **NO_FLAGS)


def test_half_of_tls_is_refused():
    with pytest.raises(click.UsageError, match="TLS needs"):
        check_exposure([], **NO_FLAGS | {"tls_key": "key.pem"})


@pytest.mark.parametrize("host", ["", "-v"])
def test_a_host_is_never_empty_or_an_option(host):
    with pytest.raises(click.UsageError, match="not a host"):
        check_exposure([host], **NO_FLAGS | {"no_tls": True})


def test_arguments_reach_a_remote_shell_as_they_are():
    arguments = ["python", "--scratch=/my disk/$USER; x"]
    *shell, line = on_host("node.example", "ssh -p 22 me@{host}", arguments)
    assert shell == ["ssh", "-p", "22", "me@node.example"]
    assert shlex.split(line) == arguments
    assert on_host("127.0.0.1", None, arguments) == arguments


def test_a_busy_port_and_a_wrong_size_are_refused_before_anything_starts():
    with socket.create_server(("127.0.0.1", 0)) as ours:
        port = ["--port", str(ours.getsockname()[1])]
        busy = CliRunner().invoke(cluster, port)
        dashboard = CliRunner().invoke(
            cluster, [f"--port={free_port()}", "--dashboard-port", port[1]]
        )
        wrong = CliRunner().invoke(cluster, [*port, "--memory", "lots"])
    assert (busy.exit_code, busy.stdout) == (1, "")
    assert "Give another --port" in busy.stderr
    assert "Give another --dashboard-port" in dashboard.stderr
    assert "'lots' is not a size" in wrong.stderr
