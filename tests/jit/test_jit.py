"""The cache of compiled code and the intrinsics. These tests also guard Numba's internals."""

import importlib
import logging
import sys

import numba
import numpy as np
import pytest

from dclassify.jit import cache, intrinsics, kernel, lanes, nonallocating_kernel

FILES = {
    "constants": "STEP = 1\n",
    "callee": "from dclassify.jit import inlined\nfrom constants import STEP\n"
    "@inlined\ndef advance(x):\n    return x + STEP\n",
    "caller": "from dclassify.jit import kernel\nimport callee\n"
    "@kernel\ndef run(x):\n    return callee.advance(x)\n",
}


@pytest.fixture
def fresh_run(tmp_path, monkeypatch):
    """Imports and calls a kernel as a new process would. Gives its answer and its cache hits."""
    for name, text in FILES.items():
        (tmp_path / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator")
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))  # Numba may read it again

    def run():
        cache._file_digest.cache_clear()
        cache._announce_compilation.cache_clear()
        compiled = importlib.import_module("caller").run
        answer = compiled(10)
        for name in FILES:
            del sys.modules[name]
        return answer, sum(compiled.stats.cache_hits.values())

    return run


def test_a_second_run_loads_the_code_and_says_nothing(fresh_run, caplog):
    assert fresh_run() == (11, 0)
    assert "Later runs skip this" in caplog.text
    caplog.clear()
    assert fresh_run() == (11, 1)
    assert not caplog.text


def test_a_changed_callee_or_constant_in_another_file_is_noticed(fresh_run, tmp_path):
    fresh_run()
    (tmp_path / "constants.py").write_text("STEP = 2\n")
    assert fresh_run() == (12, 0)
    (tmp_path / "callee.py").write_text(FILES["callee"].replace("+", "-"))
    assert fresh_run() == (8, 0)


def test_a_damaged_file_is_compiled_again(fresh_run, tmp_path):
    fresh_run()
    (file,) = tmp_path.glob("cache/*/*.nbc")
    file.write_bytes(file.read_bytes()[:-100])
    assert [fresh_run(), fresh_run()] == [(11, 0), (11, 1)]


def test_kernels_run_without_a_writable_folder(fresh_run, tmp_path, caplog):
    (tmp_path / "cache").write_text("a file where the folder should be")
    with caplog.at_level(logging.WARNING):
        assert [fresh_run(), fresh_run()] == [(11, 0), (11, 0)]
    assert "Set NUMBA_CACHE_DIR" in caplog.text


def test_only_a_kernel_that_counts_references_can_allocate():
    def zeros(n):
        return np.zeros(n).size

    assert kernel(zeros)(3) == 3
    with pytest.raises(numba.TypingError, match="zeros"):
        nonallocating_kernel(zeros)(3)


@nonallocating_kernel
def use_intrinsics(matrix, cells, records):
    intrinsics.prefetch(matrix, 1, 0)
    intrinsics.copy_into(matrix[0], matrix[1])
    intrinsics.add_at(cells, 1, 2, 7)
    intrinsics.copy_record(records, 0, records, 1)
    word = intrinsics.eight_bytes(matrix[0], 1)
    return word, intrinsics.lowest_bit(40), intrinsics.count_bits(-1)


def test_intrinsics():
    matrix, cells = np.arange(20, dtype=np.uint8).reshape(2, 10), np.ones(4, np.int64)
    records = np.array([(1, 2.0), (3, 4.0)], "i8, f8")
    word = int.from_bytes(bytes(range(11, 19)), "little")
    assert use_intrinsics(matrix, cells, records) == (word, 3, 64)
    assert matrix[0].tolist() == matrix[1].tolist()
    assert cells.tolist() == [1, 1, 1, 8]
    assert records.tolist() == [(3, 4.0), (3, 4.0)]


@nonallocating_kernel
def use_lanes(integers, flags):
    halves = 1.0 / (2 / lanes.as_floats(lanes.load(integers, 1)))
    only_first = lanes.larger(lanes.repeated(-1), 0 - lanes.places())  # 0, and then all ones
    bits = lanes.bits_of(lanes.as_floats(lanes.load(integers, 0))) & (-1 - only_first)
    first = lanes.largest(bits | (only_first & -(2**63)))
    return first, lanes.largest(lanes.bits_of(halves)), intrinsics.take_flags(flags, 1)


@pytest.mark.parametrize("number", [0, -1, 2**53 + 1, 2**53 + 3, -(2**62) - 513, 2**63 - 1])
def test_lanes_round_integers_as_numpy_does(number):
    integers, flags = np.array([number, *range(1, 9)]), np.arange(66) % 5 == 0
    first, largest, word = use_lanes(integers, flags)
    assert np.array([first, largest]).view(np.float64).tolist() == [float(number), 4.0]
    assert word == sum(1 << bit for bit in range(4, 64, 5))
    assert np.flatnonzero(flags).tolist() == [0, 65]
