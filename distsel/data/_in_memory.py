"""Sources made of cells that have been read, for callers that do not care if those are sparse."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from distsel.data._blocks import Block
from distsel.data._calls import Calls
from distsel.data._genotypes import HeldCalls
from distsel.data._sources import ALL, ArraySource, ColumnSource, Index, compose
from distsel.data._sparse_source import SparseSource


class InMemory(ColumnSource):
    """A source's cells, read once. Messages still number its rows and columns as the user does.

    `values` are those cells, if the caller has them.
    """

    portable = False

    def __init__(self, source: ColumnSource, values: Any = None) -> None:
        self._held = _source_of(source.read() if values is None else values, source.missing)
        self._origins = source.origins(0, ALL), source.origins(1, ALL)
        self.shape, self.dtype, self.resident = source.shape, self._held.dtype, self._held.resident
        self.sparse, self.missing, self.packed = source.sparse, source.missing, self._held.packed

    @classmethod
    def of(cls, block: Block) -> InMemory:
        """A source on a block's cells, which holds no reference to where they were read."""
        return cls(block.source, block._values)

    def read(self, rows: Index = ALL, columns: Index = ALL) -> Any:
        return self._held.read(rows, columns)

    def read_calls(self, rows: Index = ALL, columns: Index = ALL) -> Calls:
        return self._held.read_calls(rows, columns)

    @property
    def cell_bytes(self) -> float:
        return self._held.cell_bytes

    def origins(self, axis: int, index: Any) -> Any:
        return compose(self._origins[axis], index, sys.maxsize)


class Stacked(ColumnSource):
    """Rows in memory on top of another source's rows."""

    portable = False

    def __init__(self, top: ColumnSource, bottom: ColumnSource) -> None:
        self.parts = (top, bottom)
        self.shape = (top.shape[0] + bottom.shape[0], top.shape[1])
        self.dtype = np.result_type(top.dtype, bottom.dtype)
        self.sparse, self.missing = bottom.sparse, bottom.missing

    def read(self, rows: Index = ALL, columns: Index = ALL) -> Any:
        return concatenate([part.subset(ALL, columns) for part in self.parts], self).read(rows)

    def edges(self, axis: int) -> np.ndarray | None:
        return self.parts[1].edges(1) if axis else None

    @property
    def cell_bytes(self) -> float:
        return max(part.cell_bytes for part in self.parts)


def concatenate(parts: Sequence[ColumnSource], like: ColumnSource, axis: int = 0) -> ColumnSource:
    """A copy of sources, end to end, dense or sparse as `like` is. All have its missing code."""
    if like.sparse:
        stack = scipy.sparse.hstack if axis else scipy.sparse.vstack
        values = stack([scipy.sparse.csc_array(part.read()) for part in parts], format="csc")
    else:
        values = np.concatenate([p.read().toarray() if p.sparse else p.read() for p in parts], axis)
    return _source_of(values, like.missing)


def to_arrays(values: Any) -> Any:
    """What a source has read, as a file can hold it: one array, or the three of a CSC matrix."""
    return (
        values if isinstance(values, np.ndarray) else (values.data, values.indices, values.indptr)
    )


def from_arrays(arrays: Any, shape: tuple[int, int], missing: float | None) -> ColumnSource:
    """A source on what `to_arrays` gave."""
    dense = isinstance(arrays, np.ndarray)
    return _source_of(arrays if dense else scipy.sparse.csc_array(tuple(arrays), shape), missing)


def _source_of(values: Any, missing: float | None) -> ColumnSource:
    if isinstance(values, Calls):
        return HeldCalls(values)
    source = ArraySource(values) if isinstance(values, np.ndarray) else SparseSource(values)
    source.missing = missing
    return source
