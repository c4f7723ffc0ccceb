"""Single columns of a matrix, as they travel from the workers to the driver and wait there."""

from __future__ import annotations

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy

from distsel.data._calls import NO_CALL, unpack
from distsel.data._standardized import SPARSE_SHARE, SparseStandardized, Standardized

# Columns are standardised so many cells at a time, which stay in the cache.
_TILE_CELLS = 2**16


class Cells(NamedTuple):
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

    def __init__(self, n_rows: int = 0, cells: dict[int, Cells] | None = None) -> None:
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
            index: Cells(values.copy(), None if rows is None else rows.copy(), packed)
            for index, (values, rows, packed) in self._cells.items()
        }
        return Columns(self.n_rows, copies)

    def to_numpy(self, rows: np.ndarray) -> np.ndarray:
        """These rows in float64, with NaN where missing."""
        values = [self._dense(cells).take(rows) for cells in self._cells.values()]
        return np.array(values, np.float64).reshape(len(self), len(rows)).T

    def standardize(
        self, rows: np.ndarray | None, weights: np.ndarray, limits: np.ndarray, dtype: type
    ) -> tuple[Standardized, Moments]:
        """A column of ones and then the z-scores on these rows, each held within its limit.

        Mostly empty columns stay sparse, and are then float64 whatever the `dtype`.
        """
        from distsel.data._z_scores import standardize

        columns, moments = list(self._cells.values()), np.empty((len(self), 2))
        n_stored = sum([self.n_rows if cells.packed else len(cells.values) for cells in columns])
        if n_stored < SPARSE_SHARE * len(self) * self.n_rows:
            return self._standardize_sparse(rows, weights, limits, moments), Moments(*moments.T)
        z: np.ndarray = np.empty((1 + len(self), len(weights)), dtype)
        z[0], step = 1, _TILE_CELLS // max(self.n_rows, 1) + 1
        for start in range(0, len(self), step):
            tile = slice(start, start + step)
            values = np.array([self._dense(cells) for cells in columns[tile]])
            values = values if rows is None else values.take(rows, axis=1)
            standardize(values, weights, limits[tile], z[1:][tile], moments[tile])
        return Standardized(z.T), Moments(*moments.T)

    def _dense(self, cells: Cells) -> np.ndarray:
        if cells.packed:
            counts = unpack(cells.values, self.n_rows)
            return np.where(counts == NO_CALL, np.float32(np.nan), counts)
        if cells.rows is None:
            return cells.values
        values = np.zeros(self.n_rows, cells.values.dtype)
        values[cells.rows] = cells.values
        return values

    def _standardize_sparse(
        self, rows: np.ndarray | None, weights: np.ndarray, limits: np.ndarray, moments: np.ndarray
    ) -> Standardized:
        from distsel.data._z_scores import standardize

        stored = self._to_csc() if rows is None else self._to_csc()[rows]
        data, zeros = np.empty(stored.nnz), np.ones(1 + len(self))
        mass, cell_weights = weights.sum(), weights.take(stored.indices)
        for j, (start, stop) in enumerate(pairwise(stored.indptr.tolist())):
            values, shares = stored.data[start:stop], cell_weights[start:stop]
            if has_zeros := stop - start < len(weights):
                # One cell stands for all of the zeros.
                values = np.concatenate([values, np.zeros(1, values.dtype)])
                shares = np.concatenate([shares, [mass - shares.sum()]])
            z = np.empty((1, len(values)))
            standardize(values[None], shares, limits[j:], z, moments[j:])
            zeros[1 + j] = z[0, -1] if has_zeros else 0
            np.subtract(z[0, : stop - start], zeros[1 + j], out=data[start:stop])
        arrays = data, stored.indices, np.insert(stored.indptr, 0, 0)
        return SparseStandardized(scipy.sparse.csc_array(arrays, (len(weights), len(zeros))), zeros)

    def _to_csc(self) -> Any:
        columns = [Cells(self._dense(c)) if c.packed else c for c in self._cells.values()]
        values = np.concatenate([cells.values for cells in columns])
        rows = np.concatenate([np.arange(self.n_rows) if r is None else r for _, r, _ in columns])
        starts = np.cumsum([0, *(len(cells.values) for cells in columns)])
        index_type = scipy.sparse.get_index_dtype(maxval=max(self.n_rows, len(rows)))
        arrays = values, rows.astype(index_type, copy=False), starts.astype(index_type)
        return scipy.sparse.csc_array(arrays, (self.n_rows, len(self)))
