"""The scripts to copy, run small, each alone in a folder and on Dask's own processes."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import dclassify as dc

SCENARIOS = Path(__file__).parents[2] / "scenarios"


@pytest.fixture
def run(plain, tmp_path):
    def run(name, flags):
        shutil.copy(SCENARIOS / f"{name}.py", tmp_path)
        command = [sys.executable, f"{name}.py", *flags.split(), f"--scheduler={plain.address}"]
        options = plain.outside | {"cwd": tmp_path, "capture_output": True, "text": True}
        result = subprocess.run(command, check=False, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


def accuracies(printed):
    return [float(found) for found in re.findall(r"(?i)accuracy[^\d\n]*(\d\.\d{4})", printed)]


def test_beyond_memory(run, tmp_path):
    printed = run("beyond_memory", "table --rows=1000 --members=2 --depth=3 --out=models")
    assert len(list(tmp_path.glob("models/*.dcm"))) == len(accuracies(printed)) == 4
    assert min(accuracies(printed)) > 0.6


def test_many_class_svm(run):
    assert accuracies(run("many_class_svm", "table --rows=1000 --classes=4"))[-1] > 0.4


def test_support_balls(run, tmp_path):
    printed = run("support_balls", "table --rows=1000 --max-balls=100 --out=model.dcm")
    assert accuracies(printed)[-1] > 0.65
    assert isinstance(dc.load(tmp_path / "model.dcm"), dc.SupportBallMachine)


def test_sweep_and_integrate(run, tmp_path):
    printed = run("sweep_and_integrate", "results --rows=600 --columns=8 --members=2")
    assert min(accuracies(printed)[-2:]) > 0.6
    assert (tmp_path / "results/sweep.html").exists()


def test_batch_scoring_keeps_ids_and_replaces_an_earlier_run(run, tmp_path):
    table = pd.DataFrame({"x": range(100), "target": ["low"] * 50 + ["high"] * 50})
    dc.save(dc.DecisionTreeClassifier().fit(table, "target"), tmp_path / "model.dcm")
    for folder in ("table", "scores"):
        (tmp_path / folder).mkdir()
    table.assign(id=range(1000, 1100)).to_parquet(tmp_path / "table/new.parquet")
    table.to_parquet(tmp_path / "scores/scores-000007.parquet")
    run("batch_scoring", "table scores --model=model.dcm")
    scores = pd.read_parquet(tmp_path / "scores")
    assert scores["id"].tolist() == list(range(1000, 1100))
    assert scores["predicted"].tolist() == table["target"].tolist()


def test_whole_chain(run, tmp_path):
    printed = run("whole_chain", "loans results --rows=2500")
    assert "from a risk of 0.167" in printed
    assert "reason_2" in printed
    decisions = dc.read_table(tmp_path / "results" / "decisions.parquet").compute()
    assert decisions["loan"].tolist() == list(range(2500, 5000))
    is_refused = decisions["predicted"] == "default"
    assert (is_refused == (decisions["probability_default"] >= 1 / 6)).all()
