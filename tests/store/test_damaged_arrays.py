"""A file with a damaged array is refused. It never crashes a kernel or answers wrongly."""

import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest

import dclassify as dc
from dclassify.store.codec import array_digest
from tests.shared.estimators import answers, every_estimator, fit, task


def damaged_forms(array, random):
    """With another shape or type, and with an index out of range."""
    if array.ndim and array.size:
        yield "shorter", array[:-1]
        yield "with another axis", array[None]
    if array.ndim > 1 and array.size:
        yield "narrower", array[..., :-1]
    if array.dtype.kind == "i" and array.size:
        for wild in (np.iinfo(array.dtype).max, np.iinfo(array.dtype).min):
            changed = array.copy()
            changed.flat[random.integers(array.size)] = wild
            yield f"holding {wild}", changed


def places(node, path=""):
    """Each reference to an array in a description, with the keys that lead to it."""
    if isinstance(node, dict) and list(node) == ["array"]:
        yield path, node
    elif isinstance(node, dict):
        own = node.get("estimator") or node.get("record") or ""
        for key, each in node.items():
            yield from places(each, f"{own if isinstance(own, str) and own else path}.{key}")
    elif isinstance(node, list):
        for each in node:
            yield from places(each, path)


def write(path, entries, description, key, array):
    content = io.BytesIO()
    np.lib.format.write_array(content, array, version=(2, 0))
    changed = {"model.json": json.dumps(description), f"{key}.npy": content.getvalue()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, each in (entries | changed).items():
            archive.writestr(name, each)


@every_estimator
@pytest.mark.usefixtures("light_portfolio")
def test_every_array_is_checked(name, messy, tmp_path):
    table, path, random = task(name, messy), tmp_path / "m.dcm", np.random.default_rng(0)
    dc.save(model := fit(name, table), path)
    expected = answers(model, table[:60])
    with zipfile.ZipFile(path) as archive:
        entries = {each: archive.read(each) for each in archive.namelist()}
    description = json.loads(entries["model.json"])
    unnoticed = []
    for place, node in dict(places(description)).items():
        key = node["array"]
        array = np.load(io.BytesIO(entries[f"{key}.npy"]))
        for how, changed in damaged_forms(array, random):
            # The digest is made to fit, so that the model's own checks must find the fault.
            node["array"] = array_digest(changed)
            write(path, entries, description, node["array"], changed)
            try:
                loaded = dc.load(path)
            except ValueError:
                continue
            # A count or a label may be any number, if it changes no answer.
            if "holding" not in how or not _answers_equal(loaded, table[:60], expected):
                unnoticed.append(f"{place} {how}")
        node["array"] = key
    assert unnoticed == []


def _answers_equal(model, table, expected):
    found = answers(model, table)
    return found.equals(expected) if hasattr(model, "predict_table") else True


def test_an_array_must_match_its_digest(tmp_path):
    path = tmp_path / "m.dcm"
    dc.save(dc.DecisionTreeRegressor().fit(pd.DataFrame({"x": [1, 2]}), [3.0, 4.0]), path)
    with zipfile.ZipFile(path) as archive:
        entries = {each: archive.read(each) for each in archive.namelist()}
    description = json.loads(entries["model.json"])
    for _, node in places(description):
        changed = np.load(io.BytesIO(entries[f"{node['array']}.npy"]))
        if changed.size:
            changed.reshape(-1).view(np.uint8)[0] ^= 1
            write(path, entries, description, node["array"], changed)
            with pytest.raises(ValueError, match="differs from its digest"):
                dc.load(path)
