import os
import resource
import signal

import numpy as np
import pytest

from dclassify.engine import BlockStore, on_threads, parallel_map


def bytes_on_disk(store):
    return os.fstat(store._file._file.fileno()).st_size


def test_what_does_not_fit_is_kept_on_disk(tmp_path):
    store = BlockStore(limit=2_000, folder=tmp_path)
    for number in range(5):
        store.put(("scope", number), np.full(100, float(number)))
    assert 3 * 800 < bytes_on_disk(store) < 4 * 800
    assert [store.get(("scope", number))[0] for number in range(5)] == [0, 1, 2, 3, 4]
    store.forget("scope")
    assert store.get(("scope", 0)) is None


def test_spilled_rows_have_no_name_so_a_kill_leaves_nothing_and_no_one_can_open_them(tmp_path):
    store = BlockStore(limit=0, folder=tmp_path)
    store.put(("scope", 0), np.ones(100))
    status = os.fstat(store._file._file.fileno())
    assert (status.st_nlink, status.st_mode & 0o077) == (0, 0)
    assert not list(tmp_path.iterdir())


def test_a_full_disk_is_named_and_loses_no_value(tmp_path):
    store, limits = BlockStore(limit=0, folder=tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match=f"from memory to {tmp_path}: File too large"):
            store.put(("scope", 0), np.ones(500))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert store.get(("scope", 0)).sum() == 500
    store.clear()


def test_arrays_come_back_as_kernels_need_them(tmp_path):
    matrix = np.arange(12.0).reshape(3, 4)
    arrays = [np.ones(3, np.uint8), matrix, matrix.T, matrix[:, ::2], np.empty(0)]
    store = BlockStore(limit=0, folder=tmp_path)
    store.put(("scope", 0), arrays)
    for kept, given in zip(store.get(("scope", 0)), arrays, strict=True):
        assert np.array_equal(kept, given)
        assert kept.flags.aligned
        assert kept.flags.writeable


def test_replaced_values_reuse_their_room_and_are_never_read_half_written(tmp_path):
    store = BlockStore(limit=0, folder=tmp_path)

    def replace_and_read(number):
        store.put(("scope", number % 2), np.full(50_000, number))
        return set((store.get(("scope", number % 2)) - number % 2) % 2) == {0}

    with on_threads(4):
        assert all(parallel_map(replace_and_read, range(60)))
    assert bytes_on_disk(store) < 3 * 400_000


def test_a_store_that_was_shrunk_takes_its_values_back(tmp_path):
    store = BlockStore(limit=2_000, folder=tmp_path)
    store.put(("scope", 0), np.ones(100))
    store.shrink()
    assert store.get(("scope", 0)) is not store.get(("scope", 0))
    store.relax()
    assert store.get(("scope", 0)) is store.get(("scope", 0))
