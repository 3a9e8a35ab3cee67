import gc
import pickle
from contextlib import nullcontext

import dask
import numpy as np
import pytest

import dclassify as dc


@pytest.fixture
def table():
    X = np.random.default_rng(0).normal(size=(3000, 12))
    with dask.config.set({"dclassify.block-rows": 1000}):
        yield X, X[:, 0] > X[:, 1]


def size_of(folder):
    return sum(file.stat().st_size for file in folder.iterdir())


def bag(**options):
    member = dc.KNeighborsClassifier(**options)
    return dc.BaggingClassifier(member, n_estimators=8, random_state=0)


def test_rows_at_a_path_give_the_same_answers_from_a_small_file(table, tmp_path, monkeypatch):
    X, y = table
    monkeypatch.chdir(tmp_path)
    dc.save(dc.KNeighborsClassifier(path="rows").fit(X, y), "model.dcm")
    monkeypatch.chdir(tmp_path / "rows")
    assert (tmp_path / "model.dcm").stat().st_size < X.nbytes / 20
    expected = dc.KNeighborsClassifier().fit(X, y).predict_proba(X[:99])
    np.testing.assert_array_equal(dc.load(tmp_path / "model.dcm").predict_proba(X[:99]), expected)


def test_any_fsspec_address_will_do(table):
    X, y = table
    model = dc.KNeighborsClassifier(1, path="memory://neighbors-test/rows").fit(X, y)
    np.testing.assert_array_equal(model.predict(X[:99]), y[:99])


def test_rows_too_large_for_memory_are_private_and_saved_with_the_model(table, tmp_path):
    X, y = table
    scratch = tmp_path / "scratch"
    with dask.config.set({"dclassify.memory": "1MB", "temporary-directory": str(scratch)}):
        model = dc.KNeighborsClassifier(1).fit(X, y)
        np.testing.assert_array_equal(model.predict(X[:99]), y[:99])
    (folder,) = scratch.glob("dclassify-arrays-*")
    assert folder.stat().st_mode & 0o077 == 0
    assert len(pickle.dumps(model)) < X.nbytes / 20
    dc.save(model, tmp_path / "m.dcm")
    del model
    gc.collect()
    assert not folder.exists()
    np.testing.assert_array_equal(dc.load(tmp_path / "m.dcm").predict(X[:99]), y[:99])


def test_members_on_workers_share_one_copy_in_the_folder(table, tmp_path, on_cluster):
    X, y = table
    expected = bag().fit(X, y).predict_proba(X[:99])
    with on_cluster():
        model = bag(path=tmp_path).fit(X, y)
    assert X.nbytes < size_of(tmp_path) < 1.2 * X.nbytes
    np.testing.assert_array_equal(model.predict_proba(X[:99]), expected)


@pytest.mark.parametrize("remote", [False, True])
def test_members_share_one_copy_in_memory_and_on_file(table, tmp_path, on_cluster, remote):
    X, y = table
    with on_cluster() if remote else nullcontext():
        model = bag().fit(X, y)
    dc.save(model, tmp_path / "bag.dcm")
    assert size_of(tmp_path) < 1.3 * X.nbytes
    for each in (model, dc.load(tmp_path / "bag.dcm")):
        assert len({id(member.blocks_[0].rows.arrays[0]) for member in each.estimators_}) == 1


def test_a_folder_that_the_workers_do_not_share_is_refused(table, cluster):
    with pytest.raises(ValueError, match="all the machines share"):
        dc.KNeighborsClassifier(path="memory://each-process-its-own").fit(*table)


def test_a_moved_folder_is_reported_and_can_be_pointed_to(table, tmp_path):
    X, y = table
    model = dc.KNeighborsClassifier(1, path=tmp_path / "old").fit(X, y)
    (tmp_path / "old").rename(tmp_path / "new")
    with pytest.raises(FileNotFoundError, match="path_"):
        model.predict(X[:9])
    model.path_ = str(tmp_path / "new")
    np.testing.assert_array_equal(model.predict(X[:9]), y[:9])


@pytest.mark.parametrize("length", [0, 3, 5000])
def test_a_damaged_block_is_reported(table, tmp_path, length):
    X, y = table
    model = dc.KNeighborsClassifier(path=tmp_path).fit(X, y)
    file = tmp_path / f"{model.blocks_[0].rows.digest}.npz"
    file.write_bytes(file.read_bytes()[:length])
    with pytest.raises(ValueError, match="damaged"):
        model.predict(X[:9])


def test_a_file_is_not_a_folder(table, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ValueError, match="must be a folder"):
        dc.KNeighborsClassifier(path=tmp_path / "file").fit(*table)
