"""Compiled column sums: the inner loops of every pass.

For a vector r and sample weights w, each kernel adds up, for each column x,

    0: Σ r x    1: Σ w x    2: Σ w x²    3: Σ r [x is missing]    4: Σ w [x is missing]

with a missing x counted as zero. An option that is None is compiled away: without `moments`
there are no sums 1, 2 and 4, without `missing` no sums 3 and 4, and without `weighted` w is one.

Sums are float64, which keeps up with memory on float32 cells. One-byte cells times an int16 r are
summed exactly in int32, a run of rows at a time. So no result depends on dtype, layout or blocks.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from distsel._jit import helper, kernel

ROW_GROUP = 8
INT32_RUN = 256  # 256 × 255 × 32,767 < 2³¹

_kernel, _helper = kernel("reassoc", "contract"), helper("reassoc", "contract")


@_helper
def _add(sums: Any, x: Any, r: Any, w: Any, kind: Any, options: Any) -> Any:
    missing, moments, weighted = options
    return _add_cell(sums, x, r, w, kind, missing, moments, weighted)


@_helper
def _add_cell(
    sums: Any, x: Any, r: Any, w: Any, kind: Any, missing: Any, moments: Any, weighted: Any
) -> Any:
    product, total, squares, r_absent, w_absent = sums
    value = kind(x)
    if missing is not None:
        absent = (x != x) | (x == missing)
        value = kind(0) if absent else value
        r_absent = kind(r_absent + (kind(r) if absent else kind(0)))
        if moments is not None:
            w_absent = kind(w_absent + (kind(w) if absent else kind(0)))
    product = kind(product + value * r)
    if moments is not None:
        share = value if weighted is None else kind(value * w)
        total = kind(total + share)
        squares = kind(squares + share * value)
    return product, total, squares, r_absent, w_absent


@_kernel
def sum_row_major(
    cells: np.ndarray,
    starts: np.ndarray,
    blank: np.ndarray,
    r: np.ndarray,
    w: np.ndarray,
    partial: np.ndarray,
    run: int,
    missing: Any,
    moments: Any,
    weighted: Any,
    out: np.ndarray,
) -> None:
    """Rows begin at `starts` in `cells`. A negative start pads the last group with `blank`."""
    kind, width = partial.dtype.type, blank.size
    zero, options = kind(0), (missing, moments, weighted)
    product, total, squares = partial[0], partial[1], partial[2]
    r_absent, w_absent = partial[3], partial[4]

    def row(i: int) -> np.ndarray:
        return cells[starts[i] : starts[i] + width] if starts[i] >= 0 else blank[:width]

    for first in range(0, starts.size, run):
        for i in range(first, min(first + run, starts.size), ROW_GROUP):
            x0, x1, x2, x3 = row(i), row(i + 1), row(i + 2), row(i + 3)
            x4, x5, x6, x7 = row(i + 4), row(i + 5), row(i + 6), row(i + 7)
            r0, r1, r2, r3, r4, r5, r6, r7 = r[i : i + ROW_GROUP]
            w0, w1, w2, w3, w4, w5, w6, w7 = w[i : i + ROW_GROUP]
            for j in range(width):
                sums = _add((zero, zero, zero, zero, zero), x0[j], r0, w0, kind, options)
                sums = _add(sums, x1[j], r1, w1, kind, options)
                sums = _add(sums, x2[j], r2, w2, kind, options)
                sums = _add(sums, x3[j], r3, w3, kind, options)
                sums = _add(sums, x4[j], r4, w4, kind, options)
                sums = _add(sums, x5[j], r5, w5, kind, options)
                sums = _add(sums, x6[j], r6, w6, kind, options)
                sums = _add(sums, x7[j], r7, w7, kind, options)
                product[j] += sums[0]
                if moments is not None:
                    total[j] += sums[1]
                    squares[j] += sums[2]
                if missing is not None:
                    r_absent[j] += sums[3]
                    if moments is not None:
                        w_absent[j] += sums[4]
        for which in range(5):
            if which == 0 or moments is not None or (which == 3 and missing is not None):
                source, target = partial[which], out[which]
                for j in range(width):
                    target[j] += source[j]
                    source[j] = zero


@_kernel
def sum_column_major(
    cells: np.ndarray,
    stride: int,
    r: np.ndarray,
    w: np.ndarray,
    partial: np.ndarray,
    run: int,
    missing: Any,
    moments: Any,
    weighted: Any,
    out: np.ndarray,
) -> None:
    """Column j begins at `j * stride`. Four far-apart columns at once keep memory busy."""
    kind, width = partial.dtype.type, out.shape[1]
    zero, options = kind(0), (missing, moments, weighted)
    quarter = (width + 3) // 4
    for j in range(quarter):
        for first in range(0, r.size, run):
            rs, ws = r[first : first + run], w[first : first + run]
            x0 = cells[j * stride + first :]
            x1 = cells[min(j + quarter, width - 1) * stride + first :]
            x2 = cells[min(j + 2 * quarter, width - 1) * stride + first :]
            x3 = cells[min(j + 3 * quarter, width - 1) * stride + first :]
            s0 = s1 = s2 = s3 = (zero, zero, zero, zero, zero)
            for i in range(rs.size):
                s0 = _add(s0, x0[i], rs[i], ws[i], kind, options)
                s1 = _add(s1, x1[i], rs[i], ws[i], kind, options)
                s2 = _add(s2, x2[i], rs[i], ws[i], kind, options)
                s3 = _add(s3, x3[i], rs[i], ws[i], kind, options)
            _store(s0, j, missing, moments, out)
            _store(s1, j + quarter, missing, moments, out)
            _store(s2, j + 2 * quarter, missing, moments, out)
            _store(s3, j + 3 * quarter, missing, moments, out)


@_helper
def _store(sums: Any, column: int, missing: Any, moments: Any, out: np.ndarray) -> None:
    if column < out.shape[1]:
        out[0, column] += sums[0]
        if moments is not None:
            out[1, column] += sums[1]
            out[2, column] += sums[2]
        if missing is not None:
            out[3, column] += sums[3]
            out[4, column] += sums[4]


@_kernel
def sum_sparse(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    r: np.ndarray,
    w: np.ndarray,
    missing: Any,
    moments: Any,
    weighted: Any,
    out: np.ndarray,
) -> None:
    """The stored cells of a CSC array."""
    options = (missing, moments, weighted)
    for j in range(out.shape[1]):
        sums = (0.0, 0.0, 0.0, 0.0, 0.0)
        for cell in range(np.uint64(indptr[j]), np.uint64(indptr[j + 1])):
            i = np.uint64(indices[cell])
            sums = _add(sums, data[cell], r[i], w[i], np.float64, options)
        _store(sums, j, missing, moments, out)
