"""A vector of eight lanes that loops can keep in a register, where numba makes none itself.

Lanes hold int32, or the bits of float32. These operations are plain LLVM, for any processor.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

LANES = 8

_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


def aligned_empty(length: int, dtype: Any) -> np.ndarray:
    """Room for 32-bit cells, in which no vector straddles two cache lines."""
    cells = np.empty(length + LANES, dtype)
    return cells[-cells.ctypes.data // 4 % LANES :][:length]


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _INTEGERS)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, step: int) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(data, [builder.mul(arguments[1], arguments[1].type(step))])


def _load_and_store(step: int) -> tuple[Any, Any]:
    """Read and write the lanes that begin at cell `step * index` of a contiguous array."""

    def pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, step)
        return builder.bitcast(address, _INTEGERS.as_pointer())

    @intrinsic
    def load(_: Any, array: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.load(pointer(context, builder, signature, arguments), align=4)

        return _lanes(array, types.intp), emit

    @intrinsic
    def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            builder.store(arguments[2], pointer(context, builder, signature, arguments), align=4)

        return types.void(array, types.intp, lanes), emit

    return load, store


load, store = _load_and_store(LANES)
load_at, store_at = _load_and_store(1)


@intrinsic
def four_bytes(_: Any, array: Any, first: Any) -> Any:
    """Four bytes of a contiguous array in one load, as an integer with the first one lowest."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, 1)
        word = builder.load(builder.bitcast(address, ir.IntType(32).as_pointer()), align=1)
        return builder.zext(word, ir.IntType(64))

    return types.int64(array, types.intp), emit


@intrinsic
def spread_bytes(_: Any, word: Any) -> Any:
    """The eight bytes of an integer, with the lowest in the first lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        octets = builder.bitcast(arguments[0], ir.VectorType(ir.IntType(8), LANES))
        return builder.zext(octets, _INTEGERS)

    return _lanes(types.int64), emit


def _spread(builder: Any, value: Any) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, LANES), None)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.Constant(_INTEGERS, None))


@intrinsic
def zeros(_: Any) -> Any:
    return _lanes(), lambda *_: ir.Constant(_INTEGERS, None)


@intrinsic
def filled(_: Any, integer: Any) -> Any:
    return _lanes(types.int32), lambda _, builder, __, arguments: _spread(builder, *arguments)


def _elementwise(operation: Callable[..., Any], vector: Any = _INTEGERS) -> Any:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            operands = [builder.bitcast(argument, vector) for argument in arguments]
            return builder.bitcast(operation(builder, *operands), _INTEGERS)

        return _lanes(a, b), emit

    return apply


plus = _elementwise(ir.IRBuilder.add)
minus = _elementwise(ir.IRBuilder.sub)
both = _elementwise(ir.IRBuilder.and_)
larger = _elementwise(lambda builder, a, b: builder.select(builder.icmp_signed(">", a, b), a, b))
float_sum = _elementwise(ir.IRBuilder.fadd, _FLOATS)
float_product = _elementwise(ir.IRBuilder.fmul, _FLOATS)


@intrinsic
def weighted(_: Any, integers: Any, weight: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floats = builder.sitofp(arguments[0], _FLOATS)
        return builder.bitcast(builder.fmul(floats, _spread(builder, arguments[1])), _INTEGERS)

    return integers(integers, types.float32), emit


@intrinsic
def where_below(_: Any, floats: Any, threshold: Any, integer: Any) -> Any:
    """`integer` in the lanes that are below the threshold, and zero in the others."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = builder.bitcast(arguments[0], _FLOATS)
        below = builder.fcmp_ordered("<", values, _spread(builder, arguments[1]))
        return builder.and_(builder.sext(below, _INTEGERS), _spread(builder, arguments[2]))

    return floats(floats, types.float32, types.int32), emit


@intrinsic
def positive_bits(_: Any, lanes: Any) -> Any:
    """Bit i says whether lane i is above zero."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        above = builder.icmp_signed(">", arguments[0], ir.Constant(_INTEGERS, None))
        return builder.zext(builder.bitcast(above, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(lanes), emit
