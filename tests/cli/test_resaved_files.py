"""A table saved in another way trains the same model, and gets the same predictions."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dclassify as dc


@pytest.fixture(params=["numeric", "mixed"])
def sample(request, people):
    if request.param == "numeric":
        return people.drop(columns="zip").assign(label=(people["age"] > 50).astype(int))
    return people.assign(
        city=np.resize(["Zürich", "東京", "Washington, D.C."], len(people)),
        joined=pd.Timestamp("2024-01-01") + pd.to_timedelta(people["age"], "D"),
        income=people["income"].mask(people["age"] % 7 == 0),
    )


def grouped(frame):
    return frame.assign(income=frame["income"].map("{:,.2f}".format, na_action="ignore"))


def under_a_title(frame, path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame([["Members, 2024"]]).to_excel(book, header=False, index=False)
        frame.to_excel(book, index=False, startrow=2, startcol=1, na_rep="n/a")


SAVERS = {
    "windows.csv": lambda frame, path: frame.to_csv(
        path, index=False, encoding="utf-8-sig", lineterminator="\r\n", na_rep="NA"
    ),
    "continental.csv": lambda frame, path: frame.to_csv(
        path, index=False, sep=";", decimal=",", date_format="%d.%m.%Y"
    ),
    "american.tsv.gz": lambda frame, path: grouped(frame).to_csv(
        path, index=False, sep="\t", date_format="%m/%d/%Y", na_rep="?"
    ),
    "with-index.csv": lambda frame, path: frame.to_csv(path),
    "titled.xlsx": under_a_title,
    "numbers-as-text.xlsx": lambda frame, path: grouped(frame).to_excel(path, index=False),
    "stored.parquet": lambda frame, path: frame.to_parquet(path),
}


def test_the_way_of_saving_changes_neither_model_nor_predictions(run, sample):
    def outcome(name):
        run(f"train {name} --target label --model tree --out m.dcm")
        model = dc.load("m.dcm")
        model.schema_ = replace(model.schema_, reading=None, provenance=None)  # of the file
        dc.save(model, "plain.dcm")
        return Path("plain.dcm").read_bytes(), run(f"predict m.dcm {name}").stdout

    sample.to_csv("clean.csv", index=False)
    clean = outcome("clean.csv")
    for name, save in SAVERS.items():
        save(sample, name)
        assert outcome(name) == clean, name
