"""Compiled loops over stacks of Gram matrices.

A stack has a float32 row for each kernel. It holds a band of the lower triangle, packed: rows
`first`, `first + 1`, ... of the Gram matrix, each as far as its diagonal. Sums are float64.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from distsel._jit import compiled, helper

_LOG2_E = 1.4426950408889634
# Taylor's series of 2^x, highest power first.
_SERIES = tuple(np.float32(math.log(2) ** k / math.factorial(k)) for k in range(7, -1, -1))
# Added to a small whole number, this leaves it in the last bits, as a float's biased exponent.
_EXPONENT_BITS = np.float32(2**23 + 127)
# Smaller powers of two would be subnormal, and slow.
_LEAST_POWER = np.float32(-120)
_MIRROR_TILE = 16
# Rows are evaluated together, up to so many entries, since a short loop gains little from SIMD.
BATCH_ENTRIES = 1024


@helper("contract")
def _power_of_two(power: Any) -> Any:
    """In float32, for a power of at most 0. Unlike a call of `exp`, this vectorises."""
    power = power if power > _LEAST_POWER else _LEAST_POWER
    whole = np.rint(power)
    x = power - whole
    c7, c6, c5, c4, c3, c2, c1, c0 = _SERIES
    # In pairs, since one long chain of multiply-adds would leave the processor waiting.
    square = x * x
    high = (c7 * x + c6) * square + (c5 * x + c4)
    series = high * (square * square) + ((c3 * x + c2) * square + c1 * x) + c0
    bits = np.float32(whole + _EXPONENT_BITS).view(np.int32)
    return series * np.int32(bits << 23).view(np.float32)


@compiled("contract")
def evaluate(
    left: np.ndarray,
    right: np.ndarray,
    row_norms: np.ndarray,
    column_norms: np.ndarray,
    table: np.ndarray,
    first: int,
    scratch: np.ndarray,
    stack: np.ndarray,
) -> None:
    """Fill a stack from inner products and squared norms. If `first` < 0, rows are kept whole.

    The inner products are `left @ right`, or just `left` if `right` has no rows.
    `table` has each kernel's degree, γ and constant. Degree 0 stands for the Gaussian.
    `scratch` has three rows, each `BATCH_ENTRIES` longer than `column_norms`: for inner products,
    for squared distances, and for work. It holds `held` entries, and `done` are in the stack.
    """
    done = held = 0
    for i in range(left.shape[0]):
        length = column_norms.size if first < 0 else first + i + 1
        # Append this row's inner products and squared distances to those that are held.
        for k in range(right.shape[0]):
            factor = left[i, k]
            for j in range(length):
                scratch[2, j] = factor * right[k, j] + (scratch[2, j] if k else 0.0)
        products, own = scratch[2] if right.shape[0] else left[i], row_norms[i]
        for j in range(length):
            distance = own + column_norms[j] - 2.0 * products[j]
            scratch[0, np.uint64(held + j)] = products[j]
            scratch[1, np.uint64(held + j)] = distance if distance > 0.0 else 0.0
        held += length
        if held < BATCH_ENTRIES and i < left.shape[0] - 1:
            continue
        # Turn them into the values of each kernel.
        for m in range(table.shape[0]):
            degree, gamma, constant = np.int64(table[m, 0]), table[m, 1], table[m, 2]
            if degree == 0:
                # Two loops, since a single float64 would halve the width of the second.
                for j in range(held):
                    stack[m, np.uint64(done + j)] = -gamma * _LOG2_E * scratch[1, j]
                for j in range(held):
                    stack[m, np.uint64(done + j)] = _power_of_two(stack[m, np.uint64(done + j)])
            for power in range(degree):
                for j in range(held):
                    value = (gamma * scratch[0, j] + constant) * (scratch[2, j] if power else 1.0)
                    scratch[2, j] = stack[m, np.uint64(done + j)] = value
        done, held = done + held, 0


@compiled("contract")
def accumulate(stack: np.ndarray, weights: np.ndarray, total: np.ndarray) -> None:
    """Add the weighted sum of a stack's kernels to `total`."""
    for start in range(0, total.size, 2048):
        stop = start + 2048 if start + 2048 < total.size else total.size
        for m in range(weights.size):
            weight = weights[m]
            if weight != 0.0:
                for j in range(np.uint64(start), np.uint64(stop)):
                    total[j] += weight * stack[m, j]


@compiled("reassoc", "contract")
def multiply(
    stack: np.ndarray,
    first: int,
    dual: np.ndarray,
    support: np.ndarray,
    targets: np.ndarray,
    sums: np.ndarray,
    offset: int,
    out: np.ndarray,
) -> None:
    """Add the band's share of Kβ at the row `support[k]` to `out[target, offset + k]`.

    β is `dual`, which ends with the band's last row and is 0 outside `support`. `sums` is scratch.
    A kernel whose entry in `targets` is negative is skipped.
    """
    last, begin = support.size - 1, 0
    while begin <= last and support[begin] < first:
        begin += 1
    for m in range(targets.size):
        if targets[m] < 0:
            continue
        for j in range(dual.size):
            sums[j] = 0.0
        # Four rows go together, to share the loads of β and of the sums. If fewer are left, the
        # last one is repeated with β = 0.
        for k in range(begin, last + 1, 4):
            a, at_a, own_a, _ = _row(support, k, first, dual)
            b, at_b, own_b, has_b = _row(support, k + 1, first, dual)
            c, at_c, own_c, has_c = _row(support, k + 2, first, dual)
            d, at_d, own_d, has_d = _row(support, k + 3, first, dual)
            sum_a = sum_b = sum_c = sum_d = 0.0
            for j in range(a):
                w, x = stack[m, at_a + j], stack[m, at_b + j]
                y, z = stack[m, at_c + j], stack[m, at_d + j]
                sum_a, sum_b = sum_a + w * dual[j], sum_b + x * dual[j]
                sum_c, sum_d = sum_c + y * dual[j], sum_d + z * dual[j]
                sums[j] += w * own_a + x * own_b + y * own_c + z * own_d
            # Add the entries in which the four rows meet each other.
            ba, ca, da = stack[m, at_b + a], stack[m, at_c + a], stack[m, at_d + a]
            cb, db, dc = stack[m, at_c + b], stack[m, at_d + b], stack[m, at_d + c]
            sum_a += stack[m, at_a + a] * own_a + ba * own_b + ca * own_c + da * own_d
            sum_b += ba * own_a + stack[m, at_b + b] * own_b + cb * own_c + db * own_d
            sum_c += ca * own_a + cb * own_b + stack[m, at_c + c] * own_c + dc * own_d
            sum_d += da * own_a + db * own_b + dc * own_c + stack[m, at_d + d] * own_d
            sums[a] += sum_a
            sums[b] += has_b * sum_b
            sums[c] += has_c * sum_c
            sums[d] += has_d * sum_d
        for k in range(support.size):
            out[targets[m], np.uint64(offset + k)] += sums[np.uint64(support[k])]


@helper()
def _row(support: np.ndarray, k: Any, first: Any, dual: np.ndarray) -> tuple[Any, Any, Any, Any]:
    """The k-th row of the support, where it starts in a stack, its β, and 1 if there is one."""
    row = support[np.uint64(k if k < support.size else support.size - 1)]
    start = (row * (row + 1) - first * (first + 1)) >> 1
    exists = 1.0 if k < support.size else 0.0
    return np.uint64(row), np.uint64(start), exists * dual[np.uint64(row)], exists


@compiled()
def unpack(band: np.ndarray, first: int, stop: int, matrix: np.ndarray) -> None:
    """Write a packed band, and its mirror image, into a square matrix."""
    start = 0
    for top in range(first, stop, _MIRROR_TILE):
        bottom = top + _MIRROR_TILE if top + _MIRROR_TILE < stop else stop
        for i in range(top, bottom):
            for j in range(i + 1):
                matrix[i, j] = band[np.uint64(start + j)]
            start += i + 1
        for j in range(bottom):
            for i in range(np.uint64(top if top > j else j), np.uint64(bottom)):
                matrix[j, i] = matrix[i, j]
