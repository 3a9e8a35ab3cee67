import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import dclassify as dc
from dclassify.cli import main
from scenarios.benchmarks.serving import onnx_inputs
from tests.serving.models import MODELS, fitted, new_rows, tree

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


def run(path, rows):
    session = onnxruntime.InferenceSession(path)
    return session.run(None, onnx_inputs(session, rows))


@pytest.mark.parametrize("name", MODELS)
def test_onnxruntime_answers_as_the_model_does(name, messy, tmp_path):
    model = fitted(name, messy)
    dc.to_onnx(model, path := tmp_path / "m.onnx")
    onnx.checker.check_model(path, full_check=True)
    for rows in (new_rows(messy, 200), new_rows(messy)[:1]):
        predicted, *probabilities = run(path, rows)
        if probabilities:
            np.testing.assert_allclose(probabilities[0], model.predict_proba(rows), atol=1e-12)
            assert predicted.tolist() == model.predict(rows).tolist()
        else:
            np.testing.assert_allclose(predicted, model.predict(rows), atol=1e-10, strict=True)


def test_the_parts_of_a_date_hold_across_centuries(tmp_path):
    times = pd.DataFrame({"at": pd.date_range("1890-01-01", "2110-01-01", periods=3000)})
    parts = times["at"].dt
    model = dc.DecisionTreeRegressor().fit(times, parts.month + parts.day_of_week + parts.hour)
    assert model.schema_.n_columns == 4
    dc.to_onnx(model, tmp_path / "m.onnx")
    later = times + pd.Timedelta(days=12, hours=5)
    np.testing.assert_allclose(run(tmp_path / "m.onnx", later)[0], model.predict(later))


@pytest.mark.parametrize(
    ("model", "part"),
    [
        (dc.CalibratedClassifier(dc.NaiveBayesClassifier(), cv=2), "NaiveBayesClassifier is not"),
        (dc.BaggingClassifier(dc.NaiveBayesClassifier(), 2), "members .* NaiveBayesClassifier"),
        (tree(unmatched="undecided"), "unmatched='undecided'"),
    ],
)
def test_what_cannot_be_exported_is_named(model, part, messy, tmp_path):
    with pytest.raises(ValueError, match=part):
        dc.to_onnx(model.fit(messy, "target"), tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_the_command(messy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dc.save(model := fitted("costs", messy), "m.dcm")
    assert CliRunner().invoke(main, ["export", "m.dcm", "--out", "m.onnx"]).exit_code == 0
    rows = new_rows(messy)
    assert run("m.onnx", rows)[0].tolist() == model.predict(rows).tolist()
    notes = {each.key: json.loads(each.value) for each in onnx.load("m.onnx").metadata_props}
    assert notes["classes"] == ["low", "mid", "top"]
    assert ".onnx" in CliRunner().invoke(main, ["export", "m.dcm", "--out", "m.dcm"]).stderr
