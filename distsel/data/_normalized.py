"""Counts, with each sample's depth taken out as they are read."""

from __future__ import annotations

from typing import Any

import numpy as np

from distsel.data._blocks import TILE_CELLS, spans
from distsel.data._sources import ALL, ColumnSource, Index
from distsel.data._sparse_source import with_cells

# A larger matrix is normalised in float32, which halves its blocks.
_MOST_FLOAT64_CELLS = 10**8


class Normalized(ColumnSource):
    """log(1 + x / s), for a size factor s of each row. Zeros stay zeros, so sparse stays sparse.

    Columns that `is_count` leaves out, such as covariates, keep their values.
    """

    def __init__(self, parent: ColumnSource, factors: np.ndarray, is_count: np.ndarray) -> None:
        self.parent, self.shape = parent, parent.shape
        is_large = self.shape[0] * self.shape[1] > _MOST_FLOAT64_CELLS
        precision = np.dtype(np.float32 if is_large else np.float64)
        self._reciprocals = (1 / factors).astype(precision)
        self._is_count = None if is_count.all() else is_count
        # A covariate may need all of its digits.
        self.dtype = precision if is_count.all() else np.result_type(precision, parent.dtype)
        self.sparse, self.by_rows = parent.sparse, parent.by_rows
        self.portable, self.asks_cluster = parent.portable, parent.asks_cluster
        if parent.block_bytes:
            self.block_bytes = parent.block_bytes * self.dtype.itemsize // parent.dtype.itemsize

    def read(self, rows: Index = ALL, columns: Index = ALL) -> Any:
        return self._normalize(self.parent.read(rows, columns), rows, columns)

    def read_rows(self, rows: Index = ALL, columns: Index = ALL) -> Any:
        return self._normalize(self.parent.read_rows(rows, columns), rows, columns)

    def _normalize(self, values: Any, rows: Index, columns: Index) -> Any:
        reciprocals = self._reciprocals[rows]
        is_count = None if self._is_count is None else self._is_count[columns]
        if isinstance(values, np.ndarray):
            return self._cells(values, reciprocals[:, None], is_count)
        normalized = with_cells(values, np.empty(values.nnz, self.dtype))
        n_lines = len(values.indptr) - 1
        for lines in spans(n_lines, TILE_CELLS * n_lines // max(values.nnz, 1)):
            cells = slice(values.indptr[lines.start], values.indptr[lines.stop])
            normalized.data[cells] = self._cells(
                values.data[cells],
                _for_each_cell(reciprocals, 0, values, lines),
                None if is_count is None else _for_each_cell(is_count, 1, values, lines),
            )
        return normalized

    def _cells(self, stored: np.ndarray, reciprocals: Any, is_count: Any) -> np.ndarray:
        # What is no count may overflow or have no log, and is put back below.
        with np.errstate(all="ignore"):
            cells = np.multiply(stored, reciprocals, dtype=reciprocals.dtype)
            # NumPy's log is vectorised on more processors than its log1p is.
            cells += 1
            np.log(cells, out=cells)
        if is_count is not None:
            cells = cells.astype(self.dtype, copy=False)
            np.copyto(cells, stored, where=~is_count)
        if self.parent.missing is not None:
            cells[stored == self.parent.missing] = np.nan
        return cells

    def edges(self, axis: int) -> np.ndarray | None:
        return self.parent.edges(axis)

    @property
    def cell_bytes(self) -> float:
        index_bytes = 4 * self.sparse
        growth = (self.dtype.itemsize + index_bytes) / (self.parent.dtype.itemsize + index_bytes)
        return self.parent.cell_bytes * growth

    def n_stored(self, columns: slice = ALL) -> float:
        return self.parent.n_stored(columns)

    def origins(self, axis: int, index: Any) -> Any:
        return self.parent.origins(axis, index)


def _for_each_cell(vector: np.ndarray, axis: int, values: Any, lines: slice) -> np.ndarray:
    """A vector along an axis, for the cells in some rows of a CSR array or columns of a CSC one."""
    bounds = values.indptr[lines.start : lines.stop + 1]
    if values.format == ("csr", "csc")[axis]:
        return np.repeat(vector[lines], np.diff(bounds))
    return vector.take(values.indices[bounds[0] : bounds[-1]])
