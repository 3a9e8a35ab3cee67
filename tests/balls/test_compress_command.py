import io
import shlex

import pandas as pd
import pytest
from click.testing import CliRunner

import dclassify as dc
from dclassify.balls.tree import DISTANCES
from dclassify.cli import compress, main


@pytest.fixture
def run(messy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    messy.assign(weight=2).to_parquet("table.parquet")
    return lambda line: CliRunner().invoke(main, shlex.split(line))


def test_compress_writes_the_balls_of_birch(run, messy):
    flags = "--max-balls 30 --scale minmax --distance manhattan --threshold 0.1"
    result = run(f"compress table.parquet --target target --weight weight --out b.parquet {flags}")
    birch = dc.Birch(max_balls=30, scale="minmax", distance="manhattan", threshold=0.1)
    expected = birch.fit(messy, "target", sample_weight=[2] * 400).balls_
    pd.testing.assert_frame_equal(pd.read_parquet("b.parquet"), expected, check_dtype=False)
    assert "for 400 rows" in result.stderr


def test_compress_prints_csv_and_needs_no_target(run):
    balls = pd.read_csv(io.StringIO(run("compress table.parquet --max-balls 5").stdout))
    assert balls["count"].sum() == 400
    assert "class" not in balls


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--target targt", "'target'"),
        ("--target target --max-balls 2", "too few for 3 classes"),
        ("--target weight --weight weight", "cannot be both"),
        ("--out table.parquet", "would replace an input"),
        ("--out balls.txt", ".parquet"),
    ],
)
def test_mistakes_get_a_message(run, flags, message):
    result = run(f"compress table.parquet {flags}")
    assert result.exit_code != 0
    assert message in result.stderr


def test_the_command_offers_every_distance():
    assert tuple(compress.DISTANCES) == DISTANCES


def test_the_machine_is_trained_as_sbm(run):
    result = run("train table.parquet --target target --model sbm --set max_balls=60 --out m.dcm")
    assert "for 400 rows" in result.stdout
    assert len(dc.load("m.dcm").balls_) <= 60
