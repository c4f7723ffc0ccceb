"""Compiled column sums: the inner loops of every pass.

For a vector r and sample weights w, each loop adds up, for each column x,

    0: Σ r x    1: Σ w x    2: Σ w x²    3: Σ r [x is missing]    4: Σ w [x is missing]

with a missing x counted as zero. An option that is None is compiled away: without `moments`
there are no sums 1, 2 and 4, and without `missing` no sums 3 and 4. In sums 1 and 2, an integer w
is taken for one.

Sums are float64, which keeps up with memory on float32 cells. One-byte cells times an int16 r are
summed exactly in int32, a run of rows at a time. So no result depends on dtype, layout or blocks.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from distsel._jit import compiled, helper

ROW_GROUP = 8
INT32_RUN = 256  # 256 × 255 × 32,767 < 2³¹

_compiled, _helper = compiled("reassoc", "contract"), helper("reassoc", "contract")


@_helper
def _add(sums: Any, x: Any, r: Any, w: Any, kind: Any, missing: Any, moments: Any) -> Any:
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
        share = kind(_weigh(value, w))
        total = kind(total + share)
        squares = kind(squares + share * value)
    return product, total, squares, r_absent, w_absent


@_helper
def _weigh(value: Any, w: Any) -> Any:
    return value * w if isinstance(w, float) else value


@_helper
def _store(sums: Any, column: int, missing: Any, moments: Any, out: np.ndarray) -> None:
    out[0, column] += sums[0]
    if moments is not None:
        out[1, column] += sums[1]
        out[2, column] += sums[2]
    if missing is not None:
        out[3, column] += sums[3]
        if moments is not None:
            out[4, column] += sums[4]


@_helper
def _group(values: np.ndarray, i: int) -> Any:
    """A column of `ROW_GROUP` values as a tuple, which the compiler can keep in registers."""
    return (
        values[0, i],
        values[1, i],
        values[2, i],
        values[3, i],
        values[4, i],
        values[5, i],
        values[6, i],
        values[7, i],
    )


@_compiled
def sum_row_major(
    cells: np.ndarray,
    starts: np.ndarray,
    r: np.ndarray,
    w: np.ndarray,
    partial: np.ndarray,
    run: int,
    missing: Any,
    moments: Any,
    out: np.ndarray,
) -> None:
    """Rows begin at `starts`. It, r and w have `ROW_GROUP` rows, since so many are read at once."""
    kind, width = partial.dtype.type, out.shape[1]
    zero, n_sums = kind(0), 1 if missing is None and moments is None else 5
    for i in range(starts.shape[1]):
        at, rs, ws = _group(starts, i), _group(r, i), _group(w, i)
        for j in range(np.uint64(width)):
            sums = (zero, zero, zero, zero, zero)
            sums = _add(sums, cells[at[0] + j], rs[0], ws[0], kind, missing, moments)
            sums = _add(sums, cells[at[1] + j], rs[1], ws[1], kind, missing, moments)
            sums = _add(sums, cells[at[2] + j], rs[2], ws[2], kind, missing, moments)
            sums = _add(sums, cells[at[3] + j], rs[3], ws[3], kind, missing, moments)
            sums = _add(sums, cells[at[4] + j], rs[4], ws[4], kind, missing, moments)
            sums = _add(sums, cells[at[5] + j], rs[5], ws[5], kind, missing, moments)
            sums = _add(sums, cells[at[6] + j], rs[6], ws[6], kind, missing, moments)
            sums = _add(sums, cells[at[7] + j], rs[7], ws[7], kind, missing, moments)
            _store(sums, j, missing, moments, partial)
        if (i + 1) * ROW_GROUP % run == 0 or i + 1 == starts.shape[1]:
            for which in range(n_sums):
                for j in range(width):
                    out[which, j] += partial[which, j]
                    partial[which, j] = zero


@_compiled
def sum_column_major(
    cells: np.ndarray,
    stride: int,
    r: np.ndarray,
    w: np.ndarray,
    partial: np.ndarray,
    run: int,
    missing: Any,
    moments: Any,
    out: np.ndarray,
) -> None:
    """Column j begins at `j * stride`. Four far-apart columns at once keep memory busy."""
    kind, width = partial.dtype.type, out.shape[1]
    zero, quarter = kind(0), (width + 3) // 4
    for j in range(quarter):
        for first in range(0, r.size, run):
            rs, ws = r[first : first + run], w[first : first + run]
            x0 = cells[j * stride + first :]
            x1 = cells[min(j + quarter, width - 1) * stride + first :]
            x2 = cells[min(j + 2 * quarter, width - 1) * stride + first :]
            x3 = cells[min(j + 3 * quarter, width - 1) * stride + first :]
            s0 = s1 = s2 = s3 = (zero, zero, zero, zero, zero)
            for i in range(rs.size):
                s0 = _add(s0, x0[i], rs[i], ws[i], kind, missing, moments)
                s1 = _add(s1, x1[i], rs[i], ws[i], kind, missing, moments)
                s2 = _add(s2, x2[i], rs[i], ws[i], kind, missing, moments)
                s3 = _add(s3, x3[i], rs[i], ws[i], kind, missing, moments)
            for k in range(4):
                if j + k * quarter < width:
                    _store((s0, s1, s2, s3)[k], j + k * quarter, missing, moments, out)


@_compiled
def sum_sparse(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    r: np.ndarray,
    w: np.ndarray,
    missing: Any,
    moments: Any,
    out: np.ndarray,
) -> None:
    """The stored cells of a CSC array."""
    for j in range(out.shape[1]):
        sums = (0.0, 0.0, 0.0, 0.0, 0.0)
        for cell in range(np.uint64(indptr[j]), np.uint64(indptr[j + 1])):
            i = np.uint64(indices[cell])
            sums = _add(sums, data[cell], r[i], w[i], np.float64, missing, moments)
        _store(sums, j, missing, moments, out)
