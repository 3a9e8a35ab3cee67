import subprocess
import sys

import numpy as np
import pytest

import dclassify as dc
from tests.serving.models import MODELS, fitted, new_rows


@pytest.mark.parametrize("name", MODELS)
def test_it_answers_as_the_estimator_does_without_building_it(name, messy, tmp_path):
    model, rows = fitted(name, messy), new_rows(messy)
    dc.save(model, tmp_path / "m.dcm")
    predictor = dc.load_predictor(tmp_path / "m.dcm")
    if hasattr(model, "classes_"):
        np.testing.assert_array_equal(predictor.classes_, model.classes_)
        np.testing.assert_array_equal(predictor.predict(rows), model.predict(rows), strict=True)
        found, expected = predictor.predict_proba(rows), model.predict_proba(rows)
    else:
        found, expected = predictor.predict(rows), model.predict(rows)
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-12, strict=True)
    assert "estimator" not in vars(predictor)


def test_the_first_answer_imports_no_training_code(messy, tmp_path):
    model = fitted("costs", messy)
    row = {"size": 1.5, "noise": None, "colour": "red", "day": "2024-01-06", "shop": "new"}
    dc.save(model, tmp_path / "m.dcm")
    program = (
        "import sys, dclassify as dc\n"
        f"print(dc.load_predictor(sys.argv[1]).predict({row})[0])\n"
        "print({'dask', 'numba', 'scipy', 'sklearn', 'dclassify.base'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", program, tmp_path / "m.dcm"]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert output.splitlines() == [model.predict(row)[0], "set()"]


def test_a_large_table_gets_the_loaded_model_though_its_file_is_replaced(messy, tmp_path):
    model, rows = fitted("three classes", messy), new_rows(messy, 100)
    dc.save(model, tmp_path / "m.dcm")
    predictor = dc.load_predictor(tmp_path / "m.dcm")
    other = dc.NaiveBayesClassifier().fit(messy.drop(columns="amount"), "target")
    dc.save(other, tmp_path / "m.dcm")
    np.testing.assert_array_equal(predictor.predict_proba(rows), model.predict_proba(rows))
    replaced = dc.load_predictor(tmp_path / "m.dcm")
    np.testing.assert_array_equal(replaced.predict(rows[:2]), other.predict(rows[:2]))


def test_a_damaged_file_is_refused(messy, tmp_path):
    dc.save(fitted("tree", messy), path := tmp_path / "m.dcm")
    content = path.read_bytes()
    middle = len(content) // 2
    path.write_bytes(content[:middle] + bytes(200) + content[middle + 200 :])
    with pytest.raises(ValueError, match="damaged"):
        dc.load_predictor(path)
