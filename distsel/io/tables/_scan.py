"""One compiled sweep over delimited text that finds its cells and reads the plain numbers.

Every value is the correctly rounded one. A cell for which that is not certain, or that holds
anything else, gets infinity, and is left to Arrow.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from distsel._jit import helper, kernel

_POWERS = np.array([float(10**k) for k in range(23)])
_SIGNED_POWERS = np.outer(_POWERS, [1, -1]).ravel()
_NEWLINE, _QUOTE, _SPACE, _MINUS, _PLUS, _ZERO, _E = b'\n" -+0e'
_LOWER_CASE = 32
_EXACT_DIGITS, _MOST_DIGITS = 15, 18


@kernel()
def count_two(raw: np.ndarray, a: int, b: int) -> tuple[int, int]:
    """How often each of two bytes occurs. Sums of one byte vectorise best, so they are short."""
    total_a: Any = 0
    total_b: Any = 0
    for start in range(0, raw.size, 128):
        part_a = part_b = np.uint8(0)
        for at in range(start, start + 128 if start + 128 < raw.size else raw.size):
            part_a = np.uint8(part_a + (raw[np.uint64(at)] == np.uint8(a)))
            part_b = np.uint8(part_b + (raw[np.uint64(at)] == np.uint8(b)))
        total_a, total_b = total_a + part_a, total_b + part_b
    return total_a, total_b


@kernel()
def scan(
    raw: np.ndarray,
    separator: int,
    decimal: int,
    bounds: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
) -> int:
    """Fill in each cell's start, stop and value, and each row's cells, filled cells and lines.

    `raw` ends in a newline. Returns how many rows, or -1 if a quote does more than wrap a cell.
    """
    at = cell = row = count = filled = 0
    lines = 1
    while at < raw.size:
        # Most cells are short numbers before a separator, and take half the time in this loop.
        before = cell
        while True:
            negative, whole, n_digits, places, stop = _mantissa(raw, at, decimal)
            if raw[np.uint64(stop)] != separator or not 0 < n_digits <= _EXACT_DIGITS:
                break
            values[np.uint64(cell)] = whole / _SIGNED_POWERS[np.uint64(2 * places + negative)]
            bounds[np.uint64(2 * cell)], bounds[np.uint64(2 * cell + 1)] = at, stop
            at, cell = stop + 1, cell + 1
        count, filled = count + cell - before, filled + cell - before

        quoted = raw[np.uint64(at)] == _QUOTE
        start = at + quoted
        if quoted:
            negative, whole, n_digits, places, stop = _mantissa(raw, start, decimal)
        value, at = _magnitude(raw, start + negative, stop, whole, n_digits, -places)
        value *= 1 - 2 * (negative & (value < np.inf))
        stop = at
        if quoted:
            while at < raw.size - 1 and raw[at] != _QUOTE:
                lines += raw[at] == _NEWLINE
                at += 1
            if at == raw.size - 1 or (raw[at + 1] != separator and raw[at + 1] != _NEWLINE):
                return -1
        else:
            while raw[np.uint64(at)] != separator and raw[np.uint64(at)] != _NEWLINE:
                if raw[at] == _QUOTE and raw[start] == _SPACE:
                    return -1
                at += 1
        values[np.uint64(cell)] = np.nan if at == start else value if at == stop else np.inf
        bounds[np.uint64(2 * cell)], bounds[np.uint64(2 * cell + 1)] = start, at
        cell, count, filled = cell + 1, count + 1, filled + (at > start)
        at += quoted
        if raw[np.uint64(at)] == _NEWLINE:
            rows[row, 0], rows[row, 1], rows[row, 2] = count, filled, lines
            row, count, filled, lines = row + 1, 0, 0, 1
        at += 1
    return row


@helper()
def _digits(raw: np.ndarray, at: Any, number: Any) -> tuple[Any, Any]:
    while True:
        digit = np.int64(raw[np.uint64(at)]) - _ZERO
        if not 0 <= digit <= 9:
            return number, at
        number, at = 10 * number + digit, at + 1


@helper()
def _mantissa(raw: np.ndarray, at: Any, decimal: int) -> tuple[Any, Any, Any, Any, Any]:
    """Whether it is negative, its digits as a whole number, their count, the decimals, its stop."""
    negative = np.int64(raw[np.uint64(at)] == _MINUS)
    whole, point = _digits(raw, at + negative, np.int64(0))
    stop, places = point, 0
    if raw[np.uint64(point)] == decimal:
        whole, stop = _digits(raw, point + 1, whole)
        places = stop - point - 1
    return negative, whole, point - at - negative + places, places, stop


@helper()
def _magnitude(
    raw: np.ndarray, first: Any, at: Any, whole: Any, n_digits: Any, power: Any
) -> tuple[float, int]:
    """The number whose digits are from `first` to `at`, with any exponent, and where it stops."""
    if n_digits == 0:
        return np.inf, at
    if raw[np.uint64(at)] | _LOWER_CASE == _E:
        sign = raw[at + 1]
        begin = at + 1 + ((sign == _MINUS) | (sign == _PLUS))
        exponent, at = _digits(raw, begin, np.int64(0))
        if not 0 < at - begin < 4:
            return np.inf, at
        power += -exponent if sign == _MINUS else exponent
    while n_digits > _MOST_DIGITS and raw[np.uint64(first)] <= _ZERO:
        n_digits, first = n_digits - (raw[np.uint64(first)] == _ZERO), first + 1
    if n_digits > _MOST_DIGITS or abs(power) >= _POWERS.size or (power > 0 and whole > 2**53):
        return np.inf, at
    scale = _POWERS[np.uint64(abs(power))]
    # One operation on two exact doubles rounds correctly.
    value = whole * scale if power > 0 else whole / scale
    if whole > 2**53:
        value = _corrected(value, whole, scale)
    return value, at


@helper()
def _corrected(quotient: float, whole: int, scale: float) -> float:
    """`whole / scale` for more bits than a double has, by Dekker's exact product."""
    q, s = quotient * (2**27 + 1), scale * (2**27 + 1)
    q, s = q - (q - quotient), s - (s - scale)
    product, q_rest, s_rest = quotient * scale, quotient - q, scale - s
    error = ((q * s - product) + q * s_rest + q_rest * s) + q_rest * s_rest
    step = ((whole - np.int64(product)) - (product - np.trunc(product)) - error) / scale
    margin = quotient * 2.0**-80
    low, high = quotient + (step - margin), quotient + (step + margin)
    return low if low == high else np.inf
