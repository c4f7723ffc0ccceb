"""Single columns of a matrix, as they travel from the workers to the driver and wait there."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy

from distsel.data._calls import FLOAT_COUNTS, NO_CALL, RowReader, packed_length, unpack
from distsel.data._packed_view import PackedStandardized, packed_line_rows, standardize_calls
from distsel.data._standardized import (
    DENSE,
    PACKED,
    SPARSE_SHARE,
    Lines,
    SparseStandardized,
    Standardized,
)

# Columns are standardised so many cells at a time, which stay in the cache.
_TILE_CELLS = 2**16


class ColumnCells(NamedTuple):
    """A column's values as floats, with NaN where missing. With `rows`, all others are zero.

    If `packed`, they are hard calls instead, in the bytes that `_calls` describes.
    """

    values: np.ndarray
    rows: np.ndarray | None = None
    packed: bool = False


class Moments(NamedTuple):
    mean: np.ndarray
    std: np.ndarray


class Columns:
    """Some columns in some order, known by their indices in the matrix.

    Each is held apart, so that a set can gain and lose columns without copying the rest.
    """

    def __init__(self, n_rows: int = 0, cells: dict[int, ColumnCells] | None = None) -> None:
        self.n_rows, self._cells = n_rows, cells or {}

    def __len__(self) -> int:
        return len(self._cells)

    def only(self, indices: np.ndarray) -> Columns:
        """Those of these columns that are here, in the order given."""
        cells = self._cells
        return Columns(self.n_rows, {i: cells[i] for i in indices.tolist() if i in cells})

    def lacks(self, indices: np.ndarray) -> np.ndarray:
        """Those of these columns that are not here, in ascending order."""
        return np.array(sorted(set(indices.tolist()).difference(self._cells)), dtype=np.int64)

    def update(self, other: Columns) -> None:
        self.n_rows = self.n_rows or other.n_rows
        self._cells |= other._cells

    def copy(self) -> Columns:
        """Columns that no longer keep alive all that was read with them."""
        copies = {
            index: ColumnCells(values.copy(), None if rows is None else rows.copy(), packed)
            for index, (values, rows, packed) in self._cells.items()
        }
        return Columns(self.n_rows, copies)

    def to_numpy(self, rows: np.ndarray) -> np.ndarray:
        """These rows in float64, with NaN where missing."""
        values = np.empty((len(self), len(rows)))
        read_codes = RowReader(rows)
        for out, cells in zip(values, self._cells.values(), strict=True):
            if cells.packed:
                out[:] = FLOAT_COUNTS.take(read_codes(cells.values))
            else:
                out[:] = self._dense(cells).take(rows)
        return values.T

    def standardize(
        self, rows: np.ndarray | None, weights: np.ndarray, limits: np.ndarray, dtype: type
    ) -> tuple[Standardized, Moments]:
        """A column of ones and then the z-scores on these rows, each held within its limit.

        Genotypes stay packed, and mostly empty columns sparse. However they are held, the z-scores
        are those of `dtype`.
        """
        columns = self._cells.values()
        # Whichever way is taken fills in each column's mean and deviation.
        moments = np.empty((len(self), 2))
        is_packed = np.array([cells.packed for cells in columns], bool)
        n_stored = sum([self.n_rows if cells.packed else len(cells.values) for cells in columns])
        if 2 * is_packed.sum() > len(self):
            view = self._standardize_packed(is_packed, rows, weights, limits, dtype, moments)
        elif n_stored < SPARSE_SHARE * len(self) * self.n_rows:
            view = self._standardize_sparse(rows, weights, limits, dtype, moments)
        else:
            view = Standardized(self._z_scores(rows, weights, limits, dtype, moments).T)
        return view, Moments(*moments.T)

    def _z_scores(
        self,
        rows: np.ndarray | None,
        weights: np.ndarray,
        limits: np.ndarray,
        dtype: type,
        moments: np.ndarray,
    ) -> np.ndarray:
        """A row of ones, and then a row for each column."""
        from distsel.data._z_scores import standardize

        columns = list(self._cells.values())
        z: np.ndarray = np.empty((1 + len(self), len(weights)), dtype)
        z[0] = 1
        step = _TILE_CELLS // max(self.n_rows, 1) + 1
        for start in range(0, len(self), step):
            tile = slice(start, start + step)
            values = np.array([self._dense(cells) for cells in columns[tile]])
            values = values if rows is None else values.take(rows, axis=1)
            standardize(values, weights, limits[tile], z[1:][tile], moments[tile])
        return z

    def _dense(self, cells: ColumnCells) -> np.ndarray:
        if cells.packed:
            counts = unpack(cells.values, self.n_rows)
            return np.where(counts == NO_CALL, np.float32(np.nan), counts)
        if cells.rows is None:
            return cells.values
        values = np.zeros(self.n_rows, cells.values.dtype)
        values[cells.rows] = cells.values
        return values

    def _standardize_packed(
        self,
        is_packed: np.ndarray,
        rows: np.ndarray | None,
        weights: np.ndarray,
        limits: np.ndarray,
        dtype: type,
        moments: np.ndarray,
    ) -> Standardized:
        """Every line keeps all rows of the matrix, and those that are left out weigh nothing."""
        n_bytes = packed_length(self.n_rows)
        line_rows = packed_line_rows(np.arange(self.n_rows), n_bytes)
        weights = weights if rows is None else np.bincount(rows, weights, self.n_rows)
        codes = np.array([cells.values for cells in self._cells.values() if cells.packed])
        line_weights = np.bincount(line_rows, weights, 4 * n_bytes)
        values, moments[is_packed] = standardize_calls(codes, line_weights, limits[is_packed])

        others = self.only(np.fromiter(self._cells, np.int64)[~is_packed])
        dense: np.ndarray = np.zeros((1 + len(others), 4 * n_bytes), dtype)
        their_moments = np.empty((len(others), 2))
        dense[:, line_rows] = others._z_scores(
            None, weights, limits[~is_packed], dtype, their_moments
        )
        moments[~is_packed] = their_moments

        is_packed = np.insert(is_packed, 0, False)
        kinds = np.where(is_packed, PACKED, DENSE).astype(np.int8)
        places = np.where(is_packed, is_packed.cumsum(), (~is_packed).cumsum()) - 1
        lines = Lines(
            length=4 * n_bytes,
            kinds=kinds,
            places=places,
            zeros=np.zeros(len(kinds)),
            dense=dense,
            codes=codes,
            call_values=values.astype(dtype).astype(np.float64),
        )
        return PackedStandardized(lines, line_rows if rows is None else line_rows[rows], dtype)

    def _standardize_sparse(
        self,
        rows: np.ndarray | None,
        weights: np.ndarray,
        limits: np.ndarray,
        dtype: type,
        moments: np.ndarray,
    ) -> Standardized:
        from distsel.data._z_scores import standardize_sparse

        stored = self._to_csc() if rows is None else self._to_csc()[rows]
        counts, cell_weights = np.diff(stored.indptr), weights.take(stored.indices)
        totals = np.bincount(np.repeat(np.arange(len(self)), counts), cell_weights, len(self))
        has_zeros = counts < len(weights)
        weights_of_zeros = np.maximum(weights.sum() - totals, 0) * has_zeros
        z: np.ndarray = np.empty(stored.nnz, dtype)
        zeros: np.ndarray = np.empty(len(self), dtype)
        standardize_sparse(
            stored.data, stored.indptr, cell_weights, weights_of_zeros, limits, z, zeros, moments
        )
        # A column with no zeros may have a mean that would drown its spread.
        zeros = np.where(has_zeros, zeros.astype(np.float64), 0)
        arrays = z - np.repeat(zeros, counts), stored.indices, np.insert(stored.indptr, 0, 0)
        cells = scipy.sparse.csc_array(arrays, (len(weights), 1 + len(self)))
        return SparseStandardized(cells, np.insert(zeros, 0, 1))

    def _to_csc(self) -> Any:
        columns = [ColumnCells(self._dense(c)) if c.packed else c for c in self._cells.values()]
        values = np.concatenate([cells.values for cells in columns])
        rows = np.concatenate([np.arange(self.n_rows) if r is None else r for _, r, _ in columns])
        starts = np.cumsum([0, *(len(cells.values) for cells in columns)])
        index_type = scipy.sparse.get_index_dtype(maxval=max(self.n_rows, len(rows)))
        arrays = values, rows.astype(index_type, copy=False), starts.astype(index_type)
        return scipy.sparse.csc_array(arrays, (self.n_rows, len(self)))
