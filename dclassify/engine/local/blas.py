"""Holding BLAS to one thread, because it rounds differently on different numbers of threads.

The limit of MKL, and of OpenBLAS built on OpenMP, belongs to the calling thread. That of the other
builds belongs to the process, and so it is restored only when the last fit ends.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any


class _ProcessLimit:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.n_users = 0
        self.originals: list[tuple[Any, int]] = []


_PROCESS = _ProcessLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_PROCESS.reset)


@contextmanager
def single_threaded() -> Iterator[None]:
    with _PROCESS.lock:
        if not _PROCESS.n_users:
            _PROCESS.originals = _limit(per_thread=False)
        _PROCESS.n_users += 1
    originals = limit_this_thread()
    try:
        yield
    finally:
        _apply(originals)
        with _PROCESS.lock:
            _PROCESS.n_users -= 1
            if not _PROCESS.n_users:
                _apply(_PROCESS.originals)


def limit_this_thread() -> list[tuple[Any, int]]:
    return _limit(per_thread=True)


def _limit(per_thread: bool) -> list[tuple[Any, int]]:
    """Limit the libraries of one kind, and return those that had more threads, with the counts."""
    counts = [(library, library.get_num_threads()) for library in _libraries(per_thread)]
    originals = [(library, count) for library, count in counts if count != 1]
    _apply([(library, 1) for library, _ in originals])
    return originals


def _apply(counts: list[tuple[Any, int]]) -> None:
    for library, count in counts:
        # threadpoolctl lets only the thread that last set OpenBLAS's limit change it.
        release = getattr(library, "clear_controlling_thread", lambda force: None)
        release(force=True)
        library.set_num_threads(count)
        release(force=True)


@cache
def _libraries(per_thread: bool) -> list[Any]:
    import scipy.linalg  # noqa: F401  (kernels call SciPy's BLAS, which must be loaded to be seen)
    from threadpoolctl import ThreadpoolController

    def is_per_thread(library: Any) -> bool:
        build = (library.internal_api, getattr(library, "threading_layer", None))
        return library.internal_api == "mkl" or build == ("openblas", "openmp")

    found = ThreadpoolController().select(user_api="blas").lib_controllers
    return [library for library in found if is_per_thread(library) == per_thread]
