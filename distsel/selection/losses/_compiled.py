"""The inner loops of losses. Their classes say what the arrays mean."""

from __future__ import annotations

import numpy as np

from distsel._jit import kernel

_kernel = kernel("reassoc", "contract")


@_kernel
def hinge_residuals(
    scores: np.ndarray, signs: np.ndarray, costs: np.ndarray, residuals: np.ndarray
) -> float:
    """Write the residuals, and return the loss."""
    value = 0.0
    for c in range(len(scores)):
        f, y, out = scores[c], signs[c], residuals[c]
        for i in range(f.size):
            slack = 1 - y[i] * f[i]
            slack = slack if slack > 0 else 0.0
            out[i] = 2 * costs[i] * y[i] * slack
            value += costs[i] * slack * slack
    return value


@_kernel
def hinge_steps(
    scores: np.ndarray,
    change: np.ndarray,
    signs: np.ndarray,
    costs: np.ndarray,
    slopes: np.ndarray,
    curvatures: np.ndarray,
    steps: np.ndarray,
    moved: np.ndarray,
) -> None:
    """Write each class's step and the scores after it. Newton's method finds it within a tenth."""
    for c in range(len(scores)):
        f, y, delta, out = scores[c], signs[c], change[c], moved[c]
        step, low, high = 0.0, 0.0, np.inf
        for _ in range(50):
            slope, curvature = slopes[c] + step * curvatures[c], curvatures[c]
            for i in range(f.size):
                error = y[i] - (f[i] + step * delta[i])
                rate = 2 * costs[i] * delta[i] if y[i] * error > 0 else 0.0
                slope -= rate * error
                curvature += rate * delta[i]
            if curvature <= 0:
                break
            low, high = (step, high) if slope < 0 else (low, step)
            proposal = step - slope / curvature
            close = abs(proposal - step) <= 0.1 * step
            step = proposal if low <= proposal <= high else (low + high) / 2
            if close:
                break
        steps[c] = step
        for i in range(f.size):
            out[i] = f[i] + step * delta[i]
