"""Go through a whole source once, in pieces that suit both its chunks and memory."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from distsel.data import Calls, ColumnSource, NotHardCalls, Transposed
from distsel.engine._parallel import in_order
from distsel.engine._spool import RowBatch, Spool
from distsel.engine._value_range import ValueRange

_PIECE_BYTES = 32 * 2**20
_LARGEST_PIECE_BYTES = 128 * 2**20


class Piece(NamedTuple):
    """A rectangle of a source, and the row and column at which it begins."""

    top: int
    left: int
    source: ColumnSource


def pieces(source: ColumnSource, height: int, width: int) -> Iterator[Piece]:
    """Cover a source with pieces whose sides are multiples of these and no less than its chunks."""
    n_rows, n_columns = source.shape
    row_step = _round_up(_largest_chunk(source, 0), height)
    column_bytes = max(min(row_step, n_rows) * source.cell_bytes, 1)
    usual = max(int(_PIECE_BYTES / column_bytes) // width, 1) * width
    column_step = max(_round_up(_largest_chunk(source, 1), width), usual)
    if column_step >= n_columns:
        row_step *= max(int(_PIECE_BYTES / (column_bytes * n_columns)), 1)
    for top, left in product(range(0, n_rows, row_step), range(0, n_columns, column_step)):
        part = source.subset(slice(top, top + row_step), slice(left, left + column_step))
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
    seen = ValueRange().add(np.array([source.missing or 0]))
    for piece in pieces(source, 1, 1):
        values = piece.source.read()
        seen.add(values.data if source.sparse else values)
        if seen.dtype.itemsize >= own.itemsize:
            return own
    return seen.dtype


def count_missing(source: ColumnSource, most_cells: float = np.inf) -> int | None:
    """How many cells are missing, or None if that means reading more than `most_cells`."""
    if source.missing is None and source.dtype.kind != "f":
        return 0
    if (known := getattr(_stored(source), "n_missing", None)) is not None:
        return known
    if source.nbytes > most_cells * source.dtype.itemsize:
        return None
    counts = in_order(lambda piece: _count_in(piece.source), pieces(source, 1, 1), most_threads=4)
    return sum(counts)


def _count_in(source: ColumnSource) -> int:
    if source.packed:
        with suppress(NotHardCalls):
            return missing_in(source.read_calls(), source)
    return missing_in(source.read(), source)


def missing_in(values: Any, source: ColumnSource) -> int:
    """How many of these values, which were read from the source, are missing."""
    if isinstance(values, Calls):
        return values.count_missing()
    cells = values.data if source.sparse else values
    count = np.count_nonzero(np.isnan(cells)) if cells.dtype.kind == "f" else 0
    return int(count + (0 if source.missing is None else np.count_nonzero(cells == source.missing)))


def _stored(source: ColumnSource) -> ColumnSource:
    return source.parent if isinstance(source, Transposed) else source


def _largest_chunk(source: ColumnSource, axis: int) -> int:
    edges = source.edges(axis)
    return 1 if edges is None else int(np.diff(edges, append=source.shape[axis]).max())


def _round_up(number: int, step: int) -> int:
    return -(-number // step) * step
