"""Column sources that read zarr arrays on demand."""

from __future__ import annotations

from typing import Any

import numpy as np

from distsel.data._plain_chunks import PlainChunks
from distsel.data._sources import ALL, ColumnSource, Index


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
            # A block that is exactly one chunk wide is read with no second copy.
            one_chunk_wide = self.shape[0] * self.array.chunks[1] * self.dtype.itemsize
            self.block_bytes = one_chunk_wide if one_chunk_wide > 2**20 else None

    def read(self, rows: Index = ALL, columns: Index = ALL) -> np.ndarray:
        values = self._plain.read(rows, columns) if self._plain else None
        return read_pinned(self.array, rows, columns) if values is None else values

    def edges(self, axis: int) -> np.ndarray:
        return np.arange(0, self.shape[axis], self.array.chunks[axis])


class Transposed(ColumnSource):
    """A source that holds features in its rows."""

    def __init__(self, parent: ColumnSource) -> None:
        self.parent = parent
        self.shape, self.dtype = (parent.shape[1], parent.shape[0]), parent.dtype
        self.sparse, self.missing = parent.sparse, parent.missing
        self.by_rows = parent.sparse and not parent.by_rows
        self.asks_cluster = parent.asks_cluster
        self.portable, self.resident = parent.portable, parent.resident and not parent.sparse

    def read(self, rows: Index = ALL, columns: Index = ALL) -> Any:
        if self.parent.by_rows:
            return self.parent.read_rows(columns, rows).T
        values = self.parent.read(columns, rows).T
        return values.tocsc() if self.sparse else values

    def read_rows(self, rows: Index = ALL, columns: Index = ALL) -> Any:
        if self.by_rows:
            return self.parent.read(columns, rows).T
        return super().read_rows(rows, columns)

    def edges(self, axis: int) -> np.ndarray | None:
        return self.parent.edges(1 - axis)

    @property
    def cell_bytes(self) -> float:
        return self.parent.cell_bytes
