"""Bring a few columns to the driver."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from distsel.data import ALL, ColumnSource
from distsel.engine._job import Job
from distsel.engine._plan import Region
from distsel.engine._shelf import Slot


def fetch_columns(source: ColumnSource, columns: np.ndarray) -> Any:
    """`source.read(ALL, columns)`, with the workers reading the chunks of a stored matrix."""
    if not source.portable or len(columns) == 0:
        return source.pick(columns)
    wanted, order = np.unique(columns, return_inverse=True)
    part = source.subset(ALL, wanted)
    with Job("read columns") as job:
        regions = job.split(part, block_bytes=2**20)
        placement = job.place(part, regions, _read, keep=False)
        # A worker holds several copies of what it sends, so much data comes in instalments.
        size = part.shape[0] * part.shape[1] * part.cell_bytes
        count = min(int(8 * size / (job.thread_budget * job.n_threads)) + 1, len(regions))
        values = None if source.sparse else np.empty(part.shape, part.dtype, order="F")
        pieces = {}
        for first in range(count):
            only = np.arange(first, len(regions), count)
            for lane in placement.scan("read columns", _collect, only=only, read_ahead=False):
                for index, block in lane:
                    if values is None:
                        pieces[index] = block
                    else:
                        values[:, regions[index].columns] = block
    if values is None:
        values = sparse.hstack([pieces[index] for index in sorted(pieces)], format="csc")
    return values if np.array_equal(wanted, columns) else values[:, order]


def _read(source: ColumnSource, region: Region) -> Any:
    return source.read()


def _collect(slots: Iterable[Slot]) -> list[tuple[int, Any]]:
    return [(slot.index, slot.data) for slot in slots]
