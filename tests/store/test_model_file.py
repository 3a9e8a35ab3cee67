import datetime
import decimal
import io
import json
import pickle
import resource
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import dclassify as dc
from dclassify.store.archive import read_stored, write_archive

ROWS = pd.DataFrame({"x": [1.0, 2.0], "colour": ["red", "blue"]})


@pytest.fixture(scope="module")
def model():
    return dc.DecisionTreeClassifier().fit(ROWS, ["a", "b"])


@pytest.fixture
def path(model, tmp_path):
    dc.save(model, tmp_path / "m.dcm")
    return tmp_path / "m.dcm"


def rewrite(path, change):
    """Let `change` edit the dict of a zip's entries."""
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    change(entries)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, content)


def redescribe(path, change):
    def edit(entries):
        description = json.loads(entries["model.json"])
        change(description)
        entries["model.json"] = json.dumps(description)

    rewrite(path, edit)


def first_array(entries):
    return next(name for name in entries if name.endswith(".npy"))


LEAVES = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | st.binary()
    | st.dates()
    | st.decimals(allow_nan=False)
)
VALUES = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(LEAVES, inner),
    max_leaves=8,
)


def round_trip(value):
    write_archive(value, "memory://round-trip.dcm")
    return read_stored("memory://round-trip.dcm", {}).value


@given(VALUES)
def test_any_plain_value_comes_back_as_it_was(value):
    assert repr(round_trip(value)) == repr(value)


@given(arrays.arrays(arrays.scalar_dtypes(), arrays.array_shapes(min_dims=0, min_side=0)))
def test_any_array_comes_back_bit_for_bit(array):
    for found, kept in zip(round_trip([array, array.T]), [array, array.T], strict=True):
        assert (found.dtype, found.shape) == (kept.dtype, kept.shape)
        assert found.tobytes() == kept.tobytes()


def test_a_frame_keeps_its_types_and_index(messy):
    frame = messy.set_index(["target", "noise"]).assign(count=pd.array([1, None] * 200, "Int64"))
    pd.testing.assert_frame_equal(round_trip(frame), frame)


@pytest.mark.parametrize(
    "labels",
    [
        [True, False],
        ["=1+1", "東京"],
        [b"yes", b"no"],
        [1, "other"],
        [decimal.Decimal(1), decimal.Decimal(2)],
        [datetime.date(2024, 1, 1), datetime.date(2024, 1, 2)],
        [datetime.time(9), datetime.time(17)],
        np.array([2**63 + 1, 2**63 + 2], np.uint64),
        pd.date_range("2024", periods=2, tz="Asia/Tokyo"),
        pd.to_timedelta([1, 2], "D"),
        pd.period_range("2024", periods=2, freq="Q"),
        pd.cut([1, 5], 2),
    ],
    ids=lambda labels: type(labels[0]).__name__,
)
def test_labels_of_any_type_are_stored(labels, tmp_path):
    frame = ROWS.assign(label=labels)
    dc.save(dc.DecisionTreeClassifier().fit(frame, "label"), tmp_path / "m.dcm")
    result = dc.load(tmp_path / "m.dcm").predict_table(frame)
    assert result["predicted"].tolist() == frame["label"].tolist()
    assert result["correct"].all()


def test_a_path_is_stored_as_text():
    assert round_trip(Path("runs/first")) == "runs/first"


def test_the_same_model_gives_the_same_bytes(path, tmp_path):
    dc.save(dc.load(path), tmp_path / "again.dcm")
    assert (tmp_path / "again.dcm").read_bytes() == path.read_bytes()


def test_a_truncated_file_is_refused(path):
    content = path.read_bytes()
    for size in range(0, len(content), 37):
        path.write_bytes(content[:size])
        with pytest.raises(ValueError, match=r"m\.dcm is (damaged or incomplete|not a dclassify)"):
            dc.load(path)


def test_a_changed_byte_is_refused_or_harmless(path, model):
    content = path.read_bytes()
    refusals = []
    for position in range(0, len(content), 7):
        damaged = bytearray(content)
        damaged[position] ^= 1 << position % 8
        path.write_bytes(damaged)
        try:
            loaded = dc.load(path)
        except ValueError as error:
            refusals.append(str(error))
        else:
            dc.save(loaded, path)
            assert path.read_bytes() == content
    assert len(refusals) > len(content) / 7 / 2
    assert all("m.dcm" in refusal for refusal in refusals)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: path.write_bytes(pickle.dumps({"model": 1})),
        lambda path: path.write_text("x,label\n1,a\n"),
        lambda path: rewrite(path, lambda entries: entries.pop("model.json")),
        lambda path: redescribe(path, lambda description: description.update(format="other")),
    ],
)
def test_another_program_s_file_is_refused(path, write):
    write(path)
    with pytest.raises(ValueError, match="not a dclassify model file"):
        dc.load(path)


def test_a_newer_format_asks_for_an_upgrade(path):
    redescribe(path, lambda description: description.update(version=99))
    with pytest.raises(ValueError, match=r"format version 99.*Upgrade"):
        dc.load(path)


def test_a_later_release_s_parameter_asks_for_an_upgrade(path):
    def add_parameter(description):
        description["written_by"] = "99.0"
        description["objects"][-1]["parameters"]["novelty"] = 1

    redescribe(path, add_parameter)
    with pytest.raises(ValueError, match=r"written by dclassify 99\.0.*novelty.*Upgrade"):
        dc.load(path)


def test_only_estimators_are_built(path):
    redescribe(path, lambda description: description["objects"][-1].update(estimator="connect"))
    with pytest.raises(ValueError, match="holds a connect"):
        dc.load(path)


def test_a_pickled_array_is_not_loaded(path):
    pickled = io.BytesIO()
    np.lib.format.write_array(pickled, np.array([{}]), version=(2, 0), allow_pickle=True)
    rewrite(path, lambda entries: entries.update({first_array(entries): pickled.getvalue()}))
    with pytest.raises(ValueError, match="damaged"):
        dc.load(path)


def test_an_array_that_claims_terabytes_is_not_allocated(path):
    header = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_2_0(header, claim)
    rewrite(path, lambda entries: entries.update({first_array(entries): header.getvalue()}))
    with pytest.raises(ValueError, match="wrong size"):
        dc.load(path)


def test_a_function_comes_from_the_caller_or_fails_when_called():
    missing = round_trip(round)
    with pytest.raises(ValueError, match="needs the function 'round'"):
        missing(1.5)
    assert read_stored("memory://round-trip.dcm", {"round": abs}).value is abs


def test_a_write_that_runs_out_of_room_leaves_the_earlier_file(path, messy):
    before = path.read_bytes()
    larger = dc.DecisionTreeClassifier().fit(messy, "target")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            dc.save(larger, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_mistaken_saves_and_loads_are_named(path, model):
    with pytest.raises(TypeError, match="model and then a path"):
        dc.save(path, model)
    with pytest.raises(ValueError, match="not fitted"):
        dc.save(dc.DecisionTreeClassifier(), path)
    with pytest.raises(FileNotFoundError, match="folder"):
        dc.save(model, path.parent / "absent" / "m.dcm")
    with pytest.raises(FileNotFoundError, match="no model file"):
        dc.load(path.parent)
    assert dc.load(path).predict(ROWS).tolist() == ["a", "b"]
