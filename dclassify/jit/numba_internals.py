"""Every use of an interface that Numba does not document. tests/jit/ fails if one changes."""

import pickle
from typing import Any

from numba.core import caching, cgutils, compiler, config, serialize

STEP = {"no_cpython_wrapper": True}  # the options of a function that Python never calls


def options(allocates: bool) -> dict[str, Any]:
    """Count references only if arrays are allocated, and make no entry for callers in C."""
    return {"_nrt": allocates, "no_cfunc_wrapper": True}


def attach_cache(kernel: Any, cache: Any) -> None:
    if not config.DISABLE_JIT:  # type: ignore[attr-defined]
        kernel._cache = cache


def cache_folder(function: Any) -> str | None:
    """The first writable folder among those in which Numba would cache the function."""
    try:
        return str(caching.CompileResultCacheImpl(function).locator.get_cache_path())
    except RuntimeError:
        return None


def machine(context: Any) -> tuple[Any, ...]:
    """The processor that code is compiled for, and the settings that change the code."""
    return (*context.codegen().magic_tuple(), config.BOUNDSCHECK, int(config.OPT))  # type: ignore[attr-defined]


def serialise(compiled: Any) -> bytes | None:
    """None if the code holds addresses, which mean nothing in another process."""
    return None if compiled.library.has_dynamic_globals else serialize.dumps(compiled._reduce())


def deserialise(code: bytes, context: Any) -> Any:
    context.refresh()
    return compiler.CompileResult._rebuild(context, *pickle.loads(code))


def data_pointer(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    """In an intrinsic: the address of an array's first element."""
    return context.make_array(array_type)(context, builder, array).data


def item_pointer(context: Any, builder: Any, array_type: Any, array: Any, indices: Any) -> Any:
    """In an intrinsic: the address of `array[indices]`."""
    fields = context.make_array(array_type)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, array_type, fields, indices)


def copy_array(context: Any, builder: Any, array_type: Any, to: Any, source: Any) -> None:
    """In an intrinsic: copy a contiguous array over the start of another."""
    to, source = (context.make_array(array_type)(context, builder, each) for each in (to, source))
    cgutils.raw_memcpy(builder, to.data, source.data, source.nitems, source.itemsize)
