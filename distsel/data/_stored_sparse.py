"""A compressed sparse matrix that is read in place, from zarr or HDF5."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import scipy

from distsel.data._sources import (
    ALL,
    ColumnSource,
    Index,
    compose,
    sparse_cell_bytes,
    stored_cells,
    take_sparse_rows,
)
from distsel.data._sparse_source import check_indices, check_indptr, damaged
from distsel.data._stamps import PinnedFile, StoreError
from distsel.data._stored import pinned, read_pinned

# A longer `indptr` is read as it is needed. Only every so many entries are held, for planning.
_LONGEST_HELD_INDPTR, _INDPTR_STEP = 2**20, 256
# So many cells are read at a time where only some of them are wanted.
_PIECE_CELLS = 2**21
# Reading so many cells takes as long as asking for another piece.
_GAP_CELLS = 2**16
# A longer range is copied sooner than its positions are listed.
_LONG_RANGE = 64


class StoredVector(ABC):
    """A one-dimensional array in a file, of which reading any cell costs its `chunk`."""

    portable = True

    def __init__(self, array: Any, place: str) -> None:
        self.place, self.dtype = place, np.dtype(array.dtype)
        if len(array.shape) != 1:
            raise damaged(place, "one of its arrays is no vector")
        self.length, self.chunk = array.shape[0], (array.chunks or [_GAP_CELLS])[0]

    @abstractmethod
    def read(self, cells: slice) -> np.ndarray: ...

    def read_ranges(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """These ascending ranges, end to end. Those that lie close together are read together."""
        far = starts[1:] - stops[:-1] > max(self.chunk, _GAP_CELLS)
        breaks = np.flatnonzero(far | (np.diff(starts // max(self.chunk, _PIECE_CELLS)) > 0)) + 1
        pieces = [np.empty(0, self.dtype)]
        for first, last in pairwise([0, *breaks, len(starts)] if len(starts) else []):
            left, right = int(starts[first]), int(stops[last - 1])
            piece = self.read(slice(left, right))
            begins, ends = starts[first:last] - left, stops[first:last] - left
            if (ends - begins).mean() < _LONG_RANGE:
                pieces.append(piece[stored_cells(begins, ends)[0]])
            else:
                pieces.append(
                    np.concatenate([piece[a:b] for a, b in zip(begins, ends, strict=True)])
                )
        return np.concatenate(pieces)


class ZarrVector(StoredVector):
    def __init__(self, array: Any) -> None:
        self._array = pinned(array)
        super().__init__(array, self._array.store.place)
        self.portable = self._array.store.portable

    def read(self, cells: slice) -> np.ndarray:
        return read_pinned(self._array, cells)

    def read_ranges(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        if (stops - starts).sum() > _GAP_CELLS:
            return super().read_ranges(starts, stops)
        # Given all positions at once, zarr asks for their chunks side by side.
        return read_pinned(self._array, stored_cells(starts, stops)[0])


class Hdf5Vector(StoredVector):
    """It opens its file for each read, so that it holds no lock and can be sent to a worker."""

    def __init__(self, file: PinnedFile, dataset: Any) -> None:
        super().__init__(dataset, str(file.path))
        self._file, self._name = file, dataset.name

    def read(self, cells: slice) -> np.ndarray:
        import h5py

        with self._file.unchanged() as path, open(path, "rb", buffering=0) as file:
            try:
                with h5py.File(file, rdcc_nbytes=0) as root:
                    return root[self._name][cells]
            except OSError as error:
                raise StoreError(f"{path} is damaged in {self._name}: {error}") from error


class StoredCscSource(ColumnSource):
    """A CSC matrix in a group of `data`, `indices` and `indptr`. CSR is its `Transposed`.

    Parameters
    ----------
    group : a zarr group, or an HDF5 group in this `file`.
    """

    sparse = True

    def __init__(self, group: Any, shape: tuple[int, int], file: PinnedFile | None = None) -> None:
        group = pinned(group) if file is None else group
        self.data, self.indices, self.indptr = (
            ZarrVector(group[name]) if file is None else Hdf5Vector(file, group[name])
            for name in ("data", "indices", "indptr")
        )
        self.shape, self.portable, self._place = shape, self.data.portable, self.data.place
        # SciPy has no float16, and compiled loops want the machine's own byte order.
        stored = self.data.dtype.newbyteorder("=")
        self.dtype = np.dtype(np.float32) if stored == np.float16 else stored
        self._check_arrays()
        self._step = 1 if shape[1] < _LONGEST_HELD_INDPTR else _INDPTR_STEP
        self._starts = self.indptr.read(slice(None, None, self._step)).astype(np.int64)
        if shape[1] % self._step:
            last = self.indptr.read(slice(shape[1], None)).astype(np.int64)
            self._starts = np.append(self._starts, last)
        check_indptr(self._starts, self.data.length, self._place)
        if self._starts[0] != 0 or self._starts[-1] != self.data.length:
            raise damaged(self._place, f"indptr does not run from 0 to {self.data.length:,}")

    def _check_arrays(self) -> None:
        data, indices, indptr = self.data, self.indices, self.indptr
        if data.dtype.kind not in "biuf":
            raise ValueError(f"The matrix must hold real numbers, not {data.dtype}.")
        if indices.dtype.kind not in "iu" or indptr.dtype.kind not in "iu":
            raise damaged(self._place, "indices and indptr are not of whole numbers")
        if data.length != indices.length:
            raise damaged(
                self._place, f"it has {indices.length:,} indices for {data.length:,} values"
            )
        if indptr.length != self.shape[1] + 1:
            wanted = f"its shape needs {self.shape[1] + 1:,}"
            raise damaged(self._place, f"indptr has {indptr.length:,} entries, and {wanted}")

    def read(self, rows: Index = ALL, columns: Index = ALL) -> Any:
        order = None
        if not isinstance(columns, slice) and (columns[1:] <= columns[:-1]).any():
            columns, order = np.unique(columns, return_inverse=True)
        n_rows = self.shape[0]
        all_rows = isinstance(rows, slice) and len(range(n_rows)[rows]) == n_rows
        pieces = [
            take_sparse_rows(self._read_columns(part), rows)
            for part in ([columns] if all_rows else self._in_pieces(columns))
        ]
        values = pieces[0] if len(pieces) == 1 else scipy.sparse.hstack(pieces, format="csc")
        values = values if order is None else values[:, order]
        values.sum_duplicates()
        return values

    def _in_pieces(self, columns: Index) -> Iterator[Index]:
        """Ascending columns, in sets that store few enough cells to be read whole."""
        bounds = self._starts[:-1] // max(self.data.chunk, _PIECE_CELLS)
        edges = (np.flatnonzero(np.diff(bounds)) + 1) * self._step
        if isinstance(columns, slice):
            span = range(self.shape[1])[columns]
            cuts, count = edges - span.start, len(span)
        else:
            cuts, count = columns.searchsorted(edges), len(columns)
        for ends in pairwise([0, *np.unique(cuts[(cuts > 0) & (cuts < count)]).tolist(), count]):
            yield compose(columns, slice(*ends), self.shape[1])

    def _read_columns(self, columns: Index) -> Any:
        if isinstance(columns, slice):
            start, stop, _ = columns.indices(self.shape[1])
            indptr = self._read_starts(slice(start, max(start, stop) + 1))
            check_indptr(indptr, self.data.length, self._place)
            cells = slice(int(indptr[0]), int(indptr[-1]))
            data, indices = self.data.read(cells), self.indices.read(cells)
        else:
            ranges = self._read_starts(columns), self._read_starts(columns + 1)
            check_indptr(np.column_stack(ranges).ravel(), self.data.length, self._place)
            data, indices = self.data.read_ranges(*ranges), self.indices.read_ranges(*ranges)
            indptr = np.concatenate([[0], np.cumsum(ranges[1] - ranges[0])])
        check_indices(indices, self.shape[0], self._place)
        kind = scipy.sparse.get_index_dtype(maxval=max(self.shape[0], len(indptr), len(data)))
        indptr = np.subtract(indptr, indptr[0], out=np.empty(len(indptr), kind), casting="unsafe")
        arrays = data.astype(self.dtype, copy=False), indices.astype(kind, copy=False), indptr
        return scipy.sparse.csc_array(arrays, shape=(self.shape[0], len(indptr) - 1))

    def _read_starts(self, index: Index) -> np.ndarray:
        if self._step == 1:
            return self._starts[index]
        if isinstance(index, slice):
            return self.indptr.read(index)
        return self.indptr.read_ranges(index, index + 1).astype(np.int64)

    def edges(self, axis: int) -> np.ndarray:
        if axis == 0:
            return np.zeros(1, dtype=np.intp)
        chunks = self._starts[:-1] // self.data.chunk
        return np.flatnonzero(np.diff(chunks, prepend=-1)) * self._step

    @property
    def cell_bytes(self) -> float:
        return sparse_cell_bytes(self.shape, int(self._starts[-1]), self.dtype)

    def n_stored(self, columns: slice = ALL) -> float:
        start, stop, _ = columns.indices(self.shape[1])
        return float(self._starts[-(-stop // self._step)] - self._starts[start // self._step])
