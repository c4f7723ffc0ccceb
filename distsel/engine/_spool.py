"""Keep the rows of a file that can only be read from start to end, so that any part can be read."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from distsel.data import (
    ALL,
    ColumnSource,
    Index,
    check_indices,
    check_indptr,
    compact,
    extent,
    positions,
    sparse_cell_bytes,
)
from distsel.engine._value_range import ValueRange

_HELD_BYTES = 128 * 2**20
_BATCH_CELLS = 2**22


class RowBatch:
    """Some rows, dense or sparse, in their smallest lossless dtype."""

    def __init__(self, values: Any) -> None:
        self.shape = values.shape
        self.sparse = not isinstance(values, np.ndarray)
        if self.sparse:
            values = values.tocsc()
            values.sum_duplicates()
        cells = values.data if self.sparse else values
        self.range = ValueRange().add(cells)
        self.n_stored = cells.size
        self.n_missing = 0 if self.range.whole else int(np.count_nonzero(cells != cells))
        self.arrays: list[Any] = [cells.astype(self.range.dtype, copy=False)]
        if self.sparse:
            self.arrays += [values.indices, values.indptr]

    def move_to(self, file: Any) -> None:
        """Replace each array by a function that maps it from the file.

        It is mapped only while it is read, so that it never counts as this process's memory.
        """
        for place, array in enumerate(self.arrays):
            if array.size:
                offset = file.seek(-file.tell() % 8, 1)
                file.write(np.ascontiguousarray(array).data)
                self.arrays[place] = partial(_map, file, array.dtype, offset, array.shape)
        file.flush()

    def read(self, rows: Index, columns: Index, width: int) -> Any:
        arrays = [array() if callable(array) else array for array in self.arrays]
        if self.sparse:
            from scipy.sparse import csc_array

            data, indices, indptr = arrays
            indptr = np.pad(indptr, (0, max(width - self.shape[1], 0)), "edge")
            shape = (self.shape[0], len(indptr) - 1)
            return csc_array((data, indices, indptr), shape)[:, columns][rows]
        return arrays[0][:, columns][rows]


class Spool(ColumnSource):
    """Batches of rows: the first in memory, and the rest in a temporary file.

    Sparse batches may differ in width, and count as padded with zeros to `shape`.
    """

    portable = False

    def __init__(self, batches: Iterable[RowBatch], held_bytes: int | None = None) -> None:
        self._batches: list[RowBatch] = []
        limit = _HELD_BYTES if held_bytes is None else held_bytes
        value_range = ValueRange()
        total_bytes, file = 0, None
        for batch in batches:
            value_range.merge(batch.range)
            total_bytes += sum(array.nbytes for array in batch.arrays)
            if total_bytes > limit:
                # Imported here, so that reading a small file does not import Dask.
                from distsel.engine._scratch import scratch_file

                file = file or scratch_file(self)
                batch.move_to(file)
            self._batches.append(batch)
        self._tops = np.cumsum([0, *(batch.shape[0] for batch in self._batches)])
        if self._tops[-1] == 0:
            raise ValueError("There are no rows of data.")
        self.shape = (int(self._tops[-1]), max(batch.shape[1] for batch in self._batches))
        self.dtype, self.sparse = value_range.dtype, self._batches[0].sparse
        self.n_missing = sum(batch.n_missing for batch in self._batches)

    def read(self, rows: Index = ALL, columns: Index = ALL) -> Any:
        wanted, order = positions(rows, self.shape[0]), None
        if (wanted[1:] <= wanted[:-1]).any():
            wanted, order = np.unique(wanted, return_inverse=True)
        if isinstance(columns, slice):
            columns = slice(*columns.indices(self.shape[1]))
        shape = (len(wanted), extent(columns, self.shape[1]))
        cuts = np.searchsorted(wanted, self._tops)
        spans = {i: slice(cuts[i], cuts[i + 1]) for i in np.flatnonzero(np.diff(cuts))}
        parts = (
            self._batches[i].read(compact(wanted[span] - self._tops[i]), columns, self.shape[1])
            for i, span in spans.items()
        )
        if self.sparse:
            from scipy.sparse import csc_array, vstack

            values = vstack(list(parts) or [csc_array(shape)], format="csc", dtype=self.dtype)
        else:
            values = np.empty(shape, self.dtype)
            for span, part in zip(spans.values(), parts, strict=True):
                values[span] = part
        return values if order is None else values[order]

    @property
    def cell_bytes(self) -> float:
        if not self.sparse:
            return self.dtype.itemsize
        return sparse_cell_bytes(
            self.shape, sum(batch.n_stored for batch in self._batches), self.dtype
        )


def spool_array(array: Any) -> Spool:
    """Read an HDF5 dataset, or the like, along its chunks."""
    chunk = array.chunks[0] if array.chunks else 1
    step = max(_BATCH_CELLS // max(array.shape[1] * chunk, 1), 1) * chunk
    return Spool(RowBatch(array[top : top + step]) for top in range(0, array.shape[0], step))


def spool_compressed_rows(group: Any, width: int) -> Spool:
    """A CSR matrix from the stored `data`, `indices` and `indptr` that `group` holds."""
    from scipy import sparse

    indptr = group["indptr"][:].astype(np.int64)
    check_indptr(indptr, min(len(group["data"]), len(group["indices"])), "the file")
    batch_numbers = indptr[:-1] // _BATCH_CELLS
    tops = [*np.flatnonzero(np.diff(batch_numbers, prepend=-1)), len(indptr) - 1]

    def batch(top: int, bottom: int) -> RowBatch:
        cells = slice(int(indptr[top]), int(indptr[bottom]))
        starts = indptr[top : bottom + 1] - indptr[top]
        arrays = (group["data"][cells], group["indices"][cells], starts.astype(np.int32))
        check_indices(arrays[1], width, "the file")
        return RowBatch(sparse.csr_array(arrays, shape=(bottom - top, width)))

    return Spool(map(batch, tops[:-1], tops[1:]))


def _map(file: Any, dtype: np.dtype, offset: int, shape: tuple[int, ...]) -> np.ndarray:
    return np.memmap(file, dtype, "r", offset, shape)
