"""How the kernels are compiled, and a vector of eight integers that they can keep in a register.

numba cannot vectorise a scatter by itself. These operations are plain LLVM, for any processor.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic, models, register_model

LANES = 8

# No kernel allocates, so none needs to count references to the views that it takes.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}
kernel = njit(cache=True, **_OPTIONS)
helper = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)

_VECTOR = ir.VectorType(ir.IntType(32), LANES)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


lanes_type = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    row = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [row])


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """A row of a contiguous int32 array with `LANES` columns."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return lanes_type(array, row), emit


@intrinsic
def store(_: Any, array: Any, row: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.void(array, row, value), emit


@intrinsic
def four_bytes(_: Any, array: Any, first: Any) -> Any:
    """Four bytes of a contiguous array in one load, as an integer with the first one lowest."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(32).as_pointer())
        return builder.zext(builder.load(address, align=1), ir.IntType(64))

    return types.int64(array, types.intp), emit


@intrinsic
def zeros(_: Any) -> Any:
    return lanes_type(), lambda *_: ir.Constant(_VECTOR, None)


def _elementwise(operation: Callable[..., Any]) -> Any:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return lanes_type(a, b), lambda _, builder, __, arguments: operation(builder, *arguments)

    return apply


plus = _elementwise(ir.IRBuilder.add)
minus = _elementwise(ir.IRBuilder.sub)
larger = _elementwise(lambda builder, a, b: builder.select(builder.icmp_signed(">", a, b), a, b))
