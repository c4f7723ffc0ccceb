"""Go through a whole source once, in pieces that suit both its chunks and memory."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from distsel.data import Calls, ColumnSource, NotHardCalls, Transposed
from distsel.engine._parallel import in_order
from distsel.engine._spool import RowBatch, Spool, ValueRange

_PIECE_BYTES = 32 * 2**20
_LARGEST_PIECE_BYTES = 128 * 2**20


class Piece(NamedTuple):
    top: int
    left: int
    source: ColumnSource


def pieces(source: ColumnSource, height: int, width: int) -> Iterator[Piece]:
    """Cover a source with pieces whose sides are multiples of these and no less than its chunks."""
    n_rows, n_columns = source.shape
    tall, wide = (
        _round_up(_chunk(source, axis), step) for axis, step in enumerate((height, width))
    )
    column_bytes = max(min(tall, n_rows) * source.cell_bytes, 1)
    usual = max(int(_PIECE_BYTES / column_bytes) // width, 1) * width
    wide = max(wide, usual)
    if wide >= n_columns:
        tall *= max(int(_PIECE_BYTES / (column_bytes * n_columns)), 1)
    for top, left in product(range(0, n_rows, tall), range(0, n_columns, wide)):
        part = source.subset(slice(top, top + tall), slice(left, left + wide))
        if part.shape[1] <= usual or part.shape[1] * column_bytes <= _LARGEST_PIECE_BYTES:
            yield Piece(top, left, part)
            continue
        # The source is chunked by rows, and each narrower piece would read all of it again.
        part = Spool(RowBatch(batch.source.read()) for batch in pieces(part, 1, part.shape[1]))
        part.dtype = source.dtype
        for inner in range(0, part.shape[1], usual):
            yield Piece(top, left + inner, part.subset(columns=slice(inner, inner + usual)))


def smallest_dtype(source: ColumnSource) -> np.dtype:
    """The smallest dtype that holds all values exactly. It reads no further than it must."""
    own = source.dtype.newbyteorder("=")
    if own.itemsize == 1 or isinstance(_stored(source), Spool):
        return own
    needs = ValueRange().add(np.array([source.missing or 0]))
    for piece in pieces(source, 1, 1):
        values = piece.source.read()
        if needs.add(values.data if source.sparse else values).dtype.itemsize >= own.itemsize:
            return own
    return needs.dtype


def count_missing(source: ColumnSource, most_cells: float = np.inf) -> int | None:
    """How many cells are missing, or None if that means reading more than `most_cells`."""
    if source.missing is None and source.dtype.kind != "f":
        return 0
    if (known := getattr(_stored(source), "n_missing", None)) is not None:
        return known
    if source.nbytes > most_cells * source.dtype.itemsize:
        return None
    counts = in_order(lambda p: _count_in(p.source), pieces(source, 1, 1), 4)
    return sum(counts)


def _count_in(source: ColumnSource) -> int:
    if source.packed:
        with suppress(NotHardCalls):
            return missing_in(source.read_calls(), source)
    return missing_in(source.read(), source)


def missing_in(values: Any, source: ColumnSource) -> int:
    if isinstance(values, Calls):
        return values.count_missing()
    cells = values.data if source.sparse else values
    count = np.count_nonzero(np.isnan(cells)) if cells.dtype.kind == "f" else 0
    return int(count + (0 if source.missing is None else np.count_nonzero(cells == source.missing)))


def _stored(source: ColumnSource) -> ColumnSource:
    return source.parent if isinstance(source, Transposed) else source


def _chunk(source: ColumnSource, axis: int) -> int:
    edges = source.edges(axis)
    return 1 if edges is None else int(np.diff(edges, append=source.shape[axis]).max())


def _round_up(number: int, step: int) -> int:
    return -(-number // step) * step
