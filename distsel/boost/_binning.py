"""Compiled loops that give each cell a one-byte bin, without sorting its column.

A larger value never has a smaller bin, and a column's first and last bins are not empty. A bin is
*mixed* if it may hold several values. Nothing else about bins bears on a result, only on speed.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from distsel.boost._compiler import helper, kernel
from distsel.boost._sorting import shell_sort

SAMPLE_SIZE = 4096
_PROBES = 64


@kernel
def gather(
    cells: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    run: int,
    missing: float,
    means: np.ndarray,
    out: np.ndarray,
) -> None:
    """out[j, i] = cells[rows[i] + columns[j]], or means[j] if missing, `run` rows at a time."""
    for first in range(0, rows.size, run):
        offsets = rows[first : first + run]
        for j in range(columns.size):
            source, target = cells[columns[j] :], out[j, first : first + run]
            for i in range(offsets.size):
                target[i] = source[offsets[i]]
    for j in range(means.size):
        target, mean = out[j], means[j]
        for i in range(target.size):
            x = target[i]
            target[i] = mean if (x != x) | (x == missing) else x


@helper
def _start_at_zero(bins: np.ndarray) -> Any:
    """Shift the bins down to 0, and count them."""
    low, high = np.uint8(255), np.uint8(0)
    for i in range(bins.size):
        low, high = min(low, bins[i]), max(high, bins[i])
    for i in range(bins.size):
        bins[i] -= low
    return np.int64(high) - np.int64(low) + 1


@helper
def _bin_whole_numbers(x: np.ndarray, bins: np.ndarray, base: Any) -> bool:
    """One bin per value, if all are among base, base + 1, ... base + 255."""
    kind, fits = x.dtype.type, True
    for i in range(x.size):
        step = np.int32(min(max(x[i] - base, kind(0)), kind(255)))
        fits &= base + kind(step) == x[i]
        bins[i] = step
    return fits


@helper
def _bin_by_formula(
    x: np.ndarray, bins: np.ndarray, most: int, centre: Any, scale: Any, counts: np.ndarray
) -> bool:
    """Bins along an S-shaped curve, of which every step is monotonic. False if one is crowded."""
    one, half = np.float32(1), np.float32(most / 2 - 0.01)
    for i in range(x.size):
        z = np.float32((x[i] - centre) * scale)
        tail = half / (one + abs(z))
        bins[i] = np.int32(tail if z < 0 else half + half - tail)
    for b in range(most):
        counts[b] = 0
    stride = min(x.size // 512 + 1, 16)
    usual = x.size / stride / most
    crowded, even = np.int32(2.5 * usual + 5 * np.sqrt(usual) + 2), True
    for i in range(0, x.size, stride):
        counts[bins[i]] += 1
    for b in range(most):
        even &= counts[b] <= crowded
    return even


@helper
def _bin_by_quantiles(
    x: np.ndarray, bins: np.ndarray, most: int, sparse: bool, work: np.ndarray, spare: np.ndarray
) -> None:
    """Bins between a sample's quantiles. A common value has its own, as has a sparse zero."""
    kind, sample, cuts = x.dtype.type, work[256:], work[:256]
    size = min(x.size, max(2 * most, min(x.size // 32, 8 * most)))
    for i in range(size):
        sample[i] = x[i * x.size // size]
    step = size // (most - 3) + 1
    for _ in range(2 * step if sparse else 0):
        sample[size] = 0
        size += 1
    shell_sort(sample, spare, size)
    count = pending = repeats = 0
    for i in range(size):
        value = sample[i]
        repeats += 1
        if i + 1 < size and sample[i + 1] == value:
            continue
        if repeats >= 2 * step and count < most - 1:
            cuts[count] = np.nextafter(value, kind(-np.inf))
            count += 1
        pending, repeats = pending + repeats, 0
        if pending >= step and count < most - 1:
            cuts[count], pending = value, 0
            count += 1
    depth = 0
    while 1 << depth <= count:
        depth += 1
    for b in range(count, 1 << depth):
        cuts[b] = np.inf
    for i in range(x.size):
        bins[i] = 0
    # A binary search of all cells, a level at a time, has no branch to mispredict.
    for level in range(depth - 1, -1, -1):
        ahead = cuts[(1 << level) - 1 :]
        for i in range(x.size):
            bins[i] += np.int64(ahead[bins[i]] < x[i]) << level


@helper
def _bin_column(
    x: np.ndarray,
    bins: np.ndarray,
    mixed: np.ndarray,
    sparse: bool,
    work: np.ndarray,
    spare: np.ndarray,
) -> int:
    kind, most = x.dtype.type, mixed.size
    stride = x.size // _PROBES + 1
    low, high, total, whole = x[0], x[0], 0.0, True
    for i in range(0, x.size, stride):
        low, high, total = min(low, x[i]), max(high, x[i]), total + x[i]
        whole &= x[i] == np.floor(x[i])
    if whole and high - low < most:
        base = kind(low - np.floor((256 - (high - low)) / 2))
        if _bin_whole_numbers(x, bins, base):
            count = _start_at_zero(bins)
            if count <= most:
                return count

    n_probes, spread = (x.size - 1) // stride + 1, 0.0
    centre = kind(total / n_probes)
    for i in range(0, x.size, stride):
        spread += abs(x[i] - centre)
    scale = kind(n_probes / spread)
    smooth = not sparse and 0 < scale < np.inf
    if not (smooth and _bin_by_formula(x, bins, most, centre, scale, spare)):
        _bin_by_quantiles(x, bins, most, sparse, work, spare)
    elif not whole or scale * most < 1:
        for b in range(most):
            mixed[b] = True
        return _start_at_zero(bins)
    count = _start_at_zero(bins)
    for i in range(x.size):
        work[bins[i]] = x[i]
    for i in range(x.size):
        if work[bins[i]] != x[i]:
            mixed[bins[i]] = True
    return count


@kernel
def bin_columns(
    values: np.ndarray,
    columns: np.ndarray,
    first_column: int,
    sparse: bool,
    work: np.ndarray,
    spare: np.ndarray,
    bins: np.ndarray,
    cell_starts: np.ndarray,
    mixed: np.ndarray,
    bin_starts: np.ndarray,
    n_bins: np.ndarray,
) -> bool:
    """Bin columns that lie end to end. Gives up, with False, at a cell that is not finite."""
    offset = cell_starts[first_column]
    for j in columns:
        first, last, finite = cell_starts[j], cell_starts[j + 1], True
        x, flags = values[first - offset : last - offset], mixed[bin_starts[j] : bin_starts[j + 1]]
        for i in range(x.size):
            finite &= x[i] - x[i] == 0
        if not finite:
            return False
        for b in range(flags.size):
            flags[b] = False
        n_bins[j] = _bin_column(x, bins[first:last], flags, sparse, work, spare)
    return True
