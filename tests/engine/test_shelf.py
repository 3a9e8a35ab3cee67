import numpy as np

from dclassify.engine import on_threads, parallel_map
from dclassify.engine.shelf import Shelf


def bytes_on_disk(folder):
    return sum(file.stat().st_size for file in folder.glob("*/*"))


def test_what_does_not_fit_is_kept_on_disk(tmp_path):
    shelf = Shelf(limit=2_000, folder=tmp_path)
    for number in range(5):
        shelf.put(("scope", number), np.full(100, float(number)))
    assert 3 * 800 < bytes_on_disk(tmp_path) < 4 * 800
    assert [shelf.get(("scope", number))[0] for number in range(5)] == [0, 1, 2, 3, 4]
    shelf.forget("scope")
    assert shelf.get(("scope", 0)) is None
    shelf.clear()
    assert not list(tmp_path.iterdir())


def test_arrays_come_back_as_kernels_need_them(tmp_path):
    matrix = np.arange(12.0).reshape(3, 4)
    arrays = [np.ones(3, np.uint8), matrix, matrix.T, matrix[:, ::2], np.empty(0)]
    shelf = Shelf(limit=0, folder=tmp_path)
    shelf.put(("scope", 0), arrays)
    for kept, given in zip(shelf.get(("scope", 0)), arrays, strict=True):
        assert np.array_equal(kept, given)
        assert kept.flags.aligned
        assert kept.flags.writeable


def test_replaced_values_reuse_their_room_and_are_never_read_half_written(tmp_path):
    shelf = Shelf(limit=0, folder=tmp_path)

    def replace_and_read(number):
        shelf.put(("scope", number % 2), np.full(50_000, number))
        return set((shelf.get(("scope", number % 2)) - number % 2) % 2) == {0}

    with on_threads(4):
        assert all(parallel_map(replace_and_read, range(60)))
    assert bytes_on_disk(tmp_path) < 3 * 400_000


def test_a_shelf_that_was_shrunk_takes_its_values_back(tmp_path):
    shelf = Shelf(limit=2_000, folder=tmp_path)
    shelf.put(("scope", 0), np.ones(100))
    shelf.shrink()
    assert shelf.get(("scope", 0)) is not shelf.get(("scope", 0))
    shelf.relax()
    assert shelf.get(("scope", 0)) is shelf.get(("scope", 0))
