"""Machine instructions that Numba does not offer. None checks bounds.

Each is written as Numba asks: a function of the argument types, after a first parameter that
callers leave out, which returns a signature and a function that emits the instructions.
"""

import sys
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types

from dclassify.jit.cache import source_digest
from dclassify.jit.numba_internals import copy_array, data_pointer, item_pointer

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's decorator, with types that let callers leave out the first parameter."""
    source_digest(definition)
    return extending.intrinsic(definition)


@intrinsic
def prefetch(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Ask the processor to fetch `matrix[row, column]` ahead of its use."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = item_pointer(context, builder, matrix, arguments[0], arguments[1:])
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        for_reading, keep_close, is_data = _INT32(0), _INT32(3), _INT32(1)
        builder.call(function, [address, for_reading, keep_close, is_data])

    return types.void(matrix, types.intp, types.intp), emit


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest bit that is set in `word`, which must not be 0."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return types.int64(types.int64), emit


@intrinsic
def take_flags(_: Any, flags: Any, start: Any) -> Any:
    """The 64 booleans from `start` on as the bits of a word. It leaves them all false."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        none = ir.VectorType(ir.IntType(8), 64)(None)
        first = builder.gep(data_pointer(context, builder, flags, arguments[0]), [arguments[1]])
        address = builder.bitcast(first, none.type.as_pointer())
        are_set = builder.icmp_unsigned("!=", builder.load(address, align=1), none)
        builder.store(none, address, align=1)
        return builder.bitcast(are_set, _INT64)

    return types.int64(flags, types.intp), emit


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    """How many bits are set in a 64-bit word."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), emit


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded once."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fma(*arguments)

    return types.float64(types.float64, types.float64, types.float64), emit


@intrinsic
def copy_into(_: Any, to: Any, source: Any) -> Any:
    """`to[: len(source)] = source` for contiguous arrays of one type that do not overlap."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        copy_array(context, builder, to, *arguments)

    return types.void(to, to), emit


@intrinsic
def copy_record(_: Any, to: Any, place: Any, source: Any, index: Any) -> Any:
    """`to[place] = source[index]` for records of whole 64-bit words, as one move."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def address(array: Any, offset: Any) -> Any:
            words = ir.VectorType(_INT64, to.dtype.size // 8).as_pointer()
            data = data_pointer(context, builder, to, array)
            return builder.gep(builder.bitcast(data, words), [offset])

        record = builder.load(address(*arguments[2:]), align=8)
        builder.store(record, address(*arguments[:2]), align=8)

    return types.void(to, types.intp, to, types.intp), emit


@intrinsic
def add_at(_: Any, cells: Any, start: Any, code: Any, amount: Any) -> Any:
    """`cells[start + code] += amount` in 64-bit integers. Two offsets make it one instruction."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = data_pointer(context, builder, cells, arguments[0])
        cell = builder.gep(builder.gep(data, [arguments[1]]), [arguments[2]])
        builder.store(builder.add(builder.load(cell), arguments[3]), cell)

    return types.void(cells, types.intp, types.intp, types.int64), emit


@intrinsic
def eight_bytes(_: Any, row: Any, start: Any) -> Any:
    """The bytes `row[start : start + 8]` in one load, with the first byte lowest."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.gep(data_pointer(context, builder, row, arguments[0]), [arguments[1]])
        word = builder.load(builder.bitcast(first, _INT64.as_pointer()), align=1)
        return word if sys.byteorder == "little" else builder.bswap(word)

    return types.int64(row, types.intp), emit
