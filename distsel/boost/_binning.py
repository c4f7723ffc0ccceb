"""Compiled loops that give each cell a one-byte bin, without sorting its column.

A larger value never has a smaller bin. A bin is *mixed* if it may hold several values. Nothing else
about bins bears on a result, only on speed. Each loop is compiled only once a column needs it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from distsel._jit import compiled, helper

DONE, EXACT, TIED, UNEVEN = range(4)
"""How `bin_by_spread` leaves a column: with mixed bins, with a bin for each value, with some bins
that may hold one value only, or still to be binned by `bin_by_samples`."""

# So many cells of a column are enough to guess its centre and its spread.
_PROBES = 64


@compiled()
def gather(
    cells: np.ndarray, rows: np.ndarray, step: int, tile: int, missing: float, means: Any, out: Any
) -> None:
    """out[j, i] = cells[rows[i] + j * step], or means[j] if missing, `tile` rows at a time."""
    for first in range(0, rows.size, tile):
        stop = first + tile if first + tile < rows.size else rows.size
        for j in range(out.shape[0]):
            offset, target = np.uint64(j * step), out[j]
            for i in range(np.uint64(first), np.uint64(stop)):
                x = cells[rows[i] + offset]
                if means is None:
                    target[i] = x
                else:
                    target[i] = means[j] if (x != x) | (x == missing) else x


@helper()
def _bin_whole_numbers(x: np.ndarray, bins: np.ndarray, base: Any, last: Any) -> bool:
    """One bin per value, if all are among base, base + 1, ... base + last."""
    kind, fits = x.dtype.type, True
    for i in range(x.size):
        above = x[i] - base
        above = above if above > 0 else kind(0)
        step = np.int32(above if above < last else last)
        fits &= base + kind(step) == x[i]
        bins[i] = step
    return fits


@helper()
def _bin_by_formula(x: np.ndarray, bins: np.ndarray, centre: Any, scale: Any, counts: Any) -> bool:
    """Bin along an S-shaped curve, which rounding cannot reorder. False if a bin is crowded."""
    one, half = np.float32(1), np.float32(counts.size / 2 - 0.01)
    for i in range(x.size):
        z = np.float32((x[i] - centre) * scale)
        tail = half / (one + abs(z))
        bins[i] = np.int32(tail if z < 0 else half + half - tail)
    # Count a sample of the cells. A bin is crowded if it holds far more than chance would give it.
    stride = x.size // 512 + 1 if x.size < 8192 else 16
    usual = x.size / stride / counts.size
    crowded, even = np.int32(2.5 * usual + 7 * np.sqrt(usual) + 2), True
    for i in range(0, x.size, stride):
        counts[bins[i]] += 1
    for b in range(counts.size):
        even &= counts[b] <= crowded
        counts[b] = 0
    return even


@compiled()
def bin_by_spread(values: np.ndarray, bins: np.ndarray, counts: Any, states: np.ndarray) -> None:
    """Bin each row of `values` that a few probes describe well, in at most `counts.size` bins."""
    kind, most = values.dtype.type, counts.size
    stride = values.shape[1] // _PROBES + 1
    n_probes = (values.shape[1] - 1) // stride + 1
    for j in range(values.shape[0]):
        x = values[j]
        low, high, total, spread, whole = x[0], x[0], 0.0, 0.0, True
        for i in range(n_probes):
            probe = x[np.uint64(i * stride)]
            low, high = probe if probe < low else low, probe if probe > high else high
            total += probe
            whole &= probe == np.floor(probe)
        # Whole numbers in a narrow range get a bin each.
        if whole and high - low < most:
            base = kind(low - np.floor((most - (high - low)) / 2))
            if _bin_whole_numbers(x, bins[j], base, kind(most - 1)):
                states[j] = EXACT
                continue
        # Other columns are binned by their distance from the centre, in mean deviations.
        centre = kind(total / n_probes)
        for i in range(n_probes):
            spread += abs(x[np.uint64(i * stride)] - centre)
        scale, states[j] = kind(n_probes / spread), UNEVEN
        if low < high and 0 < scale < np.inf and _bin_by_formula(x, bins[j], centre, scale, counts):
            states[j] = TIED if whole and scale * most >= 1 else DONE


@compiled()
def bin_by_samples(
    values: np.ndarray, columns: np.ndarray, samples: np.ndarray, most: int, cuts: Any, bins: Any
) -> None:
    """Bin between the quantiles of each column's sorted sample. A common value has its own bin."""
    kind, size = values.dtype.type, samples.shape[1]
    step = size // (most - 3) + 1
    for j in range(columns.size):
        x, out, sample = values[columns[j]], bins[columns[j]], samples[j]
        # Cut after every `step` cells of the sample, and also before a common value.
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
        # Pad the cuts to a power of two.
        depth = 0
        while 1 << depth <= count:
            depth += 1
        for b in range(count, 1 << depth):
            cuts[b] = np.inf
        for i in range(x.size):
            out[i] = 0
        # A binary search of all cells, a level at a time, has no branch to mispredict.
        for level in range(depth - 1, -1, -1):
            ahead = cuts[(1 << level) - 1 :]
            for i in range(x.size):
                out[i] += np.int64(ahead[out[i]] < x[i]) << level


@compiled()
def trim(
    values: np.ndarray, states: np.ndarray, bins: np.ndarray, seen: Any, mixed: Any, n_bins: Any
) -> None:
    """Drop the empty bins at the ends of unfinished columns, and find which others are mixed."""
    for j in range(states.size):
        if states[j] == DONE:
            continue
        x, out, flags, low, high = values[j], bins[j], mixed[j], np.uint8(255), np.uint8(0)
        for i in range(out.size):
            low, high = out[i] if out[i] < low else low, out[i] if out[i] > high else high
        for i in range(out.size):
            out[i] -= low
        n_bins[j] = high - low + 1
        for b in range(flags.size):
            flags[b] = False
        if states[j] != EXACT:
            for i in range(x.size):
                seen[out[i]] = x[i]
            for i in range(x.size):
                flags[out[i]] |= seen[out[i]] != x[i]
