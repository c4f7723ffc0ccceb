"""The groups of `data`, `indices` and `indptr` in which HDF5 and zarr hold a sparse matrix."""

from __future__ import annotations

from typing import Any

from distsel.data import ColumnSource, PinnedFile, StoredCscSource, Transposed, is_instance
from distsel.engine import spool_compressed_rows


def compressed_rows(
    group: Any, n_rows: int, n_columns: int, pin: PinnedFile | None
) -> ColumnSource:
    """A CSR matrix. It is read in place from zarr, and from the local HDF5 file that `pin` has."""
    if _can_be_read_again(group, pin):
        return Transposed(StoredCscSource(group, (n_columns, n_rows), pin))
    return spool_compressed_rows(group, n_columns)


def compressed_columns(
    group: Any, n_rows: int, n_columns: int, pin: PinnedFile | None
) -> ColumnSource:
    """The same for CSC."""
    if _can_be_read_again(group, pin):
        return StoredCscSource(group, (n_rows, n_columns), pin)
    return Transposed(spool_compressed_rows(group, n_rows))


def _can_be_read_again(group: Any, pin: PinnedFile | None) -> bool:
    return pin is not None or is_instance(group, "zarr", "Group")
