import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from dclassify.cli import main


@pytest.fixture
def people(tmp_path, monkeypatch):
    """A small mixed table, saved as people.csv in the working folder."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "age": random.integers(18, 80, 120),
            "income": random.normal(30_000, 9_000, 120).round(2),
            "zip": random.choice(["01234", "20500", "00501"], 120),
        }
    )
    frame["label"] = np.where((frame["age"] > 50) | (frame["zip"] == "01234"), "yes", "no")
    monkeypatch.chdir(tmp_path)
    frame.to_csv("people.csv", index=False)
    return frame


@pytest.fixture
def run(people):
    """Run a command line that must succeed."""

    def invoke(line):
        result = CliRunner().invoke(
            main, ["--traceback", *shlex.split(line)], catch_exceptions=False
        )
        assert result.exit_code == 0, result.stderr
        return result

    return invoke


@pytest.fixture
def refusal(people):
    """Run a command line that must fail briefly, and give its message."""

    def invoke(line):
        result = CliRunner().invoke(main, shlex.split(line))
        assert isinstance(result.exception, SystemExit)
        assert result.stdout == ""
        message = result.stderr[result.stderr.index("Error: ") :]
        assert len(message.splitlines()) == 1
        return message

    return invoke
