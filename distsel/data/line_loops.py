"""Compiled operations on `Lines`, in float64, whichever way each line is stored.

Other packages' loops call `dot`, `add` and `weighted_sums`. These see a line's stored cells,
which are its z-scores less `zeros[j]`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from distsel._jit import compiled, helper
from distsel.data._standardized import DENSE, PACKED, Lines

_compiled, _helper = compiled("reassoc", "contract"), helper("reassoc", "contract")


@_helper
def _call(byte: Any, quarter: int, values: Any) -> float:
    """The value of one of a byte's four calls. Choosing by bits vectorises, unlike a table."""
    low, high = (byte & (1 << 2 * quarter)) != 0, (byte & (2 << 2 * quarter)) != 0
    if_high = values[2] if low else values[1]
    if_not = 0.0 if low else values[0]
    return if_high if high else if_not


@_helper
def _calls(lines: Lines, place: int) -> Any:
    values = lines.call_values
    return lines.codes[place], (values[place, 0], values[place, 1], values[place, 2])


@_helper
def _quarters(vector: np.ndarray) -> Any:
    size = len(vector) // 4
    return vector[:size], vector[size : 2 * size], vector[2 * size : 3 * size], vector[3 * size :]


@_helper
def _stored(lines: Lines, place: int) -> Any:
    return range(np.uint64(lines.starts[place]), np.uint64(lines.starts[place + 1]))


@_helper
def dot(lines: Lines, j: int, vector: np.ndarray) -> float:
    """Σᵢ xᵢ vectorᵢ."""
    kind, place, total = lines.kinds[j], lines.places[j], 0.0
    if kind == DENSE:
        cells = lines.dense[place]
        for i in range(len(cells)):
            total += cells[i] * vector[i]
    elif kind == PACKED:
        (codes, values), (a, b, c, d) = _calls(lines, place), _quarters(vector)
        rest = 0.0
        for i in range(len(codes)):
            total += _call(codes[i], 0, values) * a[i] + _call(codes[i], 1, values) * b[i]
            rest += _call(codes[i], 2, values) * c[i] + _call(codes[i], 3, values) * d[i]
        total += rest
    else:
        for cell in _stored(lines, place):
            total += lines.data[cell] * vector[np.uint64(lines.rows[cell])]
    return total


@_helper
def add(lines: Lines, j: int, factor: float, weights: np.ndarray, out: np.ndarray) -> None:
    """outᵢ += factor · weightsᵢ xᵢ."""
    kind, place = lines.kinds[j], lines.places[j]
    if kind == DENSE:
        cells = lines.dense[place]
        for i in range(len(cells)):
            out[i] += factor * cells[i] * weights[i]
    elif kind == PACKED:
        codes, values = _calls(lines, place)
        values = factor * values[0], factor * values[1], factor * values[2]
        (a, b, c, d), (wa, wb, wc, wd) = _quarters(out), _quarters(weights)
        for i in range(len(codes)):
            a[i] += _call(codes[i], 0, values) * wa[i]
            b[i] += _call(codes[i], 1, values) * wb[i]
        for i in range(len(codes)):
            c[i] += _call(codes[i], 2, values) * wc[i]
            d[i] += _call(codes[i], 3, values) * wd[i]
    else:
        for cell in _stored(lines, place):
            row = np.uint64(lines.rows[cell])
            out[row] += factor * lines.data[cell] * weights[row]


@_helper
def _weights_of_calls(codes: np.ndarray, weights: np.ndarray) -> Any:
    """The total weight of the samples with two copies, with one, and with none."""
    two = one = none = 0.0
    for quarter in range(4):
        part, shift = weights[quarter * len(codes) :], np.uint8(2 * quarter)
        for i in range(len(codes)):
            code, weight = np.uint8(codes[i] >> shift & 3), part[i]
            two += weight if code == 0 else 0.0
            one += weight if code == 2 else 0.0
            none += weight if code == 3 else 0.0
    return two, one, none


@_helper
def weighted_sums(lines: Lines, j: int, weights: np.ndarray) -> Any:
    """Σᵢ weightsᵢ xᵢ and Σᵢ weightsᵢ xᵢ²."""
    kind, place, total, squares = lines.kinds[j], lines.places[j], 0.0, 0.0
    if kind == DENSE:
        cells = lines.dense[place]
        for i in range(len(cells)):
            total += weights[i] * cells[i]
            squares += weights[i] * cells[i] * cells[i]
    elif kind == PACKED:
        codes, values = _calls(lines, place)
        masses = _weights_of_calls(codes, weights)
        for call in range(3):
            total += masses[call] * values[call]
            squares += masses[call] * values[call] * values[call]
    else:
        for cell in _stored(lines, place):
            weighted = weights[np.uint64(lines.rows[cell])] * lines.data[cell]
            total += weighted
            squares += weighted * lines.data[cell]
    return total, squares


@_compiled
def weigh_calls(codes: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    for j in range(len(codes)):
        out[j, 0], out[j, 1], out[j, 2] = _weights_of_calls(codes[j], weights)


@_compiled
def products(lines: Lines, vectors: np.ndarray, out: np.ndarray) -> None:
    for j in range(len(lines.kinds)):
        for c in range(len(vectors)):
            out[c, j] = dot(lines, j, vectors[c])


@_compiled
def combine(lines: Lines, factors: np.ndarray, ones: np.ndarray, out: np.ndarray) -> None:
    for c in range(len(factors)):
        for j in range(len(lines.kinds)):
            if factors[c, j] != 0:
                add(lines, j, factors[c, j], ones, out[c])


@_compiled
def unpack(lines: Lines, quarter: int, first: int, factors: np.ndarray, out: np.ndarray) -> None:
    """A stretch of one quarter of each dense or packed line, with each cell times its factor."""
    for j in range(len(lines.kinds)):
        place, cells = lines.places[j], out[j]
        if lines.kinds[j] == DENSE:
            dense = lines.dense[place, quarter * lines.codes.shape[1] + first :]
            for i in range(len(factors)):
                cells[i] = dense[i] * factors[i]
        else:
            codes, values = _calls(lines, place)
            codes = codes[first:]
            for i in range(len(factors)):
                cells[i] = _call(codes[i], quarter, values) * factors[i]
