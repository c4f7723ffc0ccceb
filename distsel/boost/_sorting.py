"""Compiled sorts that allocate nothing, and compile much sooner than NumPy's."""

from __future__ import annotations

import numpy as np

from distsel.boost._compiler import helper

BUCKETS = 4096


@helper
def shell_sort(keys: np.ndarray, items: np.ndarray, count: int) -> None:
    """Sort the first `count` keys, and their items with them."""
    gap = count
    while gap > 1:
        gap = 1 if gap < 16 else (gap * 3 // 8) | 1
        for i in range(gap, count):
            key, item, at = keys[np.uint64(i)], items[np.uint64(i)], i
            while at >= gap and keys[np.uint64(at - gap)] > key:
                keys[np.uint64(at)] = keys[np.uint64(at - gap)]
                items[np.uint64(at)] = items[np.uint64(at - gap)]
                at -= gap
            keys[np.uint64(at)], items[np.uint64(at)] = key, item


@helper
def group_rows(labels: np.ndarray, count: int, starts: np.ndarray, rows: np.ndarray) -> None:
    """List the rows with label b, in order, in `rows[starts[b] : starts[b + 1]]`."""
    for b in range(count + 1):
        starts[b] = 0
    for i in range(labels.size):
        starts[labels[i]] += 1
    for b in range(count):
        starts[b + 1] += starts[b]
    for i in range(labels.size - 1, -1, -1):
        starts[labels[i]] -= 1
        rows[starts[labels[i]]] = i


@helper
def sort_rows(rows: np.ndarray, values: np.ndarray, keys: np.ndarray, spare: np.ndarray) -> None:
    """Sort rows by their values, which are left in `keys`. Fastest if those are evenly spread."""
    size, low, high = rows.size, np.inf, -np.inf
    labels, order, starts = spare[0, :size], spare[1], spare[2]
    for i in range(size):
        keys[i] = values[rows[i]]
        low, high = min(low, keys[i]), max(high, keys[i])
    count = min(size, BUCKETS)
    scale = (count - 0.5) / (high - low)
    for i in range(size):
        labels[i] = np.uint32((keys[i] - low) * scale) if 0 < scale < np.inf else 0
    group_rows(labels, count, starts, order)
    for i in range(size):
        order[i] = rows[order[i]]
    for i in range(size):
        rows[i], keys[i] = order[i], values[order[i]]
    for b in range(count):
        if starts[b + 1] > starts[b] + 1:
            shell_sort(keys[starts[b] :], rows[starts[b] :], np.int64(starts[b + 1] - starts[b]))
