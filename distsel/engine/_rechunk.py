"""Re-cut a store that is chunked by rows, once, onto a worker's disk.

Reading one narrow block of such a store costs all of its chunks. So a thread reads the chunks
under its blocks one time, and writes each block's cells together.
"""

from __future__ import annotations

import io
import os
import weakref
from collections.abc import Sequence
from itertools import pairwise
from tempfile import TemporaryFile, gettempdir
from typing import Any

import dask.config
import numpy as np

from distsel.data import ALL, ColumnSource, Index, Subset
from distsel.engine._spool import RowBatch, Spool

_TILE_BYTES = 16 * 2**20


class _ScratchFile(io.FileIO):
    """It has no name for an error to give, so it gives its folder's."""

    def __init__(self) -> None:
        self._folder = dask.config.get("temporary-directory", None) or gettempdir()
        with TemporaryFile(dir=self._folder) as file:
            super().__init__(os.dup(file.fileno()), "r+")

    def write(self, data: Any) -> int:
        rest = whole = np.frombuffer(data, np.uint8).data
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            message = f"{error.strerror} in Dask's temporary-directory"
            raise OSError(error.errno, message, str(self._folder)) from None
        return len(whole)


def scratch_file(owner: object) -> Any:
    """A nameless file in Dask's temporary directory. It goes with its owner, or its process."""
    file = _ScratchFile()
    weakref.finalize(owner, file.close)
    return file


class _Stage:
    def __init__(self) -> None:
        self.file = scratch_file(self)


class _Rechunked(ColumnSource):
    """A block's cells in a scratch file, row by row."""

    def __init__(self, original: ColumnSource, stage: _Stage, offset: int) -> None:
        self._original, self._stage, self._offset = original, stage, offset
        self.shape, self.dtype, self.missing = original.shape, original.dtype, original.missing

    def read(self, rows: Index = ALL, columns: Index = ALL) -> np.ndarray:
        cells = np.memmap(self._stage.file, self.dtype, "r", self._offset, self.shape)
        return np.array(cells[:, columns][rows])

    def origins(self, axis: int, index: Any) -> Any:
        return self._original.origins(axis, index)


class _RechunkedSparse(Subset):
    """Some columns of a spool."""

    def __init__(self, original: ColumnSource, spool: Spool, columns: slice) -> None:
        super().__init__(spool, ALL, columns)
        self._original, self.missing = original, original.missing

    subset, narrowed = ColumnSource.subset, ColumnSource.narrowed

    def origins(self, axis: int, index: Any) -> Any:
        return self._original.origins(axis, index)


def rechunk(source: ColumnSource, spans: Sequence[slice]) -> list[ColumnSource]:
    """Sources for these ascending spans of columns, from one read of the chunks under them."""
    n_rows, size = source.shape[0], source.dtype.itemsize
    widths = np.array([span.stop - span.start for span in spans])
    offsets = ((np.cumsum(widths) - widths) * n_rows * size).tolist()
    left, right = spans[0].start, spans[-1].stop
    edges = source.edges(0)
    edges = np.arange(n_rows) if edges is None else edges
    tile = edges * (right - left) * source.cell_bytes // _TILE_BYTES
    tops = edges[np.diff(tile, prepend=-1) > 0].tolist()
    batches = (source.read(slice(*ends), slice(left, right)) for ends in pairwise([*tops, n_rows]))
    if source.sparse:
        spool = Spool(map(RowBatch, batches), held_bytes=0)
        spool.dtype = source.dtype
        return [
            _RechunkedSparse(
                source.subset(ALL, span), spool, slice(span.start - left, span.stop - left)
            )
            for span in spans
        ]

    staged = _Stage()
    for top, values in zip(tops, batches, strict=True):
        for span, offset, width in zip(spans, offsets, widths.tolist(), strict=True):
            staged.file.seek(offset + top * width * size)
            cells = values[:, span.start - left : span.stop - left]
            staged.file.write(np.ascontiguousarray(cells, source.dtype))
    return [
        _Rechunked(source.subset(ALL, span), staged, offset)
        for span, offset in zip(spans, offsets, strict=True)
    ]
