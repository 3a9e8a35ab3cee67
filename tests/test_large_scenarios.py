"""The large-data scripts, run small."""

import pandas as pd
import pytest

from scenarios import batch_scoring, beyond_memory, many_class_svm


@pytest.fixture
def flags(_two_workers, tmp_path):
    return [str(tmp_path / "table"), "--rows=2000", "--scheduler", _two_workers.scheduler.address]


def test_beyond_memory(flags):
    lines = beyond_memory.main([*flags, "--members=2", "--depth=3"])
    assert [line["model"] for line in lines] == list(beyond_memory.MODELS)
    assert all(line["accuracy"] > 0.6 and not line["workers restarted"] for line in lines)


def test_many_class_svm(flags):
    assert many_class_svm.main([*flags, "--classes=8"]) < 1.7  # guessing gives 2 at best


def test_batch_scoring(flags, tmp_path):
    batch_scoring.main([*flags, str(tmp_path / "scores")])
    scores, table = (pd.read_parquet(tmp_path / name) for name in ("scores", "table"))
    assert scores.index.tolist() == list(range(2000))
    assert scores["actual"].tolist() == table["target"].tolist()
    assert scores["correct"].mean() > 0.65
