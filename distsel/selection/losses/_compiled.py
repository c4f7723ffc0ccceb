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


@kernel()
def efron(
    risks: np.ndarray,
    events: np.ndarray,
    copies: np.ndarray,
    starts: np.ndarray,
    strata: np.ndarray,
    terms: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
) -> float:
    """Write the residuals and the curvature to the rows of `out`, and return the sum of logs.

    The rows are in the order of a `RiskSets`, and each stands for so many `copies`. `sums` is
    scratch, with four rows for each time.
    """
    value = 0.0
    for stratum in range(strata.size - 1):
        # From the last time to the first, the set at risk grows.
        surviving = 0.0
        for time in range(strata[stratum + 1] - 1, strata[stratum] - 1, -1):
            failing = weight = 0.0
            for i in range(starts[time], starts[time + 1]):
                failing += risks[i] if events[i] > 0 else 0.0
                surviving += 0.0 if events[i] > 0 else risks[i]
                weight += events[i]
            hazard = square = own_hazard = own_square = 0.0
            for term in range(terms[time]):
                left = 1 - term / terms[time]
                at_risk = surviving + left * failing
                step = weight / terms[time] / at_risk
                value += weight / terms[time] * np.log(at_risk)
                hazard, square = hazard + step, square + step / at_risk
                own_hazard += left * step
                own_square += left * left * step / at_risk
            sums[0, time], sums[1, time] = hazard, square
            sums[2, time], sums[3, time] = own_hazard, own_square
            surviving += failing
        # From the first time to the last, the hazard adds up. A row that fails has only a part.
        hazard = square = 0.0
        for time in range(strata[stratum], strata[stratum + 1]):
            for i in range(starts[time], starts[time + 1]):
                part = 2 if events[i] > 0 else 0
                expected = risks[i] * (hazard + sums[part, time])
                out[0, i] = events[i] - expected
                own = risks[i] ** 2 / copies[i] * (square + sums[part + 1, time])
                out[1, i] = max(expected - own, 0.0)
            hazard, square = hazard + sums[0, time], square + sums[1, time]
    return value
