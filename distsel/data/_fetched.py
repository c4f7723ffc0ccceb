"""The memory that `Block.columns` takes."""

from __future__ import annotations

import numpy as np

from distsel.data._calls import packed_length
from distsel.data._sources import ALL, ColumnSource, sections
from distsel.data._sparse_block import LONG_COLUMN


def fetched_bytes(source: ColumnSource, count: int) -> int:
    """The most that so many of a source's columns take."""
    dense = 0
    for each, width in sorted(_column_bytes(source), reverse=True):
        dense += each * min(width, count)
        count = max(count - width, 0)
    if source.sparse and source.shape[0] >= LONG_COLUMN:
        return int(min(dense, source.n_stored() * (_float_bytes(source) + 4)))
    return dense


def fetched_column_bytes(source: ColumnSource) -> int:
    """What a column takes on average, unless it is sparse."""
    sizes, widths = zip(*_column_bytes(source), strict=True)
    return int(np.ceil(np.average(sizes, weights=widths)))


def _column_bytes(source: ColumnSource) -> list[tuple[int, int]]:
    """For each section of a source, the size of a column and how many there are."""
    spans, n_rows = sections(source), source.shape[0]
    parts = [source.narrowed(ALL, span) for span in spans] if len(spans) > 1 else [source]
    return [
        (packed_length(n_rows) if part.packed else n_rows * _float_bytes(part), part.shape[1])
        for part in parts
    ]


def _float_bytes(source: ColumnSource) -> int:
    return np.result_type(source.dtype, np.float32).itemsize
