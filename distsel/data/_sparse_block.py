"""A block of a sparse matrix."""

from __future__ import annotations

from typing import Any

import numpy as np

from distsel.data._blocks import Block, cell_bits
from distsel.data._columns import Cells
from distsel.data._sources import ALL, ColumnSource, Index, stored_cells
from distsel.data._sparse_source import with_lines

# On shorter columns, sparse arithmetic saves less than it costs to set up.
_LONG_COLUMN = 5000


class SparseBlock(Block):
    """A block in CSC form."""

    def __init__(self, values: Any, source: ColumnSource) -> None:
        super().__init__(values.astype(np.uint8) if values.dtype == bool else values, source)

    def take(self, columns: Index = ALL) -> np.ndarray:
        if isinstance(columns, slice):
            return self.values[:, columns].toarray()
        # SciPy's checks take ten times as long as this does for a few columns.
        cells, counts = stored_cells(self.values.indptr[columns], self.values.indptr[columns + 1])
        dense = np.zeros((len(columns), self.shape[0]), self.values.dtype)
        dense[np.repeat(np.arange(len(columns)), counts), self.values.indices[cells]] = (
            self.values.data[cells]
        )
        return dense.T

    def _column_cells(self, columns: np.ndarray) -> list[Cells]:
        if self.shape[0] < _LONG_COLUMN:
            return super()._column_cells(columns)
        taken = []
        for column in columns:
            cells = slice(*self.values.indptr[column : column + 2])
            rows, stored = self.values.indices[cells], self.values.data[cells]
            if (infinite := np.isinf(stored)).any():
                raise self.infinity_error(rows[infinite.argmax()], column)
            values = stored.astype(self._float_type)
            if self.source.missing is not None:
                values[stored == self.source.missing] = np.nan
            taken.append(Cells(values, rows))
        return taken

    def _bit_sums(self, factors: np.ndarray, columns: slice) -> np.ndarray:
        part = with_lines(self.values, self.values.indptr[columns.start : columns.stop + 1])
        cells = cell_bits(part.data) * factors[part.indices]
        return np.diff(np.insert(np.cumsum(cells), 0, 0)[part.indptr])

    def _sum(
        self, r: np.ndarray, weights: np.ndarray | None, missing: Any, moments: bool | None
    ) -> np.ndarray:
        from distsel.data import _sums

        r = np.array(r, dtype=np.float64)
        w = np.ones(len(r)) if weights is None else np.array(weights, dtype=np.float64)
        stored = map(_read_only, (self.values.data, self.values.indices, self.values.indptr))
        out = np.zeros((5, self.shape[1]))
        _sums.sum_sparse(*stored, r, w, missing, moments, out)
        return out


def fetched_bytes(source: ColumnSource, count: int) -> int:
    """The most memory that `Block.columns` takes for so many of a source's columns."""
    size = np.result_type(source.dtype, np.float32).itemsize
    dense = count * source.shape[0] * size
    if source.sparse and source.shape[0] >= _LONG_COLUMN:
        return int(min(dense, source.n_stored() * (size + 4)))
    return dense


def _read_only(array: np.ndarray) -> np.ndarray:
    """A view that numba types alike, and so compiles once, whether or not `array` is writable."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
