"""The compiled loops behind standardised columns."""

from __future__ import annotations

from typing import Any

import numpy as np

from distsel._jit import compiled, helper

_compiled, _helper = compiled("reassoc", "contract"), helper("reassoc", "contract")


@_helper
def _heaviest(weights: np.ndarray) -> int:
    heaviest = 0
    for i in range(weights.size):
        heaviest = i if weights[i] > weights[heaviest] else heaviest
    return heaviest


@_helper
def _shift(x: np.ndarray, heaviest: int) -> np.float64:
    """A value to subtract from a column, so that a constant one becomes exactly zero.

    It is that of the heaviest row, since a row with hardly any weight could be far from the rest.
    """
    shift, row = np.float64(x[heaviest]), 0
    while shift != shift and row < x.size:
        shift, row = np.float64(x[row]), row + 1
    return shift if shift == shift else np.float64(0)


@_helper
def _moments(x: np.ndarray, weights: np.ndarray, shift: float, weight_of_zeros: float) -> Any:
    """The mean and deviation of these cells, and of any zeros that are not among them."""
    total = -weight_of_zeros * shift
    squares = -total * shift
    present = mass = weight_of_zeros
    for i in range(x.size):
        known, weight = x[i] == x[i], weights[i]
        shifted = x[i] - shift if known else 0.0
        total += weight * shifted
        squares += weight * shifted * shifted
        present += weight if known else 0.0
        mass += weight
    drift = total / present if present > 0 else 0.0
    centred_squares = squares - total * drift
    return shift + drift, np.sqrt(centred_squares / mass) if centred_squares > 0 else 0.0


@_helper
def _z_score(value: float, mean: float, scale: float, limit: float) -> float:
    score = (value - mean if value == value else 0.0) * scale
    score = limit if score > limit else score
    return -limit if score < -limit else score


@_compiled
def standardize(
    columns: np.ndarray,
    weights: np.ndarray,
    limits: np.ndarray,
    out: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Write the z-scores of each row of `columns`, held within its limit, with 0 for NaN.

    Each row of `moments` gets a mean and a deviation.
    """
    heaviest = _heaviest(weights)
    for j in range(len(columns)):
        x, z = columns[j], out[j]
        mean, std = _moments(x, weights, _shift(x, heaviest), 0.0)
        scale, limit = 1 / std if std > 0 else 0.0, limits[j]
        for i in range(x.size):
            z[i] = _z_score(x[i], mean, scale, limit)
        moments[j, 0], moments[j, 1] = mean, std


@_compiled
def standardize_sparse(
    data: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    weights_of_zeros: np.ndarray,
    limits: np.ndarray,
    out: np.ndarray,
    zeros: np.ndarray,
    moments: np.ndarray,
) -> None:
    """The same for CSC columns, with a weight for each stored cell. `zeros` get 0's z-score."""
    for j in range(len(zeros)):
        cells = slice(starts[j], starts[j + 1])
        x, shares, z = data[cells], weights[cells], out[cells]
        heaviest = _heaviest(shares)
        is_stored = x.size > 0 and shares[heaviest] >= weights_of_zeros[j]
        shift = _shift(x, heaviest) if is_stored else 0.0
        mean, std = _moments(x, shares, shift, weights_of_zeros[j])
        scale, limit = 1 / std if std > 0 else 0.0, limits[j]
        for i in range(x.size):
            z[i] = _z_score(x[i], mean, scale, limit)
        zeros[j] = _z_score(0.0, mean, scale, limit)
        moments[j, 0], moments[j, 1] = mean, std


@_compiled
def add_outer_products(
    data: np.ndarray, columns: np.ndarray, starts: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    """Add the lower triangle of w a aᵀ, for each row a of a sorted CSR array and its weight w."""
    for row in range(weights.size):
        if weights[row] == 0:
            continue
        first = np.uint64(starts[row])
        for a in range(first, np.uint64(starts[row + 1])):
            j, value = np.uint64(columns[a]), weights[row] * data[a]
            for b in range(first, a + np.uint64(1)):
                out[j, np.uint64(columns[b])] += value * data[b]
