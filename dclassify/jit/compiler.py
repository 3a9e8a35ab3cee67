"""The decorators that compile inner loops.

A kernel is a function that Python calls. It is serial and releases the GIL, because the engine
alone owns threads, and its machine code is cached on disk. A step (`inlined`, `subroutine`, `view`)
can only be called from compiled code, which makes it about half as slow to compile.

Each new combination of argument types is compiled anew, and a read-only array or a literal number
counts as another type. Pass contiguous, writable arrays of fixed dtypes.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from dclassify.jit import numba_internals
from dclassify.jit.cache import DiskCache, source_digest

F = TypeVar("F", bound=Callable[..., Any])


def _compile_lazily(function: F, allocates: bool, options: dict[str, Any]) -> F:
    source_digest(function)  # read now, while the file is the one that was imported
    options = numba_internals.options(allocates) | options
    return cast(F, numba.njit(error_model="numpy", **options)(function))


def kernel_with(*, allocates: bool = True, **options: Any) -> Callable[[F], F]:
    """Like `kernel`, with further Numba options such as `fastmath`.

    Code that never `allocates` an array runs without reference counts, which is faster in small
    functions and quicker to compile. It cannot return an array to Python.
    """

    def decorate(function: F) -> F:
        compiled = _compile_lazily(function, allocates, {"nogil": True} | options)
        numba_internals.attach_cache(compiled, DiskCache(compiled))
        return compiled

    return decorate


def kernel(function: F) -> F:
    """Compile `function` on its first call."""
    return kernel_with()(function)


def nonallocating_kernel(function: F) -> F:
    """Compile a kernel that only reads and writes the arrays that it is given."""
    return kernel_with(allocates=False)(function)


def inlined(function: F) -> F:
    """Compile a step into each function that calls it. It cannot allocate."""
    return _compile_lazily(function, False, numba_internals.STEP | {"forceinline": True})


def subroutine(function: F) -> F:
    """Compile a step that is too long or too rare to be worth inlining. It cannot allocate."""
    return _compile_lazily(function, False, numba_internals.STEP)


def view(function: F) -> F:
    """Paste a step into its callers before typing, so that it can return a slice of an array."""
    return _compile_lazily(function, False, {"inline": "always"})
