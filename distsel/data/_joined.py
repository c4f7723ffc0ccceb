"""Sources side by side."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from distsel.data._sources import ALL, ColumnSource, Index, Subset, extent, positions


class _Part(Subset):
    """Columns of one of the joined sources, which messages number as the whole does."""

    def __init__(self, part: ColumnSource, rows: Index, columns: Index, left: int) -> None:
        super().__init__(part, rows, columns)
        self._left = left

    def origins(self, axis: int, index: np.ndarray) -> np.ndarray:
        taken = positions((self.rows, self.columns)[axis], self.parent.shape[axis])
        return taken[index] + axis * self._left


class Joined(ColumnSource):
    """Sources with the same rows, side by side."""

    def __init__(self, parts: Sequence[ColumnSource]) -> None:
        self.parts = parts
        self._lefts = np.cumsum([0, *(part.shape[1] for part in parts)])
        self.shape = (parts[0].shape[0], int(self._lefts[-1]))
        widest = max(parts, key=lambda part: part.shape[1])
        self.asks_cluster = any(part.asks_cluster for part in parts)
        self.sparse, self.block_bytes = widest.sparse, widest.block_bytes
        self.dtype = np.result_type(*(part.dtype for part in parts))
        if len({part.missing for part in parts}) == 1:
            self.missing = widest.missing
        else:
            # One part's code for a missing cell may be another's value.
            self.dtype = np.result_type(self.dtype, np.float32)
        # A small table in memory can travel with a store's address.
        self.portable = widest.portable and all(
            part.portable or part.nbytes < 2**26 for part in parts
        )

    def read(self, rows: Index = ALL, columns: Index = ALL) -> Any:
        from scipy import sparse

        wanted = positions(columns, self.shape[1])
        owners = np.searchsorted(self._lefts, wanted, "right") - 1
        pieces = []
        for owner in np.unique(owners):
            inner: Any = wanted[owners == owner] - self._lefts[owner]
            if isinstance(columns, slice):
                inner = slice(int(inner[0]), int(inner[-1]) + 1)
            pieces.append(self._converted(self.parts[owner], self.parts[owner].read(rows, inner)))
        if not pieces:
            empty = np.empty((extent(rows, self.shape[0]), 0), self.dtype)
            return sparse.csc_array(empty) if self.sparse else empty
        if self.sparse:
            pieces = list(map(sparse.csc_array, pieces))
        if len(pieces) == 1:
            return pieces[0]
        values = sparse.hstack(pieces, format="csc") if self.sparse else np.hstack(pieces)
        if (np.diff(owners) >= 0).all():
            return values
        return values[:, np.argsort(np.argsort(owners, kind="stable"))]

    def narrowed(self, rows: Index = ALL, columns: Index = ALL) -> ColumnSource:
        wanted = positions(columns, self.shape[1])
        owners = np.searchsorted(self._lefts, wanted[[0, -1]], "right") - 1
        if not isinstance(columns, slice) or owners[0] != owners[1]:
            return self.subset(rows, columns)
        left = int(self._lefts[owners[0]])
        inner = slice(int(wanted[0]) - left, int(wanted[-1]) + 1 - left)
        return _Part(self.parts[owners[0]], rows, inner, left)

    def _converted(self, part: ColumnSource, values: Any) -> Any:
        if part.sparse and not self.sparse:
            values = values.toarray()
        values = values.astype(self.dtype)
        if part.missing != self.missing:
            cells = values if isinstance(values, np.ndarray) else values.data
            cells[cells == part.missing] = np.nan
        return values

    def edges(self, axis: int) -> np.ndarray | None:
        edges = [part.edges(axis) for part in self.parts]
        if axis == 0 or all(each is None for each in edges):
            return edges[int(np.diff(self._lefts).argmax())]
        return np.concatenate(
            [
                left + (np.arange(0, part.shape[1], 64) if each is None else each)
                for left, part, each in zip(self._lefts, self.parts, edges, strict=False)
            ]
        )

    @property
    def cell_bytes(self) -> float:
        if not self.sparse:
            return self.dtype.itemsize
        widths = np.diff(self._lefts)
        sizes = [part.cell_bytes * self.dtype.itemsize / part.dtype.itemsize for part in self.parts]
        return float(np.average(sizes, weights=widths))

    def n_stored(self, columns: slice = ALL) -> float:
        bounds = np.array(columns.indices(self.shape[1])[:2])
        return sum(
            part.n_stored(slice(*np.clip(bounds - left, 0, part.shape[1]).tolist()))
            for left, part in zip(self._lefts, self.parts, strict=False)
        )
