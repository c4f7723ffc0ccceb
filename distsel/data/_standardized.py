"""The one view of standardised columns, whether they are stored dense, sparse or packed."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from distsel.data._sources import Index

SPARSE_SHARE = 0.07
"""Above this share of stored cells, dense products are the faster ones."""

# Rows are weighted so many at a time, so that no second copy of all cells is made.
_WEIGHTED_ROWS = 1024


@dataclass(frozen=True)
class Scaling:
    """z = (x − mean) · scale, or x · scale if not `centred`. A missing x counts as the mean."""

    mean: np.ndarray
    scale: Any = None
    centred: bool = True

    def __getitem__(self, columns: Index) -> Scaling:
        scale = None if self.scale is None else self.scale[columns]
        return Scaling(self.mean[columns], scale, self.centred)

    @property
    def shift(self) -> np.ndarray:
        return self.mean if self.centred else np.zeros_like(self.mean)


def scatter_rows(values: np.ndarray, rows: np.ndarray, length: int) -> np.ndarray:
    """Values for some `rows`, along the last axis, as values for so many. Repeats add up."""
    scattered = [np.bincount(rows, each, length) for each in np.atleast_2d(values)]
    return np.reshape(scattered, (*values.shape[:-1], length))


DENSE, SPARSE, PACKED = range(3)


class Lines(NamedTuple):
    """A view's columns, as the compiled loops of `line_loops` take them.

    Attributes
    ----------
    length : how many cells a line has. The view's `line_rows` say which of them are its rows.
    kinds, places : how each line is stored, and where it is among those stored so.
    zeros : for each line, what must be added to all its cells to give z-scores.
    dense : a row for each dense line.
    codes, call_values : for each packed line, its bytes and the values of 2, 1 and 0 copies.
    data, rows, starts : the sparse lines, in CSC form.
    """

    length: int
    kinds: np.ndarray
    places: np.ndarray
    zeros: np.ndarray
    dense: np.ndarray = np.empty((0, 0), np.float32)
    codes: np.ndarray = np.empty((0, 0), np.uint8)
    call_values: np.ndarray = np.empty((0, 3))
    data: np.ndarray = np.empty(0)
    rows: np.ndarray = np.empty(0, np.int32)
    starts: np.ndarray = np.empty(0, np.int64)

    @classmethod
    def of_one_kind(cls, kind: int, shape: tuple[int, int], **cells: np.ndarray) -> Lines:
        length, count = shape
        lines = cls(length, np.full(count, kind, np.int8), np.arange(count), np.zeros(count))
        return lines._replace(**cells)  # type: ignore[arg-type]

    def take(self, columns: Index) -> Lines:
        kinds, places, zeros = self.kinds[columns], self.places[columns], self.zeros[columns]
        return self._replace(kinds=kinds, places=places, zeros=zeros)

    def combine(self, factors: np.ndarray) -> np.ndarray:
        """The sum of the lines' z-scores under each row of factors, in float64."""
        from distsel.data.line_loops import combine

        out = np.repeat((factors @ self.zeros)[:, None], self.length, axis=1)
        combine(self, np.ascontiguousarray(factors, np.float64), np.ones(self.length), out)
        return out

    def products(self, vectors: np.ndarray) -> np.ndarray:
        """The product of each vector with each line's z-scores, in float64."""
        from distsel.data.line_loops import products

        out = np.empty((len(vectors), len(self.kinds)))
        products(self, vectors, out)
        return out + np.outer(vectors.sum(axis=1), self.zeros)


class Standardized:
    """A matrix Z of z-scores, with a row per sample. Several vectors are given as rows.

    `filled` marks the cells that were missing, if the maker noted any. Parts of Z do not keep it.
    """

    def __init__(self, cells: Any, filled: Any = None) -> None:
        self._cells, self.filled = cells, filled
        self.shape: tuple[int, int] = cells.shape

    def matvec(self, vectors: np.ndarray) -> np.ndarray:
        """Z v for each vector v, which has a value per column."""
        return vectors @ self._cells.T

    def rmatvec(self, vectors: np.ndarray) -> np.ndarray:
        """Zᵀ r for each vector r, which has a value per sample."""
        return vectors.astype(self._cells.dtype, copy=False) @ self._cells

    def gram(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Zᵀ diag(weights) Z, in float64. No weight may be negative."""
        parts = [self._cells] if weights is None else self._weighted_rows(weights)
        products = ((rows.T @ rows).astype(np.float64, copy=False) for rows in parts)
        return reduce(operator.iadd, products)

    def inner(self, other: Standardized) -> np.ndarray:
        """Z Yᵀ: the inner products of these rows with those of another view Y."""
        if self.shape[1] == 1:
            # On a single column, `@` would not use BLAS.
            return np.dot(self._cells, other.to_numpy().T)
        return other.matvec(self._cells)

    def squared_norms(self) -> np.ndarray:
        """The diagonal of Z Zᵀ."""
        return np.vecdot(self._cells, self._cells)

    def squared_distances(
        self, points: np.ndarray, which: np.ndarray, metric: np.ndarray
    ) -> np.ndarray:
        """Σⱼ metricⱼ (Zᵢⱼ − points[whichᵢ, j])² for each row i."""
        gaps = points.take(which, axis=0)
        gaps -= self._cells
        return np.square(gaps, out=gaps) @ metric

    def take(self, columns: Index) -> Standardized:
        """Some of the columns."""
        return Standardized(self._cells.T[columns].T)

    def take_rows(self, rows: Index) -> Standardized:
        return Standardized(self._cells[rows])

    def in_float64(self) -> Standardized:
        return Standardized(self._cells.astype(np.float64, copy=False))

    def to_numpy(self) -> np.ndarray:
        return self._cells

    @cached_property
    def lines(self) -> Lines:
        """Z, for a loop that visits one column at a time."""
        return Lines.of_one_kind(DENSE, self.shape, dense=np.ascontiguousarray(self._cells.T))

    @cached_property
    def line_rows(self) -> np.ndarray:
        """Where each row is in the `lines`."""
        return np.arange(self.shape[0])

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

    def __init__(self, cells: Any, zeros: np.ndarray, filled: Any = None) -> None:
        super().__init__(cells, filled)
        self._zeros = zeros

    def matvec(self, vectors: np.ndarray) -> np.ndarray:
        stored = (self._cells @ vectors.T).T
        # The vectors may be the rows of another sparse view.
        dense = stored if isinstance(stored, np.ndarray) else stored.toarray()
        products = np.ascontiguousarray(dense)
        products += (vectors @ self._zeros)[..., None]
        return products

    def rmatvec(self, vectors: np.ndarray) -> np.ndarray:
        return vectors.sum(axis=-1)[..., None] * self._zeros + (self._transposed @ vectors.T).T

    def gram(self, weights: np.ndarray | None = None) -> np.ndarray:
        from distsel.data._z_scores import add_outer_products

        weights = np.ones(self.shape[0]) if weights is None else weights
        rows, lower = self._by_rows, np.zeros((self.shape[1], self.shape[1]))
        add_outer_products(rows.data, rows.indices, rows.indptr, weights, lower)
        # This is half of the answer, and its transpose is the other half.
        lower.flat[:: len(lower) + 1] /= 2
        lower += np.outer(self._transposed @ weights + weights.sum() / 2 * self._zeros, self._zeros)
        return lower + lower.T

    def inner(self, other: Standardized) -> np.ndarray:
        products = np.ascontiguousarray(other.matvec(self._cells))
        products += other.matvec(self._zeros)
        return products

    def squared_norms(self) -> np.ndarray:
        squares = self._cells.multiply(self._cells).sum(axis=1)
        return squares + 2 * (self._cells @ self._zeros) + self._zeros @ self._zeros

    def squared_distances(
        self, points: np.ndarray, which: np.ndarray, metric: np.ndarray
    ) -> np.ndarray:
        cells, points = self._cells.tocoo(), points - self._zeros
        changes = cells.data * (cells.data - 2 * points[which[cells.row], cells.col])
        stored = np.bincount(cells.row, changes * metric[cells.col], len(which))
        return stored + (points**2 @ metric)[which]

    def take(self, columns: Index) -> Standardized:
        return SparseStandardized(self._transposed[columns].T, self._zeros[columns])

    def take_rows(self, rows: Index) -> Standardized:
        return SparseStandardized(self._cells[rows], self._zeros)

    def in_float64(self) -> Standardized:
        return self

    def to_numpy(self) -> np.ndarray:
        return self._cells.toarray() + self._zeros

    @cached_property
    def lines(self) -> Lines:
        cells = self._cells
        rows, starts = cells.indices.astype(np.int32, copy=False), cells.indptr.astype(np.int64)
        stored = {"data": cells.data, "rows": rows, "starts": starts}
        return Lines.of_one_kind(SPARSE, self.shape, zeros=self._zeros, **stored)

    @cached_property
    def _transposed(self) -> Any:
        return self._cells.T

    @cached_property
    def _by_rows(self) -> Any:
        return self._cells.tocsr()
