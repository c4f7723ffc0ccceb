"""The part of an in-memory matrix that one worker is sent."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from distsel.data import ALL, ArraySource, ColumnSource, Index, SparseSource, compact
from distsel.engine._plan import Region


class Parcel(ColumnSource):
    """Stands in for a whole source, but holds only the rows and columns of some regions."""

    def __init__(self, source: ColumnSource, regions: Sequence[Region]) -> None:
        self.shape, self.dtype = source.shape, source.dtype
        self.sparse, self.missing = source.sparse, source.missing
        self._rows = _union([region.rows for region in regions], self.shape[0])
        self._columns = _union([region.columns for region in regions], self.shape[1])
        self._held = source.subset(compact(self._rows), compact(self._columns))
        self.nbytes = int(len(self._rows) * len(self._columns) * source.cell_bytes)
        self._row_origins = source.origins(0, self._rows)
        self._column_origins = source.origins(1, self._columns)

    def fill(self) -> None:
        """Read the values, and let go of the source."""
        values = self._held.read()
        if not self.sparse and not values.flags.forc:
            values = values.copy("K")
        self._held = SparseSource(values) if self.sparse else ArraySource(values)

    def read(self, rows: Index = ALL, columns: Index = ALL) -> Any:
        n_rows, n_columns = self.shape
        return self._held.read(
            _within(self._rows, rows, n_rows), _within(self._columns, columns, n_columns)
        )

    def origins(self, axis: int, index: np.ndarray) -> np.ndarray:
        held = (self._rows, self._columns)[axis]
        return (self._row_origins, self._column_origins)[axis][np.searchsorted(held, index)]


def _union(indices: list[Index], length: int) -> np.ndarray:
    needed = np.zeros(length, dtype=bool)
    for index in indices:
        needed[index] = True
    return np.flatnonzero(needed)


def _within(held: np.ndarray, index: Index, length: int) -> Index:
    if isinstance(index, slice):
        return slice(*np.searchsorted(held, index.indices(length)[:2]).tolist())
    return np.searchsorted(held, index)
