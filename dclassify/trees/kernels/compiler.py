"""How the tree kernels are compiled, and the machine instructions that Numba does not offer.

These kernels call each other across files, and Numba's cache watches only the caller's file. The
cache is filed under the function's name, so a digest of the callees' files goes into that name.
"""

import hashlib
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from dclassify.jit import kernel_with

F = TypeVar("F", bound=Callable[..., Any])

# No kernel here allocates, so none needs reference counts, which cost more than a tiny node's work.
_NO_REFERENCE_COUNTS = {"_nrt": False}


@cache
def _digest(module: str) -> str:
    """Of a file in this directory, and of those here that it imports."""
    source = Path(__file__).with_name(f"{module}.py").read_text("utf-8")
    imported = re.findall(r"^from dclassify\.trees\.kernels\.(\w+)", source, re.MULTILINE)
    return hashlib.sha256("".join([source, *map(_digest, imported)]).encode()).hexdigest()[:12]


def entry_point(function: F) -> F:
    """Compile a kernel that Python calls."""
    function.__qualname__ += "_" + _digest(function.__module__.rpartition(".")[2])
    return kernel_with(**_NO_REFERENCE_COUNTS)(function)


def _callee(function: F, forceinline: bool) -> F:
    options: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    options |= _NO_REFERENCE_COUNTS
    return cast(F, numba.njit(error_model="numpy", forceinline=forceinline, **options)(function))


def inlined(function: F) -> F:
    """Compile a step into each kernel that uses it."""
    return _callee(function, forceinline=True)


def view(function: F) -> F:
    """Compile a step that returns part of an array. Without reference counts, only macros may."""
    return cast(F, numba.njit(inline="always")(function))


def subroutine(function: F) -> F:
    """Compile a step that is too long or too rare to be worth inlining."""
    return _callee(function, forceinline=False)


def _prefetch(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Ask the processor to fetch `matrix[row, column]` ahead of its use."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array = context.make_array(matrix)(context, builder, arguments[0])
        address = cgutils.get_item_pointer(context, builder, matrix, array, arguments[1:])
        word = cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        for_reading, keep_close, is_data = word(0), word(3), word(1)
        builder.call(function, [address, for_reading, keep_close, is_data])

    return types.void(matrix, types.intp, types.intp), emit


def _lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest bit that is set in `word`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.int64), emit


def _copy_bytes(_: Any, to: Any, source: Any) -> Any:
    """`to[:] = source` for contiguous bytes, without NumPy's allowance for an overlap."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        into, out_of = (context.make_array(to)(context, builder, each) for each in arguments)
        cgutils.raw_memcpy(builder, into.data, out_of.data, out_of.nitems, 1)

    return types.void(to, source), emit


def _add_at(_: Any, cells: Any, start: Any, code: Any, amount: Any) -> Any:
    """`cells[start + code] += amount`, with the two offsets kept apart to make one instruction."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(cells)(context, builder, arguments[0]).data
        cell = builder.gep(builder.gep(data, [arguments[1]]), [arguments[2]])
        builder.store(builder.add(builder.load(cell), arguments[3]), cell)

    return types.void(cells, types.intp, types.intp, types.int64), emit


def _copy_entry(_: Any, to: Any, place: Any, source: Any, index: Any) -> Any:
    """`to[place] = source[index]` for records of 16 bytes, as one move instead of one per field."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def address(array: Any, offset: Any) -> Any:
            data = context.make_array(to)(context, builder, array).data
            vectors = ir.VectorType(ir.IntType(64), 2).as_pointer()
            return builder.gep(builder.bitcast(data, vectors), [offset])

        entry = builder.load(address(*arguments[2:]), align=8)
        builder.store(entry, address(*arguments[:2]), align=8)

    return types.void(to, types.intp, source, types.intp), emit


def _eight_bytes(_: Any, row: Any, start: Any) -> Any:
    """`row[start : start + 8]` in one load, with the first byte lowest."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(row)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(64).as_pointer())
        word = builder.load(address, align=1)
        return word if sys.byteorder == "little" else builder.bswap(word)

    return types.int64(row, types.intp), emit


copy_entry: Callable[..., None] = intrinsic(_copy_entry)
eight_bytes: Callable[..., int] = intrinsic(_eight_bytes)
add_at: Callable[..., None] = intrinsic(_add_at)
copy_bytes: Callable[..., None] = intrinsic(_copy_bytes)
prefetch: Callable[..., None] = intrinsic(_prefetch)
lowest_bit: Callable[..., int] = intrinsic(_lowest_bit)
