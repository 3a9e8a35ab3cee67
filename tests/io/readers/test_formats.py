"""Every format and library gives the model that the same rows give in pandas."""

import io
import uuid
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from sklearn.datasets import dump_svmlight_file

import dclassify as dc
from dclassify.io.readers import datasets


def written(name, write):
    def make(frame, folder):
        write(frame, folder / name)
        return folder / name

    return make


def write_arff(frame, path):
    kinds = {"colour": "string", "day": "date", "target": "{low,mid,top}"}
    head = "".join(f"@attribute {name} {kinds.get(name, 'numeric')}\n" for name in frame)
    rows = frame.to_csv(index=False, header=False, na_rep="?")
    path.write_text(f"@relation messy\n{head}@data\n{rows}")


def halves(frame, folder):
    frame[:150].to_csv(folder / "b.csv", index=False)
    frame[150:].to_csv(folder / "a.csv", index=False)
    return [folder / "b.csv", folder / "a.csv"]


def dataset(frame, folder):
    frame.to_parquet(folder / "t.parquet")
    return ds.dataset(folder)


SOURCES = {
    "list": halves,
    "hive": written("t", lambda frame, path: frame.to_parquet(path, partition_cols=["site"])),
    "delta": written(
        "t", lambda frame, path: pytest.importorskip("deltalake").write_deltalake(path, frame)
    ),
    "feather": written("t.feather", pd.DataFrame.to_feather),
    "orc": written("t.orc", pd.DataFrame.to_orc),
    "json": written(
        "t.jsonl.gz",
        lambda frame, path: frame.to_json(path, orient="records", lines=True, date_format="iso"),
    ),
    "arff": written("t.arff", write_arff),
    "polars": lambda frame, _: pytest.importorskip("polars").from_pandas(frame),
    "lazy polars": lambda frame, _: pytest.importorskip("polars").from_pandas(frame).lazy(),
    "duckdb": lambda frame, _: pytest.importorskip("duckdb").from_arrow(pa.table(frame)),
    "dataset": dataset,
    "filtered dataset": lambda frame, folder: dataset(frame, folder).filter(ds.field("site") > 0),
    "stream": lambda frame, _: pa.table(frame).to_reader(100),
}


def assert_same_model(make_source, frame, target, on_cluster):
    expected = dc.DecisionTreeClassifier(random_state=0).fit(frame, target)
    local = dc.DecisionTreeClassifier(random_state=0).fit(make_source(), target)
    with on_cluster():
        remote = dc.DecisionTreeClassifier(random_state=0).fit(make_source(), target)
        predicted = np.asarray(expected.predict(make_source()))
    np.testing.assert_array_equal(predicted, expected.predict(frame))
    for model in (local, remote):
        assert model.schema_.columns == expected.schema_.columns
        assert model.describe() == expected.describe()
        np.testing.assert_array_equal(model.predict_proba(frame), expected.predict_proba(frame))


@pytest.mark.parametrize("name", SOURCES)
def test_each_source_gives_the_model_of_its_rows(name, messy, tmp_path_factory, on_cluster):
    frame = messy.drop(columns="amount").assign(site=np.repeat([1, 2], 200))

    def make_source():
        return SOURCES[name](frame, tmp_path_factory.mktemp("source"))

    assert_same_model(make_source, frame, "target", on_cluster)


def test_libsvm_gives_the_model_of_its_rows(tmp_path, saved, columns_of, on_cluster):
    values = np.random.default_rng(0).integers(0, 3, (100, 3)) / 2
    frame = pd.DataFrame(values, columns=["x1", "x2", "x3"]).assign(label=values.argmax(axis=1))
    dump_svmlight_file(values, frame["label"], str(path := tmp_path / "a9a"), zero_based=False)
    assert_same_model(lambda: path, frame, "label", on_cluster)
    schema = dc.DecisionTreeClassifier().fit(path, "label").schema_
    short = columns_of(saved("1 2:0.5\n", "new.svm"), schema=schema)
    assert short == {"label": [1], "x1": [0], "x2": [0.5], "x3": [0]}


def test_a_long_stream_is_kept_in_parts(monkeypatch, cluster):
    monkeypatch.setattr(datasets, "PARTITION_BYTES", 2000)
    table = dc.read_table(pa.table({"n": range(1000)}).to_reader(100))
    assert table.npartitions == 5
    assert table["n"].compute().tolist() == list(range(1000))


def test_arff_rows_may_be_quoted_or_sparse(saved, columns_of):
    head = "% About\n@RELATION r\n@ATTRIBUTE 'a b' REAL\n@attribute c {0, 'x, y', é}\n@DATA\n"
    table = columns_of(saved(head + "?, 'x, y'\n% note\n{0 2.5}\n1,é\n", "table.txt"))
    assert table == {"a b": [None, 2.5, 1], "c": ["x, y", "0", "é"]}


def test_json_fields_may_come_late_and_widen(saved, columns_of, small_pieces):
    content = '{"x": 1, "zip": "007"}\n' * 60 + '{"x": 1.5, "day": "2024-01-31"}\n'
    table = columns_of(saved(content, "table.jsonl"))
    assert [values[0] for values in table.values()] == [1, "007", None]
    assert [values[-1] for values in table.values()] == [1.5, None, datetime(2024, 1, 31)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.json", '[{"x": 1}, {"x": 2}]', "lines=True"),
        ("t.jsonl", '{"x": 1}\n{"x": "a"}\n', "line 2 cannot be read as JSON Lines"),
        ("t.arff", "@relation r\n@attribute x real\n@data\n1\n1,2\n", "line 5 does not fit"),
        ("t.libsvm", "1 2:1 1:1\n", "rising indexes"),
        ("t.libsvm", "1 999999999:1\n", "the limit is"),
        ("t.feather", "ARROW1\0\0", "is damaged"),
        ("t.pkl", b"\x80\x05", "pickle format"),
        ("t.xml", "<?xml version='1.0'?>\n<a>\n", "XML or HTML format"),
        ("t.avro", "Obj\x01", "Export it as Parquet"),
    ],
)
def test_what_cannot_be_read_is_refused_in_its_format_s_words(saved, name, content, message):
    with pytest.raises(ValueError, match=message):
        dc.read_table(saved(content, name))


def test_json_dates_may_have_any_spelling(saved, columns_of):
    content = '{"day": "31/01/2024", "code": "20240131"}\n{"day": "01/02/2024", "code": null}\n'
    days = [datetime(2024, 1, 31), datetime(2024, 2, 1)]
    assert columns_of(saved(content, "t.jsonl")) == {"day": days, "code": ["20240131", None]}


def test_json_may_have_python_s_nan(saved, columns_of):
    table = columns_of(saved('{"x": NaN, "y": "a NaN"}\n{"x": 1.5, "y": "b"}\n', "t.jsonl"))
    assert table == {"x": [None, 1.5], "y": ["a NaN", "b"]}


@pytest.mark.parametrize("write", ["to_parquet", "to_feather", "to_excel"])
def test_a_binary_file_that_is_named_as_text_is_known_by_its_bytes(saved, columns_of, write):
    options = {"index": False} if write == "to_excel" else {}
    getattr(pd.DataFrame({"x": [1, 2]}), write)(content := io.BytesIO(), **options)
    assert columns_of(saved(content.getvalue(), "t.csv")) == {"x": [1, 2]}


def test_polars_lists_of_text_and_arrow_uuids(columns_of):
    rows = pytest.importorskip("polars").LazyFrame({"tags": [["a", "b"]]})
    assert list(columns_of(rows)["tags"][0]) == ["a", "b"]
    key = uuid.UUID(int=7)
    stream = pa.table({"key": pa.array([key.bytes, None], pa.uuid())}).to_reader()
    assert columns_of(stream) == {"key": [str(key), None]}
