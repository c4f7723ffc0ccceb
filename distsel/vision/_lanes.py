"""Operations on eight neighbouring windows at once. Lanes hold int32, or the bits of float32."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from distsel.boost._compiler import LANES, lanes_type

_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _INTEGERS.as_pointer())


def _spread(builder: Any, value: Any) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, LANES), None)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.Constant(_INTEGERS, None))


@intrinsic
def load_at(_: Any, array: Any, first: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return lanes_type(array, types.intp), emit


@intrinsic
def store_at(_: Any, array: Any, first: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, lanes), emit


@intrinsic
def weighted(_: Any, integers: Any, weight: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floats = builder.sitofp(arguments[0], _FLOATS)
        return builder.bitcast(builder.fmul(floats, _spread(builder, arguments[1])), _INTEGERS)

    return integers(integers, types.float32), emit


def _on_floats(operation: Any) -> Any:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            floats = [builder.bitcast(argument, _FLOATS) for argument in arguments]
            return builder.bitcast(operation(builder, *floats), _INTEGERS)

        return a(a, b), emit

    return apply


float_sum = _on_floats(ir.IRBuilder.fadd)
float_product = _on_floats(ir.IRBuilder.fmul)


@intrinsic
def filled(_: Any, integer: Any) -> Any:
    return lanes_type(types.int32), lambda _, builder, __, arguments: _spread(builder, *arguments)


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
