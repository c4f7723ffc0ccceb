"""Compiled loops over two-bit calls. `_calls` describes their code.

numba would widen each call to 32 bits before it multiplies, so the innermost loop of a product is
written in LLVM's vector operations. They are plain ones, for any processor.
"""

from __future__ import annotations

from functools import reduce
from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from distsel._jit import compiled

STEP_BYTES = 64
"""The loops take so many bytes of a column at a time, as 32 words of 8 calls."""
STEP_ROWS = 4 * STEP_BYTES
# The vectors' part for so many steps stays in the cache while all columns pass by. A sum over it
# is at most 64 × 256 × 2 × 2¹⁵, which fits int32.
_STRETCH = 64

_SHORT, _INT, _LONG = ir.IntType(16), ir.IntType(32), ir.IntType(64)
_WORDS, _PRODUCTS = ir.VectorType(_SHORT, 32), ir.VectorType(_INT, 32)
_SUMS = ir.VectorType(_INT, 16)

_compiled = compiled()


def _words(value: int) -> Any:
    return ir.Constant(_WORDS, [value] * _WORDS.count)


def _load(builder: Any, start: Any, index: Any) -> Any:
    return builder.load(builder.gep(builder.bitcast(start, _WORDS.as_pointer()), [index]), align=1)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _paired_products(builder: Any, a: Any, b: Any) -> Any:
    """a₀b₀ + a₁b₁, a₂b₂ + a₃b₃, and so on, for which most processors have an instruction."""
    products = builder.mul(builder.sext(a, _PRODUCTS), builder.sext(b, _PRODUCTS))
    halves = (ir.Constant(_SUMS, list(range(first, 32, 2))) for first in (0, 1))
    return builder.add(*(builder.shuffle_vector(products, products, half) for half in halves))


def _counts_and_missing(builder: Any, codes: Any) -> tuple[Any, Any]:
    """Two bits for each call: its count, or zero if it is missing, and whether it is missing."""
    low, not_high = (
        builder.and_(codes, _words(0x5555)),
        builder.not_(builder.lshr(codes, _words(1))),
    )
    carries = builder.xor(low, _words(0x5555))
    return builder.add(carries, builder.and_(carries, not_high)), builder.and_(low, not_high)


def _total(builder: Any, parts: list[Any]) -> Any:
    shifts = (ir.Constant(_SUMS, [2 * part] * _SUMS.count) for part in range(len(parts)))
    lanes = reduce(builder.add, map(builder.ashr, map(builder.load, parts), shifts))
    return _call(builder, "llvm.vector.reduce.add.v16i32", _INT, lanes)


@intrinsic
def _stretch_sums(_: Any, column: Any, later: Any, vectors: Any, first: Any, stop: Any) -> Any:
    """Σ r x and Σ r [x is missing] over these steps of a column, for each vector of a tuple.

    The same steps of the column `later` are fetched meanwhile.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def start(kind: Any, array: Any) -> Any:
            return context.make_array(kind)(context, builder, array).data

        calls, ahead = start(column, arguments[0]), start(later, arguments[1])
        factors = [start(vectors.dtype, r) for r in cgutils.unpack_tuple(builder, arguments[2])]
        # Each sum is kept in a few parts, so that an addition need not wait for the last one. The
        # calls of a part are not shifted all the way down, so it is a power of four too large.
        n_parts = 4 if len(factors) == 1 else 2
        sums = [
            [cgutils.alloca_once_value(builder, _SUMS(None)) for _ in range(n_parts)]
            for _ in range(2 * len(factors))
        ]
        with cgutils.for_range(builder, arguments[4], arguments[3]) as loop:
            line = builder.gep(ahead, [builder.mul(loop.index, _LONG(STEP_BYTES))])
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), line, _INT(0), _INT(3), _INT(1))
            decoded = _counts_and_missing(builder, _load(builder, calls, loop.index))
            for place, (which, cells) in product(range(8), enumerate(decoded)):
                at = builder.add(builder.mul(loop.index, _LONG(8)), _LONG(place))
                part = place % n_parts
                x = builder.lshr(cells, _words(2 * (place - part)))
                x = builder.and_(x, _words(3 << 2 * part))
                for r, parts in zip(factors, sums[which::2], strict=True):
                    products = _paired_products(builder, x, _load(builder, r, at))
                    builder.store(builder.add(builder.load(parts[part]), products), parts[part])
        totals = [_total(builder, parts) for parts in sums]
        return context.make_tuple(builder, signature.return_type, totals)

    result = types.UniTuple(types.int32, 2 * len(vectors))
    return result(column, later, vectors, types.int64, types.int64), emit


@_compiled
def add_products(calls: np.ndarray, vectors: Any, out: np.ndarray) -> None:
    """Add Σ r x and Σ r [x is missing] to two rows of `out`, for each `arrange`d r of a tuple."""
    width, n_steps = len(calls), len(vectors[0]) // STEP_ROWS
    for first in range(0, n_steps, _STRETCH):
        stop = min(first + _STRETCH, n_steps)
        for j in range(width):
            sums = _stretch_sums(calls[j], calls[min(j + 2, width - 1)], vectors, first, stop)
            for k in range(len(sums)):
                out[k, j] += sums[k]


@_compiled
def arrange(r: np.ndarray, out: np.ndarray) -> int:
    """Put each step's values in the order in which its calls are taken, and return their sum."""
    total = 0
    for step in range(len(r) // STEP_ROWS):
        given, arranged = r[step * STEP_ROWS :], out[step * STEP_ROWS :]
        for word in range(32):
            for place in range(8):
                arranged[32 * place + word] = given[8 * word + place]
    for i in range(len(r)):
        total += r[i]
    return total


@_compiled
def scatter(values: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """`out[rows] = values`, in a third of NumPy's time."""
    for i in range(len(rows)):
        out[np.uint64(rows[i])] = values[i]


@intrinsic
def _word(_: Any, array: Any, index: Any) -> Any:
    """Eight bytes of a contiguous array, which need not be aligned."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = context.make_array(array)(context, builder, arguments[0]).data
        words = builder.bitcast(start, _LONG.as_pointer())
        return builder.load(builder.gep(words, [arguments[1]]), align=1)

    return types.int64(array, types.int64), emit


@intrinsic
def _ones(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, arguments: builder.ctpop(*arguments)


@_compiled
def add_counts(calls: np.ndarray, mask: np.ndarray, out: np.ndarray) -> None:
    """Count the codes 01, 10 and 11 in each column, among the calls whose low bit `mask` has."""
    for j in range(len(calls)):
        column, n_low, n_high, n_both = calls[j], 0, 0, 0
        for i in range(len(mask) // 8):
            codes, counted = _word(column, i), _word(mask, i)
            low, high = codes & counted, (codes >> 1) & counted
            n_low += _ones(low)
            n_high += _ones(high)
            n_both += _ones(low & high)
        out[0, j] += n_low - n_both
        out[1, j] += n_high - n_both
        out[2, j] += n_both


@_compiled
def gather(calls: np.ndarray, rows: np.ndarray, room: np.ndarray, out: np.ndarray) -> None:
    """Pack these rows of each column, four to a byte of `out`.

    Eight columns move at once, as the bytes of a word. `room` has a word for each byte of a column.
    """
    last, one_call = len(calls) - 1, np.uint64(0x0303030303030303)
    held, taken = room[: calls.shape[1]], room[calls.shape[1] :]
    for left in range(0, len(calls), 8):
        for i in range(len(held)):
            held[i] = 0
        for k in range(min(8, last + 1 - left)):
            column, shift = calls[left + k], np.uint64(8 * k)
            for i in range(len(held)):
                held[i] |= np.uint64(column[i]) << shift
        for i in range(out.shape[1]):
            word = np.uint64(0)
            for place in range(4):
                row = np.uint64(rows[4 * i + place])
                call = held[row >> np.uint64(2)] >> (np.uint64(2) * (row & np.uint64(3)))
                word |= (call & one_call) << np.uint64(2 * place)
            taken[i] = word
        for k in range(min(8, last + 1 - left)):
            column, shift = out[left + k], np.uint64(8 * k)
            for i in range(len(column)):
                column[i] = taken[i] >> shift


@_compiled
def add_to_rows(calls: np.ndarray, terms: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    """Add `terms[j, code]` for each call of each column j to its row of `out`.

    A row's calls in four columns make a byte, which finds the sum of their terms in `table`.
    """
    last = len(calls) - 1
    for j in range(0, len(calls), 4):
        for byte in range(256):
            table[byte] = (terms[j, byte & 3] + terms[j + 1, byte >> 2 & 3]) + (
                terms[j + 2, byte >> 4 & 3] + terms[j + 3, byte >> 6]
            )
        a, b = calls[j], calls[min(j + 1, last)]
        c, d = calls[min(j + 2, last)], calls[min(j + 3, last)]
        for i in range(len(a)):
            # Two exchanges transpose this square of four columns by four rows.
            square = (
                np.int64(a[i]) | np.int64(b[i]) << 8 | np.int64(c[i]) << 16 | np.int64(d[i]) << 24
            )
            moved = (square ^ square >> 6) & 0x00CC00CC
            square ^= moved ^ moved << 6
            moved = (square ^ square >> 12) & 0x0000F0F0
            square ^= moved ^ moved << 12
            for place in range(4):
                out[4 * i + place] += table[square >> 8 * place & 0xFF]
