"""The compiled loops behind standardised columns."""

from __future__ import annotations

import numpy as np

from distsel._jit import kernel

_kernel = kernel("reassoc", "contract")


@_kernel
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
    heaviest = 0
    for i in range(weights.size):
        heaviest = i if weights[i] > weights[heaviest] else heaviest
    for j in range(len(columns)):
        x, z = columns[j], out[j]
        # Shifting by one of its own values makes a constant column exactly zero. That of a row
        # with hardly any weight could be far from all that count.
        shift, row = np.float64(x[heaviest]), 0
        while shift != shift and row < x.size:
            shift, row = np.float64(x[row]), row + 1
        shift = shift if shift == shift else np.float64(0)
        total = present = mass = squares = 0.0
        for i in range(x.size):
            known, weight = x[i] == x[i], weights[i]
            shifted = x[i] - shift if known else 0.0
            total += weight * shifted
            squares += weight * shifted * shifted
            present += weight if known else 0.0
            mass += weight
        drift = total / present if present > 0 else 0.0
        mean, spread = shift + drift, squares - total * drift
        std = np.sqrt(spread / mass) if spread > 0 else 0.0
        scale, limit = 1 / std if std > 0 else 0.0, limits[j]
        for i in range(x.size):
            score = (x[i] - mean if x[i] == x[i] else 0.0) * scale
            score = limit if score > limit else score
            z[i] = -limit if score < -limit else score
        moments[j, 0], moments[j, 1] = mean, std


@_kernel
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
