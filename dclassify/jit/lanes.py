"""`Lanes`: a few numbers that stay in vector registers, with elementwise arithmetic.

Numba vectorises only long, simple loops. Code that is written with lanes runs in vector
instructions however short its loops are. A plain number beside lanes is repeated in each of them.
Operations are never fused or reordered, so they give the same bits on every processor.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from dclassify.jit.intrinsics import intrinsic
from dclassify.jit.numba_internals import data_pointer

WIDTH = 8

_INTEGERS, _FLOATS = ir.VectorType(ir.IntType(64), WIDTH), ir.VectorType(ir.DoubleType(), WIDTH)


class Lanes(types.Type):
    def __init__(self, element: Any) -> None:
        super().__init__(f"Lanes({element})")
        self.element, self.vector = element, _FLOATS if element == types.float64 else _INTEGERS


INTEGERS, FLOATS = Lanes(types.int64), Lanes(types.float64)
register_model(Lanes)(lambda manager, lanes: models.PrimitiveModel(manager, lanes, lanes.vector))


def _as_vectors(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    lanes, vectors = signature.return_type, []
    for value, kind in zip(values, signature.args, strict=True):
        if kind != lanes:
            number = context.cast(builder, value, kind, lanes.element)
            first = builder.insert_element(lanes.vector(None), number, ir.IntType(32)(0))
            value = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))
        vectors.append(value)
    return vectors


def _define(symbol: Any, for_integers: str, for_floats: str) -> None:
    def result_type(left: Any, right: Any) -> Lanes | None:
        return next((each for each in (left, right) if isinstance(each, Lanes)), None)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        instruction = for_floats if signature.return_type == FLOATS else for_integers
        return getattr(builder, instruction)(*_as_vectors(context, builder, signature, values))

    type_callable(symbol)(lambda _: result_type)
    for operands in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(symbol, *operands)(emit)


_define(operator.add, "add", "fadd")
_define(operator.sub, "sub", "fsub")
_define(operator.mul, "mul", "fmul")
_define(operator.truediv, "sdiv", "fdiv")
_define(operator.or_, "or_", "")
_define(operator.and_, "and_", "")


@intrinsic
def repeated(_: Any, number: Any) -> Any:
    lanes = FLOATS if isinstance(number, types.Float) else INTEGERS
    return lanes(number), lambda *arguments: _as_vectors(*arguments)[0]


@intrinsic
def places(_: Any) -> Any:
    """0, 1, 2 and so on."""
    return INTEGERS(), lambda *_: _INTEGERS(list(range(WIDTH)))


@intrinsic
def load(_: Any, integers: Any, start: Any) -> Any:
    """`integers[start : start + WIDTH]`, without a check of the bounds."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.gep(data_pointer(context, builder, integers, values[0]), [values[1]])
        return builder.load(builder.bitcast(first, _INTEGERS.as_pointer()), align=8)

    return INTEGERS(integers, types.intp), emit


@intrinsic
def as_floats(_: Any, integers: Any) -> Any:
    """The nearest doubles.

    AVX2 has no instruction for this. So each half of an integer is put in the mantissa of a large
    power of two, the powers are taken off again, which is exact, and the halves are added.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        high = builder.xor(builder.lshr(values[0], _INTEGERS(32)), _INTEGERS(0x4530000080000000))
        low = builder.or_(builder.and_(values[0], _INTEGERS(2**32 - 1)), _INTEGERS(0x433 << 52))
        high = builder.fsub(builder.bitcast(high, _FLOATS), _FLOATS(2.0**84 + 2.0**63 + 2.0**52))
        return builder.fadd(high, builder.bitcast(low, _FLOATS))

    return FLOATS(INTEGERS), emit


@intrinsic
def bits_of(_: Any, floats: Any) -> Any:
    return INTEGERS(FLOATS), lambda _, builder, __, values: builder.bitcast(values[0], _INTEGERS)


@intrinsic
def larger(_: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.icmp_signed(">", *values), *values)

    return INTEGERS(INTEGERS, INTEGERS), emit


@intrinsic
def largest(_: Any, integers: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(64), [_INTEGERS])
        name = f"llvm.vector.reduce.smax.v{WIDTH}i64"
        return builder.call(builder.module.declare_intrinsic(name, (), kind), values)

    return types.int64(INTEGERS), emit
