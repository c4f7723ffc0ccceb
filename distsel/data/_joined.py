"""Sources side by side."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from distsel.data._calls import Calls
from distsel.data._sources import ALL, ColumnSource, Index, Subset, compact, extent, positions


class _Part(Subset):
    """Some of the joined cells as their own sources hold them, numbered as `in_whole` is."""

    def __init__(self, cells: ColumnSource, in_whole: ColumnSource) -> None:
        super().__init__(cells, ALL, ALL)
        self._in_whole = in_whole

    def origins(self, axis: int, index: Any) -> Any:
        return self._in_whole.origins(axis, index)


def in_common_type(values: Any, part: ColumnSource, whole: ColumnSource) -> Any:
    """A copy of a part's values, in the whole's dtype and with its mark for a missing cell."""
    values = values.astype(whole.dtype)
    if part.missing != whole.missing:
        cells = values if isinstance(values, np.ndarray) else values.data
        cells[cells == part.missing] = np.nan
    return values


class Joined(ColumnSource):
    """Sources with the same rows, side by side. The widest decides whether the whole is sparse."""

    def __init__(self, parts: Sequence[ColumnSource]) -> None:
        self.parts = parts
        self._lefts = np.cumsum([0, *(part.shape[1] for part in parts)])
        self.shape = (parts[0].shape[0], int(self._lefts[-1]))
        widest = max(parts, key=lambda part: part.shape[1])
        self.asks_cluster = any(part.asks_cluster for part in parts)
        self.sparse, self.block_bytes = widest.sparse, widest.block_bytes
        self.packed = all(part.packed for part in parts)
        self.by_rows = widest.by_rows
        self.dtype = np.result_type(*(part.dtype for part in parts))
        if len({part.missing for part in parts}) == 1:
            self.missing = widest.missing
        else:
            # One part's code for a missing cell may be another's value.
            self.dtype = np.result_type(self.dtype, np.float32)
        # A table in memory can travel with a store's address, if it is small beside the store.
        stored = sum(part.nbytes for part in parts if part.portable)
        small = min(max(2**26, stored / 16), 2**29)
        self.portable = widest.portable and all(
            part.portable or part.nbytes < small for part in parts
        )
        self.reads_single_columns = self.portable and all(
            part.reads_single_columns or not part.portable for part in parts
        )

    def _shares(self, columns: Index) -> tuple[dict[int, Index], Index]:
        """Each part's own columns among these, and where each of these is when those are joined."""
        wanted = positions(columns, self.shape[1])
        owners = np.searchsorted(self._lefts, wanted, "right") - 1
        shares: dict[int, Index] = {}
        for owner in np.unique(owners).tolist():
            inner = wanted[owners == owner] - self._lefts[owner]
            shares[owner] = compact(inner) if isinstance(columns, slice) else inner
        in_order = (np.diff(owners) >= 0).all()
        return shares, ALL if in_order else np.argsort(np.argsort(owners, kind="stable"))

    def read(self, rows: Index = ALL, columns: Index = ALL) -> Any:
        from scipy import sparse

        shares, order = self._shares(columns)
        pieces = [
            self._converted(self.parts[owner], self.parts[owner].read(rows, inner))
            for owner, inner in shares.items()
        ]
        if not pieces:
            empty = np.empty((extent(rows, self.shape[0]), 0), self.dtype)
            return sparse.csc_array(empty) if self.sparse else empty
        if self.sparse:
            pieces = list(map(sparse.csc_array, pieces))
        if len(pieces) == 1:
            return pieces[0]
        values = sparse.hstack(pieces, format="csc") if self.sparse else np.hstack(pieces)
        return values if order is ALL else values[:, order]

    def read_rows(self, rows: Index = ALL, columns: Index = ALL) -> Any:
        from scipy import sparse

        shares, order = self._shares(columns)
        if not shares or not self.sparse:
            return super().read_rows(rows, columns)
        parts = [(self.parts[owner], inner) for owner, inner in shares.items()]
        pieces = [self._converted(part, part.read_rows(rows, inner)) for part, inner in parts]
        values = sparse.hstack(pieces, format="csr")
        return values if order is ALL else values[:, order].sorted_indices()

    def read_calls(self, rows: Index = ALL, columns: Index = ALL) -> Calls:
        shares, order = self._shares(columns)
        pieces = [self.parts[owner].read_calls(rows, inner) for owner, inner in shares.items()]
        if not pieces:
            return self.parts[0].read_calls(rows, slice(0, 0))
        return Calls.side_by_side(pieces)[ALL, order]

    def narrowed(self, rows: Index = ALL, columns: Index = ALL) -> ColumnSource:
        shares, order = self._shares(columns)
        parts = [self.parts[owner].narrowed(rows, inner) for owner, inner in shares.items()]
        all_packed = parts and all(part.packed for part in parts)
        is_in_one_part = len(parts) == 1 and (isinstance(columns, slice) or self.has_calls)
        if not (all_packed or is_in_one_part):
            return self.subset(rows, columns)
        cells = parts[0] if len(parts) == 1 else Joined(parts).subset(ALL, order)
        return _Part(cells, self.subset(rows, columns))

    @property
    def has_calls(self) -> bool:
        return any(part.has_calls for part in self.parts)

    def seams(self) -> np.ndarray:
        seams = [np.empty(0, np.intp)]
        for part, left, right in zip(self.parts, self._lefts, self._lefts[1:], strict=False):
            if len(inner := part.seams()) or part.packed:
                seams += [left + inner, np.array([left, right])]
        return np.setdiff1d(np.concatenate(seams), self._lefts[[0, -1]])

    def _converted(self, part: ColumnSource, values: Any) -> Any:
        if part.sparse and not self.sparse:
            values = values.toarray()
        return in_common_type(values, part, self)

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

    @property
    def block_cell_bytes(self) -> float:
        if not self.packed:
            return super().block_cell_bytes
        return max(part.block_cell_bytes for part in self.parts)

    def n_stored(self, columns: slice = ALL) -> float:
        bounds = np.array(columns.indices(self.shape[1])[:2])
        return sum(
            part.n_stored(slice(*np.clip(bounds - left, 0, part.shape[1]).tolist()))
            for left, part in zip(self._lefts, self.parts, strict=False)
        )
