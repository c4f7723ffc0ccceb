"""A block of a dense matrix."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from distsel.data._blocks import TILE_CELLS, Block, ColumnStatistics, cell_bits, spans
from distsel.data._sources import ALL, ColumnSource, Index, is_scannable, take_columns

# Products with so many vectors share their sweeps. With more, converting tiles for BLAS pays.
_SHARED_SWEEPS = range(3, 64)


class DenseBlock(Block):
    """A block whose rows, or else whose columns, are contiguous."""

    def __init__(self, values: np.ndarray, source: ColumnSource) -> None:
        values = np.asarray(values)
        if values.dtype == bool:
            values = values.view(np.uint8)
        if not is_scannable(values):
            dtype = np.float64 if values.itemsize > 8 else values.dtype.newbyteorder("=")
            values = np.array(values, dtype, order="F" if values.flags.fnc else "C")
        super().__init__(values, source)

    def take(self, columns: Index = ALL) -> np.ndarray:
        return take_columns(self._values, columns)

    def _bit_sums(self, factors: np.ndarray, columns: slice) -> np.ndarray:
        return np.einsum("i,ij->j", factors, cell_bits(self._values[:, columns]))

    def product(self, vectors: np.ndarray, statistics: ColumnStatistics) -> np.ndarray:
        many_bytes = self._values.size > 8 * TILE_CELLS and self._sums_in_int32(vectors, None)
        if len(vectors) < _SHARED_SWEEPS.start or many_bytes:
            return super().product(vectors, statistics)
        plain = not statistics.has_missing and self._values.dtype != np.float16
        if plain and len(vectors) in _SHARED_SWEEPS and self._values.size > TILE_CELLS:
            from distsel.data._products import multiply

            products = multiply(vectors, *self._cells(), self.shape[1])
        else:
            products = self._product_by_tiles(vectors.astype(np.float64), statistics)
        products -= np.outer(vectors.sum(axis=1), statistics.mean)
        return products

    def _product_by_tiles(self, vectors: np.ndarray, statistics: ColumnStatistics) -> np.ndarray:
        products = np.zeros((len(vectors), self.shape[1]))
        for columns in spans(self.shape[1], 512):
            for rows in spans(self.shape[0], TILE_CELLS // 512):
                stored = self._values[rows, columns]
                tile = stored.astype(np.float64)
                if statistics.has_missing:
                    absent = np.isnan(tile) | (stored == self._missing_code())
                    np.copyto(tile, statistics.mean[columns], where=absent)
                products[:, columns] += vectors[:, rows] @ tile
        return products

    def times(self, matrix: np.ndarray) -> np.ndarray:
        if self._values.size <= TILE_CELLS or (self._values.dtype == float and matrix.shape[1] < 3):
            return super().times(matrix)
        # This is the product of the transposed block, with no mean to take out.
        transposed = DenseBlock(self._values.T, self.source)
        zeros = np.zeros(self.shape[0])
        return transposed.product(matrix.T, ColumnStatistics(zeros, zeros, has_missing=False)).T

    def _sum(
        self, r: np.ndarray, weights: np.ndarray | None, missing: Any, moments: bool | None
    ) -> np.ndarray:
        if self._values.dtype == np.float16:
            # numba has no float16, so widen a few columns at a time.
            code = None if missing is None else np.float32(missing)
            tiles = (
                DenseBlock(self._values[:, columns].astype(np.float32), self.source)
                for columns in spans(self.shape[1], 8 * TILE_CELLS // self.shape[0])
            )
            return np.hstack([tile._sum(r, weights, code, moments) for tile in tiles])

        from distsel.data import _sums

        n_rows, width = self.shape
        exact = self._sums_in_int32(r, weights)
        r = np.array(r, dtype=np.int16 if exact else np.float64)
        w = np.ones(n_rows, r.dtype) if weights is None else np.array(weights, dtype=np.float64)
        partial = np.zeros((5, width), np.int32 if exact else np.float64)
        run = _sums.INT32_RUN if exact else n_rows + _sums.ROW_GROUP
        out = np.zeros((5, width))
        cells, row_step, column_step = self._cells()
        if row_step == 1:
            w = w.astype(np.int16) if weights is None else w
            _sums.sum_column_major(cells, column_step, r, w, partial, run, missing, moments, out)
            return out
        # Rows with a residual of zero add nothing to a product. Under the hinge, most are such.
        rows = np.arange(n_rows) if moments else r.nonzero()[0]
        starts = (rows * row_step).view(np.uint64)
        starts, r, w = (_in_rows(v, _sums.ROW_GROUP) for v in (starts, r[rows], w[rows]))
        _sums.sum_row_major(cells, starts, r, w, partial, run, missing, moments, out)
        if exact and moments:
            # The padding repeats the first row, and whole-number weights do not mask it.
            first = self._values[0].astype(np.float64)
            if missing is not None:
                first[self._values[0] == missing] = 0
            out[1:3] -= (w.size - n_rows) * np.array([first, first * first])
        return out

    def _sums_in_int32(self, r: np.ndarray, weights: np.ndarray | None) -> bool:
        return self._values.itemsize == 1 and r.dtype == np.int16 and weights is None

    def _cells(self) -> tuple[np.ndarray, int, int]:
        """The values as one vector, and the steps in it to the next row and the next column."""
        size = self._values.itemsize
        row_step, column_step = (stride // size for stride in self._values.strides)
        span = (self.shape[0] - 1) * row_step + (self.shape[1] - 1) * column_step + 1
        return as_strided(self._values, (span,), (size,), writeable=False), row_step, column_step


def _in_rows(values: np.ndarray, count: int) -> np.ndarray:
    """A vector cut into so many rows. Zeros fill up the last."""
    padded = np.zeros(len(values) + -len(values) % count, values.dtype)
    padded[: len(values)] = values
    return padded.reshape(count, -1)
