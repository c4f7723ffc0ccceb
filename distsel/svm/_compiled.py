"""The driver's inner loops. `_pool` and `_linear` say what the arrays mean."""

from __future__ import annotations

from typing import Any

import numpy as np

from distsel._jit import kernel

# Gains come from a float32 Gram matrix. Closer than this they are tied, and the first one wins.
TIE = 1 + 2e-5
# With a literal, numba would compile `sweep` once more for it.
_NONE: Any = np.int64(-1)

_kernel = kernel("reassoc", "contract")


@_kernel
def standardize(
    columns: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
    limits: np.ndarray,
    out: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Write each row's z-scores, held within its limit and times `factors`, with 0 for NaN.

    Each row of `moments` gets a mean and a deviation.
    """
    for j in range(len(columns)):
        x, z = columns[j], out[j]
        first = 0
        while first < x.size - 1 and x[first] != x[first]:
            first += 1
        # Shifting by one of its own values makes a constant column exactly zero.
        shift = np.float64(x[first]) if x[first] == x[first] else 0.0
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
            z[i] = (-limit if score < -limit else score) * factors[i]
        moments[j, 0], moments[j, 1] = mean, std


@_kernel
def add_outer_products(
    data: np.ndarray, rows: np.ndarray, starts: np.ndarray, columns: np.ndarray, out: np.ndarray
) -> None:
    """Add the lower triangle of a aᵀ, for each of these columns a of a sorted CSC array."""
    for column in columns:
        first = np.uint64(starts[column])
        for a in range(first, np.uint64(starts[column + 1])):
            i, value = np.uint64(rows[a]), data[a]
            for b in range(first, a + np.uint64(1)):
                out[i, np.uint64(rows[b])] += value * data[b]


@_kernel
def line_search(
    slack: np.ndarray,
    pull: np.ndarray,
    weights: np.ndarray,
    signs: np.ndarray,
    ridge: np.ndarray,
    direction: np.ndarray,
    change: np.ndarray,
) -> float:
    """Move each class to its least objective along `direction`, and return their sum."""
    objective = 0.0
    for c in range(len(weights)):
        gap, y, delta, w, d = slack[c], signs[c], change[c], weights[c], direction[c]
        linear = quadratic = 0.0
        for j in range(w.size):
            linear += ridge[j] * w[j] * d[j]
            quadratic += ridge[j] * d[j] * d[j]
        step, low, high = 0.0, 0.0, np.inf
        for _ in range(50):
            slope, curvature = linear + step * quadratic, quadratic
            for i in range(gap.size):
                rate = y[i] * delta[i]
                left = gap[i] - step * rate
                rate = rate if left > 0 else 0.0
                slope -= rate * left
                curvature += rate * rate
            if curvature <= 0:
                break
            low, high = (step, high) if slope < 0 else (low, step)
            proposal = step - slope / curvature
            close = abs(proposal - step) <= 0.1 * step
            step = proposal if low <= proposal <= high else (low + high) / 2
            if close:
                break
        for j in range(w.size):
            w[j] += step * d[j]
            objective += ridge[j] * w[j] * w[j]
        out = pull[c]
        for i in range(gap.size):
            gap[i] -= step * y[i] * delta[i]
        for i in range(gap.size):
            left = gap[i] if gap[i] > 0 else 0.0
            out[i] = y[i] * left
            objective += left * left
    return objective / 2


@_kernel
def conjugate(
    descent: np.ndarray,
    scaled: np.ndarray,
    previous: np.ndarray,
    decrements: np.ndarray,
    direction: np.ndarray,
) -> float:
    """Update each class's direction by the Polak-Ribière rule, and return the summed decrement."""
    total = 0.0
    for c in range(len(descent)):
        decrement = overlap = 0.0
        for j in range(descent.shape[1]):
            decrement += descent[c, j] * scaled[c, j]
            overlap += descent[c, j] * previous[c, j]
        turns = decrement > overlap and decrements[c] > 0
        share = (decrement - overlap) / decrements[c] if turns else 0.0
        for j in range(descent.shape[1]):
            direction[c, j] = scaled[c, j] + share * direction[c, j]
            previous[c, j] = scaled[c, j]
        decrements[c] = decrement
        total += decrement
    return total


@_kernel
def sweep(table: np.ndarray, inside: np.ndarray, j: int) -> None:
    """Take column j into the quadratic model, or out of it."""
    pivot, sign, along = table[j, j], -1.0 if inside[j] else 1.0, table[j]
    for i in range(len(table)):
        if i != j:
            row = table[i]
            factor = row[j] / pivot
            for column in range(row.size):
                row[column] -= factor * along[column]
            row[j] = sign * factor
    for column in range(along.size):
        along[column] *= sign / pivot
    along[j] = -1 / pivot
    inside[j] = not inside[j]


@_kernel
def _survey(table: np.ndarray, inside: np.ndarray, near: np.ndarray, out: np.ndarray) -> None:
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


@_kernel
def add_best(
    table: np.ndarray,
    inside: np.ndarray,
    near: np.ndarray,
    count: int,
    floor: float,
    scratch: np.ndarray,
) -> int:
    """Add up to `count` columns by gain, each with Σ g² above `floor`. Return how many."""
    pulls, copies = scratch[0], scratch[1]
    for added in range(count):
        _survey(table, inside, near, scratch)
        best, best_gain = _NONE, -1.0
        for j in range(inside.size):
            if not inside[j] and copies[j] == 0 and pulls[j] > floor:
                gain = pulls[j] / table[j, j]
                if gain > best_gain * TIE:
                    best, best_gain = j, gain
        if best < 0:
            return added
        sweep(table, inside, best)
    return count


@_kernel
def swap_best(
    table: np.ndarray,
    inside: np.ndarray,
    near: np.ndarray,
    n_fixed: int,
    count: int,
    margin: float,
    promise: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Make up to `count` swaps, each the best of all pairs, while one gains more than `margin`.

    `promise` is left with what each column's best swap would gain. Returns the swaps made.
    """
    size = inside.size
    pulls, copies, overlap = scratch[0], scratch[1], scratch[2]
    curvature, partner = scratch[3], scratch[4]
    for made in range(count):
        _survey(table, inside, near, scratch)
        for j in range(size):
            curvature[j], promise[j] = table[j, j], -np.inf
        for i in range(n_fixed, size):
            if not inside[i]:
                continue
            for j in range(size):
                overlap[j] = 0.0
            for c in range(size, len(table)):
                weight, gradients = table[c, i], table[c]
                for j in range(size):
                    overlap[j] += weight * gradients[j]
            row, close, stiffness, pull = table[i], near[i], -1 / table[i, i], pulls[i]
            for j in range(size):
                share = row[j] * stiffness
                freed = pulls[j] + share * (2 * overlap[j] + share * pull)
                gain = (freed / (curvature[j] + share * row[j]) / TIE - pull * stiffness) / 2
                # Among equals, the last column is the one to leave.
                better = (gain + 1e-5 * abs(gain) >= promise[j]) & (copies[j] == close[j])
                promise[j] = gain if better else promise[j]
                partner[j] = i if better else partner[j]
        best, best_gain = _NONE, margin
        for j in range(size):
            if not inside[j] and promise[j] > best_gain * (1 + 1e-3):
                best, best_gain = j, promise[j]
        if best < 0:
            return made
        sweep(table, inside, int(partner[best]))
        sweep(table, inside, best)
    return count


@_kernel
def drop_all(table: np.ndarray, inside: np.ndarray, order: np.ndarray) -> None:
    """Drop the cheapest of the last `order.size` columns, over and over. The last goes first."""
    for place in range(order.size - 1, -1, -1):
        least = np.inf
        for j in range(inside.size - order.size, inside.size):
            cost = 0.0
            for c in range(inside.size, len(table)):
                cost -= table[c, j] * table[c, j] / table[j, j]
            if inside[j] and cost <= least * TIE:
                order[place], least = j, cost
        sweep(table, inside, order[place])


@_kernel
def find_near_copies(
    gram: np.ndarray, means: np.ndarray, spread: np.ndarray, limit: float, near: np.ndarray
) -> None:
    """Mark the pairs whose r² is above `limit`. The bias, in row 0, is like no other."""
    for i in range(1, len(gram)):
        row, out = gram[i], near[i]
        for j in range(len(gram)):
            covariance = row[j] - means[i] * means[j]
            out[j] = covariance * covariance > limit * spread[i] * spread[j]
        out[0] = out[i] = False


@_kernel
def window_leaders(
    indices: np.ndarray, quality: np.ndarray, shift: int, leaders: np.ndarray
) -> int:
    """Note the position of the first best entry in each window of 2**shift columns. Count them."""
    count, window, best = 0, -1, np.float32(0)
    for position in range(indices.size):
        if indices[position] >> shift != window:
            window, best = indices[position] >> shift, quality[position]
            leaders[count] = position
            count += 1
        elif quality[position] > best:
            leaders[count - 1], best = position, quality[position]
    return count
