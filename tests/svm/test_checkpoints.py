import dask
import numpy as np
import pytest

import dclassify as dc
from dclassify.balls.refit import Refit
from dclassify.svm import base, training
from scenarios.synthetic import make_arrays
from tests.shared.estimators import answers, fit, task

X, y = make_arrays(900, 4, 4)


def interrupt(*_):
    raise KeyboardInterrupt


@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "NuSVR"])
def test_a_finished_fit_is_read_back_with_its_metric(name, messy, monkeypatch, tmp_path):
    table, settings = task(name, messy), {"scale": "learned", "checkpoint": tmp_path}
    expected = answers(fit(name, table, **settings), table)
    monkeypatch.delattr(training, "fit_machine")
    monkeypatch.delattr(base, "learn_metric")
    assert answers(fit(name, table, **settings), table).equals(expected)
    with pytest.raises(ValueError, match="other parameters"):
        fit(name, table, gamma=2, **settings)
    with pytest.raises(ValueError, match="other data"):
        fit(name, table[1:], **settings)


def test_finished_pairs_are_not_trained_again(monkeypatch, tmp_path):
    expected = dc.SVC().fit(X, y).dual_coef_
    fitted, limit, fit_machine = [], 4, training.fit_machine

    def counted(formulation, rows):
        if len(fitted) == limit:
            raise KeyboardInterrupt
        fitted.append(rows)
        return fit_machine(formulation, rows)

    monkeypatch.setattr(training, "fit_machine", counted)
    monkeypatch.setattr(training, "_GROUP_ROWS", 1)
    with dask.config.set({"dclassify.threads": 1}):
        with pytest.raises(KeyboardInterrupt):
            dc.SVC(checkpoint=tmp_path).fit(X, y)
        limit = None
        assert np.array_equal(dc.SVC(checkpoint=tmp_path).fit(X, y).dual_coef_, expected)
    assert len(fitted) == 6


@pytest.mark.parametrize("machine", [dc.SupportBallMachine, dc.SupportBallRegressor])
def test_a_ball_machine_goes_on_from_its_balls(machine, monkeypatch, tmp_path):
    expected = machine(max_balls=100).fit(X, y)
    model = machine(max_balls=100, checkpoint=tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(Refit, "run", interrupt)
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y)
    monkeypatch.setattr(machine, "_train_on_balls", interrupt)
    assert model.fit(X, y).predict_table(X).equals(expected.predict_table(X))
    assert model.balls_.equals(expected.balls_)
    monkeypatch.setattr(Refit, "run", interrupt)
    assert model.fit(X, y).predict_table(X).equals(expected.predict_table(X))
