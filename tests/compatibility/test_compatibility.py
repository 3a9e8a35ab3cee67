"""Programs and files from earlier releases keep working."""

import re
import shutil

import pandas as pd
import pytest
from click.testing import CliRunner

import dclassify as dc
from dclassify.cli import main
from dclassify.store.archive import FORMAT_VERSION
from tests.compatibility.record import HERE, INTERFACE, TABLE, checkpointed, interface
from tests.compatibility.unfinished import fit_weighted, unfinished
from tests.shared.estimators import ESTIMATORS, answers, task

HINT = "run `python -m tests.compatibility.record`"


def stored(pattern):
    paths = sorted(HERE.glob(f"format_*/{pattern}"))
    return pytest.mark.parametrize("path", paths, ids=lambda path: str(path.relative_to(HERE)))


def assert_answers(model, name, expected):
    found = answers(model, task(name, pd.read_parquet(TABLE)))
    recorded = pd.read_parquet(expected)
    if "format_1" in expected.parts and name == "RuleClassifier":
        # These columns held filler then. tests/rules checks their right values.
        found, recorded = (t.filter(regex="^(?!confidence_)") for t in (found, recorded))
    # Another CPU may round a matrix product differently.
    pd.testing.assert_frame_equal(found, recorded, check_dtype=False, rtol=1e-4, atol=1e-4)


def test_the_interface_only_grows():
    recorded, present = set(INTERFACE.read_text().splitlines()), interface()
    assert not recorded - present, "these are released, and must keep working"
    assert not present - recorded, HINT


def test_each_import_in_the_manual_is_recorded():
    manual = "".join(page.read_text() for page in (HERE.parents[1] / "docs").rglob("*.md"))
    imports = re.findall(r"^from (dclassify\S*) import (.+)", manual, re.MULTILINE)
    taught = {f"{module}.{name}" for module, names in imports for name in names.split(", ")}
    assert taught <= set(INTERFACE.read_text().splitlines())


def test_every_estimator_has_a_stored_model():
    assert {path.stem for path in HERE.glob(f"format_{FORMAT_VERSION}/*.dcm")} == set(ESTIMATORS), (
        HINT
    )


@stored("*.dcm")
def test_a_stored_model_predicts_as_it_did(path):
    model = dc.load(path)
    assert path.stem in model.describe()
    assert_answers(model, path.stem, path.with_suffix(".parquet"))


@stored("rules.*")
def test_a_stored_rule_table_predicts_as_it_did(path):
    table = task("RuleClassifier", pd.read_parquet(TABLE))
    model = dc.RuleClassifier(rules=path).fit(table, "target")
    assert_answers(model, "RuleClassifier", path.with_name("RuleClassifier.parquet"))


@stored("checkpoints")
def test_stored_checkpoints_resume(path, tmp_path):
    folder = shutil.copytree(path, tmp_path / "checkpoints")
    before = {file: file.stat().st_mtime_ns for file in folder.rglob("*.dcm")}
    for name, job in checkpointed(folder).items():
        job.fit(task("BaggingClassifier", pd.read_parquet(TABLE)), "target")
        assert_answers(job, "BaggingClassifier", path / f"{name}.parquet")
    assert {file: file.stat().st_mtime_ns for file in folder.rglob("*.dcm")} == before


@stored("unfinished/*.parquet")
def test_an_unfinished_job_ends_as_its_release_would_have_ended_it(path, tmp_path):
    folder = shutil.copytree(path.with_suffix(""), tmp_path / path.stem)
    before = {file: file.stat().st_mtime_ns for file in folder.iterdir()}
    job = unfinished(tmp_path)[path.stem]
    fit_weighted(job, task("BaggingClassifier", pd.read_parquet(TABLE)))
    assert_answers(job, "BaggingClassifier", path)
    assert {file: file.stat().st_mtime_ns for file in before} == before
    assert len(list(folder.iterdir())) <= 2 * len(before)  # no piece came back under a new name


@stored("sweep.toml")
def test_a_stored_sweep_file_runs(path):
    result = CliRunner().invoke(main, ["sweep", str(path)])
    assert result.exit_code == 0, result.output
    assert "max_depth" in result.stdout
