"""Hold a small source in memory, so that it is not read again for each pass and set of columns."""

from __future__ import annotations

from typing import Any

import numpy as np

from distsel.data import ALL, ArraySource, ColumnSource, Index, SparseSource, compact
from distsel.engine import Job, fetch_columns

_HELD_BYTES = 64 * 2**20


def held_if_small(source: ColumnSource, columns: Index = ALL) -> ColumnSource:
    """These columns, held if the whole source is small and cannot be read where it lies."""
    part = source.subset(columns=columns)
    return part if source.resident or _size(source) > _HELD_BYTES else _Held(part)


def columns_for_fit(job: Job, source: ColumnSource, columns: np.ndarray) -> ColumnSource:
    """These columns: held if they are few, and fetched by the workers if the matrix is large."""
    part = source.subset(columns=compact(columns))
    room = min(_HELD_BYTES, job.driver_budget // 8, job.thread_budget // 8)
    if part.resident or _size(part) > room:
        return part
    return _Held(part, fetch_columns(source, columns) if _size(source) > room else None)


def _size(source: ColumnSource) -> float:
    return source.shape[0] * source.shape[1] * source.cell_bytes


class _Held(ColumnSource):
    """A source's values, which still know where they came from."""

    portable = False

    def __init__(self, source: ColumnSource, values: Any = None) -> None:
        self._origin, values = source, source.read() if values is None else values
        self._held = SparseSource(values) if source.sparse else ArraySource(values)
        self.shape, self.dtype, self.resident = source.shape, source.dtype, self._held.resident
        self.sparse, self.missing = source.sparse, source.missing

    def read(self, rows: Index = ALL, columns: Index = ALL) -> Any:
        return self._held.read(rows, columns)

    @property
    def cell_bytes(self) -> float:
        return self._held.cell_bytes

    def origins(self, axis: int, index: np.ndarray) -> np.ndarray:
        return self._origin.origins(axis, index)
