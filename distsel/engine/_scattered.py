"""The part of an in-memory matrix that one worker is sent."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from distsel.data import ALL, ColumnSource, Index, InMemory
from distsel.engine._plan import Region


class ScatteredPart(ColumnSource):
    """Stands in for a whole source, but holds only the rows and columns of some regions."""

    def __init__(self, source: ColumnSource, regions: Sequence[Region]) -> None:
        self.shape, self.dtype = source.shape, source.dtype
        self.sparse, self.missing = source.sparse, source.missing
        rows = _union([region.rows for region in regions], self.shape[0])
        columns = _union([region.columns for region in regions], self.shape[1])
        self._indices = rows, columns
        self._held = source.subset(rows, columns)
        indices = (rows, columns, source.origins(0, rows), source.origins(1, columns))
        self._nbytes = int(self._held.nbytes) + sum(getattr(i, "nbytes", 0) for i in indices)

    @property
    def nbytes(self) -> int:
        """The size of what is sent, which is less than that of the whole."""
        return self._nbytes

    def fill(self) -> None:
        """Read the values, and let go of the source."""
        values = self._held.read()
        if not self.sparse and not values.flags.forc:
            values = values.copy("K")
        self._held = InMemory(self._held, values)

    def read(self, rows: Index = ALL, columns: Index = ALL) -> Any:
        return self._held.read(self._within(0, rows), self._within(1, columns))

    def origins(self, axis: int, index: Any) -> Any:
        return self._held.origins(axis, self._within(axis, index))

    def _within(self, axis: int, index: Index) -> Index:
        """Where these rows or columns of the whole are among those held."""
        held = self._indices[axis]
        wanted = index.indices(self.shape[axis])[:2] if isinstance(index, slice) else index
        found = (
            np.subtract(wanted, held.start)
            if isinstance(held, slice)
            else held.searchsorted(wanted)
        )
        return slice(*found.tolist()) if isinstance(index, slice) else found


def _union(indices: list[Index], length: int) -> Index:
    """A slice if the indices leave no gap, since positions take more room than a sparse column."""
    needed = np.zeros(length, dtype=bool)
    for index in indices:
        needed[index] = True
    first = int(needed.argmax())
    run = slice(first, first + int(np.count_nonzero(needed)))
    return run if needed[run].all() else np.flatnonzero(needed)
