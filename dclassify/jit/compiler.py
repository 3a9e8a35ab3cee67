"""The one way in which inner loops are compiled.

A kernel is serial and releases the GIL, because the engine alone owns threads. Its machine code is
cached on disk. That cache does not notice a change to a callee in another file, and is not safe
when two processes save different signatures at once, so keep callees in the caller's file and call
each kernel with one signature: contiguous, writable arrays of fixed dtypes.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel_with(**options: Any) -> Callable[[F], F]:
    """Like `kernel`, with further Numba options such as `inline` or `fastmath`."""
    compile_lazily = numba.njit(nogil=True, cache=True, error_model="numpy", **options)
    return cast(Callable[[F], F], compile_lazily)


def kernel(function: F) -> F:
    """Compile `function` on its first call."""
    return kernel_with()(function)
