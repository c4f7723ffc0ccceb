"""Compiled loops that find the best stump of a few columns exactly, and boost with it.

Rows are in order of class. A stump's *score* is the weight that it classifies correctly, and its
*grade* is that score on a fine grid, so that sums which differ only by rounding tie. Among equal
grades the lowest feature wins, then the lowest threshold.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from distsel._lanes import four_bytes
from distsel.boost._compiler import helper, kernel
from distsel.boost._sorting import group_rows, sort_rows
from distsel.boost._stumps import (
    BIAS,
    CHANCE_MARGIN,
    ERROR,
    FEATURE,
    GRADE,
    GRADES,
    LEFT,
    MISSING_LEFT,
    RIGHT,
    THRESHOLD,
    WEIGHT,
)

_SLACK = 4 / GRADES
# The error that a perfect stump is taken to have, so that its vote is finite.
_LEAST_ERROR = 1e-12
# Marks a sorted row whose value is below the next one's in its bin.
_GAP = 2**31


@helper
def _grade(score: float) -> float:
    # The offset keeps round numbers away from the grid's edges.
    return np.floor(score * GRADES + 0.382)


@helper
def _accumulate(
    bins: np.ndarray, n_bins: np.ndarray, weights: np.ndarray, starts: np.ndarray, sums: np.ndarray
) -> None:
    """sums[j, k, b] becomes the weight of class k in the bins of column j before b."""
    for k in range(starts.size - 1):
        first, last = starts[k], starts[k + 1]
        w = weights[first:last]
        for j in range(0, bins.shape[0], 4):
            x0, x1 = bins[j, first:last], bins[j + 1, first:last]
            x2, x3 = bins[j + 2, first:last], bins[j + 3, first:last]
            h0, h1 = sums[j, k, 1:], sums[j + 1, k, 1:]
            h2, h3 = sums[j + 2, k, 1:], sums[j + 3, k, 1:]
            count = max(max(n_bins[j], n_bins[j + 1]), max(n_bins[j + 2], n_bins[j + 3]))
            for b in range(count):
                h0[b] = h1[b] = h2[b] = h3[b] = 0.0
            rest = w.size - w.size % 4
            for i in range(0, rest, 4):
                b0, b1 = four_bytes(x0, i), four_bytes(x1, i)
                b2, b3 = four_bytes(x2, i), four_bytes(x3, i)
                for step in range(4):
                    weight, shift = w[np.uint64(i + step)], 8 * step
                    h0[b0 >> shift & 255] += weight
                    h1[b1 >> shift & 255] += weight
                    h2[b2 >> shift & 255] += weight
                    h3[b3 >> shift & 255] += weight
            for i in range(np.uint64(rest), np.uint64(w.size)):
                h0[x0[i]] += w[i]
                h1[x1[i]] += w[i]
                h2[x2[i]] += w[i]
                h3[x3[i]] += w[i]
            s0 = s1 = s2 = s3 = 0.0
            for b in range(count):
                s0, s1, s2, s3 = s0 + h0[b], s1 + h1[b], s2 + h2[b], s3 + h3[b]
                h0[b], h1[b], h2[b], h3[b] = s0, s1, s2, s3


@helper
def _bound_bins(
    sums: np.ndarray, mixed: np.ndarray, count: int, bounds: np.ndarray, work: np.ndarray
) -> tuple[float, float]:
    """Bound the thresholds in or just after each bin. Gives a score reached, and the top bound."""
    edges, rights = work[0], work[1]
    if sums.shape[0] == 2:
        first, second = sums[0], sums[1]
        n_first, n_second = first[count], second[count]
        for b in range(count):
            a0, a1, b0, b1 = first[b], first[b + 1], second[b], second[b + 1]
            edges[b] = max(a1 - b1 + n_second, b1 - a1 + n_first)
            bounds[b] = max(a1 - b0 + n_second, b1 - a0 + n_first)
    else:
        for b in range(count + 1):
            edges[b] = rights[b] = 0.0
        for k in range(sums.shape[0]):
            before, total = sums[k], sums[k, count]
            for b in range(count):
                edges[b] = max(edges[b], before[b + 1])
                rights[b] = max(rights[b], total - before[b])
        for b in range(count):
            bounds[b] = edges[b] + rights[b]
            edges[b] += rights[b + 1]
    edges[count - 1] = 0.0
    for b in range(count):
        bounds[b] = bounds[b] if mixed[b] else edges[b]
    # Positive floats are in the order of their bits, and a maximum of integers is vectorised.
    reached = top = 0
    edge_bits, bound_bits = edges.view(np.int64), bounds.view(np.int64)
    for b in range(count):
        reached, top = max(reached, edge_bits[b]), max(top, bound_bits[b])
    return np.int64(reached).view(np.float64), np.int64(top).view(np.float64)


@helper
def _judge(left: np.ndarray, totals: np.ndarray) -> tuple[float, int, int]:
    """The grade of a split with these class weights on its left, and the class of each side."""
    if left.size == 2:
        rising, falling = left[0] + totals[1] - left[1], left[1] + totals[0] - left[0]
        return (_grade(rising), 0, 1) if rising >= falling else (_grade(falling), 1, 0)
    low = high = 0
    for k in range(1, left.size):
        low = k if left[k] > left[low] + 1e-13 else low
        high = k if totals[k] - left[k] > totals[high] - left[high] + 1e-13 else high
    return _grade(left[low] + totals[high] - left[high]), low, high


@helper
def _sort_bin(pool: Any, j: int, b: int) -> None:
    """Put one bin's rows in order of value in `pool.orders`, unless that has been done."""
    starts, done, keys = pool.bin_starts[j], pool.is_sorted[j], pool.keys
    if not pool.is_grouped[j]:
        group_rows(pool.bins[j], np.int64(pool.n_bins[j]), starts, pool.orders[j])
        pool.is_grouped[j] = True
        for other in range(done.size):
            done[other] = False
    rows = pool.orders[j, starts[b] : starts[b + 1]]
    if not done[b]:
        sort_rows(rows, pool.values[j], keys, pool.spare)
        for i in range(rows.size - 1):
            rows[i] += _GAP * (keys[i] < keys[i + 1])
        done[b] = True


@helper
def _search_column(pool: Any, j: int, weights: np.ndarray, floor: float) -> Any:
    """Search the bins that may reach `floor`. Gives grade, bin, last value left, and classes."""
    sums, count, codes = pool.sums[j], pool.n_bins[j], pool.codes
    left, totals = pool.by_class[0], pool.by_class[1]
    for k in range(totals.size):
        totals[k] = sums[k, count]
    best = (-1.0, 0, np.inf, 0, 0)
    for b in range(count):
        if pool.bounds[j, b] < floor:
            continue
        if pool.mixed[j, b]:
            for k in range(left.size):
                left[k] = sums[k, b]
            _sort_bin(pool, j, np.int64(b))
            rows, ahead = pool.orders[j, pool.bin_starts[j, b] : pool.bin_starts[j, b + 1]], 0.0
            for i in range(rows.size):
                row = np.uint32(rows[i] & (_GAP - 1))
                left[codes[row]] += weights[row]
                # A score rises by no more than the weight that crosses the threshold.
                ahead -= weights[row]
                if ahead <= 0 and rows[i] >= _GAP:
                    grade, low, high = _judge(left, totals)
                    if grade > best[0]:
                        best = (grade, b, pool.values[j, row], low, high)
                    ahead = floor - grade / GRADES - _SLACK
        if b + 1 < count:
            for k in range(left.size):
                left[k] = sums[k, b + 1]
            grade, low, high = _judge(left, totals)
            if grade > best[0]:
                best = (grade, b, np.inf, low, high)
        floor = max(floor, best[0] / GRADES - _SLACK)
    return best


@helper
def _search(pool: Any, weights: np.ndarray, each: bool) -> Any:
    """The best column and its split. With `each`, every column's grade is left in `pool.tops`."""
    _accumulate(pool.bins, pool.n_bins, weights, pool.starts, pool.sums)
    floor = 0.0
    for j in range(pool.n_bins.size):
        pool.tops[j] = pool.reached[j] = -1.0
        if pool.n_bins[j] > 1:
            pool.reached[j], pool.tops[j] = _bound_bins(
                pool.sums[j], pool.mixed[j], np.int64(pool.n_bins[j]), pool.bounds[j], pool.work
            )
            floor = max(floor, pool.reached[j])
    winner, best = -1, (-1.0, 0, np.inf, 0, 0)
    for j in range(pool.n_bins.size):
        floor = pool.reached[j] if each else max(floor, best[0] / GRADES)
        if pool.n_bins[j] > 1 and pool.tops[j] >= floor - _SLACK:
            split = _search_column(pool, j, weights, floor - _SLACK)
            pool.tops[j] = split[0]
            tied = split[0] == best[0] and pool.features[j] < pool.features[winner]
            if split[0] > best[0] or tied:
                winner, best = j, split
    return winner, best


@helper
def _split_rows(pool: Any, j: int, last_bin: int, last_value: float, is_left: np.ndarray) -> float:
    """Mark the rows on the left, and return the threshold halfway across the gap."""
    bins, values = pool.bins[j], pool.values[j]
    bits, below, above = values.view(np.int64), -(2**63) + 1, 2**63 - 1
    for i in range(values.size):
        left = (bins[i] < last_bin) | ((bins[i] == last_bin) & (values[i] <= last_value))
        is_left[i], rank = left, _in_order(bits[i])
        below = max(below, rank if left else -(2**63) + 1)
        above = min(above, 2**63 - 1 if left else rank)
    low = np.int64(_in_order(below)).view(np.float64)
    high = np.int64(_in_order(above)).view(np.float64)
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low


@helper
def _in_order(bits: int) -> int:
    """A float's bits as an integer that sorts as the float does, and back again."""
    return bits ^ (2**63 - 1) if bits < 0 else bits


@helper
def _reweigh(
    pool: Any, old: np.ndarray, is_left: np.ndarray, rebalance: bool, stump: Any, new: np.ndarray
) -> None:
    """Fill in the stump's error, vote and bias, and make the next round's weights."""
    starts, right, wrong = pool.starts, pool.by_class[0], pool.by_class[1]
    n_classes, all_right, all_wrong = right.size, 0.0, 0.0
    for k in range(n_classes):
        w, sides = old[starts[k] : starts[k + 1]], is_left[starts[k] : starts[k + 1]]
        on_left = on_right = 0.0
        for i in range(w.size):
            share = w[i] * sides[i]
            on_left, on_right = on_left + share, on_right + (w[i] - share)
        right[k] = on_left * (stump[LEFT] == k) + on_right * (stump[RIGHT] == k)
        wrong[k] = on_left * (stump[LEFT] != k) + on_right * (stump[RIGHT] != k)
        all_right, all_wrong = all_right + right[k], all_wrong + wrong[k]
    error = all_wrong / (all_right + all_wrong)
    gain = (1 - error) / max(error, _LEAST_ERROR) * (n_classes - 1)
    stump[ERROR], stump[WEIGHT], stump[BIAS] = error, np.log(gain), 0.0
    if rebalance:
        stump[BIAS] = np.log((right[1] + gain * wrong[1]) / (right[0] + gain * wrong[0])) / 2
    for k in range(n_classes):
        total = 2 * (right[k] + gain * wrong[k]) if rebalance else all_right + gain * all_wrong
        if_left = (1.0 if stump[LEFT] == k else gain) / total
        if_right = (1.0 if stump[RIGHT] == k else gain) / total
        for i in range(np.uint64(starts[k]), np.uint64(starts[k + 1])):
            new[i] = old[i] * (if_left if is_left[i] else if_right)


@kernel
def boost(
    pool: Any,
    weights: np.ndarray,
    rebalance: bool,
    each: bool,
    table: np.ndarray,
    is_left: np.ndarray,
) -> int:
    """Boost from `weights[0]`, a round per row of `table`. Returns how many rounds were run.

    They end early with a stump that is perfect or no better than chance, if there is any at all.
    """
    chance = 1 - 1 / (pool.starts.size - 1)
    for t in range(table.shape[0]):
        stump = table[t]
        j, (grade, last_bin, last_value, low, high) = _search(pool, weights[t], each)
        stump[GRADE], stump[FEATURE], stump[ERROR] = grade, -1, 1.0
        if j < 0:
            return t + 1
        stump[FEATURE], stump[LEFT], stump[RIGHT] = pool.features[j], low, high
        stump[THRESHOLD] = _split_rows(pool, j, last_bin, last_value, is_left[t])
        stump[MISSING_LEFT] = pool.means[j] <= stump[THRESHOLD]
        _reweigh(pool, weights[t], is_left[t], rebalance, stump, weights[t + 1])
        if not 0 < stump[ERROR] < chance - CHANCE_MARGIN:
            return t + 1
    return table.shape[0]
