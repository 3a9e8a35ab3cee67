import json
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import dclassify as dc
from dclassify.cli import main
from dclassify.cli.shared.sweep_file import SweepFile

EXAMPLES = sorted((Path(__file__).parents[2] / "scenarios" / "sweeps").glob("*.toml"))
HEAD = 'data = "table.csv"\ntarget = "target"\n'
TREE = '[[candidates]]\nmodel = "tree"\n'
WHOLE = f"""{HEAD}integrate = 2
[read]
ignore = "amount"
[folds]
n_folds = 3
groups = "Day"
{TREE}grid = {{ max_depth = [2, "none", -1], class_weight = {{ low = 2 }} }}
[[candidates]]
model = "bagging"
grid = {{ n_estimators = [2, 3], estimator.max_depth = 3 }}
"""


@pytest.fixture
def sweep(messy, tmp_path, monkeypatch):
    """Runs the command on a file with this content, in a folder beside the working one."""
    monkeypatch.chdir(tmp_path)
    Path("job").mkdir()
    messy.to_csv("job/table.csv", index=False)

    def run(content, flags=""):
        Path("job/sweep.toml").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return CliRunner().invoke(main, ["sweep", "job/sweep.toml", *flags.split()])

    return run


def test_a_file_gives_a_leaderboard_models_and_a_report(sweep, messy):
    result = sweep(WHOLE, "--out best.dcm --integrated mix.dcm --report r.html --json")
    assert result.exit_code == 0, result.stderr
    shown = json.loads(result.stdout)
    assert [row["error"] is None for row in shown["results"]] == [True] * 5 + [False]
    assert shown["best_score"] == shown["results"][0]["score"]
    best, mix = dc.load("best.dcm"), dc.load("mix.dcm")
    assert best.schema_.names == ["size", "noise", "colour"]
    assert shown["best_params"].items() <= best.get_params().items()
    assert mix.weights_.tolist() == [member["weight"] for member in shown["integration"]]
    assert mix.score(messy, "target") > 0.75
    assert "max_depth=None" in Path("r.html").read_text(encoding="utf-8")


def test_a_file_saved_on_windows_prints_the_same_table(sweep):
    result = sweep(WHOLE.replace("\n", "\r\n").encode("utf-8-sig"))
    lines = result.stdout.splitlines()
    assert lines[0].split() == ["rank", "accuracy", "std", "fit_seconds", "candidate"]
    assert lines[5].endswith("baseline (majority class)")
    assert lines[6].startswith("failed: DecisionTreeClassifier max_depth=-1")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "target is missing"),
        (HEAD, "candidates is missing"),
        (WHOLE[:-20], "not valid TOML"),
        ('data = "C:\\Users\\table.csv"', "single quotes"),
        (WHOLE.encode("utf-16"), "Save it as UTF-8"),
        pytest.param("#" * 2**21, "at most 1 MiB", id="large"),
        pytest.param("a = " + "[" * 9999, "nested too deeply", id="deep"),
        (f'target = "target"\n{TREE}', "names no table"),
        (f"{HEAD}scorring = 'f1'\n{TREE}", "Did you mean 'scoring'"),
        (f"{HEAD}scoring = 'f2'\n{TREE}", "not a measure"),
        (f"{HEAD}seed = 1.5\n{TREE}", "seed must be a whole number"),
        (f"{HEAD}folds = 3\n{TREE}", "folds must be a table"),
        (f"{HEAD}[folds]\ntime = 'when'\n{TREE}", "no column 'when'"),
        (f"{HEAD}{TREE}search = 'random'", "Put search above"),
        (f"{HEAD}[candidates]\nmodel = 'tree'", "[[candidates]] tables"),
        (f"{HEAD}{TREE}[[candidates]]\nmodel = 'baging'", "Did you mean 'bagging'"),
        (f"{HEAD}{TREE}{TREE}grid.depth = [1]", "candidate 2: DecisionTreeClassifier has no"),
        (f"{HEAD}{TREE}grid.max_depth = {{ integers = [9, 1] }}", "lower end first"),
    ],
)
def test_a_damaged_file_is_named_with_its_fault(sweep, content, message):
    result = sweep(content)
    assert result.exit_code != 0
    (line,) = result.stderr.strip().splitlines()
    assert "sweep.toml" in line
    assert message in line


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_the_example_files_describe_sound_candidates(path):
    file = SweepFile.read(str(path))
    columns = list(pd.read_parquet(file.address("data")).columns)
    candidates = file.build(file.entries.get("task", "classification"), columns)._candidates(0)
    assert len(candidates) >= 12
    for candidate in candidates:
        candidate.learner._check_parameters()


def test_a_killed_command_goes_on_from_its_finished_fits(sweep):
    content = f"{HEAD}{TREE}grid.min_samples_leaf = {list(range(1, 21))}"
    expected = json.loads(sweep(content, "--json").stdout)["results"]
    line = "-m dclassify sweep job/sweep.toml --checkpoint kept --threads 1"
    with subprocess.Popen([sys.executable, *line.split()], stdout=subprocess.DEVNULL) as process:
        while len(list(Path("kept").glob("trial-*.dcm"))) < 20 and process.poll() is None:
            time.sleep(0.005)
        process.kill()
    written = {path: path.stat().st_mtime_ns for path in Path("kept").glob("trial-*.dcm")}
    result = sweep(content, "--json --checkpoint kept")
    assert result.exit_code == 0, result.stderr
    resumed = json.loads(result.stdout)["results"]
    assert len(written) >= 20
    assert written == {path: path.stat().st_mtime_ns for path in written}
    for row, expected_row in zip(resumed, expected, strict=True):
        assert row | {"fit_seconds": 0} == expected_row | {"fit_seconds": 0}
