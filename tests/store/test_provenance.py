"""When and from what a model was trained."""

import json
import zipfile
from datetime import UTC, datetime

import pandas as pd

import dclassify as dc
from dclassify.data.provenance import name_source
from dclassify.store import fingerprint

TABLE = pd.DataFrame({"x": range(20), "y": ["low"] * 10 + ["high"] * 10})


def description(model, path):
    dc.save(model, path)
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("model.json"))


def test_a_file_records_it_apart_from_the_model(tmp_path):
    TABLE.to_csv(table := tmp_path / "table.csv", index=False)
    before = datetime.now(UTC).replace(microsecond=0)
    models = [dc.BaggingClassifier(n_estimators=2, random_state=0) for _ in range(2)]
    of_frame = description(models[0].fit(TABLE, "y"), tmp_path / "frame.dcm")
    of_file = description(models[1].fit(table, "y"), tmp_path / "file.dcm")
    found = dc.load(tmp_path / "file.dcm").schema_.provenance
    assert (found.source, found.n_rows, found.release) == (str(table), 20, dc.__version__)
    assert before <= datetime.fromisoformat(found.time) <= datetime.now(UTC)
    assert models[0].schema_.provenance.source == "pandas DataFrame"
    assert of_frame.pop("provenance") != of_file.pop("provenance")
    assert of_frame == of_file
    assert fingerprint([models[0]]) == fingerprint([models[1]])


def test_continued_training_replaces_it():
    model = dc.BoostingClassifier(n_estimators=1).fit(TABLE, "y")
    model.set_params(warm_start=True, n_estimators=2).fit(TABLE[2:], "y")
    assert model.schema_.provenance.n_rows == 18


def test_a_source_is_named_without_secrets():
    assert name_source("https://ann:invented@host/t.csv?sig=invented") == "https://host/t.csv"
    assert name_source(list("abcdefg")) == "a, b, c, d, e and 2 more"
