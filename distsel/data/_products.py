"""Several vectors times a dense block, in float64, straight from the stored cells.

BLAS would first need the cells converted, and then copies them once more, which together take
twice as long as the arithmetic. These loops hold four lines of cells by three vectors in registers.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from distsel._jit import compiled, helper

_LINES, _VECTORS = 4, 3
# So much of each line is done for all vectors while it is in the nearest cache.
_STRETCH = 2048

_compiled, _helper = compiled("reassoc", "contract"), helper("reassoc", "contract")


def multiply(
    vectors: np.ndarray, cells: np.ndarray, row_step: int, column_step: int, width: int
) -> np.ndarray:
    """`vectors @ X`, where X[i, j] is `cells[i * row_step + j * column_step]`. One step is 1."""
    count, n_rows = vectors.shape
    padded = np.zeros((count + -count % _VECTORS, n_rows + -n_rows % _LINES))
    padded[:count, :n_rows] = vectors
    out = np.zeros((len(padded), width + -width % _LINES))
    if row_step == 1:
        _along_columns(cells, column_step, n_rows, width, padded, out)
    else:
        _along_rows(cells, row_step, n_rows, width, padded, out)
    return out[:count, :width]


@_helper
def _add(sums: Any, x: Any, factors: Any) -> Any:
    return sums[0] + x * factors[0], sums[1] + x * factors[1], sums[2] + x * factors[2]


@_helper
def _three(matrix: np.ndarray, first: int, column: int) -> Any:
    return matrix[first, column], matrix[first + 1, column], matrix[first + 2, column]


@_helper
def _starts(first: int, n_lines: int, step: int) -> Any:
    """Past the end, the last line stands in. Its factors are zero, or its sums are dropped."""
    last = n_lines - 1
    return (
        np.uint64(first * step),
        np.uint64(min(first + 1, last) * step),
        np.uint64(min(first + 2, last) * step),
        np.uint64(min(first + 3, last) * step),
    )


@_compiled
def _along_columns(
    cells: np.ndarray, step: int, n_rows: int, width: int, vectors: np.ndarray, out: np.ndarray
) -> None:
    for top in range(0, n_rows, _STRETCH):
        for j in range(0, width, _LINES):
            at = _starts(j, width, step)
            for c in range(0, len(vectors), _VECTORS):
                s0 = s1 = s2 = s3 = (0.0, 0.0, 0.0)
                for i in range(np.uint64(top), np.uint64(min(top + _STRETCH, n_rows))):
                    factors = _three(vectors, c, i)
                    s0 = _add(s0, cells[at[0] + i], factors)
                    s1 = _add(s1, cells[at[1] + i], factors)
                    s2 = _add(s2, cells[at[2] + i], factors)
                    s3 = _add(s3, cells[at[3] + i], factors)
                for k in range(_LINES * _VECTORS):
                    out[c + k % _VECTORS, j + k // _VECTORS] += (s0 + s1 + s2 + s3)[k]


@_compiled
def _along_rows(
    cells: np.ndarray, step: int, n_rows: int, width: int, vectors: np.ndarray, out: np.ndarray
) -> None:
    for left in range(0, width, _STRETCH):
        for i in range(0, n_rows, _LINES):
            at = _starts(i, n_rows, step)
            for c in range(0, len(vectors), _VECTORS):
                f0, f1 = _three(vectors, c, i), _three(vectors, c, i + 1)
                f2, f3 = _three(vectors, c, i + 2), _three(vectors, c, i + 3)
                for j in range(np.uint64(left), np.uint64(min(left + _STRETCH, width))):
                    sums = _add(_three(out, c, j), cells[at[0] + j], f0)
                    sums = _add(sums, cells[at[1] + j], f1)
                    sums = _add(sums, cells[at[2] + j], f2)
                    sums = _add(sums, cells[at[3] + j], f3)
                    out[c, j], out[c + 1, j], out[c + 2, j] = sums
