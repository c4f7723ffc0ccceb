"""The driver's inner loops. `_pool` and `_solver` say what the arrays mean."""

from __future__ import annotations

from typing import Any

import numpy as np

from distsel._jit import compiled

# With a literal, numba would compile `sweep` once more for it.
_NONE: Any = np.int64(-1)
# From float32 cells, a variance under this share of the mean square may be rounding alone.
_LEAST_VARIANCE = 1e-4

_compiled = compiled("reassoc", "contract")


@_compiled
def conjugate(
    descent: np.ndarray,
    newton: np.ndarray,
    last_newton: np.ndarray,
    decrements: np.ndarray,
    direction: np.ndarray,
) -> float:
    """Update each row of `direction` by the Polak-Ribière rule, and return Σ descent · newton.

    `last_newton` and `decrements` carry over to the next call. A decrement of 0 starts afresh.
    """
    total = 0.0
    for c in range(len(descent)):
        decrement = overlap = slope = 0.0
        for j in range(descent.shape[1]):
            decrement += descent[c, j] * newton[c, j]
            overlap += descent[c, j] * last_newton[c, j]
            slope += descent[c, j] * direction[c, j]
        share = max(decrement - overlap, 0.0) / decrements[c] if decrements[c] > 0 else 0.0
        # After an inexact line search, the new direction could lead uphill.
        share = share if decrement + share * slope > 0 else 0.0
        for j in range(descent.shape[1]):
            direction[c, j] = newton[c, j] + share * direction[c, j]
            last_newton[c, j] = newton[c, j]
        decrements[c] = decrement
        total += decrement
    return total


@_compiled
def sweep(table: np.ndarray, inside: np.ndarray, j: int) -> None:
    """Take column j into the quadratic model, or out of it."""
    pivot = table[j, j]
    pivot_row = table[j]
    sign = -1.0 if inside[j] else 1.0
    for i in range(len(table)):
        if i != j:
            row = table[i]
            factor = row[j] / pivot
            for column in range(row.size):
                row[column] -= factor * pivot_row[column]
            row[j] = sign * factor
    for column in range(pivot_row.size):
        pivot_row[column] *= sign / pivot
    pivot_row[j] = -1 / pivot
    inside[j] = not inside[j]


@_compiled
def _tally(table: np.ndarray, inside: np.ndarray, near: np.ndarray, out: np.ndarray) -> None:
    """Row 0 gets Σ g² or Σ w² over the classes, and row 1 the near-copies in the model."""
    size = inside.size
    for j in range(size):
        out[0, j] = out[1, j] = 0.0
    for i in range(len(table)):
        if i >= size:
            for j in range(size):
                out[0, j] += table[i, j] * table[i, j]
        elif inside[i]:
            for j in range(size):
                out[1, j] += near[i, j]


@_compiled
def add_best(
    table: np.ndarray,
    inside: np.ndarray,
    near: np.ndarray,
    count: int,
    floor: float,
    tie: float,
    scratch: np.ndarray,
) -> int:
    """Add up to `count` columns by gain, each with Σ g² above `floor`. Return how many."""
    squares, copies = scratch[0], scratch[1]
    for added in range(count):
        _tally(table, inside, near, scratch)
        best, best_gain = _NONE, -1.0
        for j in range(inside.size):
            if not inside[j] and copies[j] == 0 and squares[j] > floor:
                gain = squares[j] / table[j, j]
                if gain > best_gain * (1 + tie):
                    best, best_gain = j, gain
        if best < 0:
            return added
        sweep(table, inside, best)
    return count


@_compiled
def swap_best(
    table: np.ndarray,
    inside: np.ndarray,
    near: np.ndarray,
    repeats: np.ndarray,
    n_fixed: int,
    count: int,
    margin: float,
    tie: float,
    swap_tie: float,
    swap_gains: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Make up to `count` swaps, each the best of all pairs, while one gains more than `margin`.

    Dropping pick i costs `own · stiffness / 2`. It also moves column j's gradient and curvature, by
    a `share` of that pick's, and adding j then gains `freed` over twice its new curvature.

    `swap_gains` is left with what each column's best swap would gain. Returns the swaps made.
    """
    size = inside.size
    squares, copies, overlap = scratch[0], scratch[1], scratch[2]
    curvature, partner = scratch[3], scratch[4]
    for made in range(count):
        _tally(table, inside, near, scratch)
        for j in range(size):
            curvature[j], swap_gains[j] = table[j, j], -np.inf
        for i in range(n_fixed, size):
            if not inside[i]:
                continue
            for j in range(size):
                overlap[j] = 0.0
            for c in range(size, len(table)):
                weight, gradients = table[c, i], table[c]
                for j in range(size):
                    overlap[j] += weight * gradients[j]
            row, close = table[i], near[i]
            stiffness = -1 / table[i, i]
            own = squares[i]
            for j in range(size):
                share = row[j] * stiffness
                freed = squares[j] + share * (2 * overlap[j] + share * own)
                gain = (freed / (curvature[j] + share * row[j]) / (1 + tie) - own * stiffness) / 2
                # Among equals, the last pick leaves. A near-copy may replace only its original.
                better = (gain + tie / 2 * abs(gain) >= swap_gains[j]) & (copies[j] == close[j])
                swap_gains[j] = gain if better else swap_gains[j]
                partner[j] = i if better else partner[j]
        best, best_gain = _NONE, margin
        for j in range(size):
            if not (inside[j] or repeats[j]) and swap_gains[j] > best_gain * (1 + swap_tie):
                best, best_gain = j, swap_gains[j]
        if best < 0:
            return made
        sweep(table, inside, int(partner[best]))
        sweep(table, inside, best)
    return count


@_compiled
def drop_all(table: np.ndarray, inside: np.ndarray, tie: float, order: np.ndarray) -> None:
    """Drop the cheapest of the last `order.size` columns, over and over. The last goes first."""
    for place in range(order.size - 1, -1, -1):
        least = np.inf
        for j in range(inside.size - order.size, inside.size):
            cost = 0.0
            for c in range(inside.size, len(table)):
                cost -= table[c, j] * table[c, j] / table[j, j]
            if inside[j] and cost <= least * (1 + tie):
                order[place], least = j, cost
        sweep(table, inside, order[place])


@_compiled
def find_near_copies(
    gram: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
    limit: float,
    exact: float,
    near: np.ndarray,
    repeats: np.ndarray,
) -> None:
    """Mark the pairs whose r² is above `limit`, and the later of each pair above `exact`.

    The column of ones, in row 0, is like no other. `variances` are raised above rounding in place.
    """
    # A site with no case has no curvature, so its column is constant. A variance that is rounded
    # to zero or less would make it a near-copy of every column.
    for i in range(len(gram)):
        variances[i] = max(variances[i], _LEAST_VARIANCE * gram[i, i])
    for i in range(1, len(gram)):
        row, out = gram[i], near[i]
        for j in range(len(gram)):
            covariance = row[j] - means[i] * means[j]
            out[j] = covariance * covariance > limit * variances[i] * variances[j]
            repeats[j] |= (j > i) & (covariance * covariance > exact * variances[i] * variances[j])
        out[0] = out[i] = False


@_compiled
def window_leaders(
    indices: np.ndarray, quality: np.ndarray, shift: int, leaders: np.ndarray
) -> int:
    """Note the position of the first best entry in each window of 2**shift columns. Count them."""
    count = 0
    window, best = -1, np.float32(0)
    for position in range(indices.size):
        if indices[position] >> shift != window:
            window, best = indices[position] >> shift, quality[position]
            leaders[count] = position
            count += 1
        elif quality[position] > best:
            leaders[count - 1], best = position, quality[position]
    return count
