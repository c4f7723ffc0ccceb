"""Compiled loops that bound every column's best stump, for eight rounds at once.

A stump's *score* is the weight that it classifies correctly. Here weights are integers, rounded
up, and each round has one lane of a SIMD vector. `histogram` holds, per class and bin, the weight
of a column's cells. A threshold inside a mixed bin can at best put each of that bin's classes on
its own side.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from distsel._jit import compiled, helper
from distsel._lanes import filled, four_bytes, larger, load, minus, plus, store, zeros

GROUP = 4
"""Dense columns are swept this many at a time, to share the loads of the weights."""
ROW_TILE = 8192
"""The lanes of this many rows stay in the cache."""
UNIT = 10**9
"""A weight of one. Twice this, and the rounding, fit in an int32."""
STRIDE = 260
"""The rows of `histogram` per class: a little over 256, so that they share no cache sets."""


@compiled()
def round_up(
    weights: np.ndarray, order: np.ndarray, codes: np.ndarray, signed: bool, lanes: Any, totals: Any
) -> None:
    """Put each round's weights into its lane, in this order of rows, and add them up by class."""
    for i in range(order.size):
        for t in range(weights.shape[0]):
            lanes[i, t] = np.int32(weights[t, order[i]] * UNIT) + 1
    for i in range(order.size):
        store(totals, codes[i], plus(load(totals, codes[i]), load(lanes, i)))
        if signed and codes[i]:
            store(lanes, i, minus(zeros(), load(lanes, i)))


@helper()
def _bound_two_classes(histogram: np.ndarray, mixed: np.ndarray, count: int, totals: Any) -> Any:
    """A column's bound. This leaves its histogram empty."""
    first_left, second_left, best = load(totals, 1), load(totals, 0), zeros()
    for b in range(count):
        first, second = load(histogram, b), load(histogram, STRIDE + b)
        store(histogram, b, zeros())
        store(histogram, STRIDE + b, zeros())
        inside = larger(plus(first_left, first), plus(second_left, second))
        change = minus(first, second)
        first_left, second_left = plus(first_left, change), minus(second_left, change)
        if mixed[b]:
            best = larger(best, inside)
        elif b + 1 < count:
            best = larger(best, larger(first_left, second_left))
    return best


@helper()
def _bound_many_classes(
    histogram: np.ndarray, mixed: np.ndarray, count: int, totals: np.ndarray, sides: np.ndarray
) -> Any:
    """The same for SAMME. `sides` is room for the heaviest class's weight on each side of a bin."""
    best, lefts, rights = zeros(), sides, sides[STRIDE:]
    for b in range(count + 1):
        store(lefts, b, zeros())
        store(rights, b, zeros())
    for k in range(totals.shape[0]):
        left, total = zeros(), load(totals, k)
        for b in range(count):
            store(rights, b, larger(load(rights, b), minus(total, left)))
            left = plus(left, load(histogram, k * STRIDE + b))
            store(histogram, k * STRIDE + b, zeros())
            store(lefts, b, larger(load(lefts, b), left))
    for b in range(count):
        best = larger(best, plus(load(lefts, b), load(rights, b if mixed[b] else b + 1)))
    return best


@helper()
def _add(histogram: np.ndarray, b: int, weight: Any) -> None:
    store(histogram, b, plus(load(histogram, b), weight))


@helper()
def _sweep(
    bins: np.ndarray, group: np.ndarray, first: int, last: int, lanes: np.ndarray, sums: np.ndarray
) -> None:
    """Add some rows to the histograms of four columns."""
    x0, x1, x2, x3 = bins[group[0]], bins[group[1]], bins[group[2]], bins[group[3]]
    h0, h1, h2, h3 = sums[0], sums[1], sums[2], sums[3]
    rest = last - (last - first) % 4
    # Loads are what limits this loop, so one brings the bins of four rows.
    for i in range(first, rest, 4):
        b0, b1, b2, b3 = four_bytes(x0, i), four_bytes(x1, i), four_bytes(x2, i), four_bytes(x3, i)
        for step in range(4):
            weight, shift = load(lanes, i + step), 8 * step
            _add(h0, b0 >> shift & 255, weight)
            _add(h1, b1 >> shift & 255, weight)
            _add(h2, b2 >> shift & 255, weight)
            _add(h3, b3 >> shift & 255, weight)
    for i in range(rest, last):
        for at in range(GROUP):
            _add(sums[at], np.int64(bins[group[at], i]), load(lanes, i))


@compiled()
def bound_dense(
    bins: np.ndarray,
    columns: np.ndarray,
    mixed: np.ndarray,
    n_bins: np.ndarray,
    lanes: np.ndarray,
    tiles: np.ndarray,
    totals: np.ndarray,
    sides: np.ndarray | None,
    histograms: np.ndarray,
    out: np.ndarray,
) -> None:
    """`bins` has a row per column, and `columns` comes in whole groups.

    Each of the `tiles` (a first row, a last row and their class) serves all `histograms` while it
    is cached. `sides` is None for two classes.
    """
    for j in range(0, columns.size, len(histograms)):
        batch = columns[j : j + len(histograms)]
        for tile in range(tiles.shape[0]):
            first, last, offset = tiles[tile, 0], tiles[tile, 1], tiles[tile, 2] * STRIDE
            for at in range(0, batch.size, GROUP):
                _sweep(bins, batch[at:], first, last, lanes, histograms[at:, offset:])
        for at in range(batch.size):
            column = batch[at]
            if sides is None:
                best = _bound_two_classes(histograms[at], mixed[column], n_bins[column], totals)
            else:
                histogram, count = histograms[at], n_bins[column]
                best = _bound_many_classes(histogram, mixed[column], count, totals, sides)
            store(out, j + at, best)


@compiled()
def bound_presorted(
    firsts: np.ndarray,
    stops: np.ndarray,
    rows: np.ndarray,
    gaps: np.ndarray,
    lanes: np.ndarray,
    codes: np.ndarray,
    totals: np.ndarray,
    sides: np.ndarray | None,
    out: np.ndarray,
) -> None:
    """With two classes, `sides` is None and the second one's lanes are negative."""
    for j in range(firsts.size):
        cells = range(np.uint64(firsts[j]), np.uint64(stops[j]))
        if sides is None:
            lead, most, least = zeros(), filled(-UNIT), filled(-UNIT)
            for cell in cells:
                lead = plus(lead, load(lanes, rows[cell]))
                if gaps[cell]:
                    most, least = larger(most, lead), larger(least, minus(zeros(), lead))
            best = larger(plus(load(totals, 1), most), plus(load(totals, 0), least))
        else:
            best = before = zeros()
            for k in range(totals.shape[0]):
                store(sides, k, zeros())
            for cell in cells:
                row = rows[cell]
                passed = plus(load(sides, codes[row]), load(lanes, row))
                store(sides, codes[row], passed)
                before, after = larger(before, passed), zeros()
                if gaps[cell]:
                    for k in range(totals.shape[0]):
                        after = larger(after, minus(load(totals, k), load(sides, k)))
                    best = larger(best, plus(before, after))
        store(out, j, best)
