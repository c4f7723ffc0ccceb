"""Bring a few columns to the driver."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from distsel.data import (
    ALL,
    Block,
    Calls,
    ColumnSource,
    Index,
    InMemory,
    as_block,
    assemble_block,
    compact,
    packed_length,
    set_watcher,
)
from distsel.engine._cache import Prepare, Slot
from distsel.engine._job import Job
from distsel.engine._plan import Region
from distsel.engine._rows import gather_columns, place_rows

_HELD_BYTES = 64 * 2**20


def fetch_columns(source: ColumnSource, columns: np.ndarray) -> Any:
    """`source.read(ALL, columns)`, with the workers reading the chunks of a stored matrix."""
    if not source.portable or len(columns) == 0:
        return source.read(ALL, columns)
    wanted, order = np.unique(columns, return_inverse=True)
    part = source.subset(ALL, compact(wanted))
    # Reading a Dask collection runs on the cluster anyway, so the job itself stays local.
    with Job("read columns", local=source.asks_cluster) as job:
        if source.by_rows:
            values = gather_columns(place_rows(job, source, keep=False), wanted)
        else:
            values = _join_spans(part, _read_spans(job, part, _read, part.nbytes))
    return values if np.array_equal(wanted, columns) else values[:, order]


def _join_spans(source: ColumnSource, spans: Iterable[tuple[slice, Any]]) -> Any:
    """The source's values, from what `_read_spans` yields."""
    if source.sparse:
        in_order = sorted(spans, key=lambda pair: pair[0].start)
        return sparse.hstack([cells for _, cells in in_order], format="csc")
    values = None
    for span, cells in spans:
        if values is None:
            # This keeps the memory order in which the source gives its cells.
            values = np.empty_like(cells, source.dtype, shape=source.shape)
        values[:, span] = cells
    return values


def fetch_block(source: ColumnSource, columns: np.ndarray) -> Block:
    """`fetch_columns` as a block, in which hard calls stay packed."""
    if not source.has_calls or len(columns) == 0:
        return as_block(fetch_columns(source, columns), source.subset(columns=columns))
    wanted, order = np.unique(columns, return_inverse=True)
    block = assemble_block(
        source.subset(columns=wanted),
        _fetch_calls,
        lambda part: fetch_columns(part, np.arange(part.shape[1])),
    )
    return block if np.array_equal(wanted, columns) else block.part(ALL, order)


def _fetch_calls(source: ColumnSource) -> Calls:
    if not source.portable:
        return source.read_calls()
    codes = np.empty((source.shape[1], packed_length(source.shape[0])), np.uint8)
    with Job("read columns") as job:
        for span, piece in _read_spans(job, source, _read_codes, codes.nbytes):
            codes[span] = piece
    return Calls(codes, source.shape[0])


def map_columns(
    name: str,
    source: ColumnSource,
    function: Callable[[Slot], np.ndarray],
    constants: Any = None,
    column_bytes: int = 0,
) -> np.ndarray:
    """One pass, in which `function(slot)` gives a result for each column along its last axis.

    `column_bytes` is the memory that it needs for each column.
    """
    with Job(name, local=source.asks_cluster or not source.portable) as job:
        regions = job.split(source, column_bytes=column_bytes)
        placement = job.place(source, regions, constants=constants, keep=False)
        return np.concatenate(placement.map(name, function), axis=-1)


def hold_if_small(source: ColumnSource, columns: Index = ALL) -> ColumnSource:
    """These columns, to be read many times: in memory, if the whole source is small."""
    part = source.subset(columns=columns)
    return part if source.resident or source.nbytes > _HELD_BYTES else InMemory(part)


def hold_columns(job: Job, source: ColumnSource, columns: np.ndarray) -> ColumnSource:
    """These columns, for a job to read many times: in memory, if they are few."""
    part = source.subset(columns=compact(columns))
    room = min(_HELD_BYTES, job.driver_budget // 8, job.thread_budget // 8)
    if part.resident or part.nbytes > room:
        return part
    return InMemory(part, fetch_columns(source, columns) if source.nbytes > room else None)


def _read_spans(
    job: Job, source: ColumnSource, read: Prepare, nbytes: float
) -> Iterator[tuple[Any, Any]]:
    """Spans of columns and their cells, which take `nbytes` in all, in any order."""
    # Each read of packed calls has a fixed cost, to locate its rows, so their blocks are larger.
    regions = job.split(source, block_bytes=2**23 if source.packed else 2**20)
    placement = job.place(source, regions, read, keep=False)
    # A worker holds several copies of what it sends, so much data comes in instalments.
    n_scans = min(int(8 * nbytes / (job.thread_budget * job.n_threads)) + 1, len(regions))
    for first in range(n_scans):
        only = np.arange(first, len(regions), n_scans)
        for blocks in placement.scan("read columns", _collect, only=only, read_ahead=False):
            yield from ((regions[index].columns, cells) for index, cells in blocks)


def _read(source: ColumnSource, region: Region) -> Any:
    return source.read()


def _read_codes(source: ColumnSource, region: Region) -> np.ndarray:
    return source.read_calls().compacted().codes


def _collect(slots: Iterable[Slot]) -> list[tuple[int, Any]]:
    return [(slot.index, slot.data) for slot in slots]


def _watch(call: Callable[[], Any]) -> Any:
    # Nobody can have a client unless distributed is loaded, and loading it is slow.
    if "distributed" not in sys.modules:
        return call()
    from distsel.engine._client import watch

    return watch(call)


# The driver also fetches through Dask itself, from a matrix or labels that are Dask collections.
set_watcher(_watch)
