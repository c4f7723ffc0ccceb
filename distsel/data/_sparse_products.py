"""Many vectors times a sparse matrix in one sweep, with the vectors as the inner loop.

The factors have a row for each row of the matrix, and the sums a row for each of its columns.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from distsel._jit import compiled
from distsel.data._buffer import read_only

_LANES = 8


def as_factors(vectors: np.ndarray) -> np.ndarray:
    """The vectors as columns of float64. Several are padded with zeros to whole lanes."""
    factors = np.zeros((vectors.shape[1], padded_width(len(vectors))))
    factors[:, : len(vectors)] = vectors.T
    return factors


def padded_width(count: int) -> int:
    return count if count < _LANES // 2 else count + -count % _LANES


def add_products(values: Any, factors: np.ndarray, sums: np.ndarray, squared: bool = False) -> None:
    """`sums += values.T @ factors` for a CSR or CSC array, or the same for its squares."""
    data = values.data.view(np.uint8) if values.dtype == bool else values.data
    arrays = map(read_only, (data, values.indices, values.indptr))
    _add_products(*arrays, values.format == "csr", squared, factors, sums)


@compiled("contract")
def _add_products(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    by_rows: bool,
    squared: bool,
    factors: np.ndarray,
    sums: np.ndarray,
) -> None:
    width = np.uint64(factors.shape[1])
    for line in range(np.uint64(indptr.size - 1)):
        first, last = np.uint64(indptr[line]), np.uint64(indptr[line + np.uint64(1)])
        if width < _LANES:
            for c in range(width):
                for cell in range(first, last):
                    x, other = np.float64(data[cell]), np.uint64(indices[cell])
                    i, j = (line, other) if by_rows else (other, line)
                    sums[j, c] += (x * x if squared else x) * factors[i, c]
            continue
        for cell in range(first, last):
            x, other = np.float64(data[cell]), np.uint64(indices[cell])
            i, j = (line, other) if by_rows else (other, line)
            x = x * x if squared else x
            for c in range(width):
                sums[j, c] += x * factors[i, c]
