import dask
import numpy as np
import pytest

import dclassify as dc
from dclassify.neighbors import voting

X = np.random.default_rng(0).normal(size=(2000, 4))


@pytest.fixture
def builds(monkeypatch):
    """The indexes built so far, in segments of 500 rows and about 50 kB."""
    built, build = [], voting.Index
    monkeypatch.setattr(voting, "Index", lambda *arguments: built.append(1) or build(*arguments))
    monkeypatch.setattr(voting, "MAX_SEGMENT_CELLS", 500 * 6)
    return built


def fitted():
    return dc.KNeighborsRegressor(1).fit(X, X[:, 0] + X[:, 1])


def test_models_used_in_turn_build_each_index_once(builds):
    for model in [fitted(), fitted()] * 3:
        model.predict(X[:9])
    assert len(builds) == 8


def test_without_room_some_indexes_are_built_again(builds):
    first, second = fitted(), fitted()
    with dask.config.set({"dclassify.memory": "500kB"}):
        for model in (first, first, second, second):
            np.testing.assert_array_equal(model.predict(X[::99]), X[::99, :2].sum(axis=1))
    assert len(builds) == 4 + 2 + 4 + 2
