"""A SciPy sparse matrix in the caller's memory."""

from __future__ import annotations

from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from distsel.data._blocks import TILE_CELLS
from distsel.data._sources import (
    ALL,
    ColumnSource,
    Index,
    extent,
    sparse_cell_bytes,
    take_sparse_rows,
)

# A sample of a CSR matrix's cells shows how they are spread over its columns.
_FEWEST_SAMPLED, _SAMPLED_SHARE = 2**13, 1 / 256
# A shorter row is read sooner than it is searched.
_SEARCHED_ROW = 64


class SparseSource(ColumnSource):
    """Reads columns of a CSC or CSR matrix where it lies. Other formats become one of those."""

    sparse = True
    portable = False

    def __init__(self, values: Any) -> None:
        self._given = values
        self.shape, self.dtype = values.shape, values.dtype

    @cached_property
    def _values(self) -> Any:
        """A new array on the same cells, so that SciPy sets no flags on the user's own."""
        given, kind = self._given, getattr(self._given, "format", "csc")
        # CSC spends memory on every column, however many are empty.
        by_rows = kind == "csr" or (kind != "csc" and given.nnz < given.shape[1])
        if kind in ("csr", "csc"):
            # SciPy checks little when an array is built, and nothing when it is changed.
            check_indptr(given.indptr, min(len(given.data), len(given.indices)), "X")
            check_indices(given.indices[: given.nnz], given.shape[kind == "csr"], "X")
        return (scipy.sparse.csr_array if by_rows else scipy.sparse.csc_array)(given)

    @property
    def by_rows(self) -> bool:  # type: ignore[override]
        return self._values.format == "csr"

    @property
    def resident(self) -> bool:  # type: ignore[override]
        return self._values.format == "csc" and self._values.has_canonical_format

    def read(self, rows: Index = ALL, columns: Index = ALL) -> Any:
        values = self._values
        if values.format == "csc":
            part = take_sparse_rows(_take_lines(values, columns), rows)
        else:
            part = _read_csr(values, rows, columns)
        return self._canonical(part, isinstance(rows, slice))

    def read_rows(self, rows: Index = ALL, columns: Index = ALL) -> Any:
        if not self.by_rows:
            return super().read_rows(rows, columns)
        part = _take_csr_columns(_take_lines(self._values, rows), columns)
        return self._canonical(part, isinstance(columns, slice))

    def _canonical(self, part: Any, keeps_order: bool) -> Any:
        """A part of the matrix, with its indices in order and none repeated."""
        if not (self._values.has_canonical_format and keeps_order):
            # The caller's cells must stay as they are.
            part = part.copy() if np.may_share_memory(part.data, self._values.data) else part
            part.sum_duplicates()
        return part

    @property
    def cell_bytes(self) -> float:
        return sparse_cell_bytes(self.shape, self._values.nnz, self.dtype)

    def n_stored(self, columns: slice = ALL) -> float:
        values, bounds = self._values, list(columns.indices(self.shape[1])[:2])
        if values.format == "csc":
            first, last = values.indptr[bounds]
            return float(last - first)
        first, last = self._sampled_columns.searchsorted(bounds)
        return float(last - first) * values.nnz / max(len(self._sampled_columns), 1)

    @cached_property
    def _sampled_columns(self) -> np.ndarray:
        columns = self._values.indices[: self._values.nnz]
        if len(columns) > (size := max(_FEWEST_SAMPLED, int(len(columns) * _SAMPLED_SHARE))):
            columns = columns[np.random.default_rng(0).integers(len(columns), size=size)]
        return np.sort(columns)


def damaged(place: str, fault: str) -> ValueError:
    return ValueError(f"The sparse matrix in {place} is damaged: {fault}.")


def check_indptr(starts: np.ndarray, n_stored: int, place: str) -> None:
    """Refuse entries of an `indptr`, in their order, that SciPy and compiled loops cannot trust."""
    if (falls := starts[1:] < starts[:-1]).any():
        before, after = starts[falls.argmax() :][:2]
        raise damaged(place, f"indptr falls from {before:,} to {after:,}")
    if len(starts) and (starts[0] < 0 or starts[-1] > n_stored):
        outside = starts[0 if starts[0] < 0 else -1]
        raise damaged(place, f"indptr holds {outside:,}, but {n_stored:,} values are stored")


def check_indices(indices: np.ndarray, length: int, place: str) -> None:
    """Refuse `indices` that lie outside an axis of this length."""
    for index in (indices.min(), indices.max()) if len(indices) else ():
        if not 0 <= index < length:
            raise damaged(place, f"indices holds {index:,}, outside the range 0 to {length - 1:,}")


def _read_csr(values: Any, rows: Index, columns: Index) -> Any:
    """A rectangle as CSC. The axis that leaves less is cut first."""
    n_rows, n_columns = values.shape
    if extent(rows, n_rows) * n_columns < extent(columns, n_columns) * n_rows:
        part = _take_csr_columns(_take_lines(values, rows), columns).tocsc()
    else:
        part = _take_lines(_take_csr_columns(values, columns), rows).tocsc()
    # The memory plan counts on the narrowest indices.
    narrow = scipy.sparse.get_index_dtype(maxval=max(*part.shape, part.nnz))
    part.indices, part.indptr = scipy.sparse.safely_cast_index_arrays(part, narrow)
    return part


def _take_lines(values: Any, index: Index) -> Any:
    """Columns of a CSC array, or rows of a CSR one. A slice shares their cells."""
    by_rows, length = values.format == "csr", len(values.indptr) - 1
    if not isinstance(index, slice):
        return values[index] if by_rows else values[:, index]
    start, stop, _ = index.indices(length)
    if stop - start == length:
        return values
    return with_lines(values, values.indptr[start : max(start, stop) + 1])


def with_cells(values: Any, cells: np.ndarray) -> Any:
    """An array like `values`, with other stored cells. A sparse one shares their positions."""
    if isinstance(values, np.ndarray):
        return cells
    other = copy(values)
    other.data = cells
    return other


def with_lines(values: Any, bounds: np.ndarray) -> Any:
    """An array that shares the cells of a CSC or CSR one, cut into columns or rows at `bounds`."""
    n_lines, cells = len(bounds) - 1, slice(bounds[0], bounds[-1])
    shape = (n_lines, values.shape[1]) if values.format == "csr" else (values.shape[0], n_lines)
    # The constructor would copy a small slice of a large array.
    part = type(values)(shape, dtype=values.dtype)
    part.data, part.indices = values.data[cells], values.indices[cells]
    part.indptr = bounds - bounds[0]
    return part


def _take_csr_columns(values: Any, columns: Index) -> Any:
    """`values[:, columns]`, for which SciPy would look at every cell, for every block."""
    n_rows, n_columns = values.shape
    if isinstance(columns, slice) and extent(columns, n_columns) == n_columns:
        return values
    if not isinstance(columns, slice) and len(columns) and 0 < values.nnz < n_columns:
        return _gather(values, columns)
    long_rows = values.nnz > _SEARCHED_ROW * n_rows
    if not (isinstance(columns, slice) and long_rows and values.has_canonical_format):
        return values[:, columns]
    start, stop, _ = columns.indices(n_columns)
    bounds = np.column_stack([_find(values, start), _find(values, max(start, stop))]).ravel()
    # Every other row of this array is the wanted part of a row.
    part = with_lines(values, bounds)[np.arange(0, len(bounds), 2)]
    part.indices -= start
    shape = (n_rows, extent(columns, n_columns))
    return scipy.sparse.csr_array((part.data, part.indices, part.indptr), shape)


def _gather(values: Any, columns: np.ndarray) -> Any:
    """Columns of a mostly empty CSR array. SciPy would make a table as long as it is wide."""
    wanted, order = np.unique(columns, return_inverse=True)
    found = []
    for start in range(0, values.nnz, TILE_CELLS):
        some = values.indices[start : min(start + TILE_CELLS, values.nnz)]
        nearest = wanted.take(wanted.searchsorted(some), mode="clip")
        found.append(start + np.flatnonzero(nearest == some))
    cells = np.concatenate(found)
    places, starts = wanted.searchsorted(values.indices[cells]), cells.searchsorted(values.indptr)
    shape = (values.shape[0], len(wanted))
    return scipy.sparse.csr_array((values.data[cells], places, starts), shape)[:, order]


def _find(values: Any, column: int) -> np.ndarray:
    """Where each row of a CSR array reaches this column, by a binary search of all rows at once."""
    found, ends = values.indptr[:-1].copy(), values.indptr[1:]
    for power in reversed(range(int((ends - found).max()).bit_length())):
        further = found + np.minimum(ends - found, 1 << power)
        np.copyto(found, further, where=values.indices[further - 1] < column)
    return found
