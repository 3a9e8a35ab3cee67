import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from dclassify.evaluation import evaluate
from tests.evaluation.given import GivenNumbers, scores_of


def noisy_table(targets, offset=0.0, n_rows=500):
    rng = np.random.default_rng(0)
    actual = offset + rng.normal(size=(n_rows, len(targets))) * (1 + np.arange(len(targets)))
    frame = pd.DataFrame(actual + rng.normal(0.1, 0.5, actual.shape)).add_prefix("s")
    return frame.assign(**dict(zip(targets, actual.T, strict=True)), w=rng.random(n_rows))


@pytest.mark.parametrize("targets", [["y"], ["y", "z"]])
@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("partitions", [None, 3])
def test_measures_equal_scikit_learn(targets, offset, partitions):
    frame = noisy_table(targets, offset)
    data = dd.from_pandas(frame, npartitions=partitions) if partitions else frame
    with dask.config.set({"dclassify.block-rows": 64}):
        found = evaluate(GivenNumbers().fit(targets), data, sample_weight="w")
    pair, weighted = (frame[targets].to_numpy(), scores_of(frame)), {"sample_weight": frame["w"]}
    expected = {
        "rmse": metrics.root_mean_squared_error(*pair, **weighted),
        "mse": metrics.mean_squared_error(*pair, **weighted),
        "mae": metrics.mean_absolute_error(*pair, **weighted),
        "r2": metrics.r2_score(*pair, **weighted),
        "max_error": np.abs(pair[0] - pair[1]).max(),
        "undecided": 0,
    }
    assert found.measures == pytest.approx(expected, rel=1e-7 if offset else 1e-12)
    each = metrics.r2_score(*pair, **weighted, multioutput="raw_values")
    np.testing.assert_allclose(found.per_target["r2"], each)


def test_several_targets_are_matched_by_name():
    frame, model = noisy_table(["y", "z"]), GivenNumbers().fit(["y", "z"])
    expected = evaluate(model, frame).measures
    assert evaluate(model, frame, ["z", "y"]).measures == expected
    assert evaluate(model, frame[["s0", "s1"]], frame[["z", "y"]]).measures == expected
    with pytest.raises(ValueError, match="predicts 2 target"):
        evaluate(model, frame, "y")


@pytest.mark.parametrize(("predicted", "r2"), [(0.1, 1), (0.2, 0)])
def test_a_constant_target(predicted, r2):
    frame = noisy_table(["y"]).assign(y=0.1, s0=predicted)
    with dask.config.set({"dclassify.block-rows": 64}):
        assert evaluate(GivenNumbers().fit(["y"]), frame, "y", "w").measures["r2"] == r2


def test_undecided_rows_are_counted_and_left_out_of_the_errors():
    frame = pd.DataFrame({"s0": [np.nan, np.nan, 1, 5], "y": [9.0, 9, 2, 2]})
    with dask.config.set({"dclassify.block-rows": 2}):
        found = evaluate(GivenNumbers().fit(["y"]), frame)
    assert (found.measures["undecided"], found.measures["mae"]) == (0.5, 2)
    assert not hasattr(found, "confusion")


def test_the_sample_for_pictures_is_bounded():
    found = evaluate(GivenNumbers().fit(["y"]), noisy_table(["y"], n_rows=20_000))
    assert 1800 < len(found.sample) < 2200
    assert found.to_dict()["n_rows"] == 20_000
