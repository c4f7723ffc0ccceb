"""The driver's inner loops. `_pool` and `_linear` say what the arrays mean."""

from __future__ import annotations

import numpy as np
from numba import njit

# Gains come from a float32 Gram matrix. Closer than this they are tied, and the first one wins.
TIE = 1 + 2e-5

_compiled = njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")


@_compiled
def standardize(
    columns: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
    limits: np.ndarray,
    out: np.ndarray,
) -> np.ndarray:
    """Write each row's z-scores, held within its limit and times `factors`, with 0 for NaN.

    Returns the means and the deviations.
    """
    moments = np.zeros((2, len(columns)))
    mass = weights.sum()
    for j in range(len(columns)):
        x, z = columns[j], out[j]
        first = 0
        while first < x.size - 1 and x[first] != x[first]:
            first += 1
        # Shifting by one of its own values makes a constant column exactly zero.
        shift = np.float64(x[first]) if x[first] == x[first] else 0.0
        total = present = squares = 0.0
        for i in range(x.size):
            known, weight = x[i] == x[i], weights[i]
            total += weight * (x[i] - shift if known else 0.0)
            present += weight if known else 0.0
        mean = shift + (total / present if present > 0 else 0.0)
        for i in range(x.size):
            centred = x[i] - mean if x[i] == x[i] else 0.0
            squares += weights[i] * centred * centred
        std = np.sqrt(squares / mass)
        scale, limit = 1 / std if std > 0 else 0.0, limits[j]
        for i in range(x.size):
            score = (x[i] - mean if x[i] == x[i] else 0.0) * scale
            score = limit if score > limit else score
            z[i] = (-limit if score < -limit else score) * factors[i]
        moments[0, j], moments[1, j] = mean, std
    return moments


@_compiled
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


@_compiled
def conjugate(
    descent: np.ndarray,
    scaled: np.ndarray,
    previous: np.ndarray,
    decrements: np.ndarray,
    direction: np.ndarray,
) -> float:
    """Update each class's direction by the Polak-Ribière rule, and return the summed decrement."""
    for c in range(len(descent)):
        decrement = overlap = 0.0
        for j in range(descent.shape[1]):
            decrement += descent[c, j] * scaled[c, j]
            overlap += descent[c, j] * previous[c, j]
        share = max(decrement - overlap, 0.0) / decrements[c] if decrements[c] > 0 else 0.0
        for j in range(descent.shape[1]):
            direction[c, j] = scaled[c, j] + share * direction[c, j]
            previous[c, j] = scaled[c, j]
        decrements[c] = decrement
    return decrements.sum()


@_compiled
def sweep(table: np.ndarray, inside: np.ndarray, j: int) -> None:
    """Take column j into the quadratic model, or out of it."""
    pivot, sign = table[j, j], -1.0 if inside[j] else 1.0
    along = table[j].copy()
    for i in range(len(table)):
        row = table[i]
        factor = row[j] / pivot
        for column in range(row.size):
            row[column] -= factor * along[column]
        row[j] = sign * factor
    for column in range(along.size):
        table[j, column] = sign * along[column] / pivot
    table[j, j] = -1 / pivot
    inside[j] = not inside[j]


@_compiled
def _pulls(table: np.ndarray) -> np.ndarray:
    """Σ g² over the classes for a column outside the model, and Σ w² for one inside."""
    size = table.shape[1]
    pulls = np.zeros(size)
    for c in range(size, len(table)):
        for j in range(size):
            pulls[j] += table[c, j] * table[c, j]
    return pulls


@_compiled
def _count_copies(near: np.ndarray, inside: np.ndarray) -> np.ndarray:
    counts = np.zeros(inside.size, np.int32)
    for i in range(inside.size):
        if inside[i]:
            for j in range(inside.size):
                counts[j] += near[i, j]
    return counts


@_compiled
def add_best(
    table: np.ndarray, inside: np.ndarray, near: np.ndarray, count: int, floor: float
) -> int:
    """Add up to `count` columns by gain, each with Σ g² above `floor`. Return how many."""
    for added in range(count):
        pulls, copies = _pulls(table), _count_copies(near, inside)
        best, best_gain = -1, -1.0
        for j in range(inside.size):
            if not inside[j] and copies[j] == 0 and pulls[j] > floor:
                gain = pulls[j] / table[j, j]
                if gain > best_gain * TIE:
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
    n_fixed: int,
    count: int,
    margin: float,
    promise: np.ndarray,
) -> int:
    """Make up to `count` swaps, each the best of all pairs, while one gains more than `margin`.

    `promise` is left with what each column's best swap would gain. Returns the swaps made.
    """
    size = inside.size
    overlap = np.empty(size)
    for made in range(count):
        pulls, copies, curvature = _pulls(table), _count_copies(near, inside), np.empty(size)
        for j in range(size):
            curvature[j], promise[j] = table[j, j], -np.inf
        partner = np.zeros(size, np.int64)
        for i in range(n_fixed, size):
            if not inside[i]:
                continue
            overlap[:] = 0.0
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
        best, best_gain = -1, margin
        for j in range(size):
            if not inside[j] and promise[j] > best_gain * (1 + 1e-3):
                best, best_gain = j, promise[j]
        if best < 0:
            return made
        sweep(table, inside, partner[best])
        sweep(table, inside, best)
    return count


@_compiled
def drop_all(table: np.ndarray, inside: np.ndarray, n_fixed: int) -> np.ndarray:
    """Drop the cheapest column until none is left. Return the columns, last dropped first."""
    order = np.empty(inside.size - n_fixed, np.int64)
    for place in range(order.size - 1, -1, -1):
        pulls, least = _pulls(table), np.inf
        for j in range(n_fixed, inside.size):
            if inside[j] and -pulls[j] / table[j, j] <= least * TIE:
                order[place], least = j, -pulls[j] / table[j, j]
        sweep(table, inside, order[place])
    return order


@_compiled
def find_near_copies(gram: np.ndarray, limit: float) -> np.ndarray:
    """Which pairs have r² above `limit`, given their Gram matrix with the bias in row 0."""
    size = len(gram)
    means, spread = np.empty(size), np.empty(size)
    for j in range(size):
        means[j] = gram[0, j] / np.sqrt(gram[0, 0])
        spread[j] = gram[j, j] - means[j] * means[j]
    near = np.zeros((size, size), np.bool_)
    for i in range(1, size):
        row, out = gram[i], near[i]
        for j in range(size):
            covariance = row[j] - means[i] * means[j]
            out[j] = covariance * covariance > limit * spread[i] * spread[j]
        out[0] = out[i] = False
    return near


@_compiled
def window_leaders(indices: np.ndarray, quality: np.ndarray, shift: int) -> np.ndarray:
    """The position of the first best entry in each window of 2**shift columns."""
    leaders, count, window, best = np.empty(indices.size, np.int64), 0, -1, np.float32(0)
    for position in range(indices.size):
        if indices[position] >> shift != window:
            window, best = indices[position] >> shift, quality[position]
            leaders[count] = position
            count += 1
        elif quality[position] > best:
            leaders[count - 1], best = position, quality[position]
    return leaders[:count]
