"""Kernel values of one vector against a panel of 64 rows, computed in vector registers.

Training and prediction spend their time here. A matrix product followed by `exp` writes every value
to memory several times, and loses the distance between close rows to cancellation. Here a value
goes from differences to its weighted sum without leaving the registers, zeros of indicator columns
are skipped, and no value depends on which other rows share the call.

Numba cannot keep an array in registers, so the first half of this file gives it the type `Lanes`:
64 numbers that LLVM spreads over whatever registers the CPU has.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import models, overload, register_model

from dclassify.jit import inlined, nonallocating_kernel
from dclassify.jit.intrinsics import intrinsic
from dclassify.jit.numba_internals import STEP, data_pointer

WIDTH = 64  # several registers, so that one's arithmetic fills the latency of another's
LINEAR, POLY, RBF, SIGMOID = range(4)

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)
_FUSE = ("contract",)  # allows fused multiply-add, and no reordering


class Lanes(types.Type):
    """64 float32 values with elementwise arithmetic; a number beside them is repeated."""


_LANES = Lanes("Lanes")
register_model(Lanes)(lambda manager, lanes: models.PrimitiveModel(manager, lanes, _FLOATS))


def _repeat(builder: Any, value: Any) -> Any:
    empty = ir.VectorType(value.type, WIDTH)(ir.Undefined)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, _INTEGERS(None))


def _elementwise(emit: Callable[..., Any]) -> Any:
    """Make a compiled function of two operands from the instructions that `emit` writes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [
            value
            if kind == _LANES
            else _repeat(builder, context.cast(builder, value, kind, types.float32))
            for value, kind in zip(values, signature.args, strict=True)
        ]
        return emit(builder, *operands)

    return intrinsic(lambda _, left, right: (_LANES(left, right), generate))


def _define(symbol: Any, instruction: str) -> None:
    apply = _elementwise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FUSE))
    define = overload(symbol, jit_options=STEP)  # type: ignore[arg-type]
    define(lambda a, b: (lambda a, b: apply(a, b)) if _LANES in (a, b) else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
_filled = _elementwise(lambda builder, value, _: value)
_larger = _elementwise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_smaller = _elementwise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


@_elementwise
def _add_to_exponent(builder: Any, value: Any, power: Any) -> Any:
    """`value` times 2 to the whole number in the lowest bits of `power`."""
    shifted = builder.shl(builder.bitcast(power, _INTEGERS), _INTEGERS([23] * WIDTH))
    return builder.bitcast(builder.add(builder.bitcast(value, _INTEGERS), shifted), _FLOATS)


def _address(context: Any, builder: Any, signature: Any, values: Any, vector: Any) -> Any:
    """Where the run of 64 numbers starts that the first two arguments (array, run) name."""
    first = data_pointer(context, builder, signature.args[0], values[0])
    return builder.gep(builder.bitcast(first, vector.as_pointer()), [values[1]])


@intrinsic
def _load(_: Any, array: Any, run: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values, _FLOATS)
        return builder.load(address, align=4, typ=_FLOATS)

    return _LANES(array, types.intp), generate


@intrinsic
def _store(_: Any, array: Any, run: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, _FLOATS), align=4)

    return types.void(array, types.intp, lanes), generate


@intrinsic
def _accumulate(_: Any, sums: Any, run: Any, factor: Any, lanes: Any) -> Any:
    """Add `factor * lanes` in float64, because large coefficients of both signs cancel."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, _DOUBLES)
        widened = builder.fpext(values[3], _DOUBLES)
        term = builder.fmul(_repeat(builder, values[2]), widened, flags=_FUSE)
        before = builder.load(address, align=8, typ=_DOUBLES)
        builder.store(builder.fadd(before, term, flags=_FUSE), address, align=8)

    return types.void(sums, types.intp, types.float64, lanes), generate


_LOG2_E = math.log2(math.e)
_ROUNDER = 1.5 * 2**23  # adding it to a float32 leaves the nearest whole number in the lowest bits
_POWER_LIMIT = 60.0  # keeps values, and products with them, clear of the slow subnormal numbers


@inlined
def _exp2(power: Any) -> Any:
    """2 ** power to float32 precision: a polynomial for the fraction, the exponent for the rest."""
    power = _larger(power, -_POWER_LIMIT)
    whole = power + _ROUNDER
    x = power - (whole - _ROUNDER)
    tail = 0.0555032904 + x * (0.00961837325 + x * (0.00133998483 + x * 0.000153707048))
    return _add_to_exponent(1.0 + x * (0.693147206 + x * (0.240226485 + x * tail)), whole)


@inlined
def _values(formula: tuple, panels: np.ndarray, panel: int, vectors: tuple, j: int) -> Any:
    """The kernel of vector `j` with each row of a panel."""
    kind, gamma, degree, coef0 = formula
    dense, norms, starts, columns, entries = vectors
    first = panel * panels.shape[1]
    total = _filled(0.0, 0.0)
    for at in range(starts[j], starts[j + 1]):
        total = (
            total + _load(panels, first + np.int64(columns[np.uint64(at)])) * entries[np.uint64(at)]
        )
    if kind == RBF:
        total = (_load(panels, first + panels.shape[1] - 1) + norms[j]) - total * 2.0
        for column in range(dense.shape[1]):
            difference = dense[j, column] - _load(panels, first + column)
            total = total + difference * difference
        return _exp2(total * (-gamma * _LOG2_E))
    if kind == LINEAR:
        return total
    total = total * gamma + coef0
    if kind == SIGMOID:
        return 1.0 - 2.0 / (_exp2(_smaller(total * (2 * _LOG2_E), _POWER_LIMIT)) + 1.0)
    product = _filled(1.0, 1.0)
    for _ in range(degree):
        product = product * total
    return product


@nonallocating_kernel
def fill_row(source: tuple, j: int, out: np.ndarray) -> None:
    """Write the kernel of vector j and each row of the panels to `out[j]`, which is as wide."""
    formula, panels, vectors = source
    for panel in range(len(panels)):
        _store(out, j * len(panels) + panel, _values(formula, panels, panel, vectors, j))


@nonallocating_kernel
def fill_rows(source: tuple, out: np.ndarray) -> None:
    for j in range(out.shape[0]):
        fill_row(source, j, out)


@nonallocating_kernel
def weighted_sums(
    formula: tuple, panels: np.ndarray, vectors: tuple, coefficients: tuple, sums: np.ndarray
) -> None:
    """Add `sum_j coefficients[j, t] k(row, vector j)` to `sums[panel, t, row in the panel]`.

    The coefficients are the three arrays of a CSR matrix.
    """
    starts, outputs, factors = coefficients
    for panel in range(len(panels)):
        first = panel * sums.shape[1]
        for j in range(len(starts) - 1):
            values = _values(formula, panels, panel, vectors, j)
            for at in range(starts[j], starts[j + 1]):
                _accumulate(sums, first + outputs[np.uint64(at)], factors[np.uint64(at)], values)
