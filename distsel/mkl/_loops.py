"""Compiled loops over stacks of Gram matrices.

A stack has a float32 row for each kernel. It holds a band of the lower triangle, packed: rows
`first`, `first + 1`, ... of the Gram matrix, each as far as its diagonal. Sums are float64.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numba import njit

_LOG2_E = 1.4426950408889634
# Taylor's series of 2^x, highest power first.
_SERIES = tuple(np.float32(math.log(2) ** k / math.factorial(k)) for k in range(7, -1, -1))
# Added to a small whole number, this leaves it in the last bits, as a float's biased exponent.
_EXPONENT_BITS = np.float32(2**23 + 127)
# Smaller powers of two would be subnormal, and slow.
_LEAST_POWER = np.float32(-120)
_MIRROR_TILE = 16

_exact = njit(cache=True, nogil=True, fastmath={"contract"}, error_model="numpy")
_reordered = njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")


@njit(inline="always")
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


@_exact
def evaluate(
    left: np.ndarray,
    right: np.ndarray,
    row_norms: np.ndarray,
    column_norms: np.ndarray,
    table: np.ndarray,
    first: int,
    stack: np.ndarray,
) -> None:
    """Fill a stack from inner products and squared norms. If `first` < 0, rows are kept whole.

    The inner products are `left @ right`, or just `left` if `right` has no rows.
    `table` has each kernel's degree, γ and constant. Degree 0 stands for the Gaussian.
    """
    width = column_norms.size
    sums, distances, powers = np.empty(width), np.empty(width), np.empty(width)
    start = 0
    for i in range(left.shape[0]):
        length = width if first < 0 else first + i + 1
        for k in range(right.shape[0]):
            factor, column = left[i, k], right[k]
            for j in range(length):
                sums[j] = factor * column[j] + (sums[j] if k else 0.0)
        products, own = sums if right.shape[0] else left[i], row_norms[i]
        for j in range(length):
            distance = own + column_norms[j] - 2.0 * products[j]
            distances[j] = distance if distance > 0.0 else 0.0
        for m in range(table.shape[0]):
            degree, gamma, constant = int(table[m, 0]), table[m, 1], table[m, 2]
            out = stack[m, start : start + length]
            if degree == 0:
                # Two loops, since a single float64 would halve the width of the second.
                for j in range(length):
                    out[j] = -gamma * _LOG2_E * distances[j]
                for j in range(length):
                    out[j] = _power_of_two(out[j])
                continue
            for j in range(length):
                powers[j] = 1.0
            for _ in range(degree - 1):
                for j in range(length):
                    powers[j] *= gamma * products[j] + constant
            for j in range(length):
                out[j] = powers[j] * (gamma * products[j] + constant)
        start += length


@_exact
def accumulate(stack: np.ndarray, weights: np.ndarray, total: np.ndarray) -> None:
    """Add the weighted sum of a stack's kernels to `total`."""
    for start in range(0, total.size, 2048):
        out = total[start : start + 2048]
        for m in range(weights.size):
            weight, values = weights[m], stack[m, start : start + 2048]
            if weight != 0.0:
                for j in range(out.size):
                    out[j] += weight * values[j]


@_reordered
def multiply(
    stack: np.ndarray,
    first: int,
    duals: np.ndarray,
    places: np.ndarray,
    members: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the band's share of Kβ, for each kernel and each row β of `duals`, where β is not 0.

    `duals` ends with the band's last row. The entry for `duals[p, i]` is `out[:, places[p, i]]`.
    """
    stop = duals.shape[1]
    sums = np.empty(stop)
    for m in range(members.size):
        for p in range(duals.shape[0]):
            dual = duals[p]
            for j in range(stop):
                sums[j] = 0.0
            for i in range(first, stop):
                own = dual[i]
                if own != 0.0:
                    row = stack[m, (i * (i + 1) - first * (first + 1)) // 2 :]
                    total = own * row[i]
                    for j in range(i):
                        total += row[j] * dual[j]
                        sums[j] += row[j] * own
                    sums[i] += total
            for j in range(stop):
                if dual[j] != 0.0:
                    out[members[m], places[p, j]] += sums[j]


@_exact
def unpack(band: np.ndarray, first: int, stop: int, matrix: np.ndarray) -> None:
    """Write a packed band, and its mirror image, into a square matrix."""
    start = 0
    for top in range(first, stop, _MIRROR_TILE):
        bottom = min(top + _MIRROR_TILE, stop)
        for i in range(top, bottom):
            source, target = band[start:], matrix[i]
            for j in range(i + 1):
                target[j] = source[j]
            start += i + 1
        for j in range(bottom):
            for i in range(np.uint64(max(top, j)), np.uint64(bottom)):
                matrix[j, i] = matrix[i, j]
