"""Compiled pairwise descent (SMO) for a quadratic with box bounds and a fixed sum."""

from __future__ import annotations

from typing import Any

import numpy as np

from distsel._jit import compiled, helper

# A key holds a position in the last bits of its score, so argmax is an integer max and vectorises.
_POSITION = 2**20 - 1
_MAGNITUDE = 2**63 - 1
_BARRED = -(2**63)


@helper()
def _key(score: Any, position: int) -> Any:
    """An integer that sorts as the score does. Of equal scores, the lowest position is greatest."""
    bits = np.float64(score).view(np.int64)
    return ((bits ^ ((bits >> 63) & _MAGNITUDE)) | _POSITION) - position


@compiled("contract")
def descend(
    matrix: np.ndarray,
    diagonal: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    x: np.ndarray,
    residual: np.ndarray,
    flat: float,
    tolerance: float,
    max_steps: int,
) -> bool:
    """Improve `x`, and `residual` (minus the gradient) with it. True once they are optimal.

    Each step moves mass between the pair that gains most to second order. `flat` is the least
    curvature that a pair is credited with.
    """
    n = x.size
    step, gaining, losing = 0.0, matrix[0], matrix[0]
    for count in range(max_steps + 1):
        # Apply the last step to the residual, and find the entry i that most wants to rise.
        best = _BARRED
        for t in range(n):
            value = residual[t] - step * (gaining[t] - losing[t])
            residual[t] = value
            best = max(best, _key(value, t) if x[t] < upper[t] else _BARRED)
        if best == _BARRED:
            return True
        i = _POSITION - (best & _POSITION)
        gaining, top, own = matrix[i], residual[i], diagonal[i]

        # Find the entry j whose fall gains most.
        best = _BARRED
        for t in range(n):
            slope = top - residual[t]
            curvature = own + diagonal[t] - 2.0 * gaining[t]
            gain = slope * slope / (curvature if curvature > flat else flat)
            allowed = (slope > tolerance) & (x[t] > lower[t])
            best = max(best, _key(gain, t) if allowed else _BARRED)
        if best == _BARRED:
            return True
        if count == max_steps:
            break
        j = _POSITION - (best & _POSITION)
        losing = matrix[j]

        # Move from j to i, as far as the optimum or a bound.
        room, stock = upper[i] - x[i], x[j] - lower[j]
        curvature = max(own + diagonal[j] - 2.0 * gaining[j], flat)
        step = min((top - residual[j]) / curvature, min(room, stock))
        x[i] = upper[i] if step == room else x[i] + step
        x[j] = lower[j] if step == stock else x[j] - step
    return False
