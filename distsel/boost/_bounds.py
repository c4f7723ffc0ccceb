"""Compiled loops that bound every column's best stump from its bins, for eight rounds at once.

A stump's *score* is the weight that it classifies correctly. Here weights are integers, rounded
up, one lane per round. `histogram` holds, per class and bin, the weight of a column's cells. A
threshold inside a mixed bin can at best put each of that bin's classes on its own side.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from distsel._lanes import four_bytes, larger, load, minus, plus, store, zeros
from distsel.boost._compiler import helper, kernel

GROUP = 4
"""Dense columns are swept this many at a time, to share the loads of the weights."""
ROW_TILE = 8192
"""The lanes of this many rows stay in the cache."""
UNIT = 10**9
"""A weight of one. Twice this, and the rounding, fit in an int32."""
STRIDE = 260
"""The rows of `histogram` per class: a little over 256, so that they share no cache sets."""


@kernel
def round_up(
    weights: np.ndarray, starts: np.ndarray, lanes: np.ndarray, totals: np.ndarray
) -> None:
    """Put each round's weights into its lane, and add them up by class."""
    for first in range(0, lanes.shape[0], 512):
        for t in range(weights.shape[0]):
            source, target = weights[t, first : first + 512], lanes[first:, t]
            for i in range(source.size):
                target[i] = np.int32(source[i] * UNIT) + 1
    for k in range(starts.size - 1):
        total = zeros()
        for i in range(starts[k], starts[k + 1]):
            total = plus(total, load(lanes, i))
        store(totals, k, total)


@helper
def _add(histogram: np.ndarray, b: int, weight: Any) -> None:
    store(histogram, b, plus(load(histogram, b), weight))


@helper
def _bound_two_classes(
    histogram: np.ndarray, mixed: np.ndarray, totals: np.ndarray, out: np.ndarray
) -> None:
    first_left, second_left, best = load(totals, 1), load(totals, 0), zeros()
    for b in range(mixed.size):
        first, second = load(histogram, b), load(histogram, STRIDE + b)
        store(histogram, b, zeros())
        store(histogram, STRIDE + b, zeros())
        inside = larger(plus(first_left, first), plus(second_left, second))
        change = minus(first, second)
        first_left, second_left = plus(first_left, change), minus(second_left, change)
        if mixed[b]:
            best = larger(best, inside)
        elif b + 1 < mixed.size:
            best = larger(best, larger(first_left, second_left))
    store(out, 0, best)


@helper
def _bound_many_classes(
    histogram: np.ndarray, mixed: np.ndarray, totals: np.ndarray, out: np.ndarray
) -> None:
    n_classes, best = totals.shape[0], zeros()
    lefts, rights = histogram[n_classes * STRIDE :], histogram[(n_classes + 1) * STRIDE :]
    for b in range(mixed.size + 1):
        store(lefts, b, zeros())
        store(rights, b, zeros())
    for k in range(n_classes):
        left, total = zeros(), load(totals, k)
        for b in range(mixed.size):
            store(rights, b, larger(load(rights, b), minus(total, left)))
            left = plus(left, load(histogram, k * STRIDE + b))
            store(histogram, k * STRIDE + b, zeros())
            store(lefts, b, larger(load(lefts, b), left))
    for b in range(mixed.size):
        best = larger(best, plus(load(lefts, b), load(rights, b if mixed[b] else b + 1)))
    store(out, 0, best)


@helper
def _bound(histogram: np.ndarray, mixed: np.ndarray, totals: np.ndarray, out: np.ndarray) -> None:
    """Write the bound to the first row of `out`, and leave the histogram empty."""
    if totals.shape[0] == 2:
        _bound_two_classes(histogram, mixed, totals, out)
    else:
        _bound_many_classes(histogram, mixed, totals, out)


@helper
def _sweep(
    bins: np.ndarray, group: np.ndarray, first: int, last: int, lanes: np.ndarray, sums: np.ndarray
) -> None:
    """Add some rows to the histograms of four columns. Too few columns are padded with the last."""
    end = group.size - 1
    x0, x1 = bins[group[0]], bins[group[min(1, end)]]
    x2, x3 = bins[group[min(2, end)]], bins[group[min(3, end)]]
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
        _add(h0, x0[i], load(lanes, i))
        _add(h1, x1[i], load(lanes, i))
        _add(h2, x2[i], load(lanes, i))
        _add(h3, x3[i], load(lanes, i))


@kernel
def bound_dense(
    bins: np.ndarray,
    columns: np.ndarray,
    mixed: np.ndarray,
    bin_starts: np.ndarray,
    n_bins: np.ndarray,
    lanes: np.ndarray,
    starts: np.ndarray,
    totals: np.ndarray,
    histograms: np.ndarray,
    out: np.ndarray,
) -> None:
    """`bins` has a row per column. Each tile of rows serves all `histograms` while it is cached."""
    for j in range(0, columns.size, len(histograms)):
        batch = columns[j : j + len(histograms)]
        for k in range(totals.shape[0]):
            for first in range(starts[k], starts[k + 1], ROW_TILE):
                last = min(first + ROW_TILE, starts[k + 1])
                for at in range(0, batch.size, GROUP):
                    _sweep(bins, batch[at:], first, last, lanes, histograms[at:, k * STRIDE :])
        for at in range(batch.size + -batch.size % GROUP):
            place = min(at, batch.size - 1)
            first, count = bin_starts[batch[place]], n_bins[batch[place]]
            _bound(histograms[at], mixed[first : first + count], totals, out[j + place :])


@kernel
def keep_heavy(
    columns: np.ndarray,
    cell_starts: np.ndarray,
    cell_rows: np.ndarray,
    shares: np.ndarray,
    out: np.ndarray,
) -> int:
    """List and count the sparse columns whose rows' shares add up to one."""
    count = 0
    for j in columns:
        total = 0.0
        for cell in range(np.uint64(cell_starts[j]), np.uint64(cell_starts[j + 1] - 1)):
            total += shares[cell_rows[cell]]
        out[count] = j
        count += total >= 1
    return count


@kernel
def bound_sparse(
    bins: np.ndarray,
    columns: np.ndarray,
    mixed: np.ndarray,
    bin_starts: np.ndarray,
    n_bins: np.ndarray,
    lanes: np.ndarray,
    cell_starts: np.ndarray,
    cell_rows: np.ndarray,
    codes: np.ndarray,
    totals: np.ndarray,
    histogram: np.ndarray,
    out: np.ndarray,
) -> None:
    """A column's last cell stands for all of its zeros, which get the weight that is left."""
    for place in range(columns.size):
        j = columns[place]
        end, count = np.uint64(cell_starts[j + 1] - 1), np.int64(n_bins[j])
        for cell in range(np.uint64(cell_starts[j]), end):
            i = cell_rows[cell]
            _add(histogram, codes[i] * STRIDE + bins[cell], load(lanes, i))
        for k in range(totals.shape[0]):
            rest = load(totals, k)
            for b in range(count):
                rest = minus(rest, load(histogram, k * STRIDE + b))
            _add(histogram, k * STRIDE + bins[end], rest)
        _bound(histogram, mixed[bin_starts[j] : bin_starts[j] + count], totals, out[place:])


@kernel
def rank(bounds: np.ndarray, places: np.ndarray, tops: np.ndarray) -> None:
    """Row t of `places` gets the columns with the highest bounds in round t, and `tops` those."""
    last = places.shape[1] - 1
    for t in range(places.shape[0]):
        lane, place, top = bounds[:, t], places[t], tops[t]
        for at in range(last + 1):
            top[at] = -1
        least = -1
        for j in range(lane.size):
            if lane[j] > least:
                at = last
                while at > 0 and top[at - 1] < lane[j]:
                    top[at], place[at] = top[at - 1], place[at - 1]
                    at -= 1
                top[at], place[at] = lane[j], j
                least = top[last]
