"""One compiled sweep over delimited text that finds its cells and reads the plain numbers.

Every value is the correctly rounded one. A cell for which that is not certain, or that holds
anything else, gets infinity, and is left to Arrow.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from distsel._jit import helper, kernel

_POWERS = np.array([float(10**k) for k in range(23)])
_NEWLINE, _QUOTE, _SPACE, _MINUS, _PLUS, _ZERO, _E = b'\n" -+0e'
_LOWER_CASE = 32
_MOST_DIGITS = 18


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
        quoted = raw[np.uint64(at)] == _QUOTE
        start = at + quoted
        value, at = _number(raw, start, decimal)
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
def _number(raw: np.ndarray, at: Any, decimal: int) -> tuple[float, int]:
    """The number that begins here, and where it stops."""
    negative = np.int64(raw[np.uint64(at)] == _MINUS)
    first = at + negative
    whole, at = _digits(raw, first, np.int64(0))
    n_digits, power = at - first, 0
    if raw[np.uint64(at)] == decimal:
        whole, stop = _digits(raw, at + 1, whole)
        n_digits, power, at = n_digits + stop - at - 1, at + 1 - stop, stop
    if n_digits == 0:
        return np.inf, at
    if raw[np.uint64(at)] | _LOWER_CASE == _E:
        sign = raw[at + 1]
        begin = at + 1 + (sign in (_MINUS, _PLUS))
        exponent, at = _digits(raw, begin, np.int64(0))
        if not 0 < at - begin < 4:
            return np.inf, at
        power += -exponent if sign == _MINUS else exponent
    while n_digits > _MOST_DIGITS and (raw[first] == _ZERO or raw[first] == decimal):
        n_digits, first = n_digits - (raw[first] == _ZERO), first + 1
    if n_digits > _MOST_DIGITS or abs(power) >= _POWERS.size or (power > 0 and whole > 2**53):
        return np.inf, at
    scale = _POWERS[np.uint64(abs(power))]
    # One operation on two exact doubles rounds correctly.
    value = whole * scale if power > 0 else whole / scale
    if whole > 2**53:
        value = _corrected(value, whole, scale)
    return value * (1 - 2 * negative), at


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
