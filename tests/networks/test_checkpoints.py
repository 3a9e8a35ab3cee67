"""A network that is stopped resumes from its checkpoint, and ends as if it had not been."""

import numpy as np
import pytest

import dclassify as dc
from dclassify.networks import mini_batch, sampling, solving
from dclassify.networks.backprop import _batch_inputs
from dclassify.networks.history import History


@pytest.mark.filterwarnings("ignore:Solver")
@pytest.mark.parametrize(
    ("kind", "solver", "sample_rows", "stop_at"),
    [
        (dc.NeuralNetworkClassifier, "adam", 400, 5),
        (dc.NeuralNetworkClassifier, "adam", 100, 9),
        (dc.NeuralNetworkClassifier, "rprop", 400, 5),
        (dc.NeuralNetworkClassifier, "lbfgs", 400, 5),
        (dc.RBFNetworkClassifier, "adam", 400, 5),
    ],
)
def test_a_stopped_fit_resumes(messy, tmp_path, monkeypatch, kind, solver, sample_rows, stop_at):
    monkeypatch.setattr(sampling, "MAX_SAMPLE_ROWS", sample_rows)
    monkeypatch.setattr(mini_batch, "_WORK_PER_STEP", 1)
    monkeypatch.setattr(solving, "_LEAST_SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(solving, "_WORK_PER_SAVE", 0)
    model = kind(solver=solver, max_iter=8, random_state=0)
    expected, history = model.fit(messy, "target").predict_proba(messy), model.history_
    add, added = History.add, []

    def add_or_stop(self, *record):
        added.append(len(self.records))
        if len(added) == stop_at + 1:
            raise RuntimeError("stopped")
        add(self, *record)

    monkeypatch.setattr(History, "add", add_or_stop)
    stop_at = min(stop_at, len(history) - 1)
    with pytest.raises(RuntimeError, match="stopped"):
        model.set_params(checkpoint=tmp_path).fit(messy, "target")
    np.testing.assert_array_equal(model.fit(messy, "target").predict_proba(messy), expected)
    assert added[stop_at + 1] >= stop_at - 1
    assert model.history_.equals(history)
    with pytest.raises(ValueError, match="other parameters"):
        model.set_params(weight_decay=0.25).fit(messy, "target")


@pytest.mark.filterwarnings("ignore:Solver")
@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_a_cluster_saves_the_same_network(messy, small_blocks, on_cluster, tmp_path, solver):
    model = dc.NeuralNetworkClassifier(4, solver=solver, max_iter=5, random_state=0)
    expected = model.fit(messy, "target").hidden_weights_
    with on_cluster():
        model.set_params(checkpoint=tmp_path).fit(messy, "target")
    np.testing.assert_array_equal(model.hidden_weights_, expected)
    assert (tmp_path / "solver.dcm").exists()


def test_a_rows_norm_is_added_up_in_order():
    """Any other order would vary with the row's place in memory, which differs after resuming."""
    row = np.array([[4096] + [1] * 63], np.float32)  # in float32, 4096 ** 2 + 1 is 4096 ** 2
    assert _batch_inputs(row, np.arange(1), True)[0, -1] == 4096**2
