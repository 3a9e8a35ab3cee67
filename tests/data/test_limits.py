"""Input past each limit is tried in a process that has little memory and time to spend on it."""

import json
import resource
import subprocess
import sys
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import dclassify as dc

SPARE_BYTES = 2**30
SPARE_CPU_SECONDS = 20


def fit(features, labels, model=None):
    (model or dc.DecisionTreeClassifier()).fit(features, labels)


def columns_in_an_array():
    fit(np.broadcast_to(0.0, (10**6, 100_001)), np.zeros(10**6))


def columns_in_a_file():
    Path("wide.csv").write_text(("x," * 100_000 + "x\n") + ("1," * 100_000 + "1\n") * 2)
    dc.read_table("wide.csv")


def classes():
    rows = np.arange(10**6)
    fit(rows[:, None], rows % 100_000)


def class_pairs():
    rows = np.arange(20_000)
    fit(rows[:, None], rows % 2_000, dc.SVC())


def levels():
    rows = np.arange(400_000)
    with warnings.catch_warnings(action="error", category=UserWarning):
        fit(pd.DataFrame({"word": (rows // 2).astype(str), "x": rows}), rows % 2)


def load_claiming(name, size):
    with zipfile.ZipFile("large.dcm", "w") as archive:
        archive.writestr("model.json", "{}")
        archive.writestr("array.npy", "")
        archive.getinfo(name).file_size = size
    dc.load("large.dcm")


def model_arrays():
    load_claiming("array.npy", 17 * 2**30)


def model_description():
    load_claiming("model.json", 2**30)


REFUSALS = {
    columns_in_an_array: "100,001 columns; the limit is 100,000",
    columns_in_a_file: "100,001 columns, and the limit is 100,000",
    classes: "more than 2,000 classes",
    class_pairs: "at most 1,000 classes",
    levels: "'word' is left out: it has more than 100,000",
    model_arrays: "16 GiB in all",
    model_description: "512 MiB of description",
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    return json.loads(subprocess.check_output([sys.executable, __file__], cwd=folder))


@pytest.mark.parametrize("attempt", REFUSALS)
def test_input_past_a_limit_is_refused_at_once(outcomes, attempt):
    assert REFUSALS[attempt] in outcomes[attempt.__name__]


def try_all_under_caps():
    for name in ("DecisionTreeClassifier", "SVC", "read_table"):
        getattr(dc, name)  # imports are not what is capped
    process = psutil.Process()
    memory = process.memory_info().data + SPARE_BYTES
    seconds = int(sum(process.cpu_times()[:2])) + SPARE_CPU_SECONDS
    resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
    messages = {}
    for attempt in REFUSALS:
        try:
            attempt()
        except (ValueError, UserWarning) as error:
            messages[attempt.__name__] = str(error)
    print(json.dumps(messages))


if __name__ == "__main__":
    try_all_under_caps()
