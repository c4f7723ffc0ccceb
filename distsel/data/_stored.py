"""Column sources that read on demand: zarr arrays, dense or sparse, and Dask arrays."""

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

# So small a Dask array is computed whole sooner than its graph is indexed.
_SMALL_BYTES = 2**20


class ZarrSource(ColumnSource):
    """A two-dimensional zarr array, with any chunks."""

    def __init__(self, array: Any, store: Any = None) -> None:
        """`store` is the one that holds the chunks, if the array's own only wraps it."""
        from zarr.storage import MemoryStore

        store = array.store if store is None else store
        self.array, self.shape, self.dtype = array, array.shape, np.dtype(array.dtype)
        self.portable = not isinstance(store, MemoryStore)
        self._plain = PlainChunks.of(array, store)
        if self._plain:
            # One chunk's columns are read without a copy.
            panel_bytes = self.shape[0] * array.chunks[1] * self.dtype.itemsize
            self.block_bytes = panel_bytes if panel_bytes > 2**20 else None

    def read(self, rows: Index = ALL, columns: Index = ALL) -> np.ndarray:
        values = self._plain.read(rows, columns) if self._plain else None
        return self.array.oindex[rows, columns] if values is None else values

    def edges(self, axis: int) -> np.ndarray:
        return np.arange(0, self.shape[axis], self.array.chunks[axis])


class StoredCscSource(ColumnSource):
    """A CSC matrix whose `data` and `indices` are zarr arrays."""

    sparse = True

    def __init__(self, data: Any, indices: Any, indptr: np.ndarray, n_rows: int) -> None:
        self.data, self.indices, self.indptr = data, indices, indptr.astype(np.int64)
        self.shape, self.dtype = (n_rows, len(indptr) - 1), np.dtype(data.dtype)

    def read(self, rows: Index = ALL, columns: Index = ALL) -> Any:
        cells: Index
        if isinstance(columns, slice):
            start, stop, _ = columns.indices(self.shape[1])
            bounds = self.indptr[start : max(start, stop) + 1]
            cells, counts = slice(int(bounds[0]), int(bounds[-1])), np.diff(bounds)
        else:
            cells, counts = stored_cells(self.indptr, columns)
        indptr = np.concatenate([[0], np.cumsum(counts)])
        index_type = scipy.sparse.get_index_dtype(maxval=max(self.shape[0], indptr[-1]))
        indices = self.indices.oindex[cells].astype(index_type, copy=False)
        arrays = (self.data.oindex[cells], indices, indptr.astype(index_type))
        values = scipy.sparse.csc_array(arrays, shape=(self.shape[0], len(counts)))
        # Compiled loops trust these indices.
        values.check_format()
        values.sum_duplicates()
        return take_sparse_rows(values, rows)

    def edges(self, axis: int) -> np.ndarray:
        if axis == 0:
            return np.zeros(1, dtype=np.intp)
        return np.flatnonzero(np.diff(self.indptr[:-1] // self.data.chunks[0], prepend=-1))

    @property
    def cell_bytes(self) -> float:
        return sparse_cell_bytes(self.shape, int(self.indptr[-1]), self.dtype)


class DaskSource(ColumnSource):
    """A Dask array. Whoever reads a block computes just the chunks under it."""

    def __init__(self, array: Any) -> None:
        if np.isnan(array.shape).any():
            # Finding the sizes works in place, and the caller's array must stay as it was.
            array = array.copy().compute_chunk_sizes()
        self.array, self.shape, self.dtype = array, array.shape, array.dtype
        self.sparse = hasattr(array._meta, "tocsc")
        self.asks_cluster = any(hasattr(task, "client") for task in _stored_chunks(array))

    def read(self, rows: Index = ALL, columns: Index = ALL) -> Any:
        # Chunks that a cluster holds must be asked for. All others are computed on the spot.
        scheduler = None if self.asks_cluster else "synchronous"
        if self.array.nbytes <= _SMALL_BYTES and not self.sparse:
            values = self.array.compute(scheduler=scheduler, optimize_graph=False)[:, columns][rows]
        else:
            values = self.array[:, columns][rows].compute(scheduler=scheduler)
        if self.sparse:
            return scipy.sparse.csc_array(values.tocsc())
        return np.ma.filled(values.astype(float), np.nan) if np.ma.is_masked(values) else values

    def edges(self, axis: int) -> np.ndarray:
        return np.unique(np.cumsum((0, *self.array.chunks[axis][:-1])))


def _stored_chunks(array: Any) -> list[Any]:
    """One entry of each layer of the graph that is already spelled out."""
    layers = array.dask.layers.values()
    return [next(iter(layer.values()), None) for layer in layers if layer.is_materialized()]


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
