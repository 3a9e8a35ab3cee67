"""A cluster as the launcher starts it, over TLS, with its files on S3."""

import json
import sys
from pathlib import Path

import dask
import pandas as pd
import psutil
import pytest
import yaml
from click.testing import CliRunner

import dclassify as dc
from dclassify.cli import main
from dclassify.engine.connection import LOCAL_CLUSTER
from scenarios.namespaces import LAUNCHER, tls_flags, write_certificate
from scenarios.synthetic import make_frame

TABLE = make_frame(600, n_columns=8)


def run(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return result.stdout


def test_the_worker_is_prepared(launched):
    def inspect():
        import threadpoolctl
        from numba.core.dispatcher import Dispatcher

        compiled = {
            name.split(".")[1]
            for name, module in list(sys.modules.items())
            if name.startswith("dclassify.")
            for value in list(vars(module).values())
            if isinstance(value, Dispatcher) and value.signatures
        }
        threads = {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
        return compiled, threads, dask.config.get("distributed.worker.memory.pause")

    with dc.connect(scheduler=launched.address, **launched.tls) as client:
        ((address, (compiled, threads, pause)),) = client.run(inspect).items()
    assert address.startswith("tls://127.0.0.1:")
    assert compiled >= {"trees", "svm", "balls", "neighbors", "networks", "bayes", "rules"}
    assert (threads, pause) == ({1}, False)


def test_nothing_listens_beyond_loopback(launched, _two_workers):  # noqa: PT019
    ours = psutil.Process()
    hosts = [
        connection.laddr.ip
        for process in (ours, *ours.children(recursive=True))
        if process.status() != psutil.STATUS_ZOMBIE
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]
    assert len(hosts) > 8
    assert set(hosts) == {"127.0.0.1"}


def test_tables_models_and_checkpoints_on_s3(launched, s3):
    dc.write_table(TABLE[:300], "s3://test/table/a.parquet")
    dc.write_table(TABLE[300:], "s3://test/table/b.parquet")
    expected = dc.BaggingClassifier(n_estimators=4, random_state=0).fit(TABLE, "target")
    model = dc.BaggingClassifier(n_estimators=2, random_state=0, checkpoint="s3://test/progress")
    with dc.connect(scheduler=launched.address.removeprefix("tls://"), **launched.tls):
        model.fit("s3://test/table", "target")
        before = {name: s3.modified(name) for name in s3.find("test/progress")}
        model.set_params(n_estimators=4).fit("s3://test/table/*.parquet", "target")
    after = {name: s3.modified(name) for name in s3.find("test/progress")}
    assert before.items() < after.items()
    assert len(after) == len(before) + 2
    dc.save(model, "s3://test/model.dcm")
    loaded = dc.load("s3://test/model.dcm")
    pd.testing.assert_frame_equal(loaded.predict_table(TABLE), expected.predict_table(TABLE))


def test_commands_over_tls_with_files_on_s3(launched, s3):
    cluster = ["--scheduler", launched.address, *tls_flags(launched.tls)]
    table, model = "s3://test/table.csv", "s3://test/tree.dcm"
    dc.write_table(TABLE, table)
    run("train", table, "--target", "target", "--model", "tree", "--out", model, *cluster)
    run("predict", model, table, "--out", "s3://test/result.parquet", *cluster)
    printed = run("evaluate", model, table, "--json", "--report", "s3://test/report.html", *cluster)
    assert pd.read_parquet("s3://test/result.parquet")["correct"].tolist() == [True] * len(TABLE)
    assert json.loads(printed)["measures"]["accuracy"] == 1
    assert b"<html" in s3.cat("test/report.html")
    assert not s3.glob("test/*.partial")


def test_a_client_without_the_right_certificate_is_told_so(launched, tmp_path):
    def join(address=launched.address, **files):
        with dc.connect(scheduler=address, timeout=2, **files):
            pass

    with pytest.raises(dc.ClusterError, match="certificates"):
        join(**write_certificate(tmp_path))
    with pytest.raises(dc.ClusterError, match="whether the scheduler uses TLS"):
        join(launched.address.replace("tls", "tcp"))
    with pytest.raises(ValueError, match="needs a TLS authority"):
        join()
    with pytest.raises(ValueError, match="must begin with tls://"):
        join(launched.address.replace("tls", "tcp"), **launched.tls)
    with pytest.raises(ValueError, match="Cannot use the TLS files"):
        join(**launched.tls | {"tls_key": tmp_path / "key.pem"})


def test_a_local_cluster_has_the_same_memory_settings():
    settings = yaml.safe_load(Path(LAUNCHER).with_name("dask.yaml").read_text())
    assert {key: dask.config.get(key, config=settings) for key in LOCAL_CLUSTER} == LOCAL_CLUSTER


def test_killing_the_launcher_ends_the_cluster(launched):
    """This comes last, for it ends the cluster that the others share."""
    members = psutil.Process(launched.process.pid).children(recursive=True)
    assert len(members) >= 5
    launched.process.kill()
    _, alive = psutil.wait_procs(members, timeout=60)
    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []
