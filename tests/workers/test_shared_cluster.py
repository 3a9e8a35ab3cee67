"""A cluster that a team shares: seeing, confining and stopping fits, and leaving nothing behind."""

import json
import logging
import operator
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import dask
import dask.dataframe as dd
import distributed
import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.base import clone

import dclassify as dc
from dclassify.cli import main
from dclassify.data.table import Table
from dclassify.engine import summarise
from dclassify.engine.cluster.table import Host
from scenarios.namespaces import start
from scenarios.processes import wait_until
from scenarios.synthetic import make_frame

TABLE = make_frame(2000, n_columns=8)
BAG = dc.BaggingClassifier(dc.DecisionTreeClassifier(max_depth=4), 6, random_state=0)
BOOST = dc.BoostingClassifier(dc.DecisionTreeClassifier(max_depth=2), 6, random_state=0)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "table.parquet"
    TABLE.to_parquet(path)
    return path


def command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def is_idle(client):
    def is_busy(dask_worker):
        return bool(Host.of(dask_worker).tables or dask_worker.state.tasks)

    return not any(client.run(is_busy).values())


def test_a_fit_confined_to_one_worker_runs_nothing_on_the_others(plain, path, tmp_path):
    def count(dask_worker):
        return dask_worker.name, dask_worker.state.transition_counter

    def activity():
        wait_until(lambda: is_idle(plain.client))
        return set(plain.client.run(count).values())

    before = activity()
    with plain.client.as_current(), dask.annotate(workers=["w-1"]):
        models = [clone(BAG).fit(data, "target") for data in (path, TABLE)]
    flags = ["--scheduler", plain.address, "--on-worker=w-1", "--priority=3"]
    result = command(
        "train", path, "--target=target", "--model=tree", "--out", tmp_path / "m.dcm", *flags
    )
    assert result.exit_code == 0, result.output
    assert "annotations" not in result.stderr
    assert [name for name, _ in activity() - before] == ["w-1"]
    expected = clone(BAG).fit(TABLE, "target").predict_proba(TABLE)
    assert all(np.array_equal(model.predict_proba(TABLE), expected) for model in models)


@pytest.mark.parametrize("flag", ["--resource=GPU=many", "--resource==1", "--priority=1"])
def test_bad_confinement_is_refused(path, flag):
    result = command("describe", path, flag)
    assert result.exit_code == 2
    assert re.search("such as GPU=1|need --scheduler", result.stderr)


def test_two_fits_and_a_dataframe_job_at_once(plain):
    frame = make_frame(200_000, n_columns=8)

    def fit(model):
        with dc.connect(scheduler=plain.address, set_as_default=False) as ours, ours.as_current():
            return clone(model).fit(frame, "target")

    workers = set(plain.client.nthreads())
    # `as_current` restores a setting that all threads share, and the fits may end in either order.
    with plain.client.as_current(), ThreadPoolExecutor() as pool:
        fits = [pool.submit(fit, model) for model in (BAG, BOOST)]
        while not all(each.done() for each in fits):
            sizes = dd.from_pandas(TABLE, npartitions=6).groupby("target").size()
            assert plain.client.compute(sizes).result().sum() == len(TABLE)
    assert set(plain.client.nthreads()) == workers
    for model, there in zip((BAG, BOOST), fits, strict=True):
        here = clone(model).fit(frame, "target")
        assert np.array_equal(there.result().predict_proba(TABLE), here.predict_proba(TABLE))


def test_tasks_have_a_name_a_span_and_the_callers_priority(plain, path, caplog):
    def spans(dask_scheduler):
        found = dask_scheduler.extensions["spans"].spans_search_by_name
        (span,) = found["nightly", "dclassify", "BaggingClassifier"]
        return {group.prefix.name for group in span.groups}

    def look(part):
        here = distributed.get_worker()
        return here.state.tasks[here.get_current_task()].annotations["priority"]

    caplog.set_level(logging.INFO, "dclassify")
    with plain.client.as_current():
        with distributed.span("nightly"):
            clone(BAG).fit(path, "target")
        with dask.annotate(priority=7), Table(path, "target") as table:
            assert table._engine.survey(look) == [7]
            assert table.run(summarise(len, operator.add)) == len(TABLE)
    phases = {
        f"dclassify-BaggingClassifier-{each}" for each in ("survey", "load", "rounds", "train")
    }
    assert phases <= plain.client.run_on_scheduler(spans)
    plan = r"BaggingClassifier: \S+ kiB in 1 block, replicated as needed on 3 workers of 1.40 GiB"
    assert re.search(plan, caplog.text)
    assert "BaggingClassifier: finished after" in caplog.text


def test_a_fit_is_listed_and_shown_on_the_dashboard_and_a_cancel_frees_its_workers(plain, path):
    def jobs(*flags):
        return command("jobs", "--scheduler", plain.address, *flags)

    def is_boosting():
        assert fit.poll() is None
        return any("boosting" in job["status"] for job in json.loads(jobs("--json").stdout))

    def seconds_in_rounds(dask_scheduler):
        metrics = dask_scheduler.cumulative_worker_metrics.items()
        return sum(value for name, value in metrics if name[2:] == ("rounds", "seconds"))

    assert "No jobs" in jobs().stderr
    before = plain.client.run_on_scheduler(seconds_in_rounds)
    flags = "--target target --task classification --model boosting --set n_estimators=100000"
    flags += f" --set estimator__max_depth=2 --out never.dcm --scheduler {plain.address}"
    with ExitStack() as stack:
        train = [sys.executable, "-m", "dclassify", "train", path, *flags.split()]
        fit = start(stack, train, stderr=subprocess.PIPE, text=True, **plain.outside)
        wait_until(is_boosting)
        wait_until(lambda: plain.client.run_on_scheduler(seconds_in_rounds) > before)
        (job,) = json.loads(jobs("--json").stdout)
        assert sorted(job["workers"]) == ["w-0", "w-1", "w-2"]
        assert job["id"] in jobs().stdout
        assert job["id"] in jobs("--cancel=0").stderr
        assert jobs("--cancel", job["id"]).exit_code == 0
        wait_until(lambda: is_idle(plain.client), seconds=5)
        assert "was cancelled" in fit.communicate()[1]
    assert fit.returncode == 1
    assert json.loads(jobs("--json").stdout) == []


HUNDRED_FITS = """
import json, sys
import dask.dataframe as dd, numpy as np, pandas as pd, psutil
import dclassify as dc

def resident():
    return psutil.Process().memory_info().rss

random, sizes = np.random.default_rng(0), []
with dc.connect(scheduler=sys.argv[1]) as client:
    for number in range(1, 101):
        frame = pd.DataFrame(random.normal(size=(12_000, 8))).add_prefix("x")
        frame["target"] = frame["x0"] > 0
        table = frame if number % 4 != 1 else dd.from_pandas(frame, npartitions=3)
        dc.DecisionTreeClassifier(max_depth=1).fit(table, "target")
        if number in (5, 100):
            sizes.append([resident(), *dict(sorted(client.run(resident).items())).values()])
print(json.dumps(sizes))
"""


def test_a_hundred_fits_leave_client_and_workers_their_size(plain):
    program = [sys.executable, "-c", HUNDRED_FITS, plain.address]
    early, late = np.array(json.loads(subprocess.check_output(program, **plain.outside)))
    print("MB after 5 and 100 fits:", early // 10**6, late // 10**6)
    assert (late < 1.15 * early).all()
