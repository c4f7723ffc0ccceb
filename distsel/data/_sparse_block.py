"""A block of a sparse matrix."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy

from distsel.data._blocks import Block, ColumnStatistics, cell_bits, spans
from distsel.data._buffer import Buffer, read_only
from distsel.data._columns import ColumnCells
from distsel.data._sources import ALL, ColumnSource, Index, Subset
from distsel.data._sparse_source import with_cells, with_lines
from distsel.data._standardized import SPARSE_SHARE, Scaling, SparseStandardized, Standardized

# On shorter columns, sparse arithmetic saves less than it costs to set up.
LONG_COLUMN = 5000
# From so many vectors on, they share sweeps over the block.
_MANY_VECTORS = 6
# A sweep takes a multiple of eight vectors, with about so many cells in all.
_FACTOR_CELLS = 2**20


class SparseBlock(Block):
    """A block in CSC form."""

    def __init__(self, values: Any, source: ColumnSource) -> None:
        super().__init__(values.astype(np.uint8) if values.dtype == bool else values, source)

    def take(self, columns: Index = ALL) -> np.ndarray:
        return (self._values if columns is ALL else self._values[:, columns]).toarray()

    def _column_cells(self, columns: np.ndarray) -> list[ColumnCells]:
        if self.shape[0] < LONG_COLUMN:
            return super()._column_cells(columns)
        taken = []
        for column in columns:
            cells = slice(*self._values.indptr[column : column + 2])
            rows, stored = self._values.indices[cells], self._values.data[cells]
            if (infinite := np.isinf(stored)).any():
                raise self.infinity_error(rows[infinite.argmax()], column)
            values = stored.astype(self._float_type)
            if self.source.missing is not None:
                values[stored == self.source.missing] = np.nan
            taken.append(ColumnCells(values, rows))
        return taken

    def to_csc(self) -> Any:
        """What `to_float` gives, as a CSC array. Its indices are the block's own."""
        stored, data = self._values, self._values.data.astype(np.float64)
        if (infinite := np.isinf(data)).any():
            cell = infinite.argmax()
            column = stored.indptr.searchsorted(cell, "right") - 1
            raise self.infinity_error(stored.indices[cell], column)
        if self.source.missing is not None:
            data[stored.data == self.source.missing] = np.nan
        return with_cells(stored, data)

    def _cut(self, axis: int, step: int) -> Iterator[tuple[Index, Block]]:
        """The rows or columns that stay sparse make one piece, however many they are."""
        lines = self._values if axis else self._values.tocsr()
        light = np.diff(lines.indptr) <= SPARSE_SHARE * self.shape[1 - axis]
        if light.all():
            yield ALL, self
            return
        heavy = np.flatnonzero(~light)
        sets = [heavy[span] for span in spans(len(heavy), step)] + [np.flatnonzero(light)]
        for chosen in filter(len, sets):
            key = (ALL, chosen) if axis else (chosen, ALL)
            yield chosen, SparseBlock(lines[key].tocsc(), self.source.subset(*key))

    def standardize(self, scaling: Scaling, buffer: Buffer | None = None) -> Standardized:
        if self._values.nnz > SPARSE_SHARE * self.shape[0] * self.shape[1]:
            return super().standardize(scaling, buffer)
        z, shift = self.to_csc(), scaling.shift
        counts, filled = np.diff(z.indptr), np.isnan(z.data)
        columns = np.repeat(np.arange(len(counts)), counts)
        z.data[filled] = scaling.mean[columns[filled]]
        # Only a column with no zeros can have a mean that drowns its spread, and it can be shifted.
        zeros = np.where(counts == self.shape[0], 0.0, -shift)
        z.data -= (shift + zeros)[columns]
        if scaling.scale is not None:
            z.data *= scaling.scale[columns]
            zeros *= scaling.scale
        was_missing = with_cells(self._values, filled) if filled.any() else None
        return SparseStandardized(z, zeros, was_missing)

    def occupied(self) -> tuple[Block, np.ndarray | None]:
        starts = self._values.indptr
        offsets = np.flatnonzero(starts[1:] > starts[:-1])
        offsets = offsets.astype(scipy.sparse.get_index_dtype(maxval=len(starts)))
        values = with_lines(self._values, np.concatenate([starts[offsets], starts[[-1, -1]]]))
        return SparseBlock(values, Subset(self.source, ALL, offsets)), offsets

    def _bit_sums(self, factors: np.ndarray, columns: slice) -> np.ndarray:
        part = with_lines(self._values, self._values.indptr[columns.start : columns.stop + 1])
        cells = cell_bits(part.data) * factors[part.indices]
        return np.diff(np.insert(np.cumsum(cells), 0, 0)[part.indptr])

    def product(self, vectors: np.ndarray, statistics: ColumnStatistics) -> np.ndarray:
        from distsel.data._sparse_products import add_products, as_factors

        # The vectors must first be copied side by side, which a nearly empty block does not repay.
        if (
            len(vectors) < _MANY_VECTORS
            or statistics.has_missing
            or self._values.nnz < self.shape[0]
        ):
            return super().product(vectors, statistics)
        products = np.outer(-vectors.sum(axis=1, dtype=np.float64), statistics.mean)
        for some in spans(len(vectors), max(_FACTOR_CELLS // max(self.shape) // 8, 1) * 8):
            factors = as_factors(vectors[some])
            sums = np.zeros((self.shape[1], factors.shape[1]))
            add_products(self._values, factors, sums)
            products[some] += sums.T[: some.stop - some.start]
        return products

    def _sum(
        self, r: np.ndarray, weights: np.ndarray | None, missing: Any, moments: bool | None
    ) -> np.ndarray:
        from distsel.data import _sums

        r = np.array(r, dtype=np.float64)
        w = np.ones(len(r)) if weights is None else np.array(weights, dtype=np.float64)
        stored = map(read_only, (self._values.data, self._values.indices, self._values.indptr))
        out = np.zeros((5, self.shape[1]))
        _sums.sum_sparse(*stored, r, w, missing, moments, out)
        return out
