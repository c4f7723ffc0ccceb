"""The one view of standardised columns, whether they are stored dense or sparse."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from distsel.data._sources import Index

SPARSE_SHARE = 0.07
"""Above this share of stored cells, dense products are the faster ones."""

# Rows are weighted so many at a time, so that no second copy of all cells is made.
_WEIGHTED_ROWS = 1024


class Standardized:
    """A matrix Z of z-scores, with a row per sample. Several vectors are given as rows."""

    def __init__(self, cells: Any) -> None:
        self._cells = cells
        self.shape: tuple[int, int] = cells.shape

    def matvec(self, vectors: np.ndarray) -> np.ndarray:
        """Z v for each vector v, which has a value per column."""
        return vectors @ self._cells.T

    def rmatvec(self, vectors: np.ndarray) -> np.ndarray:
        """Zᵀ r for each vector r, which has a value per sample."""
        return vectors.astype(self._cells.dtype, copy=False) @ self._cells

    def gram(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Zᵀ diag(weights) Z, in float64. No weight may be negative."""
        total = np.zeros((self.shape[1], self.shape[1]))
        for rows in [self._cells] if weights is None else self._weighted_rows(weights):
            total += rows.T @ rows
        return total

    def take(self, columns: Index) -> Standardized:
        """Some of the columns."""
        return Standardized(self._cells.T[columns].T)

    def in_float64(self) -> Standardized:
        return Standardized(self._cells.astype(np.float64, copy=False))

    def to_numpy(self) -> np.ndarray:
        return self._cells

    def _weighted_rows(self, weights: np.ndarray) -> Iterator[np.ndarray]:
        roots = np.sqrt(weights).astype(self._cells.dtype)
        for start in range(0, len(roots), _WEIGHTED_ROWS):
            span = slice(start, start + _WEIGHTED_ROWS)
            columns, factors = self._cells[span].T, roots[span]
            if not (used := factors > 0).all():
                columns, factors = columns.compress(used, axis=1), factors[used]
            yield (columns * factors).T


class SparseStandardized(Standardized):
    """Z is sparse float64 cells in CSC form plus, for each column, the z-score of its zeros."""

    def __init__(self, cells: Any, zeros: np.ndarray) -> None:
        super().__init__(cells)
        self._zeros = zeros

    def matvec(self, vectors: np.ndarray) -> np.ndarray:
        return np.add((self._cells @ vectors.T).T, (vectors @ self._zeros)[..., None], order="C")

    def rmatvec(self, vectors: np.ndarray) -> np.ndarray:
        return vectors.sum(axis=-1)[..., None] * self._zeros + (self._transposed @ vectors.T).T

    def gram(self, weights: np.ndarray | None = None) -> np.ndarray:
        from distsel.data._z_scores import add_outer_products

        weights = np.ones(self.shape[0]) if weights is None else weights
        rows, lower = self._by_rows, np.zeros((self.shape[1], self.shape[1]))
        add_outer_products(rows.data, rows.indices, rows.indptr, weights, lower)
        cross = np.outer(self._transposed @ weights + weights.sum() / 2 * self._zeros, self._zeros)
        return lower + np.tril(lower, -1).T + (cross + cross.T)

    def take(self, columns: Index) -> Standardized:
        return SparseStandardized(self._transposed[columns].T, self._zeros[columns])

    def in_float64(self) -> Standardized:
        return self

    def to_numpy(self) -> np.ndarray:
        return self._cells.toarray() + self._zeros

    @cached_property
    def _transposed(self) -> Any:
        return self._cells.T

    @cached_property
    def _by_rows(self) -> Any:
        return self._cells.tocsr()
