"""The inner loops of losses. Their classes say what the arrays mean."""

from __future__ import annotations

import numpy as np

from distsel._jit import compiled

_compiled = compiled("reassoc", "contract")


@_compiled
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


@_compiled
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


@compiled()
def efron(
    scores: np.ndarray,
    weights: np.ndarray,
    events: np.ndarray,
    copies: np.ndarray,
    starts: np.ndarray,
    strata: np.ndarray,
    terms: np.ndarray,
    by_time: np.ndarray,
    out: np.ndarray,
) -> float:
    """Write the residuals and the curvature to the rows of `out`, and return the loss.

    The rows are in the order of a `RiskSets`, and each stands for so many `copies`. For each time,
    `by_time` gets the largest score at risk, which is taken from all so that none overflows; the
    hazard's step on that scale, and its square's; and the same two for a row that fails then.
    """
    value, risks = 0.0, out[1]
    for stratum in range(strata.size - 1):
        # From the last time to the first, the set at risk grows.
        surviving, top = 0.0, -np.inf
        for time in range(strata[stratum + 1] - 1, strata[stratum] - 1, -1):
            for i in range(starts[time], starts[time + 1]):
                if scores[i] > top:
                    surviving, top = surviving * np.exp(top - scores[i]), scores[i]
            failing = weight = 0.0
            for i in range(starts[time], starts[time + 1]):
                risks[i] = weights[i] * np.exp(scores[i] - top)
                failing += risks[i] if events[i] > 0 else 0.0
                surviving += 0.0 if events[i] > 0 else risks[i]
                weight += events[i]
                value -= events[i] * (scores[i] - top)
            hazard = square = own_hazard = own_square = 0.0
            for term in range(terms[time]):
                left = 1 - term / terms[time]
                at_risk = surviving + left * failing
                step = weight / terms[time] / at_risk
                value += weight / terms[time] * np.log(at_risk)
                hazard, square = hazard + step, square + step / at_risk
                own_hazard += left * step
                own_square += left * left * step / at_risk
            by_time[0, time], by_time[1, time], by_time[2, time] = top, hazard, square
            by_time[3, time], by_time[4, time] = own_hazard, own_square
            surviving += failing
        # From the first time to the last, the hazard adds up. A row that fails has only a part.
        hazard = square = 0.0
        for time in range(strata[stratum], strata[stratum + 1]):
            if by_time[0, time] < top:
                shrink, top = np.exp(by_time[0, time] - top), by_time[0, time]
                hazard, square = hazard * shrink, square * shrink * shrink
            for i in range(starts[time], starts[time + 1]):
                part = 3 if events[i] > 0 else 1
                expected = risks[i] * (hazard + by_time[part, time])
                own = risks[i] ** 2 / copies[i] * (square + by_time[part + 1, time])
                out[0, i], out[1, i] = events[i] - expected, max(expected - own, 0.0)
            hazard, square = hazard + by_time[1, time], square + by_time[2, time]
    return value
