"""Column sources that read zarr arrays, dense or sparse, on demand."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy

from distsel.data._plain_chunks import PlainChunks
from distsel.data._sources import (
    ALL,
    ColumnSource,
    Index,
    sparse_cell_bytes,
    stored_cells,
    take_sparse_rows,
)

# A longer `indptr` is read as it is needed. Only every so many entries are held, for planning.
_LONGEST_HELD_INDPTR, _INDPTR_STEP = 2**20, 256


def pinned(node: Any, *, complete: bool = False) -> Any:
    """A zarr array or group that gives the data that it holds now, or else a `StoreError`.

    Parameters
    ----------
    complete : whether every chunk was written, so that an absent one has been lost.
    """
    # zarr is slow to import.
    from distsel.data._pinned import pin

    return pin(node, complete)


def read_pinned(array: Any, *index: Index) -> np.ndarray:
    """`array.oindex[index]`, or a `StoreError` if the array is damaged or has changed."""
    array = pinned(array)
    return array.store.read(array, index)


class ZarrSource(ColumnSource):
    """A two-dimensional zarr array, with any chunks."""

    def __init__(self, array: Any) -> None:
        self.array, self.shape, self.dtype = pinned(array), array.shape, np.dtype(array.dtype)
        self.portable = self.array.store.portable
        self._plain = PlainChunks.of(self.array)
        if self._plain:
            # One chunk's columns are read with no second copy.
            panel_bytes = self.shape[0] * self.array.chunks[1] * self.dtype.itemsize
            self.block_bytes = panel_bytes if panel_bytes > 2**20 else None

    def read(self, rows: Index = ALL, columns: Index = ALL) -> np.ndarray:
        values = self._plain.read(rows, columns) if self._plain else None
        return read_pinned(self.array, rows, columns) if values is None else values

    def edges(self, axis: int) -> np.ndarray:
        return np.arange(0, self.shape[axis], self.array.chunks[axis])


class StoredCscSource(ColumnSource):
    """A CSC matrix in a zarr group of `data`, `indices` and `indptr`."""

    sparse = True

    def __init__(self, group: Any, n_rows: int) -> None:
        group = pinned(group)
        self.data, self.indices, self.indptr = group["data"], group["indices"], group["indptr"]
        self.shape, self.dtype = (n_rows, self.indptr.shape[0] - 1), np.dtype(self.data.dtype)
        self.portable = group.store.portable
        self._step = 1 if self.shape[1] < _LONGEST_HELD_INDPTR else _INDPTR_STEP
        self._starts = read_pinned(self.indptr, slice(None, None, self._step)).astype(np.int64)
        if self.shape[1] % self._step:
            self._starts = np.append(self._starts, read_pinned(self.indptr, slice(-1, None)))

    def read(self, rows: Index = ALL, columns: Index = ALL) -> Any:
        cells: Index
        if isinstance(columns, slice):
            start, stop, _ = columns.indices(self.shape[1])
            indptr = self._read_starts(slice(start, max(start, stop) + 1))
            cells = slice(int(indptr[0]), int(indptr[-1]))
        else:
            cells, counts = stored_cells(self._read_starts(columns), self._read_starts(columns + 1))
            indptr = np.concatenate([[0], np.cumsum(counts)])
        index_type = scipy.sparse.get_index_dtype(
            maxval=max(self.shape[0], len(indptr), indptr[-1] - indptr[0])
        )
        indptr = np.subtract(
            indptr, indptr[0], out=np.empty(len(indptr), index_type), casting="unsafe"
        )
        indices = read_pinned(self.indices, cells).astype(index_type, copy=False)
        arrays = (read_pinned(self.data, cells), indices, indptr)
        values = scipy.sparse.csc_array(arrays, shape=(self.shape[0], len(indptr) - 1))
        # Compiled loops trust these indices.
        values.check_format()
        values = take_sparse_rows(values, rows)
        values.sum_duplicates()
        return values

    def _read_starts(self, index: Index) -> np.ndarray:
        return self._starts[index] if self._step == 1 else read_pinned(self.indptr, index)

    def edges(self, axis: int) -> np.ndarray:
        if axis == 0:
            return np.zeros(1, dtype=np.intp)
        chunks = self._starts[:-1] // self.data.chunks[0]
        return np.flatnonzero(np.diff(chunks, prepend=-1)) * self._step

    @property
    def cell_bytes(self) -> float:
        return sparse_cell_bytes(self.shape, int(self._starts[-1]), self.dtype)

    def n_stored(self, columns: slice = ALL) -> float:
        start, stop, _ = columns.indices(self.shape[1])
        return float(self._starts[-(-stop // self._step)] - self._starts[start // self._step])


class Transposed(ColumnSource):
    """A source that holds features in its rows."""

    def __init__(self, parent: ColumnSource) -> None:
        self.parent = parent
        self.shape, self.dtype = (parent.shape[1], parent.shape[0]), parent.dtype
        self.sparse, self.missing = parent.sparse, parent.missing
        self.asks_cluster = parent.asks_cluster
        self.portable, self.resident = parent.portable, parent.resident and not parent.sparse

    def read(self, rows: Index = ALL, columns: Index = ALL) -> Any:
        values = self.parent.read(columns, rows).T
        return values.tocsc() if self.sparse else values

    def edges(self, axis: int) -> np.ndarray | None:
        return self.parent.edges(1 - axis)

    @property
    def cell_bytes(self) -> float:
        return self.parent.cell_bytes
