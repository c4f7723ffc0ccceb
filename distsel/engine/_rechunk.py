"""Rechunk a store that is chunked by rows, once, onto a worker's disk.

Reading one narrow block of such a store costs all of its chunks. So a thread reads the chunks
under its blocks one time, and writes each block's cells together.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from distsel.data import ALL, ColumnSource, Index, Subset
from distsel.engine._plan import Region
from distsel.engine._scratch import scratch_file
from distsel.engine._spool import RowBatch, Spool

_BATCH_BYTES = 16 * 2**20


def shared_chunks(source: ColumnSource, regions: Sequence[Region]) -> np.ndarray | None:
    """The column of chunks that each region begins in, or None if rechunking cannot help."""
    # Rechunking would unpack hard calls into bytes, four times their size.
    may_rechunk = source.portable and not source.has_calls and (source.by_rows or not source.sparse)
    edges = source.edges(1) if may_rechunk else None
    if edges is None or len(regions) <= len(edges):
        return None
    spans: list[Any] = [region.columns for region in regions if region.rows is ALL]
    if len(spans) < len(regions) or not all(isinstance(s, slice) and s != ALL for s in spans):
        return None
    starts = np.array([span.start for span in spans])
    return np.searchsorted(edges, starts, "right") if (np.diff(starts) > 0).all() else None


def rechunk(source: ColumnSource, spans: Sequence[slice]) -> list[ColumnSource]:
    """Sources for these ascending spans of columns, from one read of the chunks under them."""
    columns = slice(spans[0].start, spans[-1].stop)
    batches = (source.read(rows, columns) for rows in _row_spans(source, columns))
    originals = [source.subset(ALL, span) for span in spans]
    in_batch = [slice(span.start - columns.start, span.stop - columns.start) for span in spans]
    if not source.sparse:
        return _write_dense(batches, originals, in_batch)
    spool = Spool(map(RowBatch, batches), held_bytes=0)
    spool.dtype = source.dtype
    return [
        _SparseCopy(original, spool, span)
        for original, span in zip(originals, in_batch, strict=True)
    ]


def _row_spans(source: ColumnSource, columns: slice) -> list[slice]:
    """Whole chunks of rows, grouped into batches of about `_BATCH_BYTES` in these columns."""
    n_rows = source.shape[0]
    edges = source.edges(0)
    edges = np.arange(n_rows) if edges is None else edges
    batch_numbers = edges * (columns.stop - columns.start) * source.cell_bytes // _BATCH_BYTES
    tops = edges[np.diff(batch_numbers, prepend=-1) > 0].tolist()
    return [slice(top, bottom) for top, bottom in pairwise([*tops, n_rows])]


def _write_dense(
    batches: Iterable[np.ndarray], originals: list[ColumnSource], spans: list[slice]
) -> list[ColumnSource]:
    """Write each span of the batches' columns to its own part of one file."""
    shared = _SharedFile()
    n_rows, dtype = originals[0].shape[0], originals[0].dtype
    row_bytes = np.array([original.shape[1] for original in originals]) * dtype.itemsize
    offsets = (np.cumsum(row_bytes) - row_bytes) * n_rows
    top = 0
    for values in batches:
        for span, position in zip(spans, (offsets + top * row_bytes).tolist(), strict=True):
            shared.file.seek(position)
            shared.file.write(np.ascontiguousarray(values[:, span], dtype))
        top += len(values)
    return [
        _DenseCopy(original, shared, offset)
        for original, offset in zip(originals, offsets.tolist(), strict=True)
    ]


class _SharedFile:
    """Owns a scratch file, which so lasts as long as any of the blocks in it."""

    def __init__(self) -> None:
        self.file = scratch_file(self)


class _DenseCopy(ColumnSource):
    """A block's cells in a scratch file, row by row."""

    def __init__(self, original: ColumnSource, shared: _SharedFile, offset: int) -> None:
        self._original, self._shared, self._offset = original, shared, offset
        self.shape, self.dtype, self.missing = original.shape, original.dtype, original.missing

    def read(self, rows: Index = ALL, columns: Index = ALL) -> np.ndarray:
        cells = np.memmap(self._shared.file, self.dtype, "r", self._offset, self.shape)
        return np.array(cells[:, columns][rows])

    def origins(self, axis: int, index: Any) -> Any:
        return self._original.origins(axis, index)


class _SparseCopy(Subset):
    """A block's columns in a spool."""

    def __init__(self, original: ColumnSource, spool: Spool, columns: slice) -> None:
        super().__init__(spool, ALL, columns)
        self._original, self.missing = original, original.missing

    # `Subset` would cut its parts straight from the spool, and they would lose their `origins`.
    subset, narrowed = ColumnSource.subset, ColumnSource.narrowed

    def origins(self, axis: int, index: Any) -> Any:
        return self._original.origins(axis, index)
