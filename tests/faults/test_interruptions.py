"""A fit that cannot go on says so, leaves nothing behind, and resumes from its checkpoint."""

import contextlib
import operator
import os
import signal
import subprocess
import sys
import threading
import time
import warnings
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import dclassify as dc
from dclassify.cli.shared.interrupts import repeating_dropped_interrupts
from dclassify.data.table import Table
from dclassify.engine import stop_if_cancelled, summarise
from dclassify.engine.cluster import workers
from dclassify.engine.cluster.table import Host
from scenarios.processes import Saboteur, wait_until


def is_clean(client):
    def leftovers(dask_worker):
        return [*Host.of(dask_worker).tables, *dask_worker.state.tasks, *dask_worker.active_keys]

    n_tasks = client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
    return not n_tasks and not any(client.run(leftovers).values())


def saved_pieces(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("*.dcm")}


def fit_as_another_client(address, trials, job, checkpoint):
    with Saboteur(address) as client:

        def die_once_there_is_progress():
            if len(saved_pieces(checkpoint)) >= 3:
                os.kill(os.getpid(), signal.SIGKILL)
            client.plan(1, die_once_there_is_progress)

        die_once_there_is_progress()
        trials.fit(job, "files", checkpoint=checkpoint)


@pytest.mark.parametrize("job", ["boosting", "sweep"])
def test_a_killed_client_resumes(trials, processes, client, tmp_path, job):
    processes.add_worker()
    victim = processes.fork(fit_as_another_client, processes.address, trials, job, tmp_path)
    victim.join()
    assert victim.exitcode == -signal.SIGKILL
    wait_until(lambda: is_clean(client))
    before = saved_pieces(tmp_path)
    with client.as_current():
        model = trials.fit(job, "files", checkpoint=tmp_path)
    assert before.items() < saved_pieces(tmp_path).items()
    assert trials.is_as_expected(job, model)


def test_a_killed_scheduler_is_an_error_and_the_job_resumes(trials, processes, client, tmp_path):
    def kill_once_there_is_progress():
        if len(saved_pieces(tmp_path)) >= 3:
            processes.scheduler.kill()
        else:
            client.plan(1, kill_once_there_is_progress)

    processes.add_worker()
    kill_once_there_is_progress()
    with client.as_current(), pytest.raises(dc.ClusterError, match="scheduler was lost"):
        trials.fit("boosting", checkpoint=tmp_path)
    before = saved_pieces(tmp_path)
    model = trials.fit("boosting", checkpoint=tmp_path)
    assert before.items() < saved_pieces(tmp_path).items()
    assert trials.is_as_expected("boosting", model)


def test_a_scheduler_lost_while_there_are_no_workers(trials, processes, client):
    threading.Timer(1, processes.scheduler.kill).start()
    with client.as_current(), pytest.raises(dc.ClusterError, match="scheduler was lost"):
        trials.fit("bayes")


def test_a_frozen_scheduler_is_an_error(trials, processes, client):
    processes.add_worker()
    client.plan(1, lambda: os.kill(processes.scheduler.pid, signal.SIGSTOP))
    with (
        client.as_current(),
        dask.config.set({"dclassify.scheduler-timeout": "2s"}),
        pytest.raises(dc.ClusterError, match="not answered for 2 s"),
    ):
        trials.fit("bayes", "files")
    os.kill(processes.scheduler.pid, signal.SIGCONT)


@pytest.mark.usefixtures("two_workers")
def test_ctrl_c_stops_running_tasks(client, tmp_path, small_blocks):
    def endless(block):
        Path(tmp_path, str(os.getpid())).touch()
        while True:
            stop_if_cancelled()
            time.sleep(0.01)

    def interrupt():
        wait_until(lambda: len(list(tmp_path.iterdir())) == 2)
        os.kill(os.getpid(), signal.SIGINT)

    with client.as_current(), Table(np.arange(200.0)[:, None]) as table:
        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            table.run(summarise(endless, max))
        wait_until(lambda: is_clean(client))
        assert table.run(summarise(len, operator.add)) == 200


@pytest.mark.parametrize("seconds_left", [0, 30])
def test_ctrl_c_that_lands_in_a_finalizer_still_ends_a_command(seconds_left):
    class Interrupted:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    def job():
        yield from summarise(len, operator.add)
        Interrupted()
        waits_out.acquire(timeout=seconds_left)

    waits_out, hook = threading.Semaphore(0), sys.unraisablehook
    with (
        Table(np.eye(3)) as table,
        pytest.raises(KeyboardInterrupt) as caught,
        repeating_dropped_interrupts(),
    ):
        table.run(job())
    assert sys.unraisablehook is hook
    assert not seconds_left or caught.traceback[-1].name == "wait"


def test_ctrl_c_ends_a_command_and_its_local_cluster_quietly(trials, tmp_path):
    flags = "--target target --task classification --workers 1"
    flags += " --model boosting --set n_estimators=100000"
    command = [sys.executable, "-m", "dclassify", "train", trials.folder, *flags.split()]
    command += ["--checkpoint", tmp_path, "--out", tmp_path / "model.dcm"]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
    try:
        wait_until(lambda: len(saved_pieces(tmp_path)) >= 2)
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        _, errors = process.communicate(timeout=300)  # ends when no process holds the pipe
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    assert (process.returncode, errors.strip()) == (1, "Aborted!")


@pytest.mark.usefixtures("two_workers")
def test_workers_hold_nothing_after_a_fit_or_a_failure(trials, client):
    shuffled = dd.from_pandas(trials.frame, npartitions=3).sample(frac=1.0, random_state=0)
    with client.as_current(), dask.config.set({"dclassify.memory": "30kB"}):
        model = dc.NaiveBayesClassifier().fit(shuffled, "target")
        wait_until(lambda: is_clean(client))
        with pytest.raises(ValueError, match="infinity"):
            model.fit(trials.table("dask").assign(x0=np.inf), "target")
    wait_until(lambda: is_clean(client))


@pytest.mark.usefixtures("two_workers")
@pytest.mark.parametrize(("version", "said"), [("0.0.1", "0.0.1"), (None, "no dclassify")])
def test_a_worker_with_another_version_is_named(
    trials, processes, client, monkeypatch, version, said
):
    def change_version(dask_worker):
        if dask_worker.name == "b" and version:
            sys.modules["dclassify"].__version__ = version
        elif dask_worker.name == "b":
            sys.modules["dclassify"] = None  # makes importing it fail

    client.run(change_version)
    monkeypatch.setattr(workers, "JOINING_SECONDS", 60)
    complaint = pytest.raises(dc.ClusterError, match=rf"but worker b at tcp://\S+ has {said}\.$")
    with client.as_current(), complaint:
        trials.fit("bayes", "files")
    assert client.n_handed_out == 0
    with complaint, dc.connect(scheduler=processes.address):
        pass


def test_a_scheduler_with_another_version_is_named(trials, client):
    client.run_on_scheduler(lambda: setattr(sys.modules["dclassify"], "__version__", "0.0.1"))
    with client.as_current(), pytest.raises(dc.ClusterError, match=r"the scheduler has 0\.0\.1"):
        trials.fit("bayes")


def test_another_python_is_named_before_any_code_travels(trials, client):
    client.run_on_scheduler(exec, "import platform; platform.python_version = '3.99.0'.strip", {})
    with client.as_current(), pytest.raises(dc.ClusterError, match=r"scheduler has 3\.99\.0"):
        trials.fit("bayes")
    assert client.n_handed_out == 0


def test_a_large_table_in_memory_draws_no_warning_from_dask(processes, client):
    processes.add_worker()
    frame = pd.DataFrame({"x": np.arange(5000.0)})
    low = {"distributed.admin.large-graph-warning-threshold": "10kB"}
    with client.as_current(), dask.config.set(low), warnings.catch_warnings(action="error"):
        for data in (frame, dd.from_pandas(frame, npartitions=2)):
            with Table(data) as table:
                assert table.run(summarise(len, operator.add)) == 5000
